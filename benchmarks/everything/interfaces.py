"""The command line, scikit-learn, kinds of input, formulas and model files."""

from benchmarks.everything.call import FOUR, Call, gams

TITLE = "Interfaces and inputs"
GIVEN = {"X": ("d[['x0', 'x1', 'x2', 'x3']]", None)}
CALLS = [Call("scikit-learn `fit`", "bt.sklearn.GAMRegressor().fit(X, d.y)", gams(f"y ~ {FOUR}")[1])]
