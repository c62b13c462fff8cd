"""A multiplicative model as a base rate and tables of relativities.

There is a table for each set of rating factors that some term reads. With f a term's part of the linear
predictor, and f(T) its value when the factors outside T are at their base, the table for S gets

    f(S) − f(∅) − what the tables for the proper subsets of S got,

from each term that reads all of S. So a main effect's table holds the slice of any interaction at the base,
the interaction's table holds the rest, and the tables add up to the term exactly. A random term has no base
group: f(T) is zero unless T has its groups.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from batten.arrays import Array, Index
from batten.data import ROW, UNSEEN, Columns
from batten.design.design import Span
from batten.design.variables import read
from batten.errors import BattenError, listing, unknown
from batten.families import Distribution, Link
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay, map_new, open_new
from batten.fitting.scoring import Rules
from batten.formula import column_names
from batten.inference.business.exposure import Exposed, exposed_rows
from batten.inference.business.factors import RatingFactor, rating_factors
from batten.inference.effects.axes import Axis
from batten.inference.effects.bands import Band, Linear, band_columns, sparse_rows
from batten.inference.groups import grouping_factors, occurring

MOST_CELLS = 250_000
"""The rows of one table."""
OUTPUTS = ("relativity", "lower", "upper", "exposure")

Names = frozenset[str]


class Term(NamedTuple):
    span: Span
    factors: Names
    groups: tuple[str, ...]
    """For a random term, the factors that make its groups."""


@dataclass(frozen=True)
class Cells:
    """The rows of one table: the class of each of its factors in each, the last factor varying fastest."""

    factors: tuple[RatingFactor, ...]
    classes: tuple[Index, ...]

    def __len__(self) -> int:
        return len(self.classes[0])

    @property
    def name(self) -> str:
        return ":".join(each.name for each in self.factors)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.factors))

    @cached_property
    def _numbers(self) -> Index:
        return np.ravel_multi_index(self.classes, self.shape)

    def locate(self, classes: Mapping[str, Index]) -> Index:
        """The cell for these classes, by factor, or −1 if there is none."""
        own = [classes[each.name] for each in self.factors]
        numbers = np.ravel_multi_index(own, self.shape, mode="clip")
        places = np.searchsorted(self._numbers, numbers).clip(max=len(self) - 1)
        return np.where((self._numbers[places] == numbers) & (np.min(own, axis=0) >= 0), places, -1)


@dataclass(frozen=True)
class Rates:
    """The base rate and the relativities. It holds no rows, so it can be sent to workers."""

    link: Link
    offsets: Replay
    """Reads the offset, and no term."""
    factors: tuple[RatingFactor, ...]
    base: dict[str, int]
    """The base class of each factor that has one."""
    base_rate: float
    cells: tuple[Cells, ...]
    columns: tuple[dict[str, Array], ...]
    """For each table, its `OUTPUTS`."""

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> dict[str, Array]:
        _, offset, absent = self.offsets.read(columns)
        classes = {each.name: each.locate(columns) for each in self.factors}
        rate = np.full(len(columns[ROW]), self.base_rate) * (1.0 if offset is None else np.exp(offset))
        for cells, own in zip(self.cells, self.columns, strict=True):
            rate *= np.append(own["relativity"], 1.0)[cells.locate(classes)]
        for gaps in (absent, *((each < 0) & (each != UNSEEN) for each in classes.values())):
            if gaps is not None:
                rate[gaps] = np.nan
        return {"fit": rate if self.link.name == "log" else self.link.inverse(np.log(rate))}

    def tables(self) -> dict[str, pd.DataFrame]:
        """A column for each factor; for a band also its limits, and the value at which it is rated."""
        found = {}
        for cells, own in zip(self.cells, self.columns, strict=True):
            labels, limits = {}, dict[str, Any]()
            for factor, classes in zip(cells.factors, cells.classes, strict=True):
                labels[factor.name + "_" * (factor.name in OUTPUTS)] = np.array(factor.labels, object)[
                    classes
                ]
                limits |= {f"{factor.name} {end}": each[classes] for end, each in _limits(factor).items()}
            found[cells.name] = pd.DataFrame(labels | limits | own)
        return found


def _limits(factor: RatingFactor) -> dict[str, Any]:
    if factor.bands is None or not factor.banded:
        return {}
    edges = np.where(np.isfinite(factor.bands.edges), factor.bands.edges, np.nan)
    gap = [np.nan] * (len(factor) - len(factor.bands))
    ends = {"from": np.r_[edges[:-1], gap], "to": np.r_[edges[1:], gap], "at": np.asarray(factor.values)}
    return {end: Axis(end, each, factor.bands.date).shown() for end, each in ends.items()}


def multiplicative_view(fit: Fit, parameter: object) -> Fit:
    """The view whose terms multiply a rate, or the odds."""
    family = fit.family
    if family.censored and not family.has_baseline:
        raise BattenError("A model of a censored response has no rate. Use `tidy` or `hazard_ratios`.")
    if fit.frame.classes:
        raise BattenError("A model of classes has no one rate. Use `tidy`, or fit one class as a binomial.")
    if parameter is None and isinstance(family, Distribution) and not family.mean_is_first:
        raise BattenError(
            f"The mean of the {family.name} family is not one product of relativities. For the table of one "
            f"parameter, pass `parameter=`: {listing(family.modelled)}."
        )
    view = fit.predictor(parameter)
    if view.family.link.name not in ("log", "logit"):
        raise BattenError(
            f"Relativities multiply, which needs the log link, or the logit for odds. This model's link is "
            f'{view.family.link.name}. Refit with link="log", or use `partial_effect`.'
        )
    return view


def rates(fit: Fit, bands: Any, base: Any, exposure: Any, level: float) -> Rates:
    """For a `multiplicative_view`."""
    for role, given in (("bands", bands), ("base", base)):
        if given is not None and not isinstance(given, Mapping):
            raise BattenError(f'`{role}` must be a dict by rating factor, as in {role}={{"age": ...}}.')
    settling = rating_factors(fit, bands or {})
    factors = {each.name: each for own in settling.values() for each in own}
    terms = [_term(fit, span, settling) for span in fit.design.spans.values() if span.variables]
    sets = sorted(dict.fromkeys(each.factors for each in terms), key=len)
    tables = [_cells([each for each in factors.values() if each.name in own], terms) for own in sets]
    exposures: Sequence[Array | None] = [None] * len(tables)
    usual = {name: each.usual for name, each in factors.items()}
    if fit.data is not None or exposure is not None:
        source = exposed_rows(fit.whole, None, exposure)[0]
        by_class, exposures = source.sum(partial(_exposures, tuple(factors.values()), tables))
        factors = {name: each.centred(*by_class[name]) for name, each in factors.items()}
        usual |= {name: int(by_class[name][0].argmax()) for name, e in factors.items() if not e.banded}
        tables = [replace(e, factors=tuple(factors[own.name] for own in e.factors)) for e in tables]
    anchored = {name for each in terms for name in each.factors.difference(each.groups)}
    bases = _bases(fit, {name: e for name, e in factors.items() if name in anchored}, usual, base or {})
    rows = partial(_rows, fit, factors, usual | bases)

    random = {each.span.label for each in terms if each.groups}
    base_rate = float(np.exp(rows(random, {}, 1) @ fit.solution.coef)[0])
    if not 0 < base_rate < np.inf:
        raise BattenError(f"The model gives the base a rate of {base_rate}. Choose another with `base=`.")
    columns, weights = [], _inclusion_weights(sets)
    for names, cells, exposed in zip(sets, tables, exposures, strict=True):
        classes = {each.name: own for each, own in zip(cells.factors, cells.classes, strict=True)}
        gradient = sparse.csr_array((len(cells), fit.design.size))
        for moved, weight in weights[names].items():
            kept = {e.span.label for e in terms if names <= e.factors and moved.issuperset(e.groups)}
            if weight and kept:
                at = {name: classes[name] for name in moved}
                gradient += weight * rows(fit.design.all_but(kept), at, len(cells))
        band = band_columns(fit, Linear(gradient @ fit.solution.coef, gradient), len(cells), Band(level))
        with np.errstate(over="ignore"):
            found = dict(zip(OUTPUTS, np.exp([band["fit"], band["lower"], band["upper"]]), strict=False))
        columns.append(found if exposed is None else found | {"exposure": exposed})
    offsets = Replay(fit.design, fit.frame.offsets, frozenset(fit.design.spans))
    return Rates(
        fit.family.link, offsets, tuple(factors.values()), bases, base_rate, tuple(tables), tuple(columns)
    )


def _term(fit: Fit, span: Span, settling: Mapping[str, tuple[RatingFactor, ...]]) -> Term:
    groups = tuple(settling[each.label][0].name for each in grouping_factors(fit.design, span))
    return Term(span, frozenset(each.name for label in span.variables for each in settling[label]), groups)


def _cells(factors: list[RatingFactor], terms: list[Term]) -> Cells:
    """Every combination of the classes; but of a random term's groups, only those that the model has."""
    names, sizes = [each.name for each in factors], {each.name: len(each) for each in factors}
    own = [each for each in terms if each.factors == set(names)]
    groups, kept = own[0].groups, [found for each in own if (found := occurring(each.span)) is not None]
    wider = [e for e in terms if e.factors >= set(names) and set(names).issuperset(e.groups)]
    blocks = [[(name, np.arange(sizes[name]))] for name in names]
    if all(each.groups == groups for each in wider) and len(kept) == len(own):
        counts = [sizes[name] for name in groups]
        seen = np.unravel_index(np.unique(np.concatenate(kept)), counts, order="F")
        blocks = [list(zip(groups, seen, strict=True)), *(e for e in blocks if e[0][0] not in groups)]
    shape = [len(block[0][1]) for block in blocks]
    if (size := math.prod(shape)) > MOST_CELLS:
        raise BattenError(
            f"The table of {listing(names)} would have {size:,} rows, and the limit is {MOST_CELLS:,}. "
            "Ask for fewer `bands`, or use `random_effects` for a random term."
        )
    places = np.unravel_index(np.arange(size), shape)
    classes = {name: e[at] for block, at in zip(blocks, places, strict=True) for name, e in block}
    order = np.lexsort([classes[name] for name in names[::-1]])
    return Cells(tuple(factors), tuple(classes[name][order] for name in names))


