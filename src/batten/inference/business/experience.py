"""What happened against what the model expected: by predicted rate for lift and Gini, or by any column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import ROW, TIMES, Column, Columns, Factor
from batten.errors import BattenError, unknown, warn
from batten.fitting.fit import Fit
from batten.fitting.predict import as_own, replay_for
from batten.fitting.profile import PROBABILITIES
from batten.fitting.scoring import Rules, Screen
from batten.inference.arguments import whole_number
from batten.inference.business.banding import MISSING, MOST_OWN_ROWS, Bands, label_of
from batten.inference.business.exposure import Exposed, exposed_rows
from batten.inference.intervals import quantile
from batten.inference.predictions import means_of

SUMS = ("rows", "exposure", "actual", "expected", "squares")
COLUMNS = (*SUMS[:-1], "ratio", "actual_rate", "lower", "upper", "expected_rate")
DEFAULT_BANDS = 10
RATE_BITS = 36
"""Rates that agree in so many bits differ only by rounding, as they do when an exposure is divided out."""
MOST_KEYS = 2**21
"""Beyond so many distinct numbers, their last bits are dropped, so that memory does not grow with rows."""


class Portfolio(NamedTuple):
    """The rows to judge a model by, as the user gave them."""

    data: Any = None
    exposure: Any = None
    weights: Any = None
    offset: Any = None
    parameter: object = None
    rules: Rules = Rules()


def mean_view(fit: Fit, parameter: object) -> Fit:
    """The view that predicts the response's mean, or a class's probability."""
    if fit.family.censored:
        raise BattenError(
            "A censored response has no actual value to set against an expected one. "
            "Use `holdout_error`, or the concordance in the summary."
        )
    if fit.family.calibrated:
        raise BattenError("A quantile is not an expected value. Use `holdout_error`, or fit the mean.")
    view = fit.view(parameter)
    if parameter is not None and not view.family.binomial:
        raise BattenError("Actual values are compared with the mean. Use `parameter=` only to name a class.")
    return view


@dataclass(frozen=True)
class _Totals:
    """`SUMS` by some keys, as pieces that are merged when they grow. A sum of two has the rows of both."""

    pieces: tuple[pd.DataFrame, ...]
    bits: int = 52

    def __add__(self, other: "_Totals") -> "_Totals":
        both = _Totals(self.pieces + other.pieces, min(self.bits, other.bits))
        return both.merged() if sum(map(len, both.pieces)) > 2 * MOST_KEYS else both

    def merged(self) -> "_Totals":
        """With one row for each combination of keys, in their order."""
        table, bits = pd.concat(self.pieces, ignore_index=True), self.bits
        keys = [name for name in table if name not in SUMS]
        numbers = [name for name in keys if table[name].dtype == np.float64]
        while True:
            for name in numbers if bits < 52 else ():
                table[name] = (table[name].to_numpy().view(np.int64) & -(1 << 52 - bits)).view(np.float64)
            if keys == numbers == [0]:
                # Most numbers are distinct, and one sort is then far faster than hashing them.
                distinct, places = np.unique(table[0].to_numpy(), return_inverse=True)
                table = pd.DataFrame(
                    {0: distinct} | {e: np.bincount(places, table[e]) for e in SUMS}, copy=False
                )
            else:
                table = table.groupby(keys, dropna=False, as_index=False).sum()
            if len(table) <= MOST_KEYS or not numbers or bits < 8:
                return _Totals((table,), bits)
            bits = min(bits, RATE_BITS) - 4


Keys = Callable[[Columns, dict[str, Array]], list[dict[int, Any]]]
"""From a chunk's columns and each row's `SUMS`, one or more sets of keys by which to add them up."""


@np.errstate(all="ignore")
def _chunk_totals(
    predict: Callable[[Columns], dict[str, Array]], keys: Keys, chunk: Exposed
) -> tuple[list[_Totals], dict[str, Any], int]:
    """With the order of each factor's levels, and the number of rows that have no prediction."""
    mean = predict(chunk.columns)["fit"]
    actual, expected, kept = chunk.size * chunk.y, chunk.size * mean, ~np.isnan(mean)
    values = (np.ones(1), chunk.exposure, actual, expected, (actual - expected) ** 2)
    sums = {name: chunk.counts * each for name, each in zip(SUMS, values, strict=True)}
    tables = [pd.DataFrame(own | sums, copy=False) for own in keys(chunk.columns, sums)]
    levels = {name: dict.fromkeys(e.levels) for name, e in chunk.columns.items() if isinstance(e, Factor)}
    return [_Totals((each if kept.all() else each[kept],)) for each in tables], levels, int((~kept).sum())


def _totals(
    fit: Fit, portfolio: Portfolio, keys: Keys, more: Sequence[str] = ()
) -> tuple[list[pd.DataFrame], dict[str, Any], dict[str, str]]:
    """One pass: a table for each set of keys, the levels of the factors, and the kinds of `more`."""
    data, exposure, weights, offset, parameter, rules = portfolio
    view = mean_view(fit, parameter)
    source, kinds = exposed_rows(view, data, exposure, more, weights, offset)
    replay = replay_for(view, data)
    screen = Screen.of(view, () if data is None else replay.names, rules)
    predict: Any = partial(screen.apply, partial(means_of, replay, view.solution.coef, view.family.link))
    totals, levels, lost = source.sum(
        partial(_chunk_totals, partial(as_own, predict) if data is None else predict, keys)
    )
    screen.warn(fit)
    tables = [each.merged().pieces[0] for each in totals]
    if not len(tables[0]):
        raise BattenError("No row has a response, an exposure and a prediction. Check for missing values.")
    if lost > tables[0]["rows"].sum():
        warn(f"{lost:,} rows, which is most of them, have no prediction and are left out.")
    return tables, levels, kinds


