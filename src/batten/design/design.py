"""The frozen recipe for a model matrix, and where each term's columns lie in it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from batten.arrays import Array, Index, Mask
from batten.data import ROW, Columns
from batten.design.averaging import Average, averaged_matrix
from batten.design.parametric import Parametric
from batten.design.shifts import Shift
from batten.design.variables import Variable
from batten.design.whitening import Whitening
from batten.engine.blocks import Block, adjacent, dense_block
from batten.engine.matrix import Matrix
from batten.smooths import Part, Smooth
from batten.smooths.local import Curve

if TYPE_CHECKING:
    from scipy.sparse import csc_array

INTERCEPT = "(Intercept)"
FEWEST_CURVE_ROWS = 10_000


@dataclass(frozen=True)
class Span:
    """One row of a summary: the intercept, a parametric term, or a smooth (for one level of its `by`)."""

    label: str
    columns: Index
    """Its places among the engine's columns."""
    variables: tuple[str, ...] = ()
    term: Parametric | Smooth | None = None
    part: Part | None = None
    prefix: str = ""
    """With which its label begins if it belongs to a further parameter, as in `sigma: `."""

    @property
    def names(self) -> list[str]:
        """Its coefficients' names."""
        if isinstance(self.term, Parametric):
            return [self.prefix + name for name in self.term.names] if self.prefix else self.term.names
        return (
            [self.label] if self.part is None else [f"{self.label}.{j + 1}" for j in range(len(self.columns))]
        )


