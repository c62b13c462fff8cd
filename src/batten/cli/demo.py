"""`batten demo`."""

import click
import pandas as pd

from batten import datasets
from batten.model.fitters import gam
from batten.model.model import fit_of
from batten.output.replacing import replacing


def run(picture: str) -> None:
    click.echo("Coronary heart disease in the Western Collaborative Group Study\n")
    heart = datasets.load("wcgs")
    model = gam("chd ~ dibpat + s(age) + s(bmi) + s(sbp)", heart, family="binomial")
    click.echo(model.summary())

    men = pd.DataFrame({"dibpat": ["A", "A", "B", "B"], "age": [40, 55, 40, 55]})
    risks = model.predict_interval(men.assign(bmi=heart["bmi"].median(), sbp=heart["sbp"].median()))
    click.echo("\nRisk of heart disease, at the median body mass index and blood pressure (95% interval):")
    for man in men.join(risks).itertuples():
        interval = f"{man.lower:.1%} to {man.upper:.1%}"
        click.echo(f"  Behaviour pattern {man.dibpat}, age {man.age}: {man.fit:5.1%}  ({interval})")

    from batten.plots.terms import plot_terms

    with replacing(picture) as temporary:
        plot_terms(fit_of(model), managed=False).savefig(temporary, format="png", dpi=150)
    click.echo(f"\nThe curves are in {picture}.")
