# Writes results_oracle.json. Run it from the root of the repository: Rscript tests/inference/results_oracle.R
suppressMessages({ library(mgcv); library(MASS) })
invisible(Sys.setlocale("LC_COLLATE", "C"))
load_data <- function(name) read.csv(sprintf("src/batten/datasets/csv/%s.csv", name), stringsAsFactors = TRUE, na.strings = "")
families <- list(gaussian = gaussian, binomial = binomial, poisson = poisson, gamma = Gamma, quasipoisson = quasipoisson,
                 inverse_gaussian = inverse.gaussian, negative_binomial = nb, tweedie = tw, scaled_t = scat)

case <- function(fitter, formula, data, ...) {
  options <- list(...); d <- load_data(data); arguments <- list(as.formula(formula), data = d)
  if (!is.null(options$family)) arguments$family <- do.call(families[[options$family]], as.list(options$link))
  if (!is.null(options$weights)) arguments$weights <- d[[options$weights]]
  if (fitter == "glm") arguments$control <- glm.control(1e-13, 200)
  if (fitter == "gam") arguments <- c(arguments, list(
    method = if (is.null(options$method)) "REML" else sub("GCV", "GCV.Cp", options$method),
    select = isTRUE(options$select), control = gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))))
  m <- suppressWarnings(do.call(fitter, arguments)); s <- summary(m)
  rows <- as.integer(rownames(m$model))[c(1, 9, 25)]; new <- d[rows, ]
  want <- list(loglik = as.numeric(logLik(m)), aic_df = attr(logLik(m), "df"), missing = length(m$na.action),
               terms = suppressWarnings(predict(m, new, type = "terms")))
  if (fitter == "gam") {
    want <- c(want, list(coefficients = s$p.table, smooths = s$s.table, r_squared_adj = s$r.sq, deviance_explained = s$dev.expl))
    if (arguments$method != "GCV.Cp") {
      want$unconditional <- as.numeric(predict(m, new, se.fit = TRUE, unconditional = TRUE)$se.fit)
      if (grepl('"re"', formula)) {
        capture.output(components <- gam.vcomp(m))
        want$components <- if (is.list(components)) components$vc else components
      }
    }
  } else want <- c(want, list(coefficients = s$coefficients, bic = BIC(m)))
  if (fitter == "lm") want <- c(want, list(r_squared = s$r.squared, r_squared_adj = s$adj.r.squared,
    confidence = predict(m, new, interval = "confidence", level = 0.9),
    prediction = predict(m, new, interval = "prediction", level = 0.9, weights = if (is.null(options$weights)) 1 else new[[options$weights]])))
  list(fitter = fitter, formula = formula, data = data, options = if (length(options)) options, rows = rows - 1, want = want)
}

cases <- list(
  case("lm", "Ozone ~ Temp + I(Temp^2) + Wind * factor(Month)", "airquality"),
  case("lm", "Volume ~ 0 + Girth + Height", "trees", weights = "Height"),
  case("glm", "cbind(Claims, Holders - Claims) ~ Age + Group", "insurance", family = "binomial"),
  case("glm", "Claims ~ Age + offset(log(Holders))", "insurance", family = "poisson"),
  case("glm", "Volume ~ log(Girth)", "trees", family = "gamma", link = "log", weights = "Height"),
  case("glm", "Volume ~ log(Girth)", "trees", family = "inverse_gaussian", link = "log"),
  case("glm", "Days ~ Eth + Age", "quine", family = "quasipoisson"),
  case("gam", "Ozone ~ s(Wind) + s(Temp) + s(Solar.R)", "airquality"),
  case("gam", "Ozone ~ s(Wind) + s(Temp) + s(Day)", "airquality", method = "ML", weights = "Month"),
  case("gam", "Ozone ~ s(Wind) + s(Temp) + s(Day)", "airquality", select = TRUE),
  case("gam", "Ozone ~ s(Wind) + s(Day)", "airquality", family = "gamma", link = "log"),
  case("gam", "Ozone ~ s(Wind) + s(Day)", "airquality", family = "gamma", link = "log", method = "GCV"),
  case("gam", "Ozone ~ s(Wind) + s(Day)", "airquality", family = "gamma", link = "log", weights = "Month"),
  case("gam", "Volume ~ s(Girth) + s(Height)", "trees", family = "inverse_gaussian", link = "log"),
  case("gam", "Ozone ~ s(Wind) + s(Day)", "airquality", family = "negative_binomial"),
  case("gam", "Ozone ~ s(Wind) + s(Day)", "airquality", family = "tweedie"),
  case("gam", "Ozone ~ s(Wind) + s(Day)", "airquality", family = "scaled_t"),
  case("gam", 'NOx ~ s(E, bs = "cr") + s(C, k = 4, fx = TRUE)', "ethanol"),
  case("gam", 'mpg ~ te(weight, horsepower) + s(acceleration, bs = "cr")', "auto"),
  case("gam", 'temp ~ te(month, year, bs = c("ps", "cr"), k = c(8, 4))', "nottem"),
  case("gam", 'mpg ~ te(acceleration, weight, year, k = 4)', "auto"),
  case("gam", 'mpg ~ s(horsepower, bs = "cr", k = 30)', "auto"),
  case("gam", 'wage ~ jobclass + s(age, by = jobclass, bs = "cr")', "wage"),
  case("gam", 'accel ~ s(times, bs = "ad", k = 30)', "mcycle"),
  case("gam", 'stations ~ s(mag, bs = "ps") + s(depth, bs = "cr")', "quakes", family = "poisson"),
  case("gam", 'uptake ~ Type * Treatment + s(conc, k = 5) + s(Plant, bs = "re")', "co2_uptake"),
  case("gam", 'Days ~ Sex + s(Age, Eth, bs = "re")', "quine", family = "negative_binomial"),
  case("gam", 'weight ~ s(Time, k = 5) + s(Chick, bs = "re") + s(Chick, Time, bs = "re")', "chickweight"))
writeLines(c("[", paste(vapply(cases, jsonlite::toJSON, "", auto_unbox = TRUE, digits = I(8), na = "null", null = "null"), collapse = ",\n"), "]"),
           "tests/inference/results_oracle.json")
