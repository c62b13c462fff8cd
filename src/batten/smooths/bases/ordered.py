"""`ord`: a value for each level of an ordered factor, penalised by differences (Gertheiss and Tutz 2009)."""

import numpy as np

from batten.data import Levels
from batten.smooths.basis import Basis, from_root
from batten.smooths.covariates import MAX_K, Covariates


def construct(covariates: Covariates) -> Basis:
    """With `m = 2` the smoothest effect rises by equal steps, and with `m = 1` it is flat."""
    levels = covariates.survey.columns[covariates.variable]
    if len(covariates.margin.variables) > 1 or not isinstance(levels, Levels):
        raise covariates.error("needs one ordered factor.")
    if not levels.ordered and levels.numbers is None:
        raise covariates.error(
            f"needs to know the order of the levels of `{covariates.variable}`. Make it an ordered category, "
            f"or write ordered({covariates.variable}, levels = c(...))."
        )
    local = covariates.indicator()
    if local.size > MAX_K:
        raise covariates.error(f"has {local.size:,} levels, and the limit is {MAX_K:,}. Smooth a number.")
    identity = np.eye(local.size)
    root = np.diff(identity, min(covariates.orders(2, least=1)[0], local.size - 1), axis=0)
    return from_root(local, identity, root, len(root))
