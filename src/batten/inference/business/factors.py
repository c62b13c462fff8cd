"""Rating factors: the columns or variables by which a rate book looks up a row, each with its few classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batten.arrays import Array, Index
from batten.data import ROW, Column, Columns, Factor, number_label
from batten.design.values import column_of
from batten.design.variables import Variable, read
from batten.errors import BattenError, unknown
from batten.fitting.fit import Fit
from batten.fitting.profile import PROBABILITIES, Profile
from batten.formula import Learned, Name, column_names
from batten.formula.lags import lags_in
from batten.inference.business.banding import MISSING, MOST_OWN_ROWS, Bands, label_of
from batten.inference.effects import axes

DEFAULT_BANDS = 20


@dataclass(frozen=True)
class RatingFactor:
    """A factor's levels, or a number's bands. Class j has the `j`-th of the `labels` and of the `values`."""

    name: str
    variable: Variable
    """What is read from a row to find its class."""
    labels: tuple[str, ...]
    values: Column
    """The value at which each class is rated."""
    usual: int
    """The class that has the median, or the commonest level."""
    bands: Bands | None = None
    single: bool = False
    """Whether each band is there for one value of the number, and is named by it."""
    column: str | None = None
    """The column that it stands for. If None, it stands for the model's own variable."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def banded(self) -> bool:
        return self.bands is not None and not self.single

    def numbers(self, columns: Columns) -> Array:
        return np.asarray(self.variable.conform(column_of(self.variable.expr, columns)))

    def locate(self, columns: Columns) -> Index:
        """Each row's class: −1 if its value is missing, and `UNSEEN` for a new group of a random effect."""
        if self.bands is None:
            factor = read((self.variable,), columns)[0][self.variable.label]
            assert isinstance(factor, Factor)
            return factor.codes
        classes = self.bands.locate(self.numbers(columns))
        return np.where(classes < 0, len(self.bands), classes) if len(self) > len(self.bands) else classes

    def centred(self, exposure: Array, totals: Array) -> "RatingFactor":
        """With each band that has exposure rated at its mean, from the bands' sums of exposure × value."""
        if not self.banded:
            return self
        means = np.divide(totals, exposure, out=np.array(self.values), where=exposure > 0)
        return replace(self, values=means)

    def class_of(self, fit: Fit, value: Any) -> int:
        """That of a value which the user gives: a label, or a value of the column."""
        flag = isinstance(value, bool | np.bool_)
        label = (
            str(value).upper() if flag else number_label(value) if isinstance(value, float) else str(value)
        )
        if label in self.labels:
            return self.labels.index(label)
        names = column_names(self.variable.expr)
        if self.bands is not None and self.column is None and isinstance(value, int | float):
            return int(self.bands.locate(np.array([float(value)]))[0])
        if len(names) == 1 and not lags_in([self.variable.expr]) and not isinstance(value, list | tuple):
            given = axes.given(fit, names[0], value)
            if len(given) == 1 and (found := self.locate({names[0]: given.values, ROW: np.zeros(1)})[0]) >= 0:
                return int(found)
        raise unknown(f"class of `{self.name}` called", value, self.labels)


def rating_factors(fit: Fit, bands: Mapping[str, Any]) -> dict[str, tuple[RatingFactor, ...]]:
    """The rating factors that settle each variable of the model's terms, by its label.

    A factor is its own, and so is a number such as `I(a / b)` or `yday(date)`. Other numbers, such as
    `log(x)` and `poly(x, 3)`, are settled by their columns.
    """
    used = {label for span in fit.design.spans.values() for label in span.variables}
    variables = [each for each in fit.design.variables if each.label in used]
    direct = [e for e in variables if e.levels or (not isinstance(e.expr, Name) and e.label in fit.profile)]
    others = [each for each in variables if not any(each is own for own in direct)]
    for each in others:
        if lags_in([each.expr]) or any(fit.kinds.get(name) == "matrix" for name in column_names(each.expr)):
            raise BattenError(
                f"`{each.label}` has many values in each row, so no table can list its relativities. "
                "Use `predict_terms`, or `effect`."
            )
    names = dict.fromkeys(name for each in others for name in column_names(each.expr))
    columns = {name: _of_column(fit, name, others, bands.get(name)) for name in names}
    found = {each.label: tuple(columns[name] for name in column_names(each.expr)) for each in others}
    for each in direct:
        name = _plain_name(each)
        name = each.label if name in names else name
        names[name] = None
        if each.levels:
            found[each.label] = (_of_levels(fit, name, each),)
        else:
            found[each.label] = (_of_number(name, each, fit.profile[each.label], bands.get(name)),)
    numbers = {each.name for own in found.values() for each in own if each.bands is not None}
    for name in bands.keys() - numbers:
        raise unknown("number to band called", name, sorted(numbers))
    return {each.label: found[each.label] for each in variables}


