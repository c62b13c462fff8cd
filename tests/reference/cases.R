# Writes cases.json. From this folder: Rscript cases.R (needs mgcv, MASS, gam, scam, jsonlite, glmmTMB, pscl, gamlss, qgam, nnet).
DATA <- "../../src/batten/datasets/csv"
source("harness.R")

## core: formulas, lm, glm and one-dimensional smooths ------------------------------------------
knots4 <- paste(sprintf("I(pmax(Days - %d, 0)^3)", c(50, 100, 150, 200)), collapse = " + ")
lm_case <- function(id, formula, data) {
  m <- lm(as.formula(formula), load_data(data)); s <- summary(m)
  case(id, py_fit("lm", formula, data), labelled("m.coef.index", names(coef(m))), exact("m.coef", coef(m)),
       near("m.summary().coefficients['std_error']", s$coefficients[, 2], rtol = 1e-5), exact("m.aic", AIC(m)),
       exact("m.summary().r_squared_adj", s$adj.r.squared), exact("m.scale", s$sigma^2))
}
lm_case("core/lm-poly", "Weight ~ poly(Days, 3)", "wtloss")
lm_case("core/lm-truncated-power", paste("Weight ~ poly(Days, 3) +", knots4), "wtloss")
lm_case("core/lm-bs", "Weight ~ bs(Days, df = 10)", "wtloss")
lm_case("core/lm-bs-no-knots", "nox ~ bs(dis, 3)", "boston")
lm_case("core/lm-bs-one-knot", "nox ~ bs(dis, 4)", "boston")
lm_case("core/lm-dot", "nox ~ .", "boston")
glm_case("core/bs-knots-degree", "Weight ~ bs(Days, knots = c(75, 125, 175), degree = 2)", "wtloss")
glm_case("core/ns", "wage ~ ns(age, df = 5) + education + factor(year)", "wage")
glm_case("core/ns-knots", "low ~ ns(age, knots = quantile(age, 1:2/3), Boundary.knots = range(age)) + lwt", "birthwt", "binomial")
glm_case("core/raw-poly", "dist ~ poly(speed, 2, raw = TRUE)", "cars")
glm_case("core/missing-and-dotted-names", "log(Ozone) ~ log(Solar.R) + Wind * Temp + I(Temp^2 + 1)", "airquality")
glm_case("core/poisson-no-intercept", "Deaths ~ -1 + Period", "aids", "poisson")
glm_case("core/logistic", "ESR ~ Fibrinogen + Globulin", "plasma", "binomial")
glm_case("core/text-response", "chd ~ dibpat + age + scale(chol)", "wcgs", "binomial")
glm_case("core/nested", "cbind(numdead, numalive) ~ sex/ldose", "budworm", "binomial")
glm_case("core/nested-recentred", "cbind(numdead, numalive) ~ sex/I(ldose - 3)", "budworm", "binomial")
glm_case("core/in-operator", "cbind(numdead, numalive) ~ sex + ldose %in% sex", "budworm", "binomial")
glm_case("core/parallel-lines", "cbind(numdead, numalive) ~ sex + ldose - 1", "budworm", "binomial")
for (link in c("probit", "cloglog", "cauchit"))
  glm_case(paste0("core/binomial-", link), "cbind(killed, n - killed) ~ dose", "beetles", "binomial", link)
glm_case("core/proportion-with-weights", "I(killed/n) ~ dose", "beetles", "binomial", weights = "n")
glm_case("core/booleans", "low ~ .", "birthwt", "binomial")
glm_case("core/spline-within-factor", "low ~ lwt + ptd + ht + smoke * ui + ftv/ns(age, df = 3)", "birthwt", "binomial")
glm_case("core/offset", "Claims ~ factor(District) + Group + Age + offset(log(Holders))", "insurance", "poisson")
glm_case("core/poisson-sqrt", "breaks ~ wool * tension", "warpbreaks", "poisson", "sqrt")
glm_case("core/cell-means", "breaks ~ 0 + wool:tension", "warpbreaks", "poisson")
glm_case("core/quasipoisson", "Days ~ (Eth + Sex + Age)^2", "quine", "quasipoisson")
glm_case("core/aliased-cell", "Days ~ Age * Lrn", "quine", "poisson")
glm_case("core/quasibinomial", "cbind(numdead, numalive) ~ sex + ldose", "budworm", "quasibinomial")
glm_case("core/gamma-inverse", "Volume ~ log(Girth) + Height", "trees", "gamma")
glm_case("core/gamma-log", "Volume ~ log(Girth) + log(Height)", "trees", "gamma", "log")
glm_case("core/inverse-gaussian", "positive ~ x1 + g", "simulated", "inverse_gaussian", "log")
glm_case("core/weighted", "y ~ x1 * g + cut(x2, c(0, 0.3, 0.6, 1))", "simulated", weights = "w")

