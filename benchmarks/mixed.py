"""Compare batten with lme4 on random mixed models: python -m benchmarks.mixed."""

import argparse
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import batten as bt
from benchmarks.machine import HERE
from benchmarks.mgcv_fits import mgcv_fits

SAME = 1e-3
"""Optima are the same if their log-likelihoods differ by less than this."""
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


class MixedModel(NamedTuple):
    seed: int
    formula: str
    family: str
    method: str
    frame: pd.DataFrame
    link: None = None


def draw(seed):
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
    return MixedModel(seed, f"y ~ x + z + f + {structure}", str(family), method, frame)


def judge(model, reference):
    """A verdict and its detail."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", bt.BattenWarning)
        try:
            ours = bt.gam(model.formula, model.frame, family=model.family, method=model.method)
            repr(ours.summary())
        except bt.BattenError as error:
            return "refused", str(error)
        except Exception as error:
            return "crash", repr(error)
    if not ours.converged:
        return "not converged", reference.get("error", "")
    if "error" in reference:
        return "lme4 fails", reference["error"]
    excess = ours.score - reference["score"]
    return "same" if abs(excess) < SAME else "worse" if excess > 0 else "better", f"by {abs(excess):.4f}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mixed", description=__doc__)
    parser.add_argument("--range", type=int, nargs=2, default=(0, 300), metavar=("START", "STOP"))
    models, counts = [draw(seed) for seed in range(*parser.parse_args().range)], Counter()
    references = mgcv_fits(models, HERE / "mixed.R")
    for model, reference in zip(models, references, strict=True):
        verdict, detail = judge(model, reference)
        counts[verdict] += 1
        if verdict != "same":
            print(f"{model.seed} {verdict}: {model.family}, {model.formula}: {detail}", flush=True)
    print(*(f"{verdict}: {count}" for verdict, count in counts.most_common()), sep="\n")
    print(f"singular in lme4: {sum(each.get('singular', False) for each in references)}")


if __name__ == "__main__":
    main()
