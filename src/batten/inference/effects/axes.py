"""The values that one column takes on a grid: across its range, at a typical value, or as the user says."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import Column, Factor, number_label
from batten.data.convert import from_times
from batten.data.zones import require_same_zoning
from batten.design.variables import Variable
from batten.errors import BattenError, unknown
from batten.fitting.fit import Fit
from batten.fitting.profile import MOST_GROUP_VALUES, PROBABILITIES, Profile
from batten.formula import column_names
from batten.formula.deparse import name_label
from batten.formula.lags import steady

_MICROSECONDS_PER_DAY = 86_400e6


@dataclass(frozen=True)
class Axis:
    """Some values of the column `name`; or of a variable of the model, if that one's `label` is given."""

    name: str
    values: Column
    date: bool = False
    discrete: bool = False
    """Whether the values name groups, so that there is nothing between them."""
    label: str | None = None
    zoned: bool = False
    """Whether the dates had a time zone."""
    period: float | None = None
    """If the values run over one period of a cycle, its length."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, index: Index | slice) -> "Axis":
        return replace(self, values=self.values[index])

    @property
    def numbers(self) -> Array:
        """The values, with dates as days since 1970; for a factor, its codes."""
        return self.values.codes.astype(np.float64) if isinstance(self.values, Factor) else self.values

    def nearest(self, numbers: Array) -> Index:
        """The place of the nearest value to each of the numbers."""
        order = np.argsort(self.numbers)
        steps = self.numbers[order]
        return order[np.searchsorted((steps[1:] + steps[:-1]) / 2, numbers)]

    def shown(self) -> Any:
        """The values as an array for a table: labels, booleans, dates or numbers."""
        values = self.values
        if isinstance(values, Factor):
            labels = values.labels()
            return labels == "TRUE" if set(values.levels) <= {"FALSE", "TRUE"} else labels
        if values.ndim > 1:
            return np.full(len(values), "its column means", dtype=object)
        if self.date:
            times = np.rint(values * _MICROSECONDS_PER_DAY).astype("datetime64[us]")
            return pd.DatetimeIndex(times, tz="UTC").array if self.zoned else times
        return values.astype(np.int64) if self.discrete and not (values % 1).any() else values

    def items(self) -> list[Any]:
        """The values as Python objects."""
        return pd.Series(self.shown()).tolist()


def predictors(fit: Fit) -> list[str]:
    """The columns that the terms and offsets read."""
    exprs = [*(each.expr for each in fit.design.variables), *fit.frame.offsets]
    return list({name: None for expr in exprs for name in column_names(expr)})


def numbers_first(fit: Fit, least: int = 1) -> list[str]:
    """The predictors to draw by default: factors last, and for a surface any pair in one term first."""
    names = list({name: None for each in fit.design.needed() for name in column_names(each.expr)})
    if len(names) < least:
        raise BattenError(f"This figure needs {least} of the model's variables, and it has {len(names)}.")
    together = {
        name
        for span in fit.design.spans.values()
        if len(span.variables) == least > 1
        for name in span.variables
    }
    return sorted(names, key=lambda name: (is_discrete(fit, name), name not in together))


def predictor(fit: Fit, name: object) -> str:
    """The column that the user means by `name`, which may be in backticks."""
    names = predictors(fit)
    for candidate in (str(name), str(name).strip("`")):
        if candidate in names:
            return candidate
    raise unknown("variable", name, names)


def _profile(fit: Fit, name: str) -> Profile:
    """The column's profile, with any regions that a Markov field has beyond the data's."""
    if (factor := _plain_factor(fit, name)) is not None:
        return Profile(fit.kinds[name], factor.levels, factor.ordered)
    profile = fit.profile_of(name)
    for each in fit.design.variables:
        if not each.levels or each.label not in (name_label(name), f"factor({name_label(name)})"):
            continue
        if profile.levels is not None and len(each.levels) > len(profile.levels):
            return replace(profile, levels=each.levels, numbers=None)
        if profile.values is not None and len(each.levels) > len(profile.values):
            others = np.array(pd.to_numeric(each.levels[len(profile.values) :], errors="coerce"), np.float64)
            return replace(profile, values=np.append(profile.values, others[np.isfinite(others)]))
    return profile


def _plain_factor(fit: Fit, name: str) -> Variable | None:
    """The model's variable, if it is this column's labels and nothing else reads them. It spares a pass."""
    readers = [each for each in fit.design.variables if name in column_names(each.expr)]
    elsewhere = any(name in column_names(each) for each in fit.frame.offsets)
    plain = len(readers) == 1 and readers[0].label == name_label(name) and readers[0].levels
    return readers[0] if plain and not elsewhere and fit.kinds.get(name) in ("text", "category") else None


def is_discrete(fit: Fit, name: str) -> bool:
    """Whether the column is a factor, or a number with a level for each value, as in `factor(cyl)`."""
    profile = _profile(fit, name)
    if profile.values is None:
        return profile.levels is not None
    return any(
        column_names(each.expr) == (name,) and len(each.levels or ()) >= len(profile.values)
        for each in fit.design.variables
    )


def _axis(fit: Fit, name: str, values: Any) -> Axis:
    """From numbers, or from codes into the column's levels."""
    profile = _profile(fit, name)
    if profile.levels is not None:
        factor = Factor(np.asarray(values, np.int32), profile.levels, profile.ordered, profile.numbers)
        return Axis(name, factor, discrete=True)
    date, zoned = profile.kind == "date", fit.kinds.get(name) == "instant"
    return Axis(name, np.asarray(values, np.float64), date, is_discrete(fit, name), zoned=zoned)


