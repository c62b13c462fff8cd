"""A start for a large problem, from a few of its rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.engine.problem import Batch, Problem
from batten.engine.solve import solve
from batten.engine.start import Start
from batten.families import Family


def guess(sample: Problem) -> Start:
    """A start for a large problem from a sample of its rows.

    A ridge worth one row keeps the coefficients finite where the sample has few rows, or none.
    """
    ridge = sample.batches.sum(partial(_typical_weight, sample.family)) / sample.rows
    ridged = np.where(sample.unpenalised, ridge, sample.fixed_penalty)
    method = sample.method if sample.method == "GCV" else "REML"
    found = solve(
        replace(sample, fixed_penalty=ridged, method=method, firth=False, trace=None), tolerance=1.0
    )
    scale = found.optimum.scale if found.optimum and found.optimum.scale else 1.0
    return Start(found.coef, found.family, scale)


@np.errstate(all="ignore")
def _typical_weight(family: Family, batch: Batch) -> float:
    """The sum of the working weights at a constant mean."""
    prior = batch.prior()
    mean = np.average(family.start(batch.y, prior), weights=prior, keepdims=True)
    return float(
        family.working(mean, family.link.link(mean)).expected[0] * batch.weigh(np.ones(len(prior))).sum()
    )
