"""What can be wrong with a fit that the engine has finished."""

from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data import Columns, Factor
from batten.design.frame import Rows
from batten.design.joint import JointDesign
from batten.design.parametric import Parametric
from batten.errors import BattenError, listing, warn
from batten.families import Distribution, Family, resolve_link
from batten.fitting.fit import Fit, stored
from batten.surveys import Tally, survey

HUGE_COEF = 30
"""The engine's columns are of about unit size, so this takes some mean to the edge of its range."""
SEPARATING_DEVIANCE = 2 * np.log(2)
"""A single binary response on the wrong side of one half would cost more than this."""
UNDER_WAY = 1e-2
"""A coefficient is still moving if its last step is over this, in eta or as a share of the longest step."""
VAST_VARIANCE = 100
"""A coefficient on its way to infinity has next to no information, and so a variance above this."""
CONSTANT = 1e-24
"""A response varies only by rounding if its variance is below this share of its squared mean."""
EXACT = 1e-14
"""Residuals with less than this share of the sum of squares are too near to rounding to give a variance."""


def refuse_constants(fit: Fit) -> None:
    """A constant covariate is aliased with the intercept, but it is a mistake and not a choice."""
    if not fit.solution.aliased.any():
        return
    spans = [
        span for view in fit.predictor_views if view.formula.intercept for span in view.design.spans.values()
    ]
    for span in spans:
        plain = isinstance(span.term, Parametric) and len(span.variables) == len(span.columns) == 1
        if plain and fit.solution.aliased[span.columns[0]]:
            (label,) = span.variables
            tally = survey(fit.source().map(partial(_extremes, label)), [label]).columns[label]
            values = tally.values if isinstance(tally, Tally) else np.zeros(0)
            if len(values) == 1:
                raise BattenError(
                    f"`{span.label}` is constant: it is {values[0]:g} in every row used, so its effect "
                    "cannot be told from the intercept. Take it out of the formula."
                )


def _extremes(label: str, rows: Rows) -> tuple[Columns, None]:
    column = rows.variables[label]
    values = column.codes if isinstance(column, Factor) else column
    return {label: np.array([values.min(), values.max()] if len(values) else [], np.float64)}, None


def warn_about(fit: Fit) -> None:
    if not fit.converged and not separated(fit):
        warn(
            f"The fit has not converged after {fit.solution.iterations} iterations, "
            f"so its estimates may be wrong. {_why_not_converged(fit)}"
        )
    elif names := separated(fit):
        if fit.request.kind == "glm" and fit.family.known_scale and not fit.family.censored:
            remedy = "Use firth=True, or merge"
        else:
            remedy = "Lower `k`, merge" if fit.penalised else "Merge"
        warn(
            f"The data is separated: some responses are predicted perfectly, so the estimates of "
            f"{listing(names)} are infinite, and their values and standard errors mean nothing. "
            f"{remedy} rare levels, or drop terms."
        )
    elif fit.solution.on_edge:
        warn(
            f"The best fit lies on the edge of the means that the {fit.family.link.name} link allows. The "
            "estimates are the best within it, and their standard errors and tests are only a rough guide."
        )
    elif _chases_rounding(fit) and (constant := _constant_response(fit)):
        warn(constant)
    elif _groups_fit_exactly(fit):
        warn(
            "The random effects fit the response exactly, as when it is constant within each group. The "
            "likelihood then has no maximum, and the variances and standard errors mean nothing. Fit one "
            "row for each group, without the random term."
        )


def _groups_fit_exactly(fit: Fit) -> bool:
    if not (fit.family.linear and fit.penalised):
        return False
    coef, information, deviance = fit.solution.coef, fit.solution.information, fit.solution.deviance
    # This bound spares most fits the pass that the null model takes.
    if not deviance < EXACT * coef.dot(information.dot(coef)):
        return False
    squares, least = coef**2 * information.diagonal(), EXACT * fit.null.squares
    random = [span for span in fit.design.spans.values() if span.part is not None and span.part.is_random]
    return deviance < least < sum(squares[span.columns].sum() for span in random)


def _constant_response(fit: Fit) -> str | None:
    if not fit.null.squares <= CONSTANT * fit.goodness.weight * fit.goodness.mean**2:
        return None
    return f"The response is {fit.goodness.mean:g} in every row used, which leaves nothing to estimate."


