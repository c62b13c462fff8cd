"""Survival curves S(t) = exp(−H(t)) for new rows, or averaged over rows, with bands by the delta method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import ROW, Columns
from batten.data.source import add, not_in_memory
from batten.design.frame import Frame, Rows
from batten.design.variables import Variable, read
from batten.engine.likelihoods.base import Least
from batten.errors import BattenError
from batten.families.censored import Censored
from batten.families.lifetimes import Lifetimes
from batten.fitting.baseline import Baseline
from batten.fitting.cox import baseline_of, stratum_codes
from batten.fitting.fit import Fit, stored
from batten.fitting.predict import OWN, Replay, as_own, new_source, open_new, span_labels
from batten.fitting.profile import training_columns
from batten.fitting.scoring import Rules, Screen
from batten.formula import column_names
from batten.inference.effects import axes
from batten.inference.effects.axes import as_columns
from batten.inference.intervals import quantile
from batten.inference.uncertainty import covariance
from batten.learning.training import raw_source

MOST_POINTS = 50_000_000
"""The rows times the times of one table."""
DEFAULT_TIMES = 200
CELLS_AT_ONCE = 250_000
"""Rows are taken so many at a time that their gradients have about this many entries."""


class _Hazard(NamedTuple):
    """The cumulative hazard of some rows at one time."""

    value: Array
    gradient: Array
    """By the coefficients."""
    noise: Array
    source: Index
    """The standard error given the coefficients. Rows with one source share that error."""


@dataclass(frozen=True)
class _Model(ABC):
    """Gives the cumulative hazards of a chunk of columns. It holds no rows, so it can be sent to workers."""

    replays: tuple[Replay, ...]
    coef: Array

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(each.names for each in self.replays)))

    @abstractmethod
    def at(self, times: Array, columns: Columns) -> Iterator[_Hazard]:
        """One for each time, with a value of NaN in the rows that lack a variable."""

    def pieces(self, columns: Columns) -> Iterator[slice]:
        step = max(CELLS_AT_ONCE // len(self.coef), 1)
        return (slice(first, first + step) for first in range(0, len(columns[ROW]), step))


@dataclass(frozen=True)
class _Cox(_Model):
    strata: tuple[Variable, ...]
    baseline: Baseline

    @property
    def names(self) -> list[str]:
        own = (name for each in self.strata for name in column_names(each.expr))
        return list(dict.fromkeys([*super().names, *own]))

    def at(self, times: Array, columns: Columns) -> Iterator[_Hazard]:
        rows, baseline = self.replays[0](columns), self.baseline
        variables, absent = read(self.strata, columns, OWN not in columns)
        risk, matrix = np.exp(rows.eta(self.coef)), rows.matrix.dense()
        if absent is not None:
            risk[absent] = np.nan
        strata, places = np.unique(stratum_codes(self.strata, variables, len(risk)), return_inverse=True)
        for time in times:
            entries = baseline.entries(strata, np.full(len(strata), time))
            hazard, noise = baseline.hazard[entries][places], np.sqrt(baseline.variance[entries])[places]
            gradient = risk[:, None] * (matrix * hazard[:, None] - baseline.slopes_at(entries)[places])
            yield _Hazard(risk * hazard, gradient, risk * noise, strata[places])


@dataclass(frozen=True)
class _Parametric(_Model):
    family: Censored

    def at(self, times: Array, columns: Columns) -> Iterator[_Hazard]:
        rows = [replay(columns) for replay in self.replays]
        eta, matrices = np.array([each.eta(self.coef) for each in rows]), [e.matrix.dense() for e in rows]
        none = np.zeros(eta.shape[1])
        for time in times:
            value, slopes = self.family.cumulative_hazard(none + time, eta)
            gradient = np.einsum("ki,kij->ij", slopes, matrices)
            yield _Hazard(value + 0 * eta.sum(axis=0), gradient, none, none.astype(np.int64))


def _model_of(fit: Fit, exclude: Any) -> _Model:
    if not fit.family.censored:
        raise BattenError(
            "Survival curves are for a model of a `Surv(...)` response, and this is a "
            f"{fit.family.name} model of `{fit.frame.response.label}`."
        )
    without = span_labels(fit.design, exclude)
    if isinstance(fit.family, Censored):
        replays = tuple(Replay(view.design, view.frame.offsets, without) for view in fit.predictor_views)
        return _Parametric(replays, fit.solution.coef, fit.family)
    replay = Replay(fit.design, fit.frame.offsets, without)
    return _Cox((replay,), fit.solution.coef, fit.frame.strata, baseline_of(fit))


@stored("time_range")
def time_range(fit: Fit) -> Array:
    """The least and the greatest time of the response."""
    least, negated = fit.responses().sum(_extremes)
    return np.array([least, -negated])


def _extremes(rows: Rows) -> tuple[Least, Least]:
    time = Lifetimes.of(np.asarray(rows.y)).time
    return Least(time.min(initial=np.inf)), Least(-time.max(initial=-np.inf))


def _times(fit: Fit, model: _Model, times: Any) -> Array:
    """By default, Cox's event times or an even share of them, and otherwise an even grid."""
    if times is None:
        low, high = time_range(fit)
        low = min(low, 0.0) if fit.family.mean_range[0] == 0 else low
        if not isinstance(model, _Cox):
            return np.linspace(low, high, DEFAULT_TIMES)
        events = np.unique(model.baseline.time[model.baseline.time > -np.inf])
        chosen = events[np.linspace(0, len(events) - 1, 2 * DEFAULT_TIMES).round().astype(np.intp)]
        return np.unique([low, *chosen, high])
    values = np.asarray(times).ravel()
    if values.dtype.kind not in "iuf" or not len(values) or not np.isfinite(values).all():
        raise BattenError("`times` must be finite numbers in the unit of the response, such as [100, 365].")
    return values.astype(np.float64)


