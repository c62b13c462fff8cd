"""A finished smooth, as the engine and a fitted model hold it."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from batten.arrays import Array, Mask
from batten.data import Columns
from batten.engine.blocks import Block
from batten.errors import BattenError
from batten.smooths.bases import BASES
from batten.smooths.local import Local
from batten.smooths.spec import FUNCTIONS

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class TermPenalty:
    """λ·S over a part's columns. In the units of the data it is `scale` times that.

    S is diag(`diagonal`), unless it has a `root`. Then S = root'·root, and `diagonal` is only its diagonal.
    """

    label: str
    diagonal: Array
    shared: str | None = None  # Equal for penalties that have one λ.
    sp: float | None = None  # λ, if it is fixed.
    scale: float = 1.0
    root: "csr_array | None" = None
    root_weights: Array | None = field(default=None, kw_only=True)
    """If the part's penalties all have one root, S = root'·diag(these)·root."""
    neighbours: "csr_array | None" = None  # For a field, the rest of S beside its `diagonal`.
    totals: Array | None = None  # For a field, the c of the constraint c'·coef = 0 that centres it.


@dataclass(frozen=True)
class Part:
    """One row of a summary: the whole smooth, or its curve for one `level` of a factor `by`."""

    label: str
    columns: slice
    variables: tuple[str, ...]
    by: str | None
    level: str | None
    basis: str  # The name of its basis, or of its function if that is a tensor product or a smoother.
    k: int
    penalties: tuple[TermPenalty, ...]
    textbook: Array | None = None
    """The map from its coefficients to the textbook's, if those are others. See `Basis.textbook`."""
    centred: bool = True
    """False if its curve is not centred although its basis would be: it has `pc`, or sums over matrices."""

    @property
    def is_random(self) -> bool:
        """Whether its coefficients belong to groups from a population, as random effects and curves do."""
        return self.basis in BASES and BASES[self.basis].random

    @property
    def is_random_effect(self) -> bool:
        """Whether it is random intercepts or slopes, with no curve."""
        return self.is_random and BASES[self.basis].of_levels

    @property
    def is_centred(self) -> bool:
        """Whether a constraint makes its curve sum to zero over the rows."""
        centred = self.basis not in BASES or BASES[self.basis].centred
        return centred and self.centred and (self.by is None or self.level is not None)

    @property
    def is_tensor(self) -> bool:
        """Whether it is a product of margins, whose variables may be in different units."""
        return self.basis in FUNCTIONS and FUNCTIONS[self.basis].product

    def log_jacobian(self, fitted: Mask) -> float:
        """The log of the factor by which `textbook` stretches the `fitted` coefficients with no penalty."""
        if self.textbook is None:
            return 0.0
        for each in self.penalties:
            fitted = fitted & (each.diagonal == 0)
        null = self.textbook.compress(fitted, axis=1)
        # Most smooths have one such coefficient, for which the general routine is far slower.
        if null.shape[1] == 1:
            return math.log(math.hypot(*null.ravel().tolist()))
        return float(np.linalg.slogdet(null.T.dot(null))[1]) / 2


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

    @property
    def is_field(self) -> bool:
        """Whether its penalty is sparse and not diagonal."""
        return any(each.neighbours is not None for each in self.parts[0].penalties)

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        """The local rows, or their derivative along the one `numeric` variable."""
        if derivative and len(self.numeric) != 1:
            raise BattenError(
                f"A derivative needs a smooth of one numeric variable, and {self.parts[0].label} has "
                f"{len(self.numeric)}."
            )
        return self.local.rows(variables, derivative)
