"""A seeded generator of random additive models, with data, in formulas that mgcv and batten share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from batten.families import resolve_family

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
TERMS = {"s": 50, "te": 9, "surface": 3, "by_factor": 7, "by_number": 4, "re": 9, "linear": 10, "factor": 8}
BASES = {"tp": 6, "cr": 3, "ps": 1}


@dataclass(frozen=True)
class RandomModel:
    """A model and its data. The frame also holds prior weights `w`, and `noise`, which no term explains."""

    seed: int
    response: str
    terms: str
    family: str
    link: str
    method: str
    frame: pd.DataFrame
    further: tuple[str, ...] = ()
    """The terms of each parameter after the first."""

    @property
    def formula(self):
        first = f"{self.response} ~ {self.terms}"
        return [first, *(f"~ {each}" for each in self.further)] if self.further else first

    def __str__(self):
        return f"{self.formula} [{self.family}, {self.link}, {self.method}, {len(self.frame)} rows]"


def draw(seed, sizes=None):
    """The model of one seed, with at least one smooth: of one of the `sizes`, or of 30 to 2000 rows."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice(sizes)) if sizes else round(30 * (2000 / 30) ** (rng.random() ** 2))
    family, link, _ = _pick(rng, {entry: entry[2] for entry in FAMILIES})
    # mgcv estimates the negative binomial's theta by likelihood only.
    method = _pick(rng, {"REML": 6, "ML": 1.5, "GCV": 0 if family == "negative_binomial" else 2.5})

    columns = {}
    terms, signal = _predictor(rng, columns, rows, rng.integers(1, 6), 0.6 * rows)
    weights = rng.integers(1, 5, rows) if family == "gaussian" and rng.random() < 0.2 else np.ones(rows)
    response, outcome = _response(rng, family, link, signal, weights)
    frame = pd.DataFrame(columns | outcome | {"w": weights, "noise": rng.normal(size=rows)})
    # Short decimals pass through text to R unchanged.
    return RandomModel(seed, response, terms, family, link, method, frame.round(8))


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
        text, signal = _predictor(rng, columns, rows, count, 0.15 * rows)
        terms.append(text or "1")
        eta.append(level + strength * signal)
    y = family.sample(rng, family.values(np.array(eta)), np.ones(rows))
    y[: len(typical) + 1] = np.arange(len(typical) + 1) if family.categorical else y[: len(typical) + 1]
    frame = pd.DataFrame(columns | {"y": y})
    further = tuple(terms[1 : len(family.modelled)])
    return RandomModel(seed, "y", terms[0], name, None, "REML", frame.round(8), further)


def _predictor(rng, columns, rows, count, most_columns):
    """The text of up to `count` terms, of which the first is a smooth, and their true effect."""
    terms, signal, size = [], np.zeros(rows), 1
    for position in range(count):
        kind = _pick(rng, TERMS) if position else "s"
        text, effect, added = _term(rng, kind, columns, rows)
        if size + added <= most_columns:
            terms.append(text)
            signal += _pick(rng, {0.0: 2, 0.2: 2, 0.6: 3, 1.2: 3}) * _standard(effect)
            size += added
    return " + ".join(terms), signal


def _pick(rng, odds):
    chances = np.array(list(odds.values()), dtype=float)
    return list(odds)[rng.choice(len(odds), p=chances / chances.sum())]


def _standard(values):
    return (values - values.mean()) / values.std()


def _number(rng, columns, rows):
    """Add a covariate, in random units, which may be skewed, tied or nearly a copy of an earlier one."""
    earlier = [values for name, values in columns.items() if name.startswith("x")]
    match _pick(rng, {"uniform": 4, "normal": 2, "skewed": 2, "tied": 1, "collinear": 2 if earlier else 0}):
        case "uniform":
            x = rng.random(rows)
        case "normal":
            x = rng.normal(size=rows)
        case "skewed":
            x = rng.lognormal(0, rng.uniform(0.4, 1.2), rows)
        case "tied":
            x = rng.permutation(np.arange(rows) % rng.integers(16, 30)).astype(float)
        case _:
            x = _standard(earlier[-1]) + 10 ** rng.uniform(-2, -0.4) * rng.normal(size=rows)
    name = f"x{len(columns)}"
    columns[name] = x * 10.0 ** rng.integers(-1, 4)
    return name, np.tanh(_standard(x) / 2)


def _factor(rng, columns, rows, levels):
    name, codes = f"g{len(columns)}", rng.permutation(np.arange(rows) % levels)
    columns[name] = [f"l{code:02d}" for code in codes]
    return name, rng.normal(size=levels)[codes]


def _curve(rng, u):
    """A line or a wave."""
    return u if rng.random() < 0.2 else np.sin(rng.uniform(1, 7) * u + rng.uniform(0, 2 * np.pi))


def _term(rng, kind, columns, rows):
    """Add one term's columns, and give its text, its true effect and its number of coefficients."""
    if kind == "re":
        levels = int(rng.integers(4, min(30, rows // 3)))
        g, effect = _factor(rng, columns, rows, levels)
        return f's({g}, bs = "re")', effect, levels
    if kind == "factor":
        return *_factor(rng, columns, rows, 4), 3

    x, u = _number(rng, columns, rows)
    if kind == "linear":
        return (x, u, 1) if rng.random() < 0.7 else (f"poly({x}, 2)", u + u**2, 2)
    if kind == "s":
        k = _pick(rng, {5: 2, 7: 1, 10: 6, 15: 1})
        return f's({x}, k = {k}, bs = "{_pick(rng, BASES)}")', _curve(rng, u), k - 1
    if kind == "by_factor":
        levels = int(rng.integers(2, 4))
        g, effect = _factor(rng, columns, rows, levels)
        return f"{g} + s({x}, by = {g}, k = 6)", effect * _curve(rng, u), 6 * levels

    z, v = _number(rng, columns, rows)
    if kind == "by_number":
        return f"s({x}, by = {z}, k = 6)", v * _curve(rng, u), 6
    surface = _curve(rng, u) * _curve(rng, v) + u
    if kind == "te":
        k = int(rng.integers(3, 6))
        return f"te({x}, {z}, k = {k})", surface, k * k - 1
    # A thin plate is isotropic, so its variables need one unit.
    columns[x], columns[z] = u, v
    return f"s({x}, {z}, k = 15)", surface, 14


def _response(rng, family, link, signal, weights):
    """The left side of the formula and its columns."""
    if family in ("binomial", "quasibinomial"):
        rate = _pick(rng, {0.5: 4, 0.2: 3, 0.04: 2})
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
        else _pick(rng, {0.3: 1, 2: 3, 15: 2}) * np.exp(signal / 2)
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
