"""What a call is, and the data that every call sees.

A module of calls has a `TITLE`, a list `CALLS`, and a dict `GIVEN`. That maps a name to the Python and the R
which make it. Whatever a call names is made afresh before the clock starts, so nothing is cached in it.

Always given are `d` (the frame of `simulate`), `csv` (its path as a file) and `folder` (for output), and in
Python `bt`, `np`, `pd` and `pl`. R has mgcv and splines attached, and `d`'s text as factors.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

SMALL, MEDIUM, LARGE = (1_000, 10_000), (10_000, 100_000), (100_000, 1_000_000)
FOUR = "s(x0) + s(x1) + s(x2) + s(x3)"


@dataclass(frozen=True)
class Call:
    """Statements in Python, R's fastest way to the same end if it has one, and two numbers of rows."""

    name: str
    python: str
    r: str | None = None
    rows: tuple[int, int] = LARGE


def gams(formula, family="gaussian"):
    """A GAM in batten, and in mgcv's fastest mode."""
    return f"bt.gam('{formula}', d, '{family}')", f"bam({formula}, {family}, d, discrete = TRUE)"


def simulate(rows):
    """A wide frame, of which most calls use few columns.

    x0 to x29 are skewed numbers and `tailed` is lognormal. `t`, `some` and `many` are text with 8, 300 and
    5000 levels. The responses are `y` (normal), `b` (0/1), `n` (counts), `r` (positive) and `p` (in (0, 1)).
    """
    rng = np.random.default_rng(0)
    d = pd.DataFrame({f"x{j}": rng.beta(2, 1 + j % 5, rows) for j in range(30)})
    eta = np.sin(6 * d.x0) + d.x1**2
    for name, levels in {"many": 5000, "some": 300, "t": 8}.items():
        level = rng.integers(levels, size=rows)
        d[name] = np.char.add("l", level.astype(str))
        eta += rng.normal(0, 0.2, levels)[level]
    chance = 1 / (1 + np.exp(-eta))
    return d.assign(
        tailed=rng.lognormal(0, 1.5, rows),
        y=rng.normal(eta),
        b=rng.binomial(1, chance),
        n=rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, rows)),
        r=np.exp(eta) * rng.gamma(4, 0.25, rows),
        p=rng.beta(1 + 20 * chance, 21 - 20 * chance),
    )
