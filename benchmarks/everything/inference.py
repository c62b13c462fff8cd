"""What a fitted model can be asked."""

from benchmarks.everything.call import FOUR, Call, gams

PLAIN = "b ~ t + x0 + x1 + bs(x2, df = 6)"

TITLE = "A fitted model"
GIVEN = {
    "m": gams(f"b ~ {FOUR}", "binomial"),
    "g": (f"bt.glm('{PLAIN}', d, 'binomial')", f"glm({PLAIN}, binomial, d)"),
}
CALLS = [
    Call("`summary` of a GAM", "str(m.summary())", "capture.output(summary(m))"),
    Call("`confint` of a GLM", "g.confint()", "confint(g)"),
]
