"""`k = "auto"`: double a basis until it no longer limits the fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import chdtrc

from batten.arrays import Array
from batten.data import Factor
from batten.design.design import Design, Span
from batten.design.frame import Rows
from batten.design.joint import JointDesign
from batten.errors import listing, warn
from batten.families import Family
from batten.fitting.fit import Fit, linear_predictor
from batten.fitting.residuals import scores_and_weights
from batten.formula import Formula
from batten.learning.correlation import Correlation, allows_correlation
from batten.learning.predictors import formula_positions, joint_family
from batten.learning.request import Data, Request
from batten.learning.training import Training, train
from batten.smooths import Smooth, SmoothSpec, parse_smooth
from batten.threads import single_blas

if TYPE_CHECKING:
    from batten.fitting.correlogram import Correlogram

USED_UP = 0.75
"""The share of its columns at which a smooth's edf is too near the limit."""
CELLS_PER_COLUMN = (3, 24)
"""Coarse cells find faint pattern that a larger basis would fit, and fine ones find rapid pattern."""
ROWS_PER_CELL = 4
"""With fewer, the sum of the cells' squared scores is far from χ²."""
SIGNIFICANT = 1e-3
"""The level of each test for pattern. It is low, as every smooth is tested at every size."""
CLEAR_GAIN = 3.0
"""The rise in log-likelihood that justifies a larger basis beside AR(1) residuals."""
MOST_MISSES = 3
"""A basis that is far too small for a rapid curve gains nothing from its first doublings."""

Fitter: TypeAlias = Callable[[Request, Data, Training], Fit]


def grows(request: Request) -> bool:
    return request.kind == "gam" and any(spec.auto for spec in _specs(request.whole))


def fit_growing(request: Request, data: Data, fit_to: Fitter) -> Fit:
    """Fit, and fit again with larger bases for the automatic smooths that are cramped.

    Autocorrelated residuals look like a curve that needs a larger basis, however large it is. So if there are
    any, the sizes are those that the model needs once it allows for them.
    """
    fits, correlation = _growing(request, data, fit_to), request.correlation
    if correlation is None:
        for size in fits:
            if size.cramped and (found := _autocorrelation(size.fit, size.sample)) is not None:
                break
        else:
            return _checked(size)
        correlation = Correlation(found.order)
        warn(
            f'The residuals are autocorrelated {found.along}, and k = "auto" has not grown to follow them. '
            f"Smooths may still be too wiggly, and standard errors too small. Refit with `{found.remedy}`."
        )
    elif request.method != "GCV":
        return _checked(_likeliest(fits))
    size = _likeliest(_growing(replace(request, correlation=correlation, method="REML"), data, fit_to))
    with single_blas():
        training = train(request, data, size.specs)
    return _checked(size._replace(fit=fit_to(request, data, training)))


class _Size(NamedTuple):
    """A fit with its bases at one size."""

    fit: Fit
    specs: list[SmoothSpec]
    sample: Rows
    cramped: set[int]
    last: bool
    """Whether no cramped smooth can grow."""


def _growing(request: Request, data: Data, fit_to: Fitter) -> Iterator[_Size]:
    """Ever larger fits, for as long as some smooth is cramped and can grow."""
    with single_blas():
        training = train(request, data)
    (specs, sources), exhausted = _learnt_specs(request, training), set[int]()
    while True:
        fit = fit_to(request, data, training)
        candidates = [i for i, j in enumerate(sources) if specs[j].auto and j not in exhausted]
        cramped = {sources[i] for i in _cramped(fit, training, candidates)}
        # Smooths that share an id must keep the same basis.
        shared = {specs[j].id for j in cramped} - {None}
        cramped |= {j for j, spec in enumerate(specs) if spec.auto and spec.id in shared}
        grown = {j: spec for j in cramped if (spec := specs[j].grown()) is not None}
        size = _Size(fit, specs, training.sample, cramped, not grown)
        yield size
        if not grown:
            return
        specs = [grown.get(j, spec) for j, spec in enumerate(specs)]
        before = _smooths(training.design)
        with single_blas():
            training = train(request, data, specs)
        pairs = zip(sources, before, _smooths(training.design), strict=True)
        exhausted |= {j for j, old, new in pairs if j in grown and new.size <= old.size}
        if exhausted >= grown.keys():
            yield size._replace(cramped=cramped - exhausted, last=True)
            return


