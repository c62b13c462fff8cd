"""From a cubic to a GAM on one patient's weight loss, then four smoothers on cars' stopping distances."""

import matplotlib.pyplot as plt
import numpy as np

import batten as bt

diet = bt.datasets.load("wtloss")

# A cubic spline is a cubic plus one truncated power for each knot.
knots = (50, 100, 150, 200)
powers = " + ".join(f"I(pmax(Days - {knot}, 0)^3)" for knot in knots)
cubic = bt.lm("Weight ~ poly(Days, 3)", diet)
truncated = cubic.update(f". ~ . + {powers}")
print(bt.anova(cubic, truncated))

# B-splines on the same knots span the same curves, with columns that are far less collinear.
b_spline = bt.lm(f"Weight ~ bs(Days, knots = c{knots})", diet)
print(f"\nLargest gap between the two spline fits: {np.abs(b_spline.fitted - truncated.fitted).max():.1e} kg")

days = {"Days": np.linspace(diet["Days"].min(), diet["Days"].max(), 200)}
figure, axes = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
for ax, title, model in zip(
    axes, ("Cubic and truncated powers", "B-splines"), (truncated, b_spline), strict=True
):
    basis = np.asarray(model.model_matrix(days))[:, 1:]
    ax.plot(days["Days"], basis / np.abs(basis).max(axis=0))
    ax.set(title=title, xlabel="Days", xticks=(0, *knots))
axes[0].set_ylabel("Column, scaled to a peak of 1")
figure.savefig("wtloss-bases.png", dpi=80)

# A GAM starts from a generous basis, and a penalty decides how much of it to use.
smooth = bt.gam("Weight ~ s(Days)", diet)
print(smooth.summary())

models = {"Cubic": cubic, "B-splines": b_spline, "GAM": smooth}
print(bt.aic_table(**models))

# The three curves are too close to tell apart, until the cubic is taken away from each.
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
smooth.plot_effect("Days", observed=True, rug=False, ax=left)
right.scatter(diet["Days"], cubic.residuals(), s=12, color="darkgrey")
for name, model in reversed(models.items()):
    gap = model.predict(days) - cubic.predict(days)
    right.plot(days["Days"], gap, label=f"{name}, {model.edf:.1f} df")
right.set(xlabel="Days", ylabel="Weight less the cubic")
right.legend(frameon=False)
figure.savefig("wtloss-fits.png", dpi=80)

cars = bt.datasets.load("cars")
speed, distance = cars["speed"], cars["dist"]
smoothers = {
    "loess": bt.loess("dist ~ speed", cars),
    "lowess": bt.lowess(speed, distance),
    "kernel": bt.ksmooth(speed, distance, bandwidth=5),
    "spline": bt.smooth_spline(speed, distance),
}
print()
for name, smoother in smoothers.items():
    print(f"{name:7} {smoother.edf:.1f} df, {smoother.predict([24])[0]:.0f} ft at 24 mph")
bt.compare_smoothers(speed, distance, smoothers.values()).savefig("cars-smoothers.png", dpi=80)