@dataclass(frozen=True)
class Design:
    """Terms, in R's order, and how the engine holds them.

    The engine's columns are the intercept and the `dense` terms, whitened; then each of the `local` terms;
    then the `grouped` ones, group by group. Those three hold positions in `terms`. Any `shifts` are made
    before the whitening. Coefficients are reported for the terms' own columns, which have neither.
    """

    variables: tuple[Variable, ...]
    intercept: bool
    terms: tuple[Parametric | Smooth, ...]
    dense: tuple[int, ...]
    local: tuple[int, ...]
    grouped: tuple[int, ...]
    whitening: Whitening
    shifts: tuple[Shift, ...] = ()
    relative: bool = field(default=False, kw_only=True)
    """Whether the intercept only centres the other columns, as in Cox's model. It is then not reported."""
    sparse: int = 0
    """How many of the last `local` terms have sparse cross-products. If any has, none is `grouped`."""

    additive = True
    """Whether its linear predictor is the sum of its terms' parts."""

    @cached_property
    def parametric(self) -> dict[int, Parametric]:
        """The parametric terms by position, and any intercept at -1, as a term of no variables."""
        terms = {index: term for index, term in enumerate(self.terms) if isinstance(term, Parametric)}
        return ({-1: Parametric(INTERCEPT, ())} if self.intercept else {}) | terms

    @cached_property
    def places(self) -> list[Index]:
        """The engine's columns for each term."""
        places, first = {}, int(self.intercept)
        for index in self.dense + self.local:
            size = self.terms[index].size
            places[index], first = np.arange(first, first + size), first + size
        widths = [group_width(self.terms[index]) for index in self.grouped]
        for index, width in zip(self.grouped, widths, strict=True):
            group, member = np.divmod(np.arange(self.terms[index].size), width)
            places[index], first = first + group * sum(widths) + member, first + width
        return [places[index] for index in range(len(self.terms))]

    @cached_property
    def spans(self) -> dict[str, Span]:
        """By label, in R's order."""
        spans = [Span(INTERCEPT, np.arange(1))] if self.intercept and not self.relative else []
        for term, columns in zip(self.terms, self.places, strict=True):
            if isinstance(term, Parametric):
                spans.append(Span(term.label, columns, term.variables, term))
            else:
                spans += [Span(p.label, columns[p.columns], _variables(p), term, p) for p in term.parts]
        return {span.label: span for span in spans}

    @cached_property
    def order(self) -> Index:
        """The engine's column for each coefficient, in R's order."""
        return np.concatenate([np.arange(int(self.intercept and not self.relative)), *self.places])

    @property
    def size(self) -> int:
        return len(self.order) + self.relative

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names, in R's order."""
        return [name for span in self.spans.values() for name in span.names]

    def with_terms(self, terms: Sequence[Parametric | Smooth]) -> Self:
        """The design with others of the same sizes in the places of its terms."""
        return replace(self, terms=tuple(terms))

    def unwhitened(self, internal: Array) -> Array:
        """The engine's coefficients (the first axis) as those of the terms' own columns."""
        size = len(self.whitening.centre)
        if self.shifts:
            return self.reporting @ internal
        return np.concatenate([self.whitening.matrix.dot(internal[:size]), internal[size:]])

    def whitened_row(self, row: Array) -> Array:
        """A row of the terms' own columns as one of the engine's, so that it gives the same prediction."""
        size = len(self.whitening.centre)
        if self.shifts:
            return row @ self.reporting
        return np.concatenate([row[:size] @ self.whitening.matrix, row[size:]])

    def unwhitened_row(self, row: Array) -> Array:
        """The inverse of `whitened_row`."""
        size = len(self.whitening.centre)
        shifted = row.copy()
        shifted[:size] = np.linalg.solve(self.whitening.matrix.T, row[:size])
        own = shifted
        for _ in self.shifts:
            own = shifted + own @ self._shear
        return own

    def whitened_coef(self, reported: Array) -> Array:
        """The inverse of `unwhitened`."""
        size, shifted = len(self.whitening.centre), reported
        # (I − A)⁻¹ = I + A + A² + …, which ends, as each shift subtracts terms with fewer numbers.
        for _ in self.shifts:
            shifted = reported + self._shear @ shifted
        head = (
            solve_triangular(self.whitening.matrix, shifted[:size], check_finite=False)
            if size
            else shifted[:0]
        )
        return np.concatenate([head, shifted[size:]])

    @property
    def mixes_only_head(self) -> bool:
        """Whether the whitening of the first columns is all that `unwhitened` has to undo."""
        return not self.shifts

    @cached_property
    def mixed(self) -> Index:
        """The columns that are whitened or shifted. Outside them, `reporting` has the identity's columns."""
        dense = np.arange(len(self.whitening.centre))
        return np.unique(np.concatenate([dense, *(self.places[each.term] for each in self.shifts)]))

    @cached_property
    def reporting(self) -> "csc_array":
        """`unwhitened` as a matrix."""
        from scipy import sparse

        others = sparse.eye_array(self.size - len(self.whitening.centre))
        whitening = sparse.block_diag([sparse.csc_array(self.whitening.matrix), others], "csc")
        return whitening - self._shear @ whitening if self.shifts else whitening

    @cached_property
    def subtracted(self) -> "dict[Shift, tuple[Index, csc_array]]":
        """For each shift, the columns of its term's margins, and the multiples of them that it subtracts."""
        found = {}
        for shift in self.shifts:
            margins = shift.margins(self.parametric)
            columns = np.concatenate([self.places[index] if index >= 0 else [0] for index in margins])
            found[shift] = columns, shift.multiples(self.parametric)
        return found

    @cached_property
    def _shear(self) -> "csc_array":
        """The A for which the shifted columns are X − X·A."""
        from scipy import sparse

        total = sparse.csc_array((self.size, self.size))
        for shift, (columns, multiples) in self.subtracted.items():
            entries = multiples.tocoo()
            places = columns[entries.row], self.places[shift.term][entries.col]
            total += sparse.csc_array((entries.data, places), total.shape)
        return total

    def log_jacobian(self, aliased: Mask) -> float:
        """log|∂reported/∂engine| over the unpenalised coefficients that are fitted.

        REML integrates these over a flat prior, so its score for the terms' own columns, and for the smooths'
        textbook coefficients, is the engine's less this. A shift adds nothing to it.
        """
        scales = self.whitening.mixing.diagonal()
        smooths = [
            span.part.log_jacobian(~aliased[span.columns]) for span in self.spans.values() if span.part
        ]
        return float(np.log(np.abs(scales[~aliased[: len(scales)]])).sum()) + sum(smooths)

    def all_but(self, labels: Collection[str]) -> frozenset[str]:
        """What to leave out so that only these spans remain. An intercept that is not reported goes too."""
        return frozenset([*self.spans, *[INTERCEPT] * self.relative]).difference(labels)

    def needed(self, without: Collection[str] = ()) -> tuple[Variable, ...]:
        """The variables that are read if the spans `without` are left out."""
        if not without:
            return self.variables
        labels = {
            label for span in self.spans.values() if span.label not in without for label in span.variables
        }
        return tuple(each for each in self.variables if each.label in labels)

    def matrix(self, variables: Columns, without: Collection[str] = (), whitened: bool = True) -> Matrix:
        """The rows of the model matrix, with zeros for the spans whose labels are in `without`."""
        if Average in map(type, variables.values()):
            return averaged_matrix(self, variables, without, whitened)
        rows, parts = len(variables[ROW]), list[tuple[Block, Array | None]]()
        shifts = {each.term: each for each in self.shifts if whitened}
        if self.intercept or self.dense:
            columns = self.dense_columns(variables, without, whitened)
            if whitened and self.whitening.delicate:
                columns = self.whitening.apply(columns)
            later = whitened and self.dense and not self.whitening.delicate
            parts.append((dense_block(columns), self.whitening.matrix if later else None))
        parts += [
            (self._shifted(shifts[index], variables, without), None)
            if index in shifts
            else _block(self.terms[index], variables, without)
            for index in self.local
        ]
        group = None
        if self.grouped:
            terms = [self.terms[index] for index in self.grouped]
            group = _interleaved([_block(term, variables, without, group_width(term))[0] for term in terms])
        return Matrix.of(rows, parts, group, self.sparse)

    def compact(self, matrix: Matrix, merge: bool) -> Matrix:
        """Its `matrix` in fewer pieces, for sums over rows: multiplied out if `merge` says so.

        B-splines add up to one, so a curve that comes next can give the intercept's column too.
        """
        if merge:
            return matrix.merged()
        lone = self.intercept and self.local and not (self.dense or self.whitening.delicate)
        return matrix.with_ones_in_second() if lone and self.local[0] in self._curves else matrix

    def eta(self, coef: Array, variables: Columns, offset: Array | None) -> Array:
        """The linear predictor."""
        if not self.sums_curves(variables):
            eta = self.matrix(variables).matvec(coef)
        else:
            own = np.concatenate([self.places[index] for index in self._curves])
            rest = replace(self, local=tuple(index for index in self.local if index not in self._curves))
            eta = rest.matrix(variables).matvec(np.delete(coef, own))
            for index, (curve, transform) in self._curves.items():
                curve.splines.add_curve(curve.x(variables), transform.dot(coef[self.places[index]]), eta)
        return eta if offset is None else eta + offset

    def sums_curves(self, variables: Columns) -> bool:
        """Whether `eta` adds up its curves without making their rows, which for many takes half the time."""
        many = len(variables[ROW]) >= FEWEST_CURVE_ROWS
        return many and bool(self._curves) and Average not in map(type, variables.values())

    @cached_property
    def _curves(self) -> dict[int, tuple[Curve, Array]]:
        """The local terms that are splines of one variable, with their transforms."""
        return {
            index: (term.local, term.transform)
            for index in self.local
            if isinstance(term := self.terms[index], Smooth)
            and isinstance(term.local, Curve)
            and term.transform is not None
        }

    def linear_form(
        self, variables: Columns, offset: Array | None, without: Collection[str] = (), whitened: bool = True
    ) -> tuple[Matrix, Array | None]:
        """The matrix and the offset that give the linear predictor."""
        return self.matrix(variables, without, whitened), offset

    def dense_columns(self, variables: Columns, without: Collection[str] = (), shifted: bool = True) -> Array:
        """The intercept and the dense terms, not whitened."""
        terms: list[Any] = [self.terms[index] for index in self.dense]
        first, shifts = int(self.intercept), {each.term: each for each in self.shifts if shifted}
        # Filled by column, then turned once: strided writes would touch every cache line for each column.
        columns = np.zeros((first + sum([term.size for term in terms]), len(variables[ROW]))).T
        columns[:, :first] = INTERCEPT not in without
        if not terms:
            return columns
        with np.errstate(over="ignore", invalid="ignore"):
            for index, term in zip(self.dense, terms, strict=True):
                if index in shifts:
                    self._shifted(shifts[index], variables, without).times(None, columns, first)
                elif term.label not in without:
                    term.write(variables, columns[:, first : first + term.size])
                first += term.size
        return np.ascontiguousarray(columns)

    def term_block(self, index: int, without: Collection[str], shifted: bool, variables: Columns) -> Block:
        """One term's columns, before any whitening."""
        for shift in self.shifts if shifted else ():
            if shift.term == index:
                return self._shifted(shift, variables, without)
        block, transform = _block(self.terms[index], variables, without)
        return block if transform is None else dense_block(block.times(transform))

    def _shifted(self, shift: Shift, variables: Columns, without: Collection[str]) -> Block:
        """A shifted term's columns. A margin that is left out counts as zero here too."""
        term = self.parametric[shift.term]
        margins = [self.parametric[index] for index in shift.margins(self.parametric)]
        if all(each.label not in without for each in (term, *margins)):
            return term.block(shift.apply(variables))
        own, first = _block(term, variables, without)[0], 0
        for margin in margins:
            if margin.label not in without:
                multiples = self.subtracted[shift][1][first : first + margin.size].toarray()
                own = dense_block(own.times(None) - margin.block(variables).times(multiples))
            first += margin.size
        return own


