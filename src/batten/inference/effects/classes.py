"""A table of curves for each class of a response, one below the other."""

from collections.abc import Callable

import pandas as pd

from batten.fitting.fit import Fit


def shown_classes(fit: Fit, parameter: object, type: str) -> tuple[str, ...]:
    """The classes that each get a curve: none if the user has named one, or if one curve says it all."""
    if parameter is not None or not fit.frame.classes:
        return ()
    family = fit.family.joint()
    if type == "link":
        return family.predictors if family.formula_serves_all else ()
    return fit.frame.response.levels or ()


def by_class(fit: Fit, parameter: object, type: str, table_of: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
    """The table of the parameter's view; or those of all the classes, with a first column `class`."""
    if not (classes := shown_classes(fit, parameter, type)):
        return table_of(fit.view(parameter, type))
    tables = [table_of(fit.view(each, type)) for each in classes]
    table = pd.concat(tables, ignore_index=True)
    labels = pd.Series(classes).repeat([len(each) for each in tables]).to_numpy()
    table.insert(0, "class" + "_" * ("class" in table), labels)
    return table
