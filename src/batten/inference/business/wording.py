"""A rating table in words and printed tables, for the terminal, the workbook and the report."""

import numpy as np
import pandas as pd

from batten.fitting.fit import Fit
from batten.formula import Call, Expr
from batten.inference.business.rating import Cells, Rates
from batten.inference.printing import Section, number, printable


def base_classes(rates: Rates) -> dict[str, str]:
    return {
        each.name: each.labels[rates.base[each.name]] for each in rates.factors if each.name in rates.base
    }


def base_sentence(rates: Rates) -> str:
    classes = "; ".join(f"{name} {label}" for name, label in base_classes(rates).items())
    what = "rate" if rates.link.name == "log" else "odds"
    return printable(f"Base {what}: {number(rates.base_rate, 6)}" + (f", for {classes}." if classes else "."))


def rule(fit: Fit, rates: Rates) -> str:
    """How to get a prediction from the tables."""
    what = "rate" if rates.link.name == "log" else "odds"
    offsets = "".join(f" × {_exponential(each)}" for each in fit.frame.offsets)
    groups = " A group that a table lacks has a relativity of 1." * (len(rates.base) < len(rates.factors))
    return f"Base {what} × one relativity from each other sheet{offsets}.{groups}"


def _exponential(offset: Expr) -> str:
    logged = isinstance(offset, Call) and offset.function == "log" and len(offset.arguments) == 1
    return offset.label.removeprefix("log") if logged else f"exp({offset.label})"


def cell_labels(cells: Cells) -> list[str]:
    labels = [
        np.array(each.labels, object)[own] for each, own in zip(cells.factors, cells.classes, strict=True)
    ]
    return [", ".join(each) for each in zip(*labels, strict=True)]


def sections(rates: Rates) -> list[Section]:
    return [
        Section(printable(cells.name), pd.DataFrame(own, cell_labels(cells)), {name: name for name in own})
        for cells, own in zip(rates.cells, rates.columns, strict=True)
    ]
