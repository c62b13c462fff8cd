"""The smoothers' figures, and the style that they share with all others."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import PolyCollection
from numpy.testing import assert_allclose

from batten import BattenError, compare_smoothers, datasets, loess, lowess, smooth_spline
from batten.plots import style


@pytest.fixture(autouse=True)
def off_screen():
    matplotlib.use("Agg")
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


def test_a_plot_draws_its_table_on_the_given_axes():
    cars = datasets.load("cars")
    m = smooth_spline(cars["speed"], cars["dist"], df=5)
    figure, ax = pyplot.subplots()
    assert m.plot(ax=ax) is figure
    assert_allclose(ax.lines[0].get_xydata(), m.curve(n=400)[["speed", "fit"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("speed", "dist")


def test_several_predictors_give_contours_or_panels():
    air = datasets.load("airquality")
    assert loess("Ozone ~ Wind + Temp", air).plot().axes[0].get_ylabel() == "Temp"
    m = loess("Ozone ~ Solar.R + Wind + Temp", air)
    assert [ax.get_xlabel() for ax in m.plot().axes] == ["Solar.R", "Wind", "Temp"]
    with pytest.raises(BattenError, match="variable="):
        m.plot(ax=pyplot.gca())


def test_the_overlay_names_every_curve():
    cars = datasets.load("cars")
    x, y = cars["speed"], cars["dist"]
    (ax,) = compare_smoothers(x, y, ["loess", lowess(x, y, 0.2)]).axes
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["Loess, span 0.75", "Lowess, span 0.2", "Straight line"]
    assert_allclose(np.polyfit(*ax.lines[-1].get_data(), 1), np.polyfit(x, y, 1))
    assert len(compare_smoothers(x, y).axes[0].lines) == 5


def test_a_loess_of_a_transform_is_overlaid_on_either_scale():
    cars = datasets.load("cars")
    m = loess("dist ~ log(speed)", cars)
    for x, speed in ((cars["speed"], np.asarray), (np.log(cars["speed"]), np.exp)):
        along, fit = compare_smoothers(x, cars["dist"], m).axes[0].lines[0].get_data()
        assert_allclose(fit, m.predict(speed(along)))


def test_labels_stay_text_and_many_rows_become_a_density():
    x = pd.Series(np.linspace(0, 1, 20_000), name=r"coût $\frac$ _" + "long " * 200)
    figure = lowess(x, np.sin(x)).plot()
    figure.savefig(io.BytesIO(), format="png")
    ax = figure.axes[0]
    assert ax.get_xlabel().startswith(r"coût \$\frac\$")
    assert len(ax.get_xlabel()) < 90
    assert isinstance(ax.collections[0], PolyCollection)


def test_a_legend_keeps_a_label_that_starts_with_an_underscore():
    _, ax = pyplot.subplots()
    box = style.legend(ax, [style.curve(ax, [0, 1], [0, 1])], ["_level"])
    assert [text.get_text() for text in box.get_texts()] == ["_level"]


def test_a_saved_figure_is_laid_out_and_follows_later_changes():
    cars = datasets.load("cars")
    figure = lowess(cars["speed"], 1e-9 * cars["dist"]).plot()
    (ax,) = figure.axes
    for size in (10, 30):
        ax.yaxis.label.set_fontsize(size)
        figure.savefig(io.BytesIO())
        assert all(figure.bbox.contains(*corner) for corner in ax.get_tightbbox().corners())
    assert {"0", "1.0e−7"} < {each.get_text() for each in ax.get_yticklabels()}
    assert not ax.yaxis.get_offset_text().get_text()
