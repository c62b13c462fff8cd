"""`fs`: a random curve for each level of a factor (Pedersen et al. 2019)."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.smooths.basis import Basis, reflection
from batten.smooths.covariates import Covariates
from batten.smooths.draft import BasisDraft, ColumnSums
from batten.smooths.local import Indicator, Product


def construct(covariates: Covariates) -> BasisDraft:
    """The curves share one smoothness, and each function of their null space has a variance too."""
    groups, curve = covariates.groups_and_curve()
    if len(groups.factors) > 1:
        raise covariates.error("takes one factor. Join its factors into one column.")
    return curve.then(partial(_for_each_group, groups), needs_gram=True)


def _for_each_group(groups: Indicator, curve: Basis, sums: ColumnSums) -> Basis:
    curve = _with_orthonormal_null_space(curve, sums).projected()
    free = curve.unpenalised
    diagonals = np.tile(np.vstack([curve.diagonals, np.eye(curve.size)[free]]), groups.size)
    scales = curve.scales + (1.0,) * int(free.sum())
    return Basis(Product((groups, curve.local)), None, diagonals, scales, groups=groups)


def _with_orthonormal_null_space(curve: Basis, sums: ColumnSums) -> Basis:
    """A penalty on the null functions depends on how they are chosen, and this is mgcv's choice.

    They are orthonormal over the rows, and orthogonal to the other columns. All of them but the first are
    also orthogonal to the first textbook column.
    """
    free, transform = curve.unpenalised, curve.matrix.copy()
    if not free.any():
        return curve
    first, null = transform @ curve.to_textbook[0], transform[:, free]
    values, vectors = np.linalg.eigh(sums.products(null, null))
    null = null @ (vectors / np.sqrt(values))
    transform[:, free] = null = null @ reflection(sums.products(null, first))
    transform[:, ~free] -= null @ sums.products(null, transform[:, ~free])
    return replace(curve, transform=transform, textbook=None)