gam_case("core/gam-weight-loss", "Weight ~ s(Days)", "wtloss", method = "GCV")
gam_case("core/gam-aids", "Deaths ~ -1 + s(Period)", "aids", "poisson", method = "GCV")
gam_case("core/gam-plasma", "ESR ~ s(Fibrinogen) + s(Globulin)", "plasma", "binomial", method = "GCV")
gam_case("core/gam-plasma-reordered", "ESR ~ s(Globulin) + s(Fibrinogen)", "plasma", "binomial", method = "GCV")
gam_case("core/gam-heart-disease", "chd ~ dibpat + s(age) + s(bmi) + s(sbp)", "wcgs", "binomial", extra = function(m) {
  d <- load_data("wcgs"); grid <- data.frame(age = c(40, 55), dibpat = rep(c("A", "B"), each = 2), bmi = median(d$bmi), sbp = median(d$sbp))
  p <- predict(m, grid, se.fit = TRUE); half <- qnorm(0.975) * p$se.fit
  list(near(py("m.predict_interval(pd.DataFrame(%s))[[`fit`, `lower`, `upper`]].T", py_list(as.list(grid))),
            plogis(c(p$fit, p$fit - half, p$fit + half)), 3e-4))
})
for (basis in c("tp", "cr", "ps", "bs")) for (method in c("REML", "GCV"))
  gam_case(sprintf("core/gam-%s-%s", basis, method), sprintf('accel ~ s(times, k = 20, bs = "%s")', basis), "mcycle", method = method,
           extra = function(m) { at <- c(-5, 0, 60, 70); list(near(py("m.predict(pd.DataFrame({`times`: %s}))", py_list(at)), predict(m, data.frame(times = at)), 0.3)) })
gam_case("core/gam-ML", "accel ~ s(times, k = 15)", "mcycle", method = "ML")
gam_case("core/gam-gamma-1.4", "medv ~ s(rm) + s(lstat)", "boston", method = "GCV", gamma = 1.4)
gam_case("core/gam-cyclic", 'temp ~ s(month, bs = "cc", k = 10) + s(year, k = 6)', "nottem", knots = list(month = c(0.5, 12.5)))
gam_case("core/gam-fixed-df", "wage ~ s(age, k = 5, fx = TRUE) + s(year, k = 5) + education", "wage")
gam_case("core/gam-many-terms", "medv ~ s(crim) + s(zn) + s(indus) + chas + s(nox) + s(rm) + s(dis) + s(rad, k = 5) + s(tax) + s(ptratio) + s(lstat)", "boston")
gam_case("core/gam-missing-rows", "log(Ozone) ~ s(Solar.R) + s(Wind) + s(Temp)", "airquality")
gam_case("core/gam-transformed", "mpg ~ s(log(horsepower)) + s(weight) + s(year)", "auto")
gam_case("core/gam-gamma-log", "Volume ~ s(Height) + s(Girth)", "trees", "gamma", "log")
gam_case("core/gam-gamma-log-GCV", "positive ~ s(x1) + s(x2) + s(x3)", "simulated", "gamma", "log", "GCV")
gam_case("core/gam-offset", "count ~ s(x1) + s(x2) + s(x3) + s(x4) + offset(log(exposure))", "simulated", "poisson")
gam_case("core/gam-poisson-ML", "count ~ s(x1) + s(x2) + g", "simulated", "poisson", method = "ML")
gam_case("core/gam-probit", "event ~ s(x1) + s(x2) + s(x3)", "simulated", "binomial", "probit")
gam_case("core/gam-quasipoisson", "over ~ s(x1) + s(x2)", "simulated", "quasipoisson")
gam_case("core/gam-weights", "y ~ g + s(x1) + s(x2) + s(x3)", "simulated", weights = "w")

## glm: comparing, selecting and examining models -----------------------------------------------
table_checks <- function(table, columns) Map(function(py, r) near(sprintf("t['%s']", py), table[[r]], 1e-5, 1e-5), names(columns), columns)
table_case <- function(id, code, table, columns, rows = TRUE)
  do.call(case, c(list(id, code), if (rows) list(labelled("t.index", rownames(table))), unname(table_checks(table, columns))))
