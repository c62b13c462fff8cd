"""`k = "auto"`: double a basis until it no longer limits the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtrc

from batten.arrays import Array
from batten.data import Factor, single_blas
from batten.design.design import Design, Span
from batten.design.frame import Rows
from batten.errors import listing, warn
from batten.families import Family
from batten.fitting.fit import Fit, linear_predictor
from batten.formula import Formula
from batten.learning.correlation import Correlation, allows_correlation
from batten.learning.request import Data, Request
from batten.learning.training import Training, train
from batten.smooths import Smooth, SmoothSpec, parse_smooth

if TYPE_CHECKING:
    from batten.fitting.autocorrelation import Correlogram
    from batten.fitting.serial import Serial

USED_UP = 0.75
"""The share of its columns at which a smooth's edf is too near the limit."""
CELLS_PER_COLUMN = (3, 24)
"""Coarse cells find faint pattern that a larger basis would fit, and fine ones find rapid pattern."""
ROWS_PER_CELL = 4
SIGNIFICANT = 1e-3
SERIAL = 2.5
"""How many standard errors of evidence it takes to believe in autocorrelation."""


def grows(request: Request) -> bool:
    return request.kind == "gam" and any(spec.auto for spec in _specs(request.formula))


def fit_growing(request: Request, data: Data, fit_to: Callable[[Request, Data, Training], Fit]) -> Fit:
    """Fit, and fit again with larger bases for the automatic smooths that are cramped.

    Autocorrelated residuals look like a curve that needs a larger basis, however large it is. So if there are
    any, the sizes are those that the model needs once it allows for them.
    """
    fit, _, found = _grow(request, data, fit_to, request.correlation is None)
    if found is None:
        return fit
    allowing = replace(request, correlation=Correlation(found.order), method="REML")
    specs = _grow(allowing, data, fit_to, False)[1]
    warn(
        f'The residuals are autocorrelated {found.along}, and k = "auto" has not grown to follow them. The '
        f"smooths may still be too wiggly, and standard errors too small. Refit with `{found.remedy}`."
    )
    with single_blas():
        training = train(request, data, specs)
    return fit_to(request, data, training)


def _autocorrelation(fit: Fit, training: Training) -> "Correlogram | None":
    """The residuals' correlogram, if it is that of rows that depend on each other."""
    from batten.fitting.autocorrelation import along_likely_time, along_rows

    if not allows_correlation(fit.family) or fit.request.frequencies is not None:
        return None
    found = along_likely_time(fit, lambda: training.sample) or along_rows(fit)
    return found if found.is_serial(SERIAL) else None


def _grow(
    request: Request, data: Data, fit_to: Callable[[Request, Data, Training], Fit], wary: bool
) -> "tuple[Fit, list[SmoothSpec], Correlogram | None]":
    """The last fit and its smooths. If `wary`, growth stops at any autocorrelation, which is given too."""
    with single_blas():
        training = train(request, data)
    specs, exhausted = _specs(training.formula), set[int]()
    while True:
        fit = fit_to(request, data, training)
        cramped = _cramped(
            fit, training, [j for j, spec in enumerate(specs) if spec.auto and j not in exhausted]
        )
        if cramped and wary and (found := _autocorrelation(fit, training)) is not None:
            return fit, specs, found
        # Smooths that share an id must keep the same basis.
        shared = {specs[j].id for j in cramped} - {None}
        cramped |= {j for j, spec in enumerate(specs) if spec.auto and spec.id in shared}
        grown = {j: spec for j in cramped if (spec := specs[j].grown()) is not None}
        if not grown:
            break
        specs = [grown.get(j, spec) for j, spec in enumerate(specs)]
        before = _smooths(training.design)
        with single_blas():
            training = train(request, data, specs)
        exhausted |= {j for j in grown if _smooths(training.design)[j].size <= before[j].size}
        if exhausted >= grown.keys():
            cramped -= exhausted
            break
    if cramped:
        labels = listing(specs[j].label for j in sorted(cramped))
        warn(
            f'k = "auto" has reached its limit for {labels}, and the basis may still be too small. '
            "Give a larger k, or look for a jump or for rows that are not independent."
        )
    return fit, specs, None


