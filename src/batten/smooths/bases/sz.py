"""`sz`: curves for the levels of some factors, which sum to zero over the levels of each."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.smooths.basis import Basis, kron, reflection
from batten.smooths.covariates import Covariates
from batten.smooths.draft import BasisDraft, ColumnSums
from batten.smooths.local import Indicator, Product

MAX_CONTRASTS = 5000


def construct(covariates: Covariates) -> BasisDraft:
    """As in mgcv, each curve has its own smoothing parameter unless the term says that they share one."""
    groups, curve = covariates.groups_and_curve()
    if groups.size * curve.basis.size > MAX_CONTRASTS:
        raise covariates.error(
            f"has {groups.size:,} curves of {curve.basis.size} columns, and the limit is "
            f'{MAX_CONTRASTS:,} in all. Use bs = "fs", or a smaller k.'
        )
    return curve.then(partial(_deviations, groups, covariates.shares_sp or covariates.one_sp))


def _deviations(groups: Indicator, shared: bool, curve: Basis, sums: ColumnSums) -> Basis:
    """Group j's curve has the coefficients (cⱼ' ⊗ I)·coef, where cⱼ is row j of orthonormal contrasts.

    So its penalty is cⱼcⱼ' ⊗ S. These add up to I ⊗ S, which is diagonal.
    """
    own = [reflection(np.ones(count))[:, 1:] for count in groups.counts[::-1]]
    contrasts, curve = kron(*own), curve.projected()
    # The textbook leaves out each factor's last level, and takes the groups with the last factor fastest.
    order = np.arange(groups.size).reshape(groups.counts, order="F")
    written = order[(slice(-1),) * order.ndim].ravel()
    basis = Basis(
        Product((groups, curve.local)),
        kron(contrasts, np.eye(curve.size)),
        np.tile(curve.diagonals, contrasts.shape[1]),
        curve.scales,
        kron(contrasts[written], curve.to_textbook),
    )
    if shared:
        return basis
    from scipy import sparse

    rows, root = contrasts[order.ravel()], np.diag(np.sqrt(curve.diagonals[0]))[~curve.unpenalised]
    roots = tuple(sparse.kron(sparse.csr_array(row[None]), sparse.csr_array(root), "csr") for row in rows)
    return replace(
        basis, diagonals=kron(rows**2, curve.diagonals), scales=curve.scales * len(rows), roots=roots
    )