bud <- function(rhs) paste("cbind(numdead, numalive) ~", rhs)
bud_py <- function(rhs) py_fit("glm", bud(rhs), "budworm", family = "binomial")
curved <- fit_glm(bud("sex/I(ldose - 3) + sex/I((ldose - 3)^2)"), "budworm", "binomial")
table_case("glm/sequential-deviance", c(bud_py("sex/I(ldose - 3)"), "t = bt.anova(m.update('. ~ . + sex/I((ldose - 3)^2)'))"),
           anova(curved, test = "Chisq"), c(df = "Df", deviance = "Deviance", resid_df = "Resid. Df", resid_deviance = "Resid. Dev", p_value = "Pr(>Chi)"))
parallel <- fit_glm(bud("sex + ldose - 1"), "budworm", "binomial")
table_case("glm/two-models", c(bud_py("sex + ldose - 1"), "t = bt.anova(m, m.update('. ~ sex/I(ldose - 3)'))"),
           anova(parallel, fit_glm(bud("sex/I(ldose - 3)"), "budworm", "binomial"), test = "Chisq"),
           c(df = "Df", deviance = "Deviance", resid_deviance = "Resid. Dev", p_value = "Pr(>Chi)"), rows = FALSE)
power <- paste("Weight ~ poly(Days, 3) +", knots4)
table_case("glm/analysis-of-variance", c(py_fit("lm", power, "wtloss"), "t = bt.anova(m)"), anova(lm(as.formula(power), load_data("wtloss"))),
           c(df = "Df", sum_sq = "Sum Sq", statistic = "F value", p_value = "Pr(>F)"))
table_case("glm/quasi-F", c(py_fit("glm", "Days ~ Eth + Sex + Age", "quine", family = "quasipoisson"), "t = bt.anova(m)"),
           anova(fit_glm("Days ~ Eth + Sex + Age", "quine", "quasipoisson"), test = "F"), c(statistic = "F", p_value = "Pr(>F)"))
dose <- dose.p(parallel, cf = c(1, 3), p = 1:3 / 4)
case("glm/effective-dose", c(bud_py("sex + ldose - 1"), "t = m.effective_dose('ldose', p=[0.25, 0.5, 0.75], at={'sex': 'F'})"),
     exact("t['dose']", dose), near("t['se']", attr(dose, "SE"), rtol = 1e-4))
case("glm/profile-intervals", bud_py("sex + ldose - 1"), near("m.confint()[['lower', 'upper']].T", suppressMessages(confint(parallel)), 2e-3))
do.call(case, c(list("glm/residuals-and-influence", bud_py("sex + ldose - 1")),
  lapply(c("deviance", "pearson", "working", "response"), function(type) near(py("m.residuals(`%s`)", type), residuals(parallel, type), 1e-6)),
  list(near("m.influence()['leverage']", hatvalues(parallel), 1e-5), near("m.influence()['cooks_distance']", cooks.distance(parallel), 1e-5))))
bwt <- load_data("birthwt"); births <- glm(low ~ ., binomial, bwt); births_py <- py_fit("glm", "low ~ .", "birthwt", family = "binomial")
single <- c(df = "Df", deviance = "Deviance", aic = "AIC", statistic = "LRT", p_value = "Pr(Chi)")
table_case("glm/drop1", c(births_py, "t = m.drop1()"), dropterm(births, test = "Chisq"), single)
table_case("glm/add1", c(births_py, "t = m.add1('~ . + age:ftv + smoke:ui')"), addterm(births, ~ . + age:ftv + smoke:ui, test = "Chisq"), single)
chosen <- stepAIC(births, ~ .^2 + I(scale(age)^2) + I(scale(lwt)^2), trace = 0)
step_py <- c(births_py, "chosen = bt.step(m, upper='~ .^2 + I(scale(age)^2) + I(scale(lwt)^2)')")
case("glm/stepwise", step_py, labelled("chosen.path['step'][1:]", chosen$anova$Step[-1]), exact("chosen.path['aic']", chosen$anova$AIC), exact("chosen.model.deviance", chosen$deviance))
table_case("glm/drop1-respects-marginality", c(step_py, "t = chosen.model.drop1()"), dropterm(chosen, test = "Chisq"), single)
nb_fit <- glm.nb(Days ~ Sex + Age + Eth * Lrn, load_data("quine"), control = glm.control(1e-12, 100))
case("glm/negative-binomial", py_fit("glm", "Days ~ Sex + Age + Eth * Lrn", "quine", family = "negative_binomial"),
     near("m.coef", coef(nb_fit), 1e-5), near("m.family.theta", nb_fit$theta, rtol = 1e-4), near("m.aic", AIC(nb_fit), 1e-4))
