"""Random models of every kind, with the faults of real data put into them."""

import re
from dataclasses import replace

import numpy as np

from benchmarks.agreement.random_models import draw, draw_distribution, draw_response, draw_terms
from benchmarks.agreement.terms import pick

SOURCES = {lambda seed: draw(seed, range(60, 600)): 5, draw_terms: 2, draw_response: 2, draw_distribution: 1}


def draw_hostile(seed):
    """A model with some of: a sentinel, a long tail, a rare level, sorted rows, remote origins, an offset."""
    rng = np.random.default_rng([seed, 2])
    model = pick(rng, SOURCES)(seed)
    sentinel, tail, rare, ordered, remote, offset = rng.random(6) < 0.4
    frame, terms, origins = model.frame.copy(), " + ".join(model.predictors), {}
    used = re.findall(r"\b[xg]\d+", terms)
    factors = [name for name in frame if name in used and name.startswith("g")]
    # A latitude cannot be just any number, and the origin of a `by` variable is part of the model.
    fixed = re.findall(r"x\d+", " ".join(re.findall(r'by = x\d+|x\d+, x\d+, bs = "sos"', terms)))
    numbers = [name for name in frame if name in used and name not in factors + fixed]
    if tail and numbers:
        name = rng.choice(numbers)
        frame[name] = (1 - frame[name].rank() / (len(frame) + 1)) ** -rng.uniform(0.5, 1.2)
    if sentinel and numbers:
        name, rows = rng.choice(numbers), rng.choice(len(frame), rng.integers(1, 4))
        frame.loc[rows, name] = frame[name].std() * rng.choice([99, -999, 9999])
    if rare and factors:
        frame.loc[rng.choice(len(frame), rng.integers(1, 4)), rng.choice(factors)] = "rare"
    if ordered and not model.serial:
        frame = frame.sort_values(
            rng.choice([*numbers, *factors, "y" if "y" in frame else "low"]), kind="stable"
        )
    if remote:
        origins = {name: 1e6 * np.subtract(*frame[name].quantile([0.75, 0.25])) for name in numbers}
    if offset and model.family != "multinom":
        origins["o"] = 200.0
    matrices = {name: matrix[frame.index] for name, matrix in model.matrices.items()}
    return replace(model, frame=frame.reset_index(drop=True).round(8), matrices=matrices, origins=origins)
