"""A seeded generator of random mixed models, in lme4's terms."""

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.agreement.random_models import RandomModel

STRUCTURES = [
    "(1 | a)",
    "(x | a)",
    "(x | a)",
    "(x || a)",
    "(x + z | a)",
    "(0 + f | a)",
    "(0 + x + z | a)",
    "(1 | a/c)",
    "(x | a/c)",
    "(1 | a) + (1 | b)",
    "(x | a) + (1 | b)",
    "(x | a) + (z | b)",
    "(z | a) + (1 | a:f)",
]


def draw_mixed(seed):
    """Unequal groups, 4 to 60 of them. Many variances are zero, and many correlations are ±1."""
    rng = np.random.default_rng(seed)
    count = round(np.exp(rng.uniform(np.log(4), np.log(60))))
    a = np.repeat(np.arange(count), 3 + rng.poisson(rng.gamma(2, rng.uniform(2, 8), count)))
    rows = len(a)
    b, c, f = (rng.integers(levels, size=rows) for levels in (rng.integers(4, 40), 2, 3))
    x, z = rng.normal(size=rows) + rng.normal(0, rng.choice([0, 1]), count)[a], rng.lognormal(0, 0.5, rows)
    family = rng.choice(["gaussian", "binomial", "poisson"], p=[0.7, 0.15, 0.15])
    sizes = [0, 0.2, 0.5, 1] + [5, 30] * int(family == "gaussian")

    def effects(groups, *columns):
        root = rng.normal(size=(rng.integers(1, len(columns) + 1), len(columns))) * rng.choice(sizes)
        values = rng.normal(size=(groups.max() + 1, len(root))) @ root / len(columns)
        return (values[groups] * np.column_stack(columns)).sum(axis=1)

    structure, one = rng.choice(STRUCTURES), np.ones(rows)
    columns = [one, *(each for name, each in (("x", x), ("z", z)) if name in structure)]
    eta = 0.5 + 0.3 * x + effects(a, *(np.eye(3)[f].T if "0 + f" in structure else columns))
    for name, groups in (("b", b), ("c", 2 * a + c), (":f", 3 * a + f)):
        eta += effects(groups, one) * (name in structure)
    if family == "gaussian":
        y = rng.normal(eta) * 10 ** rng.uniform(-2, 2)
    else:
        y = (
            rng.binomial(1, special.expit(eta))
            if family == "binomial"
            else rng.poisson(np.exp(eta.clip(max=7)))
        )
    frame = pd.DataFrame({"y": y, "x": x * rng.choice([1, 1, 10]) + rng.choice([0, 0, 5]), "z": z})
    for name, codes in (("a", a), ("b", b), ("c", c), ("f", f)):
        frame[name] = [f"{name}{code}" for code in codes]
    method = "REML" if family == "gaussian" and rng.random() < 0.7 else "ML"
    return RandomModel(
        seed, "y", (f"x + z + f + {structure}",), str(family), None, method, frame.assign(w=1.0)
    )