def across(fit: Fit, name: str, n: int, log: bool = False) -> Axis:
    """Every level of the column, or `n` even steps over its range (of its positive values, if `log`)."""
    profile = _profile(fit, name)
    if is_discrete(fit, name):
        return _axis(fit, name, profile.values if profile.levels is None else range(len(profile.levels)))
    assert profile.edges is not None
    if not log:
        return _axis(fit, name, np.linspace(profile.edges[0], profile.edges[-1], n))
    if profile.least_positive is None or profile.kind == "date":
        raise BattenError(f"A logarithmic axis needs positive numbers, and `{name}` has others. Drop `log=`.")
    return _axis(fit, name, np.geomspace(profile.least_positive, profile.edges[-1], n))


def groups(fit: Fit, name: str) -> Axis:
    """Every level of the column, or a few of its numbers, to draw a curve for each."""
    profile = _profile(fit, name)
    if is_discrete(fit, name):
        return across(fit, name, 0)
    if profile.values is not None and len(profile.values) <= MOST_GROUP_VALUES:
        return _axis(fit, name, profile.values)
    return _axis(fit, name, profile.marks)


def typical(fit: Fit, name: str) -> Axis:
    """What a column is held at. For a matrix it is the mean row."""
    row = fit.profile_of(name).row
    return _typical_value(fit, name) if row is None or len(row) == 1 else Axis(name, row[None])


def _typical_value(fit: Fit, name: str) -> Axis:
    """The column's median, or its commonest level."""
    profile = fit.profile_of(name)
    if not is_discrete(fit, name):
        return _axis(fit, name, [profile.median])
    return across(fit, name, 0).take(np.array([profile.commonest]))


def as_columns(fit: Fit, points: Iterable[Axis]) -> dict[str, Any]:
    """The chunk in which columns are set to these values. One value fills a matrix's row, and every lag."""
    columns: dict[str, Any] = {}
    for axis in points:
        values = axis.values
        if fit.kinds.get(axis.name) == "matrix" and np.ndim(axis.numbers) == 1:
            width = np.size(np.asarray(fit.profile_of(axis.name).row))
            values = np.tile(axis.numbers[:, None], width) if width > 1 else values
        columns[axis.name] = values
    return columns | {
        steady(each.column): columns[each.column] for each in fit.frame.lags if each.column in columns
    }


def quantiles(fit: Fit, name: str, probabilities: Any) -> Array:
    return np.interp(probabilities, PROBABILITIES, np.asarray(fit.profile_of(name).quantiles))


def _items(name: str, values: Any) -> list[Any]:
    items = list(values) if pd.api.types.is_list_like(values) else [values]
    if not items or not all(pd.api.types.is_scalar(each) and not pd.isna(each) for each in items):
        raise BattenError(f"Give `{name}` a value, or a flat list of values, with none missing.")
    return items


def given(fit: Fit, name: str, values: Any) -> Axis:
    """The user's own value or values for the column."""
    profile, items = _profile(fit, name), _items(name, values)
    if profile.levels is not None:
        codes = {level: code for code, level in enumerate(profile.levels)}
        return _axis(fit, name, [_code(name, each, codes) for each in items])
    if profile.kind == "date":
        return _axis(fit, name, _days(name, items, fit.kinds[name]))
    return _axis(fit, name, _numbers(name, items))


def in_place_of(fit: Fit, axis: Axis, values: Any) -> Axis:
    """The user's own values for an axis, which may be a variable of the model and no column."""
    if axis.label is None or axis.date:
        return replace(given(fit, axis.name, values), label=axis.label)
    items = _items(axis.name, values)
    if not isinstance(axis.values, Factor):
        return replace(axis, values=_numbers(axis.name, items))
    codes = {level: code for code, level in enumerate(axis.values.levels)}
    chosen = np.array([_code(axis.name, each, codes) for each in items], np.int32)
    return replace(axis, values=Factor(chosen, axis.values.levels, axis.values.ordered))


def _numbers(name: str, items: list[Any]) -> Array:
    for each in items:
        if not isinstance(each, Real | np.bool_) or not np.isfinite(float(each)):
            raise BattenError(f"`{name}` needs finite numbers, and was given {each!r}.")
    return np.array(items, np.float64)


def _code(name: str, value: object, codes: dict[str, int]) -> int:
    labels = [str(value)]
    if isinstance(value, Real | np.bool_):
        labels += [number_label(float(value)), {0.0: "FALSE", 1.0: "TRUE"}.get(float(value), labels[0])]
    for label in labels:
        if label in codes:
            return codes[label]
    raise unknown(f"`{name}` level", value, codes)


def _days(name: str, items: list[Any], kind: str) -> Array:
    refusal = BattenError(f'`{name}` needs dates, such as "2024-03-31", and was given {items[0]!r}.')
    if any(isinstance(each, Real) for each in items):
        raise refusal
    try:
        times = [pd.to_datetime(each, format="ISO8601") for each in items]
    except (ValueError, TypeError) as error:
        raise refusal from error
    values, given = from_times(times, name)
    require_same_zoning(name, kind, given)
    return values
