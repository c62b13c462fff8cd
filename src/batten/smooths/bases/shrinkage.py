"""Shrinkage versions of other bases, which the penalty can take out of the model altogether."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from batten.smooths.basis import Basis
from batten.smooths.request import Request


def shrunk(learn: Callable[[Request], Basis]) -> Callable[[Request], Basis]:
    """Give the null space a tenth of the least positive eigenvalue (Marra and Wood 2011, §2.2)."""

    def learn_shrunk(request: Request) -> Basis:
        basis = learn(request)
        free = basis.unpenalised
        diagonals = np.where(free, 0.1 * basis.diagonals[0, ~free].min(), basis.diagonals)
        return replace(basis, diagonals=diagonals, constant=None)

    return learn_shrunk
