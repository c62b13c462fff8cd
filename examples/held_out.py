"""Polynomials, splines and additive models of Boston's air pollution, scored on rows they never saw."""

import matplotlib.pyplot as plt
import pandas as pd

import batten as bt

boston = bt.datasets.load("boston")
# The rows are in order of town, so the held-out third is drawn at random.
test = boston.sample(frac=1 / 3, random_state=1)
train = boston.drop(test.index)


def error(model):
    """The root mean square error on the held-out rows."""
    return model.holdout_error(test)["rmse"]


# Nitrogen oxides against the distance to employment centres, with ever more flexible curves.
sizes = range(3, 13)
errors = pd.DataFrame(
    {
        "Polynomial": [error(bt.lm(f"nox ~ poly(dis, {df})", train)) for df in sizes],
        "B-spline": [error(bt.lm(f"nox ~ bs(dis, df = {df})", train)) for df in sizes],
        "Natural spline": [error(bt.lm(f"nox ~ ns(dis, df = {df})", train)) for df in sizes],
    },
    index=pd.Index(sizes, name="Degrees of freedom"),
)
smooth = bt.gam("nox ~ s(dis)", train)
print(errors.round(4))
print(f"GAM: {error(smooth):.4f}, with {smooth.edf - 1:.1f} df")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
curves = {
    "Polynomial, 10 df": bt.lm("nox ~ poly(dis, 10)", train),
    "B-spline, 10 df": bt.lm("nox ~ bs(dis, df = 10)", train),
    "Natural spline, 10 df": bt.lm("nox ~ ns(dis, df = 10)", train),
}
bt.plot_models(curves, "dis", observed=True, level=None, rug=False, ax=left)
colours = [line.get_color() for line in left.get_legend().legend_handles]
errors.plot(ax=right, color=colours, marker="o", ylabel="Held-out RMSE")
right.axhline(error(smooth), color="grey", linestyle="--", label="GAM")
right.legend()
figure.savefig("boston-curves.png", dpi=80)

# One split can miss a wild tail. Cross-validation holds out every row in turn.
validated = {}
for name, model in {**curves, "GAM": smooth}.items():
    folds = model.update(data=boston).cross_validate(k=10, seed=1)
    validated[name] = folds.errors.loc["rmse", "estimate"]
    print(f"{name}: cross-validated RMSE {validated[name]:.4f}")

# House values, from several predictors at once.
predictors = ("lstat", "rm", "dis", "nox", "crim", "ptratio")


def formula(term):
    """A formula with `term` applied to each predictor."""
    return "medv ~ chas + " + " + ".join(term.format(name) for name in predictors)


models = {
    "Lines": bt.lm(formula("{}"), train),
    "Cubics": bt.lm(formula("poly({}, 3)"), train),
    "Natural splines": bt.lm(formula("ns({}, df = 4)"), train),
    "GAM": bt.gam(formula("s({})"), train),
}
scores = {name: {"df": model.edf, "rmse": error(model)} for name, model in models.items()}
print(pd.DataFrame(scores).T.round(2))
models["GAM"].plot([f"s({name})" for name in predictors], residuals=True).savefig("boston-terms.png", dpi=80)
