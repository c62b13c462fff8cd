# Times one R tool on one job: Rscript worker.R FOLDER TOOL THREADS writes FOLDER/result.json.
args <- commandArgs(TRUE)
folder <- args[1]; tool <- args[2]; threads <- as.integer(args[3])
finish <- function(result) {
  jsonlite::write_json(result, file.path(folder, "result.json"), auto_unbox = TRUE, digits = NA)
  quit()
}
package <- switch(tool, lmer = "lme4", coxph = , coxph.fit = "survival", cox.ph = , bam = , gam = , "gam-efs" = "mgcv", qgam = "qgam", "gam::gam" = "gam", stepAIC = "MASS", "stats")
if (!suppressWarnings(suppressMessages(require(package, character.only = TRUE)))) finish(list(problem = "missing"))

job <- jsonlite::fromJSON(file.path(folder, "job.json"))
work <- job$workload
frame <- as.data.frame(sapply(job$columns, simplify = FALSE, function(name) {
  path <- file.path(folder, paste0(name, ".f64"))
  values <- readBin(path, "double", file.size(path) / 8)
  levels <- job$levels[[name]]
  if (is.null(levels)) values else factor(levels[values + 1], levels)
}))

nb <- job$neighbours
# mgcv is handed the lags as matrices, made outside the timing. The first days have no past.
if (work$lags) {
  frame$H <- embed(c(rep(NA, work$lags - 1), frame$heat), work$lags)
  frame$L <- col(frame$H) - 1
  job$formula <- sub("dlag\\(.*time = day", "te(H, L", job$formula)
}
formula <- as.formula(job$formula)
if (length(job$further)) formula <- c(formula, lapply(job$further, as.formula))
family <- function() switch(work$family, negative_binomial = nb(), tweedie = tw(),
                            multinomial = multinom(3), ordinal = ocat(R = 5), get(work$family)())
fit <- switch(tool,
  bam = function(d) bam(formula, family(), d, discrete = TRUE, rho = work$rho, nthreads = threads),
  gam = function(d) gam(formula, family(), d, method = "REML"),
  "gam-efs" = function(d) gam(formula, family(), d, optimizer = "efs"),
  qgam = function(d) qgam(formula, d, job$quantile, discrete = TRUE, control = list(progress = FALSE)),
  "gam::gam" = function(d) gam(formula, family(), d),
  cox.ph = function(d) gam(update(formula, y ~ .), cox.ph(), d, weights = event, optimizer = "efs"),
  coxph = function(d) coxph(formula, d),
  coxph.fit = function(d) coxph.fit(numbers, lifetimes, NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, resid = FALSE),
  lmer = function(d) lmer(formula, d, control = lmerControl(calc.derivs = FALSE)),
  glm = function(d) glm(formula, family(), d),
  stepAIC = function(d) stepAIC(glm(formula, family(), d), ~ .^2, trace = 0),
  loess = function(d) loess(formula, d, span = job$span, statistics = if (work$task == "fit") "none" else "approximate"),
  lowess = function(d) lowess(d$x0, d$y),
  smooth.spline = function(d) smooth.spline(d$x0, d$y, keep.data = FALSE))
# coxph.fit is handed its matrices, made outside the timing.
if (tool == "coxph.fit") {
  numbers <- as.matrix(frame[work$linear])
  lifetimes <- Surv(frame$y, frame$event)
}
predicted <- switch(tool,
  cox.ph = , coxph = function(m, d) scale(predict(m, d), scale = FALSE),
  coxph.fit = function(m, d) scale(as.matrix(d[work$linear]) %*% m$coefficients, scale = FALSE),
  bam = function(m, d, ...) predict(m, d, type = "response", n.threads = threads, ...),
  loess = function(m, d, se.fit = FALSE) predict(m, d, se = se.fit),
  lowess = function(m, d) approx(m$x, m$y, d$x0, ties = "ordered")$y,
  smooth.spline = function(m, d) predict(m, d$x0)$y,
  function(m, d, ...) predict(m, d, type = "response", ...))

# stepAIC refits by name, so the data is also visible as `d` where the formula was made.
d <- if (work$rows < nrow(frame)) head(frame, work$rows) else frame
fixed <- if (!startsWith(work$task, "fit")) fit(head(frame, job$training_rows))
call <- function(refits = job$refits) {
  m <- if (is.null(fixed)) fit(d) else fixed
  switch(work$task,
    predict = predicted(m, d),
    interval = , "fit+interval" = predicted(m, d, se.fit = TRUE),
    bootstrap = for (refit in seq_len(refits)) fit(d[sample(nrow(d), replace = TRUE), ]))
  m
}

set.seed(1)
# Where there is a column for each parameter or class, the first is compared.
probe <- head(frame, job$probe_rows)
now <- function() as.numeric(Sys.time())
first <- system.time(model <- call(refits = 5))[["elapsed"]]
answer <- as.numeric(as.matrix(predicted(model, probe[complete.cases(probe), , drop = FALSE]))[, 1])
rm(model)
long <- work$task == "fit" && first > job$long_seconds
times <- if (long) first else numeric()
began <- now()
while (!long && (start <- now()) < began + job$repeat_seconds[1 + (length(times) < job$fewest_timings)]) {
  call()
  times <- c(times, now() - start)
}
version <- if (package == "stats") paste("R", getRversion()) else paste(package, packageDescription(package)$Version)
finish(list(seconds = median(times), answer = answer, version = version))
