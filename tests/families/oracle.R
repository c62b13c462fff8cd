# Writes oracle.json: R's values for test_oracle.py. Run `Rscript oracle.R` in this folder.
suppressMessages(library(mgcv))
set.seed(1)
n <- 24
x <- runif(n)
w <- sample(1:6, n, TRUE)
uneven <- w / 2.5

# A weighted fit, with what R reports about it and its distribution at the fitted means.
fit <- function(y, family, weights, cdf = NULL, quantile = NULL) {
  extended <- inherits(family, "extended.family")
  m <- if (extended) gam(y ~ x, family = family, weights = weights, method = "REML")
       else glm(y ~ x, family, weights = weights, control = list(epsilon = 1e-14, maxit = 100))
  mu <- unname(fitted(m))
  scale <- if (extended) m$sig2 else summary(m)$dispersion
  theta <- if (extended) m$family$getTheta(TRUE) else numeric()
  out <- list(y = y, weights = weights, mu = mu, scale = scale, parameters = I(theta), deviance = deviance(m),
              loglik = as.numeric(logLik(m)), variance = m$family$variance(mu) + 0 * mu)
  if (!extended) out$saturated <- fix.family.ls(family)$ls(y, weights, rep(1, n), scale)[1]
  if (extended) {
    # Unweighted, because mgcv leaves the prior weights out of scat's expected information.
    plain <- gam(y ~ x, family = m$family, method = "REML")
    out$plain <- list(mu = unname(fitted(plain)), parameters = I(plain$family$getTheta(TRUE)),
                      vcov = unname(plain$Vp / plain$sig2))
  }
  if (!is.null(cdf)) out$cdf <- cdf(y, mu, scale, theta)
  if (!is.null(quantile)) out$quantile <- quantile(0.8, mu, scale, theta)
  out
}
both <- function(y, family, weights, p, q, arguments) {
  at <- function(f) function(v, mu, scale, theta) do.call(f, c(list(v), arguments(mu, scale, theta)))
  fit(y, family, weights, at(p), at(q))
}

positive <- rgamma(n, 3, 3 / exp(x))
counts <- rnbinom(n, mu = exp(1 + x), size = 1.5)
successes <- rbinom(n, w, plogis(2 * x - 1))
fits <- list(
  gaussian = both(positive, gaussian(), uneven, pnorm, qnorm, function(mu, s, t) list(mu, sqrt(s / uneven))),
  binomial = both(successes / w, binomial(), w, function(y, ...) pbinom(round(y * w), ...),
                  function(...) qbinom(...) / w, function(mu, s, t) list(w, mu)),
  poisson = both(counts, poisson(), uneven, ppois, qpois, function(mu, s, t) list(mu)),
  gamma = both(positive, Gamma(), uneven, pgamma, qgamma, function(mu, s, t) list(uneven / s, uneven / s / mu)),
  inverse_gaussian = fit(positive, inverse.gaussian(log), uneven),
  quasipoisson = fit(counts, quasipoisson(), uneven),
  quasibinomial = fit(successes / w, quasibinomial(), w),
  negative_binomial = both(counts, nb(), uneven, pnbinom, qnbinom, function(mu, s, t) list(size = t, mu = mu)),
  tweedie = fit(rTweedie(exp(x), 1.4, 1.3), tw(), uneven),
  beta = both(rbeta(n, 4 * plogis(x), 4 * plogis(-x)), betar(), uneven, pbeta, qbeta,
              function(mu, s, t) list(mu * t, (1 - mu) * t)),
  scaled_t = fit(x + rt(n, 2), scat(), uneven, function(y, mu, s, t) pt((y - mu) / t[2], t[1]),
                 function(p, mu, s, t) mu + t[2] * qt(p, t[1])))

links <- sapply(c("identity", "log", "logit", "probit", "cloglog", "cauchit", "sqrt", "inverse", "1/mu^2"),
                function(name) make.link(name)$linkfun(c(0.01, 0.3, 0.9)), simplify = FALSE)

# With y / scale much larger, mgcv's own sum rounds in the seventh decimal.
tweedie <- expand.grid(y = c(1e-3, 0.7, 30, 300), power = c(1.02, 1.3, 1.7, 1.98), scale = c(0.02, 1, 15))
tweedie$density <- mapply(function(y, p, s) ldTweedie(y, y, p = p, phi = s)[1], tweedie$y, tweedie$power, tweedie$scale)

jsonlite::write_json(list(x = x, fits = fits, links = links, tweedie = as.list(tweedie)), "oracle.json",
                     digits = I(15), auto_unbox = TRUE, na = "null")
