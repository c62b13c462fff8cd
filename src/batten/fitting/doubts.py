"""What can be wrong with a fit that the engine has finished."""

from functools import partial

import numpy as np

from batten.data import Columns, Factor, Tally, survey
from batten.design.frame import Rows
from batten.design.parametric import Parametric
from batten.errors import BattenError, listing, warn
from batten.fitting.fit import Fit


def refuse_constants(fit: Fit) -> None:
    """A constant covariate is aliased with the intercept, but it is a mistake and not a choice."""
    if not fit.design.intercept or not fit.solution.aliased.any():
        return
    for span in fit.design.spans.values():
        plain = isinstance(span.term, Parametric) and len(span.variables) == len(span.columns) == 1
        if plain and fit.solution.aliased[span.columns[0]]:
            tally = survey(fit.source().map(partial(_extremes, span.label)), [span.label]).columns[span.label]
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


def separated(fit: Fit) -> list[str]:
    """The coefficients that are on their way to infinity, because the data is separated.

    The deviance then stops falling while Newton's method keeps taking steps of about 1 in eta.
    """
    design, step = fit.design, fit.solution.last_step
    low, high = fit.family.mean_range
    if (
        fit.family.binomial
        and fit.penalised
        and fit.solution.deviance < 1e-4
        and abs(fit.solution.coef).max() > 30
    ):
        # A curve that separates the data has no finite best penalty: its λ falls until the fit is perfect.
        step = fit.solution.coef
    elif (
        not len(step)
        or not np.abs(step).max() > 1e-2
        or (low, high) == (-np.inf, np.inf)
        or not fit.converged
    ):
        return []
    elif np.abs(step[fit.solution.penalty > 0]).max(initial=0) > 1e-2 * np.abs(step).max():
        # A penalised coefficient cannot be infinite. It is only ill determined, as in a long tail.
        return []
    variances = fit.solution.inverse.diagonal()
    if not (variances[np.abs(step) > 1e-2] > 100).any():
        return []
    # A raw column's size makes its step comparable with those of the engine's columns.
    sizes, moved = np.ones(len(step)), design.unwhitened(step)
    if len(design.whitening.centre):
        sizes[: len(design.whitening.centre)] = np.linalg.norm(np.linalg.inv(design.whitening.mixing), axis=0)
    reach = np.abs(moved) * sizes
    running = reach > 1e-2 * reach.max()
    names: list[str] = []
    for span in design.spans.values():
        if running[span.columns].any():
            own = np.array(span.names)[running[span.columns]].tolist()
            names += own if span.part is None else [span.label]
    return names


def warn_of_doubts(fit: Fit) -> None:
    if not fit.converged:
        bounded = fit.family.link.bounds != (-np.inf, np.inf) or not fit.family.canonical
        warn(
            f"The fit has not converged after {fit.solution.iterations} iterations, "
            "so its estimates may be wrong. "
            + (
                "The best fit may lie on the edge of the means that the link allows: try the default link. "
                if bounded
                else ""
            )
            + "Simplify the model, or watch it with trace=True."
        )
    elif fit.family.discrete or fit.family.binomial or fit.family.mean_range[0] == 0:
        names = separated(fit)
        if names:
            remedy = (
                "Use firth=True, or merge"
                if fit.request.kind == "glm" and fit.family.known_scale
                else "Merge"
            )
            warn(
                f"The data is separated: some responses are predicted perfectly, so the estimates of "
                f"{listing(names)} are infinite, and their values and standard errors mean nothing. "
                f"{remedy} rare levels, or drop terms."
            )
