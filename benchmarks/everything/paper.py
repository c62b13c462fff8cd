"""Contrasts, tests, tables and figures for a paper."""

from benchmarks.everything.call import MEDIUM, Call, gams
from benchmarks.everything.figures import drawn

PAIRS = "summary(pairs(emmeans::emmeans({}, 't', {}), reverse = TRUE), adjust = 'holm')"
SLOPE = (
    "rows <- function(h) predict(m, data.frame(t = d$t[1], x0 = 0:299 / 299 + h, x1 = 0), 'lpmatrix'); "
    "X <- (rows(1e-4) - rows(0)) / 1e-4; se <- sqrt(rowSums((X %*% vcov(m)) * X)); "
    "matplot(drop(X %*% coef(m)) + outer(se, c(0, -2, 2)), type = 'l')"
)
# Each level's mean risk and its gradient, straight from the model matrix.
RISKS = (
    "sapply(levels(d$t), function(l) { d$t[] <- l; X <- model.matrix(~ t * x0 + x1, d); "
    "p <- plogis(drop(X %*% coef(g))); c(mean(p), crossprod(X, p * (1 - p))) })"
)

TITLE = "Results for a paper"
GIVEN = {
    "g": ("bt.glm('b ~ t * x0 + x1', d, 'binomial')", "glm(b ~ t * x0 + x1, binomial, d)"),
    "m": gams("b ~ t + s(x0) + s(x1)", "binomial"),
    "levels": ("bt.lm('y ~ some + x0', d)", None),
}
CALLS = [
    Call("`contrast`, averaged risks", "g.contrast('t')", RISKS),
    Call("`contrast`, averaged risks of a GAM", "m.contrast('t')"),
    Call(
        "`contrast`, link scale",
        "g.contrast('t', type='link')",
        PAIRS.format("g", "weights = 'proportional'"),
    ),
    Call("`contrast`, 300 levels against one", "levels.contrast('some', reference='l0')"),
    Call("`linear_test`", "g.linear_test(['x0', 'x1'])"),
    Call("`tidy`", "m.tidy()", "summary(m)"),
    Call("`table`, to LaTeX", "bt.table(g, m).to_latex()"),
    Call("`table`, to Excel", "bt.table(g, m).to_excel(folder / 'table.xlsx')", rows=MEDIUM),
    Call("`plot_derivative`", *drawn("m.plot_derivative('x0')", SLOPE), MEDIUM),
    Call("`plot_difference`", *drawn("g.plot_difference('x0', 't', ('l1', 'l0'))"), MEDIUM),
]
