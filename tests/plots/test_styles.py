"""Figures follow the user's style, colours and transform, and mark what differs from zero."""

import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.text import Text
from numpy.testing import assert_allclose

import batten as bt

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _figures_are_closed():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def m(simulate):
    return bt.gam("count ~ g + s(x, by = flag) + z", simulate(300), "poisson")


def curves(ax):
    return [each for each in ax.lines if len(each.get_xdata()) > 2]


def colours(ax):
    return [to_hex(each.get_color()) for each in curves(ax)]


def test_our_look_is_for_those_who_set_nothing(m):
    (ours,) = m.plot_effect("x").axes
    with pyplot.style.context("ggplot"):
        (theirs,) = m.plot_effect("x").axes
    assert (colours(ours), colours(theirs)) == (["#0072b2"], ["#e24a33"])
    assert (ours.spines["top"].get_visible(), theirs.spines["top"].get_visible()) == (False, True)
    assert to_hex(theirs.yaxis.get_gridlines()[0].get_color()) == "#ffffff"
    with pyplot.style.context("seaborn-v0_8-white"):
        assert not m.plot_effect("x").axes[0].yaxis.get_gridlines()[0].get_visible()


@pytest.mark.parametrize(
    "draw",
    [
        lambda m: m.plot("x"),
        lambda m: m.plot_effect("x", by="flag"),
        lambda m: m.plot_surface("x", "z", n=10),
        lambda m: m.plot_quantiles("x", n=10),
        lambda m: m.plot_difference("x", "flag"),
        lambda m: m.check().plot_worm(),
    ],
)
def test_all_text_is_large_and_light_on_a_dark_slide(m, draw):
    with pyplot.style.context(["dark_background", {"font.size": 20}]):
        figure = draw(m)
        figure.savefig(io.BytesIO(), dpi=20)
    texts = [each for each in figure.findobj(Text) if each.get_text().strip() and each.get_visible()]
    assert min(each.get_fontsize() for each in texts) == 18
    assert min(to_hex(each.get_color()) for each in texts) > "#8"


def test_the_users_size_and_line_width(m):
    with pyplot.style.context({"figure.figsize": (3.3, 2.2), "lines.linewidth": 0.7}):
        one, several = m.plot_effect("x"), m.plot()
    assert list(one.get_size_inches()) == [3.3, 2.2]
    assert curves(one.axes[0])[0].get_linewidth() == pytest.approx(0.7)
    assert several.get_figwidth() == pytest.approx(3 * 2.4)


def test_colours_last_for_one_figure(m, data):
    assert colours(m.plot_effect("x", by="flag", color=["red", (0, 0, 1)]).axes[0]) == ["#ff0000", "#0000ff"]
    lines = curves(m.plot_effect("x", by="flag", color="black").axes[0])
    assert [(to_hex(each.get_color()), each.get_linestyle()) for each in lines] == [
        ("#000000", "-"),
        ("#000000", "--"),
    ]
    for figure in (m.plot("z", color="red"), bt.lowess(data["x"], data["y"]).plot(color="red")):
        assert colours(figure.axes[0]) == ["#ff0000"]
    assert colours(m.plot_effect("x").axes[0]) == ["#0072b2"]


def test_a_transform_maps_the_curve_and_its_zero_line(m):
    (ax,) = m.plot("z", n=5, transform=np.exp).axes
    assert_allclose(curves(ax)[0].get_ydata(), np.exp(m.partial_effect("z", 5)["fit"]))
    assert list(ax.lines[0].get_ydata()) == [1, 1]
    assert ax.get_ylabel() == "exp(Effect on log(count))"
    (ax,) = m.plot_effect("z", n=5, rug=False, transform=lambda mean: 1 / mean).axes
    band, table = ax.collections[0].get_paths()[0].vertices[:, 1], m.effect("z", n=5)
    assert_allclose([band.min(), band.max()], [1 / table["upper"].max(), 1 / table["lower"].min()])


def test_facets_can_have_their_own_scales(m):
    shared, free = (m.plot_effect("x", facet="flag", same_scale=each).axes for each in (True, False))
    assert shared[0].get_ylim() == shared[1].get_ylim()
    assert free[0].get_ylim() != free[1].get_ylim()


def test_a_ratio_is_on_a_log_axis_and_closes_at_its_reference(m):
    (ax,) = m.plot_effect("x", reference=0.123, type="ratio", rug=False).axes
    band = ax.collections[0].get_paths()[0].vertices
    assert set(band[band[:, 0] == 0.123, 1]) == {1.0}
    assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "Ratio of count, against x = 0.123")


def assert_marked(ax, table, neutral):
    whole, *bold = (each.get_ydata() for each in curves(ax))
    assert_allclose(whole, table["fit"])
    clear = (table["lower"] > neutral) | (table["upper"] < neutral)
    assert 0 < clear.sum() < len(table)
    assert (np.isfinite(bold).any(axis=0) == clear).all()


def test_a_derivative_is_bold_where_it_is_not_zero(m):
    axes, table = m.plot_derivative(n=40, simultaneous=True).axes, m.derivative("x", n=40, simultaneous=True)
    assert [each.get_title("left") for each in axes] == ["s(x), flag = FALSE", "s(x), flag = TRUE"]
    assert_marked(axes[0], table[:40], 0)


def test_a_difference_is_bold_where_it_is_not_zero(data):
    m = bt.glm("count ~ g * z", data, "poisson")
    axes = m.plot_difference("z", "g", n=40, type="ratio").axes
    assert [each.get_title("left") for each in axes[:4]] == [
        f"g: {a} over {b}" for a, b in ("ba", "ca", "cb", "da")
    ]
    assert_marked(axes[3], m.difference("z", "g", ("d", "a"), 40, type="ratio"), 1)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda m: m.plot_effect("x", color="reddish"), "`color`"),
        (lambda m: m.plot_effect("x", color=[]), "`color`"),
        (lambda m: m.plot_effect("x", transform="exp"), "a function"),
        (lambda m: m.plot_effect("x", transform=np.mean), "as many numbers"),
        (lambda m: m.plot_derivative(transform=np.square), "only rise"),
        (lambda m: m.plot_effect("x", type="link", ticks="response", transform=np.exp), "Leave one out"),
        (lambda m: m.plot_derivative("g"), "numeric variable"),
        (lambda m: m.plot_difference(["x", "z"], "flag"), "one variable"),
    ],
)
def test_bad_requests_leave_no_figure(m, draw, message):
    with pytest.raises(bt.BattenError, match=message):
        draw(m)
    assert not pyplot.get_fignums()
