"""Maps keep their shapes, are blank where they should be, and have labels that can be read."""

import itertools

import matplotlib
import numpy as np
import pytest
import shapely
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose

import batten as bt

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


def colour_at(ax, x, y):
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())
    across, up = ax.transData.transform((x, y))
    return tuple(pixels[len(pixels) - int(up), int(across), :3])


def assert_legible(figure):
    figure.canvas.draw()
    texts = []
    for ax in [each for own in figure.axes for each in (own, *own.child_axes)]:
        texts += [each for each in ax.get_children() if isinstance(each, Text)]
        for axis in (ax.xaxis, ax.yaxis) if ax.axison else ():
            low, high = axis.get_view_interval()
            ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False)
            texts += [axis.label, *(text for place, text in ticks if low <= place <= high)]
    boxes = [each.get_window_extent() for each in texts + figure.texts if each.get_text()]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.padded(1).contains(*corner) for each in boxes for corner in each.corners())


def test_regions_are_a_choropleth_even_from_a_model_file(tmp_path):
    sids = bt.datasets.load("sids").query("county != 'Wake'")
    outlines = dict(list(bt.datasets.load("sids_outlines").groupby("county")))
    formula = 'deaths ~ period + s(county, bs = "mrf", xt = list(polys = outlines)) + offset(log(births))'
    model = bt.gam(formula, sids, family="poisson", env={"outlines": outlines})
    model.save(tmp_path / "m.batten")
    figure = bt.load(tmp_path / "m.batten").plot_map(at={"births": 1000, "period": "1979-84"}, cmap="magma")
    rates, errors = (ax.collections[0] for ax in figure.axes)
    counties = [*sorted(set(sids.county)), "Wake"]
    expected = model.predict_interval(
        {"county": counties, "births": [1000] * 100, "period": ["1979-84"] * 100}
    )
    assert_allclose(rates.get_array(), expected["fit"])
    assert_allclose(errors.get_array(), expected["se"])
    assert rates.get_paths()[-1].contains_point(outlines["Wake"][["x", "y"]].mean().tolist())
    assert (rates.cmap.name, figure.axes[0].get_aspect()) == ("magma", 1)
    for each in (figure, model.plot(se=True), model.plot_map(facet="period")):
        assert_legible(each)


def test_any_factor_is_mapped_by_given_outlines_and_a_hole_stays_open():
    polys = {1: shapely.box(0, 0, 3, 3) - shapely.box(1, 1, 2, 2), 2: shapely.box(3, 0, 6, 3)}
    model = bt.lm("y ~ factor(r)", {"r": [1, 1, 2, 2], "y": [0, 1, 2, 4]})
    (ax,) = model.plot_map("r", polys=polys, se=False).axes
    assert colour_at(ax, 1.5, 1.5) == (255, 255, 255) != colour_at(ax, 0.5, 1.5)
    for options, message in [({}, "pass `polys=`"), ({"polys": {1: polys[1]}}, "no outline for `2`")]:
        with pytest.raises(bt.BattenError, match=message):
            model.plot_map("r", **options)


def test_north_is_up_and_longitude_is_narrowed():
    model = bt.gam('depth ~ s(lat, long, bs = "sos", k = 20)', bt.datasets.load("quakes"))
    for figure in (model.plot(), model.plot_surface(), model.plot_map()):
        ax = figure.axes[0]
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("long", "lat")
        assert_allclose(ax.get_aspect(), 1 / np.cos(np.radians(24.655)))
        assert_legible(figure)
    assert colour_at(ax, 167, -36) == (255, 255, 255) != colour_at(ax, 183, -25)
    with pytest.raises(bt.BattenError, match="`cmap` must be"):
        model.plot(cmap="no such colours")


def test_a_film_is_blank_on_land():
    bay = shapely.box(0, 0, 4e4, 9e4) - shapely.box(1.9e4, 0, 2.1e4, 6e4)
    x, y, noise = np.random.default_rng(0).random((3, 300)) * [[4e4], [9e4], [1]]
    wet = shapely.contains_xy(bay, x, y)
    data = {"a": x[wet], "b": y[wet], "v": (x / 2e4 + noise)[wet]}
    model = bt.gam('v ~ s(a, b, bs = "so", xt = list(bnd = bay, nmax = 40))', data, env={"bay": bay})
    figure = model.plot_map(n=30, observed=False)
    for ax in figure.axes:
        assert ax.get_aspect() == 1
        assert colour_at(ax, 2e4, 3e4) == (255, 255, 255) != colour_at(ax, 1.8e4, 3e4)
    assert_legible(figure)
