"""`unseen=` and `beyond=`, and the warnings about rows that are unlike the training rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt


@pytest.fixture(scope="module")
def d():
    rng, n = np.random.default_rng(3), 400
    d = pd.DataFrame({"x": rng.uniform(1, 5, n), "z": rng.uniform(0, 24, n), "w": rng.integers(1, 4, n)})
    d["g"], d["h"] = rng.choice(list("abc"), n, p=[0.6, 0.3, 0.1]), rng.choice(list("uv"), n)
    d["o"] = pd.Categorical(d.g, ordered=True)
    d["id"] = [f"p{k}" for k in rng.integers(0, 12, n)]
    d["t"] = 1.7e9 + 100 * d.x
    d["y"] = np.sin(d.x) * (1 + (d.g == "b")) + (d.h == "v") + d.id.str.len() + rng.normal(0, 0.3, n)
    d["n"], d["dead"] = rng.poisson(np.exp(d.y / 3)), rng.random(n) < 0.8
    return d.assign(y=d.y + 3)


def mixture(values_at, shares):
    return sum(share * values_at(level) for level, share in shares.items())


def shares_of(d, name, weights=None):
    totals = d.assign(one=1).groupby(name, observed=True)[weights or "one"].sum()
    return totals / totals.sum()


@pytest.mark.parametrize(
    "terms",
    [
        "g + x",
        "0 + g * x",
        "g * h + s(x)",
        "C(g, contr.sum) * t",
        "g * t",
        "s(x, by = g)",
        's(x) + s(x, g, bs = "sz")',
        "te(x, z, k = 3, by = g) + (x | id)",
    ],
)
def test_an_unseen_level_gets_the_average_of_the_levels(d, terms):
    m, rows = bt.gam(f"y ~ {terms}", d, weights="w"), d[:9]
    new, shares = rows.assign(g=["new", "a", "c"] * 3), shares_of(d, "g", "w")
    matrix = mixture(lambda g: m.model_matrix(rows.assign(g=g)).to_numpy(), shares)[::3]
    found = m.predict_interval(new, unseen="average")
    assert_allclose(found.fit[::3], mixture(lambda g: m.predict(rows.assign(g=g)), shares)[::3])
    assert_allclose(found.fit[1::3], m.predict(new[1::3]))
    if "t" not in terms.split():
        assert_allclose(found.se[::3] ** 2, np.diag(matrix @ m.vcov.to_numpy() @ matrix.T), rtol=1e-6)
        terms = m.predict_terms(new, unseen="average")
        assert_allclose(terms.sum(axis=1) + terms.attrs["constant"], found.fit)
    assert np.isnan(m.predict(new, unseen="missing")).tolist() == [True, False, False] * 3
    with pytest.raises(bt.BattenError, match=r"level `new`.*unseen="):
        m.predict(new)


def test_several_unseen_factors_and_gaps(d):
    m = bt.glm("n ~ o * h + x + offset(log(w))", d, "poisson")
    new = pd.DataFrame({"o": ["?", "?", "a", None], "h": ["?", "u", "?", "?"], "x": 2.0, "w": 3})

    def at(o, h):
        return m.predict({"o": [o], "h": [h], "x": [2.0], "w": [3]}, "link")[0]

    o, h = shares_of(d, "o"), shares_of(d, "h")
    both = mixture(lambda a: mixture(lambda b: at(a, b), h), o)
    expected = [both, mixture(lambda a: at(a, "u"), o), mixture(lambda b: at("a", b), h), np.nan]
    assert_allclose(m.predict(new, "link", unseen="average"), expected)


@pytest.mark.parametrize("more", ["", " + (1 | other)"])
def test_the_average_of_very_many_levels(more):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"g": rng.integers(0, 520, 6000).astype(str), "x": rng.random(6000)})
    d["other"] = rng.integers(0, 600, 6000)
    d["y"] = d.g.str.len() + d.x + rng.normal(size=600)[d.other] + rng.normal(size=6000)
    m, shares = bt.gam(f"y ~ g + x{more}", d), shares_of(d, "g")
    row = (
        shares.to_numpy() @ m.model_matrix(pd.DataFrame({"g": shares.index, "x": 0.5, "other": 1})).to_numpy()
    )
    found = m.predict_interval(pd.DataFrame({"g": ["new"] * 700, "x": 0.5, "other": 1}), unseen="average")
    assert_allclose(found.fit, row @ m.coef)
    assert_allclose(found.se, np.sqrt(row @ m.vcov.to_numpy() @ row))


def test_a_new_response_at_the_average_of_very_many_levels():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"g": np.arange(510).repeat(12).astype(str), "x": rng.random(6120)})
    m = bt.gam(["y ~ g + x", "sigma ~ x"], d.assign(y=rng.normal(size=6120) * (1 + d.x)))
    new = {"g": ["new"], "x": [0.5]}
    both = [m.predict_interval(new, kind=kind, unseen="average") for kind in ("confidence", "prediction")]
    assert_allclose(*(each[["fit", "se"]] for each in both))


def test_every_kind_of_prediction_takes_the_options(d):
    rules = {"unseen": "average", "beyond": "constant"}
    new = pd.DataFrame({"g": ["new", "a"], "x": [3.0, 99.0], "y": 5.0})
    edge, shares = new[1:].assign(x=d.x.max()), shares_of(d, "g")
    spread = bt.gam(["y ~ g + s(x)", "sigma ~ g + x"], d)
    cox = bt.glm("Surv(y, dead) ~ g + x", d, "cox")
    calls = [
        spread.predict,
        spread.predict_parameters,
        spread.predict_quantiles,
        spread.z_scores,
        lambda *a, **k: spread.predict_interval(*a, kind="prediction", **k),
        lambda *a, **k: spread.predict_terms(*a, parameter="sigma", se=True, **k),
        lambda *a, **k: cox.predict_survival(*a, [5.0], **k).drop(columns=["row", "time"]),
        bt.glm("h ~ g + x", d, "multinomial").predict,
        bt.glm("n ~ g + x", d, "zero_inflated_poisson").predict_interval,
        bt.backfit("y ~ g + s(x, df = 4)", d).predict_interval,
    ]
    for call in calls:
        found = np.asarray(call(new, **rules))
        assert np.isfinite(found).all()
        assert_allclose(found[1:], call(edge))
        assert np.isnan(np.asarray(call(new[:1], unseen="missing"))).all()
    sigma = mixture(lambda g: spread.predict(new[:1].assign(g=g), "link", parameter="sigma"), shares)
    assert_allclose(spread.predict_parameters(new[:1], **rules).sigma, np.exp(sigma))
    each = cox.predict_survival(new, [5.0], **rules).fit
    assert_allclose(cox.predict_survival(new, [5.0], average=True, **rules).fit, each.mean())


def test_constant_holds_each_column_within_the_rows_that_were_used(d):
    m = bt.gam("n ~ poly(x, 2) + log(w) + cut(z, 3) + offset(log(w))", d, "poisson", subset="x < 4")
    used = d[d.x < 4]
    new = pd.DataFrame({"x": [-50, 4.5, np.inf, np.nan], "z": [99, 5, 5, 5], "w": 30})
    held = new.clip(used[["x", "z", "w"]].min(), used[["x", "z", "w"]].max(), axis=1)
    assert_allclose(m.predict(new, beyond="constant"), 10 * m.predict(held))
    assert_allclose(m.predict(used, beyond="constant"), m.predict(used))


def test_cycles_go_on_while_a_trend_is_held(d):
    m = bt.gam('y ~ s(z, k = 4) + s(z, bs = "cc", period = 6) + sin(x)', d.assign(y=d.y + np.sin(d.z)))
    far = m.predict_terms({"z": [602.0], "x": [2 + 200 * np.pi]}, beyond="constant").iloc[0]
    near = m.predict_terms({"z": [2.0, d.z.max()], "x": [2.0, 2.0]})
    assert_allclose(far, near.iloc[0].where(near.columns != "s(z)", near.iloc[1]))


def test_lags_are_held_too(d):
    series = d.assign(day=np.arange(len(d)))
    m = bt.gam("y ~ dlag(x, lags = 0:4, time = day, k = c(4, 3))", series)
    found = m.predict(series.assign(x=99.0), beyond="constant")
    assert_allclose(found[4:], m.predict(series.assign(x=d.x[4:].max()))[4:])


def test_a_far_value_brings_a_warning(d):
    m = bt.gam("n ~ s(x) + log(z) + offset(log(w))", d, "poisson")
    m.predict({"x": [8.5], "z": [500.0], "w": [1e6]})
    with pytest.warns(bt.BattenWarning, match=r"`x` has the value 999, far outside .* 1\.0\d+ to 4\.9"):
        m.predict({"x": [2.0, 999.0], "z": [1.0, 1.0], "w": [1, 1]})
    with pytest.warns(bt.BattenWarning, match="`z` has the value 1e-30"):
        m.predict_interval({"x": [2.0], "z": [1e-30], "w": [1]})
    m.predict({"x": [999.0], "z": [1.0], "w": [1]}, exclude="s(x)")


def test_a_warning_when_most_rows_match_no_group(d):
    m = bt.gam("y ~ g + (1 | id)", d)
    with pytest.warns(bt.BattenWarning, match=r"400 of 400 rows match no level of `id`.*population.*`P\d"):
        m.predict(d.assign(id=d.id.str.upper()))
    with pytest.warns(bt.BattenWarning, match="no level of `g`, so their predictions are missing"):
        m.predict(d.assign(g=d.g.str.upper()), unseen="missing")
    m.predict(d.assign(id=d.id.where(d.x < 4, d.id.str.upper())))
    assert_allclose(m.predict(d.assign(id="new"), unseen="missing"), m.predict(d, exclude="(1 | id)"))


def test_files_and_loaded_models_agree(d, tmp_path):
    d.to_parquet(tmp_path / "d.parquet")
    new = pd.concat([d] * 100, ignore_index=True).assign(
        x=lambda e: e.x * 3, g=lambda e: e.g.replace("c", "k")
    )
    new.to_parquet(tmp_path / "new.parquet")
    m, rules = bt.gam("y ~ s(x, by = g)", tmp_path / "d.parquet"), {"unseen": "average", "beyond": "constant"}
    expected = bt.gam("y ~ s(x, by = g)", d).predict(new, **rules)
    m.predict(tmp_path / "new.parquet", to=tmp_path / "out.parquet", keep="id", **rules)
    assert_allclose(pd.read_parquet(tmp_path / "out.parquet").fit, expected, rtol=1e-6)
    m.save(tmp_path / "m.batten")
    for other in (bt.load(tmp_path / "m.batten"), pickle.loads(pickle.dumps(m))):
        assert_allclose(other.predict(new, **rules), expected, rtol=1e-6)
        with pytest.warns(bt.BattenWarning, match="`x` has the value 14.9"):
            other.predict(tmp_path / "new.parquet", to=tmp_path / "out.parquet", unseen="missing")


def test_a_model_of_a_file_predicts_without_it(d, tmp_path):
    d.to_parquet(tmp_path / "d.parquet")
    m = bt.lm("y ~ g + x", tmp_path / "d.parquet")
    (tmp_path / "d.parquet").unlink()
    assert_allclose(m.predict(d), bt.lm("y ~ g + x", d).fitted)
    with pytest.warns(bt.BattenWarning, match="`x` has the value 99"):
        m.predict(d.assign(x=99))


def test_a_long_tail_that_a_sample_misses_is_in_range(tmp_path):
    d = pd.DataFrame({"x": np.append(np.linspace(0, 1, 300_000), 50.0)})
    d.assign(y=np.sin(99 * d.x)).to_parquet(tmp_path / "d.parquet", row_group_size=3000)
    m = bt.lm("y ~ x", tmp_path / "d.parquet")
    assert m._fit.sampled_ranges["x"][1] <= 1
    m.predict({"x": [50.0]})
    with pytest.warns(bt.BattenWarning, match="0 to 50"):
        m.predict({"x": [500.0]})


def test_a_dask_frame(d):
    dask = pytest.importorskip("dask.dataframe")
    m, new = bt.lm("y ~ g * x", d), d.assign(x=d.x * 3, g=d.g.replace("c", "k"))
    rules = {"unseen": "average", "beyond": "constant"}
    assert_allclose(m.predict(dask.from_pandas(new, 3), **rules).compute(), m.predict(new, **rules))


@pytest.mark.parametrize("smoother", [bt.loess, bt.smooth_spline])
def test_scatterplot_smoothers(d, smoother):
    m = smoother("y ~ x", d) if smoother is bt.loess else smoother(d.x, d.y)
    assert_allclose(m.predict([-9.0, 99.0], beyond="constant"), m.predict([d.x.min(), d.x.max()]))
    with pytest.warns(bt.BattenWarning, match="`x` has the value 99"):
        m.predict_interval([99.0])


def test_an_unknown_choice(d):
    with pytest.raises(bt.BattenError, match="Did you mean `average`"):
        bt.lm("y ~ g", d).predict(unseen="averge")


def test_new_names_bring_no_warning_where_most_levels_had_one_row():
    rng = np.random.default_rng(2)
    names = [f"n{min(j, 80)}" for j in range(100)]
    m = bt.gam("y ~ s(name, bs = 're')", {"name": names, "y": rng.normal(size=100)})
    np.testing.assert_allclose(m.predict({"name": [*"abcd"]}), m.coef.iloc[0])
