"""Predictions averaged over the training rows, with some columns set: one pass, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns
from batten.design.frame import Frame
from batten.errors import BattenError
from batten.families import Link
from batten.families.links import Identity
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay
from batten.fitting.profile import training_columns
from batten.formula import Expr, column_names
from batten.inference.effects.axes import as_columns
from batten.inference.effects.bands import Linear, sparse_rows
from batten.inference.effects.grids import Grid
from batten.learning.training import raw_source

MOST_GRADIENTS = 25_000_000
"""The grid's points times the model's coefficients."""


def moving_parts(fit: Fit, names: set[str]) -> tuple[frozenset[str], tuple[Expr, ...]]:
    """The labels of the spans that read any of these columns, and the offsets that do."""
    touched = {each.label for each in fit.design.variables if names.intersection(column_names(each.expr))}
    return (
        frozenset(label for label, span in fit.design.spans.items() if touched.intersection(span.variables)),
        tuple(each for each in fit.frame.offsets if names.intersection(column_names(each))),
    )


@np.errstate(all="ignore")
def averaged(fit: Fit, grid: Grid, response: bool) -> Linear:
    """g(mean of g⁻¹(ηᵢ)) at each point, with its gradient; or the mean of ηᵢ, if not `response`.

    These are the predictive margins of Graubard and Korn (1999), with the rows taken as fixed.
    """
    design, offsets = fit.design, fit.frame.offsets
    if grid.size * design.size > MOST_GRADIENTS:
        raise BattenError(
            f"An average at {grid.size:,} points of a model with {design.size:,} coefficients is too large: "
            f"their product may be {MOST_GRADIENTS:,}. Lower `n`, or choose some values with `at`."
        )
    points = as_columns(fit, grid.points)
    moving, moved = moving_parts(fit, set(points))
    if not design.additive:
        moving, moved = frozenset(design.spans), offsets
    points[ROW] = np.arange(grid.size)
    link = fit.family.link if response else Identity()
    sums = _Sums(
        fit.frame,
        Replay(design, tuple(each for each in offsets if each not in moved), grid.without | moving)
        if design.additive
        else None,
        Replay(design, moved, grid.without | design.all_but(moving)),
        points,
        fit.solution.coef,
        link,
    )
    total, gradient = raw_source(fit.training_data(), fit.frame.selection).sum(sums)
    mu = total / fit.total
    eta = link.link(mu)
    return Linear(eta, gradient / (fit.total * link.derivatives(eta, mu, 1)[0][:, None]))


@dataclass(frozen=True)
class _Sums:
    """Σ μ and Σ μ′·x over a chunk. The terms that the grid leaves `still` are evaluated only once."""

    frame: Frame
    still: Replay | None
    moving: Replay
    points: Columns
    coef: Array
    link: Link

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> tuple[Array, Array]:
        columns, frequencies = training_columns(self.frame, [], columns)
        rows, size = len(columns[ROW]), len(self.points[ROW])
        total, gradient = np.zeros(size), np.zeros((size, len(self.coef)))
        if not rows:
            return total, gradient
        counts = np.ones(rows) if frequencies is None else frequencies
        still = None if self.still is None else self.still(columns)
        base = np.zeros(rows) if still is None else still.eta(self.coef)
        # Terms that read only the grid's columns are the same in every row, so one row stands for all.
        alike = self.points.keys() >= set(self.moving.names)
        if alike and isinstance(self.link, Identity):
            # The mean of a sum is the sum of the means, so the rows are summed once for all the points.
            moved, count = self.moving(self.points), counts.sum()
            shared = 0.0 if still is None else still.matrix.transpose_matvec(counts)
            own = sparse_rows(moved.matrix).toarray()
            return counts @ base + count * moved.eta(self.coef), shared + count * own
        for point in range(size):
            place = np.full(1 if alike else rows, point)
            moved = self.moving(columns | {name: each[place] for name, each in self.points.items()})
            eta = base + moved.eta(self.coef)
            mu = self.link.inverse(eta)
            slope = counts * self.link.derivatives(eta, mu, 1)[0]
            total[point] = counts @ mu
            if still is not None:
                gradient[point] = still.matrix.transpose_matvec(slope)
            gradient[point] += moved.matrix.transpose_matvec(slope.sum(keepdims=True) if alike else slope)
        return total, gradient
