"""Fit small curves, then by turns enlarge those that need it, add interactions and drop the weak ones.

The constants were chosen by the held-out loss on about thirty public tables, most of them cut down to a few
hundred rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.tabular.features import MOST_LEVELS, Category, Feature, features_of
from batten.tabular.groups import numbered_groups
from batten.tabular.pairs import PAIR_SPREAD, Pair, screen
from batten.tabular.response import Response
from batten.tabular.ridge import Bands, Ridge, fit_ridge
from batten.tabular.terms import Candidate

MOST_ROWS = 20_000
"""The search uses a sample of this many. A prior variance does not depend on the number of rows."""
MOST_COLUMNS = 1500
"""About how many coefficients the model may have. Its time grows with their square and their cube."""
FIRST_K, WEAK_K, MOST_K = 9, 5, 33
"""The knots of a curve at first, once it has less than one degree of freedom, and at most."""
PAIR_K, STRONG_PAIR_K = 5, 9
LEAST_BENEFIT, STRONG_BENEFIT = 1.0, 30.0
"""An interaction is tried, and counts as strong, if it promises to lower the scaled deviance by so much."""
LEAST_EDF = 0.3
"""An interaction that shrinks below this many degrees of freedom is dropped."""
FULL, PAIR_FULL = 0.2, 0.15
"""A term gets more knots once its degrees of freedom are this share of its columns."""
ROUNDS, PAIRS_IN_A_ROUND = 3, 15
MOST_SCREENED, MOST_PAIRED_LEVELS = 700, 60
"""Pairs are sought among the strongest variables that have this many columns in all, and in one factor."""
MOST_KEPT_LEVELS = 50_000, 1_500
"""The levels of one factor cost little, and those of the others the cube of their number. So do all of
those of a multinomial model, which therefore keeps far fewer."""
SPREAD = 1.1
"""The prior standard deviation of a main effect's log variance, about the mean of its kind."""
CAUTION = 1.3
"""Multiplies `gamma` for a numeric response, whose noise is seldom as even as its family supposes."""
FIRST_STEPS, STEPS = 5, 4


def choose_terms(
    columns: Columns,
    kinds: dict[str, str],
    response: Response,
    interactions: int | None,
    k: int | None,
    gamma: float,
) -> str:
    """The right side of a formula, with at most so many `interactions`, and at most k knots in a curve."""
    rows = np.arange(len(response.y))
    if len(rows) > MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(rows), MOST_ROWS, replace=False))
    counts = None if (response.frequencies == 1).all() else response.frequencies
    # Each class has its own coefficients, but they share the work of making the columns.
    budget, most_k = MOST_COLUMNS / response.predictors**0.8, k or MOST_K
    most_levels = MOST_KEPT_LEVELS if response.predictors == 1 else (min(int(budget / 3), MOST_LEVELS),) * 2
    features, response = features_of(columns, kinds, counts, rows, most_levels), response.take(rows)
    if not features:
        return "1"
    null = _null_fit(response)
    if not null.scale > 0:
        return "1"
    gamma *= 1.0 if response.family is None or response.family.binomial else CAUTION

    def main_effects(features: list[Feature]) -> tuple[list[Candidate], Ridge]:
        terms = _first_terms(features, null, response, min(FIRST_K, most_k), budget)
        return _refit(terms, response, null, gamma, FIRST_STEPS)

    terms, fit = main_effects(features)
    numbers = {name: column for name, column in columns.items() if kinds[name] == "number"}
    if groups := numbered_groups(numbers, rows, fit, response.frequencies):
        terms, fit = main_effects(features + features_of(groups, kinds, counts, rows, most_levels))
    shift = None
    for left in range(ROUNDS, -1, -1):
        resized, found = _resized(terms, most_k, budget), list[Candidate]()
        most = PAIRS_IN_A_ROUND if left else 0
        if interactions is not None:
            most = min(most, interactions - sum(each.is_pair for each in resized))
        if most > 0 and len(mains := _pairable(resized)) > 1:
            margins = [each.features[0].expanded(min(STRONG_PAIR_K, most_k)).columns for each in mains]
            screened = screen(margins, np.array([each.sd for each in mains]), fit, response.frequencies)
            # Only the first round's residuals still hold all the interactions.
            shift = screened.likeliest_shift(response.frequencies.sum()) if shift is None else shift
            room = (budget - sum(each.width for each in resized)) / left**0.5
            found = list(
                islice(_new_pairs(screened.ranked(shift), mains, resized, fit.scale, most_k, room), most)
            )
        if not found and [each.width for each in resized] == [each.width for each in terms]:
            break
        terms, fit = _refit(resized + found, response, fit, gamma, STEPS)
    return " + ".join(each.text(response.exact) for each in terms)


def _null_fit(response: Response) -> Ridge:
    eta = np.tile(response.constant(), (len(response.y), 1))
    working = response.working(eta)
    return Ridge(np.zeros(0), eta, working, response.scale(working, 1.0), np.zeros(0), np.zeros(0))


