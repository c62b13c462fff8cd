"""Curves are the population's unless the user names a group."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import batten as bt

BAND = ["fit", "se", "lower", "upper"]
RANDOM = [
    's(Chick, bs = "re") + s(Chick, Time, bs = "re")',
    's(Time, Chick, bs = "fs", k = 4)',
    's(Diet, Chick, bs = "re")',
    's(factor(Chick), bs = "re", by = Diet)',
]


@pytest.fixture(scope="module", params=RANDOM)
def m(request):
    return bt.gam(f"weight ~ Diet + s(Time, k = 5) + {request.param}", bt.datasets.load("chickweight"))


def test_an_effect_is_the_prediction_for_an_unseen_group(m):
    table = m.effect("Time", by="Diet", n=4)
    assert table.attrs["at"] == {}
    assert_allclose(table[BAND], m.predict_interval(table.assign(Chick="new")))


def test_a_named_group_keeps_its_effects(m):
    for table in (m.effect("Time", at={"Chick": "c1"}, n=4), m.effect("Time", by="Chick", n=4)):
        assert_allclose(table[BAND], m.predict_interval(table.assign(**table.attrs["at"])))


def test_a_difference_is_the_populations_and_can_exclude_terms(m):
    gap = m.difference("Time", "Diet", ("d2", "d1"), n=3)
    want = m.summary().coefficients.loc["Dietd2", ["estimate", "std_error"]]
    assert_allclose(gap[["fit", "se"]], np.tile(want, (3, 1)))
    assert_allclose(m.difference("Time", "Diet", ("d2", "d1"), exclude="Diet")[BAND], 0, atol=1e-12)


def test_a_column_names_the_populations_term(m):
    assert_allclose(m.derivative("Time"), m.derivative("s(Time)"))


def test_a_dose_is_the_populations(m):
    dose = m.effective_dose("Time", 100)["dose"].item()
    assert_allclose(m.predict({"Time": [dose], "Diet": ["d1"], "Chick": ["new"]}), 100)


def test_a_figure_draws_the_population_and_says_so(m):
    ax = Figure().subplots()
    m.plot_effect("Time", ax=ax)
    assert ax.get_title("left") == "At Diet = d1, with no random effect of Chick"
    assert_allclose(ax.lines[-1].get_ydata(), m.effect("Time")["fit"])
