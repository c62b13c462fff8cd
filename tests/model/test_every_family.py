"""Every method of a model, under every family: it works, or it refuses where it has no meaning."""

import inspect
import pickle
import sqlite3
import warnings
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit

import batten as bt
from batten.families import DISTRIBUTIONS, FAMILIES

ROWS = 240
NO_DISTRIBUTION = {"predict_quantiles", "z_scores", "centiles", "plot_quantiles", "simulate", "new_response"}
NO_ORDER = {"predict_quantiles", "z_scores", "centiles", "plot_quantiles", "new_response"}

# The family, its response, any further formula, and the calls that it must refuse.
CASES = {
    "gaussian": ("gaussian", "real", None, set()),
    "binomial": ("binomial", "binary", None, set()),
    "poisson": ("poisson", "count", None, set()),
    "gamma": ("gamma", "positive", None, set()),
    "inverse_gaussian": ("inverse_gaussian", "positive", None, set()),
    "quasipoisson": ("quasipoisson", "count", None, NO_DISTRIBUTION),
    "quasibinomial": ("quasibinomial", "binary", None, NO_DISTRIBUTION),
    "negative_binomial": ("negative_binomial", "count", None, set()),
    "tweedie": ("tweedie", "rain", None, set()),
    "beta": ("beta", "share", None, set()),
    "scaled_t": ("scaled_t", "real", None, set()),
    "gaussian+": ("gaussian", "real", "sigma", set()),
    "gamma+": ("gamma", "positive", "scale", set()),
    "negative_binomial+": ("negative_binomial", "count", "theta", set()),
    "beta+": ("beta", "share", "precision", set()),
    "tweedie+": ("tweedie", "rain", "scale", set()),
    "scaled_t+": ("scaled_t", "real", "sigma", set()),
    "box_cox": ("box_cox", "positive", "sigma", set()),
    "shash": ("shash", "real", "sigma", set()),
    "gev": ("gev", "real", "sigma", set()),
    "gumbel": ("gumbel", "real", "sigma", set()),
    "zero_inflated_poisson": ("zero_inflated_poisson", "catch", "zero", set()),
    "zero_inflated_negative_binomial": ("zero_inflated_negative_binomial", "catch", "zero", set()),
    "hurdle_poisson": ("hurdle_poisson", "catch", "presence", set()),
    "hurdle_negative_binomial": ("hurdle_negative_binomial", "catch", "presence", set()),
    "multinomial": ("multinomial", "grade", None, NO_ORDER),
    "ordinal": ("ordinal", "grade", None, {"new_response"}),
}

