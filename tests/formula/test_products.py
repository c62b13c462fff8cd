"""Interactions of numbers."""

import numpy as np
import pandas as pd
import pytest

import batten as bt

DATA = pd.DataFrame(np.random.default_rng(0).random((30, 4)), columns=list("yabc"))


def test_the_columns_are_the_products():
    matrix = np.asarray(bt.lm("y ~ 0 + a:b + a:scale(b):c", DATA).model_matrix())
    a, b, c = DATA.a, DATA.b, DATA.c
    np.testing.assert_allclose(matrix.T, [a * b, a * c * (b - b.mean()) / b.std()])


@pytest.mark.parametrize("term", ["a:b", "a:b:c:I(a - c)"])
def test_a_product_whose_squares_would_overflow_is_refused(term):
    with pytest.raises(bt.BattenError, match=r"`a:b.*` has values of size over 1e\+150"):
        bt.lm(f"y ~ a + {term}", DATA * 1e99)
