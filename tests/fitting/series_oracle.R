# Run from this folder: Rscript series_oracle.R
library(mgcv); library(nlme); library(sandwich)
read <- function(name) read.csv(sprintf("../../src/batten/datasets/csv/%s.csv", name), stringsAsFactors = TRUE)
ovary <- read("ovary"); seattle <- read("seattle"); seattle$day <- seq_len(nrow(seattle))
sparse <- ovary[seq_len(nrow(ovary)) %% 7 > 1, ]
sparse$w <- 1 + sparse$day %% 3
wave <- follicles ~ sin(2 * pi * time) + cos(2 * pi * time)
tight <- glsControl(tolerance = 1e-10, msTol = 1e-12)
linear <- function(m, form = m$modelStruct$corStruct) list(
  rho = unname(coef(form, FALSE)), coef = unname(if (is(m, "lme")) fixef(m) else coef(m)),
  se = unname(sqrt(diag(vcov(m)))), loglik = as.numeric(logLik(m)))
gaps <- gls(wave, sparse, corAR1(form = ~ day | mare), varFixed(~ I(1 / w)), control = tight)
mixed <- lme(wave, ovary, ~ 1 | mare, corAR1(form = ~ day | mare))
counts <- function(family) {
  m <- bam(follicles ~ mare + s(time, bs = "cr"), family, ovary, rho = 0.5, AR.start = ovary$day == 1, discrete = 1000)
  list(edf = sum(m$edf), link = unname(m$linear.predictors[seq(1, 308, 28)]))
}
trend <- lm(temp_max ~ day + sin(2 * pi * day / 365.25) + cos(2 * pi * day / 365.25), seattle)
wet <- glm(I(precipitation > 0) ~ temp_max, binomial, seattle)
errors <- function(m) unname(sqrt(diag(NeweyWest(m, lag = 12, prewhite = FALSE))))
jsonlite::write_json(list(
  gaps = linear(gaps),
  normalized = as.numeric(resid(gaps, "normalized"))[1:30],
  ml = linear(gls(wave, ovary, corAR1(form = ~ day | mare), method = "ML", control = tight)),
  continuous = linear(gls(wave, ovary, corCAR1(0.01, form = ~ time | mare), control = tight)),
  mixed = linear(mixed),
  poisson = counts(poisson),
  autocorrelation = ACF(gls(wave, ovary), maxLag = 5, form = ~ 1 | mare)$ACF[-1],
  newey_west = list(lm = errors(trend), glm = errors(wet))
), "series_oracle.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
