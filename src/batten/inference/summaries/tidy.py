"""Every term of a fit in one frame: coefficients with intervals, tests of smooths, and random terms."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.inference.arguments import require_choice
from batten.inference.coefficients import coefficient_table, scale_df, variances
from batten.inference.effects.scales import check_ratio, exponentiated
from batten.inference.estimates.coefficient_intervals import confint
from batten.inference.estimates.robust import Robust, robust_errors
from batten.inference.intervals import quantile
from batten.inference.mixed.effects import RandomTerm
from batten.inference.mixed.satterthwaite import quantiles
from batten.inference.summaries.smooth_tests import smooth_table

COLUMNS = ["estimate", "std_error", "lower", "upper", "edf", "statistic", "p_value"]


def tidy(fit: Fit, exponentiate: bool, level: float, method: str, robust: Robust) -> pd.DataFrame:
    """See `Model.tidy`."""
    if not isinstance(exponentiate, bool | np.bool_):
        raise BattenError(f"`exponentiate` must be True or False, and is {exponentiate!r:.60}.")
    parts = {
        "coefficient": _coefficients(fit, exponentiate, level, method, robust),
        "smooth": smooth_table(fit),
        "random": _random(fit),
    }
    table = pd.concat([part.reindex(columns=COLUMNS).astype(float) for part in parts.values()])
    table.insert(0, "kind", np.repeat(list(parts), [len(part) for part in parts.values()]))
    return table.rename_axis("term")


@np.errstate(all="ignore")
def _coefficients(fit: Fit, exponentiate: bool, level: float, method: str, robust: Robust) -> pd.DataFrame:
    """A Wald interval has the df of its test, so it excludes zero just when the test rejects."""
    require_choice("method", method, ("wald", "profile"))
    quantile(level)
    if robust and method == "profile":
        raise BattenError('Profile intervals cannot be robust. Leave out `robust=`, or use method="wald".')
    table = coefficient_table(fit)
    estimate, se = table["estimate"].to_numpy(), table["std_error"].to_numpy()
    df: Any = np.asarray(table.get("df", scale_df(fit)))
    if (errors := robust_errors(fit, robust)) is not None:
        places = dict(zip(fit.design.names, fit.design.order, strict=True))
        se, df = np.sqrt(variances(fit, errors.covariance))[[places[name] for name in table.index]], errors.df
        table = table.assign(statistic=estimate / se, p_value=2 * stdtr(df, -np.abs(estimate / se)))
    lower, upper = estimate - quantiles(level, df) * se, estimate + quantiles(level, df) * se
    if method == "profile":
        lower, upper = confint(fit, table.index, level, method).to_numpy().T
    columns = {"fit": estimate, "se": se, "lower": lower, "upper": upper}
    if exponentiate:
        check_ratio(fit.predictor_views[0], "Leave out `exponentiate=`, unless the response is a logarithm.")
        columns = exponentiated(columns)
    return table.assign(estimate=columns.pop("fit"), std_error=columns.pop("se"), **columns)


def _random(fit: Fit) -> pd.DataFrame:
    """The standard deviations and correlations of lme4's terms."""
    rows = []
    for term in RandomTerm.all_of(fit):
        group, names, sizes = term.effects.group_name, term.names, np.sqrt(term.covariance.diagonal())
        correlations = term.correlations
        rows += [(f"sd({name} | {group})", size) for name, size in zip(names, sizes, strict=True)]
        pairs = zip(*np.triu_indices(len(names), 1), strict=True)
        rows += [(f"cor({names[i]}, {names[j]} | {group})", correlations[i, j]) for i, j in pairs]
    if rows and fit.family.linear:
        rows.append(("sd(Residual)", fit.scale**0.5))
    return pd.DataFrame({"estimate": [value for _, value in rows]}, [label for label, _ in rows])