def survival_table(
    fit: Fit,
    new: Any,
    times: Any,
    average: bool,
    by: str | None,
    level: float,
    unconditional: bool,
    exclude: Any,
    offset: Any,
    rules: Rules,
) -> pd.DataFrame:
    model, critical = _model_of(fit, exclude), quantile(level)
    times, spread = _times(fit, model, times), covariance(fit, unconditional).dot
    if average or by is not None:
        return _averaged(fit, model, new, times, by, offset, spread, critical, rules)
    data = open_new(fit, new, model.names, offset)
    if data.table.rows is None or not data.table.in_memory:
        raise not_in_memory("A survival curve for each row")
    if data.table.rows * len(times) > MOST_POINTS:
        raise BattenError(
            f"Curves of {data.table.rows:,} rows at {len(times):,} times are too many: their product may be "
            f"{MOST_POINTS:,}. Pass fewer rows or `times`, or use average=True."
        )
    screen = Screen.of(fit, model.names, rules)
    compute = partial(screen.apply, partial(_by_row, model, times, spread))
    chunks = new_source(fit, data, model.names).collect(partial(as_own, compute) if data.own else compute)
    screen.warn(fit)
    hazard, error = (np.concatenate([each[name] for each in chunks]) for name in ("hazard", "error"))
    labels = {"row": np.arange(len(hazard)).repeat(len(times)), "time": np.tile(times, len(hazard))}
    return pd.DataFrame(labels | _band(hazard.ravel(), error.ravel(), critical))


@np.errstate(all="ignore")
def _by_row(
    model: _Model, times: Array, spread: Callable[[Array], Array], columns: Columns
) -> dict[str, Array]:
    """The cumulative hazards and their standard errors, each as rows × times."""
    out = np.empty((2, len(columns[ROW]), len(times)))
    for some in model.pieces(columns):
        for j, hazard in enumerate(model.at(times, {name: each[some] for name, each in columns.items()})):
            variance = np.einsum("ij,ji->i", hazard.gradient, spread(hazard.gradient.T)) + hazard.noise**2
            out[:, some, j] = hazard.value, np.sqrt(np.maximum(variance, 0.0))
    return {"hazard": out[0], "error": out[1]}