breaks <- transform(load_data("warpbreaks"), tension = factor(tension, c("L", "M", "H"), ordered = TRUE)); ordinal <- lm(breaks ~ wool + tension, breaks)
case("glm/ordered-factor", c("d = data('warpbreaks'); d['tension'] = pd.Categorical(d['tension'], ['L', 'M', 'H'], ordered=True)", "m = bt.lm('breaks ~ wool + tension', d)"),
     labelled("m.coef.index", names(coef(ordinal))), exact("m.coef", coef(ordinal)))
glm_case("glm/relevel", 'low ~ relevel(factor(race), ref = "white") + lwt', "birthwt", "binomial")
stop_lm <- lm(dist ~ speed, cars)
case("glm/prediction-interval", py_fit("lm", "dist ~ speed", "cars"), exact("m.predict_interval(pd.DataFrame({'speed': [10, 30]}), kind='prediction')[['fit', 'lower', 'upper']].T",
     predict(stop_lm, data.frame(speed = c(10, 30)), interval = "prediction")))
compare_case <- function(id, data, family, small, large) {
  g <- fit_glm(small, data, family); a <- fit_gam(large, data, family, method = "GCV")
  by_edf <- anova(g, a, test = "Chisq"); by_ref <- anova(fit_gam(small, data, family, method = "GCV"), a, test = "Chisq")
  case(id, c(py_fit("gam", large, data, family = family, method = "GCV"), py("g = bt.glm(`%s`, d, family=`%s`)", small, family)),
       near("bt.anova(g, m, df='edf')['df']", by_edf$Df, 0.01), near("bt.anova(g, m, df='edf')['p_value']", by_edf[[5]], 5e-4),
       near("bt.anova(g, m)['df']", by_ref$Df, 0.02), near("bt.anova(g, m)['p_value']", by_ref[[5]], 1e-3))
}
compare_case("glm/against-gam-aids", "aids", "poisson", "Deaths ~ -1 + Period", "Deaths ~ -1 + s(Period)")
compare_case("glm/against-gam-plasma", "plasma", "binomial", "ESR ~ Fibrinogen + Globulin", "ESR ~ s(Fibrinogen) + s(Globulin)")

## smoothers: scatterplot smoothers and backfitting ---------------------------------------------
loess_case("smoothers/loess", "dist ~ speed", "cars")
loess_case("smoothers/loess-linear", "accel ~ times", "mcycle", 0.2, 1)
loess_case("smoothers/loess-robust", "dist ~ speed", "cars", family = "symmetric")
loess_case("smoothers/loess-wide-span", "dist ~ speed", "cars", 1.5)
loess_case("smoothers/loess-two-predictors", "NOx ~ C + E", "ethanol", 0.5)
loess_case("smoothers/loess-missing-rows", "Ozone ~ Solar.R + Wind + Temp", "airquality", 0.8, 1)
lowess_case("smoothers/lowess", "cars", "speed", "dist")
lowess_case("smoothers/lowess-narrow", "boston", "dis", "nox", 0.1)
lowess_case("smoothers/lowess-few-points", "beetles", "dose", "killed", iter = 0)
ksmooth_case("smoothers/kernel-normal", "cars", "speed", "dist", "normal", 0.5)
ksmooth_case("smoothers/kernel-wide", "mcycle", "times", "accel", "normal", 4)
ksmooth_case("smoothers/kernel-box", "cars", "speed", "dist", "box", 5)
spline_case("smoothers/spline-GCV", "cars", "speed", "dist")
spline_case("smoothers/spline-df", "cars", "speed", "dist", ", df=10", df = 10)
spline_case("smoothers/spline-spar", "wtloss", "Days", "Weight", ", spar=0.7", spar = 0.7)
spline_case("smoothers/spline-lambda", "mcycle", "times", "accel", ", lam=1e-4", lambda = 1e-4)
spline_case("smoothers/spline-leave-one-out", "boston", "dis", "nox", ", method=`LOOCV`", cv = TRUE)
local({
  formula <- "accel ~ s(times, k = 20)"; d <- load_data("mcycle"); m <- fit_gam(formula, "mcycle", method = "NCV")
  case("smoothers/gam-leave-one-out", py_fit("gam", formula, "mcycle", method = "LOOCV"), near("m.edf", sum(m$edf), 0.05),
       near("m.fitted[::12]", fitted(m)[seq(1, nrow(d), 12)], 0.1), near("m.score", mean((residuals(m) / (1 - m$hat))^2), rtol = 1e-4))
})
backfit_case("smoothers/backfit-linear", "nox ~ .", "boston", tolerance = 1e-6)
backfit_case("smoothers/backfit-many-terms", "medv ~ s(crim) + s(zn) + s(indus) + chas + s(nox) + s(rm) + s(dis) + s(rad) + s(tax) + s(ptratio) + s(black) + s(lstat)", "boston", tolerance = 0.03)
backfit_case("smoothers/backfit-df", "mpg ~ s(horsepower, df = 5) + s(weight, df = 3) + s(year)", "auto")
backfit_case("smoothers/backfit-loess", "wage ~ s(year, df = 4) + lo(age, span = 0.7) + education", "wage", tolerance = 0.05)
backfit_case("smoothers/backfit-logistic", "chd ~ dibpat + s(age) + s(sbp)", "wcgs", "binomial")
holdout <- "medv ~ crim + zn + indus + chas + nox + s(rm) + dis + rad + tax + ptratio + black + s(lstat)"
boston <- load_data("boston"); trained <- fit_backfit(holdout, structure(boston[1:400, ], name = "boston"))
case("smoothers/backfit-test-error", c("d = data('boston')", py("m = bt.backfit(`%s`, d.iloc[:400])", holdout)),
     near("np.mean((m.predict(d.iloc[400:]) - d['medv'].iloc[400:]) ** 2)", mean((trained$predict - boston$medv)[-(1:400)]^2), rtol = 0.01),
     near("m.summary().smooths['statistic']", na.omit(trained$anova[["Npar F"]]), rtol = 0.03))

