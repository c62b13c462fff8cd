"""The design's penalties and constraints over the engine's columns."""

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array, Index
from batten.design.design import Design
from batten.design.joint import JointDesign
from batten.engine.constraints import Constraints
from batten.engine.penalty import Penalties, Root
from batten.errors import BattenError, listing, unknown
from batten.fitting.fields import with_fields
from batten.smooths import Smooth, TermPenalty

LARGEST_SP = 1e40
"""Beyond this a term is as smooth as it can be."""
LARGEST_GENERAL_SP = 1e12
"""A penalty that is not diagonal would swamp the data's digits in the directions that it leaves free."""


def penalties_of(design: Design, sp: dict[str, float] | tuple[float, ...] | None) -> Penalties:
    """`sp` fixes smoothing parameters by label or in order. As in mgcv, a negative one is chosen."""
    diagonals: dict[str, Array] = {}
    roots: dict[str, list[tuple[str, TermPenalty]]] = {}
    fixed: dict[str, float] = {}
    shared: dict[str, str] = {}
    smooths = any(isinstance(term, Smooth) for term in design.terms)
    for span in design.spans.values() if smooths else ():
        for penalty in span.part.penalties if span.part else ():
            label = (
                penalty.label if penalty.shared is None else shared.setdefault(penalty.shared, penalty.label)
            )
            diagonal = diagonals.setdefault(label, np.zeros(design.size))
            if penalty.root is None:
                diagonal[span.columns] += penalty.diagonal
            else:
                roots.setdefault(span.label, []).append((label, penalty))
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
    root = _root(design, roots, list(diagonals)) if roots else None
    largest = (
        LARGEST_SP if root is None else np.where(root.weights.any(axis=1), LARGEST_GENERAL_SP, LARGEST_SP)
    )
    values = np.minimum([fixed.get(label, np.nan) for label in diagonals], largest)
    matrix = np.array(list(diagonals.values())).reshape(len(values), design.size)
    return with_fields(Penalties(tuple(diagonals), matrix, values, root), design, shared)


def _root(design: Design, roots: dict[str, list[tuple[str, TermPenalty]]], labels: list[str]) -> Root:
    """The roots of each span's penalties, by their labels, as one matrix over the columns that they touch."""
    matrices, weights = zip(*(_stacked(each, labels) for each in roots.values()), strict=True)
    matrix = block_diag(*matrices)
    columns = np.concatenate([design.spans[label].columns for label in roots])
    used = matrix.any(axis=0)
    return Root(columns[used], matrix[:, used], np.hstack(weights))


def _stacked(penalties: list[tuple[str, TermPenalty]], labels: list[str]) -> tuple[Array, Array]:
    """One span's roots, of which a shared one comes once; and the weight of each row for each label."""
    roots = [each.root for _, each in penalties if each.root is not None]
    shared = [each.root_weights for _, each in penalties if each.root_weights is not None]
    own = np.array(shared) if shared else block_diag(*(np.ones(each.shape[0]) for each in roots))
    owners = np.eye(len(labels))[:, [labels.index(label) for label, _ in penalties]]
    return np.vstack([each.toarray() for each in (roots[:1] if shared else roots)]), owners @ own


def shapes_of(design: Design) -> Constraints | None:
    """The constraints that give smooths their shapes."""
    blocks = []
    for term, columns in zip(design.terms, design.places, strict=True):
        if isinstance(term, Smooth) and term.constraints is not None:
            blocks.append(np.zeros((len(term.constraints), design.size)))
            blocks[-1][:, columns] = term.constraints
    return Constraints(matrix := np.vstack(blocks), np.zeros(len(matrix))) if blocks else None


def priority(design: Design) -> Index:
    """The ungrouped columns, those to keep first: parametric ones, then smooths of few variables."""

    if isinstance(design, JointDesign):
        pairs = zip(design.predictors, design.columns, strict=True)
        return np.concatenate([columns[priority(each.design)] for each, columns in pairs])

    def rank(index: int) -> tuple[int, int]:
        term = design.terms[index]
        if not isinstance(term, Smooth):
            return 0, index
        return 2 * len(term.parts[0].variables) + (term.parts[0].by is not None), index

    ranked = sorted(design.dense + design.local, key=rank)
    return np.concatenate([np.arange(int(design.intercept)), *(design.places[index] for index in ranked)])
