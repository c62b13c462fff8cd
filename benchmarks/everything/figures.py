"""Figures, drawn through to a PNG of the same size in pixels on both sides."""

from benchmarks.everything.call import FOUR, MEDIUM, SMALL, Call, gams

ONE_PANEL, FOUR_PANELS = (600, 400), (740, 600)


def drawn(python, r=None, pixels=ONE_PANEL):
    device = f"png(tempfile(), {pixels[0]}, {pixels[1]}, res = 100)"
    return f"{python}.savefig(folder / 'figure.png', dpi=100)", r and f"{device}; {r}; dev.off()"


TITLE = "Figures"
GIVEN = {
    "m": gams(f"b ~ {FOUR}", "binomial"),
    "normal": gams(f"y ~ {FOUR}"),
    "tensor": gams("y ~ te(x0, x1)"),
    "grouped": gams("b ~ t + s(x0, by = t)", "binomial"),
    "lines": ("bt.glm('b ~ x0 + x1', d, 'binomial')", None),
    "refits": ("normal.bootstrap(20, seed=1)", None),
    "local": ("bt.loess('y ~ x0', d)", "loess(y ~ x0, d, trace.hat = 'approximate')"),
    "plane": ("bt.loess('y ~ x0 + x1', d)", None),
}
CALLS = [
    Call(
        "Matplotlib alone: four panels of one line",
        *drawn(
            "import matplotlib.pyplot as plt; figure, axes = plt.subplots(2, 2, figsize=(7.4, 6)); "
            "[ax.plot([0, 1]) for ax in axes.flat]; figure",
            "par(mfrow = c(2, 2)); for (i in 1:4) plot(0:1, type = 'l')",
            FOUR_PANELS,
        ),
        SMALL,
    ),
    Call("`plot`, four smooths", *drawn("m.plot()", "plot(m, pages = 1, shade = TRUE)", FOUR_PANELS)),
    Call(
        "`plot`, four smooths, few rows",
        *drawn("m.plot()", "plot(m, pages = 1, shade = TRUE)", FOUR_PANELS),
        SMALL,
    ),
    Call(
        "`plot`, partial residuals",
        *drawn(
            "normal.plot(residuals=True)",
            "plot(normal, pages = 1, shade = TRUE, residuals = TRUE)",
            FOUR_PANELS,
        ),
        MEDIUM,
    ),
    Call("`plot`, a surface", *drawn("tensor.plot()", "plot(tensor, scheme = 2)"), MEDIUM),
    Call(
        "`plot`, a factor and eight curves",
        *drawn("grouped.plot()", "plot(grouped, pages = 1, shade = TRUE, all.terms = TRUE)", (1110, 900)),
        MEDIUM,
    ),
    Call("`plot_effect`, with proportions", *drawn("m.plot_effect('x0', observed=True)"), MEDIUM),
    Call("`plot_effect`, by a factor", *drawn("grouped.plot_effect('x0', by='t')"), MEDIUM),
    Call(
        "`plot_surface`",
        *drawn(
            "m.plot_surface()",
            "vis.gam(m, plot.type = 'contour', type = 'response', n.grid = 80)",
            (640, 460),
        ),
    ),
    Call("`plot_models`", *drawn("bt.plot_models([lines, m], 'x0')"), MEDIUM),
    Call(
        "`check` and its `plot`",
        *drawn("m.check().plot()", "par(mfrow = c(2, 2)); gam.check(m)", FOUR_PANELS),
        MEDIUM,
    ),
    Call("`plot` of a bootstrap", *drawn("refits.plot()"), SMALL),
    Call("`plot_effect` of a bootstrap", *drawn("refits.plot_effect('x0')"), SMALL),
    Call(
        "`plot` of a loess",
        *drawn("local.plot()", "plot(local); x <- seq(0, 1, 0.0025); lines(x, predict(local, x))"),
    ),
    Call("`plot` of a loess surface", *drawn("plane.plot()"), MEDIUM),
    Call("`compare_smoothers`", *drawn("bt.compare_smoothers(d.x0, d.y)"), MEDIUM),
    Call("`report`", "m.report(folder / 'report.html')", rows=MEDIUM),
]