def _autocorrelation(fit: Fit, sample: Rows) -> "Correlogram | None":
    """The residuals' correlogram, if it is that of rows that depend on each other."""
    from batten.fitting.correlogram import SERIAL, along_likely_time, along_rows

    if not allows_correlation(fit.family) or fit.request.frequencies is not None:
        return None
    found = along_likely_time(fit, lambda: sample) or along_rows(fit)
    return found if found.is_serial(SERIAL) else None


def _likeliest(sizes: Iterator[_Size]) -> _Size:
    """With AR(1) residuals there is always pattern, so a larger basis must also make the data more likely."""
    best, least, misses = next(sizes), np.inf, 0
    for size in sizes:
        least = _score(best.fit) if least == np.inf else least
        if (score := _score(size.fit)) < least - CLEAR_GAIN:
            best, least, misses = size, score, 0
        elif (misses := misses + 1) == MOST_MISSES:
            break
    return best


def _score(fit: Fit) -> float:
    """The criterion. That of a working model is turned into one for the response, so that fits compare."""
    assert fit.solution.optimum is not None
    jacobian = partial(_log_slopes, fit.design, fit.family, fit.solution.coef)
    return fit.solution.optimum.score + (0.0 if fit.family.linear else fit.source().sum(jacobian))


def _log_slopes(design: Design, family: Family, coef: Array, rows: Rows) -> float:
    eta = linear_predictor(design, coef, rows)
    return float(np.log(np.abs(family.link.derivatives(eta, family.link.inverse(eta), 1)[0]) + 1e-300).sum())


def _checked(size: _Size) -> Fit:
    if size.last and size.cramped:
        labels = listing(size.specs[j].label for j in sorted(size.cramped))
        warn(
            f'k = "auto" has reached its limit for {labels}, and the basis may still be too small. '
            "Give a larger k, or look for a jump or for rows that are not independent."
        )
    return size.fit


def _specs(formula: Formula) -> list[SmoothSpec]:
    return [parse_smooth(term.smooth) for term in formula.terms if term.smooth is not None]


def _learnt_specs(request: Request, training: Training) -> tuple[list[SmoothSpec], list[int]]:
    """The smooths in the order of the request's formulas, and which of them each of the design's is."""
    if not isinstance(design := training.design, JointDesign):
        return (specs := _specs(training.formula)), list(range(len(specs)))
    positions = formula_positions(request, joint_family(request.family, training.frame))
    own = {j: _specs(each.formula) for j, each in zip(positions, design.predictors, strict=True)}
    places = [(j, i) for j in sorted(own) for i in range(len(own[j]))]
    return [own[j][i] for j, i in places], [
        places.index((j, i)) for j in positions for i in range(len(own[j]))
    ]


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
            # A sum over a matrix gives a row no one place in which to look for pattern.
            if not fit.frame.has_matrix(span.variables):
                tests += [(j, _cells(span, numeric, each, training)) for each in CELLS_PER_COLUMN]
    tests = [each for each in tests if each[0] not in found]
    if tests:
        own = fit.independent
        owners = [k for k, view in enumerate(fit.predictor_views) for _ in _smooths(view.design)]
        summing = _Scores(
            fit.design, own.family, fit.solution.coef, [(owners[j], cells) for j, cells in tests]
        )
        sums = (training.source if own is fit else own.source()).sum(summing)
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
    grids: list[tuple[int, _Cells]]
    """Each with the linear predictor that its smooth is in."""

    @np.errstate(all="ignore")
    def __call__(self, rows: Rows) -> list[Array]:
        eta = linear_predictor(self.design, self.coef, rows)
        score, weight = map(np.atleast_2d, scores_and_weights(self.family, rows, eta))
        return [each.sums(rows, score[k], weight[k]) for k, each in self.grids]


@np.errstate(all="ignore")
def _has_pattern(sums: Array) -> bool:
    """Rao's test for a step in each cell: Σ score²/(φ·variance) is about χ² on the number of cells.

    φ is Pearson's estimate for every family, so that overdispersion is not taken for pattern.
    """
    score, variance, pearson, rows = sums[:, sums[1] > 0]
    statistic = (score**2 / variance).sum() * rows.sum() / pearson.sum()
    return bool(chdtrc(len(score), statistic) < SIGNIFICANT)
