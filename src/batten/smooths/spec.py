"""What a smooth term asks for, before any data is seen."""

import math
from dataclasses import dataclass, replace

from batten.formula import Expr
from batten.smooths.bases import BASES
from batten.smooths.request import MAX_K, Margin

MAX_GROWTH_OF_A_CURVE, MAX_GROWTH = 32, 8
"""How many times its default size a `k = "auto"` term may have."""


@dataclass(frozen=True)
class SmoothSpec:
    """`label` is the term's name in a summary, and `text` the call as it was written."""

    function: str
    label: str
    text: str
    variables: tuple[Expr, ...]
    by: Expr | None
    bases: tuple[str, ...]
    margins: tuple[Margin, ...]  # For fs and sz, the margin's basis is that of each curve.
    id: str | None = None
    sp: tuple[float | None, ...] = ()
    shape: tuple[str, ...] = ()
    auto: bool = False
    by_values: bool = True  # `np`
    centred_margins: tuple[bool, ...] = ()  # `mc`
    full: bool = False
    wiggly_only: bool = False  # `m = c(2, 0)`: a thin plate spline without its null space.

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(each.label for each in self.variables)

    @property
    def kind(self) -> str:
        """The basis of an s(), or else te, ti or t2."""
        return self.bases[0] if self.function == "s" else self.function

    @property
    def point_sets(self) -> tuple[tuple[str, ...], ...]:
        """The variables whose distinct rows must be surveyed together."""
        return tuple(
            each.variables for name, each in self._named if name in BASES and len(each.variables) > 1
        )

    @property
    def as_factor(self) -> tuple[str, ...]:
        """The variables that become factors if they are whole numbers."""
        return tuple(
            each.variables[0] for name, each in self._named if name == "re" and len(each.variables) == 1
        )

    @property
    def open_levels(self) -> tuple[str, ...]:
        """The variables for which an unseen level predicts the population."""
        return tuple(label for name, each in self._named if name in ("re", "fs") for label in each.variables)

    @property
    def _named(self) -> list[tuple[str, Margin]]:
        return list(zip(self.bases, self.margins, strict=True))

    def grown(self) -> "SmoothSpec | None":
        """A `k = "auto"` term with twice the columns, as far as the data allows; None at the limit."""
        growth = math.prod(each.growth for each in self.margins)
        size = math.prod(math.ceil((each.default_k or 1) * each.growth) + 1 for each in self.margins)
        most = MAX_GROWTH_OF_A_CURVE if len(self.variables) == 1 else MAX_GROWTH
        if not self.auto or round(growth) >= most or 2 * size > MAX_K:
            return None
        step = 2 ** (1 / len(self.margins))
        return replace(self, margins=tuple(replace(each, growth=each.growth * step) for each in self.margins))