## terms: interactions, random effects, shrinkage, shapes and further families -------------------
gam_case("terms/thin-plate-2d", "depth ~ s(long, lat, k = 60)", "quakes")
gam_case("terms/tensor", "Volume ~ te(Girth, Height, k = 4)", "trees", "gamma", "log")
gam_case("terms/tensor-counts", "stations ~ te(long, lat) + s(mag)", "quakes", "poisson")
gam_case("terms/tensor-interaction", "mpg ~ ti(horsepower) + ti(weight) + ti(horsepower, weight) + s(year)", "auto")
gam_case("terms/tensor-cyclic", 'temp ~ te(month, year, bs = c("cc", "cr"), k = c(8, 4))', "nottem", knots = list(month = c(0.5, 12.5)))
gam_case("terms/tensor-3d", "log(Ozone) ~ te(Solar.R, Wind, Temp, k = 3)", "airquality")
gam_case("terms/tensor-with-main-effect", "y ~ s(x1) + te(x1, x2)", "simulated", close = TRUE)
gam_case("terms/t2", "y ~ t2(x1, x2, k = 6)", "simulated", close = TRUE)
gam_case("terms/by-factor", "uptake ~ Type + Treatment + s(log(conc), by = Type, k = 5)", "co2_uptake")
gam_case("terms/by-factor-shared", "wage ~ jobclass + s(age, by = jobclass, id = 1)", "wage")
gam_case("terms/by-numeric", "y ~ s(x2) + s(x1, by = exposure)", "simulated")
gam_case("terms/random-intercept", 'uptake ~ Type + s(log(conc), k = 5) + s(Plant, bs = "re")', "co2_uptake")
gam_case("terms/random-slope", 'log(weight) ~ Diet + s(Time, k = 6) + s(Chick, bs = "re") + s(Chick, Time, bs = "re")', "chickweight")
gam_case("terms/factor-smooth", 'log(weight) ~ s(Time, k = 6) + s(Time, Chick, bs = "fs", k = 5)', "chickweight", close = TRUE)
gam_case("terms/sum-to-zero", 'log(weight) ~ s(Time, k = 6) + s(Diet, Time, bs = "sz", k = 6)', "chickweight", close = TRUE)
gam_case("terms/cyclic-p-spline", 'temp ~ s(month, bs = "cp", k = 8)', "nottem", knots = list(month = c(0.5, 12.5)))
gam_case("terms/p-spline-order", 'accel ~ s(times, bs = "ps", k = 25, m = c(2, 1))', "mcycle")
gam_case("terms/adaptive", 'accel ~ s(times, bs = "ad", k = 40)', "mcycle", close = TRUE)
gam_case("terms/shrinkage", 'y ~ s(x1, bs = "ts") + s(x2, bs = "cs") + s(x3, bs = "cs") + s(x4, bs = "ts")', "simulated", close = TRUE)
gam_case("terms/select", "y ~ s(x1) + s(x2) + s(x3) + s(x4)", "simulated", select = TRUE, close = TRUE,
         extra = function(m) list(near("m.summary().smooths['edf']['s(x4)']", summary(m)$edf[4], 0.3)))
