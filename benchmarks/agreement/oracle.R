# Fits random models with mgcv or lme4: Rscript oracle.R STEM... reads STEM.model.json and writes STEM.fit.json.
suppressMessages(library(mgcv))
invisible(Sys.setlocale("LC_COLLATE", "C"))

# A ridge fit to pure noise at known smoothing parameters. It depends on every penalty, so another
# implementation can find from it how its own penalties are scaled against mgcv's.
calibration <- function(formula, d) {
  setup <- gam(formula, data = d, fit = FALSE)
  X <- setup$X
  gram <- penalised <- crossprod(X)
  sp <- numeric()
  for (smooth in setup$smooth) for (S in smooth$S) {
    own <- smooth$first.para:smooth$last.para
    sp <- c(sp, median(diag(gram)[own]) / mean(diag(S)))
    penalised[own, own] <- penalised[own, own] + tail(sp, 1) * S
  }
  unit <- 1 / sqrt(diag(penalised))
  coef <- unit * solve(penalised * outer(unit, unit), unit * crossprod(X, d$noise), tol = 0)
  list(sp = I(sp), fitted = drop(X %*% coef))
}

# The floors and ridges of mgcv's defaults depend on the response's unit, and batten has none.
family_of <- function(model) switch(model$family,
  gaulss = gaulss(b = 0), shash = shash(b = 0, phiPen = 1e-9), gammals = gammals(list("identity", "identity")),
  gumbls = gumbls(list("identity", "identity")), multinom = multinom(2), ocat = ocat(R = 4), cox = cox.ph(),
  lognormal = cnorm(), beta = betar(), tweedie = tw(), scaled_t = scat(), negative_binomial = nb(),
  gamma = Gamma(model$link), inverse_gaussian = inverse.gaussian(model$link),
  do.call(model$family, as.list(c(link = model$link))))

# mgcv's way to say that a response is censored, or is a class.
with_response <- function(model, d) {
  if (model$family == "ocat") d$y <- d$y + 1
  if (model$family == "cox") d$w <- d$event
  if (!is.null(d$low)) {
    d$y <- cbind(ifelse(is.na(d$low), d$high, d$low), d$high)
    if (model$family == "lognormal") d$y <- log(d$y)
    d$y[is.na(d$low), 2] <- -Inf
    d$y[is.na(d$high), 2] <- Inf
  }
  d
}

autoregressive <- function(formula, d) {
  at <- function(rho) bam(formula, data = d, rho = rho, AR.start = time == 0)
  at(optimize(function(rho) at(rho)$gcv.ubre, c(-0.99, 0.999), tol = 1e-3)$minimum)
}

additive <- function(model, d) {
  d <- with_response(model, d)
  known <- list2env(lapply(model$env, function(nb) lapply(nb, match, names(nb))))
  formula <- function(left, right) as.formula(paste(left, "~", right), known)
  left <- if (startsWith(model$response, "Surv")) "y" else model$response
  formulas <- c(formula(left, model$predictors[1]), lapply(model$predictors[-1], formula, left = ""))
  m <- if (model$serial) autoregressive(formulas[[1]], d) else gam(
    if (length(formulas) > 1) formulas else formulas[[1]], if (is.null(d$low)) family_of(model) else cnorm(), d,
    weights = w, method = if (model$method == "GCV") "GCV.Cp" else model$method,
    control = gam.control(epsilon = 1e-9, newton = list(conv.tol = 1e-7)))
  smooth <- unlist(lapply(m$smooth, function(each) each$first.para:each$last.para))
  list(edf = sum(m$edf[smooth]), eta = as.matrix(m$linear.predictors)[, 1], sp = I(unname(m$sp)),
       score = unname(m$gcv.ubre), aic = AIC(m),
       calibrations = lapply(model$predictors, function(terms) calibration(formula("noise", terms), d)))
}

mixed <- function(model, d) {
  formula <- as.formula(paste("y ~", model$predictors))
  # With nAGQ = 0 the fixed effects are at the joint mode, as they are in batten's ML.
  m <- if (model$family == "gaussian") lme4::lmer(formula, d, REML = model$method == "REML")
       else lme4::glmer(formula, d, model$family, nAGQ = 0)
  list(score = -as.numeric(logLik(m)))
}

fit <- function(model) {
  # On hostile data a few fits would take minutes.
  setTimeLimit(cpu = 10)
  on.exit(setTimeLimit())
  d <- as.data.frame(model$frame, stringsAsFactors = TRUE)
  for (name in names(model$matrices)) d[[name]] <- model$matrices[[name]]
  if (grepl("|", model$predictors[1], fixed = TRUE)) mixed(model, d) else additive(model, d)
}

for (stem in commandArgs(TRUE)) {
  model <- jsonlite::fromJSON(paste0(stem, ".model.json"))
  result <- tryCatch(suppressMessages(suppressWarnings(fit(model))),
                     error = function(e) list(error = conditionMessage(e)))
  jsonlite::write_json(result, paste0(stem, ".part"), auto_unbox = TRUE, digits = NA)
  file.rename(paste0(stem, ".part"), paste0(stem, ".fit.json"))
}
