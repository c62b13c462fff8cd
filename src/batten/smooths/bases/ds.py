"""`ds`: Duchon's (1977) splines, of which the thin plate spline is one."""

import math

from batten.errors import warn
from batten.smooths.bases import tp
from batten.smooths.bases.kernels import Kernel, low_rank
from batten.smooths.basis import Basis
from batten.smooths.covariates import MAX_K, MAX_ORDER, Covariates


def construct(covariates: Covariates) -> Basis:
    """`m = c(m, s)` penalises the m-th derivatives, with each frequency ω weighted by |ω|²ˢ."""
    dimension = len(covariates.margin.variables)
    order, frequency = covariates.parameters(2, 0)
    if order % 1 or not 1 <= order <= MAX_ORDER or 2 * frequency % 1 or abs(2 * frequency) >= dimension:
        raise covariates.error(
            f"needs m = c(m, s), with a whole m from 1 to {MAX_ORDER}, and s a multiple of 0.5 that is "
            f"less than {dimension / 2:g} in size."
        )
    if 2 * (order + frequency) <= dimension:
        frequency = (dimension + 1) / 2 - order
        warn(f"{covariates.term} is continuous only if m + s > {dimension / 2:g}, so s is {frequency:g}.")
    power, free = 2 * (order + frequency) - dimension, math.comb(int(order) + dimension - 1, dimension)
    if free >= MAX_K:
        raise covariates.error(f"has {free:,} functions with no penalty, which is too many. Lower m.")
    covariates.check_unit(max(power, order))
    default = free + (10, 30, 100)[min(dimension, 3) - 1]
    k, knots, weights = tp.choose_knots(covariates, default, free + 1, tp.EXACT_POINTS)
    return low_rank(covariates, Kernel("duchon", power), int(order), k, knots, weights, proper=False)