parameter <- function(...) function(m) list(near(sprintf("[%s]", paste0("m.family.", c(...), collapse = ", ")), m$family$getTheta(TRUE), rtol = 0.01))
gam_case("terms/negative-binomial", "over ~ s(x1) + s(x2) + s(x3)", "simulated", "negative_binomial", extra = parameter("theta"))
gam_case("terms/tweedie", "amount ~ s(x1) + s(x2) + s(x3)", "simulated", "tweedie", close = TRUE, extra = parameter("power"))
local({
  for (fit in list(c("beta", "share", "precision"), c("scaled_t", "heavy", "df", "sigma"))) {
    formula <- paste(fit[2], "~ s(x1) + s(x2) + s(x3)"); m <- fit_gam(formula, "simulated", fit[1]); rows <- 1:12
    do.call(case, c(list(paste0("terms/", fit[1]), py_fit("gam", formula, "simulated", family = fit[1]), near("m.edf", sum(m$edf), 0.3),
      near("m.predict(d.iloc[:12], type='link')", m$linear.predictors[rows], 0.01 * sd(m$linear.predictors))), parameter(fit[-(1:2)])(m)))
  }
})
shape_holds <- function(column, order, sign) holds(py(
  "(%d * np.diff(m.predict(d.iloc[[0] * 400].assign(%s=np.linspace(0.8 * d.%s.min(), 1.2 * d.%s.max(), 400)), type=`link`), %d)).min() > -1e-9",
  sign, column, column, column, order))
simulated <- load_data("simulated"); rival <- scam::scam(rising ~ s(x1, bs = "mpi", k = 15), data = simulated)
case("terms/increasing", py_fit("gam", 'rising ~ s(x1, shape = "increasing", k = 15)', "simulated"), shape_holds("x1", 1, 1),
     holds(py("np.sqrt(np.mean((m.fitted - d[`rising_truth`]) ** 2)) < %.4f", 1.35 * sqrt(mean((fitted(rival) - simulated$rising_truth)^2)))))
case("terms/increasing-logistic", py_fit("gam", 'ESR ~ s(Fibrinogen, shape = "increasing") + s(Globulin)', "plasma", family = "binomial"),
     holds("m.converged"), shape_holds("Fibrinogen", 1, 1), holds("m.deviance < 22.98"))
case("terms/decreasing-convex", py_fit("gam", 'mpg ~ s(weight, shape = c("decreasing", "convex")) + s(year)', "auto"),
     shape_holds("weight", 1, -1), shape_holds("weight", 2, 1), holds("m.summary().r_squared_adj > 0.85"))

## explain: effects and diagnostics --------------------------------------------------------------
auto <- load_data("auto"); mileage <- "mpg ~ s(horsepower) + s(weight) + s(year)"; m <- fit_gam(mileage, "auto"); auto_py <- py_fit("gam", mileage, "auto")
grid <- data.frame(horsepower = median(auto$horsepower), weight = seq(min(auto$weight), max(auto$weight), length.out = 9), year = median(auto$year))
terms <- predict(m, grid, type = "terms", se.fit = TRUE); with_mean <- predict(m, grid, type = "iterms", se.fit = TRUE)
case("explain/partial-effect", auto_py, near("m.partial_effect('s(weight)', n=9)['weight']", grid$weight, 1e-6),
     near("m.partial_effect('s(weight)', n=9)['fit']", terms$fit[, 2], 0.01), near("m.partial_effect('s(weight)', n=9)['se']", with_mean$se.fit[, 2], rtol = 0.01),
     near("m.partial_effect('s(weight)', n=9, with_mean=False)['se']", terms$se.fit[, 2], rtol = 0.01))
case("explain/terms", auto_py, near("m.predict_terms(d.iloc[:5]).T", predict(m, auto[1:5, ], type = "terms"), 0.01))
slope <- (predict(m, transform(grid, weight = weight + 0.01), type = "lpmatrix") - predict(m, transform(grid, weight = weight - 0.01), type = "lpmatrix")) / 0.02
case("explain/derivative", auto_py, near("m.derivative('s(weight)', n=9)['fit']", slope %*% coef(m), 3e-5),
     near("m.derivative('s(weight)', n=9)['se']", sqrt(rowSums((slope %*% vcov(m)) * slope)), rtol = 0.02))
