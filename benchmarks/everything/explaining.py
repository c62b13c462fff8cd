"""A model as SQL, and its predictions split by term."""

from benchmarks.everything.call import FOUR, MEDIUM, Call, gams
from benchmarks.everything.figures import drawn

TITLE = "SQL, importance and contributions"
GIVEN = {
    "m": gams(f"b ~ t + {FOUR}", "binomial"),
    "mixed": ("bt.gam('y ~ te(x0, x1) + (x2 | many)', d)", None),
}
CALLS = [
    Call("`to_sql`, four smooths", "m.to_sql()"),
    Call("`to_sql`, a tensor and 5,000 groups", "mixed.to_sql()", rows=MEDIUM),
    Call("`importance`", "m.importance()", "colMeans(abs(predict(m, type = 'terms')))"),
    Call("`contributions`", "m.contributions(d[:1])"),
    Call("`plot_importance`", *drawn("m.plot_importance()"), MEDIUM),
    Call("`plot_contributions`", *drawn("m.plot_contributions(d[:1])"), MEDIUM),
]
