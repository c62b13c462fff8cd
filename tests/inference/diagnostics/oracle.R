# Writes oracle.json. Run from the repository's root: Rscript tests/checking/oracle.R
library(mgcv)
case <- function(data, formula, family = "gaussian", weights = NULL) {
  d <- read.csv(file.path("src/batten/datasets/csv", paste0(data, ".csv")), stringsAsFactors = TRUE)
  m <- do.call(gam, list(as.formula(formula), family, d, method = "REML", weights = if (!is.null(weights)) d[[weights]]))
  basis <- k.check(m)
  overlap <- concurvity(m)[, -1, drop = FALSE]
  list(data = data, formula = formula, family = family, weights = weights, terms = I(rownames(basis)),
       k = I(unname(basis[, "k'"])), k_index = I(unname(basis[, "k-index"])),
       worst = I(unname(overlap["worst", ])), observed = I(unname(overlap["observed", ])))
}
cases <- list(
  case("auto", "mpg ~ s(horsepower) + s(weight) + s(year)"),
  case("simulated", "y ~ s(x1, x2) + s(x3)", weights = "w"),
  case("simulated", "y ~ g + x3 + s(x1, by = g) + s(x2)"),
  case("simulated", "count ~ s(x2) + s(x1, by = exposure)", "poisson")
)
jsonlite::write_json(cases, "tests/checking/oracle.json", auto_unbox = TRUE, digits = 6, null = "null", pretty = TRUE)
