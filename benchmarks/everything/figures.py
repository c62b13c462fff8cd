"""Figures, drawn through to a PNG."""

from benchmarks.everything.call import FOUR, Call, gams

TITLE = "Figures"
GIVEN = {"m": gams(f"b ~ {FOUR}", "binomial")}
CALLS = [
    Call("`plot`", "m.plot().savefig(folder / 'a.png')", "png(tempfile()); plot(m, pages = 1); dev.off()")
]
