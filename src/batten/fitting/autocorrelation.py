"""A fit's residuals in order of time, and their innovations under AR(1) correlation."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batten.arrays import Array, Index
from batten.data import ROW
from batten.design.design import Design
from batten.design.frame import Rows
from batten.engine.likelihoods.autoregressive import Decay
from batten.families import Family
from batten.families.classes import Classes
from batten.fitting.fit import Fit, linear_predictor
from batten.fitting.residuals import by_row, chunk_residuals
from batten.formula import Expr, column_names
from batten.learning.correlation import holds_dates
from batten.learning.series import Series
from batten.learning.timeline import Timeline
from batten.learning.training import raw_source


def has_one_residual(fit: Fit) -> bool:
    """Whether each row is one response, with a mean and a variance."""
    return not (fit.family.censored or isinstance(fit.family, Classes) or fit.frame.selection.frequencies)


def series_along(fit: Fit, order: tuple[Expr, ...] | None = None) -> Series:
    """The training rows along the model's own time, or along another. Rows that lack it are left out."""
    data, frame = fit.training_data(), fit.frame
    if order is not None:
        names = dict.fromkeys(
            [*frame.selection.names, *(name for each in order for name in column_names(each))]
        )
        selection = replace(frame.selection, names=tuple(filter(None, names)))
        order = tuple(selection.learn(list(order), raw_source(data, selection)))
        frame = replace(frame, selection=selection, order=order)
    kinds = {name: str(data.table.kind(name)) for name in column_names(frame.order[0]) if name}
    return Series(raw_source(data, frame.selection).map(frame), frame, holds_dates(frame.order[0], kinds))


@dataclass(frozen=True)
class Standardised:
    """Gives a run's Pearson residuals, and with a `decay` their innovations. It holds no data."""

    design: Design
    family: Family
    coef: Array
    timeline: Timeline | None = None
    decay: Decay | None = None

    @classmethod
    def of(cls, fit: Fit) -> "Standardised":
        """The residuals that the model takes to be independent."""
        own = cls(fit.design, fit.family, fit.solution.coef)
        return (
            own if fit.serial is None else replace(own, timeline=fit.serial.timeline, decay=fit.serial.decay)
        )

    def __call__(self, run: Rows) -> Array:
        eta = linear_predictor(self.design, self.coef, run)
        residuals = chunk_residuals(self.family, 1.0, "pearson", run, eta)
        if self.decay is None or self.timeline is None:
            return residuals
        return self.decay.whitened(residuals, self.timeline.gaps(run))


def innovations_at(fit: Fit, positions: Index) -> Array:
    """Those of the rows at these positions in the data, or NaN for a row that the fit left out."""
    found = series_along(fit).runs().sum(partial(_chosen, Standardised.of(fit), np.sort(positions)))
    rows, values = (np.concatenate(each) for each in zip(*found.values(), strict=True))
    order = np.argsort(rows)
    at = order[np.searchsorted(rows, positions, sorter=order).clip(max=len(rows) - 1)]
    return np.where(rows[at] == positions, values[at], np.nan)


def normalized_residuals(fit: Fit) -> Array:
    """One for each row of the data."""
    rows = fit.training_data().table.rows
    if fit.serial is None or rows is None:
        return by_row(fit, Standardised.of(fit)) / fit.noise_scale**0.5
    return innovations_at(fit, np.arange(rows)) / fit.noise_scale**0.5


def _chosen(residuals: Standardised, positions: Index, run: Rows) -> dict[int, tuple[Index, Array]]:
    rows = np.asarray(run.variables[ROW])
    kept = (positions[np.searchsorted(positions, rows).clip(max=len(positions) - 1)] == rows) & (
        run.counts() > 0
    )
    return {int(rows[kept][0]): (rows[kept], residuals(run)[kept])} if kept.any() else {}
