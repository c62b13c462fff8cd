"""Random terms, with their columns and their true effects, spelled as mgcv and batten both take them."""

import numpy as np

TERMS = {"s": 50, "te": 9, "surface": 3, "by_factor": 7, "by_number": 4, "re": 9, "linear": 10, "factor": 8}
BASES = {"tp": 6, "cr": 3, "ps": 1}
FURTHER_TERMS = {
    "mrf": 3, "gp": 3, "ds": 2, "sos": 2, "sz": 3, "fs": 2, "functional": 2,
    "lags": 2, "t2": 2, "ti": 2, "curve": 3,
}  # fmt: skip
FURTHER_CURVES = ['"cc"', '"cp"', '"bs"', '"ts"', '"ps", m = c(2, 1)', '"ad", m = 3']


def predictor(rng, columns, rows, count, most_columns, first=None):
    """The text of up to `count` terms, of which the first is `first` or a curve, and their true effect."""
    terms, signal, size = [], np.zeros(rows), 1
    for position in range(count):
        kind = pick(rng, TERMS) if position else first or "s"
        text, effect, added = _term(rng, kind, columns, rows)
        if size + added <= most_columns or (first and not position):
            terms.append(text)
            signal += pick(rng, {0.0: 2, 0.2: 2, 0.6: 3, 1.2: 3}) * _standard(effect)
            size += added
    return " + ".join(terms), signal


def pick(rng, odds):
    chances = np.array(list(odds.values()), dtype=float)
    return list(odds)[rng.choice(len(odds), p=chances / chances.sum())]


def _standard(values):
    return (values - values.mean()) / values.std()


def _number(rng, columns, rows):
    """Add a covariate, in random units, which may be skewed, tied or nearly a copy of an earlier one."""
    earlier = [values for name, values in columns.items() if name.startswith("x")]
    match pick(rng, {"uniform": 4, "normal": 2, "skewed": 2, "tied": 1, "collinear": 2 if earlier else 0}):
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
    if kind in FURTHER_TERMS:
        return _further_term(rng, kind, columns, rows)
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
        k = pick(rng, {5: 2, 7: 1, 10: 6, 15: 1})
        return f's({x}, k = {k}, bs = "{pick(rng, BASES)}")', _curve(rng, u), k - 1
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


def _further_term(rng, kind, columns, rows):
    """As `_term`, for smooths of space, of groups and of matrices."""
    if kind == "mrf":
        return _field(rng, columns, rows)
    if kind in ("functional", "lags"):
        return _summed(rng, kind, columns, rows)
    x, u = _number(rng, columns, rows)
    if kind == "curve":
        return f"s({x}, k = 10, bs = {rng.choice(FURTHER_CURVES)})", _curve(rng, u), 9
    if kind in ("sz", "fs"):
        levels = int(rng.integers(2, 5) if kind == "sz" else rng.integers(4, 9))
        g, effect = _factor(rng, columns, rows, levels)
        text = f's({x}, k = 5) + s({x}, {g}, bs = "{kind}", k = 5, xt = list(bs = "cr"))'
        return text, _curve(rng, u) + effect * _curve(rng, u), 5 * levels + 4
    if kind == "gp" and rng.random() < 0.5:
        return f's({x}, bs = "gp", k = 10, m = {rng.integers(1, 6)})', _curve(rng, u), 9

    z, v = _number(rng, columns, rows)
    surface = _curve(rng, u) * _curve(rng, v) + u
    if kind == "t2":
        return f"t2({x}, {z}, k = 4)", surface, 15
    if kind == "ti":
        return f"ti({x}) + ti({z}) + ti({x}, {z}, k = 4)", surface, 17
    # These are isotropic, so their variables need one unit: degrees, on the sphere.
    columns[x], columns[z] = (85 * u, 175 * v) if kind == "sos" else (u, v)
    order = rng.choice(
        {"gp": ["3", "c(2, 0.5)", "c(4, 1)"], "ds": ["c(1, 0.5)", "c(2, 0.5)"], "sos": ["0", "2"]}[kind]
    )
    return f's({x}, {z}, bs = "{kind}", k = 20, m = {order})', surface, 19


def _field(rng, columns, rows):
    """Regions on a grid, each the neighbour of those that share a side with it."""
    height, width = rng.integers(3, 7, 2)
    down, across = np.divmod(np.arange(height * width), width)
    labels = np.array([f"r{region:02d}" for region in range(height * width)])
    touching = abs(down[:, None] - down) + abs(across[:, None] - across) == 1
    name, codes = f"r{len(columns)}", rng.permutation(np.arange(rows) % len(labels))
    columns[name] = labels[codes].tolist()
    columns["nb"] = {str(label): labels[row].tolist() for label, row in zip(labels, touching, strict=True)}
    effect = _curve(rng, down / height) + _curve(rng, across / width)
    return f's({name}, bs = "mrf", xt = list(nb = nb))', effect[codes], len(labels) - 1


def _summed(rng, kind, columns, rows):
    """A smooth that is summed over 12 lags: of the lag times the exposure, or of both."""
    exposure = rng.normal(size=(rows, 12)).cumsum(axis=1) * rng.choice([0, 0.5]) + rng.normal(size=(rows, 12))
    lags = np.tile(np.arange(12.0), (rows, 1))
    columns["X"], columns["LAG"], weights = exposure.round(3), lags, _curve(rng, lags / 12)
    if kind == "functional":
        return "s(LAG, by = X, k = 7)", (exposure * weights).sum(axis=1), 7
    return "te(X, LAG, k = 4)", (np.tanh(exposure) * weights).sum(axis=1), 15
