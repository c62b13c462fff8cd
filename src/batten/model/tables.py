"""`table`: several models side by side."""

from collections.abc import Mapping, Sequence

from batten.errors import BattenError, checks_keywords
from batten.inference.estimates.robust import Robust
from batten.inference.summaries.model_table import Column, Table
from batten.model.comparisons import fits_of
from batten.model.model import Model


@checks_keywords
def table(
    *models: Model | Mapping[str, Model],
    exponentiate: bool | Sequence[bool] = False,
    terms: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    show: str = "interval",
    stars: bool = False,
    digits: int = 3,
    caption: str | None = None,
    level: float = 0.95,
    method: str = "wald",
    robust: Robust | Sequence[Robust] = None,
) -> Table:
    """Put each model's `tidy` and its measures of fit side by side, for Markdown, LaTeX, HTML or Excel.

    Args:
        models: The models, or a dict whose keys head their columns. Without names they are numbered.
        exponentiate: Give ratios, as `tidy` does. A list has a choice for each model.
        terms: The rows to keep, in their order.
        labels: New names for some rows.
        show: `"interval"` or `"std_error"`, to go in brackets after each estimate.
        stars: Mark p-values below 0.05, 0.01 and 0.001 with stars, in place of their column.
        digits: The significant digits of an estimate.
        caption: A title for the table.
        level: That of the intervals.
        method: `"wald"`, or `"profile"` for the intervals of a GLM's `confint`.
        robust: Use a sandwich covariance, as `tidy` does. A list has a choice for each model.
    """
    named: list[tuple[object, Model]] = []
    for each in models:
        named += each.items() if isinstance(each, Mapping) else [(f"Model {len(named) + 1}", each)]
    fits, names = fits_of("table", [model for _, model in named]), [str(name) for name, _ in named]
    if len(set(names)) < len(names):
        raise BattenError("Two models have the same name. Give each its own.")
    ratios, errors = _each("exponentiate", exponentiate, len(fits)), _each("robust", robust, len(fits))
    columns = {
        name: Column.of(name, fit, model.tidy(ratio, level=level, method=method, robust=own), ratio)
        for name, fit, (_, model), ratio, own in zip(names, fits, named, ratios, errors, strict=True)
    }
    return Table(columns, terms, labels, level, show, stars, digits, caption)


def _each(name: str, option: object, count: int) -> list:
    if not isinstance(option, list | tuple):
        return [option] * count
    if len(option) != count:
        raise BattenError(f"`{name}` has {len(option)} entries for {count} models. Give one for each.")
    return list(option)
