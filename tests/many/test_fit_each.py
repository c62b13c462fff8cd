import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import batten as bt
from batten.learning import training
from batten.many import large, processes


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 600
    frame = pd.DataFrame(
        {
            "site": rng.choice(["b", "a", "c"], n),
            "year": rng.choice([2020, 2021], n),
            "f": rng.choice(["u", "v", "w"], n),
            "x": rng.random(n),
            "z": rng.normal(size=n),
            "w": rng.uniform(0.5, 2, n),
        },
        index=rng.permutation(n) + 1000,
    )
    eta = np.sin(5 * frame.x) * (1 + (frame.site == "a")) + 0.3 * frame.z
    counts = {f"n{j}": rng.negative_binomial(4, 4 / (4 + np.exp(eta + j / 2))) for j in range(3)}
    return frame.assign(y=rng.normal(eta), label=rng.choice(["p", "q", "r"], n), **counts)


def assert_same(model, single):
    assert list(model.coef.index) == list(single.coef.index)
    assert_allclose(model.coef, single.coef, rtol=1e-9, atol=1e-12)
    assert str(model.summary()) == str(single.summary())


@pytest.mark.parametrize(
    ("fitter", "formula", "options"),
    [
        (bt.lm, "y ~ f * poly(x, 2)", {"weights": "w", "subset": "z > -1"}),
        (bt.glm, "n0 ~ f + x", {"family": "poisson", "offset": "log(w)"}),
        (bt.gam, "y ~ f + s(x, k = size)", {"method": "GCV", "env": {"size": 6}}),
        (bt.gam, ["y ~ s(x)", "sigma ~ z"], {}),
        (bt.gam, "y ~ s(x) + (1 | f)", {}),
        (bt.gam, "Surv(w, n0 > 0) ~ s(x)", {"family": "cox"}),
        (bt.backfit, "y ~ s(x, 4) + z", {}),
    ],
)
def test_each_group_has_its_single_fit(data, fitter, formula, options):
    fits = bt.fit_each(fitter, formula, data, by="site", **options)
    assert list(fits) == ["a", "b", "c"]
    for site, rows in data.groupby("site"):
        single = fitter(formula, rows, **options)
        assert_same(fits[site], single)
        stacked = fits.coefficients.query("site == @site").droplevel("site")
        assert stacked.to_dict() == single.summary().coefficients.to_dict()
        assert_allclose(fits.predict(data)[data.site == site], single.predict(rows))
        assert_allclose(fits.predict()[data.site == site], single.predict())
        assert fits.edf[site] == pytest.approx(single.edf)


def test_a_model_keeps_its_rows_with_their_labels_and_other_columns(data, tmp_path):
    weights = data.w.sample(frac=1, random_state=0)
    model, rows = bt.fit_each(bt.gam, "y ~ s(x)", data, "site", weights=weights)["b"], data[data.site == "b"]
    single = bt.gam("y ~ s(x)", rows, weights=rows.w)
    assert_frame_equal(model.predict_interval(), single.predict_interval())
    assert_same(model.update(". ~ . + z"), single.update(". ~ . + z"))
    model.save(tmp_path / "b.batten")
    assert_allclose(bt.load(tmp_path / "b.batten").predict(rows), single.predict(rows))


def test_keys_are_the_datas_own_values(data):
    days = pd.to_datetime(data.year.astype(str) + "-03-01")
    data = data.assign(day=days, high=data.z > 0, order=pd.Categorical(data.site, ["c", "none", "a", "b"]))
    keys = {name: list(bt.fit_each(bt.lm, "y ~ x", data, name)) for name in ("year", "day", "high", "order")}
    assert keys == {"year": [2020, 2021], "day": sorted(set(days)), "high": [False, True], "order": [*"cab"]}
    fits = bt.fit_each(bt.gam, "y ~ s(x)", data, by=["site", "year"])
    single = bt.gam("y ~ s(x)", data.query("site == 'c' and year == 2021"))
    assert fits.smooths.index.names == ["site", "year", "term"]
    assert_allclose(fits.smooths.loc["c", 2021], single.summary().smooths)
    assert fits.stack(lambda model: model.aic)["c", 2021] == pytest.approx(single.aic)


