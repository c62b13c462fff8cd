"""Effect tables against R's values, and against the model's own predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt

EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())
BAND = ["fit", "se", "lower", "upper"]


@pytest.fixture(scope="module")
def d():
    rng, n = np.random.default_rng(0), 600
    d = pd.DataFrame({name: rng.uniform(0.1, 2, n) for name in ("x", "z", "w", "exposure")})
    d["g"], d["flag"] = rng.choice(list("aabc"), n), rng.random(n) < 0.3
    d["id"], d["times"] = rng.integers(0, 80, n), rng.integers(1, 4, n)
    d["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    eta = np.sin(2 * d.x) + 0.4 * d.z * (d.g == "b") + rng.normal(0, 0.4, 80)[d.id]
    return d.assign(y=eta + rng.normal(0, 0.3, n), count=rng.poisson(np.exp(eta) * d.exposure))


def test_tables_agree_with_r():
    auto, wage = bt.datasets.load("auto"), bt.datasets.load("wage")
    m, term = bt.gam("mpg ~ s(log(horsepower)) + s(weight) + year", auto), "s(log(horsepower))"
    by = bt.gam("wage ~ jobclass + s(age, by = jobclass)", wage)
    tables = {
        "effect": m.effect("horsepower", n=5),
        "with_mean": m.partial_effect(term, 5),
        "without_mean": m.partial_effect("horsepower", 5, with_mean=False),
        "slope": m.derivative(term, n=5),
        "parametric": bt.lm("mpg ~ poly(horsepower, 2) + year", auto).partial_effect("horsepower", 5, False),
        "difference": by.difference("age", "jobclass", n=5),
        "by_level": by.partial_effect("s(age)", 5).iloc[5:],
    }
    assert tables.keys() == EXPECTED.keys()
    for name, table in tables.items():
        fit, se = (np.array(EXPECTED[name][each]) for each in ("fit", "se"))
        assert_allclose((table["fit"] - fit) / se, 0, atol=0.02, err_msg=name)
        assert_allclose(table["se"], se, rtol=0.01, err_msg=name)
    assert_allclose(tables["slope"]["horsepower"], np.linspace(46, 230, 5))


@pytest.mark.parametrize("type", ["response", "link"])
@pytest.mark.parametrize("unconditional", [False, True])
def test_effect_is_the_prediction_at_the_reported_pattern(d, type, unconditional):
    formula = "count ~ s(x) + z * g + flag + s(day) + s(id, bs = 're') + offset(log(exposure))"
    m = bt.gam(formula, d, family="poisson")
    table = m.effect("x", "g", {"z": [0.5, 1]}, type, 4, unconditional=unconditional)
    at = table.attrs["at"]
    assert list(table) == ["x", "g", "z", *BAND]
    assert at.pop("exposure") == pytest.approx(d.exposure.median())
    assert at == {"flag": False, "day": d.day.median()}
    new = table.assign(**at, exposure=d.exposure.median(), id=-1)
    assert_allclose(table[BAND], m.predict_interval(new, type=type, unconditional=unconditional), rtol=1e-8)


def test_an_offset_array_is_held_at_its_median(d):
    m = bt.glm("count ~ x", d, family="poisson", offset=np.log(d.exposure).to_numpy())
    typical, unit = m.effect("x"), m.effect("x", at={"(offset)": 0})
    assert_allclose(typical.attrs["at"]["(offset)"], np.log(d.exposure).median())
    assert_allclose(typical["fit"] / unit["fit"], np.exp(np.log(d.exposure).median()))


@pytest.mark.parametrize("terms", ["x + z + g", "x * z + g + offset(log(x + w))"])
def test_average_is_the_mean_prediction_with_a_delta_method_error(d, terms):
    m = bt.glm(f"count ~ {terms}", d, family="poisson", frequencies="times")
    table, rows = m.effect("x", "g", n=2, average=True), d.loc[d.index.repeat(d.times)]
    for point in table.itertuples():
        new = rows.assign(x=point.x, g=point.g)
        mu = m.predict(new)
        gradient = mu @ m.model_matrix(new).to_numpy() / len(mu)
        assert_allclose([point.fit, point.se], [mu.mean(), np.sqrt(gradient @ np.asarray(m.vcov) @ gradient)])


def test_parquet_gives_the_tables_of_memory(d, tmp_path):
    d.to_parquet(tmp_path / "d.parquet", row_group_size=100)
    a, b = (bt.gam("count ~ s(x) + g", each, family="poisson") for each in (d, tmp_path / "d.parquet"))
    assert_allclose(a.effect("x", average=True), b.effect("x", average=True), rtol=1e-4)
    assert_allclose(a.partial_effect("g")[BAND], b.partial_effect("g")[BAND], rtol=1e-4)


@pytest.mark.parametrize(
    ("term", "columns", "rows"),
    [
        ("s(day)", ["day"], 5),
        ("te(x, z)", ["x", "z"], 25),
        ("te(x, z, w, k = 3)", ["x", "z", "w"], 75),
        ("s(x, by = z)", ["x"], 5),
        ("s(I(x / z))", ["I(x/z)"], 5),
        ("s(x, g, bs = 'fs', k = 4)", ["x", "g"], 15),
        ("s(x, g, bs = 'sz', k = 4)", ["x", "g"], 15),
        ("s(id, bs = 're')", ["id"], 80),
        ("s(g, x, bs = 're')", ["g"], 3),
        ("factor(times)", ["times"], 3),
        ("cut(x, 4)", ["cut(x, 4)"], 4),
        ("flag", ["flag"], 2),
        ("x:g", ["x", "g"], 15),
    ],
)
def test_every_kind_of_term_has_a_table(d, term, columns, rows):
    m = bt.gam(f"y ~ {term}", d)
    table = m.partial_effect(list(m._fit.design.spans)[1], 5, simultaneous=True)
    assert list(table) == columns + BAND
    assert len(table) == rows
    assert ((table["lower"] < table["fit"]) & (table["fit"] < table["upper"])).all()


def test_a_nested_random_effect_lists_the_groups_that_occur(d):
    m = bt.gam("y ~ s(factor(id), g, bs = 're')", d)
    table = m.partial_effect("id").set_axis(["id", "g", *BAND], axis=1)
    assert len(table) == len(d[["id", "g"]].drop_duplicates())
    assert_allclose(table["fit"], m.predict(table.astype({"id": int})) - m.coef.iloc[0], atol=1e-10)


def test_a_joint_term_is_the_effect_less_the_mean(d):
    m = bt.lm("y ~ x * g", d)
    for term, effect in (("g", m.effect("g")), ("x:g", m.effect("x", "g"))):
        table = m.partial_effect(term, joint=True)
        assert_allclose(table["fit"] + d.y.mean(), effect["fit"])
        assert_allclose(table["se"], effect["se"])


def test_derivatives_are_per_unit_of_the_column(d):
    m = bt.lm("y ~ log(x) + day", d)
    first, second = m.derivative("log(x)"), m.derivative("x", 2)
    assert_allclose(first["fit"], m.coef["log(x)"] / first["x"], rtol=1e-6)
    assert_allclose(second["fit"], -m.coef["log(x)"] / first["x"] ** 2, rtol=1e-3)
    assert_allclose(m.derivative("day")["fit"], m.coef["day"], rtol=1e-6)
    assert m.derivative("day")["day"].iloc[0] == d.day.min()


def test_a_difference_of_responses(d):
    m = bt.glm("count ~ x * g", d, family="poisson")
    curves = m.effect("x", "g").set_index("g")["fit"]
    gap = m.difference("x", "g", ("c", "a"), type="response")
    assert_allclose(gap["fit"], curves["c"].to_numpy() - curves["a"].to_numpy())


def test_a_simultaneous_band_for_a_line_is_within_scheffes_and_repeatable(d):
    m = bt.lm("y ~ x", d)
    table = m.effect("x", at={"x": np.linspace(-50, 50, 2001)}, simultaneous=True)
    assert_allclose((table["upper"] - table["fit"]) / table["se"], np.sqrt(2 * 3.011), rtol=0.02)
    first, again, other = (m.effect("x", simultaneous=True, seed=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_tables_behind_the_points(d):
    m = bt.lm("y ~ x + g", d)
    expected = m.coef["x"] * (d.x - d.x.mean()) + m.residuals()
    assert_allclose(m.partial_residuals("x")["partial_residual"], expected)
    assert_allclose(m.observed_means("g")["observed"], d.groupby("g").y.mean())
    assert m.observed_means("x", by="g")["weight"].sum() == len(d)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.effect("X"), "Did you mean `x`.*`g`"),
        (lambda m: m.partial_effect("s(q)"), r"choices are: `g`.*`s\(x\)`"),
        (lambda m: m.effect("x", at={"g": "q"}), "`a`, `b`, `c`"),
        (lambda m: m.effect("g", at={"x": "high"}), "finite numbers"),
        (lambda m: m.effect("x", at={"day": 3}), "needs dates"),
        (lambda m: m.effect("x", at={"day": "soon"}), "needs dates"),
        (lambda m: m.effect("x", at={"g": []}), "a value"),
        (lambda m: m.effect("x", by="x"), "twice"),
        (lambda m: m.effect("x", n=1), "at least 2"),
        (lambda m: m.effect("x", n=10**12), "limit"),
        (lambda m: m.effect(["x", "day"], n=5000), "limit"),
        (lambda m: m.effect("x", level=95), "between 0 and 1"),
        (lambda m: m.effect("x", type="terms"), "`link`"),
        (lambda m: m.derivative("g"), "one numeric variable"),
        (lambda m: m.derivative("x", 3), "1 or 2"),
        (lambda m: m.difference("x", "g"), "two levels"),
    ],
)
def test_bad_input_is_explained(d, call, message):
    with pytest.raises(bt.BattenError, match=message):
        call(bt.gam("y ~ s(x) + g + day", d))


def test_observed_means_count_frequencies_as_rows(d):
    counted, repeated = bt.lm("y ~ x", d, frequencies="times"), bt.lm("y ~ x", d.loc[d.index.repeat(d.times)])
    assert_allclose(counted.observed_means("x"), repeated.observed_means("x"))
