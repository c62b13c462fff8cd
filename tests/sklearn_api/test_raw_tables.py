import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.sklearn import GAMClassifier, GAMRegressor
from batten.tabular import search


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


def pairs(fitted):
    return [label for label in fitted.model_.summary().smooths.index if "," in label]


@pytest.fixture(scope="module")
def raw():
    """A table with one column of each awkward kind, the true mean, and a fit."""
    rng, n = np.random.default_rng(0), 900
    skewed, hidden = rng.lognormal(0, 2, n), rng.random(n) < 0.2
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D")
    X = pd.DataFrame(
        {
            "skewed": skewed,
            "copy": skewed,
            "gappy": np.where(hidden, np.nan, rng.random(n)),
            "g": rng.choice(np.array(["a", "b", None], object), n),
            "when": when,
            "written": rng.permutation(when.strftime("%Y-%m-%d")),
            "id": [f"row {i}" for i in range(n)],
            "constant": 1.0,
            "empty": np.nan,
            "ratio": np.where(rng.random(n) < 0.05, np.inf, rng.random(n)),
            "typed": np.where(rng.random(n) < 0.1, "?", rng.integers(0, 50, n).astype(str)),
            "flag": rng.random(n) < 0.5,
        }
    )
    truth = np.tanh(np.log(skewed)) + 2 * hidden - X.g.isna() + (when.day_of_week == 6)
    y = truth + rng.normal(0, 0.2, n)
    return X, y, truth, GAMRegressor().fit(X, y)


def test_a_table_is_taken_as_it_comes(raw):
    X, _, truth, fitted = raw
    assert rmse(fitted.predict(X), truth) < 0.07
    for used in "is.na(gappy)", "wday(when)", "as.Date(written)", "as.numeric(typed)", "addNA(flag)":
        assert used in fitted.formula_
    for unused in "copy", "(id)", "constant", "empty":
        assert unused not in fitted.formula_


def test_the_formula_and_the_model_file_reproduce_the_fit(raw, tmp_path):
    X, y, _, fitted = raw
    new = X.head(30).assign(skewed=[np.nan, 1.0, 2.0] * 10, g=["a", "new", None] * 10)
    assert_allclose(bt.gam(fitted.formula_, X.assign(y=y)).predict(new), fitted.predict(new))
    fitted.model_.save(tmp_path / "m.batten")
    assert_allclose(bt.load(tmp_path / "m.batten").predict(new), fitted.predict(new))


def test_new_rows_get_no_wild_predictions(raw):
    X, _, _, fitted = raw
    row = X.iloc[[0] * 4]
    far = fitted.predict(row.assign(skewed=[X.skewed.max(), 1e12, X.skewed.min(), -1e12]))
    assert_allclose(far[[1, 3]], far[[0, 2]])
    by_level = fitted.predict(row.assign(g=["a", "b", None, "new"]))
    # The levels' effects sum to zero exactly, but their interactions with curves only nearly.
    assert by_level[3] == pytest.approx(by_level[:3].mean(), abs=0.01)


def test_interactions_of_each_kind_are_found():
    rng, n = np.random.default_rng(1), 1200
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 4)), columns=list("abcd"))
    X["g"], X["h"] = rng.choice(list("pqr"), (2, n))
    y = 2 * X.a * X.b + X.c * (X.g == "p") + (X.g == X.h) + rng.normal(0, 0.5, n)
    planted = {"ti(impute(a),impute(b))", "ti(impute(c),addNA(g))", "s(addNA(g),addNA(h))"}
    assert planted <= set(pairs(GAMRegressor().fit(X, y)))
    assert (
        len(planted.intersection(limited := pairs(GAMRegressor(interactions=2).fit(X, y))))
        == len(limited)
        == 2
    )
    assert not pairs(GAMRegressor(interactions=0).fit(X, y))


def test_noise_is_not_fitted():
    rng = np.random.default_rng(2)
    spreads = []
    for _ in range(5):
        X, y = rng.normal(size=(1100, 12)), rng.normal(size=100)
        spreads.append(GAMRegressor().fit(X[:100], y).predict(X[100:]).std())
    # Least squares on the straight lines alone would spread by 0.37.
    assert np.mean(spreads) < 0.25


def test_thousands_of_levels_are_shrunk():
    rng = np.random.default_rng(3)
    effects, codes = rng.normal(size=2000), rng.integers(0, 2000, 6000)
    X = pd.DataFrame({"g": codes.astype(str), "x": rng.random(6000)})
    found = GAMRegressor().fit(X, effects[codes] + rng.normal(size=6000)).predict(X)
    # The best possible error is 0.48, and that of the levels' own means is 0.56.
    assert rmse(found, effects[codes]) < 0.5


