"""What the summary of a survival model says below its tables."""

import math
from dataclasses import replace

from batten.fitting.fit import Fit
from batten.inference.comparisons.anova import deviance_test
from batten.inference.degrees_of_freedom import aic
from batten.inference.printing import number, p_value
from batten.inference.summaries.summary import Summary
from batten.inference.survival.concordance import concordance


def with_survival(fit: Fit, summary: Summary) -> Summary:
    """Deviance explained has no meaning without a saturated model. R² is Cox and Snell's (1989)."""
    share = concordance(fit)
    if not fit.family.has_baseline:
        line = () if math.isnan(share) else (f"Concordance = {number(share, 3)}",)
        return replace(summary, footer=(*summary.footer, *line), concordance=share)
    unexplained = math.exp(min((fit.deviance - fit.null_deviance) / fit.total, 0.0))
    return replace(
        summary,
        footer=_cox_footer(fit, share),
        r_squared=1 - unexplained,
        deviance_explained=math.nan,
        concordance=share,
    )


def _cox_footer(fit: Fit, share: float) -> tuple[str, ...]:
    optimum, fall = fit.solution.optimum, max(fit.null_deviance - fit.deviance, 0.0)
    score = "" if optimum is None else f"-{fit.request.method} = {number(optimum.score, 5)}   "
    lines = [
        f"n = {number(fit.total, 6)}   Events = {number(fit.informative_rows, 6)}   "
        f"Concordance = {number(share, 3)}",
        f"{score}Log partial likelihood = {number(fit.likelihood, 6)}   AIC = {number(aic(fit), 6)}",
    ]
    if not fit.penalised and (df := round(fit.edf)):
        test = p_value(float(deviance_test(fall, df)[1]))
        lines.append(f"Likelihood ratio test: {number(fall)} on {df} DF,  p-value: {test}")
    return tuple(lines)
