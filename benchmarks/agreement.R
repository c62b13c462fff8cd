# Fits random models with mgcv: Rscript agreement.R STEM... reads STEM.model.json and writes STEM.fit.json.
suppressMessages(library(mgcv))
invisible(Sys.setlocale("LC_COLLATE", "C"))

# A ridge fit to pure noise at known smoothing parameters. It depends on every penalty, so another
# implementation can find from it how its own penalties are scaled against mgcv's.
calibration <- function(m, noise) {
  X <- model.matrix(m)
  gram <- penalised <- crossprod(X)
  sp <- numeric()
  for (smooth in m$smooth) for (S in smooth$S) {
    own <- smooth$first.para:smooth$last.para
    sp <- c(sp, median(diag(gram)[own]) / mean(diag(S)))
    penalised[own, own] <- penalised[own, own] + tail(sp, 1) * S
  }
  unit <- 1 / sqrt(diag(penalised))
  coef <- unit * solve(penalised * outer(unit, unit), unit * crossprod(X, noise), tol = 0)
  list(sp = I(sp), fitted = drop(X %*% coef))
}

fit <- function(model) {
  d <- as.data.frame(model$frame, stringsAsFactors = TRUE)
  make <- switch(model$family, gamma = Gamma, inverse_gaussian = inverse.gaussian, negative_binomial = nb,
                 get(model$family))
  m <- gam(as.formula(model$formula), do.call(make, list(link = model$link)), d, weights = w,
           method = if (model$method == "GCV") "GCV.Cp" else model$method,
           control = gam.control(epsilon = 1e-9, newton = list(conv.tol = 1e-7)))
  list(edf = sum(m$edf), eta = as.numeric(m$linear.predictors), sp = I(unname(m$sp)),
       score = unname(m$gcv.ubre), calibration = calibration(m, d$noise))
}

for (stem in commandArgs(TRUE)) {
  model <- jsonlite::fromJSON(paste0(stem, ".model.json"))
  result <- tryCatch(suppressWarnings(fit(model)), error = function(e) list(error = conditionMessage(e)))
  jsonlite::write_json(result, paste0(stem, ".part"), auto_unbox = TRUE, digits = NA)
  file.rename(paste0(stem, ".part"), paste0(stem, ".fit.json"))
}
