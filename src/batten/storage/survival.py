"""A Cox model's baseline hazard in a model file."""

import numpy as np

from batten.fitting.baseline import Baseline
from batten.fitting.cox import baseline_of
from batten.fitting.fit import Fit
from batten.storage.entries import Document, Entry, attributes


def write_baseline(fit: Fit) -> Document | None:
    if not fit.family.has_baseline:
        return None
    baseline = baseline_of(fit)
    own = attributes(baseline, "time", "hazard", "variance", "knots", "slopes")
    return {"stratum": baseline.stratum.astype(np.float64), **own}


def read_baseline(entry: Entry, fit: Fit) -> Baseline:
    stratum = entry["stratum"].finite(None).astype(np.int64)
    time, hazard, variance = (entry[name].numbers(len(stratum)) for name in ("time", "hazard", "variance"))
    knots = entry["knots"].indices(len(stratum))
    spanning = len(knots) and knots[0] == 0 and knots[-1] == len(stratum) - 1 and (np.diff(knots) > 0).all()
    entry.require(spanning, "needs rising knots from its first entry to its last")
    slopes = entry["slopes"].numbers(len(knots), fit.design.size)
    return Baseline(stratum, np.array(time, np.float64), hazard, variance, knots, slopes)
