"""What a smooth term asks for, before any data is seen."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from batten.formula import Expr, Learned, column_suffixes
from batten.smooths.covariates import MAX_K, Margin

MAX_GROWTH_OF_A_CURVE, MAX_GROWTH = 32, 8
"""How many times its default size a `k = "auto"` term may have."""


@dataclass(frozen=True)
class Form:
    """A way to write a smooth, with the options that only it has."""

    options: tuple[str, ...] = ()
    product: bool = False
    """It is a tensor product of margins."""
    interaction: bool = False
    """It leaves out the margins' main effects."""
    by_blocks: bool = False
    """Its penalties do not overlap."""
    lagged: bool = False
    """Its variables are one variable's lagged values, and their lags."""


FUNCTIONS = {
    "s": Form(),
    "te": Form(("d", "np"), product=True),
    "ti": Form(("d", "np", "mc"), product=True, interaction=True),
    "dlag": Form(("lags", "time", "group", "np"), product=True, lagged=True),
    "t2": Form(("d", "full"), product=True, by_blocks=True),
}


@dataclass(frozen=True)
class SmoothSpec:
    """`label` is the term's name in a summary, and `text` the call as it was written."""

    function: str
    label: str
    text: str
    variables: tuple[Expr, ...]
    by: Expr | None
    margins: tuple[Margin, ...]
    id: str | None = None
    sp: tuple[float | None, ...] = ()
    shape: tuple[tuple[str, ...], ...] = ()  # Those of each margin, if any has one.
    point: tuple[float, ...] = ()  # `pc`
    auto: bool = False
    by_values: bool = True  # `np`
    centred_margins: tuple[bool, ...] = ()  # `mc`
    full: bool = False
    ordered_by: bool = False  # The formula itself makes `by` an ordered factor.

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(each.label for each in self.variables)

    @cached_property
    def matrices(self) -> dict[str, int]:
        """The width of each variable, or `by`, that is a matrix. Those of `poly` and its kin are not."""
        exprs = [each for each in (*self.variables, self.by) if each and not isinstance(each, Learned)]
        return {each.label: len(found) for each in exprs if (found := column_suffixes(each))}

    @property
    def form(self) -> Form:
        return FUNCTIONS[self.function]

    @property
    def is_random(self) -> bool:
        """Whether it is random effects or random curves, and no product."""
        return not self.form.product and self.margins[0].kind.random

    @property
    def has_random_effect(self) -> bool:
        """Whether it, or one of its margins, is random intercepts or slopes."""
        return any(each.kind.random and each.kind.of_levels for each in self.margins)

    @property
    def is_numeric(self) -> bool:
        """Whether all its variables must be numbers."""
        return all(each.kind.numeric for each in self.margins)

    @property
    def point_sets(self) -> tuple[tuple[str, ...], ...]:
        """The variables whose distinct rows must be surveyed together."""
        sets = (each.variables if each.kind.numeric else each.surface for each in self.margins)
        return tuple(each for each in sets if len(each) > 1)

    @property
    def as_factor(self) -> tuple[str, ...]:
        """The variables that become factors if they are whole numbers."""
        return tuple(
            each.variables[0] for each in self.margins if each.kind.of_levels and len(each.variables) == 1
        )

    @property
    def open_levels(self) -> tuple[str, ...]:
        """The variables for which an unseen level predicts the population."""
        return tuple(label for each in self.margins if each.kind.random for label in each.variables)

    def grown(self) -> "SmoothSpec | None":
        """A `k = "auto"` term with twice the columns, as far as the data allows; None at the limit."""
        growth = math.prod(each.growth for each in self.margins)
        size = math.prod(math.ceil((each.default_k or 1) * each.growth) + 1 for each in self.margins)
        most = MAX_GROWTH_OF_A_CURVE if len(self.variables) == 1 else MAX_GROWTH
        if not self.auto or round(growth) >= most or 2 * size > MAX_K:
            return None
        step = 2 ** (1 / len(self.margins))
        return replace(self, margins=tuple(replace(each, growth=each.growth * step) for each in self.margins))