@np.errstate(all="ignore")
def _rates(sums: pd.DataFrame, level: float) -> pd.DataFrame:
    """The limits are the actual rate's. Its variance is estimated by the squares of the rows' errors."""
    rate, half = sums.actual / sums.exposure, quantile(level) * np.sqrt(sums.squares) / sums.exposure
    table = sums.assign(
        ratio=sums.actual / sums.expected,
        actual_rate=rate,
        lower=rate - half,
        upper=rate + half,
        expected_rate=sums.expected / sums.exposure,
    )
    whole = {} if (sums.rows % 1).any() else {"rows": np.int64}
    return table[list(COLUMNS)].astype(whole)


def _within(table: pd.DataFrame, fit: Fit, portfolio: Portfolio) -> pd.DataFrame:
    """Limits do not go below zero if the response cannot."""
    positive = fit.family.mean_range[0] >= 0 or portfolio.parameter is not None
    return table.assign(lower=table.lower.clip(0)) if positive else table


# Lift


def _by_rate(columns: Columns, sums: dict[str, Array]) -> list[dict[int, Any]]:
    return [{0: _rounded(sums[name] / sums["exposure"])} for name in ("expected", "actual")]


def _rounded(values: Array) -> Array:
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.rint(np.ldexp(mantissas, RATE_BITS)), exponents - RATE_BITS)


def _gini(ranked: pd.DataFrame) -> float:
    """1 − 2 × the area under the Lorenz curve: the share of the actual total against that of the exposure."""
    exposure, actual = ranked.exposure.to_numpy(), ranked.actual.to_numpy()
    if not actual.sum() > 0:
        return np.nan
    return float(1 - exposure @ (2 * actual.cumsum() - actual) / (exposure.sum() * actual.sum()))


def lift_table(fit: Fit, portfolio: Portfolio, bins: int, level: float) -> pd.DataFrame:
    """Rows with one predicted rate stay together, in the bin that the middle of their exposure falls in."""
    bins = whole_number(bins, "bins", 1)
    ranked, perfect = _totals(fit, portfolio, _by_rate)[0]
    middle = (ranked.exposure.cumsum() - ranked.exposure / 2) / ranked.exposure.sum()
    sums = ranked.groupby(np.floor(middle * bins))[list(SUMS)].sum().reset_index(drop=True)
    table = _within(_rates(sums, level), fit, portfolio)
    table.insert(0, "bin", np.arange(1, len(table) + 1))
    table["lift"] = table.actual_rate * table.exposure.sum() / (table.actual.sum() or np.nan)
    gini, best = _gini(ranked), _gini(perfect)
    table.attrs |= {"gini": gini, "normalized_gini": gini / best if best > 0 else np.nan}
    return table


# Actual against expected


def _by_columns(sets: Sequence[Sequence[str]], columns: Columns, _: dict[str, Array]) -> list[dict[int, Any]]:
    rows = len(columns[ROW])
    return [{j: _keys(columns[name]) for j, name in enumerate(by)} or {0: np.zeros(rows)} for by in sets]


def _keys(column: Column) -> Any:
    return column.labels() if isinstance(column, Factor) else column


def actual_expected(
    fit: Fit, portfolio: Portfolio, groupings: Sequence[Any], bands: Any, level: float
) -> list[pd.DataFrame]:
    """A table for each set of columns, from one pass. It has a row for each combination that occurs."""
    sets = [[] if by is None else list(by) if pd.api.types.is_list_like(by) else [by] for by in groupings]
    if not all(isinstance(name, str) and by.count(name) == 1 for by in sets for name in by):
        raise BattenError("`by` must be the name of a column of the data, or a list of different names.")
    names = list(dict.fromkeys(name for by in sets for name in by))
    if bands is not None and not isinstance(bands, Mapping):
        bands = dict.fromkeys(names, bands)
    for name in bands or ():
        if name not in names:
            raise unknown("column of `by` to band called", name, names)
    totals, levels, kinds = _totals(fit, portfolio, partial(_by_columns, sets), names)
    tables = []
    for by, sums in zip(sets, totals, strict=True):
        groups = [
            _grouped(name, sums[j], sums.exposure, (bands or {}).get(name), levels.get(name), kinds[name])
            for j, name in enumerate(by)
        ]
        keys = [
            pd.Series(each, name=name + "_" * (name in COLUMNS))
            for name, each in zip(by, groups, strict=True)
        ]
        table = sums[list(SUMS)].groupby(keys or np.zeros(len(sums)), observed=True).sum()
        tables.append(_within(_rates(table, level), fit, portfolio).reset_index(drop=not by))
    return tables


def _grouped(
    name: str, keys: pd.Series, exposure: pd.Series, bands: Any, levels: Any, kind: str
) -> pd.Categorical:
    """The label of each key's level, value or band."""
    codes: Index
    if levels is not None:
        labels = [each for each in levels if each != MISSING]
        codes = pd.Index(labels, object).get_indexer(pd.Index(keys, object))
    else:
        values, date = keys.to_numpy(np.float64), kind in TIMES
        known = np.isfinite(values)
        codes, distinct = pd.factorize(values, sort=True)
        if not known.any() or (bands is None and len(distinct) <= MOST_OWN_ROWS):
            labels = [label_of(each, date) for each in distinct]
        else:
            weights = exposure.to_numpy()[known]
            quantiles = np.quantile(values[known], PROBABILITIES, weights=weights, method="inverted_cdf")
            cut = Bands.of(name, DEFAULT_BANDS if bands is None else bands, quantiles, date)
            codes, labels = cut.locate(values), cut.labels
    named = np.array([*labels, MISSING], object)
    return pd.Categorical(named[codes], pd.unique(named), ordered=True).remove_unused_categories()
