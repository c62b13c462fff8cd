"""What a fitted model can be asked."""

from benchmarks.everything.call import FOUR, MEDIUM, SMALL, Call, gams

PLAIN = "t + x0 + x1 + bs(x2, df = 6)"
THIRTY = " + ".join(f"s(x{j})" for j in range(30))
SEVEN = " + ".join(f"x{j}" for j in range(7))

TITLE = "A fitted model"
GIVEN = {
    "line": (f"bt.lm('y ~ {PLAIN}', d)", f"lm(y ~ {PLAIN}, d)"),
    "short": ("bt.lm('y ~ t + x0', d)", "lm(y ~ t + x0, d)"),
    "g": (f"bt.glm('b ~ {PLAIN}', d, 'binomial')", f"glm(b ~ {PLAIN}, binomial, d)"),
    "counts": (f"bt.glm('n ~ {PLAIN}', d, 'poisson')", f"glm(n ~ {PLAIN}, poisson, d)"),
    "seven": (f"bt.glm('b ~ {SEVEN}', d, 'binomial')", f"glm(b ~ {SEVEN}, binomial, d)"),
    "wide": (f"bt.lm('y ~ t + {SEVEN}', d)", f"lm(y ~ t + {SEVEN}, d)"),
    "m": gams(f"b ~ {FOUR}", "binomial"),
    "two": gams("b ~ s(x0) + s(x1)", "binomial"),
    "by": gams("y ~ t + s(x0, by = t)"),
    "thirty": gams(f"y ~ {THIRTY}"),
    "fine": gams("y ~ s(x0, k = 200) + s(x1)"),
    "tensor": gams("y ~ te(x0, x1, k = 8) + s(x2)"),
    "shaped": ("bt.gam('y ~ s(x0) + s(x1, shape = \"increasing\")', d)", None),
    "levels": ("bt.lm('y ~ x0 + x1 + many', d)", None),
    "nested": ("bt.gam('y ~ s(x0) + s(id, bs = \"re\")', d.assign(id=np.arange(len(d)) // 10))", None),
}


def printed(model):
    return f"str({model}.summary())", f"capture.output(summary({model}))"


def along_x0(type):
    """R's prediction over the range of x0, with the other columns at their medians if they matter."""
    held = "lapply(d[c('x1', 'x2', 'x3')], median)" if type == "link" else "x1 = 0, x2 = 0, x3 = 0"
    grid = f"data.frame(x0 = seq(min(d$x0), max(d$x0), length = 100), {held})"
    return f"predict(m, {grid}, type = '{type}', se.fit = TRUE)"


def awkward(model, shape):
    """Calls on a model of an awkward shape. One that R can fit is timed beside it."""
    effects = "it.aic, it.confint(method='wald'), it.effect('x0', simultaneous=True), it.partial_effect('x0')"
    checks = "str(it.check())" + ", it.concurvity()" * (model != "levels")
    calls = {
        "`summary`": printed("it"),
        "`check`, `concurvity`": (checks, "k.check(it); concurvity(it)"),
        "`predict_interval`": ("it.predict_interval()", "predict(it, d, se.fit = TRUE)"),
        "`aic`, `confint`, effects": (effects, None),
    }
    for name, (python, r) in calls.items():
        r = f"it <- {model}; {r}" if r and GIVEN[model][1] else None
        yield Call(f"{name}: {shape}", f"it = {model}; {python}", r, MEDIUM)


