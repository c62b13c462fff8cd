"""The design's penalties and constraints over the engine's columns."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array, Index
from batten.design.design import Design
from batten.errors import BattenError, listing, unknown
from batten.smooths import Smooth


@dataclass(frozen=True)
class Penalties:
    """One entry for each smoothing parameter. Penalties that share an `id` share an entry."""

    labels: tuple[str, ...]
    diagonals: Array
    fixed: Array
    """The smoothing parameter, or NaN where it is to be chosen."""

    @property
    def free(self) -> Array:
        return self.diagonals[np.isnan(self.fixed)]

    @property
    def fixed_penalty(self) -> Array:
        return np.fmax(self.fixed, 0.0).dot(self.diagonals)

    def sp(self, log_sp: Array) -> Array:
        """Every smoothing parameter, given the chosen ones."""
        values = self.fixed.copy()
        values[np.isnan(values)] = np.exp(log_sp)
        return values


def penalties_of(design: Design, sp: dict[str, float] | tuple[float, ...] | None) -> Penalties:
    """`sp` fixes smoothing parameters by label or in order. As in mgcv, a negative one is chosen."""
    diagonals: dict[str, Array] = {}
    fixed: dict[str, float] = {}
    shared: dict[str, str] = {}
    smooths = any(isinstance(term, Smooth) for term in design.terms)
    for span in design.spans.values() if smooths else ():
        for penalty in span.part.penalties if span.part else ():
            label = (
                penalty.label if penalty.shared is None else shared.setdefault(penalty.shared, penalty.label)
            )
            diagonals.setdefault(label, np.zeros(design.size))[span.columns] += penalty.diagonal
            if penalty.sp is not None:
                fixed[label] = penalty.sp
    if isinstance(sp, tuple):
        if len(sp) != len(diagonals):
            raise BattenError(
                f"`sp=` has {len(sp)} values, and the model has {len(diagonals)} smoothing parameters: "
                f"{listing(diagonals)}. Give one for each."
            )
        sp = dict(zip(diagonals, sp, strict=True))
    for label, value in (sp or {}).items():
        if label not in diagonals:
            raise unknown("smoothing parameter", label, diagonals)
        if value >= 0:
            fixed[label] = value
    # Beyond this a term is as smooth as it can be, and the penalty stays clear of the one that pins columns.
    values = np.minimum([fixed.get(label, np.nan) for label in diagonals], 1e40)
    return Penalties(
        tuple(diagonals), np.array(list(diagonals.values())).reshape(len(values), design.size), values
    )


def constraints_of(design: Design, width: int) -> Array | None:
    """The shape constraints, over the first `width` columns."""
    blocks = []
    for term, columns in zip(design.terms, design.places, strict=True):
        if isinstance(term, Smooth) and term.constraints is not None:
            blocks.append(np.zeros((len(term.constraints), width)))
            blocks[-1][:, columns] = term.constraints
    return np.vstack(blocks) if blocks else None


def priority(design: Design) -> Index:
    """The ungrouped columns, those to keep first: parametric ones, then smooths of few variables."""

    def rank(index: int) -> tuple[int, int]:
        term = design.terms[index]
        if not isinstance(term, Smooth):
            return 0, index
        return 2 * len(term.parts[0].variables) + (term.parts[0].by is not None), index

    ranked = sorted(design.dense + design.local, key=rank)
    return np.concatenate([np.arange(int(design.intercept)), *(design.places[index] for index in ranked)])
