# Fits random models of several parameters with mgcv: Rscript distributions.R STEM..., as for agreement.R.
suppressMessages(library(mgcv))
invisible(Sys.setlocale("LC_COLLATE", "C"))

fit <- function(model) {
  d <- as.data.frame(model$frame, stringsAsFactors = TRUE)
  # The floors and ridges of mgcv's defaults depend on the response's unit, and batten has none.
  family <- switch(model$family, gaulss = gaulss(b = 0), gammals = gammals(list("identity", "identity")),
                   gumbls = gumbls(list("identity", "identity")), shash = shash(b = 0, phiPen = 1e-9),
                   multinom = multinom(2), ocat = ocat(R = 4), get(model$family)())
  formula <- lapply(model$formula, as.formula)
  if (model$family == "ocat") {
    d$y <- d$y + 1
    formula <- formula[[1]]
  }
  m <- gam(formula, family, d, method = "REML")
  list(eta = as.matrix(m$linear.predictors)[, 1], score = unname(m$gcv.ubre))
}

for (stem in commandArgs(TRUE)) {
  model <- jsonlite::fromJSON(paste0(stem, ".model.json"))
  result <- tryCatch(suppressWarnings(fit(model)), error = function(e) list(error = conditionMessage(e)))
  jsonlite::write_json(result, paste0(stem, ".part"), auto_unbox = TRUE, digits = NA)
  file.rename(paste0(stem, ".part"), paste0(stem, ".fit.json"))
}
