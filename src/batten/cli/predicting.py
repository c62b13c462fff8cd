"""`batten predict`."""

import sys
from typing import Any

import click
import numpy as np
import pandas as pd

from batten.data import Table
from batten.data.opening import open_with_cells
from batten.errors import BattenError, listing
from batten.fitting.predict import OFFSET, Replay, count_rows, span_labels
from batten.fitting.scoring import Oddities
from batten.formula import column_names
from batten.inference.printing import printable
from batten.model.model import Model, fit_of
from batten.output.delimited import csv_writer
from batten.output.predictions import beside, check_result_path, result_writer, typed
from batten.output.replacing import suffix_of
from batten.storage import load


def predict_file(
    saved: str, file: str, output: str | None, interval: str | None, level: float | None, keep: bool,
    type: str, exclude: tuple[str, ...], parameter: str | None, quantile: tuple[float, ...], z_scores: bool,
    unseen: str, beyond: str,
) -> None:  # fmt: skip
    model, rules = load(saved), {"unseen": unseen, "beyond": beyond}
    if isinstance(model, Model):
        names = Replay(
            fit_of(model).design, fit_of(model).frame.offsets, span_labels(fit_of(model).design, exclude)
        ).names
        if OFFSET in names:
            raise BattenError("The model's offset was an array. Fit it again with the offset as a column.")
        options = {"type": type, "exclude": exclude, "parameter": parameter} | rules
        names += column_names(fit_of(model).frame.response.expr) if z_scores else ()
    elif exclude:
        raise BattenError("A scatterplot smoother has no terms to exclude. Leave out --exclude.")
    elif parameter or quantile or z_scores:
        raise BattenError(
            "A scatterplot smoother fits only a mean. Leave out --parameter, --quantile and --z-scores."
        )
    else:
        names, options = (
            [n for each in model.sample.predictors for n in column_names(each)],
            {"beyond": beyond},
        )
    if output is not None:
        check_result_path(output, fit_of(model).kinds if isinstance(model, Model) else names)
    table, cells = open_with_cells(file, names)
    if not table.rows:
        raise BattenError(f"`{file}` has no rows to predict. Put them under its header.")
    results = {
        str(name): each.to_numpy()
        for name, each in _predictions(model, table, interval, level, options).items()
    }
    if quantile:
        quantiles = model.predict_quantiles(table, quantile, exclude=exclude, **rules)
        results |= {f"quantile_{p}": each.to_numpy() for p, each in quantiles.items()}
    if z_scores:
        results["z_score"] = model.z_scores(table, exclude=exclude, **rules)
    _print_oddities(model, table, names)
    kept = cells if keep else cells.select([])
    if output is None:
        csv_writer(sys.stdout.buffer)(beside(kept, results))
        return
    with result_writer(output, unnamed=".csv") as append:
        append(beside(typed(kept) if table.from_text and suffix_of(output) == ".xlsx" else kept, results))


def _print_oddities(model: Any, table: Table, names: list[str]) -> None:
    """If any row is missing, unseen or out of range, say how many are, and in which columns."""
    if isinstance(model, Model):
        counts = count_rows(fit_of(model), table, names)
    else:
        points, known = model.sample.read(table), model.sample.x
        outside = (points < known.min(axis=0)) | (points > known.max(axis=0))
        gaps, labels = np.isnan(points), model.sample.names
        counts = Oddities.of(
            dict(zip(labels, gaps.T, strict=True)), {}, dict(zip(labels, outside.T, strict=True))
        )
    kinds = ("with a missing value", "with an unseen level", "out of range")
    parts = [
        f"{count.rows:,} {kind}" + (f" ({listing(count.columns, 5)})" if count.rows else "")
        for kind, count in zip(kinds, counts, strict=True)
    ]
    if any(count.rows for count in counts):
        click.echo(printable(f"{table.rows:,} row{'s' * (table.rows != 1)}: {', '.join(parts)}."), err=True)


def _predictions(
    model: Any, table: Table, interval: str | None, level: float | None, options: dict[str, Any]
) -> pd.DataFrame:
    if interval is None and level is None:
        found = model.predict(table, **options)
        return found if isinstance(found, pd.DataFrame) else pd.DataFrame({"fit": found})
    level = 0.95 if level is None else level
    return model.predict_interval(table, kind=interval or "confidence", level=level, **options)
