"""Scoring rows that are unlike the data, and results for a business."""

from benchmarks.everything.call import FOUR, MEDIUM, Call

TITLE = "Scoring and pricing"

GIVEN = {
    "priced": (f"bt.gam('n ~ t + {FOUR} + offset(log(x4))', d, 'poisson')", None),
    "book": ("priced.rating_table()", None),
    "odd": ("d.assign(t=d.t.replace('l0', 'new'), x0=2 * d.x0)", None),
}

CALLS = [
    Call("predict, unseen missing", "priced.predict(odd, unseen='missing')"),
    Call("predict, unseen average", "priced.predict(odd, unseen='average', beyond='constant')"),
    Call("rating_table", "priced.rating_table()"),
    Call("rating_table: predict", "book.predict(d)"),
    Call("rating_table: to_excel", "book.to_excel(folder / 'book.xlsx')", rows=MEDIUM),
    Call("rating_table: plot", "book.plot().savefig(folder / 'book.png')", rows=MEDIUM),
    Call("lift", "priced.lift(d)"),
    Call("actual_expected, by a factor", "priced.actual_expected(d, 'some')"),
    Call("actual_expected, by a number", "priced.actual_expected(d, 'x5')"),
    Call("plot_lift", "priced.plot_lift(d).savefig(folder / 'lift.png')"),
    Call("plot_actual_expected", "priced.plot_actual_expected(d, 't').savefig(folder / 'ae.png')"),
    Call("report, with held-out rows", "priced.report(folder / 'priced.html', d)", rows=MEDIUM),
]
