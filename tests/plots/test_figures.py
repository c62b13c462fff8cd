"""The figures draw their tables, for every kind of term and model."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose

import batten as bt

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _settings_are_left_alone():
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


def simulated(n):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({name: rng.uniform(0.1, 2, n) for name in "xzw"})
    d["g"], d["id"] = rng.choice(list("abc"), n), rng.integers(0, 70, n)
    d["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, n), "D")
    return d.assign(y=np.sin(2 * d.x) * d.z + rng.normal(0, 0.3, n) + rng.normal(0, 0.3, 70)[d.id])


@pytest.fixture(scope="module")
def d():
    return simulated(500)


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes


def markers(ax):
    return sum(len(each.get_offsets()) for each in ax.collections if isinstance(each, PathCollection))


@pytest.mark.parametrize(
    ("terms", "panels"),
    [
        ("x * g + z:w", 4),
        ("x + I(x^2) + z", 2),
        ("s(x, by = g) + s(z, by = w)", 5),
        ("te(x, z, w, k = 3)", 3),
        ("te(x, day, by = g, k = 3)", 4),
        ("s(x, g, bs = 'sz', k = 4) + s(z, factor(id), bs = 'fs', k = 3)", 2),
        ("s(id, bs = 're') + s(id, x, bs = 're') + s(factor(id), g, bs = 're')", 3),
        ("factor(id) + cut(x, 3) * I(z > 1)", 4),
    ],
)
def test_a_panel_for_each_term(d, terms, panels):
    assert len(drawn(bt.gam(f"y ~ {terms}", d).plot(residuals=True))) == panels


def test_a_panel_draws_the_partial_effect_in_the_columns_units(d):
    m = bt.gam("y ~ s(log(x)) + s(day)", d)
    first, second = drawn(m.plot(n=30, residuals=True))
    assert_allclose(first.lines[-1].get_xydata(), m.partial_effect("x", 30)[["x", "fit"]])
    assert (first.get_xlabel(), markers(first)) == ("x", len(d))
    assert "2022" in [each.get_text() for each in second.get_xticklabels()]


def test_a_surface_is_blank_far_from_the_data(d):
    m = bt.gam("y ~ s(x, z)", d[d.x + d.z < 2.2])
    for too_far, shown in ((0.1, False), (None, True)):
        filled = next(
            each for each in m.plot(too_far=too_far).axes[0].collections if isinstance(each, ContourSet)
        )
        assert any((path.vertices.sum(axis=1) > 3).any() for path in filled.get_paths()) == shown


def test_a_dose_response_curve():
    worms = bt.datasets.load("budworm").assign(dose=lambda d: 2**d.ldose)
    m = bt.glm("cbind(numdead, numalive) ~ sex * log(dose)", worms, family="binomial")
    figure = m.plot_effect("dose", facet="sex", type="link", ticks="response", log=True, observed=True)
    for ax in drawn(figure):
        assert (ax.get_xscale(), markers(ax)) == ("log", 6)
        assert_allclose(
            1 / (1 + np.exp(-ax.get_yticks())), [float(t.get_text()) for t in ax.get_yticklabels()]
        )


def test_the_surface_of_plasma_has_every_patient():
    m = bt.glm("ESR ~ Fibrinogen + Globulin", bt.datasets.load("plasma"), family="binomial")
    (ax,) = drawn(m.plot_surface())
    assert (ax.get_xlabel(), ax.get_ylabel(), markers(ax)) == ("Fibrinogen", "Globulin", 32)
    assert "50%" in [each.get_text() for each in ax.texts]


def test_several_models(d):
    models = [bt.lm("y ~ x", d), bt.gam("y ~ s(x) + z", d)]
    (ax,) = drawn(bt.plot_models(models, "x", at={"z": 1}))
    assert_allclose(ax.lines[1].get_ydata(), models[1].effect("x", at={"z": 1})["fit"])
    assert [each.get_text() for each in ax.get_legend().get_texts()] == ["lm, x", "gam, s(x) + z"]


def test_the_users_axes_are_used(d):
    m = bt.gam("y ~ s(x) + z", d)
    figure, axes = pyplot.subplots(2, 3)
    calls = [m.plot(ax=axes[0]), m.plot_effect(ax=axes[1, 0]), m.plot_surface(ax=axes[1, 1])]
    assert all(each is figure for each in calls)
    assert len(pyplot.get_fignums()) == 1
    with pytest.raises(bt.BattenError, match="2 panels"):
        m.plot(ax=axes[1, 2])


def test_awkward_labels_stay_text(d):
    name = r"é $\frac{ in $ " + "very long " * 30
    odd = d.rename(columns={"x": name}).assign(g=d.g.map({"a": "$^$", "b": "_b", "c": "c" * 200}))
    m = bt.gam(f"y ~ s(`{name.replace(chr(92), chr(92) * 2)}`, by = g) + z", odd)
    for figure in (m.plot(), m.plot_effect(name, "g"), m.plot_effect("g"), m.plot_surface(facet="g")):
        assert all(ax.get_position().width > 0.1 for ax in drawn(figure))


def test_many_rows_from_a_file_are_drawn_as_densities(tmp_path):
    simulated(30_000).to_parquet(tmp_path / "d.parquet")
    m = bt.gam("y ~ s(x) + z + g", tmp_path / "d.parquet")
    for figure in (m.plot(residuals=True), m.plot_effect(observed=True, log=True)):
        assert not any(markers(ax) for ax in drawn(figure))
    (ax,) = drawn(m.plot_surface())
    assert [len(each.get_offsets()) for each in ax.collections][-1] == 1000
    assert not ax.texts


def test_a_loaded_model_draws_the_same_curves(d, tmp_path):
    m = bt.gam("y ~ g + s(x) + te(z, w)", d)
    m.save(tmp_path / "m.batten")
    loaded = bt.load(tmp_path / "m.batten")
    assert_allclose(drawn(loaded.plot())[1].lines[-1].get_xydata(), m.plot().axes[1].lines[-1].get_xydata())
    assert drawn(loaded.plot_effect("x", "g"))
    assert drawn(loaded.plot_surface())
    with pytest.raises(bt.BattenError, match="training rows"):
        loaded.plot(residuals=True)


def test_a_backfit_model(d):
    m = bt.backfit("y ~ s(x, df = 4) + lo(z, span = 0.5) + g", d)
    assert len(drawn(m.plot(residuals=True))) == 3
    table = m.effect("z", n=5)
    assert_allclose(table["fit"], m.predict(table.assign(**table.attrs["at"])))
    assert drawn(m.plot_surface())


def test_a_predicted_surface_is_blank_far_from_the_data(d):
    m = bt.gam("y ~ s(x, z)", d[d.x + d.z < 2])

    def is_painted(point, **options):
        ax = m.plot_surface(n=30, **options).axes[0]
        filled = next(each for each in ax.collections if isinstance(each, ContourSet) and each.filled)
        return any(path.contains_point(point) for path in filled.get_paths())

    assert is_painted((0.6, 0.6))
    assert not is_painted((1.6, 1.6))
    assert is_painted((1.6, 1.6), too_far=None)
