"""The scales on which two predictions are compared, and what exp of a difference means under each link."""

import numpy as np
from scipy import sparse

from batten.arrays import Array
from batten.errors import BattenError, warn
from batten.fitting.fit import Fit
from batten.formula import Call
from batten.inference.arguments import require_choice
from batten.inference.effects.bands import Linear

RATIOS = {"ratio": "link", "response_ratio": "response"}
"""Each kind of ratio, and the scale of the predictions that it is made from."""
_RATIO_NAMES = {"logit": "Odds ratio", "log": "Ratio", "cloglog": "Hazard ratio"}


def base_scale(type: str) -> str:
    """`"link"` or `"response"`: the predictions that a comparison of this type is made from."""
    require_choice("type", type, ("response", "link", *RATIOS))
    return RATIOS.get(type, type)


def comparison(fit: Fit, type: str) -> str:
    """A Cox model's response is a ratio already, so two of them are compared by their ratio."""
    return "ratio" if base_scale(type) == "response" and fit.family.has_baseline else type


def ratio_name(fit: Fit) -> str | None:
    """What exp of a difference in this view's linear predictor is, or None if it is no ratio."""
    whole, link, response = fit.whole, fit.family.link.name, fit.frame.response.expr
    if whole.family.has_baseline:
        return "Hazard ratio"
    if whole.frame.classes:
        return "Odds ratio" if whole.family.link.name == "logit" else None
    if link == "identity" and getattr(fit.design, "focus", 0) == 0:
        if getattr(whole.family, "logarithmic", False):
            return "Time ratio"
        if isinstance(response, Call) and response.function == "log" and len(response.args) == 1:
            return "Ratio"
    return _RATIO_NAMES.get(link)


def check_ratio(fit: Fit, remedy: str = 'For a ratio of means, use type="response_ratio".') -> None:
    """This only warns, as a column can hold logarithms without saying so."""
    if ratio_name(fit) is None:
        link = (fit.whole if fit.frame.classes else fit).family.link.name
        warn(f"Under the {link} link, exp of a difference is no ratio of means, odds or hazards. {remedy}")


@np.errstate(all="ignore")
def on_scale(fit: Fit, linear: Linear, type: str) -> Linear:
    """Values on the link scale as those whose differences are wanted: for a ratio, its logarithm's."""
    if base_scale(type) == "link":
        return linear
    link = fit.family.link
    mu = link.inverse(linear.values)
    slope = link.derivatives(linear.values, mu, 1)[0]
    if type == "response_ratio":
        if (mu <= 0).any():
            raise BattenError('A ratio needs positive means, and some are not. Use type="response".')
        mu, slope = np.log(mu), slope / mu
    return Linear(mu, sparse.diags_array(slope).tocsr() @ linear.rows)


@np.errstate(over="ignore", invalid="ignore")
def exponentiated(columns: dict[str, Array]) -> dict[str, Array]:
    """exp of `fit lower upper`, with the delta method's `se`."""
    ratios = {name: np.exp(columns[name]) for name in ("fit", "lower", "upper")}
    return columns | ratios | {"se": ratios["fit"] * columns["se"]}
