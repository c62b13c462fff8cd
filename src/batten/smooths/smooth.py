"""A finished smooth, as the engine and a fitted model hold it."""

from dataclasses import dataclass

from batten.arrays import Array
from batten.data import Columns
from batten.engine.blocks import Block
from batten.errors import BattenError
from batten.smooths.local import Local


@dataclass(frozen=True)
class Penalty:
    """λ·diag(`diagonal`) over a part's columns. In the units of the data it is `scale` times that."""

    label: str
    diagonal: Array
    shared: str | None = None  # Equal for penalties that have one λ.
    sp: float | None = None  # λ, if it is fixed.
    scale: float = 1.0


@dataclass(frozen=True)
class Part:
    """One row of a summary: the whole smooth, or its curve for one `level` of a factor `by`."""

    label: str
    columns: slice
    variables: tuple[str, ...]
    by: str | None
    level: str | None
    basis: str
    k: int
    penalties: tuple[Penalty, ...]

    @property
    def is_random(self) -> bool:
        """Whether its coefficients belong to groups from a population, as random effects and curves do."""
        return self.basis in ("re", "fs")

    @property
    def is_random_effect(self) -> bool:
        """Whether it is random intercepts or slopes, with no curve."""
        return self.basis == "re"

    @property
    def is_centred(self) -> bool:
        """Whether a constraint makes its curve sum to zero over the rows."""
        return self.basis not in ("re", "fs", "sz") and (self.by is None or self.level is not None)

    @property
    def is_tensor(self) -> bool:
        """Whether it is a product of margins, whose variables may be in different units."""
        return self.basis in ("te", "ti", "t2")


@dataclass(frozen=True)
class Groups:
    """The block is indicator(group) ⊗ dense(width), for `count` groups that the factors in `key` make."""

    key: tuple[str, ...]
    count: int
    width: int


@dataclass(frozen=True)
class Smooth:
    """The columns `rows()`·`transform`. A shape asks for `constraints`·coef ≥ 0."""

    local: Local
    transform: Array | None
    parts: tuple[Part, ...]
    numeric: tuple[str, ...]
    groups: Groups | None = None
    constraints: Array | None = None

    @property
    def size(self) -> int:
        return self.parts[-1].columns.stop

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        """The local rows, or their derivative along the one `numeric` variable."""
        if derivative and len(self.numeric) != 1:
            raise BattenError(
                f"A derivative needs a smooth of one numeric variable, and {self.parts[0].label} has "
                f"{len(self.numeric)}."
            )
        return self.local.rows(variables, derivative)