CALLS = [
    Call("`summary` of an LM", *printed("line")),
    Call("`summary` of a GLM (R's fit holds its AIC and null deviance)", *printed("g")),
    Call("`summary` of a GAM (R's fit holds its means and null deviance)", *printed("m")),
    Call("`coef`, `vcov`, `sp`, `score`, `scale`", "m.coef, m.vcov, m.sp, m.score, m.scale", rows=MEDIUM),
    Call("`loglik`, `aic`, `bic`, `null_deviance`", "m.loglik, m.aic, m.bic, m.null_deviance"),
    Call("`fitted`", "m.fitted"),
    Call("`residuals` of a GLM", "g.residuals()", "residuals(g)"),
    Call("`residuals` of a GAM (R's fit holds its means)", "m.residuals()", "residuals(m)"),
    Call("Quantile `residuals`", "counts.residuals('quantile')",
         "mu <- fitted(counts); qnorm(runif(nrow(d), ppois(d$n - 1, mu), ppois(d$n, mu)))"),
    Call("`predict` of a GLM", "g.predict(d)", "predict(g, d, type = 'response')"),
    Call("`predict_interval` of an LM", "line.predict_interval(d, kind='prediction')",
         "predict(line, d, interval = 'prediction')"),
    Call("`predict_interval` of a GAM", "m.predict_interval(d, unconditional=True)",
         "predict(m, d, se.fit = TRUE)"),
    Call("`predict_interval` for new counts", "counts.predict_interval(d, kind='prediction')", rows=MEDIUM),
    Call("`predict_terms`", "m.predict_terms(d)", "predict(m, d, type = 'terms')"),
    Call("`model_matrix` of a GLM", "g.model_matrix(d)", "model.matrix(terms(g), d)"),
    Call("`model_matrix` of a GAM", "m.model_matrix(d)", "predict(m, d, type = 'lpmatrix')", MEDIUM),
    Call("`confint` of a GLM", "g.confint()", "confint(g)", MEDIUM),
    Call("`odds_ratios`, `rate_ratios`", "seven.odds_ratios(), counts.rate_ratios()",
         "exp(confint(seven)); exp(confint(counts))", SMALL),
    Call("`effective_dose`", "g.effective_dose('x1', p=[0.6, 0.7], by='t')", rows=MEDIUM),
    Call("`influence` of a GLM", "g.influence()",
         "i <- influence(g, do.coef = FALSE); cooks.distance(g, i); rstudent(g, i)"),
    Call("`influence` of a GAM", "m.influence()"),
    Call("`robust_vcov`", "g.robust_vcov()", "sandwich::vcovHC(g)"),
    Call("`robust_coefficients`, 5000 clusters", "g.robust_coefficients(cluster='many')",
         "sandwich::vcovCL(g, d$many)", MEDIUM),
    Call("`correlation`", "line.correlation()", "cor(model.matrix(line)[, -1])"),
    Call("`vif`", "line.vif()", "car::vif(line)", MEDIUM),
    Call("`anova` of an LM", "bt.anova(line)", "anova(line)"),
    Call("`anova` of a GLM", "bt.anova(g)", "anova(g)"),
    Call("`anova` of a GAM", "bt.anova(by)", "anova(by)", MEDIUM),
    Call("`anova` of two LMs", "bt.anova(short, line)", "anova(short, line)"),
    Call("`anova` of two GAMs", "bt.anova(two, m)", "anova(two, m, test = 'Chisq')"),
    Call("`aic_table` (R's fit has already summed the likelihood)", "bt.aic_table(two, m)",
         "AIC(two, m); BIC(two, m)"),
    Call("A GAM's fit, `summary`, `aic` and `residuals`",
         f"it = {GIVEN['two'][0]}; str(it.summary()), it.aic, it.residuals()",
         f"it <- {GIVEN['two'][1]}; capture.output(summary(it)); AIC(it); residuals(it)", MEDIUM),
    Call("`update`", "line.update('. ~ . + x3')", "update(line, . ~ . + x3)"),
    Call("`drop1` of an LM", "line.drop1()", "drop1(line, test = 'F')"),
    Call("`drop1` of a GLM", "g.drop1()", "drop1(g, test = 'Chisq')"),
    Call("`drop1` of a GAM", "m.drop1()", rows=MEDIUM),
    Call("`add1` of an LM", "wide.add1('~ .^2')", "add1(wide, ~ .^2, test = 'F')", MEDIUM),
    Call("`add1` of a GLM", "seven.add1('~ .^2')", "add1(seven, ~ .^2, test = 'Chisq')", MEDIUM),
    Call("`step` of an LM", "bt.step(wide, '~ .^2')", "step(wide, ~ .^2, trace = 0)", MEDIUM),
    Call("`step` of a GLM", "bt.step(seven, '~ .^2')", "step(seven, ~ .^2, trace = 0)", MEDIUM),
    Call("`effect`", "m.effect('x0')", along_x0("link")),
    Call("`effect`, averaged", "m.effect('x0', n=20, average=True)", rows=MEDIUM),
    Call("`partial_effect`", "m.partial_effect('s(x0)')", along_x0("iterms")),
    Call("`derivative`, simultaneous", "m.derivative('s(x0)', simultaneous=True)", rows=MEDIUM),
    Call("`difference`", "by.difference('x0', 't', ('l0', 'l1'))", rows=MEDIUM),
    Call("`partial_residuals`, `observed_means`", "m.partial_residuals('x0'), m.observed_means('x0')"),
    Call("`check`", "str(m.check())", "k.check(m)", MEDIUM),
    Call("`check`'s tables", "c = counts.check(); c.residuals, c.qq, c.trend, c.histogram, c.calibration"),
    Call("`concurvity`", "m.concurvity()", "concurvity(m)"),
    Call("`variance_components`", "m.variance_components()", "capture.output(gam.vcomp(m))", MEDIUM),
    Call("`simulate`, 10 times", "g.simulate(10)", "simulate(g, 10)"),
    Call("`posterior`, 1000 draws", "m.posterior(d)",
         "plogis(predict(m, d, type = 'lpmatrix') %*% t(rmvn(1000, coef(m), vcov(m))))", SMALL),
    Call("`bootstrap`, 20 refits", "m.bootstrap(20).effect('x0')",
         "for (i in 1:20) update(m, data = d[sample(nrow(d), replace = TRUE), ])", MEDIUM),
    Call("`cross_validate`", "g.cross_validate()",
         "for (i in 0:9) { out <- 1:nrow(d) %% 10 == i; predict(update(g, data = d[!out, ]), d[out, ]) }",
         MEDIUM),
    Call("`holdout_error`", "m.holdout_error(d)",
         "sum(binomial()$dev.resids(d$b, predict(m, d, 'response'), 1))"),
    *awkward("thirty", "30 smooths"),
    *awkward("fine", "k = 200"),
    *awkward("tensor", "a tensor product"),
    *awkward("shaped", "a shape"),
    *awkward("levels", "a factor of 5000 levels"),
    *awkward("nested", "a random intercept for every 10 rows"),
]  # fmt: skip
