"""Seeded generators of random models, with their data."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special
from scipy.signal import lfilter

from batten.families import resolve_family
from benchmarks.agreement.terms import FURTHER_TERMS, pick, predictor

# Family, link and how often the pair is drawn.
FAMILIES = [
    ("gaussian", "identity", 20),
    ("gaussian", "log", 3),
    ("binomial", "logit", 16),
    ("binomial", "probit", 4),
    ("binomial", "cloglog", 4),
    ("poisson", "log", 14),
    ("poisson", "sqrt", 3),
    ("quasipoisson", "log", 4),
    ("quasibinomial", "logit", 2),
    ("gamma", "log", 8),
    ("gamma", "inverse", 3),
    ("inverse_gaussian", "log", 3),
    ("negative_binomial", "log", 10),
]
# By a name that both packages know: each predictor's level, and the share of a signal that it takes.
DISTRIBUTIONS = {
    "gaulss": [(0, 1), (-0.5, 0.4)],
    "gammals": [(1, 0.5), (-1.5, 0.4)],
    "gumbls": [(0, 1), (-0.5, 0.3)],
    "gevlss": [(0, 1), (-0.5, 0.3), (0.1, 0)],
    "shash": [(0, 1), (-0.5, 0.3), (0.3, 0.2), (0, 0)],
    "twlss": [(0.5, 0.5), (0, 0), (0, 0.3)],
    "ziplss": [(1, 0.5), (0, 0.5)],
    "multinom": [(0, 1), (0, 1)],
    "ocat": [(0.8, 1), (1, 0), (2, 0)],
}
RESPONSES = {"cox": 6, "gaussian": 2, "lognormal": 2, "serial": 3, "beta": 2, "tweedie": 2, "scaled_t": 2}


@dataclass(frozen=True)
class RandomModel:
    """A model and its data. The frame also holds prior weights `w`, and `noise`, which no term explains."""

    seed: int
    response: str
    predictors: tuple[str, ...]
    """The terms of each parameter."""
    family: str
    link: str | None
    method: str
    frame: pd.DataFrame
    matrices: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    serial: bool = False
    """Whether the residuals are AR(1) in `time`, within each `series`."""
    origins: dict = field(default_factory=dict)
    """Constants that change no fit, added to these columns for batten only. R would lose digits."""

    @property
    def formula(self):
        first = f"{self.response} ~ {self.predictors[0]}" + " + offset(o)" * ("o" in self.origins)
        return [first, *(f"~ {each}" for each in self.predictors[1:])] if self.predictors[1:] else first

    @property
    def data(self):
        """The columns that batten is given."""
        moved = {name: self.frame.get(name, 0.0) + origin for name, origin in self.origins.items()}
        return dict(self.frame.assign(**moved).items()) | self.matrices

    def __str__(self):
        return f"{self.formula} [{self.family}, {self.link}, {self.method}, {len(self.frame)} rows]"


def draw(seed, sizes=None, first=None):
    """The model of one seed, with at least one smooth: of one of the `sizes`, or of 30 to 2000 rows."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice(sizes)) if sizes else round(30 * (2000 / 30) ** (rng.random() ** 2))
    family, link, _ = pick(rng, {entry: entry[2] for entry in FAMILIES})
    # mgcv estimates the negative binomial's theta by likelihood only.
    method = pick(rng, {"REML": 6, "ML": 1.5, "GCV": 0 if family == "negative_binomial" else 2.5})

    columns = {}
    terms, signal = predictor(rng, columns, rows, rng.integers(1, 6), 0.6 * rows, first)
    weights = rng.integers(1, 5, rows) if family == "gaussian" and rng.random() < 0.2 else np.ones(rows)
    response, outcome = _response(rng, family, link, signal, weights)
    return _model(rng, columns | outcome | {"w": weights}, seed, response, (terms,), family, link, method)


def draw_terms(seed):
    """A model that begins with a smooth of space, of groups or of matrices, of 80 to 400 rows."""
    return draw(seed, range(80, 400), pick(np.random.default_rng([seed, 1]), FURTHER_TERMS))


def draw_response(seed):
    """A model of survival, or of a censored, serial, bounded or heavy-tailed response, of 60 to 400 rows."""
    rng, columns = np.random.default_rng(seed), {}
    rows, kind = int(rng.integers(60, 400)), pick(rng, RESPONSES)
    first = pick(rng, FURTHER_TERMS) if rng.random() < 0.25 else "s"
    terms, signal = predictor(rng, columns, rows, rng.integers(1, 4), 0.25 * rows, first)
    response, outcome = _further_response(rng, kind, signal)
    family = "gaussian" if kind == "serial" else kind
    return _model(
        rng, columns | outcome, seed, response, (terms,), family, None, "REML", serial=kind == "serial"
    )