def _specs(formula: Formula) -> list[SmoothSpec]:
    return [parse_smooth(term.smooth) for term in formula.terms if term.smooth is not None]


def _smooths(design: Design) -> list[Smooth]:
    return [term for term in design.terms if isinstance(term, Smooth)]


def _cramped(fit: Fit, training: Training, candidates: list[int]) -> set[int]:
    """The smooths whose edf is near their limit, or whose residuals have pattern along their variables."""
    smooths, found = _smooths(fit.design), set()
    tests: list[tuple[int, _Cells]] = []
    for j in candidates:
        numeric = smooths[j].numeric
        for span in (span for span in fit.design.spans.values() if span.term is smooths[j]):
            if fit.solution.edf[span.columns].sum() > USED_UP * len(span.columns):
                found.add(j)
            tests += [(j, _cells(span, numeric, each, training)) for each in CELLS_PER_COLUMN]
    tests = [each for each in tests if each[0] not in found]
    if tests:
        own = fit.independent
        summing = _Scores(fit.design, own.family, fit.solution.coef, [cells for _, cells in tests], fit.serial)
        source = training.source if own is fit else own.source()
        sums = (source if training.timing is None else training.timing.series.runs()).sum(summing)
        found |= {j for (j, _), each in zip(tests, sums, strict=True) if _has_pattern(each)}
    return found


@dataclass(frozen=True)
class _Cells:
    """A grid over a smooth's variables, for the rows at its level of any `by`."""

    edges: dict[str, Array]
    by: str | None
    level: str | None

    def sums(self, rows: Rows, score: Array, weight: Array) -> Array:
        """By cell: the score for a step in the smooth, its variance, Pearson's statistic and the rows."""
        cell, size = np.zeros(len(score), np.intp), 1
        for label, edges in self.edges.items():
            cell += size * np.searchsorted(edges, np.asarray(rows.variables[label]))
            size *= len(edges) + 1
        by: Any = np.ones(len(score)) if self.by is None else rows.variables[self.by]
        if isinstance(by, Factor):
            by = by.codes == by.levels.index(str(self.level))
        counts = (by != 0) * (weight > 0) * rows.counts()
        parts = (score * by, weight * by * by, score**2 / np.maximum(weight, 1e-300), 1.0)
        return np.array([np.bincount(cell, counts * each, size) for each in parts])


def _cells(span: Span, numeric: tuple[str, ...], per_column: int, training: Training) -> _Cells:
    part, sample = span.part, training.sample
    assert part is not None
    assert isinstance(span.term, Smooth)
    rows = training.rows / len(span.term.parts)
    sides = int(max(min(per_column * len(span.columns), rows / ROWS_PER_CELL), 2) ** (1 / len(numeric)))
    cuts = np.arange(1, sides) / max(sides, 1)
    edges = {label: np.unique(np.quantile(np.asarray(sample.variables[label]), cuts)) for label in numeric}
    return _Cells(edges, part.by, part.level)


@dataclass(frozen=True)
class _Scores:
    design: Design
    family: Family
    coef: Array
    grids: list[_Cells]
    serial: "Serial | None"
    """With AR(1) residuals, the rows are runs, and the scores are those of the innovations."""

    @np.errstate(all="ignore")
    def __call__(self, rows: Rows) -> list[Array]:
        working = self.family.working(np.asarray(rows.y), linear_predictor(self.design, self.coef, rows))
        prior = rows.prior()
        score, weight = prior * working.score, prior * working.expected
        if self.serial is not None:
            scales = np.sqrt(np.maximum(weight, 1e-200))
            score = scales * self.serial.decay.whitened(score / scales, self.serial.timeline.gaps(rows))
        return [each.sums(rows, score, weight) for each in self.grids]


@np.errstate(all="ignore")
def _has_pattern(sums: Array) -> bool:
    """Rao's test for a step in each cell: Σ score²/(φ·variance) is about χ² on the number of cells.

    φ is Pearson's estimate for every family, so that overdispersion is not taken for pattern.
    """
    score, variance, pearson, rows = sums[:, sums[1] > 0]
    statistic = (score**2 / variance).sum() * rows.sum() / pearson.sum()
    return bool(chdtrc(len(score), statistic) < SIGNIFICANT)
