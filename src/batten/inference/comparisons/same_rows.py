"""Whether two fits are to the same rows and responses, and if not, how they differ."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.data import ROW, Column, Factor, missing
from batten.design.frame import Rows
from batten.errors import BattenError, listing
from batten.fitting.fit import Fit
from batten.formula import Name, column_names
from batten.learning.request import Data


class _Agreement(NamedTuple):
    """Which of the sums in two fits' digests are equal."""

    positions: bool
    located: bool
    """Of the position with the response."""
    joint: bool
    """Of the response with the variables that both models use."""
    weights: bool


def require_same_rows(fits: Sequence[Fit], weighted: bool) -> None:
    """Refuse fits that differ in their rows or responses, or, if `weighted`, in their prior weights."""
    for number, other in enumerate(fits[1:], 2):
        problem = _difference(fits[0], other, number, weighted or other.family.binomial)
        if problem:
            raise BattenError(f"Models 1 and {number} cannot be compared: {problem}")


def _difference(a: Fit, b: Fit, number: int, weighted: bool) -> str | None:
    if not np.isclose(a.total, b.total, rtol=1e-12):
        return _rows(a, b, number)
    if a.family.has_baseline != b.family.has_baseline:
        return "a Cox model's partial likelihood is not on the scale of another model's likelihood."
    if a.family.has_baseline and _risk_sets(a) != _risk_sets(b):
        return "they have different strata or methods for ties, and so different partial likelihoods."
    if a.data is None or b.data is None:
        # A saved model keeps no rows, but it keeps sums over them.
        alike = np.isclose(a.goodness.mean, b.goodness.mean) and np.isclose(a.null.squares, b.null.squares)
        return None if alike else _responses(a, b)
    if _same_columns(a, b):
        return None
    shared = [
        each.label for each in a.frame.variables if type(each.expr) is Name and each in b.frame.variables
    ]
    first, second = (fit.source().sum(partial(_digest, shared)) for fit in (a, b))
    same = _Agreement(*(np.abs(first - second) < 1e-6))
    # Rows have other positions in a table that has been filtered or sorted.
    moved = same.joint and (shared or a.data.table.rows != b.data.table.rows)
    if not (same.located or moved):
        return _responses(a, b) if same.positions else _rows(a, b, number)
    if weighted and not same.weights:
        return "they have different weights or numbers of trials. Fit both with the same."
    return None


def _risk_sets(fit: Fit) -> tuple[str, set[str]]:
    strata = {each.label for own in fit.frame.strata for each in getattr(own.expr, "args", ())}
    return getattr(fit.family, "ties", ""), strata


def _same_columns(a: Fit, b: Fit) -> bool:
    """Whether both use every row in memory, with one response and weights. That saves a digest of each."""
    first, second = (fit.training_data() for fit in (a, b))
    own, other = (
        (fit.frame.response, fit.frame.selection.weights, fit.frame.selection.frequencies) for fit in (a, b)
    )
    if not a.rows == b.rows == first.table.rows == second.table.rows:
        return False
    if [each and each.label for each in own] != [each and each.label for each in other]:
        return False
    names = [name for expr in (own[0].expr, *own[1:]) if expr is not None for name in column_names(expr)]
    return all(_equal(_column(first, name), _column(second, name)) for name in names)


def _column(data: Data, name: str) -> Column:
    return data.extra[name] if name in data.extra else data.table.columns([name])[name]


def _equal(a: Column, b: Column) -> bool:
    if isinstance(a, Factor) and isinstance(b, Factor):
        return a.levels == b.levels and np.array_equal(a.codes, b.codes)
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.array_equal(a, b)


def _responses(a: Fit, b: Fit) -> str:
    first, second = a.frame.response.label, b.frame.response.label
    if first == second:
        return f"their responses `{first}` have different values. Fit both to the same rows of the same data."
    return f"their responses differ, `{first}` and `{second}`. Fit both to one response."


def _rows(a: Fit, b: Fit, number: int) -> str:
    text = f"they were fitted to different rows ({a.nobs:,} and {b.nobs:,})."
    sizes = {None if fit.data is None else fit.data.table.rows for fit in (a, b)}
    if None in sizes:
        if names := set(a.frame.selection.names) ^ set(b.frame.selection.names):
            text += f" Only one of them uses {listing(sorted(names))}, which may have missing values."
    elif len(sizes) > 1:
        text += " Their data are of different lengths."
    else:
        first, second = _positions(a), _positions(b)
        text += _left_out(b, number, np.setdiff1d(first, second)) + _left_out(
            a, 1, np.setdiff1d(second, first)
        )
    return text + " Fit both to the same rows, with `dropna` or `subset=`."


def _positions(fit: Fit) -> Index:
    return np.concatenate(fit.source().collect(lambda rows: np.asarray(rows.variables[ROW])))


def _left_out(fit: Fit, number: int, positions: Index) -> str:
    if not len(positions):
        return ""
    data, selection = fit.training_data().take(positions), fit.frame.selection
    gaps = [name for name in selection.names if missing(_column(data, name)) is not None]
    causes = [f"missing values in {listing(gaps)}"] if gaps else []
    if selection.subset is not None:
        causes.append(f"its subset `{selection.subset.label}`")
    cause = " or ".join(causes) or "weights of zero, or terms that have no value there"
    shown = ", ".join(map(str, positions[:5])) + (", …" if len(positions) > 5 else "")
    return f" Only model {number} leaves out the {len(positions):,} at positions {shown}, because of {cause}."


def _digest(shared: list[str], rows: Rows) -> Array:
    """Sums over the rows of hashes, so that neither their order nor their chunks matter."""
    columns = [rows.variables[label] for label in shared]
    # Single precision forgives the rounding between two ways of writing one proportion.
    y, weights = np.asarray(rows.y, np.float32), rows.prior().astype(np.float32)
    position, values = (
        np.asarray(rows.variables[ROW]),
        [each for c in columns for each in np.atleast_2d(c.codes if isinstance(c, Factor) else c.T)],
    )
    own = [y] if y.ndim == 1 else list(y.T)
    hashes = np.array(
        [_hash(each) for each in ([position], [position, *own], [*own, *values], [*own, weights])]
    )
    return hashes.sum(axis=1) if rows.frequencies is None else hashes @ rows.frequencies


def _hash(columns: list[np.ndarray]) -> Array:
    """A number from −1/2 to 1/2 for each row, by rounds of xor-shift and multiplication."""
    state = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        state += (column.astype(np.float64) + 0.0).view(np.uint64)
        for _ in range(2):
            state ^= state >> np.uint64(32)
            state *= np.uint64(0x9E3779B97F4A7C15)
    return state / 2.0**64 - 0.5
