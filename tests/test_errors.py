import pytest

import batten as bt

CARS = bt.datasets.load("cars")


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda: bt.gam("dist ~ s(speed)", CARS, familly="poisson"), "family"),
        (lambda: bt.loess("dist ~ speed", CARS, spam=0.5), "span"),
        (lambda: bt.lm("dist ~ speed", CARS).predict_interval(levels=0.9), "level"),
        (lambda: bt.loess("dist ~ speed", CARS).curve(levels=0.9), "level"),
    ],
)
def test_an_unknown_keyword_names_the_nearest(call, nearest):
    with pytest.raises(bt.BattenError, match=f"Did you mean `{nearest}`"):
        call()


def test_a_missing_argument_is_still_python_s_error():
    with pytest.raises(TypeError, match="data"):
        bt.lm("dist ~ speed")