def test_a_number_that_names_groups_is_a_factor_too(tmp_path):
    rng = np.random.default_rng(8)
    X = pd.DataFrame({"shop": rng.integers(0, 200, 1500), "age": rng.integers(0, 90, 1500)})
    truth = rng.normal(size=200)[X.shop] + np.sin(X.age / 6)
    fitted = GAMRegressor().fit(X, truth + rng.normal(0, 0.3, 1500))
    assert "addNA(age)" not in fitted.formula_
    assert rmse(fitted.predict(X), truth) < 0.15
    fitted.model_.save(tmp_path / "m.batten")
    new = pd.DataFrame({"shop": [3, np.nan, 200], "age": 40})
    assert_allclose(bt.load(tmp_path / "m.batten").predict(new), fitted.predict(new))


def test_several_classes_pool_the_rare_levels(monkeypatch):
    monkeypatch.setattr(search, "MOST_COLUMNS", 60)
    codes = np.random.default_rng(3).geometric(0.15, 600)
    X = pd.DataFrame({"": codes.astype(str)})
    fitted = GAMClassifier().fit(X, codes % 3)
    assert "addNA(commonest(x0_, 10))" in fitted.formula_
    assert (fitted.predict(X) == codes % 3)[codes < 8].all()
    rare, unseen = fitted.predict_proba(pd.DataFrame({"": [str(codes.max()), "new"]}))
    assert_allclose(rare, unseen)


def test_predictions_are_explained_by_column(raw):
    X, _, _, fitted = raw
    assert set(fitted.importance().index[:4]) == {"skewed", "gappy", "g", "when"}
    assert fitted.contributions(X, row=5)["total"].iloc[-1] == pytest.approx(fitted.predict(X)[5])


def test_a_wide_table_keeps_its_promising_columns(monkeypatch):
    monkeypatch.setattr(search, "MOST_COLUMNS", 20)
    X = np.random.default_rng(4).normal(size=(200, 61))
    fitted = GAMRegressor().fit(X[:, :60], X[:, 41] + 0.3 * X[:, 60])
    assert "impute(x41)" in fitted.formula_
    assert len(fitted.model_.coef) < 40


def test_a_search_on_a_sample_serves_all_the_rows(monkeypatch):
    monkeypatch.setattr(search, "MOST_ROWS", 300)
    rng = np.random.default_rng(5)
    X = rng.random((3000, 2))
    fitted = GAMRegressor().fit(X, np.sin(6 * X[:, 0]) + rng.normal(0, 0.3, 3000))
    assert fitted.model_.nobs == 3000
    assert rmse(fitted.predict(X), np.sin(6 * X[:, 0])) < 0.04


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie", "zero_inflated_poisson"])
def test_an_offset(family):
    rng = np.random.default_rng(6)
    X, exposure = rng.random((600, 1)), rng.uniform(1, 20, 600)
    rate = np.exp(np.sin(4 * X[:, 0]))
    y = rng.poisson(rate * exposure * rng.gamma(50, 1 / 50, 600))
    fitted = GAMRegressor(family=family).fit(X, y, offset=np.log(exposure))
    assert rmse(fitted.predict(X, offset=np.zeros(600)) / rate, 1) < 0.06
    with pytest.raises(bt.BattenError, match="offset"):
        fitted.predict(X)


def test_a_response_that_is_constant_or_exact():
    X = np.random.default_rng(7).random((50, 2))
    assert_allclose(GAMRegressor().fit(X, np.full(50, 3.0)).predict(X), 3.0)
    assert_allclose(GAMRegressor().fit(X, 2 * X[:, 0]).predict(X), 2 * X[:, 0], atol=1e-4)
    assert GAMClassifier().fit(X, X[:, 0] > 0.5).score(X, X[:, 0] > 0.5) == 1


def test_an_error_blames_the_column_with_the_gaps():
    X = pd.DataFrame({"zone": list("aaabbb"), "alley": [1, 2, 4, np.nan, np.nan, np.nan]})
    with pytest.raises(bt.BattenError, match=r"missing value \(NaN\) in `alley`"):
        GAMRegressor(".").fit(X, np.arange(6))
    with pytest.raises(bt.BattenError, match="`alley` alone lacks 3 of 6"):
        bt.lm("y ~ .", X.assign(y=np.arange(6)))
    with pytest.raises(bt.BattenError, match="`zone` is constant"):
        bt.lm("y ~ .", X.assign(y=np.arange(6), zone="a"))


@pytest.mark.parametrize("option", [{"k": 2}, {"interactions": -1}, {"interactions": "all"}])
def test_bad_options_are_refused(option):
    with pytest.raises(bt.BattenError, match="whole number"):
        GAMRegressor(**option).fit(np.eye(5), np.arange(5))
