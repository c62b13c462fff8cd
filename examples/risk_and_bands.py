"""Heart-disease risk as log-odds and as probabilities, then backfitting with bootstrap bands."""

import batten as bt

heart = bt.datasets.load("wcgs")
risk = bt.gam("chd ~ dibpat + s(age) + s(bmi) + s(sbp)", heart, family="binomial")
print(risk.summary())

# The terms add up on the log-odds scale, so each has one curve, whatever the other variables are.
risk.plot(same_scale=True).savefig("wcgs-log-odds.png", dpi=80)
print(risk.odds_ratios())

# On the probability scale they do not: the same odds ratio is a wider gap where the risk is higher.
pressures = {"sbp": [120, 160]}
risk.plot_effect("age", by="dibpat", facet="sbp", at=pressures).savefig("wcgs-probability.png", dpi=80)
print(risk.effect("age", by="dibpat", at={"age": [40, 55], **pressures}).round(3))

auto = bt.datasets.load("auto")
economy = bt.backfit("mpg ~ s(horsepower, df = 5) + s(weight, df = 3) + s(year, df = 4)", auto)
print(economy.summary())

# Percentile bands do not assume constant variance, and mpg varies more among light cars.
refits = economy.bootstrap(n=200, seed=1)
refits.plot().savefig("auto-bootstrap.png", dpi=80)
print(refits.effect("weight", at={"weight": [2000, 3000, 4000]}).round(2))
