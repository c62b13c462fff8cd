"""How each Python tool does a workload, in its fastest mode. A tool is imported only when it is asked for."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.workloads import QUANTILE, REFITS, SPAN, TENSOR_K


class Calls(NamedTuple):
    """`fit(data)` gives a model, and the next three take that model and data.

    `convert` turns a pandas frame into the tool's own kind of data, outside the timing.
    """

    fit: Callable
    predict: Callable = lambda model, data: model.predict(data)
    interval: Callable | None = None
    bootstrap: Callable | None = None
    convert: Callable = lambda frame: frame


def batten(work):
    import batten as bt

    formula, x = work.formula(), work.predictors[0]
    match work.fitter:
        case "lowess" | "smooth_spline":
            smoother = getattr(bt, work.fitter)
            return Calls(lambda d: smoother(d[x], d["y"]), lambda m, d: m.predict(d[x]))
        case "step":
            return Calls(lambda d: bt.step(bt.glm(formula, d, family=work.family), upper="~ .^2").model)
        case "gam" if work.family == "quantile":
            fit = partial(bt.gam, formula, family=bt.families.Quantile(QUANTILE))
        case "gam" if work.family in ("multinomial", "ordinal"):
            return Calls(partial(bt.gam, formula, family=work.family), _first_class)
        case "gam" if work.further:
            fit = partial(bt.gam, [formula, *work.further_formulas()], family=work.family)
            return Calls(fit, lambda m, d: m.predict_parameters(d)["mu"])
        case "gam" if work.regions:
            fit = partial(bt.gam, formula, family=work.family, env={"nb": work.neighbours()})
        case "gam" if work.lags:
            return Calls(
                partial(bt.gam, formula, family=work.family), lambda m, d: m.predict(d)[work.lags - 1 :]
            )
        case _ if work.family == "cox":
            return Calls(partial(getattr(bt, work.fitter), formula, family="cox"), _log_hazard_ratios)
        case "gam" if work.rho:
            fit = partial(bt.gam, formula, correlation=bt.AR1("day"))
        case "loess":
            fit = partial(bt.loess, formula, span=SPAN)
        case _:
            fit = partial(getattr(bt, work.fitter), formula, family=work.family)
    return Calls(
        fit, interval=lambda m, d: m.predict_interval(d), bootstrap=lambda m, _: m.bootstrap(n=REFITS, seed=1)
    )


def _log_hazard_ratios(model, data):
    eta = model.predict(data, type="link")
    return eta - eta.mean()


def _first_class(model, data):
    return np.asarray(model.predict(data))[:, 0]


def gamrs(work, method="REML"):
    from gamrs import CrTerm, Gam, ReTerm, TeTerm

    family = {"negative_binomial": "nb", "tweedie": "tw"}.get(work.family, work.family)
    terms = [TeTerm(cols=tuple(work.tensor), k=(TENSOR_K, TENSOR_K))] if work.tensor else []
    terms += [*(CrTerm(name, k=work.k) for name in work.smooths), *map(ReTerm, work.groups)]

    def convert(frame):
        coded = frame.assign(**{name: frame[name].cat.codes for name in work.groups})
        return coded[work.predictors], frame["y"].to_numpy()

    return Calls(
        lambda d: Gam(terms=terms, family=family, method=method).fit(*d),
        lambda m, d: m.predict(d[0]),
        lambda m, d: m.predict_ci(d[0]),
        convert=convert,
    )


def gamrs_gaulss(work):
    from gamrs import CrTerm, fit_gaulss

    mu, sigma = (
        [CrTerm(work.smooths.index(x), k=work.k) for x in each] for each in (work.smooths, *work.further)
    )
    return Calls(
        lambda d: fit_gaulss(*d, mu, sigma),
        lambda m, d: m.predict_loc(d[0]),
        convert=lambda frame: (frame[work.predictors].to_numpy(), frame["y"].to_numpy()),
    )


def superglm(work):
    from superglm import RandomEffect, Spline, SuperGLM

    def fit(d):
        features = {name: Spline("cr", k=work.k, knot_strategy="quantile") for name in work.smooths}
        features |= {name: RandomEffect() for name in work.groups}
        model = SuperGLM(work.family, features=features, discrete=True, selection_penalty=0.0)
        return model.fit_reml(d, d["y"].to_numpy(), runtime_validation=False)

    return Calls(fit)


def gpboost(work):
    from gpboost import GPModel

    def convert(frame):
        groups = np.column_stack([frame[name].cat.codes for name in work.groups])
        return groups, np.column_stack([np.ones(len(frame)), frame[list(work.linear)]]), frame["y"].to_numpy()

    def fit(d):
        likelihood = "bernoulli_logit" if work.family == "binomial" else work.family
        return GPModel(group_data=d[0], likelihood=likelihood).fit(d[2], d[1])

    return Calls(fit, lambda m, d: m.predict(group_data_pred=d[0], X_pred=d[1])["mu"], convert=convert)


def mixedlm_rs(work):
    from mixedlm_rs import mixedlm

    formula = f"y ~ {' + '.join(work.linear)}"
    # Its `predict` leaves out the groups' effects, and the rows that are compared are the first fitted ones.
    return Calls(
        lambda d: mixedlm(formula, d, groups=work.groups[0], re_formula=f"~{work.slope}").fit(),
        lambda m, d: np.asarray(m.fittedvalues)[: len(d)],
    )


def glum(work):
    from glum import GeneralizedLinearRegressor

    model = partial(GeneralizedLinearRegressor, family=work.family, alpha=0, drop_first=True)
    return Calls(
        lambda d: model().fit(*d),
        lambda m, d: m.predict(d[0]),
        convert=lambda frame: (frame[work.predictors], frame["y"].to_numpy()),
    )


def rustystats(work):
    import polars
    from rustystats import glm_dict

    terms = {name: {"type": "categorical" if name in work.factors else "linear"} for name in work.predictors}
    return Calls(lambda d: glm_dict("y", terms, d, family=work.family).fit(), convert=polars.from_pandas)


def _arrays(frame):
    return frame["x0"].to_numpy(), frame["y"].to_numpy()


def _on_curve(result, data):
    order = np.argsort(result.x)
    return np.interp(data[0], result.x[order], result.y[order])


def fastloess(_):
    from fastloess import Loess

    model = partial(Loess, SPAN, iterations=0, degree="quadratic", boundary_policy="noboundary")
    return Calls(lambda d: model().fit(*d), _on_curve, convert=_arrays)


def fastlowess(_):
    from fastlowess import Lowess

    model = partial(Lowess, 2 / 3, iterations=3, boundary_policy="noboundary")
    return Calls(lambda d: model().fit(*d), _on_curve, convert=_arrays)


def scikit_misc(_):
    from skmisc.loess import loess

    def fit(d):
        model = loess(*d, span=SPAN)
        model.fit()
        return model

    return Calls(
        fit,
        lambda m, d: m.predict(d[0]).values,
        lambda m, d: m.predict(d[0], stderror=True),
        convert=lambda frame: tuple(np.array(column) for column in _arrays(frame)),
    )


# Each tool's package, and its calls.
TOOLS = {
    "batten": ("batten", batten),
    "gamrs": ("gamrs", gamrs),
    "gamrs-fREML": ("gamrs", partial(gamrs, method="fREML")),
    "gamrs-gaulss": ("gamrs", gamrs_gaulss),
    "superglm": ("superglm", superglm),
    "gpboost": ("gpboost", gpboost),
    "mixedlm-rs": ("mixedlm-rs", mixedlm_rs),
    "glum": ("glum", glum),
    "rustystats": ("rustystats", rustystats),
    "fastloess": ("fastloess", fastloess),
    "fastlowess": ("fastlowess", fastlowess),
    "scikit-misc": ("scikit-misc", scikit_misc),
}