case("explain/smoothness-uncertainty", auto_py, near("m.predict_interval(d.iloc[:8], unconditional=True)['se']", predict(m, auto[1:8, ], se.fit = TRUE, unconditional = TRUE)$se.fit, rtol = 0.05))
case("explain/concurvity", auto_py, near("m.concurvity().loc[['s(horsepower)', 's(weight)', 's(year)'], ['worst', 'observed']]", concurvity(m)[1:2, -1], 0.01))
wcgs <- load_data("wcgs"); heart <- "chd ~ dibpat + s(age) + s(bmi) + s(sbp)"; m <- fit_gam(heart, "wcgs", "binomial")
grid <- data.frame(age = c(40, 55), dibpat = rep(c("A", "B"), each = 2), bmi = median(wcgs$bmi), sbp = median(wcgs$sbp)); p <- predict(m, grid, se.fit = TRUE)
case("explain/risk-curves", c(py_fit("gam", heart, "wcgs", family = "binomial"), "t = m.effect('age', by='dibpat', at={'age': [40, 55]}).sort_values(['dibpat', 'age'])"),
     near("t['fit']", plogis(p$fit), 3e-4), near("t['lower']", plogis(p$fit - qnorm(0.975) * p$se.fit), 3e-4))
m <- fit_gam("ESR ~ s(Fibrinogen) + s(Globulin)", "plasma", "binomial", method = "GCV")
case("explain/basis-check", py_fit("gam", "ESR ~ s(Fibrinogen) + s(Globulin)", "plasma", family = "binomial", method = "GCV"),
     near("m.check().basis['k_index']", k.check(m)[, "k-index"], 0.01), near("m.check().basis['k']", c(9, 9)), near("m.check().rank", 19))
m <- fit_gam("wage ~ jobclass + s(age, by = jobclass)", "wage"); ages <- seq(18, 80, length.out = 7)
rows <- function(level) predict(m, data.frame(age = ages, jobclass = level), type = "lpmatrix"); gap <- rows("2. Information") - rows("1. Industrial")
case("explain/difference", c(py_fit("gam", "wage ~ jobclass + s(age, by = jobclass)", "wage"), "t = m.difference('age', by='jobclass', levels=('2. Information', '1. Industrial'), n=7)"),
     near("t['fit']", gap %*% coef(m), 0.05), near("t['se']", sqrt(rowSums((gap %*% vcov(m)) * gap)), rtol = 0.01))

## distributions: a formula for each parameter, classes and quantiles ------------------------------
tmb_case("distributions/gaussian-ml", c("y ~ poly(x, 3)", "sigma ~ x"), "abdomen", "'gaussian'", gaussian(), function(mu, s, z) list(mu = mu, sigma = s), spread = ~x)
# glmmTMB takes its Hessian by differences, which need the year to be centred.
tmb_case("distributions/gamma-ml", c("mpg ~ log(weight) + I(year - 76)", "scale ~ log(weight)"), "auto", "'gamma', link='log'", Gamma("log"), function(mu, s, z) list(mu = mu, scale = s^2), spread = ~log(weight))
tmb_case("distributions/negative-binomial-ml", c("Days ~ Eth + Age", "theta ~ Eth"), "quine", "'negative_binomial'", glmmTMB::nbinom2(), function(mu, s, z) list(mu = mu, theta = s), spread = ~Eth)
tmb_case("distributions/zero-inflated-poisson", c("art ~ fem + kid5 + ment", "zero ~ ment"), "biochemists", "'zero_inflated_poisson'", poisson(), function(mu, s, z) list(mu = mu, zero = z), zero = ~ment)
tmb_case("distributions/zero-inflated-negative-binomial", c("art ~ fem + kid5 + ment", "zero ~ ment"), "biochemists", "'zero_inflated_negative_binomial'", glmmTMB::nbinom2(), function(mu, s, z) list(mu = mu, theta = s, zero = z), zero = ~ment)
m <- pscl::hurdle(art ~ fem + ment | kid5 + ment, load_data("biochemists"), reltol = 1e-14)
likelihood_case("distributions/hurdle", c("art ~ fem + ment", "presence ~ kid5 + ment"), "biochemists", "'hurdle_poisson'", logLik(m),
                list(mu = predict(m, type = "count"), presence = 1 - predict(m, type = "prob")[, 1]), near("m.predict(d.iloc[:5])", fitted(m)[1:5], rtol = 1e-4))
abdomen <- load_data("abdomen")
m <- gamlss::gamlss(y ~ log(x) + x, ~x, ~x, family = gamlss.dist::BCCGo(), data = abdomen, trace = FALSE, c.crit = 1e-9, n.cyc = 500)
lms <- list(mu = fitted(m), sigma = fitted(m, "sigma"), nu = fitted(m, "nu"))
likelihood_case("distributions/box-cox", c("y ~ log(x) + x", "sigma ~ x", "nu ~ x"), "abdomen", "'box_cox'", logLik(m), lms,
                near("m.predict_quantiles(d.iloc[:4], [0.03, 0.97]).T", sapply(c(0.03, 0.97), function(p) gamlss.dist::qBCCGo(p, lms$mu[1:4], lms$sigma[1:4], lms$nu[1:4])), rtol = 1e-3),
                near("m.z_scores(d.iloc[:4])", residuals(m)[1:4], 5e-3))