def draw_distribution(seed):
    """The model of one seed in a family of several parameters, of 80 to 400 rows."""
    rng, columns = np.random.default_rng(seed), {}
    rows, name = int(rng.integers(80, 400)), str(rng.choice(list(DISTRIBUTIONS)))
    family, typical = resolve_family(name), DISTRIBUTIONS[name]
    if family.categorical:
        family = family.with_classes(range(len(typical) + 1), [1] * (len(typical) + 1), "y")
    terms, eta = [], []
    for k, (level, strength) in enumerate(typical):
        count = rng.integers(1, 4) if k == 0 else int(strength > 0 and rng.random() < 0.7)
        text, signal = predictor(rng, columns, rows, count, 0.15 * rows)
        terms.append(text or "1")
        eta.append(level + strength * signal)
    y = family.sample(rng, family.values(np.array(eta)), np.ones(rows))
    y[: len(typical) + 1] = np.arange(len(typical) + 1) if family.categorical else y[: len(typical) + 1]
    return _model(
        rng, columns | {"y": y}, seed, "y", tuple(terms[: len(family.modelled)]), name, None, "REML"
    )


def _model(rng, columns, *description, serial=False):
    env = {"nb": columns.pop("nb")} if "nb" in columns else {}
    matrices = {name: columns.pop(name) for name in list(columns) if np.ndim(columns[name]) == 2}
    frame = pd.DataFrame({"w": 1.0} | columns)
    # Short decimals pass through text to R unchanged.
    frame = frame.assign(noise=rng.normal(size=len(frame))).round(8)
    return RandomModel(*description, frame, matrices, env, serial)


def _response(rng, family, link, signal, weights):
    """The left side of the formula and its columns."""
    if family in ("binomial", "quasibinomial"):
        rate = pick(rng, {0.5: 4, 0.2: 3, 0.04: 2})
        trials = 1 if family == "binomial" and rng.random() < 0.7 else rng.integers(2, 12, signal.size)
        y = rng.binomial(trials, special.expit(special.logit(rate) + signal))
        # However rare, each outcome occurs.
        y[:4] = [1, 0, 1, 0]
        return ("y", {"y": y}) if np.isscalar(trials) else ("cbind(y, f)", {"y": y, "f": trials - y})
    if link == "identity":
        return "y", {"y": signal + rng.normal(0, 10 ** rng.uniform(-1, 0.3) / np.sqrt(weights))}

    # These links bound the linear predictor, so keep the mean well away from zero.
    bounded = link in ("sqrt", "inverse") or family == "gaussian"
    mu = (
        8 * np.exp(0.6 * np.tanh(signal))
        if bounded
        else pick(rng, {0.3: 1, 2: 3, 15: 2}) * np.exp(signal / 2)
    )
    match family:
        case "gaussian":
            y = np.abs(rng.normal(mu, 1))
        case "poisson":
            y = rng.poisson(mu)
        case "gamma":
            shape = rng.uniform(1.5, 12)
            y = rng.gamma(shape, mu / shape)
        case "inverse_gaussian":
            y = rng.wald(mu, 6 * mu.mean())
        case _:
            theta = 10 ** rng.uniform(-0.2, 1.2)
            y = rng.negative_binomial(theta, theta / (theta + mu))
    return "y", {"y": y}


def _further_response(rng, kind, signal):
    rows, noise = len(signal), 10 ** rng.uniform(-0.7, 0.2)
    match kind:
        case "cox":
            time = rng.exponential(np.exp(-signal))
            end = rng.exponential(np.median(time) * rng.choice([0.3, 2, 20]), rows)
            # In whole days, few times are tied or many are.
            days = np.ceil(np.minimum(time, end) / np.median(time) * rng.choice([5, 1000]))
            return "Surv(y, event)", {"y": days, "event": (time < end).astype(int)}
        case "gaussian" | "lognormal":
            y = rng.normal(signal, noise)
            least, most = np.quantile(y, [rng.choice([0, 0.3]), rng.choice([0.6, 0.9])])
            width = noise * (rng.random(rows) < rng.choice([0, 0.5]))
            low = np.where(y < least, np.nan, np.minimum(y - width * rng.random(rows), most))
            high = np.where(y > most, np.nan, np.maximum(y + width * rng.random(rows), least))
            limits = np.exp([low, high]) if kind == "lognormal" else (low, high)
            return 'Surv(low, high, type = "interval2")', {"low": limits[0], "high": limits[1]}
        case "serial":
            series, time = np.divmod(np.arange(rows), rng.choice([10, 50, rows]))
            residuals = lfilter([1], [1, -rng.uniform(-0.5, 0.95)], rng.normal(0, noise, rows))
            return "y", {"y": signal + residuals, "series": series, "time": time}
        case "beta":
            mu, precision = special.expit(signal / 2 + rng.normal()), 10 ** rng.uniform(0.7, 2)
            return "y", {"y": rng.beta(mu * precision, (1 - mu) * precision).clip(1e-6, 1 - 1e-6)}
        case "tweedie":
            claims = rng.poisson(rng.choice([0.5, 3]) * np.exp(signal / 4))
            return "y", {"y": rng.gamma(claims, np.exp(signal / 4))}
    return "y", {"y": signal + noise * rng.standard_t(rng.uniform(2.5, 8), rows)}
