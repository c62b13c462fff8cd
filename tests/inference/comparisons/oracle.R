# Writes oracle.json. Run from the repository's root: Rscript tests/comparing/oracle.R
suppressMessages({ library(splines); library(MASS); library(mgcv); library(sandwich) })
invisible(Sys.setlocale("LC_COLLATE", "C"))
load_data <- function(name) read.csv(file.path("src/batten/datasets/csv", paste0(name, ".csv")), stringsAsFactors = TRUE)
spec <- function(fitter, data, formula, ...) list(fitter = fitter, data = data, formula = formula, options = list(...))
fit <- function(s, formula = s$formula) {
  d <<- load_data(s$data)
  o <- s$options
  args <- list(as.formula(formula, globalenv()), data = quote(d))
  if (!is.null(o$weights)) args$weights <- as.name(o$weights)
  if (s$fitter == "lm") return(do.call("lm", args))
  if (s$fitter == "glm") args$control <- glm.control(1e-12, 200)
  if (identical(o$family, "negative_binomial")) return(do.call("glm.nb", args))
  args$family <- do.call(if (is.null(o$family)) "gaussian" else o$family, as.list(o$link))
  if (s$fitter == "gam") args$method <- "REML"
  do.call(s$fitter, args)
}
table <- function(x, ...) {
  x <- as.data.frame(x)
  columns <- Filter(function(name) name %in% names(x), list(...))
  list(index = I(rownames(x)), columns = lapply(columns, function(name) I(x[[name]])))
}
single <- function(x) table(x, df = "Df", deviance = "Deviance", deviance = "RSS", aic = "AIC", statistic = "LRT",
  statistic = "F value", statistic = "F Value", p_value = "Pr(Chi)", p_value = "Pr(F)")
deviances <- function(x) table(x, df = "Df", sum_sq = "Sum Sq", deviance = "Deviance", deviance = "Sum of Sq",
  resid_df = "Resid. Df", resid_deviance = "Resid. Dev", statistic = "F", statistic = "F value",
  p_value = "Pr(>Chi)", p_value = "Pr(>F)")
test <- function(m) if (grepl("^(binomial|poisson|Negative)", family(m)$family)) "Chisq" else "F"

linear_case <- function(s, upper, cluster = NULL) {
  m <- fit(s); scope <- as.formula(upper); rows <- unique(round(seq(1, nobs(m), length.out = 6)))
  nb <- inherits(m, "negbin"); quasi <- is.na(AIC(m))
  path <- function(k) {
    found <- stepAIC(m, scope, trace = 0, k = k)$anova
    list(step = I(as.character(found$Step)), aic = I(found$AIC), resid_df = I(found[["Resid. Df"]]))
  }
  se <- function(v) I(unname(sqrt(diag(v))))
  list(spec = s, upper = upper, cluster = cluster,
    anova = deviances(if (s$fitter == "lm" || nb) anova(m) else anova(m, test = test(m))),
    drop1 = single(dropterm(m, test = test(m))), add1 = single(addterm(m, scope, test = test(m))),
    aic = if (!quasi) path(2), bic = if (!quasi) path(log(nobs(m))),
    confint = unname(if (s$fitter == "lm") confint(m, level = 0.9) else confint(profile(m, del = 0.1, maxsteps = 60), level = 0.9)),
    rows = I(as.integer(names(hatvalues(m))[rows]) - 1),
    influence = unname(cbind(hatvalues(m), cooks.distance(m), rstudent(m))[rows, ]),
    robust = sapply(paste0("HC", 0:3), function(type) se(vcovHC(m, type)), simplify = FALSE),
    clustered = if (!is.null(cluster)) sapply(paste0("HC", 0:1), simplify = FALSE, function(type) se(vcovCL(m, d[[cluster]], type))),
    vif = I(unname(as.matrix(car::vif(m))[, 1])))
}
linear <- suppressMessages(suppressWarnings(list(
  lm = linear_case(spec("lm", "auto", "log(mpg) ~ poly(weight, 2) + year + factor(origin) + acceleration"), "~ .^2 + horsepower", "cylinders"),
  weighted = linear_case(spec("lm", "simulated", "y ~ x1 + x2 + x4 + g", weights = "w"), "~ .^3 + I(x2^2)", "count"),
  gaussian = linear_case(spec("glm", "warpbreaks", "breaks ~ wool + tension"), "~ .^2"),
  logit = linear_case(spec("glm", "wcgs", "chd ~ age + sbp + bmi + dibpat", family = "binomial"), "~ .^2 + cigs", "age"),
  cloglog = linear_case(spec("glm", "budworm", "cbind(numdead, numalive) ~ sex + ldose", family = "binomial", link = "cloglog"), "~ .^2 + I(ldose^2)"),
  poisson = linear_case(spec("glm", "insurance", "Claims ~ factor(District) + Group + Age + offset(log(Holders))", family = "poisson"), "~ .^2", "Age"),
  counts = linear_case(spec("glm", "quine", "Days ~ Eth + Sex + Lrn + Age", family = "poisson"), "~ .^3"),
  quasi = linear_case(spec("glm", "quine", "Days ~ Eth + Sex * Age", family = "quasipoisson"), "~ .^2 + Lrn"),
  gamma = linear_case(spec("glm", "auto", "mpg ~ weight + year + acceleration + factor(origin)", family = "Gamma"), "~ .^2"),
  gamma_log = linear_case(spec("glm", "simulated", "positive ~ x1 + x3 + x4 + g", family = "Gamma", link = "log"), "~ .^2 + x2"),
  negative_binomial = linear_case(spec("glm", "quine", "Days ~ Eth + Sex + Age + Lrn", family = "negative_binomial"), "~ .^2"))))

nested_case <- function(s, ...) {
  models <- lapply(c(s$formula, ...), function(formula) fit(s, formula))
  found <- do.call(anova, c(models, test = test(models[[1]])))
  list(spec = s, others = I(c(...)), anova = if (inherits(models[[1]], "negbin"))
    table(found, df = "   df", statistic = "LR stat.", p_value = "Pr(Chi)") else deviances(found))
}
nested <- list(
  lm = nested_case(spec("lm", "trees", "Volume ~ Girth"), "Volume ~ Girth * Height", "Volume ~ Girth + Height"),
  gamma = nested_case(spec("glm", "trees", "Volume ~ Girth", family = "Gamma", link = "log"), "Volume ~ poly(Girth, 2) + Height"),
  negative_binomial = nested_case(spec("glm", "quine", "Days ~ Eth", family = "negative_binomial"), "Days ~ Eth * Age"),
  gam = nested_case(spec("gam", "auto", "mpg ~ s(weight) + year"), "mpg ~ s(weight) + s(year)"),
  binomial_gam = nested_case(spec("gam", "wcgs", "chd ~ age + sbp", family = "binomial"), "chd ~ age + s(sbp) + s(bmi)"))

terms_case <- function(s) list(spec = s, anova = table(anova(fit(s))$pTerms.table, df = "df", statistic = "F", statistic = "Chi.sq", p_value = "p-value"))
terms <- list(gaussian = terms_case(spec("gam", "auto", "mpg ~ factor(origin) + poly(acceleration, 2) + s(weight)")),
  poisson = terms_case(spec("gam", "simulated", "count ~ g + x4 + s(x1)", family = "poisson")))

writeLines(jsonlite::toJSON(list(linear = linear, nested = nested, terms = terms), auto_unbox = TRUE, digits = I(9),
  na = "null", null = "null"), "tests/comparing/oracle.json")
