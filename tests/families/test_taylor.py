"""Taylor arithmetic against finite differences."""

import math
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy import special

import batten as bt
from batten.families.elementary import SERIES, log1p_over_x, peak_series
from batten.families.taylor import apply, derivatives

POINTS = np.array([[0.2, 0.5, 0.9, 0.03], [0.7, 0.4, 0.6, 0.8]])
OF_ONE = [
    *SERIES,
    *(np.exp, np.sqrt, np.square, np.reciprocal, np.negative, np.abs, np.log2, np.log10),
    *(special.logit, special.gamma, special.erf, special.erfc),
    lambda x: apply(log1p_over_x, x),
    lambda x: apply(peak_series, x),
    lambda x: 2**x - x**3 + 1 / np.exp(x) ** 2,
    lambda x: np.clip(x, 0.1, 0.4),
]
OF_TWO = [
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.hypot, np.logaddexp, np.maximum, np.minimum),
    *(special.xlogy, special.xlog1py, special.betaln),
    lambda a, b: np.where(a > 0.3, np.log(a - 0.3) * b, b * b),
]


@pytest.mark.parametrize("function", [*(lambda a, b, f=f: f(a * b) for f in OF_ONE), *OF_TWO])
@np.errstate(all="ignore")
def test_each_order_is_the_slope_of_the_one_below(function):
    found = derivatives(function, POINTS, 3)
    np.testing.assert_allclose(found.value, function(*POINTS), rtol=1e-12)
    for order in (1, 2, 3):
        for *lower, last in combinations_with_replacement((0, 1), order):
            step = 1e-6 * np.eye(2)[last][:, None]
            ends = [derivatives(function, POINTS + sign * step, 2) for sign in (1, -1)]
            up, down = (each.derivative(*lower) if lower else each.value for each in ends)
            np.testing.assert_allclose(
                found.derivative(*lower, last), (up - down) / 2e-6, rtol=1e-6, atol=1e-6
            )


@pytest.mark.parametrize("function", [special.i0, math.log, np.asarray, np.sum])
def test_a_function_with_no_rule_is_refused_with_those_that_have_one(function):
    with pytest.raises(bt.BattenError, match="gammaln"):
        derivatives(function, POINTS[:1], 2)
