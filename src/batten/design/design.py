"""The frozen recipe for a model matrix, and where each term's columns lie in it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array, Index
from batten.data import ROW, Columns
from batten.design.parametric import Parametric
from batten.design.variables import Variable
from batten.design.whitening import Whitening
from batten.engine.blocks import Block, adjacent, dense_block
from batten.engine.matrix import Matrix
from batten.smooths import Part, Smooth

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Span:
    """One row of a summary: the intercept, a parametric term, or a smooth (for one level of its `by`)."""

    label: str
    columns: Index
    """Its places among the engine's columns."""
    variables: tuple[str, ...] = ()
    term: Parametric | Smooth | None = None
    part: Part | None = None

    @property
    def names(self) -> list[str]:
        """Its coefficients' names."""
        if isinstance(self.term, Parametric):
            return self.term.names
        return (
            [self.label] if self.part is None else [f"{self.label}.{j + 1}" for j in range(len(self.columns))]
        )


@dataclass(frozen=True)
class Design:
    """Terms, in R's order, and how the engine holds them.

    The engine's columns are the intercept and the `dense` terms, whitened; then each of the `local` terms;
    then the `grouped` ones, group by group. Those three hold positions in `terms`.
    """

    variables: tuple[Variable, ...]
    intercept: bool
    terms: tuple[Parametric | Smooth, ...]
    dense: tuple[int, ...]
    local: tuple[int, ...]
    grouped: tuple[int, ...]
    whitening: Whitening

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
        spans = [Span(INTERCEPT, np.arange(1))] if self.intercept else []
        for term, columns in zip(self.terms, self.places, strict=True):
            if isinstance(term, Parametric):
                spans.append(Span(term.label, columns, term.variables, term))
            else:
                spans += [Span(p.label, columns[p.columns], _variables(p), term, p) for p in term.parts]
        return {span.label: span for span in spans}

    @cached_property
    def order(self) -> Index:
        """The engine's column for each coefficient, in R's order."""
        return np.concatenate([np.arange(int(self.intercept)), *self.places])

    @property
    def size(self) -> int:
        return len(self.order)

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names, in R's order."""
        return [name for span in self.spans.values() for name in span.names]

    def unwhitened(self, internal: Array) -> Array:
        """The engine's coefficients (the first axis) as those of the terms' own columns."""
        size = len(self.whitening.centre)
        return np.concatenate([self.whitening.matrix.dot(internal[:size]), internal[size:]])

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
        rows, parts = len(variables[ROW]), []
        if self.intercept or self.dense:
            columns = self.dense_columns(variables, without)
            if whitened and self.whitening.delicate:
                columns = self.whitening.apply(columns)
            later = whitened and self.dense and not self.whitening.delicate
            parts.append((dense_block(columns), self.whitening.matrix if later else None))
        parts += [_block(self.terms[index], variables, without) for index in self.local]
        group = None
        if self.grouped:
            terms = [self.terms[index] for index in self.grouped]
            group = _interleaved([_block(term, variables, without, group_width(term))[0] for term in terms])
        return Matrix.of(rows, parts, group)

    def dense_columns(self, variables: Columns, without: Collection[str] = ()) -> Array:
        """The intercept and the dense terms, not whitened."""
        terms: list[Any] = [self.terms[index] for index in self.dense]
        first = int(self.intercept)
        # Filled by column, then turned once: strided writes would touch every cache line for each column.
        columns = np.zeros((first + sum([term.size for term in terms]), len(variables[ROW]))).T
        columns[:, :first] = INTERCEPT not in without
        with np.errstate(over="ignore", invalid="ignore"):
            for term in terms:
                if term.label not in without:
                    term.write(variables, columns[:, first : first + term.size])
                first += term.size
        return np.ascontiguousarray(columns)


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
    if left_out:
        transform = np.eye(term.size) if transform is None else transform.copy()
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