@np.errstate(all="ignore")
def _band(hazard: Array, error: Array, critical: float) -> dict[str, Array]:
    """The interval is symmetric in log H = log(−log S)."""
    factor, survival = np.exp(np.where(hazard > 0, critical * error / hazard, 0.0)), np.exp(-hazard)
    lower, upper = np.exp(-hazard * factor), np.exp(-hazard / factor)
    gone = hazard == np.inf
    se, lower, upper = (np.where(gone, 0.0, each) for each in (survival * error, lower, upper))
    return {"fit": survival, "se": se, "lower": lower, "upper": upper}


def _averaged(
    fit: Fit,
    model: _Model,
    new: Any,
    times: Array,
    by: str | None,
    offset: Any,
    spread: Callable[[Array], Array],
    critical: float,
    rules: Rules,
) -> pd.DataFrame:
    """The mean of the rows' curves, with the rows taken as fixed (Makuch 1982; Zhang and others 2007)."""
    axis = None if by is None else axes.groups(fit, axes.predictor(fit, by))
    settings = (
        [{}] if axis is None else [as_columns(fit, [axis.take(slice(j, j + 1))]) for j in range(len(axis))]
    )
    names = [] if new is None else [name for name in model.names if name not in settings[0]]
    screen = Screen.of(fit, names, rules)
    if new is None:
        source = raw_source(fit.training_data(), fit.frame.selection).map(partial(_training_rows, fit.frame))
    else:
        data = open_new(fit, new, names, offset)
        source = new_source(fit, data, names).map(_counted_once)
    tables = []
    for count, survival, gradient, noise in source.sum(
        partial(_screened_sums, screen, partial(_mean_sums, model, times, settings))
    ):
        if not count:
            raise BattenError("There is no complete row to average over. Check the data for missing values.")
        variance = np.einsum("ij,ji->i", gradient, spread(gradient.T)) + sum(e * e for e in noise.values())
        with np.errstate(all="ignore"):
            hazard = np.maximum(-np.log(survival / count), 0.0)
            band = _band(hazard, np.sqrt(np.maximum(variance, 0.0)) / survival, critical)
        tables.append(pd.DataFrame({"time": times} | band))
    screen.warn(fit)
    table = pd.concat(tables, ignore_index=True)
    if axis is not None:
        table.insert(0, axis.name, np.repeat(axis.shown(), len(times)), allow_duplicates=True)
    return table


def _training_rows(frame: Frame, columns: Columns) -> tuple[Columns, Array | None]:
    return training_columns(frame, [], columns)


def _counted_once(columns: Columns) -> tuple[Columns, Array | None]:
    return columns, None


def _screened_sums(screen: Screen, sums: Callable[[Any], Any], chunk: tuple[Columns, Array | None]) -> Any:
    """Only the training rows have frequencies, and the screen leaves those whole."""
    return reduce(add, [sums((batch, chunk[1])) for _, batch in screen.batches(chunk[0])])


@np.errstate(all="ignore")
def _mean_sums(
    model: _Model, times: Array, settings: list[dict], chunk: tuple[Columns, Array | None]
) -> list[tuple[float, Array, Array, dict[int, Array]]]:
    """For each setting: the rows, and by time their sum of S with its gradient and its noise by source."""
    (columns, frequencies), found = chunk, []
    counts = np.ones(len(columns[ROW])) if frequencies is None else frequencies
    for setting in settings:
        count, survival, gradient = 0.0, np.zeros(len(times)), np.zeros((len(times), len(model.coef)))
        noise: dict[int, Array] = {}
        for some in model.pieces(columns):
            own = {name: each[some] for name, each in columns.items()}
            own |= {name: value[np.zeros(len(own[ROW]), np.intp)] for name, value in setting.items()}
            for j, hazard in enumerate(model.at(times, own)):
                weights = counts[some] * np.exp(-hazard.value)
                alive = weights > 0
                survival[j] += weights[alive].sum()
                gradient[j] += weights[alive] @ hazard.gradient[alive]
                sources, places = np.unique(hazard.source[alive], return_inverse=True)
                totals = np.bincount(places, (weights * hazard.noise)[alive])
                for source, total in zip(sources.tolist(), totals, strict=True):
                    noise.setdefault(source, np.zeros(len(times)))[j] += total
            count += float(counts[some] @ ~np.isnan(hazard.value))
        found.append((count, survival, gradient, noise))
    return found
