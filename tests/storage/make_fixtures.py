"""Save small models of every kind, with their answers, as files that every later release must open.

Run `python tests/storage/make_fixtures.py` once for each new version of the format.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import batten as bt
from batten.inference.effects.axes import typical
from batten.inference.groups import grouping_factors
from batten.storage.files import VERSION

ROWS = 311
"""A prime, so that an array with an entry for each row is known by its shape."""


def training_rows():
    rows = bt.datasets.load("simulated")[:ROWS]
    number = np.arange(ROWS)
    return rows.assign(
        g=rows["g"].astype(str),
        id=[f"i{each}" for each in number % 12],
        grade=pd.Categorical.from_codes(number % 7 % 3, ["low", "mid", "high"], ordered=True),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(rows["x4"] * 700), unit="D"),
        step=number,
        answer=np.where(rows["event"] == 1, "yes", "no"),
        x3=rows["x3"].mask(number == 200),
    )


def new_rows():
    return training_rows()[3:40:4].reset_index(drop=True).assign(x1=lambda rows: rows["x1"] * 0.9 + 0.05)


def _on_vectors(smoother, rows, **options):
    return smoother(rows["x1"], rows["y"], **options)


_TRANSFORMS = (
    "y ~ poly(x1, 3) + bs(x2, df = 5) + ns(x3, 2) + scale(x4) + cut(exposure, 3) + I(w > mean(w))"
    " + relevel(factor(g), ref = 'b') + as.numeric(grade)"
)
MODELS = {
    "lm": partial(bt.lm, "y ~ x1 * g + grade + day + x3 + I(2 * x1)", weights=np.arange(ROWS) % 4),
    "lm_transforms": partial(bt.lm, _TRANSFORMS),
    "lm_interaction": partial(bt.lm, "y ~ x1 + interaction(g, grade)", subset="x2 < 0.9", frequencies="w"),
    "logit": partial(bt.glm, "answer ~ x1 + g", family="binomial"),
    "firth": partial(bt.glm, "event ~ x1", family="binomial", firth=True),
    "probit": partial(bt.glm, "cbind(count, over + 1) ~ x1", family="binomial", link="probit"),
    "cloglog": partial(bt.glm, "event ~ x1", family="quasibinomial", link="cloglog"),
    "cauchit": partial(bt.glm, "event ~ x1", family="binomial", link="cauchit"),
    "poisson": partial(bt.glm, "count ~ x1", family="poisson", offset="log(exposure)"),
    "quasipoisson": partial(bt.glm, "over ~ x1", family="quasipoisson", link="sqrt"),
    "gamma": partial(bt.glm, "positive ~ x1", family="gamma"),
    "inverse_gaussian": partial(bt.glm, "positive ~ x1", family="inverse_gaussian"),
    "backfit": partial(bt.backfit, "y ~ g + s(x1, df = 4) + lo(x2)"),
    "negative_binomial": partial(bt.gam, "over ~ s(x1, k = 5)", family="negative_binomial"),
    "tweedie": partial(bt.gam, "amount ~ s(x1, k = 5)", family="tweedie"),
    "beta": partial(bt.gam, "share ~ s(x1, k = 5)", family="beta"),
    "scaled_t": partial(bt.gam, "heavy ~ s(x1, k = 5)", family="scaled_t"),
    "gam": partial(bt.gam, "y ~ g + s(x1, k = 6) + s(x2, bs = 'cr', k = 6) + s(day, bs = 'ps', k = 6)"),
    "gam_cyclic": partial(bt.gam, "y ~ s(x1, bs = 'cc', k = 6)", method="GCV", knots={"x1": [0, 1]}),
    "gam_by": partial(bt.gam, "y ~ s(x1, by = g, k = 5) + s(x2, by = x3, k = 5)", select=True),
    "gam_tensor": partial(bt.gam, "y ~ te(x1, x2, k = 3) + ti(x3, x4, k = 3)", method="ML"),
    "gam_t2": partial(bt.gam, "y ~ t2(x1, x2, k = 3)"),
    "gam_surface": partial(bt.gam, "y ~ s(x1, x2, k = 8)"),
    "gam_tensor_surface": partial(bt.gam, "y ~ te(x1, x2, x3, d = c(2, 1), k = c(5, 3))"),
    "gam_random": partial(bt.gam, "y ~ s(x1, k = 5) + s(id, bs = 're') + s(x2, id, bs = 're')"),
    "gam_curves": partial(bt.gam, "y ~ s(x1, g, bs = 'fs', k = 4) + s(x2, grade, bs = 'sz', k = 4)"),
    "gam_shape": partial(bt.gam, "rising ~ s(x1, shape = 'increasing', k = 7)"),
    "loess": partial(bt.loess, "y ~ x1"),
    "loess_robust": partial(bt.loess, "y ~ x1 + log(exposure)", family="symmetric"),
    "lowess": partial(_on_vectors, bt.lowess),
    "ksmooth": partial(_on_vectors, bt.ksmooth, bandwidth=0.2),
    "smooth_spline": partial(_on_vectors, bt.smooth_spline, df=6),
}
_RING = {f"i{j}": [f"i{(j + step) % 12}" for step in (-1, 1)] for j in range(12)}
SINCE_FORMAT_2 = {
    "sigma": partial(bt.gam, ["y ~ s(x1, k = 5)", "sigma ~ x2"]),
    "box_cox": partial(bt.glm, ["positive ~ x1", "nu ~ x2"], family="box_cox"),
    "zero_inflated": partial(bt.glm, ["over ~ x1", "zero ~ x2"], family="zero_inflated_poisson"),
    "multinomial": partial(bt.gam, "g ~ s(x1, k = 5)", family="multinomial"),
    "ordinal": partial(bt.glm, "grade ~ x1", family="ordinal"),
    "quantile": partial(bt.gam, "y ~ s(x1, k = 5)", family=bt.families.Quantile(0.8)),
    "cox": partial(bt.gam, "Surv(positive, event) ~ s(x1, k = 5) + strata(g)", family="cox"),
    "weibull": partial(bt.glm, "Surv(positive, event) ~ x1", family="weibull"),
    "mixed": partial(bt.gam, "y ~ x1 + (x2 | id) + (1 | g)"),
    "ar1": partial(bt.gam, "y ~ s(x1, k = 5) + month(day)", correlation=bt.AR1("step")),
    "field": partial(bt.gam, "y ~ x1 + s(id, bs = 'mrf', xt = list(nb = ring))", env={"ring": _RING}),
    "kernels": partial(bt.gam, "y ~ s(x1, x2, bs = 'gp', k = 8) + s(x3, x4, bs = 'ds', k = 8)"),
    "lags": partial(bt.gam, "y ~ x1 + C(g, contr.sum) + dlag(x2, lags = 0:3, time = step, k = c(4, 3))"),
    "raw": partial(bt.gam, "y ~ x1 + g + s(impute(x3), bs = 'pl', k = 5) + s(commonest(id, 5), bs = 're')"),
}
"""Kinds of model that format 1 could not hold."""
LOCAL = ("loess", "loess_robust", "lowess", "ksmooth")
"""These hold their rows."""


def commonest_groups(model):
    """With these named, an effect includes the model's random terms."""
    factors = [
        each
        for span in model._fit.design.spans.values()
        for each in grouping_factors(model._fit.design, span)
    ]
    return {each.label: typical(model._fit, each.label).items()[0] for each in factors}