# Each takes the model, new rows, and the parameter or class to ask about.
CALLS = {
    "summary": lambda m, new, p: m.summary().coefficients,
    "variance_components": lambda m, new, p: m.variance_components()["std_dev"],
    "residuals": lambda m, new, p: np.column_stack(
        [m.residuals(each) for each in ("deviance", "pearson", "working", "response")]
    ),
    "predict": lambda m, new, p: np.column_stack(
        [m.predict(new), m.predict(new, "link"), m.predict(new, parameter=p)]
    ),
    "predict_interval": lambda m, new, p: m.predict_interval(new, parameter=p, unconditional=True),
    "new_response": lambda m, new, p: m.predict_interval(new, kind="prediction"),
    "predict_parameters": lambda m, new, p: m.predict_parameters(new),
    "predict_quantiles": lambda m, new, p: m.predict_quantiles(new, [0.1, 0.9]),
    "z_scores": lambda m, new, p: m.z_scores(new),
    "predict_terms": lambda m, new, p: m.predict_terms(new),
    "importance": lambda m, new, p: pd.concat(
        [m.importance(), m.importance(new, parameter=with_terms(m, p))]
    ),
    "contributions": lambda m, new, p: m.contributions(new, 2, parameter=with_terms(m, p)),
    "tidy": lambda m, new, p: m.tidy()["p_value"],
    "contrast": lambda m, new, p: pd.concat([m.contrast("g"), m.contrast("g", parameter=p)])["p_value"],
    "linear_test": lambda m, new, p: m.linear_test([m.summary().coefficients.index[-1]])["p_value"],
    "model_matrix": lambda m, new, p: m.model_matrix(new),
    "update": lambda m, new, p: m.update("~ . - z").coef,
    "drop1": lambda m, new, p: m.drop1("z")["aic"],
    "add1": lambda m, new, p: m.add1("~ . + g:z")["aic"],
    "confint": lambda m, new, p: m.confint(),
    "influence": lambda m, new, p: m.influence(),
    "robust_vcov": lambda m, new, p: m.robust_vcov(),
    "robust_coefficients": lambda m, new, p: m.robust_coefficients(cluster="site"),
    "correlation": lambda m, new, p: m.correlation(),
    "vif": lambda m, new, p: m.vif(),
    "concurvity": lambda m, new, p: m.concurvity(),
    "effect": lambda m, new, p: pd.concat(
        [m.effect("x", "g", n=4), m.effect("z", n=3, parameter=p, average=True)]
    )["se"],
    "partial_effect": lambda m, new, p: m.partial_effect("x", 5, simultaneous=True),
    "derivative": lambda m, new, p: m.derivative("s(x)", n=5),
    "difference": lambda m, new, p: m.difference("x", "g", n=5, type="response", parameter=p),
    "partial_residuals": lambda m, new, p: m.partial_residuals("x"),
    "observed_means": lambda m, new, p: m.observed_means("x"),
    "centiles": lambda m, new, p: m.centiles("x", n=4),
    "effective_dose": lambda m, new, p: m.effective_dose(
        "z", m.effect("z", parameter=p).fit[40], parameter=p
    )["dose"],
    "check": lambda m, new, p: (check := m.check(), repr(check), check.trend)[0].basis,
    "simulate": lambda m, new, p: pd.concat([m.simulate(2), m.simulate(2, new=new)]),
    "posterior": lambda m, new, p: m.posterior(new, 5, parameter=p),
    "bootstrap": lambda m, new, p: m.bootstrap(3, smoothness="hold").effect("x", n=3),
    "cross_validate": lambda m, new, p: m.cross_validate(2, smoothness="hold").predictions,
    "holdout_error": lambda m, new, p: m.holdout_error(new),
    "lift": lambda m, new, p: m.lift(parameter=a_class(p)),
    "actual_expected": lambda m, new, p: m.actual_expected(new, "g", parameter=a_class(p)),
}
FIGURES = {
    "plot": lambda m, new, p: m.plot(residuals=True),
    "plot_importance": lambda m, new, p: m.plot_importance(),
    "plot_contributions": lambda m, new, p: m.plot_contributions(new, 0),
    "plot_derivative": lambda m, new, p: m.plot_derivative("s(x)", n=5),
    "plot_difference": lambda m, new, p: m.plot_difference("x", "g", n=5, type="response", parameter=p),
    "plot_effect": lambda m, new, p: m.plot_effect("x", observed=True),
    "plot_surface": lambda m, new, p: m.plot_surface("x", "z", n=5, parameter=p),
    "plot_quantiles": lambda m, new, p: m.plot_quantiles("x", n=5),
    "plot_lift": lambda m, new, p: m.plot_lift(bins=3, parameter=a_class(p)),
    "plot_actual_expected": lambda m, new, p: m.plot_actual_expected(new, "g", parameter=a_class(p)),
    "plot_check": lambda m, new, p: m.check().plot(),
}
DRAWN = ["poisson", "quasipoisson", "gaussian+", "box_cox", "hurdle_poisson", "multinomial", "ordinal"]
"""One family of each kind, as figures are slow."""
FOR_OTHER_MODELS = {
    "random_covariance": ("site",),
    "random_effects": ("site",),
    "plot_random_effects": ("site",),
    "plot_map": (),
    "lag_effect": ("x",),
    "plot_lags": ("x",),
    "hazard_ratios": (),
    "predict_survival": (None, [1.0]),
    "plot_survival": (),
}
"""The methods that need a kind of term or of response that these models lack, with some arguments."""
TESTED_BELOW = {"to_sql", "save", "report", "odds_ratios", "rate_ratios", "rating_table"}


@cache
def rows():
    rng = np.random.default_rng(11)
    x, z, g = rng.uniform(size=ROWS), rng.uniform(size=ROWS), rng.integers(2, size=ROWS)
    eta = np.sin(3 * x) + 0.3 * g + 0.2 * z
    count = rng.negative_binomial(4, 4 / (4 + np.exp(eta + 0.5)))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.array(["a", "b"])[g],
            "site": np.arange(ROWS) % 20,
            "real": eta + 0.3 * np.exp(z) * rng.standard_t(9, ROWS),
            "binary": 1 * (rng.random(ROWS) < expit(2 * eta - 2)),
            "count": count,
            "catch": count * (rng.random(ROWS) < expit(2 - 2 * z)),
            "positive": rng.gamma(12, np.exp(eta) / 12),
            "rain": rng.gamma(2.0 * rng.poisson(np.exp(eta - 0.3)), 0.5),
            "share": stats.beta.ppf(rng.random(ROWS), 10 * expit(eta - 1), 10 * expit(1 - eta)),
            "grade": pd.cut(3 * eta + rng.logistic(size=ROWS), [-99, 2, 3, 4, 99], labels=list("DCBA")),
        }
    )


@cache
def fitted(case):
    family, response, further, _ = CASES[case]
    formulas = [f"{response} ~ s(x, k = 6) + g + z", *([f"{further} ~ s(z, k = 4) + g"] if further else [])]
    model = bt.gam(formulas, rows(), family, "log" if family in ("gamma", "inverse_gaussian") else None)
    assert model.converged
    return model, rows().iloc[:6], "B" if response == "grade" else further


