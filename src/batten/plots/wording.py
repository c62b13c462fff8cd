"""The words on a figure: what its axes measure, and where the other variables are held."""

from typing import Any

import numpy as np
import pandas as pd

from batten.design.design import Span
from batten.fitting.fit import Fit
from batten.fitting.joint import View
from batten.formula import Call, Learned, Name
from batten.formula.functions import bind
from batten.formula.survival import is_surv
from batten.inference.effects.axes import Axis
from batten.inference.effects.grids import Grid
from batten.inference.effects.scales import RATIOS, ratio_name


def response_name(fit: Fit) -> str:
    expr = fit.frame.response.expr
    if (
        fit.frame.classes
        and isinstance(expr, Learned)
        and expr.function in ("factor", "ordered")
        and expr.args
    ):
        expr = expr.args[0]
    if isinstance(expr, Call) and expr.function in ("cbind", "I") and expr.args:
        expr = expr.args[0]
    if is_surv(expr):
        inputs = bind(expr)[0]
        expr = inputs[len(inputs) == 3]
    return expr.name if isinstance(expr, Name) else expr.label


def outcome(fit: Fit, level: str | None = None) -> str:
    """The response; for a binomial one, its success or another `level`; or the parameter that is shown."""
    response, name = fit.frame.response, response_name(fit)
    if isinstance(fit, View) and fit.parameter is not None and not fit.family.binomial:
        if response.levels and fit.joint.family.formula_serves_all:
            return f"log odds of {fit.parameter} against {response.levels[0]}"
        return f"latent {name}" if response.levels else fit.parameter
    if response.levels is None:
        return name
    level = level or response.levels[1]
    return level if level.startswith(f"{name} ") else f"{name} = {level}"


def scale_name(fit: Fit, type: str) -> str:
    """What a value on the link or the response scale is."""
    if fit.family.has_baseline:
        return "Hazard ratio" if type == "response" else "log hazard ratio"
    name, link = outcome(fit), fit.family.link.name
    if type == "response" or link == "identity":
        return f"Probability of {name}" if fit.family.binomial else name
    return f"log odds of {name}" if link == "logit" and fit.family.binomial else f"{link}({name})"


def effect_scale(fit: Fit) -> str:
    """The link scale's name, kept short for a small panel."""
    name = scale_name(fit, "link")
    return "log odds" if name.startswith("log odds of ") else name


def comparison_name(fit: Fit, type: str) -> str:
    """What a difference or a ratio of this type is."""
    if type not in RATIOS:
        return f"Difference in {scale_name(fit, type).replace('Probability', 'probability', 1)}"
    name = ratio_name(fit) if type == "ratio" else "Ratio"
    if name == "Ratio" and fit.family.binomial:
        return "Risk ratio"
    if name == "Ratio" and (type != "ratio" or fit.family.link.name == "log"):
        return f"Ratio of {outcome(fit)}"
    return name or f"exp(difference in {scale_name(fit, 'link')})"


def span_title(span: Span) -> str:
    """Its label, with the level of a factor `by` set apart."""
    part = span.part
    if part is None or part.level is None:
        return span.label
    level = part.level if len(part.level) > 8 else f"{part.by} = {part.level}"
    return f"{span.label.removesuffix(f':{part.by}{part.level}')}, {level}"


def value_text(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}" if value == value.normalize() else f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, float):
        if 1e-4 <= abs(value) < 1e15:
            digits = max(4, len(str(int(abs(value)))))
            return np.format_float_positional(value, digits, fractional=False, trim="-")
        return f"{value:.4g}"
    return str(value)


def labels(axis: Axis) -> list[str]:
    return [value_text(each) for each in axis.items()]


def combinations(axes: tuple[Axis, ...], named: bool = False) -> list[str]:
    """A label for each combination of the axes' values, the first varying fastest."""
    texts = [""]
    for axis in axes:
        own = [f"{axis.name} = {each}" if named else each for each in labels(axis)]
        texts = [f"{fast}, {slow}" if fast else slow for slow in own for fast in texts]
    return texts


def pattern(*grids: Grid) -> str:
    """Where the variables that a figure does not show are held."""
    pairs = [f"{name} = {value_text(value)}" for grid in grids for name, value in grid.pattern.items()]
    held = ", ".join(dict.fromkeys(pairs))
    if grids[0].average:
        return "Averaged over the data" + (f", at {held}" if held else "")
    groups = ", ".join(dict.fromkeys(name for grid in grids for name in grid.population))
    if groups:
        return (f"At {held}, with" if held else "With") + f" no random effect of {groups}"
    return f"At {held}" if held else ""
