"""Is a straight line enough? A GLM against a GAM, for counts of deaths and for a binary blood test."""

import batten as bt

aids = bt.datasets.load("aids")
exponential = bt.glm("Deaths ~ Period", aids, family="poisson")
smooth = bt.gam("Deaths ~ s(Period)", aids, family="poisson")
print(smooth.summary())
print(bt.anova(exponential, smooth))

check = smooth.check()
print(check)
check.plot().savefig("aids-check.png", dpi=80)

rising = smooth.update('. ~ s(Period, shape = "increasing")')
models = {"GLM": exponential, "GAM": smooth, "Increasing GAM": rising}
print(bt.aic_table(**models))
bt.plot_models(models, "Period", observed=True, level=None, rug=False).savefig("aids-fits.png", dpi=80)

plasma = bt.datasets.load("plasma")
linear = bt.glm("ESR ~ Fibrinogen + Globulin", plasma, family="binomial")
additive = bt.gam("ESR ~ s(Fibrinogen) + s(Globulin)", plasma, family="binomial")
print(additive.summary())
print(bt.anova(linear, additive))
print(additive.check())

# Fibrinogen makes red cells settle faster, so the chance of a high ESR should never fall as it rises.
monotone = additive.update('. ~ s(Fibrinogen, shape = "increasing") + s(Globulin)')
models = {"GLM": linear, "GAM": additive, "Increasing GAM": monotone}
print(bt.aic_table(**models))
bt.plot_models(models, "Fibrinogen", level=None).savefig("plasma-fits.png", dpi=80)
# With 32 rows most of the plane is far from the data, and is blank unless it is asked for.
monotone.plot_surface("Fibrinogen", "Globulin", too_far=None).savefig("plasma-surface.png", dpi=80)
