"""What the user asked for, checked and held as plain data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data import Column, Columns, Table, open_table
from batten.data.alignment import aligned, labelled_rows
from batten.data.table import MemoryTable
from batten.data.zones import refuse_mixed_zones
from batten.engine.criteria import Method
from batten.errors import BattenError, listing, unknown
from batten.families import Classes, Distribution, Family
from batten.formula import Constant, Environment, Expr, Formula, Name, Term, Value, parse_expression
from batten.learning.calendars import zoned, zoned_formula
from batten.learning.correlation import Correlation, parse_correlation, refuse_correlation
from batten.learning.events import family_for
from batten.learning.uses import for_formula

Kind: TypeAlias = Literal["lm", "glm", "gam", "backfit"]

ROW_ARGUMENTS = ("weights", "frequencies", "offset", "subset")
_METHODS: dict[str, Method] = {
    "REML": "REML",
    "ML": "ML",
    "GCV": "GCV",
    "GCV.CP": "GCV",
    "UBRE": "GCV",
    "LOOCV": "LOOCV",
}


@dataclass(frozen=True)
class Data:
    """The user's table, and the arrays given beside it under names such as `(weights)`."""

    table: Table
    extra: Columns = field(default_factory=dict)
    own: bool = False
    """Whether these are rows to predict that the model was given to fit."""
    labelled: dict[str, Any] = field(default_factory=dict)
    """The arguments that were pandas objects, as they were given, to be matched again to other data."""

    def take(self, rows: Any) -> "Data":
        """The data of these row positions, for data in memory."""
        return Data(self.table.take(rows), {name: column[rows] for name, column in self.extra.items()})


@dataclass(frozen=True)
class Request:
    kind: Kind
    formula: Formula
    family: Family
    weights: Expr | None = None
    frequencies: Expr | None = None
    offset: Expr | None = None
    subset: Expr | None = None
    method: Method = "ML"
    gamma: float = 1.0
    select: bool = False
    knots: dict[str, Array] = field(default_factory=dict)
    sp: dict[str, float] | tuple[float, ...] | None = None
    firth: bool = False
    env: dict[str, Value] = field(default_factory=dict)
    """The values that the formula and the other expressions took from `env=`."""
    correlation: Correlation | None = None
    further: tuple[Formula, ...] = field(default=(), kw_only=True)
    """The formulas for other parameters. In the place of a response each has its parameter, or nothing."""

    @property
    def whole(self) -> Formula:
        """One formula with the terms of all. A further formula's offsets follow its terms, as terms."""
        if not self.further:
            return self.formula
        terms = [t for each in self.further for t in (*each.terms, *(Term((e,)) for e in each.offsets))]
        return replace(self.formula, terms=(*self.formula.terms, *terms))

    def __post_init__(self) -> None:
        if self.formula.response is None:
            raise BattenError(f"The formula `{self.formula}` has no response. Write one before the `~`.")
        family = family_for(self.formula, self.family, self.kind, self.method, self.firth)
        object.__setattr__(self, "family", family)
        if self.kind != "gam" and (bars := [term.label for term in self.whole.terms if term.is_bar]):
            raise BattenError(f"`{bars[0]}` is a random term, which `{self.kind}` does not fit. Use `gam`.")
        smooths = [term.smooth for term in self.whole.terms if term.smooth is not None]
        if smooths and self.kind in ("lm", "glm"):
            raise BattenError(
                f"`{smooths[0].label}` is a smooth, which `{self.kind}` does not fit. Use `gam`."
            )
        for smooth in smooths:
            if smooth.function == "lo" and self.kind == "gam":
                raise BattenError(
                    f"`{smooth.label}` is a loess term. Fit it with `backfit`, or use `s()` in `gam`."
                )
        if not isinstance(self.gamma, Real) or not 0 < self.gamma < math.inf:
            raise BattenError(f"gamma is {self.gamma!r}. It must be a positive number, such as 1.4.")
        if self.further or isinstance(self.family, Distribution):
            self._settle_joint()
        if self.method in ("GCV", "LOOCV") and len(self.family.free):
            raise BattenError(
                f"{self.method} cannot estimate the parameters of the {self.family.name} family. "
                'Use method="REML", or give the family its parameters.'
            )
        if self.method == "LOOCV" and self.gamma != 1:
            raise BattenError('gamma has no meaning for LOOCV. Leave it at 1, or use method="GCV" or "REML".')
        if self.correlation is not None:
            refuse_correlation(self.correlation, self.family, self.method, self.frequencies)
        if self.firth and (not self.family.known_scale or len(self.family.free)):
            raise BattenError(
                f"firth=True is for families with nothing else to estimate, such as binomial and poisson, "
                f"and this one is {self.family.name}."
            )

    def _settle_joint(self) -> None:
        """Give the family the form in which each parameter has a predictor, if the other options allow."""
        if self.kind in ("lm", "backfit"):
            raise BattenError(f"`{self.kind}` fits one linear predictor. For several, use `glm` or `gam`.")
        object.__setattr__(self, "family", family := self.family.joint())
        if not isinstance(family, Classes):
            by_parameter(self.further, family)
        if self.method in ("GCV", "LOOCV"):
            raise BattenError(
                f'{self.method} is for a model of the mean alone. Use method="REML" for the {family.name} '
                "family with a linear predictor for each parameter."
            )
        if self.firth:
            raise BattenError("firth=True is for a family with one linear predictor, such as binomial.")


