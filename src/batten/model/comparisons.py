"""`anova`, `aic_table` and `step`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from batten.errors import BattenError
from batten.inference.comparing import ranking, stepwise
from batten.inference.comparing.anova import compare, sequential, term_tests
from batten.inference.summarising.smooth_tests import smooth_table
from batten.model.model import Model


def anova(*models: Model, df: str = "reference") -> pd.DataFrame:
    """Test the terms of one model, or each of several nested models against the one before it.

    The test is chi-squared if the scale is known, and F if it is estimated.

    Args:
        df: What a GAM counts for in a comparison: its `"reference"` df, or its `"edf"`.
    """
    _require_models("anova", models)
    if len(models) > 1:
        return compare(models, df)
    (model,) = models
    if model.request.kind in ("lm", "glm"):
        return sequential(model)
    return term_tests(model, smooth_table(model) if model.request.kind == "gam" else model.summary().smooths)


def aic_table(*models: Model | Mapping[str, Model], **named: Model) -> pd.DataFrame:
    """The df, AIC and BIC of models of the same rows, labelled by their keywords, keys or formulas.

    `delta` is the AIC less the lowest, and `weight` is Akaike's. Quasi families get `qaic` and `qbic`.
    """
    labelled: list[tuple[str | None, Any]] = []
    for each in (*models, named):
        labelled += each.items() if isinstance(each, Mapping) else [(None, each)]
    _require_models("aic_table", [model for _, model in labelled])
    labels = [str(model.formula) if label is None else label for label, model in labelled]
    if len(set(labels)) < len(labels):
        labels = [f"{number}: {label}" for number, label in enumerate(labels, 1)]
    return ranking.aic_table({label: model for label, (_, model) in zip(labels, labelled, strict=True)})


def step(
    model: Model,
    upper: str | Iterable[str] | None = None,
    lower: str | Iterable[str] | None = None,
    direction: str | None = None,
    criterion: str | float = "aic",
    *,
    trace: bool = False,
) -> stepwise.Steps[Model]:
    """Add and drop one term at a time while the criterion falls. Gives the `.model` and the `.path` to it.

    Args:
        upper: The terms that may enter, as a list or as a formula in which `.` is the model: `"~ .^2"`.
        lower: The terms that must stay.
        direction: `"backward"`, `"forward"`, or `"both"`, which is the default if there is an `upper`.
        criterion: `"aic"`, `"bic"`, or a charge for each degree of freedom. A quasi family uses QAIC.
        trace: Print each step.
    """
    _require_models("step", [model])
    return stepwise.step(model, upper, lower, direction, criterion, trace)


def _require_models(function: str, models: Sequence[object]) -> None:
    strays = [type(each).__name__ for each in models if not isinstance(each, Model)]
    if strays or not models:
        raise BattenError(
            f"`{function}` needs models from `lm`, `glm`, `gam` or `backfit`, as separate arguments, "
            f"and was given {f'a {strays[0]}' if strays else 'none'}."
        )