def _plain_name(variable: Variable) -> str:
    """`factor(zone)` and `cut(age, 5)` go by the names of their columns."""
    expr = variable.expr
    while isinstance(expr, Learned) and variable.levels and len(expr.args) == 1:
        expr = expr.args[0]
    return expr.name if isinstance(expr, Name) else variable.label


def _of_levels(fit: Fit, name: str, variable: Variable) -> RatingFactor:
    levels = variable.levels or ()
    values = Factor(np.arange(len(levels), dtype=np.int32), levels, variable.ordered)
    factor = RatingFactor(name, variable, levels, values, 0)
    typical = axes.as_columns(fit, [axes.typical(fit, each) for each in column_names(variable.expr)])
    return replace(factor, usual=max(int(factor.locate(typical | {ROW: np.zeros(1)})[0]), 0))


def _of_column(fit: Fit, name: str, readers: list[Variable], bands: Any) -> RatingFactor:
    profile = fit.profile[name]
    if profile.levels is not None:
        values, variable = axes.across(fit, name, 0).values, Variable(Name(name), profile.levels)
        return RatingFactor(name, variable, profile.levels, values, profile.commonest, column=name)
    factor = replace(_of_number(name, Variable(Name(name)), profile, bands), column=name)
    own = [each for each in readers if name in column_names(each.expr)]
    if all(column_names(each.expr) == (name,) and _fills_gaps(each, name) for each in own):
        values = np.append(np.asarray(factor.values), np.nan)
        return replace(factor, labels=(*factor.labels, MISSING), values=values)
    return factor


def _fills_gaps(variable: Variable, name: str) -> bool:
    """Whether it has a value where its column has none, as `ifelse(is.na(x), 0, x)` does."""
    return read((variable,), {name: np.full(1, np.nan), ROW: np.zeros(1)}, strict=False)[1] is None


def _of_number(name: str, variable: Variable, profile: Profile, wanted: Any) -> RatingFactor:
    """Until exposure says otherwise, a band is rated at its median, or at its middle if it has no rows."""
    date, values, quantiles = profile.kind == "date", profile.values, profile.quantiles
    if wanted is None and values is not None and len(values) <= MOST_OWN_ROWS:
        bands = Bands(np.r_[-np.inf, (values[1:] + values[:-1]) / 2, np.inf], date)
        labels, single = [label_of(each, date) for each in values], True
    else:
        bands, single = Bands.of(name, DEFAULT_BANDS if wanted is None else wanted, quantiles, date), False
        if wanted is None and not date:
            # A model file holds these, so that a loaded model has the same bands.
            bands = Bands(np.r_[-np.inf, np.asarray(profile.edges)[1:-1], np.inf])
        shares = np.interp(bands.edges, quantiles, PROBABILITIES)
        values, labels = np.interp((shares[1:] + shares[:-1]) / 2, PROBABILITIES, quantiles), bands.labels
        finite = bands.edges.clip(*np.sort(np.r_[quantiles, bands.edges[np.isfinite(bands.edges)]])[[0, -1]])
        inside = bands.locate(values) == np.arange(len(bands))
        values = np.where(inside & (np.diff(shares) > 0), values, (finite[1:] + finite[:-1]) / 2)
        if not np.any(np.r_[quantiles[[0, -1]], profile.median] % 1):
            # The column seems to hold whole numbers, of which the band [30, 31) has only the 30.
            values = np.where(
                bands.locate(np.floor(values)) == bands.locate(values), np.floor(values), values
            )
    usual = int(bands.locate(np.array([profile.median]))[0])
    return RatingFactor(name, variable, tuple(labels), values, usual, bands, single)