def test_a_degenerate_group_stops_no_other(data):
    data = pd.concat([data, data.head(2).assign(site="tiny"), data.head(3).assign(site=None)])
    with pytest.warns(bt.BattenWarning, match=r"1 of 4 models could not be fitted.*`tiny`"):
        fits = bt.fit_each(bt.gam, "y ~ s(x)", data, by="site")
    assert (list(fits), list(fits.failures)) == (["a", "b", "c"], ["tiny"])
    assert "tiny" not in fits
    with pytest.raises(KeyError, match="distinct values"):
        fits["tiny"]
    assert list(np.isnan(fits.predict(data))) == [False] * 600 + [True] * 5
    new = data.head(2).assign(site=["a", "new"])
    with pytest.raises(bt.BattenError, match="No model was fitted for `new`"):
        fits.predict(new)


def test_warnings_are_kept_by_key_and_issued_once(data):
    data = data.assign(ill=np.where(data.site == "a", data.x > 0.5, data.z > data.x))
    with pytest.warns(bt.BattenWarning, match="1 of 3 fits gave warnings") as issued:
        fits = bt.fit_each(bt.glm, "ill ~ x", data, by="site", family="binomial")
    assert (len(issued), list(fits.warnings)) == (1, ["a"])
    assert "separated" in fits.warnings["a"][0]


@pytest.mark.parametrize(
    ("formula", "reduced"),
    [
        ("y ~ f * x", "y ~ x"),
        ("y ~ f + f:x - 1", "y ~ f + f:x - 1"),
        ("y ~ f + s(x, by = f)", "y ~ s(x)"),
        ("y ~ s(x) + s(x, by = ordered(f))", "y ~ s(x)"),
        ("y ~ s(x) + s(f, bs = 're')", "y ~ s(x)"),
        ("y ~ s(x) + (z | f)", "y ~ s(x)"),
        ("y ~ x + (f | label)", "y ~ x + (1 | label)"),
        ("y ~ s(x, f, bs = 'fs')", "y ~ s(x)"),
        ("y ~ s(x, k = 6) + s(x, f, bs = 'sz')", "y ~ s(x, k = 6)"),
        (["y ~ x", "sigma ~ f + z"], ["y ~ x", "sigma ~ z"]),
    ],
)
def test_a_factor_with_one_level_is_dropped_in_that_group_alone(data, formula, reduced):
    data = data.assign(f=data.f.where(data.site != "a", "u"))
    fits = bt.fit_each(bt.gam, formula, data, by="site")
    assert_same(fits["a"], bt.gam(reduced, data[data.site == "a"]))
    assert_same(fits["b"], bt.gam(formula, data[data.site == "b"]))
    assert list(fits.dropped) == ["a"] * (formula != reduced)


def test_responses_share_one_design_unless_their_rows_differ(data, monkeypatch):
    data, built, build = data.assign(n1=data.n1.mask(data.x > 0.9)), [], training.build_smooths
    monkeypatch.setattr(training, "build_smooths", lambda *given: built.append(1) or build(*given))
    monkeypatch.setenv("BATTEN_THREADS", "1")
    fits = bt.fit_each(bt.gam, "~ f + s(x)", data, responses=["n0", "n1", "n2"], family="negative_binomial")
    assert len(built) == 2
    for name in fits:
        single = bt.gam(f"{name} ~ f + s(x)", data, family="negative_binomial")
        assert_same(fits[name], single)
        assert_allclose(fits.predict(data)[name], single.predict(data))


def test_responses_may_be_a_matrix_or_a_frame_and_be_transformed(data):
    counts, rest = data[["n0", "n1"]], data[["x", "z"]]
    single = bt.lm("log(n1 + 1) ~ x + z", data)
    for responses, key in ((counts.to_numpy(), 1), (counts.sample(frac=1, random_state=0), "n1")):
        assert_allclose(
            bt.fit_each(bt.lm, "log(. + 1) ~ .", rest, responses=responses)[key].coef, single.coef
        )