normal <- function(eta) list(mu = eta[, 1], sigma = exp(eta[, 2]))
several_case("distributions/gaussian", c('accel ~ s(times, k = 20, bs = "cr")', 'sigma ~ s(times, bs = "cr")'), "mcycle", "'gaussian'", gaulss(b = 0), normal)
several_case("distributions/gaussian-r-names", c("y ~ s(x)", "~ s(x)"), "abdomen", "'gaulss'", gaulss(b = 0), normal)
several_case("distributions/gamma", c("mpg ~ s(weight) + s(year)", "scale ~ s(weight)"), "auto", "'gamma', link='log'", gammals(list("identity", "identity")), function(eta) list(mu = exp(eta[, 1]), scale = exp(eta[, 2])))
several_case("distributions/gev", c("peak ~ s(x)", "sigma ~ s(z)", "xi ~ 1"), "simulated_shapes", "'gev'", gevlss(), function(eta) list(mu = eta[, 1], sigma = exp(eta[, 2]), xi = 1.5 * plogis(eta[, 3]) - 1), 0.02)
several_case("distributions/shash", c("lean ~ s(x)", "sigma ~ s(z)", "skew ~ x", "tail ~ 1"), "simulated_shapes", "'shash'", shash(b = 0, phiPen = 1e-9), function(eta) list(mu = eta[, 1], sigma = exp(eta[, 2]), skew = eta[, 3], tail = exp(eta[, 4])), 0.02)
several_case("distributions/hurdle-curves", c("catch ~ s(x)", "presence ~ s(z)"), "simulated_shapes", "'ziplss'", ziplss(), function(eta) list(mu = exp(eta[, 1]), presence = 1 - exp(-exp(eta[, 2]))))
housing <- load_data("housing"); housing$Sat <- ordered(housing$Sat, c("Low", "Medium", "High")); rows <- spaced(housing)
satisfaction <- 'ordered(Sat, levels = c("Low", "Medium", "High")) ~ Infl + Type + Cont'
for (link in c("logit", "probit")) {
  m <- polr(Sat ~ Infl + Type + Cont, housing, Freq, Hess = TRUE, method = sub("logit", "logistic", link), control = list(reltol = 1e-15))
  classes_case(paste0("distributions/ordinal-", link), py_fit("glm", satisfaction, "housing", family = "ordinal", link = link, frequencies = "Freq"), rows, predict(m, housing[rows, ], "probs"), 1e-5,
               near("m.aic", AIC(m), 1e-4), near(py("m.summary().coefficients.loc[%s, [`estimate`, `std_error`]].T", py_list(names(coef(m)))), summary(m)$coefficients[1:6, 1:2], 1e-4))
}
m <- nnet::multinom(Sat ~ Infl + Type + Cont, housing, Freq, trace = FALSE, reltol = 1e-15, maxit = 999)
classes_case("distributions/multinomial-ml", py_fit("glm", satisfaction, "housing", family = "multinomial", frequencies = "Freq"), rows, predict(m, housing[rows, ], "probs"), 1e-5, near("m.aic", AIC(m), 1e-4))
shapes <- load_data("simulated_shapes"); rows <- spaced(shapes)
m <- gam(list(kind ~ s(x) + s(z), ~ s(x) + s(z)), multinom(2), shapes)
classes_case("distributions/multinomial", py_fit("gam", "kind ~ s(x) + s(z)", "simulated_shapes", family = "multinomial"), rows, predict(m, shapes[rows, ], "response"), 2e-3, near("m.edf", sum(m$edf), 0.1))
m <- gam(grade ~ s(x) + s(z), ocat(R = 4), shapes)
classes_case("distributions/ordinal", py_fit("gam", "grade ~ s(x) + s(z)", "simulated_shapes", family = "ordinal"), rows, predict(m, shapes[rows, ], "response"), 5e-3, near("m.summary().smooths['edf']", summary(m)$s.table[, 1], 0.1))
quantile_case("distributions/quantile-upper", "y ~ s(x)", "abdomen", 0.9)
quantile_case("distributions/quantile-lower", "lean ~ s(x) + s(z)", "simulated_shapes", 0.2)

write_cases("cases.json")
