"""Many fits at once. Run as a module, with a folder and a tool, it times one side of the grouped fits."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.calls import TOOLS
from benchmarks.job import read_job
from benchmarks.workloads import BY_NAME

GROUPS, RESPONSES, ROWS = 1000, 20_000, 1000
GROUPED = replace(BY_NAME["gaussian-400"], rows=400 * GROUPS)
RESPONSES_IN_R = 100
"""mgcv fits only so many, and its time is scaled up."""
FORMULA = '~ batch + s(x, bs = "cr")'


def grouped_call(tool, frame):
    """From one frame with a column of groups to all their models. A peer gets two threads."""
    frame = frame.assign(group=np.arange(len(frame)) % GROUPS)
    if tool == "batten":
        import batten as bt

        return lambda: bt.fit_each(bt.gam, GROUPED.formula(), frame, by="group")
    calls = TOOLS[tool][1](GROUPED)
    # The peer is handed its groups, cut outside the timing.
    groups = [calls.convert(rows) for _, rows in frame.groupby("group")]

    def call():
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(calls.fit, groups))

    return call


def counts(seed=0):
    """Covariates, and a column of counts for each gene, with its own level, curve and dispersion."""
    rng = np.random.default_rng(seed)
    x, batch = rng.random(ROWS), rng.integers(3, size=ROWS)
    level, size, phase = rng.normal(1.5, 1, RESPONSES), rng.exponential(0.5, RESPONSES), rng.random(RESPONSES)
    mu = np.exp(level + size * np.sin(2 * np.pi * (x[:, None] + phase)) + 0.2 * batch[:, None])
    theta = rng.lognormal(1, 0.7, RESPONSES)
    return {"x": x, "batch": np.array([*"abc"])[batch]}, rng.negative_binomial(theta, theta / (theta + mu))


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


if __name__ == "__main__":
    timed = grouped_call(sys.argv[2], read_job(Path(sys.argv[1]))[1])
    print(np.median([seconds(timed) for _ in range(4)][1:]))
