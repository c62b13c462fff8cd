"""`anova`, `aic_table`, `step` and `plot_models`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from batten.arrays import Array
from batten.errors import BattenError, checks_keywords
from batten.fitting.fit import Fit
from batten.formula.lists import list_text
from batten.inference.comparisons import ranking, stepwise
from batten.inference.comparisons.anova import compare, sequential, term_tests
from batten.inference.summaries.smooth_tests import smooth_table
from batten.model.model import Model, fit_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@checks_keywords
def anova(*models: Model, df: str = "reference", test: str | None = None) -> pd.DataFrame:
    """Test the terms of one model, or each of several nested models against the one before it.

    The test is chi-squared if the scale is known, and F if it is estimated.

    Args:
        df: What a GAM counts for in a comparison: its `"reference"` df, or its `"edf"`.
        test: Another test, by R's name: `"Chisq"` or `"LRT"`, `"F"`, `"Rao"` for the score test, or `"Cp"`.
    """
    fits = fits_of("anova", models)
    if len(fits) > 1:
        return compare(fits, df, test)
    (fit,) = fits
    if test is not None and fit.request.kind not in ("lm", "glm"):
        raise BattenError("The terms of one GAM have Wald tests. Leave out `test=`, or compare two models.")
    return sequential(fit, test) if fit.request.kind in ("lm", "glm") else term_tests(fit, smooth_table(fit))


def aic_table(*models: Model | Mapping[str, Model], **named: Model) -> pd.DataFrame:
    """The df, AIC and BIC of models of the same rows, labelled by their keywords, keys or formulas.

    `delta` is the AIC less the lowest, and `weight` is Akaike's. Quasi families get `qaic` and `qbic`.
    """
    labelled: list[tuple[str | None, Any]] = []
    for each in (*models, named):
        labelled += each.items() if isinstance(each, Mapping) else [(None, each)]
    fits = fits_of("aic_table", [model for _, model in labelled])
    labels = [list_text(fit_of(model).formulas) if label is None else label for label, model in labelled]
    if len(set(labels)) < len(labels):
        labels = [f"{number}: {label}" for number, label in enumerate(labels, 1)]
    return ranking.aic_table(dict(zip(labels, fits, strict=True)))


@dataclass(frozen=True, repr=False)
class Steps:
    """The result of `step`."""

    model: Model
    """The model that was chosen."""
    path: pd.DataFrame
    """A row for the first model, and one for each term that was then added or dropped."""

    def __repr__(self) -> str:
        return f"{list_text(fit_of(self.model).formulas)}\n\n{self.path.to_string(index=False, na_rep='')}"


@checks_keywords
def step(
    model: Model,
    upper: str | Iterable[str] | None = None,
    lower: str | Iterable[str] | None = None,
    direction: str | None = None,
    criterion: str | float = "aic",
    *,
    parameter: str | None = None,
    trace: bool = False,
) -> Steps:
    """Add and drop one term at a time while the criterion falls. Gives the `.model` and the `.path` to it.

    Args:
        upper: The terms that may enter, as a list or as a formula in which `.` is the model: `"~ .^2"`.
        lower: The terms that must stay.
        direction: `"backward"`, `"forward"`, or `"both"`, which is the default if there is an `upper`.
        criterion: `"aic"`, `"bic"`, or a charge for each degree of freedom. A quasi family uses QAIC.
        parameter: The one whose formula is changed, if not the first.
        trace: Print each step.
    """
    (fit,) = fits_of("step", [model])
    chosen, path = stepwise.step(fit.predictor(parameter), upper, lower, direction, criterion, trace)
    return Steps(model if chosen is fit else Model(chosen), path)


@checks_keywords
def plot_models(
    models: Sequence[Model] | Mapping[str, Model],
    variable: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    type: str = "response",
    n: int | None = None,
    level: float | None = 0.95,
    simultaneous: bool = False,
    average: bool = False,
    observed: bool = False,
    ticks: str | None = None,
    log: bool = False,
    rug: bool = True,
    parameter: str | None = None,
    transform: Callable[[Array], Any] | None = None,
    color: Any = None,
    ax: Any = None,
) -> "Figure":
    """Draw several models' `effect` along one variable, on one set of axes.

    Args:
        models: A list, or a dict whose keys name the curves. The first gives the rug and the observations.
        at: One value for each of some other variables. A model that does not use one ignores it.
        level: That of the bands; None draws none.

    The other arguments are those of `Model.plot_effect`.
    """
    from batten.plots.effects import Look, plot_fits
    from batten.plots.style import coloured
    from batten.plots.transforms import Transform

    listed = list(
        models.values() if isinstance(models, Mapping) else models if isinstance(models, Sequence) else ()
    )
    if not listed or not all(isinstance(each, Model) for each in listed):
        raise BattenError("`models` must be a list or a dict of fits from `lm`, `glm`, `gam` or `backfit`.")
    fits, names = (
        [fit_of(each).view(parameter, type) for each in listed],
        list(models) if isinstance(models, Mapping) else None,
    )
    look = Look(type, ticks, observed, rug, log, transform=Transform(transform))
    with coloured(color):
        return plot_fits(fits, names, variable, at, n, level, simultaneous, average, look, ax)


def fits_of(function: str, models: Sequence[Any]) -> list[Fit]:
    strays = [type(each).__name__ for each in models if not isinstance(each, Model)]
    if strays or not models:
        raise BattenError(
            f"`{function}` needs models from `lm`, `glm`, `gam` or `backfit`, as separate arguments, "
            f"and was given {f'a {strays[0]}' if strays else 'none'}."
        )
    return [fit_of(each) for each in models]
