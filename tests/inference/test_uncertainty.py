import pytest

import batten as bt


@pytest.mark.parametrize("order", [1, -1])
def test_the_corrected_aic_of_a_small_binary_model_is_mgcvs(order):
    """Without the weights' second derivatives it would be 25.14."""
    plasma = bt.datasets.load("plasma").iloc[::order]
    model = bt.gam("ESR ~ s(Fibrinogen) + s(Globulin)", plasma, family="binomial")
    assert model.aic == pytest.approx(25.556, abs=0.01)