def by_parameter(further: Sequence[Formula], family: Distribution) -> dict[str, Formula]:
    """The further formulas, in their order. As in mgcv, one with no left side goes by its position."""
    names, found = family.modelled, dict[str, Formula]()
    for position, formula in enumerate(further, 1):
        name = formula.response.name if isinstance(formula.response, Name) else None
        if name is None and position >= len(names):
            raise BattenError(
                f"There are {len(further) + 1} formulas, and the {family.name} family takes at most "
                f"{len(names)}, for {listing(names)}."
            )
        name = names[position] if name is None else name
        if name in family.parameters:
            raise BattenError(f"The family fixes `{name}`, so it can have no formula. Leave one of them out.")
        if name not in names:
            raise unknown(f"parameter of the {family.name} family called", name, names)
        if name == names[0] or name in found:
            first = " The first formula, which has the response, is its own." * (name == names[0])
            raise BattenError(f"`{name}` has two formulas. Keep one of them.{first}")
        found[name] = formula
    return found


def with_options(
    request: Request, data: Data, env: Environment | None = None, **options: Any
) -> tuple[Request, Data]:
    """The request with options as users give them: `weights=`, `method=`, `knots=`, `sp=` and the rest."""
    env = env or Environment(used=request.env)
    extra, labelled = dict(data.extra), dict(data.labelled)
    for name in ROW_ARGUMENTS:
        if name in options:
            extra.pop(f"({name})", None)
            labelled.pop(name, None)
            if isinstance(options[name], pd.Series | pd.DataFrame | pd.Index):
                labelled[name] = options[name].copy()
            options[name] = zoned(row_argument(name, options[name], data.table, extra, env), data.table)
    for name, convert in (("method", _method), ("knots", partial(_knots, data.table)), ("sp", _sp)):
        if name in options:
            options[name] = convert(options[name])
    if "correlation" in options:
        options["correlation"] = parse_correlation(options["correlation"], data.table, env)
    request = replace(request, env=env.used, **options)
    by_row = [getattr(request, name) for name in ROW_ARGUMENTS]
    by_row += request.correlation.order[:1] if request.correlation else ()
    table = for_formula(data.table, request.whole, by_row, request.kind == "gam")
    if (formula := zoned_formula(request.formula, table)) is not request.formula:
        request = replace(request, formula=formula)
    if request.further:
        request = replace(request, further=tuple(zoned_formula(each, table) for each in request.further))
    return request, replace(data, table=table, extra=extra, labelled=labelled)


def array_column(name: str, values: Any, table: Table) -> Column:
    """An array, list or Series that is given beside the table, as a column in the order of its rows."""
    values = aligned(name.strip("()"), values, table.index)
    return single_column(open_table({name: values}), name)


def single_column(table: Table, name: str) -> Column:
    """A whole column that must have one value in each row."""
    refuse_matrix(table, name)
    return table.columns([name])[name]


def refuse_matrix(table: Table, name: str) -> None:
    if table.kind(name) == "matrix":
        raise BattenError(f"`{name.strip('()')}` is a matrix. Give one value per row.")


def row_argument(name: str, value: Any, table: Table, extra: Columns, env: Environment) -> Expr | None:
    """A column's name, an expression, a number or an array, which is put among the `extra` columns."""
    if value is None:
        return None
    if isinstance(value, str):
        return Name(value) if value in table.names else parse_expression(value, table.names, env)
    if isinstance(value, Real) and name != "subset":
        return Constant(float(value))
    if not isinstance(table, MemoryTable):
        raise BattenError(
            f"For data that is read in pieces, give `{name}=` as a column's name or an expression."
        )
    if name == "subset" and isinstance(value, pd.Index) and value.dtype != bool:
        value = labelled_rows(name, value, table.row_labels)
    elif name == "subset" and np.asarray(value).dtype.kind in "iu":
        value = _chosen(np.asarray(value), table.rows)
    extra[f"({name})"] = array_column(f"({name})", value, table)
    return Name(f"({name})")


def _chosen(positions: Any, rows: int) -> Any:
    """Row positions as a mask."""
    distinct = np.unique(positions)
    if len(distinct) < positions.size or (len(distinct) and (distinct[0] < 0 or distinct[-1] >= rows)):
        raise BattenError(
            f"`subset=` as whole numbers must list distinct row positions from 0 to {rows - 1}. "
            "For a mask, give true or false for each row; to repeat rows, use `frequencies=`."
        )
    return np.isin(np.arange(rows), distinct)


def _method(name: Any) -> Method:
    if str(name).upper() not in _METHODS:
        raise unknown("method", name, dict.fromkeys(_METHODS.values()))
    return _METHODS[name.upper()]


def _knots(table: Table, knots: Any) -> dict[str, Array]:
    if knots is None:
        return {}
    if not isinstance(knots, Mapping):
        raise BattenError('`knots=` maps a variable to its knots, as in knots={"month": [0.5, 12.5]}.')
    found = {}
    for key, values in knots.items():
        name, given = str(key), open_table({key: values})
        column = given.columns([name])[name]
        if name in table.names:
            refuse_mixed_zones({f"`{name}`": table.kind(name), "its knots": given.kind(name)})
        if not isinstance(column, np.ndarray) or not np.isfinite(column).all():
            raise BattenError(f"The knots for `{name}` must be finite numbers or dates.")
        found[name] = column
    return found


def _sp(sp: Any) -> dict[str, float] | tuple[float, ...] | None:
    if sp is None:
        return None
    try:
        if hasattr(sp, "keys") and all(isinstance(label, str) for label in sp.keys()):  # noqa: SIM118
            return {label: float(value) for label, value in sp.items()}
        return tuple(np.asarray(sp, np.float64).ravel().tolist())
    except (TypeError, ValueError):
        raise BattenError(
            "`sp=` must be numbers: one for each smoothing parameter, or a dict by label."
        ) from None