def a_class(parameter):
    return parameter if parameter == "B" else None


def with_terms(model, parameter):
    """Ordered classes share one formula, so none has terms of its own."""
    return None if model.family.name == "ordinal" else parameter


def numbers(result):
    table = pd.DataFrame(result)
    assert table.size
    assert not table.isna().any(axis=None)
    return table.select_dtypes("number").to_numpy(float)


def run(case, calls):
    for name, call in calls.items():
        if name in CASES[case][3]:
            with pytest.raises(bt.BattenError, match=r"no distribution|in order|no interval"):
                call(*fitted(case))
        else:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The fitted mean is")
                yield name, call(*fitted(case))


def test_the_tables_here_are_complete():
    ordinary = {name for name, family in (DISTRIBUTIONS | FAMILIES).items() if not family.censored}
    assert {each[0] for each in CASES.values()} >= ordinary - {"quantile"}
    methods = {name for name, _ in inspect.getmembers(bt.Model, inspect.isfunction) if name[0] != "_"}
    assert methods <= {*CALLS, *FIGURES, *FOR_OTHER_MODELS, *TESTED_BELOW}


@pytest.mark.parametrize("case", CASES)
def test_every_table_is_finite_or_refused(case):
    for name, result in run(case, CALLS):
        assert np.isfinite(numbers(result)).all(), name
    model = fitted(case)[0]
    assert np.isfinite(numbers(bt.anova(model))).all()
    for name in ("coef", "vcov", "sp", "fitted"):
        assert np.isfinite(numbers(getattr(model, name))).all(), name
    assert np.isfinite([model.deviance, model.null_deviance, model.edf, model.score, model.scale]).all()
    assert np.isfinite([model.loglik, model.aic, model.bic]).all() == model.family.has_likelihood


@pytest.mark.parametrize("case", CASES)
def test_ratios_need_their_link(case):
    model = fitted(case)[0]
    links = [model.family.link.name] + ["logit"] * (CASES[case][2] in ("zero", "presence"))
    for link, ratios in (("logit", model.odds_ratios), ("log", model.rate_ratios)):
        if link in links:
            assert (numbers(ratios()) > 0).all()
        else:
            with pytest.raises(bt.BattenError, match=f"under the {link} link"):
                ratios()


@pytest.mark.parametrize("case", CASES)
def test_a_rating_table_gives_the_prediction_or_is_refused(case):
    model, new, _ = fitted(case)
    new = new[:1]
    if "mu" in model.formulas and model.family.link.name in ("log", "logit"):
        bands = {name: new[name].item() + np.array([0, 1e-12]) for name in "xz"}
        book = model.rating_table(bands, parameter="mu")
        np.testing.assert_allclose(book.predict(new), model.predict(new, parameter="mu"))
    else:
        with pytest.raises(bt.BattenError, match=r"log link|not one product|no one rate"):
            model.rating_table()


@pytest.mark.parametrize("case", CASES)
def test_methods_for_other_models_refuse(case):
    for name, arguments in FOR_OTHER_MODELS.items():
        with pytest.raises(bt.BattenError):
            getattr(fitted(case)[0], name)(*arguments)


@pytest.mark.parametrize("case", DRAWN)
def test_every_figure_is_drawn_or_refused(case):
    for name, figure in run(case, FIGURES):
        assert isinstance(figure, Figure)
        assert figure.axes[0].has_data(), name
        pyplot.close(figure)


@pytest.mark.parametrize("case", ["hurdle_poisson", "multinomial"])
def test_the_report_has_both_figures(case, tmp_path):
    fitted(case)[0].report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 2


@pytest.mark.parametrize("case", CASES)
def test_a_saved_model_gives_the_same_answers(case, tmp_path):
    model, new, parameter = fitted(case)
    model.save(tmp_path / "model.batten")
    names = {
        "summary",
        "predict",
        "predict_interval",
        "new_response",
        "predict_parameters",
        "z_scores",
        "confint",
    }
    names |= {"predict_terms", "partial_effect", "difference", "posterior", "holdout_error", "centiles"}
    for again in (bt.load(tmp_path / "model.batten"), pickle.loads(pickle.dumps(model))):
        assert repr(again.summary()) == repr(model.summary())
        for name in names - CASES[case][3]:
            found, expected = (numbers(CALLS[name](each, new, parameter)) for each in (again, model))
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("case", CASES)
def test_the_sql_gives_the_prediction(case):
    model, new, parameter = fitted(case)
    with closing(sqlite3.connect(":memory:")) as database:
        new.to_sql("new", database)
        found = database.execute(f"SELECT {model.to_sql('sqlite', parameter=parameter)} FROM new").fetchall()
    np.testing.assert_allclose(np.ravel(found), model.predict(new, parameter=parameter), rtol=1e-9)
