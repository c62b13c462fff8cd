import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import batten as bt
from batten.sklearn import GAMClassifier, GAMRegressor


@pytest.fixture(scope="module")
def rows():
    return bt.datasets.load("simulated")


# Many of the checks' tiny data sets are separated, which is rightly warned of.
@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@parametrize_with_checks(
    [
        GAMRegressor(),
        GAMRegressor(family="poisson"),
        GAMRegressor(family="gamma", link="log"),
        GAMClassifier(),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_default_formula(rows, frame):
    columns = {"y": rows.x1, "a b": rows.w, "g": rows.g.astype(str), "flag": rows.event, "one": rows.w * 0}
    X = frame({name: column.tolist() for name, column in columns.items()})
    fitted = GAMRegressor().fit(X, rows.y)
    assert fitted.formula_.startswith('y_ ~ s(impute(y), bs = "pl", k = ')
    terms = ["s(impute(y))", "s(impute(`a b`))", "s(addNA(g))", "s(impute(flag))"]
    assert list(fitted.model_.summary().smooths.index[:4]) == terms
    np.testing.assert_allclose(fitted.predict(X), bt.gam(fitted.formula_, columns | {"y_": rows.y}).fitted)


@pytest.mark.parametrize("formula", ["s(x1) + g", "~ s(x1) + g", "count ~ s(x1) + g", ". - x1 + s(x1)"])
def test_a_formula_gives_gams_fit(rows, formula):
    X = rows[["x1", "g"]].set_axis(rows.index[::-1])
    found = GAMRegressor(formula, family="poisson").fit(X, rows["count"]).predict(X)
    np.testing.assert_allclose(found, bt.gam("count ~ s(x1) + g", rows, "poisson").fitted)


def test_sample_weights(rows):
    def fitted(weights, **options):
        return GAMRegressor("s(x1)", **options).fit(rows[["x1"]], rows.y, weights).predict(rows[["x1"]])

    repeated = bt.gam("y ~ s(x1)", rows.loc[rows.index.repeat(rows.w)])
    np.testing.assert_allclose(fitted(rows.w), repeated.predict(rows), rtol=1e-5)
    precise = bt.gam("y ~ s(x1)", rows, weights="w")
    np.testing.assert_allclose(fitted(rows.w, weighting="precision"), precise.fitted)
    np.testing.assert_allclose(fitted(np.full(len(rows), 1 / len(rows))), fitted(None), rtol=1e-5)


def test_splitting_exposure_into_months_changes_nothing():
    rng = np.random.default_rng(0)
    x = rng.random((1000, 1))
    monthly = rng.poisson(np.exp(np.sin(4 * x) - 1) / 12, (1000, 12))
    years = GAMRegressor(family="poisson").fit(x, monthly.sum(axis=1))
    months = GAMRegressor(family="poisson").fit(x.repeat(12, 0), 12 * monthly.ravel(), 1 / 12)
    np.testing.assert_allclose(months.predict(x), years.predict(x), rtol=1e-4)


@pytest.mark.parametrize(("estimator", "target"), [(GAMRegressor, "y"), (GAMClassifier, "event")])
def test_splitting_rows_into_fractions_changes_nothing(rows, estimator, target):
    parts = rows.loc[rows.index.repeat(4)]
    whole = estimator().fit(rows[["x1"]], rows[target]).model_
    split = estimator().fit(parts[["x1"]], parts[target], 0.25).model_
    np.testing.assert_allclose(split.predict_interval(rows), whole.predict_interval(rows), rtol=1e-4)


@pytest.mark.filterwarnings("ignore:The fit has not converged")
@pytest.mark.parametrize("family", ["gaussian", "tweedie"])
def test_weights_that_stand_for_no_rows_are_refused(rows, family):
    with pytest.raises(bt.BattenError, match='weighting="precision"'):
        GAMRegressor(family=family).fit(rows[["x1"]], rows.positive, 1e-3)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.filterwarnings("ignore:`age` has the value 200")
def test_the_classifier(link):
    heart = bt.datasets.load("wcgs")
    X = heart[["age", "dibpat"]]
    fitted = GAMClassifier(link=link).fit(X, heart.chd)
    assert list(fitted.classes_) == ["no", "yes"]
    expected = bt.gam(fitted.formula_, heart.assign(y=heart.chd), "binomial", link).fitted
    np.testing.assert_allclose(fitted.predict_proba(X)[:, 1], expected)
    X = pd.DataFrame({"age": np.linspace(0, 200, 2000), "dibpat": "A"})
    assert ((fitted.predict(X) == "yes") == (fitted.predict_proba(X)[:, 1] > 0.5)).all()


@pytest.mark.parametrize("labels", [(2, 10, 33), ("b", "C", "a")])
@pytest.mark.parametrize("formula", [None, "s(x1) + x2"])
def test_three_classes(rows, labels, formula):
    X, y = (
        rows[["x1", "x2"]],
        pd.Series(labels)[np.digitize(rows.y, rows.y.quantile([1 / 3, 2 / 3]))].to_numpy(),
    )
    fitted = GAMClassifier(formula).fit(X, y)
    expected = bt.gam(fitted.formula_, X.assign(y=y), "multinomial").predict(X)
    np.testing.assert_allclose(
        fitted.predict_proba(X), expected[[str(c) for c in fitted.classes_]], atol=1e-6
    )
    assert fitted.score(X, y) > 0.45


def test_a_parallel_search_over_a_pipeline(rows):
    X = rows[["x1", "x2"]].mask(rows.x4 > 0.97, axis=0)
    with pytest.raises(bt.BattenError, match=r"missing value \(NaN\) in `x1`\."):
        GAMRegressor("s(x1) + impute(x2)").fit(X, rows.y)
    grid = {"gamregressor__formula": ["x0", None]}
    pipeline = make_pipeline(SimpleImputer(), GAMRegressor())
    searches = [GridSearchCV(pipeline, grid, cv=KFold(3), n_jobs=n).fit(X, rows.y) for n in (1, 2)]
    assert searches[1].best_params_ == {"gamregressor__formula": None}
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in searches))


def test_a_transformed_response_is_refused(rows):
    with pytest.raises(bt.BattenError, match="TransformedTargetRegressor"):
        GAMRegressor("log(y) ~ x1").fit(rows[["x1"]], rows.positive)


def test_a_missing_extra_names_its_install_command():
    code = "import sys; sys.modules['sklearn'] = None; import batten.sklearn"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in result.stderr


def test_a_tilde_in_a_name_is_not_the_formulas():
    X = pd.DataFrame({"a~b": np.arange(9.0)})
    assert GAMRegressor("`a~b`").fit(X, X["a~b"] ** 2).formula_ == "y ~ `a~b`"
