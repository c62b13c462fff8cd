# Writes contrasts.json. Run from this folder: Rscript contrasts.R
suppressMessages({library(emmeans); library(survival)})
load_data <- function(name) read.csv(sprintf("../../../src/batten/datasets/csv/%s.csv", name), stringsAsFactors = TRUE)
means <- function(m, ...) suppressMessages(emmeans(m, ..., weights = "proportional"))
columns <- function(contrasts, adjust = "holm", ...) {
  tests <- as.data.frame(summary(contrasts, adjust = adjust, ...))
  limits <- as.data.frame(confint(contrasts, adjust = "none", ...))
  se <- match("SE", names(tests))
  list(fit = tests[[se - 1]], se = tests$SE, lower = limits[[se + 2]], p_value = tests$p.value)
}
later <- function(grid, ...) columns(pairs(grid, reverse = TRUE), ...)
out <- list()

quine <- load_data("quine")
m <- lm(Days ~ Age * Sex + Eth, quine)
for (adjust in c("holm", "tukey", "bonferroni", "sidak", "fdr", "none")) out[[adjust]] <- later(means(m, "Age"), adjust)
out$by <- later(means(m, "Age", by = "Sex"))
out$reference <- columns(contrast(means(m, "Age"), "trt.vs.ctrl", ref = 2))
out$ratio <- later(means(glm(Days ~ Age * Sex + Eth, poisson, quine), "Age"), type = "response")
out$empty_cell <- later(means(lm(Days ~ Age * Lrn, quine), "Lrn", by = "Age"))

m <- glm(chd ~ dibpat * age + sbp, binomial, load_data("wcgs"))
risks <- suppressMessages(emmeans(m, "dibpat", counterfactuals = "dibpat"))
out$risk_difference <- later(risks)
out$risk_ratio <- later(regrid(risks, "log"), type = "response")

lung <- na.omit(load_data("lung"))
out$cox <- later(means(coxph(Surv(time, died) ~ sex * age, lung), "sex"), type = "response")

numbers <- function(x) sprintf("[%s]", paste(ifelse(is.na(x), "null", signif(x, 8)), collapse = ", "))
object <- function(x) sprintf("{%s}", paste(sprintf('"%s": %s', names(x), sapply(x, numbers)), collapse = ", "))
cat("{\n", paste(sprintf('  "%s": %s', names(out), sapply(out, object)), collapse = ",\n"), "\n}\n", sep = "", file = "contrasts.json")
