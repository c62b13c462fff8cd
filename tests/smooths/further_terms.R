# Writes further_terms.json: matrices, lags, pc, ad and fs surfaces, C(), power links, and further tests.
# From this folder: Rscript further_terms.R
suppressMessages(library(mgcv))
set.seed(2)
n <- 240
cells <- function(draw) matrix(round(draw(n * 4), 3), n)
d <- list(X = cells(runif), Z = cells(runif), W = cells(rexp), x = round(runif(n), 3), z = round(runif(n), 3),
          g = factor(sample(letters[1:3], n, TRUE)), heat = round(rnorm(n), 3), day = 1:n)
d$L <- col(d$X) - 1
d$D <- matrix(c(1, -1, 0.5, -0.5), n, 4, byrow = TRUE)
past <- function(x, lags) sapply(lags, function(lag) c(rep(NA, lag), head(x, n - lag)))
H <- past(d$heat, 0:5)
d$y <- round(with(d, rowSums(sin(5 * X) * (1 + Z)) / 2 + sin(6 * x) * cos(3 * z) * as.integer(g) / 2 +
                    drop(ifelse(is.na(H), 0, H^2) %*% (0.3 / 1:6)) + rnorm(n, 0, 0.3)), 3)
d$count <- rpois(n, exp(d$y / 3))
d$cost <- round(rgamma(n, 6, 6) * (2 + d$x + as.integer(d$g) / 4)^3, 3)
known <- c(d, list(H = H, LAG = col(H) - 1, before = H[, 2]))
shown <- seq(10, n, 20)

smooths <- list()
case <- function(terms, as_r = terms, response = "y", family = "gaussian") {
  m <- gam(as.formula(paste(response, "~", as_r)), family, known, method = "REML", na.action = na.exclude)
  found <- predict(m, se.fit = TRUE)
  smooths[[length(smooths) + 1]] <<- list(
    formula = paste(response, "~", terms), family = family, edf = sum(m$edf), intercept = coef(m)[[1]],
    fit = as.numeric(found$fit[shown]), se = as.numeric(found$se.fit[shown]))
}
for (terms in c('s(X, bs = "cr")', "s(X) + s(x)", 's(X, by = W, bs = "ps")', 's(X, by = D, bs = "cr")', "s(X, Z, k = 20)",
                "te(X, Z)", "te(X, Z, by = W, k = 4)", "te(X, L, k = c(6, 4))", "s(L, by = X, k = 4)", "s(sqrt(W), k = 5)",
                "X + s(x)", "s(x, pc = 0.3) + s(z)", "g + s(x, by = g, pc = 0)", "s(x, by = z, pc = 0.5)",
                "te(x, z, pc = list(z = 0.2, x = 0.7))", "s(x, z, pc = c(0.5, 0.4))",
                's(x, z, bs = "ad", k = 7, m = 3)', 's(x, z, k = 10) + s(x, z, g, bs = "sz", k = 10)'))
  case(terms)
case("dlag(heat, lags = 0:5, time = day, k = c(6, 4))", "te(H, LAG, k = c(6, 4))")
case('dlag(heat, 0:5, time = day, bs = "ps") + s(x)', 'te(H, LAG, bs = "ps") + s(x)', "count", "poisson")
case("s(lag(heat, 1, time = day)) + lag(heat, 2:3, time = day)", "s(before) + I(H[, 3:4])")

frame <- as.data.frame(d[c("x", "z", "g", "y", "count", "cost")])
codings <- lapply(c("C(g, base = 2)", "C(g, contr.sum) * x", "C(g, helmert)", "C(g, contr.poly)", "C(g, poly, 1)", "C(g, SAS)",
                    "C(g, contr.treatment)", "C(g, sum) - 1", "X * g"),
                  function(terms) list(terms = terms, coef = as.list(coef(lm(as.formula(paste("y ~", terms)), d)))))
tight <- glm.control(1e-13, 100)
cube <- glm(cost ~ x + g + z, Gamma(power(1 / 3)), frame, control = tight)
counts <- glm(count ~ x + g + z, poisson, frame, control = tight)
tests <- function(m) {
  rao <- anova(m, test = "Rao")
  pair <- anova(update(m, . ~ z), m, test = "Rao")
  parts <- predict(m, type = "terms", se.fit = TRUE)
  list(coef = unname(coef(m)), rao = rao$Rao[-1], p_value = rao[-1, "Pr(>Chi)"], cp = anova(m, test = "Cp")$Cp,
       pair = c(pair$Rao[2], pair[2, "Pr(>Chi)"]), chisq = anova(m, test = "Chisq")[-1, "Pr(>Chi)"], se = unname(parts$se.fit[shown, ]))
}
additive <- predict(gam(y ~ g + z + s(x), data = frame, method = "REML"), type = "terms", se.fit = TRUE)
surfaces <- replicate(12, gam(y ~ s(x, z, g, bs = "fs", k = 10), data = frame[sample(n), ], method = "REML")$gcv.ubre[[1]])
jsonlite::write_json(
  list(data = d, shown = shown - 1, smooths = smooths, codings = codings, cube = tests(cube), counts = tests(counts),
       surfaces = surfaces, additive = unname(additive$se.fit[shown, ])),
  "further_terms.json", digits = I(9), auto_unbox = TRUE)
