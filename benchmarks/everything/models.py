"""Whole distributions, survival, mixed models, time series and space."""

from benchmarks.everything.call import MEDIUM, Call
from benchmarks.everything.figures import drawn

TITLE = "Distributions, survival, groups, time and space"

TWO = "s(x0) + s(x1)"
CR = "s(x0, bs = 'cr') + s(x1, bs = 'cr')"
SURV = "Surv(r, b) ~ x0 + x1 + t"
SIGMA = f"bt.gam(['y ~ {TWO}', 'sigma ~ s(x2)'], d)"
SLOPES = "y ~ x0 + (x1 | some)"
GIVEN = {
    "spread": (SIGMA, None),
    "cox": (f"bt.glm('{SURV}', d, 'cox')", f"library(survival); coxph({SURV}, d, x = TRUE)"),
    "mixed": (f"bt.gam('{SLOPES}', d)", f"lme4::lmer({SLOPES}, d)"),
    "days": ("d.assign(day=np.arange(len(d)))", None),
    "series": (
        f"bt.gam('y ~ {TWO}', d.assign(day=np.arange(len(d))), correlation=bt.AR1('day'))",
        None,
    ),
    "lagged": ("bt.gam('y ~ dlag(x0, lags = 0:7, time = day)', d.assign(day=np.arange(len(d))))", None),
    "surface": ("bt.gam('y ~ s(x0, x1, bs = \"gp\", k = 30)', d)", None),
}


def _further(family, response, parameter, in_r=None):
    python = f"bt.gam(['{response} ~ {TWO}', '{parameter} ~ s(x2)'], d, '{family}')"
    return Call(f"`{family}`, with a formula for `{parameter}`", python, in_r, MEDIUM)


def _efs(response, family, further=""):
    return f"gam(list({response} ~ {CR}, ~ s(x2, bs = 'cr'){further}), {family}, d, optimizer = 'efs')"


def _surface(basis):
    term = f's(x0, x1, bs = "{basis}", k = 30)'
    return Call(
        f"`{basis}`", f"bt.gam('y ~ {term}', d)", f"bam(y ~ {term}, data = d, discrete = TRUE)", MEDIUM
    )


CALLS = [
    _further("gamma", "r", "scale", _efs("r", "gammals")),
    _further("gev", "y", "sigma", _efs("y", "gevlss", ", ~ 1")),
    _further("hurdle_poisson", "n", "presence", _efs("n", "ziplss")),
    _further("zero_inflated_negative_binomial", "n", "zero"),
    _further("box_cox", "r", "sigma"),
    Call("`predict_parameters`", "spread.predict_parameters(d)"),
    Call("`predict_quantiles`", "spread.predict_quantiles(d, [0.03, 0.5, 0.97])"),
    Call("`z_scores`", "spread.z_scores(d)"),
    Call("`plot_quantiles`", *drawn("spread.plot_quantiles('x0')"), MEDIUM),
    Call("Weibull regression", f"bt.glm('{SURV}', d, 'weibull')", f"library(survival); survreg({SURV}, d)"),
    Call("`summary` of a Cox model, with concordance", "cox.summary()", "summary(cox)", MEDIUM),
    Call(
        "`predict_survival`",
        "cox.predict_survival(d[:10], [1, 2])",
        "survival::survfit(cox, d[1:10, ])",
        MEDIUM,
    ),
    Call("Proportional hazards", "cox.check().proportional_hazards", "survival::cox.zph(cox)", MEDIUM),
    Call("Schoenfeld's residuals", "cox.residuals('schoenfeld')", "residuals(cox, 'schoenfeld')", MEDIUM),
    Call("Correlated slopes, 300 groups", f"bt.gam('{SLOPES}', d)", f"lme4::lmer({SLOPES}, d)", MEDIUM),
    Call("`summary` with Satterthwaite's df", "mixed.summary()", rows=MEDIUM),
    Call("`random_effects`", "mixed.random_effects()", "lme4::ranef(mixed)", MEDIUM),
    Call("AR(1), Poisson", f"bt.gam('n ~ {TWO}', days, 'poisson', correlation=bt.AR1('day'))", rows=MEDIUM),
    Call("A forecast", "series.predict_interval(days[:30].assign(day=len(d) + np.arange(30)))"),
    Call("`lag_effect`", "lagged.lag_effect('x0')", rows=MEDIUM),
    *map(_surface, ("gp", "ds", "sos")),
    Call("`plot_map`", *drawn("surface.plot_map()"), MEDIUM),
]
