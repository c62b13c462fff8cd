"""The arguments of one call, matched to parameters, with checked access to the constant ones."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.data.levels import Levels
from batten.data.source import in_memory
from batten.errors import BattenError
from batten.formula.deparse import Value, value_label
from batten.formula.expr import Constant, Expr
from batten.formula.values import as_tuple, is_na, needs_numbers, to_column
from batten.surveys.summaries import Tally
from batten.surveys.surveying import Chunk, survey


class NotSurveyed(Exception):
    """The training rows have yet to be summarised. It never leaves the package."""


def constant_value(expr: Expr) -> Value:
    if not isinstance(expr, Constant):
        raise BattenError(f"`{expr.label}` must be a constant here, and not a column. Text goes in quotes.")
    return expr.value


@dataclass(frozen=True)
class Options:
    """Constant arguments by name. An option that is absent or NULL takes its default."""

    given: Mapping[str, Value]

    def get(self, name: str) -> Value:
        return self.given.get(name)

    def wrong(self, name: str, wanted: str) -> BattenError:
        return BattenError(f"`{name}` must be {wanted}, and it is {value_label(self.get(name))[:80]}.")

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.get(name)
        if value not in (None, True, False):
            raise self.wrong(name, "TRUE or FALSE")
        return default if value is None else bool(value)

    def whole(self, name: str, default: int, low: int, high: int) -> int:
        value = self.get(name)
        if value is None:
            return default
        if not (isinstance(value, float) and value.is_integer() and low <= value <= high):
            raise self.wrong(name, f"a whole number from {low:,} to {high:,}")
        return int(value)

    def vector(self, name: str, finite: bool = True) -> Array:
        """Numbers, of which there are none if the option is absent."""
        items = as_tuple(self.get(name))
        if not all(isinstance(each, float) and not is_na(each) for each in items):
            raise self.wrong(name, "numeric, with no NA")
        values = np.array(items, dtype=np.float64)
        if finite and np.isinf(values).any():
            raise self.wrong(name, "finite")
        return values

    def number(self, name: str, default: float) -> float:
        values = self.vector(name)
        if len(values) > 1:
            raise self.wrong(name, "one number")
        return float(values[0]) if len(values) else default


@dataclass(frozen=True)
class LearningRows:
    """What the training rows hold of each input of a call."""

    inputs: tuple[Expr, ...]
    summaries: Mapping[str, Tally | Levels]

    def summary(self, index: int = 0) -> Tally | Levels:
        expr = self.inputs[index]
        if isinstance(expr, Constant):
            chunk: Chunk = {"x": to_column(expr.value)}, None
            return survey(in_memory([chunk]), ["x"], counted=["x"]).columns["x"]
        if expr.label not in self.summaries:
            raise NotSurveyed
        return self.summaries[expr.label]

    def tally(self, index: int = 0, finite: bool = True) -> Tally:
        """The summary of an input that must be numbers, where logicals count as 0 and 1."""
        tally, label = self.summary(index), self.inputs[index].label
        if isinstance(tally, Levels):
            if tally.numbers is None or not tally.logical:
                raise needs_numbers(tally.levels)
            tally = Tally(tally.numbers, tally.counts)
        if len(tally.values) == 0:
            raise BattenError(f"`{label}` has no values that are not missing.")
        if finite and np.isinf(tally.values[[0, -1]]).any():
            raise BattenError(
                f"`{label}` has infinite values. Leave those rows out, or change the transform."
            )
        return tally
