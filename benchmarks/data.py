"""Seeded data for the workloads, with uniform, skewed and correlated covariates."""

import math

import numpy as np
import pandas as pd
from scipy import signal, special

from batten import datasets
from benchmarks.workloads import TRAINING_ROWS


def frame_for(workload, seed=0):
    """The columns that a workload uses: `x0`, `x1`, ... are numbers and `g8` is a factor of 8 levels."""
    if workload.task == "bootstrap":
        return datasets.load("auto")[[*workload.predictors, workload.response]].astype(float)
    rng = np.random.default_rng(seed)
    rows = max(workload.rows, TRAINING_ROWS) if workload.task in ("predict", "interval") else workload.rows
    columns, eta = {}, np.zeros(rows)
    for name in workload.predictors:
        number = int(name[1:])
        if name.startswith("g"):
            codes = rng.integers(number, size=rows)
            columns[name] = pd.Categorical.from_codes(codes, [f"l{level:04d}" for level in range(number)])
            if name in workload.regions:
                across, up = np.divmod(codes, math.isqrt(number))
                eta += np.sin(across / 5) * np.cos(up / 7) + rng.normal(0, 0.1, number)[codes]
                continue
            eta += rng.normal(0, 0.3, number)[codes]
        else:
            x = columns[name] = _covariate(rng, number, columns, rows)
            straight = workload.fitter in ("glm", "step")
            eta += 0.4 * (-0.8) ** number * (x - x.mean()) / x.std() if straight else _CURVES[number](x)
    for name in workload.groups if workload.slope else ():
        effects = rng.normal(size=(int(name[1:]), 2)) @ [[0.8, 0.4], [0, 0.8]]
        intercepts, slopes = effects[columns[name].codes].T
        eta += intercepts + slopes * columns[workload.slope]
    if workload.lags:
        day = np.arange(rows)
        heat = np.sin(2 * np.pi * day / 365.25) + rng.normal(0, 0.4, rows)
        columns |= {"day": day.astype(float), "heat": heat}
        eta += 4 + np.convolve(heat**2, 0.1 * np.exp(-np.arange(workload.lags) / 4))[:rows]
    if workload.rho:
        shocks = rng.normal(0, math.sqrt(1 - workload.rho**2), rows)
        y = eta + signal.lfilter([1], [1, -workload.rho], shocks)
        return pd.DataFrame(columns | {"day": np.arange(float(rows)), "y": y})
    if workload.tensor or workload.fitter == "step":
        eta += np.sin(3 * columns["x0"]) * np.tanh(columns["x1"] - 1)
    if workload.family == "cox":
        life, limit = rng.exponential(np.exp(-eta)), rng.exponential(3, rows)
        return pd.DataFrame(columns | {"y": np.minimum(life, limit), "event": 1.0 * (life < limit)})
    return pd.DataFrame(columns | {"y": _response(rng, workload.family, eta, columns).astype(float)})


_CURVES = [
    lambda x: np.sin(2 * np.pi * x),
    lambda x: 1.5 * np.tanh(x / 2) - 0.7,
    lambda x: 0.6 * np.cos(x),
    lambda x: 0.8 * x**2 - 0.3,
]


def _covariate(rng, number, earlier, rows):
    """In turn: uniform, lognormal, normal with a correlation of 0.7 to the uniform one, and beta."""
    match number % 4:
        case 0:
            return rng.random(rows)
        case 1:
            return rng.lognormal(0, 0.6, rows)
        case 2:
            return 2.4 * (earlier[f"x{number - 2}"] - 0.5) + rng.normal(0, 0.7, rows)
        case _:
            return rng.beta(2, 3, rows)


def _response(rng, family, eta, columns):
    mu = np.exp(eta / 2)
    match family:
        case "gaussian":
            return rng.normal(eta)
        case "gaulss" | "quantile" | "shash":
            z = rng.normal(size=len(eta))
            z = np.sinh(np.arcsinh(z) + np.sin(3 * columns["x3"]) - 0.5) if family == "shash" else z
            return eta + z * np.exp(0.4 * np.cos(5 * columns["x0"]) + 0.3 * np.tanh(columns["x1"] - 1))
        case "multinomial":
            curves = [curve(columns[f"x{j}"]) for j, curve in enumerate(_CURVES)]
            odds = [0 * eta, eta, *(sum(c * np.cos(k * j + 1) for j, c in enumerate(curves)) for k in (1, 2))]
            return np.argmax(odds + rng.gumbel(size=(4, len(eta))), axis=0)
        case "ordinal":
            return 1 + np.digitize(rng.logistic(eta), [-1.5, -0.3, 0.8, 2])
        case "binomial":
            return rng.binomial(1, special.expit(eta))
        case "poisson":
            return rng.poisson(mu)
        case "negative_binomial":
            return rng.negative_binomial(3, 3 / (3 + 2 * mu))
        case _:
            # A Tweedie variable of power 1.5 and scale 1 is a Poisson sum of exponentials.
            return rng.gamma(rng.poisson(2 * np.sqrt(mu)), np.sqrt(mu) / 2)
