"""Recipes for the rows of B, the local factor of a term's columns B·T."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, cast

import numpy as np

from batten.arrays import Array, Index
from batten.data import Columns, Factor
from batten.engine.blocks import Block, dense_block, indicator_block, kronecker
from batten.engine.splines import BSplines


class Local(Protocol):
    """Gives rows of B, or their derivative along its one numeric variable."""

    @property
    def size(self) -> int: ...

    def rows(self, variables: Columns, derivative: int = 0) -> Block: ...


def numbers(variables: Columns, label: str) -> Array:
    return cast(Array, variables[label])


def unheld(label: str) -> str:
    """Where a variable is held within its range, the key of its own values, along which a cycle goes on."""
    return f"(unheld){label}"


def nested(local: Local) -> Iterator[Local]:
    """The recipe, and all those that it is made from."""
    yield local
    inner = local.factors if isinstance(local, Product) else [local.inner] if hasattr(local, "inner") else ()
    for each in inner:
        yield from nested(each)


def periodic_variables(local: Local) -> set[str]:
    """The variables along which the rows repeat."""
    return {e.variable for e in nested(local) if isinstance(e, Curve) and e.splines.beyond == "periodic"}


@dataclass(frozen=True)
class Curve:
    """B-splines of one variable."""

    variable: str
    splines: BSplines

    @property
    def size(self) -> int:
        return self.splines.size

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        return self.splines.rows(self.x(variables), derivative)

    def x(self, variables: Columns) -> Array:
        label = self.variable
        if self.splines.beyond == "periodic" and unheld(label) in variables:
            label = unheld(label)
        return numbers(variables, label)


@dataclass(frozen=True)
class Slope:
    """One column: the variable itself."""

    variable: str

    @property
    def size(self) -> int:
        return 1

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        x = numbers(variables, self.variable)[:, None]
        return dense_block(np.full_like(x, derivative == 1) if derivative else x)


@dataclass(frozen=True)
class Indicator:
    """One column for each combination of some factors' levels, the first factor varying fastest.

    With `kept` (sorted numbers of combinations) only those have a column. Others give rows of zeros.
    """

    factors: tuple[str, ...]
    counts: tuple[int, ...]
    kept: Index | None = None

    @property
    def size(self) -> int:
        return math.prod(self.counts) if self.kept is None else len(self.kept)

    def combinations(self, variables: Columns) -> Index:
        """The number of each row's combination; negative if one of its levels is unknown."""
        *faster, numbered = (cast(Factor, variables[label]).codes for label in self.factors)
        for codes, count in zip(faster[::-1], self.counts[-2::-1], strict=True):
            numbered = np.where((codes < 0) | (numbered < 0), -1, numbered.astype(np.int64) * count + codes)
        return numbered

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        codes = self.combinations(variables)
        if self.kept is not None:
            places = np.searchsorted(self.kept, codes).clip(max=len(self.kept) - 1)
            codes = np.where(self.kept[places] == codes, places, -1)
        return indicator_block(codes, self.size)


@dataclass(frozen=True)
class Product:
    """The row-wise Kronecker product, the last factor varying fastest."""

    factors: tuple[Local, ...]

    @property
    def size(self) -> int:
        return math.prod(each.size for each in self.factors)

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        return reduce(kronecker, [each.rows(variables, derivative) for each in self.factors])


@dataclass(frozen=True)
class Projected:
    """The dense columns B·matrix."""

    inner: Local
    matrix: Array

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        return dense_block(self.inner.rows(variables, derivative).times(self.matrix))


@dataclass(frozen=True)
class Scaled:
    """Each row times a variable, which a derivative holds fixed."""

    inner: Local
    by: str

    @property
    def size(self) -> int:
        return self.inner.size

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        return self.inner.rows(variables, derivative).scaled(numbers(variables, self.by))
