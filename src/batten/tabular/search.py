"""Fit small curves, then by turns enlarge those that need it, add interactions and drop the weak ones.

The constants were chosen by the held-out loss on about thirty public tables, most of them cut down to a few
hundred rows. That loss changes little when any one of them is halved or doubled.
"""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.tabular.features import Feature, features_of
from batten.tabular.pairs import PAIR_SPREAD, ranked_pairs
from batten.tabular.response import Response
from batten.tabular.ridge import Bands, Ridge, fit_ridge
from batten.tabular.terms import Candidate

MOST_ROWS = 20_000
"""The search uses a sample of this many. A prior variance does not depend on the number of rows."""
MOST_COLUMNS = 1400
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
SPREAD = 1.3
"""The prior standard deviation of a main effect's log variance, about the mean of its kind."""
PAIRS_SHARE = 0.3
"""The variance that all the interactions are expected to have, as a share of the main effects'."""
CAUTION = 1.3
"""Multiplies `gamma` for a numeric response, whose noise is seldom as even as its family supposes."""
FIRST_STEPS, STEPS = 5, 3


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
    features, response = features_of(columns, kinds, counts, rows), response.take(rows)
    if not features:
        return "1"
    # Each class has its own coefficients, but they share the work of making the columns.
    budget, most_k = MOST_COLUMNS / response.predictors**0.85, k or MOST_K
    fit = _null_fit(response)
    gamma *= 1.0 if response.family is None or response.family.binomial else CAUTION
    if not fit.scale > 0:
        return "1"
    terms = _first_terms(features, fit, response, min(FIRST_K, most_k), budget)
    terms, fit = _refit(terms, response, fit, gamma, FIRST_STEPS)
    for left in range(ROUNDS, -1, -1):
        terms = _resized(terms, most_k, budget)
        if left:
            room = (budget - sum(each.width for each in terms)) / left**0.5
            most = PAIRS_IN_A_ROUND
            if interactions is not None:
                most = min(most, interactions - sum(each.is_pair for each in terms))
            terms += _new_pairs(terms, fit, response.frequencies, most, most_k, room)
        terms, fit = _refit(terms, response, fit, gamma, STEPS)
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
    parts = _heredity(terms, start)
    bands = Bands(
        np.concatenate([each.bands + first for each, first in zip(expanded, firsts, strict=False)]),
        np.unique(kinds, return_inverse=True)[1],
        np.where(paired, PAIR_SPREAD, SPREAD),
        np.repeat(
            [sum(parts[own] for own in each.features) if each.is_pair else np.nan for each in terms], counts
        ),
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


def _heredity(terms: list[Candidate], fit: Ridge) -> dict[Feature, float]:
    """Each variable's part of the prior mean of log τ, for any interaction that it is in.

    Strong variables are the likeliest to interact (Chipman 1996). So the pairs share out a fixed part of the
    main effects' variance, in proportion to the products of their standard deviations.
    """
    mains = [each for each in terms if not each.is_pair]
    # No effect is known to be smaller than its standard error.
    variances = np.square([each.sd for each in mains]) + fit.scale / fit.working.diagonal.sum(axis=0).mean()
    shares = np.sqrt(variances) / np.sqrt(variances).sum()
    parts = np.log(shares * np.sqrt(2 * PAIRS_SHARE * variances.sum()))
    return {each.features[0]: float(part) for each, part in zip(mains, parts, strict=True)}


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


def _new_pairs(
    terms: list[Candidate], fit: Ridge, frequencies: Array, most: int, most_k: int, room: float
) -> list[Candidate]:
    """At most `most` further interactions, of at most `room` columns in all."""
    mains = [each for each in terms if not each.is_pair and each.features[0].width(2) <= MOST_PAIRED_LEVELS]
    strongest = sorted(range(len(mains)), key=lambda j: -mains[j].edf)
    widths = np.cumsum([mains[j].features[0].width(STRONG_PAIR_K) for j in strongest])
    features = [mains[j].features[0] for j in sorted(strongest[: int((widths <= MOST_SCREENED).sum())])]
    if len(features) < 2 or most < 1:
        return []
    margins = [each.expanded(min(STRONG_PAIR_K, most_k)).columns for each in features]
    parts = _heredity(terms, fit)
    present, found = {each.features for each in terms}, list[Candidate]()
    for first, second, benefit, sp in ranked_pairs(
        margins, np.array([parts[each] for each in features]), fit, frequencies
    ):
        if benefit < LEAST_BENEFIT or len(found) == most:
            break
        k = min(most_k, STRONG_PAIR_K if benefit > STRONG_BENEFIT else PAIR_K)
        pair = Candidate((features[first], features[second]), k, (sp,))
        if pair.features not in present and pair.width <= room:
            found.append(pair)
            room -= pair.width
    return found
