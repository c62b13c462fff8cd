"""The scatterplot smoothers, and backfitting.

R's `loess` and `lo` run in their fastest mode, which interpolates over a coarse k-d tree with no bound on
the error. batten keeps within a small share of a standard error of the definition, R's `surface = "direct"`.
"""

from benchmarks.everything.call import FOUR, MEDIUM, SMALL, Call

QUICK = "trace.hat = 'approximate'"
ALL_FOUR = "y ~ x0 + x1 + x2 + x3"


def loesses(formula, python="", r=QUICK):
    return f"bt.loess('{formula}', d, {python})", f"loess({formula}, d, {r})"


def backfits(formula, family="gaussian"):
    """mgcv is attached, so the gam package's `s` and `gam` are taken from its namespace."""
    return f"bt.backfit('{formula}', d, '{family}')", f"with(asNamespace('gam'), gam({formula}, {family}, d))"


def splines(python="", r="", x="x0"):
    return f"bt.smooth_spline(d.{x}, d.y, {python})", f"smooth.spline(d${x}, d$y{r and ', '}{r})"


TITLE = "Scatterplot smoothers and backfitting"
GIVEN = {
    "local": loesses("y ~ x0"),
    "plane": loesses("y ~ x0 + x1"),
    "robust": ("bt.lowess(d.x0, d.y)", None),
    "average": ("bt.ksmooth(d.x0, d.y, bandwidth=0.05)", None),
    "curve": splines(),
    "additive": backfits(f"y ~ {FOUR}"),
    "new": ("d[['x0', 'x1', 'x2', 'x3']] * 0.98 + 0.01", "d[c('x0', 'x1', 'x2', 'x3')] * 0.98 + 0.01"),
}
CALLS = [
    Call("`loess`", *loesses("y ~ x0")),
    Call("`loess`, lognormal x, span 0.1", *loesses("y ~ tailed", "0.1", f"span = 0.1, {QUICK}")),
    Call("`loess`, robust", *loesses("y ~ x0", "family='symmetric'", f"family = 'symmetric', {QUICK}")),
    Call("`loess`, span by GCV", "bt.loess('y ~ x0', d, 'GCV')", rows=MEDIUM),
    Call("`loess`, two predictors", *loesses("y ~ x0 + x1"), MEDIUM),
    Call("`loess`, four predictors", *loesses(ALL_FOUR), SMALL),
    Call("`loess`, four predictors, R direct", *loesses(ALL_FOUR, r="surface = 'direct'"), SMALL),
    Call("`predict` of a loess", "local.predict(new)", "predict(local, new)"),
    Call("`predict` of a loess surface", "plane.predict(new)", "predict(plane, new)", SMALL),
    Call(
        "`predict_interval` of a loess",
        "local.predict_interval(new)",
        "predict(local, new, se = TRUE)",
        SMALL,
    ),
    Call("`summary` and `residuals` of a loess", "str(local.summary()); local.residuals()"),
    Call(
        "`save` and `load` of a loess",
        "local.save(folder / 'm'); bt.load(folder / 'm')",
        "saveRDS(local, f <- tempfile(), compress = FALSE); readRDS(f)",
    ),
    Call("`lowess`", "bt.lowess(d.x0, d.y).fitted", "lowess(d$x0, d$y)"),
    Call(
        "`lowess`, lognormal x, span 0.05",
        "bt.lowess(d.tailed, d.y, 0.05).fitted",
        "lowess(d$tailed, d$y, 0.05)",
    ),
    Call("`predict_interval` of a lowess", "robust.predict_interval(new)"),
    Call("`ksmooth`", "bt.ksmooth(d.x0, d.y, bandwidth=0.05).fitted", "ksmooth(d$x0, d$y, 'normal', 0.05)"),
    Call("`ksmooth`, box", "bt.ksmooth(d.x0, d.y, 'box', 0.05).fitted", "ksmooth(d$x0, d$y, 'box', 0.05)"),
    Call("`ksmooth`, cross-validated", "bt.ksmooth(d.x0, d.y)", rows=MEDIUM),
    Call("`ksmooth`, box, cross-validated", "bt.ksmooth(d.x0, d.y, 'box')", rows=MEDIUM),
    Call("`predict_interval` of a ksmooth", "average.predict_interval(new)"),
    Call("`smooth_spline`", *splines()),
    Call("`smooth_spline`, lognormal x, 8 df", *splines("df=8", "df = 8", "tailed")),
    Call("`smooth_spline`, LOOCV", *splines("method='LOOCV'", "cv = TRUE")),
    Call("`smooth_spline`, REML, weights", splines("method='REML', weights=d.r")[0]),
    Call(
        "`predict` of a spline's slope",
        "curve.predict(new, derivative=1)",
        "predict(curve, new$x0, deriv = 1)",
    ),
    Call("`predict_interval` of a spline", "curve.predict_interval(new)"),
    Call("`backfit`, four splines", *backfits(f"y ~ t + {FOUR}")),
    Call("`backfit`, `spar`, Poisson", *backfits("n ~ s(x0, spar = 1) + s(x1, spar = 1)", "poisson"), MEDIUM),
    Call("`backfit`, `lo(x)`", *backfits("y ~ lo(x0) + lo(x1)"), MEDIUM),
    Call("`backfit`, `lo(x)`, binomial", *backfits("b ~ lo(x0) + lo(x1)", "binomial"), MEDIUM),
    Call("`backfit`, `lo(x, z)`", *backfits("y ~ lo(x0, x1)"), SMALL),
    Call("`backfit`, `lo(x, z)`, binomial", *backfits("b ~ lo(x0, x1)", "binomial"), SMALL),
    Call("`summary` of a backfit", "str(additive.summary())", "capture.output(summary(additive))", MEDIUM),
    Call("`predict` of a backfit", "additive.predict(new)", "predict(additive, new)", MEDIUM),
]
