# Fits random mixed models with lme4: Rscript mixed.R STEM..., as for agreement.R.
suppressMessages(library(lme4))

fit <- function(model) {
  d <- as.data.frame(model$frame, stringsAsFactors = TRUE)
  formula <- as.formula(model$formula)
  # With nAGQ = 0 the fixed effects are at the joint mode, as they are in batten's ML.
  m <- if (model$family == "gaussian") lmer(formula, d, REML = model$method == "REML")
       else glmer(formula, d, model$family, nAGQ = 0)
  list(score = -as.numeric(logLik(m)), singular = isSingular(m))
}

for (stem in commandArgs(TRUE)) {
  model <- jsonlite::fromJSON(paste0(stem, ".model.json"))
  result <- tryCatch(suppressMessages(suppressWarnings(fit(model))),
                     error = function(e) list(error = conditionMessage(e)))
  jsonlite::write_json(result, paste0(stem, ".part"), auto_unbox = TRUE, digits = NA)
  file.rename(paste0(stem, ".part"), paste0(stem, ".fit.json"))
}