def _chases_rounding(fit: Fit) -> bool:
    """With no residuals and a scale to estimate, it is chance whether the search for smoothness converges."""
    family = fit.family
    return fit.penalised and not (family.linear or family.known_scale) and fit.solution.deviance < EXACT


def _why_not_converged(fit: Fit) -> str:
    family = fit.family
    if constant := _constant_response(fit):
        return constant
    if isinstance(fit.design, JointDesign) and not family.joint().concave:
        further = [each for each in fit.design.predictors[1:] if each.design.terms]
        if curved := [each.name for each in further if any(term.smooth for term in each.formula.terms)]:
            return (
                f"A curve for {listing(curved)} may be closing in on a few remote rows. Lower its `k`, "
                "drop terms from its formula, or transform a covariate that has a long tail."
            )
        if further:
            return (
                f"Some level or range may have too few rows for a {listing(each.name for each in further)} "
                "of its own. Merge rare levels, or drop terms from that formula."
            )
    if _can_separate(family) and fit.penalised and np.abs(fit.solution.coef).max() > HUGE_COEF:
        return (
            "The curves predict some responses almost perfectly, as when the data is separated. "
            "Lower `k`, drop terms, or transform a covariate that has a long tail."
        )
    other_link = (
        "" if type(family.link) is type(resolve_link(family.default_link)) else "Try the default link. "
    )
    return f"{other_link}Simplify the model, or watch it with trace=True."


def _can_separate(family: Family) -> bool:
    if isinstance(family, Distribution):
        # Its likelihood tethers the predictors that could run away, but for a censored response's location.
        return family.censored
    return family.discrete or family.binomial or family.mean_range[0] == 0


@stored("separated")
def separated(fit: Fit) -> list[str]:
    """The coefficients and smooths that are on their way to infinity, because the data is separated."""
    design, way = fit.design, _way_to_infinity(fit)
    if way is None:
        return []
    vast = fit.solution.inverse.diagonal() > VAST_VARIANCE * _units(fit) ** 2
    if fit.converged and not vast[np.abs(way) > UNDER_WAY].any():
        return []
    # A raw column's size makes its step comparable with those of the engine's columns.
    sizes = np.ones(len(way))
    if len(design.whitening.centre):
        sizes[: len(design.whitening.centre)] = np.linalg.norm(np.linalg.inv(design.whitening.mixing), axis=0)
    reach = np.abs(design.unwhitened(way)) * sizes
    reach[: design.relative] = 0.0
    running = reach > UNDER_WAY * reach.max()
    names: list[str] = []
    for span in design.spans.values():
        if running[span.columns].any():
            own = np.array(span.names)[running[span.columns]].tolist()
            names += own if span.part is None else [span.label]
    return names


def _units(fit: Fit) -> Array:
    """About the size of a large effect in each column. A censored response's location goes by its spread."""
    units, design = np.ones(fit.design.size), fit.design
    if isinstance(design, JointDesign) and design.predictors[1].design.intercept:
        spread = fit.family.joint().links["sigma"].inverse(fit.solution.coef[design.columns[1][:1]])
        units[design.columns[0]] = spread
    return units


def _way_to_infinity(fit: Fit) -> Array | None:
    """The direction, if any, in which the deviance of a converged fit would go on falling for ever."""
    solution, family = fit.solution, fit.family
    if family.has_baseline and not fit.converged and np.abs(solution.coef).max() > HUGE_COEF:
        # A number that puts the events in order overflows the risks before the deviance stops falling.
        return solution.coef
    if not (fit.converged and _can_separate(family)):
        return None
    perfect = family.binomial and solution.deviance < SEPARATING_DEVIANCE
    if perfect and fit.penalised and np.abs(solution.coef).max() > HUGE_COEF:
        # A curve that separates the data has no finite best penalty: its λ falls until the fit is perfect.
        return solution.coef
    # The deviance stops falling while Newton's method keeps taking steps of about 1 in eta.
    step = solution.last_step / _units(fit)
    sizes = np.abs(step)
    longest = sizes.max(initial=0)
    # A penalised coefficient cannot be infinite. It is only ill determined, as in a long tail.
    unpenalised = sizes[~solution.penalty.unpenalised].max(initial=0) <= UNDER_WAY * longest
    return step if longest > UNDER_WAY and unpenalised else None
