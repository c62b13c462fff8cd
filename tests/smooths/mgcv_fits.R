# Writes mgcv_fits.json: REML fits of each kind of smooth. From this folder: Rscript mgcv_fits.R
suppressMessages(library(mgcv))
set.seed(1)
n <- 180
d <- data.frame(x = runif(n), z = rexp(n), w = rnorm(n), month = sample(12, n, TRUE),
                g = factor(sample(letters[1:4], n, TRUE)), h = factor(sample(LETTERS[1:9], n, TRUE)))
d$y <- with(d, sin(6 * x) * (1 + 0.3 * as.integer(g)) + cos(2 * z) * (1 + x) + 0.3 * w^2 + sin(month * pi / 6) * (1 + x) +
              rnorm(9, 0, 0.5)[h] * (1 + x) + rnorm(n, 0, 0.3))
d[c("x", "z", "w", "y")] <- round(d[c("x", "z", "w", "y")], 5)
d$u <- round(d$z, 1)  # Many ties, which a thin plate basis is scaled over.
d$o <- as.ordered(d$g)
new <- d[1:10, ]
new$x[1:2] <- c(-0.1, 1.2)
new$z[3] <- max(d$z) + 0.5

cases <- list()
# Rounding decides mgcv's null penalties in cs and in this fs.
inexact <- '"cs"|x, h, bs = "fs", k = 5\\)'
case <- function(terms, knots = NULL, select = FALSE, method = "REML") {
  m <- suppressWarnings(gam(as.formula(paste("y ~ g +", terms)), data = d, knots = knots, select = select, method = method,
                            control = gam.control(newton = list(conv.tol = 1e-10))))
  cases[[length(cases) + 1]] <<- list(
    terms = terms, knots = knots, select = select, method = method, exact = !grepl(inexact, terms, perl = TRUE),
    edf = sum(m$edf), size = length(coef(m)), score = as.numeric(m$gcv.ubre), corrected_edf = sum(m$edf2),
    penalties = I(as.character(names(m$sp))), fit = as.numeric(predict(m, new)))
}
for (basis in c("tp", "ts", "cr", "cs", "cc", "ps", "cp", "bs")) {
  case(sprintf('s(x, bs = "%s") + s(z, bs = "%s", k = 14)', basis, basis))
  case(sprintf('te(x, z, bs = "%s")', basis))
}
for (basis in c("tp", "cr", "ps")) {
  case(sprintf('s(x, bs = "%s") + s(z, bs = "%s")', basis, basis), method = "ML")
  case(sprintf('s(x, bs = "%s") + s(z, bs = "%s") + s(w)', basis, basis), select = TRUE)
  case(sprintf('s(z) + ti(x) + ti(month) + ti(x, month, bs = "%s")', basis))
  case(sprintf('t2(x, z, bs = "%s")', basis))
}
ends <- list(month = c(0.5, 12.5))
for (terms in c('s(month, bs = "cc")', 's(month, bs = "cp", k = 8)', 's(month, bs = "cp", m = c(1, 1))',
                'te(month, x, bs = c("cc", "cr"), k = c(6, 4))', 'te(month, x, bs = c("cp", "ps"), k = c(6, 5))'))
  case(terms, ends)
case('s(x, bs = "cr", k = 6)', list(x = c(0, 0.1, 0.3, 0.6, 0.8, 0.95)))
case('s(x, bs = "cc", k = 6)', list(x = c(0, 0.1, 0.3, 0.6, 0.8, 1)))
case('s(x, bs = "cp", k = 5)', list(x = c(0, 0.1, 0.3, 0.6, 0.8, 1)))
case('s(x, bs = "ps")', list(x = c(-0.2, 1.1)))
case('s(x, bs = "ps", k = 8)', list(x = (-3:8) / 5))
case('s(x, bs = "bs")', list(x = c(-0.2, 1.1)))
case('s(x, bs = "bs", k = 12)', list(x = c(-0.5, 0, 1, 1.5)))
case("s(x, k = 7)", list(x = (0:11) / 11))
case("s(x, z, k = 12)", list(x = rep(0:3 / 3, 4), z = rep(c(0, 1, 2, 4), each = 4)))
case("te(x, z)", select = TRUE)
case("te(x, z)", method = "ML")
for (terms in c("t2(x, z)", "s(x) + s(u, by = w)", "s(x, m = 3) + s(w, m = 3)")) case(terms, select = TRUE)
for (terms in c(
  "s(x, m = 1)", "s(x, m = 3)", "s(x, m = c(2, 0))", "s(x, k = 6, fx = TRUE)", 's(x, bs = "ps", m = 1)', 's(x, bs = "ps", m = c(3, 1))',
  's(x, bs = "bs", m = c(3, 1))', 's(x, bs = "bs", m = 2)', 's(x, bs = "bs", m = c(5, 3))',
  's(x, bs = "ad", k = 20)', 's(x, bs = "ad", k = 20, m = 2)', 's(x, bs = "ad", k = 20, m = 3)',
  "s(x, z)", "s(x, z, m = 3, k = 40)", "s(x, z, w, k = 40)", 's(x, z, bs = "ts")',
  "te(x, z, w, k = c(4, 4, 3))", "te(x, z, w, d = c(2, 1), k = c(12, 4))", 'te(x, z, bs = "ps", np = FALSE)',
  'te(x, z, bs = "tp", np = FALSE)', "te(x, z, fx = c(TRUE, FALSE))", 'te(x, z, bs = "ps", m = list(c(2, 1), c(1, 2)))',
  "ti(x, z, mc = c(TRUE, FALSE))", "t2(x, z, full = TRUE)", "t2(x, z, w, k = 3)", 'te(x, h, bs = c("cr", "re"))',
  "s(x, by = g)", "s(x, by = g, id = 1)", "s(x) + s(x, by = o)", "s(x, by = w)", "te(x, z, by = w, k = 4)",
  "te(x, z, by = g, k = 3, id = 1)", 's(x, bs = "cr", id = 1) + s(z, bs = "cr", id = 1)',
  's(h, bs = "re") + s(h, x, bs = "re")', 's(x) + s(h, g, bs = "re")', 's(x) + s(h, bs = "re", by = g)',
  's(x, h, bs = "fs", k = 5)', 's(x, h, bs = "fs", k = 5, xt = "cr")', 's(x) + s(x, h, bs = "fs", k = 5, m = 1)',
  's(x) + s(h, x, bs = "sz", k = 5)', "s(x) + s(u)",
  's(x) + s(h, x, bs = "sz", k = 5, id = 1)', 's(z, h, bs = "fs", k = 5)', 's(z, h, bs = "fs", k = 6, xt = list(bs = "ps"))',
  's(x) + s(u, bs = "ts", k = 5)', "te(u, month, x, d = c(2, 1), k = c(10, 4))", 't2(x, z, bs = "ts")',
  't2(x, h, bs = c("cr", "re"))', 's(x) + s(h, bs = "re") + ti(x, h, bs = c("cr", "re"))'
)) case(terms)

rows <- vapply(cases, function(each) jsonlite::toJSON(each, auto_unbox = TRUE, digits = 6, null = "null"), "")
table <- function(frame) jsonlite::toJSON(frame, dataframe = "columns", digits = NA)
writeLines(c(sprintf('{"data": %s,\n"new": %s,\n"cases": [', table(d), table(new)), paste(rows, collapse = ",\n"), "]}"), "mgcv_fits.json")
