"""Fits that try the engine: many terms, many levels, each criterion, shapes and long tails."""

from benchmarks.everything.call import FOUR, MEDIUM, Call, gams

THIRTY = " + ".join(f"s(x{j})" for j in range(30))
CROSSED = 's(many, bs = "re") + s(some, bs = "re")'

TITLE = "Fitting"
GIVEN = {}
CALLS = [
    Call("`lm`", "bt.lm('y ~ t + x0 + x1', d)", "lm(y ~ t + x0 + x1, d)"),
    Call("`lm`, a factor of 5000 levels", "bt.lm('y ~ many + x0', d)", "lm(y ~ many + x0, d)"),
    Call("`glm`, logistic", "bt.glm('b ~ t + x0 + x1', d, 'binomial')", "glm(b ~ t + x0 + x1, binomial, d)"),
    Call("`glm`, Firth's", "bt.glm('b ~ t + x0 + x1', d, 'binomial', firth=True)"),
    Call(
        "`glm`, factors of 5000 and 300 levels",
        "bt.glm('n ~ many + some + x0', d, 'poisson')",
        "glm(n ~ many + some + x0, poisson, d)",
    ),
    Call("30 smooths", *gams(f"y ~ {THIRTY}")),
    Call("30 smooths, binomial", *gams(f"b ~ {THIRTY}", "binomial")),
    Call("A lognormal covariate, binomial", *gams("b ~ s(x0) + s(tailed)", "binomial")),
    Call("Crossed random effects, 5000 and 300 levels", *gams(f"y ~ s(x0) + {CROSSED}")),
    Call("Crossed random effects, binomial", *gams(f"b ~ s(x0) + {CROSSED}", "binomial")),
    Call(
        "`select=True`",
        f"bt.gam('b ~ {FOUR}', d, 'binomial', select=True)",
        f"bam(b ~ {FOUR}, binomial, d, select = TRUE, discrete = TRUE)",
    ),
    Call(
        "ML",
        f"bt.gam('b ~ {FOUR}', d, 'binomial', method='ML')",
        f"bam(b ~ {FOUR}, binomial, d, method = 'ML')",
    ),
    Call(
        "GCV",
        f"bt.gam('b ~ {FOUR}', d, 'binomial', method='GCV')",
        f"bam(b ~ {FOUR}, binomial, d, method = 'GCV.Cp')",
    ),
    Call(
        "LOOCV",
        f"bt.gam('y ~ {FOUR}', d, method='LOOCV')",
        f"gam(y ~ {FOUR}, data = d, method = 'NCV')",
        MEDIUM,
    ),
    Call(
        "A shape",
        "bt.gam('y ~ s(x0) + s(x1, shape = \"increasing\")', d)",
        "scam::scam(y ~ s(x0) + s(x1, bs = 'mpi'), data = d)",
    ),
    Call(
        "Two shapes, binomial",
        """bt.gam('b ~ s(x1, shape = "increasing") + s(x2, shape = "convex")', d, 'binomial')""",
        "scam::scam(b ~ s(x1, bs = 'mpi') + s(x2, bs = 'cx'), binomial, d)",
    ),
    Call(
        "`fit_each`, a GAM for each of 300 groups",
        "bt.fit_each(bt.gam, 'y ~ s(x0) + s(x1)', d, by='some')",
        "lapply(split(d, d$some), function(g) gam(y ~ s(x0, bs = 'cr') + s(x1, bs = 'cr'), data = g))",
    ),
    Call(
        "`fit_each`, a GAM for each of 26 responses",
        "bt.fit_each(bt.gam, '~ s(x0) + s(x1)', d, responses=[f'x{j}' for j in range(4, 30)])",
        "lapply(4:29, function(j) bam(reformulate('s(x0) + s(x1)', paste0('x', j)), "
        "data = d, discrete = TRUE))",
        MEDIUM,
    ),
]