def _exposures(
    factors: Sequence[RatingFactor], tables: Sequence[Cells], chunk: Exposed
) -> tuple[dict[str, Array], list[Array]]:
    """By class of each factor, the sums of exposure and of exposure × value; and by cell, of exposure."""
    classes, exposure = {e.name: e.locate(chunk.columns) for e in factors}, chunk.exposure * chunk.counts

    def sums(places: Index, weights: Array, size: int) -> Array:
        return np.bincount(np.maximum(places, -1).astype(np.intp) + 1, weights, size + 1)[1:].astype(float)

    by_class = {}
    for each in factors:
        values = each.numbers(chunk.columns) if each.banded else 0.0
        by_class[each.name] = np.array(
            [sums(classes[each.name], own, len(each)) for own in (exposure, exposure * values)]
        )
    return by_class, [sums(cells.locate(classes), exposure, len(cells)) for cells in tables]


def _bases(
    fit: Fit, factors: Mapping[str, RatingFactor], usual: Mapping[str, int], given: Mapping[str, Any]
) -> dict[str, int]:
    """A column's value sets the base of each factor that is made from that column alone."""
    bases = {name: usual[name] for name in factors}
    for key, value in sorted(given.items(), key=lambda item: item[0] in factors):
        own = [e for name, e in factors.items() if name == key or column_names(e.variable.expr) == (key,)]
        if not own:
            raise unknown("rating factor with a base called", key, factors)
        bases |= {each.name: each.class_of(fit, value) for each in own}
    return bases