def _first_terms(
    features: list[Feature], null: Ridge, response: Response, k: int, budget: float
) -> list[Candidate]:
    """A term for each variable, with fewer knots if they are many. Of too many, the most promising."""
    # Together the terms start with about as much variance as one row's noise.
    sp = len(features) * float(null.working.diagonal.sum()) / response.frequencies.sum() / response.predictors
    while k > 2 and sum(each.width(k) for each in features) > 0.7 * budget:
        k = k // 2 + 1
    terms = [Candidate((each,), k, (sp,)) for each in features]
    if sum(each.width for each in terms) <= budget:
        return terms

    def promise(term: Candidate) -> float:
        """The score statistic, standardised."""
        columns = term.expanded().columns
        information = np.square(columns).T @ null.working.diagonal * null.scale
        ratios = np.square(columns.T @ null.working.score) / information.clip(1e-300)
        return float((ratios - 1).sum() / np.sqrt(ratios.size))

    order = np.argsort([-promise(each) for each in terms], kind="stable")
    affordable = np.cumsum([terms[j].width for j in order]) <= budget
    return [terms[j] for j in sorted(order[: max(int(affordable.sum()), 1)])]


def _refit(
    terms: list[Candidate], response: Response, start: Ridge, gamma: float, steps: int
) -> tuple[list[Candidate], Ridge]:
    """The terms with their new smoothing parameters and degrees of freedom, and their fit."""
    expanded = [each.expanded() for each in terms]
    counts = [int(each.bands[-1]) + 1 for each in expanded]
    firsts = np.cumsum([0, *counts])
    kinds, sp = [], []
    for term, count in zip(terms, counts, strict=True):
        name = "pair" if term.is_pair else term.features[0].basis
        kinds += [f"{name}{band if count > 1 else 1}" for band in range(count)]
        sp += [term.sp[min(band, len(term.sp) - 1)] for band in range(count)]
    paired = np.repeat([each.is_pair for each in terms], counts)
    bands = Bands(
        np.concatenate([each.bands + first for each, first in zip(expanded, firsts, strict=False)]),
        np.unique(kinds, return_inverse=True)[1],
        np.where(paired, PAIR_SPREAD, SPREAD),
        np.repeat([each.centre for each in terms], counts),
        {
            int(first): feature.tail()
            for term, first in zip(terms, firsts, strict=False)
            if isinstance(feature := term.features[0], Category) and feature.levels > MOST_LEVELS
        },
        gamma,
    )
    X = np.column_stack([np.ones(len(response.y)), *(each.columns for each in expanded)])
    fit = fit_ridge(X, bands, response, start._replace(sp=np.array(sp)), steps)
    coefs = np.split(fit.coef[1:], np.cumsum([len(each.bands) for each in expanded[:-1]]))
    effects = [each.columns @ coef for each, coef in zip(expanded, coefs, strict=True)]
    sds = [np.sqrt(_variance(each, response.frequencies)) for each in effects]
    own = zip(terms, np.split(fit.sp, firsts[1:-1]), np.add.reduceat(fit.edf, firsts[:-1]), sds, strict=True)
    return [replace(term, sp=tuple(sp), edf=edf, sd=sd) for term, sp, edf, sd in own], fit


def _variance(effect: Array, frequencies: Array) -> float:
    centred = effect - np.average(effect, axis=0, weights=frequencies)
    return float(np.average(np.square(centred).mean(axis=1), weights=frequencies))


def _resized(terms: list[Candidate], most_k: int, budget: float) -> list[Candidate]:
    """Without the interactions that shrank away, and with about twice the knots where they are well used."""
    terms = [each for each in terms if not each.is_pair or each.edf >= LEAST_EDF]
    terms = [replace(each, k=min(each.k, WEAK_K)) if each.edf < 1 else each for each in terms]
    room = budget - sum(each.width for each in terms)
    for j in np.argsort([-each.edf / each.width for each in terms], kind="stable"):
        term = terms[j]
        larger = replace(term, k=min(2 * term.k - 1, most_k))
        if (
            term.edf > (PAIR_FULL if term.is_pair else FULL) * term.width
            and larger.width - term.width <= room
        ):
            terms[j], room = larger, room - larger.width + term.width
    return terms


def _pairable(terms: list[Candidate]) -> list[Candidate]:
    """The main effects among which interactions are sought."""
    mains = [each for each in terms if not each.is_pair and each.features[0].width(2) <= MOST_PAIRED_LEVELS]
    strongest = sorted(range(len(mains)), key=lambda j: -mains[j].sd)
    widths = np.cumsum([mains[j].features[0].width(STRONG_PAIR_K) for j in strongest])
    return [mains[j] for j in sorted(strongest[: int((widths <= MOST_SCREENED).sum())])]


def _new_pairs(
    ranked: Iterable[Pair],
    mains: list[Candidate],
    terms: list[Candidate],
    scale: float,
    most_k: int,
    room: float,
) -> Iterator[Candidate]:
    """The interactions that are worth trying and are not among the `terms`, up to `room` columns in all."""
    present = {each.features for each in terms}
    for first, second, benefit, centre, variance in ranked:
        if benefit < LEAST_BENEFIT:
            return
        k = min(most_k, STRONG_PAIR_K if benefit > STRONG_BENEFIT else PAIR_K)
        pair = Candidate(mains[first].features + mains[second].features, k, (scale / variance,), centre)
        if pair.features not in present and pair.width <= room:
            room -= pair.width
            yield pair
