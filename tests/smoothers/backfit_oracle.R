# Writes backfit_oracle.json. Run from the repository's root: Rscript tests/smoothers/backfit_oracle.R
suppressMessages(library(gam))

fit_case <- function(data, formula, family = "gaussian", link = NULL, weighted = FALSE) {
  d <- read.csv(file.path("src/batten/datasets/csv", paste0(data, ".csv")), stringsAsFactors = TRUE)
  d$prior <- if (weighted) 1 + seq_len(nrow(d)) %% 4 else 1
  d <- na.omit(d[c(all.vars(as.formula(formula)), "prior")])
  maker <- get(switch(family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", family))
  m <- gam(as.formula(formula), do.call(maker, as.list(link)), d, weights = prior, bf.maxit = 500, bf.epsilon = 1e-12)
  rows <- unique(round(seq(1, nrow(d), length.out = 15)))
  tests <- summary(m)$anova
  statistic <- setNames(tests[[grep("Npar (F|Chisq)", names(tests))]], trimws(rownames(tests)))
  curves <- intersect(names(statistic), names(m$nl.df))
  list(data = data, formula = formula, family = family, link = link, weighted = weighted,
       rows = as.integer(rownames(d))[rows] - 1, eta = unname(m$additive.predictors[rows]),
       spread = sd(m$additive.predictors), deviance = m$deviance, df_residual = m$df.residual,
       nonlinear_df = I(unname(m$nl.df[curves])), statistic = I(unname(statistic[curves])))
}

# Each fit has its own process, because lo() can damage R's memory.
case <- function(...) parallel::mccollect(parallel::mcparallel(fit_case(...)))[[1]]

cases <- list(
  case("auto", "mpg ~ s(horsepower, 5) + s(weight, df = 2.5) + s(cylinders, df = 3) + year", weighted = TRUE),
  case("auto", "mpg ~ s(horsepower, spar = 0.7) + s(year, spar = 0.5)"),
  case("mcycle", "accel ~ s(times, df = 20)"),
  case("boston", "medv ~ s(crim) + s(zn) + s(log(lstat), df = 6) + chas"),
  case("airquality", "Ozone ~ s(Solar.R) + s(Wind) + s(Temp)", "gamma", "log"),
  case("trees", "Volume ~ s(Girth, df = 3) + Height", "gamma"),
  case("trees", "Volume ~ s(Girth, df = 3) + Height", "inverse_gaussian", "log"),
  case("quakes", "stations ~ s(mag) + s(depth, df = 6)", "poisson"),
  case("quakes", "stations ~ s(mag, spar = 0.6) + s(long) + offset(log(depth) / 10)", "quasipoisson"),
  case("wcgs", "chd ~ dibpat + s(age) + s(sbp, df = 6)", "binomial", "probit"),
  case("birthwt", "low ~ s(age, df = 2) + s(lwt) + smoke", "binomial"),
  case("wage", "I(wage > 250) ~ year + s(age, df = 5) + jobclass", "binomial"),
  case("wage", "wage ~ s(year) + lo(age, span = 0.7) + education"),
  case("auto", "mpg ~ lo(horsepower) + lo(weight, span = 0.3)", weighted = TRUE),
  case("auto", "mpg ~ s(year) + lo(weight, degree = 2)"),
  case("boston", "medv ~ lo(lstat) + lo(rm) + lo(crim)"),
  case("wcgs", "chd ~ dibpat + lo(age) + lo(sbp)", "binomial"),
  case("wage", "wage ~ lo(year, age, span = 0.5) + education"),
  case("quakes", "stations ~ lo(long, lat) + s(mag)", "poisson")
)

# One lo() term from stats::loess. `direct` is the definition. With `interpolate`, the same recipe gives
# gam's own answer to rounding, so the k-d tree is all that parts batten from gam.
lo_case <- function(data, y, xs, span = 0.5, degree = 1) {
  d <- read.csv(file.path("src/batten/datasets/csv", paste0(data, ".csv")))
  formula <- sprintf("%s ~ lo(%s, span = %g, degree = %d)", y, paste(xs, collapse = ", "), span, degree)
  recipe <- function(d, surface) {
    x <- as.matrix(d[xs])
    polynomial <- poly(x, degree = degree)
    line <- lm(d[[y]] ~ polynomial)
    point <- if (length(xs) == 1) match(x, unique(x)) else seq_len(nrow(x))
    count <- tabulate(point)
    smooth <- loess(rowsum(resid(line), point) / count ~ I(rowsum(x, point) / count), weights = count,
                    span = span, degree = degree, normalize = FALSE, surface = surface)
    unname(fitted(line) + resid(lm(fitted(smooth)[point] ~ polynomial)))
  }
  # The two programs cut their trees differently at tied coordinates, so ties are broken for this check.
  apart <- d
  set.seed(1)
  if (length(xs) == 2) apart[xs] <- d[xs] + rnorm(2 * nrow(d), 0, 0.001)
  stopifnot(all.equal(recipe(apart, "interpolate"), unname(fitted(gam(as.formula(formula), data = apart)))))
  rows <- unique(round(seq(1, nrow(d), length.out = 30)))
  list(data = data, formula = formula, rows = rows - 1, fit = recipe(d, "direct")[rows])
}
definition <- function(...) parallel::mccollect(parallel::mcparallel(lo_case(...)))[[1]]

definitions <- list(
  definition("boston", "medv", "crim"),
  definition("wage", "wage", "age", 0.4),
  definition("wage", "wage", c("year", "age")),
  definition("quakes", "stations", c("long", "lat")),
  definition("auto", "mpg", c("horsepower", "year"), 0.6, 2)
)
for (each in c(cases, definitions)) if (!is.list(each)) stop(each)
jsonlite::write_json(list(gam = cases, definition = definitions), "tests/smoothers/backfit_oracle.json",
                     digits = I(8), auto_unbox = TRUE, null = "null")
