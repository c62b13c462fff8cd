"""How the engine is to hold each term, and whether the model fits in memory."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import TypeGuard, cast

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.design.design import Design
from batten.design.parametric import Parametric
from batten.design.variables import Variable
from batten.design.whitening import Whitening, whiten_sample
from batten.engine.factor import MOST_COLUMNS
from batten.errors import BattenError
from batten.smooths import Smooth, SmoothSpec
from batten.smooths.fields import dense_field

MOST_COUPLINGS = 100_000_000
"""The group block's columns times the others."""
FEWEST_RANDOM_COLUMNS = 60
FEWEST_FIXED_LEVELS = 500
"""Below these sizes a grouping factor is not worth eliminating."""
LEAST_SPARSE_WORK = 1e7
"""The largest factor's columns times the square of the others'. Below it, the others may as well be dense."""
CROSSED_ALLOWANCE = 100
"""Where the groups cross widely, a sparse factor fills in, and dense algebra wins for so many times more."""
WIDELY_CROSSED = 3
"""They do if a group of the largest factor meets more than this many of the next one's, on average."""
MOST_DENSE_WORK = 6e6
"""Up to this rows × columns², dense columns are faster than local ones."""
FEWEST_LOCAL_ROWS = 200
"""With fewer rows, the calls for each pair of local pieces cost more than dense columns of any width."""
PAIR_WORK = 5e4
"""Local terms are crossed a pair at a time, and each call costs about this much dense work."""
LARGEST_PRODUCT = 1e150
"""Past this size, a column's sum of squares overflows."""


def lay_out(
    variables: tuple[Variable, ...],
    intercept: bool,
    terms: list[Parametric | Smooth],
    sample: Columns,
    rows: int,
    eliminate: bool = True,
) -> Design:
    """The design of these terms for `rows` rows, whitened on a `sample` of them.

    `aliasing.settled` then checks it on all the rows.
    """
    if not eliminate:
        terms = [dense_field(each) if _is_field(each) else each for each in terms]
    grouped, sparse = _eliminated(terms, sample) if eliminate else ([], [])
    others = [index for index in range(len(terms)) if index not in grouped + sparse]
    sizes = [term.size for term in terms]
    _refuse_too_wide(
        [(sizes[i], _label(terms[i])) for i in others], sum([sizes[i] for i in grouped + sparse])
    )
    parametric = {index: term for index in others if isinstance(term := terms[index], Parametric)}
    few = rows * (1 + sum([sizes[index] for index in parametric])) ** 2 <= MOST_DENSE_WORK
    dense = [index for index, term in parametric.items() if few or not term.has_indicators]
    local = [index for index in others if index not in dense] + sparse
    size = int(intercept)
    whitening = Whitening(np.zeros(size), np.eye(size), False)
    design = Design(
        variables,
        intercept,
        tuple(terms),
        tuple(dense),
        tuple(local),
        tuple(grouped),
        whitening,
        (),
        len(sparse),
    )
    if not dense:
        return design
    columns = design.dense_columns(sample)
    _refuse_vast_products(design, columns)
    return replace(design, whitening=whiten_sample(columns, intercept))


def worth_merging(rows: int, width: int, terms: int) -> bool:
    """Whether a model matrix with this many columns outside its group block is faster as one dense piece."""
    return rows * width**2 <= max(MOST_DENSE_WORK, PAIR_WORK * terms**2) or rows < FEWEST_LOCAL_ROWS


def held_dense(design: Design, widest: float) -> Design:
    """The design with its parametric terms of up to `widest` columns dense, and still to be whitened."""
    affordable = design.local + (design.grouped if design.size <= MOST_COLUMNS else ())
    moved = {j for j in affordable if j in design.parametric and design.terms[j].size <= widest}
    local, grouped = (tuple(j for j in each if j not in moved) for each in (design.local, design.grouped))
    return replace(design, dense=tuple(sorted({*design.dense, *moved})), local=local, grouped=grouped)


def _refuse_vast_products(design: Design, columns: Array) -> None:
    """Each variable is within its limit, and an interaction of them can still overflow."""
    if not -LARGEST_PRODUCT < columns.min(initial=0.0) <= columns.max(initial=0.0) < LARGEST_PRODUCT:
        column = np.abs(columns).max(axis=0).argmax()
        label = next(span.label for span in design.spans.values() if column in span.columns)
        raise BattenError(
            f"`{label}` has values of size over {LARGEST_PRODUCT:g}. Change the units of its variables."
        )


def refuse_hopeless(terms: list[Parametric | Smooth], specs: list[SmoothSpec]) -> None:
    """Refuse a model that is sure to be too wide, before the slow work of building its smooths."""
    grouped = [index for each in _eliminated(terms) for index in each]
    widths = [(term.size, _label(term)) for index, term in enumerate(terms) if index not in grouped]
    for spec in specs:
        if not spec.is_random:
            # Constraints take at most two columns from each margin.
            widths.append((math.prod(max((each.k or 0) - 2, 1) for each in spec.margins), spec.label))
    _refuse_too_wide(widths, 0)


def _label(term: Parametric | Smooth) -> str:
    return term.label if isinstance(term, Parametric) else term.parts[0].label


def _refuse_too_wide(widths: list[tuple[int, str]], group_columns: int) -> None:
    columns = sum([size for size, _ in widths])
    if columns > MOST_COLUMNS or columns * group_columns > MOST_COUPLINGS:
        most = min(MOST_COLUMNS, MOST_COUPLINGS // max(group_columns, 1))
        size, label = max(widths)
        raise BattenError(
            f"The model is too wide for memory: it has at least {columns:,} columns besides those of its "
            f"large grouping factors, and the limit is {most:,}. `{label}` alone has {size:,}. "
            "Merge levels, drop interactions or lower k."
        )


def _eliminated(
    terms: list[Parametric | Smooth], sample: Columns | None = None
) -> tuple[list[int], list[int]]:
    """The terms of the largest grouping factor; or else, largest first, those to be held sparse."""
    members: dict[object, list[int]] = defaultdict(list)
    for index, term in enumerate(terms):
        if isinstance(term, Parametric):
            if len(term.factors) == 1 and term.has_indicators and term.size >= FEWEST_FIXED_LEVELS:
                members[index].append(index)
        elif term.groups is not None:
            members[term.groups.key, term.groups.count].append(index)
    sizes = {key: sum(terms[index].size for index in each) for key, each in members.items()}
    large = sorted((key for key in sizes if sizes[key] >= FEWEST_RANDOM_COLUMNS), key=lambda key: -sizes[key])
    random = [key for key in large if isinstance(terms[members[key][0]], Smooth)]
    held = [index for key in random for index in members[key]]
    if fields := [index for index, term in enumerate(terms) if _is_field(term)]:
        return [], held + fields
    if not large:
        return [], []
    work = sizes[large[0]] * sum(sizes[key] for key in random[1:]) ** 2
    if large[:1] != random[:1] or work < LEAST_SPARSE_WORK:
        return members[large[0]], []
    if sample is not None and work < CROSSED_ALLOWANCE * LEAST_SPARSE_WORK:
        first, second = (cast(Smooth, terms[members[key][0]]).rows(sample).starts for key in random[:2])
        if len(np.unique(first.astype(np.int64) << 32 | second)) > WIDELY_CROSSED * len(np.unique(first)):
            return members[large[0]], []
    return [], held


def _is_field(term: Parametric | Smooth) -> TypeGuard[Smooth]:
    return isinstance(term, Smooth) and term.is_field
