"""Judges batten's fit of one random model against mgcv's.

Where the fits differ, both answers are scored by batten's criterion. Each of mgcv's penalties is a constant
times batten's, so its smoothing parameters carry over once the constants are known.
"""

import traceback
import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

import batten as bt

EDF_TOLERANCE = 0.05
ETA_TOLERANCE = 0.01  # root mean square, over the spread of the linear predictor
SCORE_TOLERANCE = 0.01  # in units of log-likelihood
SEPARATED_ETA = 100

VERDICTS = {
    "same": "The same fit",
    "tie": "Another fit with the same criterion",
    "better": "batten's optimum is better",
    "worse": "batten's optimum is worse",
    "worse-separated": "batten's optimum is worse, and mgcv's fit separates the data",
    "unmatched": "mgcv's smoothing parameters do not give mgcv's fit in batten",
    "refused": "batten refuses the model",
    "crash": "batten crashes",
    "no-reference": "mgcv fails, and batten fits",
}


class Outcome(NamedTuple):
    verdict: str
    detail: str


def compare(model, reference):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", bt.BattenWarning)
        try:
            return _judge(model, reference)
        except bt.BattenError as error:
            return Outcome("refused", str(error))
        except Exception as error:
            return Outcome("crash", f"{error!r}\n{traceback.format_exc()}")


def fit(model, sp=None):
    options = {"family": model.family, "link": model.link, "method": model.method}
    return bt.gam(model.formula, model.frame, weights="w", sp=sp, **options)


def _judge(model, reference):
    ours = fit(model)
    if "error" in reference:
        return Outcome("no-reference", reference["error"])
    detail = (
        f"edf {ours.edf:.3f}, mgcv {reference['edf']:.3f}; eta gap {_eta_gap(ours, model, reference):.2g}"
    )
    if not ours.converged:
        detail += "; not converged"
    if _same(ours, model, reference):
        return Outcome("same", detail)

    theirs = fit(model, np.array(reference["sp"]) * penalty_scales(model, reference["calibration"]))
    excess = _excess(model, ours, theirs)
    detail += f"; criterion {excess:+.3g}\nsp {np.asarray(ours.sp)}"
    detail += f"\nmgcv's sp, carried over {np.asarray(theirs.sp)}"
    # Any smoothing parameters with a lower criterion show a miss, even if they are not quite mgcv's.
    if excess > SCORE_TOLERANCE:
        separated = "binomial" in model.family and np.abs(reference["eta"]).max() > SEPARATED_ETA
        return Outcome("worse-separated" if separated else "worse", detail)
    if not _same(theirs, model, reference):
        gap = _eta_gap(theirs, model, reference)
        return Outcome("unmatched", f"{detail}\ngives edf {theirs.edf:.3f} and eta gap {gap:.2g}")
    return Outcome("better" if excess < -SCORE_TOLERANCE else "tie", detail)


def _eta_gap(ours, model, reference):
    eta = np.array(reference["eta"])
    # A flat fit has almost no spread to measure against.
    spread = max(eta.std(), 0.01 * np.abs(eta).mean())
    return np.sqrt(np.mean((ours.predict(model.frame, type="link") - eta) ** 2)) / spread


def _same(ours, model, reference):
    return (
        abs(ours.edf - reference["edf"]) < EDF_TOLERANCE and _eta_gap(ours, model, reference) < ETA_TOLERANCE
    )


def penalty_scales(model, calibration):
    """batten's smoothing parameters over mgcv's, from the ones that reproduce mgcv's fit to noise."""

    def miss(log_sp):
        smoothed = bt.gam(f"noise ~ {model.terms}", model.frame, sp=np.exp(log_sp))
        return smoothed.fitted - calibration["fitted"]

    def solve(start):
        return least_squares(miss, np.full(len(calibration["sp"]), start), bounds=(-25, 25), max_nfev=40)

    # The fit to noise is flat in a smoothing parameter that is far off, so one start may stall.
    best = solve(1.0)
    for start in (-5.0, 6.0):
        if best.cost > 1e-6:
            best = min(best, solve(start), key=lambda found: found.cost)
    return np.exp(best.x) / calibration["sp"]


def _excess(model, ours, theirs):
    """Our criterion less theirs. GCV and UBRE are put on the scale of a log-likelihood, as REML is."""
    if model.method != "GCV":
        return ours.score - theirs.score
    if model.family in ("binomial", "poisson"):
        return len(model.frame) / 2 * (ours.score - theirs.score)
    return len(model.frame) / 2 * np.log(ours.score / theirs.score)
