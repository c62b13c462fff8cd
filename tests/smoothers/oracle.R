# Writes oracle.json. Run from the repository's root: Rscript tests/smoothers/oracle.R
load_data <- function(name) read.csv(file.path("src/batten/datasets/csv", paste0(name, ".csv")))
some_rows <- function(d) unique(round(seq(1, nrow(d), length.out = 8)))
cycling_weights <- function(d) 1 + seq_len(nrow(d)) %% 4

loess_case <- function(data, formula, ..., weighted = FALSE) {
  d <- load_data(data)
  options <- list(...)
  exact <- list(surface = "direct", statistics = "exact", weights = if (weighted) cycling_weights(d))
  m <- do.call(loess, c(list(as.formula(formula), d), options, exact))
  rows <- some_rows(d)
  p <- predict(m, d[rows, ], se = TRUE)
  # With both prior and robustness weights, the fit that comes with R's standard errors is not its own fit.
  comparable <- !(weighted && identical(options$family, "symmetric"))
  list(data = data, formula = formula, options = options, weighted = weighted, rows = rows - 1,
       fit = unname(predict(m, d[rows, ])), se = if (comparable) unname(p$se.fit),
       edf = m$trace.hat, sigma = m$s, df = p$df)
}

lowess_case <- function(data, x, y, span, iterations) {
  d <- load_data(data)
  fit <- lowess(d[[x]], d[[y]], span, iterations)
  rows <- some_rows(d)
  list(data = data, x = x, y = y, options = list(span = span, iterations = iterations),
       at = fit$x[rows], fit = fit$y[rows])
}

ksmooth_case <- function(data, x, y, kernel, bandwidth) {
  d <- load_data(data)
  fit <- ksmooth(d[[x]], d[[y]], kernel, bandwidth, x.points = d[[x]][some_rows(d)])
  list(data = data, x = x, y = y, options = list(kernel = kernel, bandwidth = bandwidth), at = fit$x, fit = fit$y)
}

spline_case <- function(data, x, y, options, ..., weighted = FALSE) {
  d <- load_data(data)
  m <- suppressWarnings(smooth.spline(d[[x]], d[[y]], w = if (weighted) cycling_weights(d), ...))
  at <- min(d[[x]]) + diff(range(d[[x]])) * seq(-0.05, 1.05, length.out = 8)
  list(data = data, x = x, y = y, options = options, weighted = weighted, at = at, fit = predict(m, at)$y,
       slope = predict(m, at, deriv = 1)$y, edf = m$df, knots = m$fit$nk - 2, score = m$cv.crit)
}

cases <- list(
  loess = list(
    loess_case("cars", "dist ~ speed", span = 0.75),
    loess_case("cars", "dist ~ speed", span = 2, degree = 1),
    loess_case("mcycle", "accel ~ times", span = 0.3, family = "symmetric"),
    loess_case("mcycle", "accel ~ times", span = 0.2, degree = 0, weighted = TRUE),
    loess_case("trees", "Volume ~ Height", degree = 1, family = "symmetric", weighted = TRUE),
    loess_case("ethanol", "NOx ~ C * E", span = 0.5),
    loess_case("trees", "Volume ~ Girth + Height", span = 0.9, normalize = FALSE),
    loess_case("airquality", "Ozone ~ Solar.R + Wind + Temp", degree = 1, family = "symmetric"),
    loess_case("auto", "mpg ~ log(weight) + horsepower + year + acceleration", span = 0.6)
  ),
  lowess = list(
    lowess_case("cars", "speed", "dist", 2 / 3, 3),
    lowess_case("boston", "crim", "medv", 0.1, 3),
    lowess_case("boston", "zn", "medv", 0.3, 3),
    lowess_case("quakes", "mag", "stations", 0.02, 3),
    lowess_case("wcgs", "bmi", "sbp", 0.5, 2),
    lowess_case("beetles", "dose", "killed", 1.5, 0)
  ),
  ksmooth = list(
    ksmooth_case("mcycle", "times", "accel", "normal", 3),
    ksmooth_case("boston", "crim", "medv", "normal", 1),
    ksmooth_case("cars", "speed", "dist", "box", 4)
  ),
  smooth_spline = list(
    spline_case("mcycle", "times", "accel", list(method = "GCV")),
    spline_case("quakes", "depth", "mag", list(method = "GCV"), weighted = TRUE),
    spline_case("boston", "lstat", "medv", list(method = "LOOCV"), cv = TRUE),
    spline_case("wage", "age", "wage", list(df = 6), df = 6),
    spline_case("trees", "Girth", "Volume", list(spar = 0.6), spar = 0.6),
    spline_case("auto", "weight", "mpg", list(lam = 1e-3), lambda = 1e-3, weighted = TRUE)
  )
)
jsonlite::write_json(cases, "tests/smoothers/oracle.json", digits = I(12), auto_unbox = TRUE, na = "null", null = "null")