def test_a_dot_leaves_out_the_groups_and_the_other_responses(data):
    fits = bt.fit_each(bt.lm, "y ~ .", data[["year", "x", "n0", "n1"]], "year", responses=["n0", "n1"])
    assert_same(fits[2021, "n1"], bt.lm("n1 ~ x", data[data.year == 2021]))
    assert_allclose(fits.predict(data).n1[data.year == 2021], fits[2021, "n1"].fitted)


def test_classes_are_predicted_by_their_labels(data):
    data = data[(data.site != "a") | (data.label != "p")]
    found = bt.fit_each(bt.glm, "label ~ x", data, "site", family="multinomial").predict(data)
    rows = data[data.site == "a"]
    assert list(found) == ["p", "q", "r"]
    assert_allclose(found.loc[rows.index, ["q", "r"]], bt.glm("label ~ x", rows, "multinomial").predict())
    assert_allclose(found.sum(axis=1), 1)


def test_workers_give_the_same_models(data, monkeypatch):
    data = data.assign(cell=np.arange(len(data)) % 20)
    monkeypatch.setenv("BATTEN_THREADS", "1")
    alone = bt.fit_each(bt.gam, "~ s(x, k = 5)", data, "cell", responses=["y", "z"])
    monkeypatch.setenv("BATTEN_THREADS", "2")
    monkeypatch.setattr(processes, "WORTH_STARTING", 0.0)
    monkeypatch.setattr(processes, "BATCH_SECONDS", 1e-9)
    sent, pool = [], processes._pool(1)

    class Waiting:
        def submit(self, *call):
            sent.append(future := pool.submit(*call))
            future.result()
            return future

    monkeypatch.setattr(processes, "_pool", lambda workers: Waiting())
    shared = bt.fit_each(bt.gam, "~ s(x, k = 5)", data, "cell", responses=["y", "z"])
    assert len(sent) > 10
    assert_frame_equal(shared.smooths, alone.smooths)
    assert_frame_equal(pickle.loads(pickle.dumps(shared)).predict(), alone.predict())


@pytest.mark.parametrize("source", ["parquet", "parquet in loads", "dask", "csv", "polars"])
def test_every_source_gives_the_same_models(data, source, tmp_path, monkeypatch):
    if source == "dask":
        given = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=4)
    elif source == "polars":
        given = pytest.importorskip("polars").from_pandas(data)
    elif source == "csv":
        data.to_csv(given := tmp_path / "data.csv", index=False)
    else:
        data.to_parquet(given := tmp_path / "data.parquet", row_group_size=100)
        monkeypatch.setattr(large, "MOST_CELLS", 1500 if "loads" in source else 10**6)
    fits, expected = (bt.fit_each(bt.gam, "y ~ f + s(x)", each, ["site", "year"]) for each in (given, data))
    assert_frame_equal(fits.smooths, expected.smooths)
    assert_frame_equal(fits.coefficients, expected.coefficients)
    assert_allclose(fits.predict(data), expected.predict(data))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {}, "Say what to fit"),
        ("y ~ x", {"by": "sit"}, "Did you mean `site`"),
        ("y ~ x", {"by": "site", "famly": "poisson"}, "Did you mean `family`"),
        ("y ~ x", {"by": "site", "family": "poisson"}, "None of the 3 models.*`a`"),
        ("~ x", {"responses": ["y", "y"]}, "more than once"),
        ("~ x", {"responses": ["y", "x"]}, "`x` is among the responses"),
        ("~ x", {"responses": ["x", "y"]}, "`x` is among the responses"),
        ("~ x", {"responses": np.ones((3, 600))}, "has 3 rows"),
        ("log(w) ~ x", {"responses": ["w"]}, "must show where"),
    ],
)
def test_bad_input_is_named(data, formula, options, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.fit_each(bt.glm, formula, data, **options)


def test_smooths_of_all_columns_leave_out_the_groups_and_the_responses(data):
    fits = bt.fit_each(bt.gam, "y ~ s(.)", data[["year", "x", "z", "y"]], "year")
    assert_same(fits[2020], bt.gam("y ~ s(x) + s(z)", data[data.year == 2020]))
    fits = bt.fit_each(bt.gam, "~ s(.)", data[["x", "z", "y", "w"]], responses=["y", "w"])
    assert_same(fits["w"], bt.gam("w ~ s(x) + s(z)", data))