def answers(model):
    """Predictions, intervals and the numbers of the summary, each as a flat list."""
    new = new_rows()
    found = {
        "predict": model.predict(new),
        "interval": model.predict_interval(new)[["fit", "se", "lower", "upper"]],
        "measures": [model.edf, model.scale, model.nobs],
    }
    if isinstance(model, bt.Model):
        summary = model.summary()
        found |= {
            "coefficients": summary.coefficients[["estimate", "std_error"]],
            "smooths": summary.smooths.iloc[:, 0],
            "goodness": [model.deviance, model.null_deviance, model.aic, summary.r_squared_adj],
            "effect": model.effect("x1", n=5, at=commonest_groups(model))[["fit", "se"]],
        }
    return {name: np.asarray(values, float).ravel().tolist() for name, values in found.items()}


def further_answers(model):
    """The same for any kind of model, on rows that follow one another in time."""
    new, summary = training_rows()[:12].assign(step=np.arange(ROWS, ROWS + 12)), model.summary()
    found = {
        "predict": model.predict(new),
        "coefficients": summary.coefficients[["estimate", "std_error", "p_value"]],
        "smooths": summary.smooths,
        "measures": [model.edf, model.aic, model.score],
    }
    if "impute" in str(model.formula):
        found["odd"] = model.predict(
            new.assign(g="z", x1=9.0, x3=np.nan), unseen="average", beyond="constant"
        )
    if model.family.name == "cox":
        found["survival"] = model.predict_survival(new[:2], [1, 2])[["fit", "se"]]
    return {name: np.asarray(values, float).ravel().tolist() for name, values in found.items()}


def answers_of(name, model):
    return (further_answers if name in SINCE_FORMAT_2 else answers)(model)


def main():
    folder = Path(__file__).parent / f"format-{VERSION}"
    fitted = {name: fit(training_rows()) for name, fit in (MODELS | SINCE_FORMAT_2).items()}
    folder.mkdir()  # An existing set is never made again.
    for name, model in fitted.items():
        model.save(folder / f"{name}.batten")
    lines = [f"{json.dumps(name)}: {json.dumps(answers_of(name, model))}" for name, model in fitted.items()]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
