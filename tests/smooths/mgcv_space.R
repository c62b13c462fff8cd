# mgcv's fits of smooths of space, and its map of Columbus. Run it in this folder.
library(mgcv)
data(columb, columb.polys)
set.seed(1)
globe <- data.frame(lat = asin(runif(250, -1, 1)) * 180 / pi, lon = runif(250, -180, 180), t = runif(250))
globe$y <- with(globe, sin(lat / 25) * cos(lon * pi / 90) + t * lat / 60 + rnorm(250, 0, 0.3))
globe <- round(globe, 3)
columbus <- with(columb, data.frame(district = as.character(district), crime, income, x, y))
polys <- columb.polys
fit <- function(formula, name) {
  data <- get(name)
  if (name == "columbus") data$district <- factor(data$district)
  m <- gam(as.formula(formula), data = data, method = "REML", control = list(newton = list(conv.tol = 1e-9)))
  list(formula = formula, data = name, edf = sum(m$edf), size = length(coef(m)), fitted = unname(fitted(m)[1:20]))
}
fits <- c(
  lapply(c(
    sprintf('y ~ s(lat, lon, bs = "sos", m = %d)', -2:4),
    sprintf('y ~ s(lat, lon, bs = "gp", m = %s)', c("NA", "1", "c(2, 80, 1.5)", "c(4, 40)", "c(5, 30)", "c(-3, 60)")),
    sprintf('y ~ s(lat, lon, bs = "ds", m = %s)', c("NA", "c(1, 0.5)", "c(2, -0.5)", "c(3, 0)")),
    'y ~ s(lat, bs = "gp") + s(lon, bs = "ds", m = c(1, 0))',
    'y ~ s(lat, lon, bs = "sos", k = 20) + s(lat, lon, bs = "sos", k = 10, by = t)',
    'y ~ te(lat, lon, t, d = c(2, 1), bs = c("sos", "cr"), k = c(20, 4))',
    'y ~ te(lat, lon, bs = "gp", k = 6)'
  ), fit, "globe"),
  lapply(c(
    'crime ~ s(district, bs = "mrf", xt = list(polys = polys))',
    'crime ~ s(income, k = 4) + s(district, bs = "mrf", k = 15, xt = list(polys = polys))',
    'crime ~ te(district, income, bs = c("mrf", "cr"), k = c(8, 3), xt = list(list(polys = polys), NULL))'
  ), fit, "columbus")
)
out <- list(globe = as.list(globe), columbus = as.list(columbus), polys = polys, fits = fits)
jsonlite::write_json(out, "mgcv_space.json", auto_unbox = TRUE, digits = 7, na = "null")
