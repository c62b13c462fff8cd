"""`batten predict`."""

import pathlib
import sys
from typing import Any

import pandas as pd

from batten.data import Table
from batten.data.files.export import check_suffix, write_csv, write_table
from batten.data.files.opening import open_with_cells
from batten.errors import BattenError
from batten.fitting.predict import OFFSET, Replay, span_labels
from batten.formula import column_names
from batten.model.model import Model
from batten.storage import load


def predict_file(
    saved: str, file: str, output: str | None, interval: str | None, level: float | None, keep: bool,
    type: str, exclude: tuple[str, ...],
) -> None:  # fmt: skip
    if output is not None:
        check_suffix(pathlib.Path(output))
    model = load(saved)
    if isinstance(model, Model):
        names = Replay(model.design, model.frame.offsets, span_labels(model.design, exclude)).names
        if OFFSET in names:
            raise BattenError("The model's offset was an array. Fit it again with the offset as a column.")
        labels = [name for name in names if model.kinds.get(name) == "text"]
        options = {"type": type, "exclude": exclude}
    elif exclude:
        raise BattenError("A scatterplot smoother has no terms to exclude. Leave out --exclude.")
    else:
        names, labels, options = [n for each in model.sample.predictors for n in column_names(each)], [], {}
    table, cells = open_with_cells(file, names, labels)
    if not table.rows:
        raise BattenError(f"`{file}` has no rows to predict. Put them under its header.")
    result = cells if keep else cells.select([])
    for name, values in _predictions(model, table, interval, level, options).items():
        while name in result.column_names:
            name = f"{name}_"
        result = result.append_column(name, [values.to_numpy()])
    if output is None:
        write_csv(result, sys.stdout.buffer)
    else:
        write_table(result, pathlib.Path(output))


def _predictions(
    model: Any, table: Table, interval: str | None, level: float | None, options: dict[str, Any]
) -> pd.DataFrame:
    if interval is None and level is None:
        return pd.DataFrame({"fit": model.predict(table, **options)})
    level = 0.95 if level is None else level
    return model.predict_interval(table, kind=interval or "confidence", level=level, **options)
