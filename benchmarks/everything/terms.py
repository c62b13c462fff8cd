"""Every kind of term, and every family."""

from benchmarks.everything.call import Call, gams

TITLE = "Terms and families"
GIVEN = {}
CALLS = [
    Call("k = 200", *gams("y ~ s(x0, k = 200)")),
    Call("Curves by a text column", *gams("b ~ t + s(x0, by = t)", "binomial")),
    Call("2-D thin plate", *gams("y ~ s(x0, x1)")),
]
