"""How each column is spread over the training rows: enough for grids, typical values and rugs."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns, Levels, Source, survey
from batten.design.frame import Frame
from batten.formula import column_names

PROBABILITIES = np.linspace(0, 1, 201)
MOST_LISTED = 200


@dataclass(frozen=True)
class Profile:
    """A number's `quantiles` at `PROBABILITIES`, or a factor's `levels`."""

    kind: str
    quantiles: Array | None = None
    values: Array | None = None
    """A number's distinct values, if they are few or name groups."""
    levels: tuple[str, ...] | None = None
    counts: Array | None = None
    """The rows at each of the values or levels."""


def profile_columns(source: Source[Columns], frame: Frame, kinds: dict[str, str]) -> dict[str, Profile]:
    exprs = [*(each.expr for each in frame.variables), *frame.offsets]
    names = [name for name in dict.fromkeys(n for expr in exprs for n in column_names(expr)) if name in kinds]
    groups = {name for each in frame.variables if each.levels for name in column_names(each.expr)}
    profiles = {}
    for name, found in survey(
        source.map(partial(_training_columns, frame)), names, counted=names
    ).columns.items():
        if isinstance(found, Levels):
            profiles[name] = Profile(kinds[name], levels=found.levels, counts=found.counts)
        elif len(found.values) <= MOST_LISTED or (name in groups and (found.values % 1 == 0).all()):
            profiles[name] = Profile(
                kinds[name], found.quantile(PROBABILITIES), found.values, counts=found.counts
            )
        else:
            profiles[name] = Profile(kinds[name], found.quantile(PROBABILITIES))
    return profiles


def _training_columns(frame: Frame, columns: Columns) -> tuple[Columns, Array | None]:
    rows = frame.evaluate(columns)
    if len(rows.y) < len(columns[ROW]):
        kept = np.isin(np.asarray(columns[ROW]), np.asarray(rows.variables[ROW]))
        columns = {name: column[kept] for name, column in columns.items()}
    return columns, rows.frequencies
