# Writes lme4.json from lme4 and glmmTMB: run `Rscript lme4.R` in this folder.
suppressMessages({library(lme4); library(glmmTMB)})
data <- function(name) read.csv(sprintf("../../../src/batten/datasets/csv/%s.csv", name), stringsAsFactors = TRUE)
tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")

case <- function(name, formula, method = "REML", family = "gaussian") {
  d <- data(name)
  if (name == "chickweight") d$Day <- paste0("t", d$Time)
  if (family == "gaussian") {
    m <- lmer(as.formula(formula), d, REML = method == "REML", control = tight)
    covariances <- VarCorr(m); effects <- ranef(m); table <- coef(summary(m))
  } else {
    m <- glmmTMB(as.formula(formula), d, get(family), REML = TRUE)
    covariances <- VarCorr(m)$cond; effects <- ranef(m)$cond; table <- coef(summary(m))$cond
  }
  list(data = name, formula = formula, method = method, family = family, score = -as.numeric(logLik(m)),
       estimate = I(unname(table[, 1])), std_error = I(unname(table[, 2])),
       variances = I(unname(unlist(lapply(covariances, diag)))),
       covariance = I(c(covariances[[1]])), group = names(effects)[1],
       levels = rownames(effects[[1]]), effects = unname(as.matrix(effects[[1]])))
}

cases <- list(
  case("chickweight", "weight ~ Time * Diet + (Time | Chick)"),
  case("chickweight", "weight ~ Time * Diet + (Time | Chick)", "ML"),
  case("chickweight", "weight ~ Time + (Time || Chick)"),
  case("chickweight", "weight ~ Time + (poly(Time, 2) | Chick)"),
  case("chickweight", "log(weight) ~ Time + (Time | Diet/Chick)"),
  case("chickweight", "weight ~ Diet + (Time | Chick) + (1 | Day)"),
  case("co2_uptake", "uptake ~ log(conc) + (1 | Type:Treatment)"),
  case("co2_uptake", "uptake ~ log(conc) + Type + (log(conc) | Plant)"),
  case("quine", "log1p(Days) ~ Sex + (0 + Eth | Age)"),
  case("chickweight", "weight ~ Time + (Time | Chick)", family = "poisson"))
jsonlite::write_json(cases, "lme4.json", auto_unbox = TRUE, digits = 9)
