"""Dose-response lines for an insecticide, then stepwise selection of risk factors for low birth weight."""

import batten as bt

worms = bt.datasets.load("budworm")

# `sex/x` is a line for each sex. Centred at ldose = 3, `sexM` is the gap between them at 8 micrograms.
nested = bt.glm("cbind(numdead, numalive) ~ sex/I(ldose - 3)", worms, family="binomial")
print(nested.summary())

print("\nAre the lines curved?")
print(bt.anova(nested, nested.update(". ~ . + sex/I((ldose - 3)^2)")))

print("\nDo their slopes differ?")
parallel = nested.update(". ~ sex + ldose")
print(bt.anova(parallel, nested))

print("\nDoses that kill 25%, 50% and 75%, in micrograms")
doses = parallel.effective_dose("ldose", p=[0.25, 0.5, 0.75], by="sex")
print((2 ** doses[["dose", "lower", "upper"]]).round(1))

figure = parallel.plot_effect("ldose", by="sex", observed=True, rug=False)
figure.savefig("budworm-doses.png", dpi=80)

births = bt.datasets.load("birthwt")
main_effects = bt.glm("low ~ .", births, family="binomial")
chosen = bt.step(main_effects, upper="~ .^2 + I(scale(age)^2) + I(scale(lwt)^2)")
print("\nStepwise selection by AIC")
print(chosen.path)
print(chosen.model.drop1())

# The search found that age acts differently with the number of visits to a physician, `ftv`.
lines = bt.glm("low ~ lwt + ptd + ht + smoke * ui + ftv/age", births, family="binomial")
curves = lines.update(". ~ . - ftv:age + ftv/ns(age, df = 3)")
print("\nIs the effect of age curved within each group?")
print(bt.anova(lines, curves))

# Few mothers are over 35, and the splines say little there.
figure = curves.plot_effect("age", facet="ftv", at={"age": range(15, 36)})
figure.savefig("birthwt-age.png", dpi=80)
