# Writes oracle.json from R's survival and mgcv packages: Rscript oracle.R, in this folder.
library(survival)
set.seed(1)
n <- 160
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                site = sample(c("north", "south"), n, TRUE), w = sample(1:4, n, TRUE) / 2, id = rep(1:40, 4))
life <- ceiling(12 * rexp(n) * exp(-0.5 * d$x - sin(4 * d$z) - 0.4 * (d$g == "b")))
limit <- ceiling(runif(n, 0, 25))
d$time <- pmin(life, limit); d$event <- as.integer(life <= limit)
d$start <- floor(d$time * runif(n) * (runif(n) < 0.6))
d$low <- ifelse(d$time <= 2 & d$event == 1, NA, d$time - d$event * (d$time %% 2) / 2)
d$high <- ifelse(d$event == 1, d$time, NA)

cox <- function(formula, ties, weighted) {
  arguments <- list(as.formula(formula), d, ties = ties, eps = 1e-11, toler.chol = 1e-13, model = TRUE, robust = FALSE)
  if (weighted) arguments$weights <- d$w
  m <- do.call(coxph, arguments)
  clustered <- do.call(coxph, c(arguments[names(arguments) != "robust"], list(cluster = d$id)))
  curves <- summary(survfit(m, d[1:3, ], conf.type = "log-log"), times = c(2, 5, 9), extend = TRUE)
  list(formula = formula, ties = ties, weighted = weighted, names = names(coef(m)), coef = coef(m), vcov = vcov(m),
       loglik = m$loglik, bic = BIC(m), concordance = m$concordance[["concordance"]], robust = vcov(clustered),
       martingale = residuals(m), deviance = residuals(m, "deviance", weighted = FALSE),
       schoenfeld = residuals(m, "schoenfeld", weighted = FALSE), zph = cox.zph(m)$table,
       survival = c(curves$surv), se = c(curves$std.err), lower = c(curves$lower))
}
censored <- function(formula, family) {
  m <- survreg(as.formula(formula), d, weights = w, dist = family, control = survreg.control(rel.tolerance = 1e-13))
  list(formula = formula, family = family, coef = c(coef(m), log(m$scale)), vcov = vcov(m), loglik = m$loglik[2])
}
smooth <- mgcv::gam(time ~ x + s(z, bs = "cr"), mgcv::cox.ph(), d, weights = event)
by_site <- survreg(Surv(time, event) ~ x + strata(site), d)

formulas <- c("Surv(time, event) ~ x + g", "Surv(time, event) ~ x + g + strata(site)",
              "Surv(start, time, event) ~ x + z + strata(site)")
grid <- expand.grid(formula = formulas, ties = c("efron", "breslow"), weighted = c(FALSE, TRUE), stringsAsFactors = FALSE)
kinds <- expand.grid(formula = c("Surv(time, event) ~ x + g", 'Surv(time, event, type = "left") ~ x + g',
                                 'Surv(low, high, type = "interval2") ~ x + g'),
                     family = c("weibull", "lognormal", "gaussian"), stringsAsFactors = FALSE)
jsonlite::write_json(list(
  data = d, cox = unname(Map(cox, grid$formula, grid$ties, grid$weighted)),
  censored = unname(Map(censored, kinds$formula, kinds$family)),
  anova = anova(coxph(Surv(time, event) ~ x + g + strata(site) + z, d))$Chisq[-1],
  smooth = list(edf = sum(smooth$edf), eta = c(predict(smooth))),
  by_site = list(loglik = by_site$loglik[2], sigma = by_site$scale)
), "oracle.json", dataframe = "columns", auto_unbox = TRUE, digits = I(9), na = "null")