def _inclusion_weights(sets: Sequence[Names]) -> dict[Names, Counter[Names]]:
    """For each set S, the multiple of f(T) in its table, by T: Möbius inversion. Smaller sets come first."""
    weights: dict[Names, Counter[Names]] = {}
    for names in (frozenset[str](), *sets):
        own = Counter({names: 1})
        for smaller in (each for key, each in weights.items() if key < names):
            own.subtract(smaller)
        weights[names] = own
    return weights


def _rows(
    fit: Fit,
    factors: Mapping[str, RatingFactor],
    base: Mapping[str, int],
    without: Any,
    classes: Mapping[str, Index],
    count: int,
) -> sparse.csr_array:
    """The engine's rows with some factors in these `classes`, and the others at their base."""
    columns: Columns = {ROW: np.zeros(count)}
    direct = dict(columns)
    for name, factor in factors.items():
        values = factor.values[classes[name] if name in classes else np.full(count, base[name])]
        if factor.column is None:
            direct[factor.variable.label] = values
        else:
            columns[factor.column] = values
    used = {label for span in fit.design.spans.values() for label in span.variables} - direct.keys()
    variables = read(tuple(each for each in fit.design.needed(without) if each.label in used), columns)[0]
    return sparse_rows(fit.design.matrix(variables | direct, without))


def apply_rates(fit: Fit, book: Rates, new: Any, offset: Any, to: Any, keep: Any, unseen: str) -> Any:
    if unseen == "average":
        raise BattenError('A rating table has no row for the average level. Pass unseen="missing".')
    own = (name for each in book.factors for name in column_names(each.variable.expr))
    names = list(dict.fromkeys([*own, *(name for e in fit.frame.offsets for name in column_names(e))]))
    data = open_new(fit, new, names, offset)
    result = map_new(fit, data, names, book, ["fit"], to, keep, Rules(unseen, "constant"))
    return result["fit"] if to is None else result