def group_width(term: Parametric | Smooth) -> int:
    """The columns that a grouped term has for each group."""
    return 1 if isinstance(term, Parametric) or term.groups is None else term.groups.width


def _variables(part: Part) -> tuple[str, ...]:
    return part.variables if part.by is None else tuple(dict.fromkeys((*part.variables, part.by)))


def _block(
    term: Parametric | Smooth, variables: Columns, without: Collection[str], width: int = 1
) -> tuple[Block, Array | None]:
    parts: Any = (term,) if isinstance(term, Parametric) else term.parts
    left_out = [part for part in parts if part.label in without] if without else ()
    if len(left_out) == len(parts):
        rows = len(variables[ROW])
        return Block(np.zeros(rows, np.int32), adjacent(width), np.zeros((rows, width)), term.size), None
    if isinstance(term, Parametric):
        return term.block(variables), None
    block, transform = term.rows(variables), term.transform
    if left_out and transform is None:
        kept = np.ones(term.size)
        for part in left_out:
            kept[part.columns] = 0.0
        values = block.values * kept[block.starts[:, None] + block.offsets]
        block = Block(block.starts, block.offsets, values, block.size)
    elif left_out and transform is not None:
        transform = transform.copy()
        for part in left_out:
            transform[:, part.columns] = 0.0
    return block, transform


def _interleaved(blocks: list[Block]) -> Block:
    """Blocks over the same groups as one, with each group's columns side by side."""
    if len(blocks) == 1:
        return blocks[0]
    values = np.hstack([block.values for block in blocks])
    # A block that is left out has zeros for its starts, as for its values.
    groups = np.maximum.reduce([block.starts // np.int32(len(block.offsets)) for block in blocks])
    width = values.shape[1]
    return Block(groups * np.int32(width), adjacent(width), values, sum(block.size for block in blocks))
