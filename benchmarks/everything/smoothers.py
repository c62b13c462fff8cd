"""The scatterplot smoothers, and backfitting."""

from benchmarks.everything.call import Call

TITLE = "Scatterplot smoothers"
GIVEN = {}
CALLS = [Call("`lowess`", "bt.lowess(d.x0, d.y)", "lowess(d$x0, d$y)")]
