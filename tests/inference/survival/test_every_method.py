"""Each method of a survival model works, or refuses because it has no meaning there."""

import inspect

import pytest
from matplotlib import pyplot

import batten as bt

ARGUMENTS = {
    "add1": ["~ . + w"],
    "bootstrap": [3],
    "centiles": ["x"],
    "cross_validate": [3],
    "derivative": ["z"],
    "difference": ["x", "site"],
    "effect": ["x"],
    "observed_means": ["x"],
    "partial_effect": ["z"],
    "partial_residuals": ["z"],
    "plot_quantiles": ["x"],
}
WORK = (
    *("add1", "aic", "bic", "bootstrap", "check", "concurvity", "confint", "correlation", "cross_validate"),
    *("derivative", "difference", "drop1", "effect", "fitted", "hazard_ratios", "influence", "model_matrix"),
    *(
        "partial_effect",
        "partial_residuals",
        "plot_surface",
        "plot_survival",
        "posterior",
        "predict_interval",
    ),
    *("predict_terms", "residuals", "robust_coefficients", "update", "variance_components", "vif"),
)
NEED_A_DISTRIBUTION = ("centiles", "plot_quantiles", "simulate")


def call(model, name):
    found = getattr(model, name)
    return found(*ARGUMENTS.get(name, ())) if inspect.ismethod(found) else found


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_methods_work_or_refuse(d, family):
    m = bt.gam("Surv(time, event) ~ x + site + s(z, k = 5)", d, family)
    for name in WORK + NEED_A_DISTRIBUTION * (family != "cox"):
        assert call(m, name) is not None, name
    for name in NEED_A_DISTRIBUTION * (family == "cox"):
        with pytest.raises(bt.BattenError, match="relative to a baseline"):
            call(m, name)
    with pytest.raises(bt.BattenError, match="no observed value"):
        call(m, "observed_means")
    assert m.holdout_error(d)["deviance"] == pytest.approx(m.deviance / len(d))
    pyplot.close("all")
