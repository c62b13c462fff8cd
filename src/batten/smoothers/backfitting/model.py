"""`backfit`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data import Source
from batten.design.frame import Rows
from batten.errors import BattenError, checks_keywords
from batten.families import Family, Link
from batten.fitting.estimate import estimate, settle
from batten.fitting.fit import Fit, NonlinearParts
from batten.fitting.fit_warnings import refuse_constants, warn_about
from batten.fitting.penalties import penalties_of
from batten.fitting.profile import sampled_ranges
from batten.learning.request import Data, Request
from batten.learning.training import Builder, train
from batten.model.fitters import open_request
from batten.model.model import Model
from batten.smoothers.backfitting.loess_term import loess_term
from batten.smoothers.backfitting.scoring import local_scoring, reduced
from batten.smoothers.backfitting.spec import Spec, parse
from batten.smoothers.backfitting.spline_term import spline_term
from batten.smoothers.backfitting.term import Reduced, SmootherTerm
from batten.smooths import Smooth
from batten.surveys import Survey, Tally
from batten.threads import single_blas


@checks_keywords
def backfit(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    link: str | Link | None = None,
    *,
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    subset: Any = None,
    env: Mapping[str, Any] | None = None,
    trace: bool = False,
) -> Model:
    """Fit an additive model of scatterplot smoothers, as R's gam package does. Arguments are those of `glm`.

    Besides parametric terms, the formula takes smoothing splines, `s(x, df = 4)` or `s(x, spar = 0.8)`,
    and local regressions, `lo(x, span = 0.5, degree = 1)` or `lo(x, z)`.
    """
    rows = {"weights": weights, "frequencies": frequencies, "offset": offset, "subset": subset, "env": env}
    return Model(
        estimate_by_backfitting(*open_request("backfit", formula, data, family, link, **rows), trace)
    )


def estimate_by_backfitting(request: Request, data: Data, trace: bool = False) -> Fit:
    if len(request.family.free):
        raise BattenError(
            f"backfit() cannot estimate the parameters of the {request.family.name} family. "
            "Give the family its parameters, or use gam()."
        )
    specs = [parse(term.smooth) for term in request.formula.terms if term.smooth is not None]
    if not specs:
        return replace(estimate(request, data, trace), estimator=estimate_by_backfitting)
    terms: list[Reduced] = []

    def build(found: Survey, source: Source[Rows]) -> list[Smooth]:
        terms.extend(_first_terms(specs, found, source))
        return [each.smooth() for each in terms]

    with single_blas():
        training = train(request, data, build=Builder(lambda call: parse(call).surveyed(), build))
        if len(training.design.terms) > len(terms):
            training, _ = settle(request, training)
        design, solution, rises = local_scoring(request, training, terms, trace)
    columns = [design.spans[each.term.spec.label].columns[each.linear :] for each in terms]
    fit = Fit(
        request, training.formula, training.frame, design, penalties_of(design, None), solution,
        training.rows, training.total, training.kinds, data, estimate_by_backfitting,
        NonlinearParts(np.array([solution.edf[each].sum() for each in columns]), rises),
        sampled_ranges=sampled_ranges(training),
    )  # fmt: skip
    refuse_constants(fit)
    warn_about(fit)
    return fit


def _first_terms(specs: list[Spec], found: Survey, source: Source[Rows]) -> list[Reduced]:
    """The terms, with the directions that suit the prior weights."""
    terms: list[SmootherTerm] = []
    for spec in specs:
        if any(term.spec.label == spec.label for term in terms):
            raise BattenError(f"The formula has two smooths called `{spec.label}`. Keep one of them.")
        values = [_distinct_values(spec, label, found) for label in spec.variables]
        terms.append(
            spline_term(spec, values[0]) if spec.function == "s" else loess_term(spec, values, source)
        )
    sums, tallies = source.sum(partial(_first_sums, terms))
    return reduced(terms, [each / found.total for each in sums], tallies)


def _distinct_values(spec: Spec, label: str, found: Survey) -> Array:
    tally = found.columns[label]
    if not isinstance(tally, Tally):
        raise BattenError(f"{spec.text} needs numbers, and `{label}` is a factor. Make it a plain term.")
    if len(tally.values) < 2:
        raise BattenError(f"{spec.text} cannot be fitted: `{label}` is constant. Take it out of the formula.")
    return tally.values


def _first_sums(terms: list[SmootherTerm], rows: Rows) -> tuple[list[Array], list[Array]]:
    """The sums of each term's B-splines, and its tally of the prior weights."""
    counts = rows.counts()
    weights = counts * rows.prior()
    return (
        [term.local.rows(rows.variables).transpose_matvec(counts) for term in terms],
        [term.tally(rows.variables, weights) for term in terms],
    )
