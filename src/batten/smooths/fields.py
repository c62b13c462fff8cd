"""A basis or a smooth whose penalty is sparse, in the usual form for the models that cannot hold it so."""

from dataclasses import replace

import numpy as np

from batten.errors import BattenError
from batten.smooths.basis import Basis, centred
from batten.smooths.covariates import MAX_K
from batten.smooths.smooth import Smooth

ROUNDING = 1e-10
"""An eigenvalue is zero below this share of the largest."""


def diagonalised(basis: Basis, label: str) -> Basis:
    """The basis along the eigenvectors of its penalty."""
    assert basis.neighbours is not None
    if basis.size > MAX_K:
        raise BattenError(
            f"{label} has {basis.size:,} regions. With `by`, `fx`, `select`, LOOCV, Cox's model or several "
            f"predictors, the limit at full rank is {MAX_K:,}. Give k."
        )
    values, vectors = np.linalg.eigh(basis.neighbours.toarray() + np.diag(basis.diagonals[0]))
    values[values < ROUNDING * values[-1]] = 0.0
    return replace(basis, transform=vectors, diagonals=values[None], textbook=vectors, neighbours=None)


def dense_field(smooth: Smooth) -> Smooth:
    (part,) = smooth.parts
    (own,) = part.penalties
    basis = Basis(
        smooth.local, None, own.diagonal[None], (own.scale,), totals=own.totals, neighbours=own.neighbours
    )
    basis = centred(diagonalised(basis, part.label))
    penalty = replace(own, diagonal=basis.diagonals[0], scale=basis.scales[0], neighbours=None, totals=None)
    part = replace(
        part, columns=slice(0, basis.size), k=basis.size, penalties=(penalty,), textbook=basis.textbook
    )
    return replace(smooth, transform=basis.transform, parts=(part,))
