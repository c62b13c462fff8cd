from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from batten.data import ROW, Factor, in_memory, open_table
from batten.formula import evaluate, parse_formula
from batten.smooths import construct_smooths, parse_smooth
from batten.surveys import survey


@dataclass
class Built:
    """The smooths of a formula, built without the rest of a model."""

    smooths: list
    variables: dict
    levels: dict

    @property
    def smooth(self):
        (only,) = self.smooths
        return only

    def evaluate(self, frame):
        table = open_table(frame)
        columns = table.columns(table.names)
        found = {label: evaluate(expr, columns) for label, expr in self.variables.items()} | {
            ROW: np.arange(len(frame))
        }
        return found | {name: Factor(found[name].recode(own), own) for name, own in self.levels.items()}

    def matrix(self, frame, derivative=0):
        variables = self.evaluate(frame)
        return np.hstack([each.rows(variables, derivative).times(each.transform) for each in self.smooths])


def build_smooths(terms, frame, knots=None, select=False, chunks=1):
    specs = [parse_smooth(term.smooth) for term in parse_formula(f"y ~ {terms}", list(frame)).terms]
    built = Built([], {e.label: e for spec in specs for e in (*spec.variables, spec.by) if e}, {})
    points = [each for spec in specs for each in spec.point_sets]
    found = survey(in_memory([(built.evaluate(frame), None)]), list(built.variables), points=points)
    built.levels = {name: each.levels for name, each in found.columns.items() if hasattr(each, "levels")}
    source = in_memory([(built.evaluate(frame.iloc[start::chunks]), None) for start in range(chunks)])
    built.smooths = construct_smooths(specs, found, knots or {}, source, select)
    return built


@pytest.fixture
def build():
    return build_smooths


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    n = 150
    numbers = {
        "y": rng.normal(size=n),
        "x": rng.random(n),
        "z": rng.exponential(size=n),
        "w": rng.normal(size=n),
    }
    return pd.DataFrame(numbers | {"g": rng.choice(list("abc"), n), "h": rng.choice(list("ABCDE"), n)})
