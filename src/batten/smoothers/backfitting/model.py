"""`backfit` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data import Source, Survey, Tally, single_blas
from batten.design.frame import Rows
from batten.errors import BattenError
from batten.families import Family, Link
from batten.fitting.estimate import fit_model, settle
from batten.fitting.fit_warnings import refuse_constants, warn_about
from batten.fitting.goodness import prior_weights
from batten.fitting.penalties import penalties_of
from batten.fitting.request import Data, Request
from batten.fitting.training import Builder, train
from batten.inference.comparing.anova import deviance_test
from batten.inference.summarising.summary import Summary, summarise
from batten.model.fitters import open_request
from batten.model.model import Model
from batten.smoothers.backfitting.loess_term import loess_term
from batten.smoothers.backfitting.scoring import local_scoring, reduced
from batten.smoothers.backfitting.spec import Spec, parse
from batten.smoothers.backfitting.spline_term import spline_term
from batten.smoothers.backfitting.term import Reduced, Term, frequencies_of
from batten.smooths import Smooth


@dataclass(frozen=True, eq=False, repr=False)
class Backfit(Model):
    """A `Model` whose summary tests each curve against its linear part."""

    nonlinear_df: tuple[float, ...] = ()
    rises: tuple[float, ...] = ()
    """For each curve, how much the weighted residual sum of squares rises without its nonlinear part."""

    @classmethod
    def estimate(cls, request: Request, data: Data, trace: bool = False) -> Self:
        if len(request.family.free):
            raise BattenError(
                f"backfit() cannot estimate the parameters of the {request.family.name} family. "
                "Give the family its parameters, or use gam()."
            )
        specs = [parse(term.smooth) for term in request.formula.terms if term.smooth is not None]
        if not specs:
            return fit_model(cls, request, data, trace)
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
        fit = cls(
            request, training.formula, training.frame, design, penalties_of(design, None), solution,
            training.rows, training.total, training.kinds, data,
            tuple(float(solution.edf[each].sum()) for each in columns), tuple(rises.tolist()),
        )  # fmt: skip
        refuse_constants(fit)
        warn_about(fit)
        return fit

    def summary(self) -> Summary:
        """In `.smooths`, `edf` is a whole term's df, and the test on `ref_df` is of its nonlinear part."""
        spans = [span for span in self.design.spans.values() if span.part is not None]
        df, known = np.array(self.nonlinear_df), self.family.known_scale
        statistic, p_value = deviance_test(
            np.array(self.rises), df, None if known else self.scale, self.df_residual
        )
        edf = np.array([self.solution.edf[span.columns].sum() for span in spans])
        columns = {"edf": edf, "ref_df": df, "statistic": statistic, "p_value": p_value}
        headers = ("Df", "Npar Df", "Npar Chisq" if known else "Npar F", "p-value")
        return replace(
            summarise(self, pd.DataFrame(columns, [span.label for span in spans])),
            smooths_title="Tests of the nonparametric effects",
            smooths_headers=dict(zip(columns, headers, strict=True)),
        )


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
) -> Backfit:
    """Fit an additive model of scatterplot smoothers, as R's gam package does. Arguments are those of `glm`.

    Besides parametric terms, the formula takes smoothing splines, `s(x, df = 4)` or `s(x, spar = 0.8)`,
    and local regressions, `lo(x, span = 0.5, degree = 1)` or `lo(x, z)`.
    """
    rows = {"weights": weights, "frequencies": frequencies, "offset": offset, "subset": subset, "env": env}
    return Backfit.estimate(*open_request("backfit", formula, data, family, link, **rows), trace)


def _first_terms(specs: list[Spec], found: Survey, source: Source[Rows]) -> list[Reduced]:
    """The terms, with the directions that suit the prior weights."""
    terms: list[Term] = []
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


def _first_sums(terms: list[Term], rows: Rows) -> tuple[list[Array], list[Array]]:
    """The sums of each term's B-splines, and its tally of the prior weights."""
    counts = frequencies_of(rows)
    weights = counts * prior_weights(rows)
    return (
        [term.local.rows(rows.variables).transpose_matvec(counts) for term in terms],
        [term.tally(rows.variables, weights) for term in terms],
    )
