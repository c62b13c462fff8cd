"""Refits to the training rows counted in other ways, as the bootstrap and cross-validation need.

The design stays as it was learnt from all the rows, so every refit has the same columns and centring,
and no basis is built twice. Only a backfit, which has its own fitter, is fitted afresh.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from batten.arrays import Array, Index
from batten.data import ROW, Columns, Factor, in_memory, missing
from batten.data.source import not_in_memory
from batten.data.table import spans
from batten.design.frame import TIME, Rows
from batten.engine.problem import Solution
from batten.engine.solve import solve
from batten.engine.start import Start
from batten.errors import BattenError
from batten.fitting.autoregression import solve_serial
from batten.fitting.estimate import pose
from batten.fitting.fit import Fit
from batten.learning.request import array_column, single_column, with_options
from batten.learning.sample import take_rows
from batten.learning.timeline import Timing
from batten.learning.training import Training, sample_columns
from batten.progress import progress
from batten.threads import parallel_each, single_blas, without_threads

T = TypeVar("T")

THREADED_ROWS = 8000
"""With fewer rows a refit spends its time in the interpreter, and threads only wait for each other."""


@dataclass(frozen=True)
class Refit:
    """Coefficients for the design of `fit`."""

    fit: Fit
    coef: Array
    edf: float
    lost: Array | None = None
    """A random direction among those that the rows cannot determine, as when a level is absent.

    A value x'coef can be estimated only if x is orthogonal to it.
    """

    def values(self, linear: Callable[[Array], Array]) -> Array:
        """`linear`, which maps columns to columns, of the change in the coefficients. NaN if lost."""
        change = (self.coef - self.fit.solution.coef)[:, None]
        if self.lost is None:
            return linear(change)[:, 0]
        # Random directions show the size of each x, against which rounding is told from a real product.
        probes = np.random.default_rng(0).standard_normal((len(change), 3))
        found = linear(np.hstack([change, self.lost[:, None], probes]))
        return np.where(np.abs(found[:, 1]) > 1e-7 * np.abs(found[:, 2:]).sum(axis=1), np.nan, found[:, 0])


@dataclass(frozen=True)
class Resampler:
    fit: Fit
    rows: Rows
    hold: bool
    """Whether the smoothing parameters keep their values."""

    @classmethod
    def of(cls, fit: Fit, smoothness: str, what: str) -> "Resampler":
        if smoothness not in ("choose", "hold"):
            raise BattenError(f'`smoothness` must be "choose" or "hold", and is {smoothness!r}.')
        data = fit.training_data()
        if data.table.rows is None:
            raise not_in_memory(what)
        rows = fit.frame(sample_columns(data, fit.frame.selection, data.table.rows))
        return cls(fit, rows, smoothness == "hold")

    @cached_property
    def frequencies(self) -> Array:
        return self.rows.counts()

    def group_codes(self, groups: Any) -> Index:
        """Each training row's group, from 0 up, given a column's name or a value for each row of the data."""
        table = self.fit.training_data().table
        named = isinstance(groups, str)
        column = single_column(table, groups) if named else array_column("groups", groups, table)
        if len(column) != table.rows:
            raise BattenError(f"`groups=` has {len(column)} values, and the data has {table.rows} rows.")
        column = column[np.asarray(self.rows.variables[ROW])]
        if missing(column) is not None:
            raise BattenError("`groups=` is missing in some of the model's rows. Give every row a group.")
        codes = np.unique(column.codes if isinstance(column, Factor) else column, return_inverse=True)[1]
        if not codes.any():
            raise BattenError("`groups=` has only one group, and resampling needs several.")
        return codes

    def periods(self, count: int) -> Index:
        """Each row's place among `count` stretches of time that have about the same number of rows."""
        times = np.asarray(self.rows.variables[TIME])
        return np.unique(np.sort(times).searchsorted(times) * count // len(times), return_inverse=True)[1]

    def each(self, label: str, task: Callable[[int], T], count: int) -> list[T]:
        """`task(0)`, `task(1)` and so on, on threads if that pays, with a progress bar."""
        results: list[T] = []
        with progress(label, count, "refits") as advance, single_blas():

            def keep(result: T) -> None:
                results.append(result)
                advance(1)

            if len(self.rows.y) >= THREADED_ROWS:
                parallel_each(task, range(count), keep)
            else:
                without_threads(parallel_each, task, range(count), keep)
        return results

    def counted(self, counts: Array) -> Refit | None:
        """The refit with these frequencies, or None if it fails.

        In a series, it is a row's innovation that is counted. A row that counts for nothing still precedes
        the next.
        """
        if self.fit.request.kind == "backfit":
            return self._afresh(counts)
        index = np.arange(len(counts)) if self.fit.serial else np.flatnonzero(counts)
        return self.refit(take_rows(self.rows, index)._replace(frequencies=counts[index]))

    def without(self, held: Array) -> Refit | None:
        """The refit that never sees these copies of the rows."""
        if self.fit.serial:
            return self.refit(take_rows(self.rows, np.flatnonzero(held == 0)))
        return self.counted(self.frequencies - held)

    def refit(self, rows: Rows, renamed: Index | None = None) -> Refit | None:
        """The refit to these rows. The `renamed` columns stand for other groups than they did."""
        fit, original = self.fit, self.fit.solution
        training, coef = self._training(rows), original.coef.copy()
        penalties = fit.penalties.held_at(original.log_sp) if self.hold else fit.penalties
        problem = pose(fit.request, training, penalties).without(original.aliased)
        if renamed is not None:
            coef[renamed] = 0.0
        start = Start(coef, original.family.free, fit.scale if fit.scale > 0 else 1.0)
        try:
            if fit.request.correlation is None:
                solution = solve(problem, start)
            else:
                solution = solve_serial(problem, training, fit.request.correlation.rho, start)[0]
        except (BattenError, np.linalg.LinAlgError):
            return None
        if not solution.converged:
            return None
        return Refit(
            fit, fit.levelled(solution.coef), float(solution.edf.sum()), self._lost(solution, renamed)
        )

    def _training(self, rows: Rows) -> Training:
        fit, count = self.fit, len(rows.y)
        pieces = spans(count)
        source = in_memory([rows] if len(pieces) == 1 else [take_rows(rows, each) for each in pieces])
        total = float(rows.counts().sum())
        training = Training(fit.formula, fit.frame, fit.design, source, rows, count, total, fit.kinds)
        if fit.serial is None:
            return training
        # Time is counted as it was for all the rows.
        return replace(
            training, timing=replace(self.timing, series=replace(self.timing.series, source=source))
        )

    @cached_property
    def timing(self) -> Timing:
        return Timing.of(in_memory([self.rows]), self.fit.frame, self.fit.kinds)

    def _lost(self, solution: Solution, renamed: Index | None) -> Array | None:
        """An aliased column, less its regression on the others, is zero in every row."""
        aliased = solution.aliased & ~self.fit.solution.aliased
        if renamed is None and not aliased.any():
            return None
        mix = np.random.default_rng(1).uniform(1, 2, len(aliased))
        lost = mix * aliased - solution.inverse.dot(solution.information.dot(mix * aliased))
        if renamed is not None:
            lost[renamed] = mix[renamed]
        return lost

    def _afresh(self, counts: Array) -> Refit | None:
        data = self.fit.training_data()
        frequencies = np.zeros(data.table.rows or 0)
        frequencies[np.asarray(self.rows.variables[ROW])] = counts
        try:
            new = self.fit.refit(*with_options(self.fit.request, data, frequencies=frequencies))
        except BattenError:
            return None
        return Refit(new, new.solution.coef, new.edf) if new.converged else None


def random_factors(fit: Fit) -> list[str]:
    """The labels of the factors whose levels have random effects, and no fixed ones."""
    return [each.label for each in fit.design.variables if each.levels and each.open]


def combined_codes(variables: Columns, labels: Sequence[str]) -> Index:
    """A code from 0 up for each combination of these factors that occurs."""
    codes = [column.codes for label in labels if isinstance(column := variables[label], Factor)]
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()
