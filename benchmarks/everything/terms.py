"""Every kind of term, and every family but quasipoisson, which costs what poisson does."""

from benchmarks.everything.call import LARGE, MEDIUM, Call, gams

CURVES = " + ".join(
    f's(x{j}, bs = "{name}")' for j, name in enumerate(("tp", "ts", "cr", "cs", "cc", "ps", "cp", "bs"))
)
TERMS = {
    "every basis of one variable": CURVES,
    "k = 200": "s(x0, k = 200)",
    "2-D thin plate": "s(x0, x1)",
    "3-D thin plate": "s(x0, x1, x2)",
    "`te` of three variables": "te(x0, x1, x2)",
    "`t2`": "t2(x0, x1)",
    "curves by a factor": "t + s(x0, by = t)",
    "`fs` of 8 levels": 's(x0, t, bs = "fs")',
}
"""Those that are timed at prediction too, from a fit to a few rows."""
DENSE = ("2-D thin plate", "3-D thin plate", "`te` of three variables")
"""Their rows are wide, so they are timed on fewer."""
FAMILIES = {
    "quasibinomial": ("p", "quasibinomial"),
    "poisson": ("n", "poisson"),
    "negative_binomial": ("n", "nb()"),
    "tweedie": ("n", "tw()"),
    "beta": ("p", "betar()"),
    "scaled_t": ("y", "scat()"),
}
LINKED = [
    ("b", "binomial", "binomial", "probit"),
    ("r", "gamma", "Gamma", "log"),
    ("r", "inverse_gaussian", "inverse.gaussian", "log"),
]
TWO = "s(x0) + s(x1)"


def fit(name, terms, rows=LARGE):
    return Call(f"Fit {name}", *gams(f"y ~ {terms}"), rows)


def predict(name, model):
    rows = MEDIUM if name in DENSE else LARGE
    return Call(f"Predict {name}", f"{model}.predict(d)", f"predict({model}, d)", rows)


def family(name, response, ours, theirs):
    formula = f"{response} ~ {TWO}"
    return Call(name, f"bt.gam('{formula}', d, {ours})", f"bam({formula}, {theirs}, d, discrete = TRUE)")


TITLE = "Terms and families"
GIVEN = {
    f"m{j}": (f"bt.gam('y ~ {terms}', d[:3000])", f"bam(y ~ {terms}, data = d[1:3000, ], discrete = TRUE)")
    for j, terms in enumerate(TERMS.values())
}
CALLS = [
    *(fit(name, terms, MEDIUM if name in DENSE else LARGE) for name, terms in TERMS.items()),
    fit("`ad`", 's(x0, bs = "ad")'),
    Call(
        'Fit `k = "auto"`',
        """bt.gam('I(y + sin(40 * x0)) ~ s(x0, k = "auto") + s(x1, k = "auto")', d)""",
        rows=MEDIUM,
    ),
    fit("`ti` with its main effects", "ti(x0) + ti(x1) + ti(x0, x1)"),
    fit("`te` with a 2-D margin", "te(x0, x1, x2, d = c(2, 1))", MEDIUM),
    fit("curves by a number", "s(x0, by = x1) + s(x2, by = x3)"),
    fit("curves with one `id`", "t + s(x0, by = t, id = 1) + s(x1, id = 1)"),
    fit("curves by 300 levels", "some + s(x0, by = some, k = 3, id = 1)", MEDIUM),
    fit("`fs` of 5000 levels", 's(x0) + s(x0, many, bs = "fs", k = 5)'),
    fit("`sz` of 300 levels", 's(x0) + s(some, x0, bs = "sz", k = 3, id = 1)', MEDIUM),
    Call("Factors of 8 × 300 levels", "bt.lm('y ~ t * some', d)", "lm(y ~ t * some, d)", MEDIUM),
    Call("Slopes for 300 levels", "bt.lm('y ~ some * (x0 + x1)', d)", "lm(y ~ some * (x0 + x1), d)", MEDIUM),
    *(predict(name, f"m{j}") for j, name in enumerate(TERMS)),
    *(family(f"Family `{name}`", y, repr(name), theirs) for name, (y, theirs) in FAMILIES.items()),
    *(
        family(f"Family `{name}`, {link} link", y, f"'{name}', link='{link}'", f"{theirs}('{link}')")
        for y, name, theirs, link in LINKED
    ),
]
