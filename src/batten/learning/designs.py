"""Designs that are learnt once for many responses."""

from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np

from batten.data import ROW
from batten.design.design import Design
from batten.design.frame import Rows
from batten.formula import Formula
from batten.learning.predictors import Learn
from batten.smooths import SmoothSpec


class Designs:
    """Those of one table and one request, whose response alone may change."""

    def __init__(self) -> None:
        self._learnt: dict[object, tuple[Formula, Design]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process learns its own, which is cheaper than sending all of these."""
        return Designs, ()

    def remembering(self, learn: Learn, rows: Rows | None) -> Learn:
        """`learn`, spared if an earlier response had these very `rows`. None stands for the whole table."""
        used = None if rows is None else blake2b(np.asarray(rows.variables[ROW]).tobytes()).digest()

        def remembered(formula: Formula, specs: list[SmoothSpec], eliminate: bool) -> tuple[Formula, Design]:
            key = used, tuple(term.label for term in formula.terms), formula.intercept, eliminate
            if key not in self._learnt:
                self._learnt[key] = learn(formula, specs, eliminate)
            whole, design = self._learnt[key]
            return replace(whole, response=formula.response, offsets=formula.offsets), design

        return remembered
