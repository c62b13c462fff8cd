"""Judges batten's fit of one random model against R's.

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
NUDGE = 0.2  # in a log smoothing parameter

VERDICTS = {
    "same": "The same fit",
    "tie": "Another fit with the same criterion",
    "better": "batten's optimum is better",
    "worse": "batten's optimum is worse",
    "worse-separated": "It is worse, and mgcv's fit separates the data",
    "unmatched": "mgcv's smoothing parameters give another fit in batten",
    "warned": "batten warns that it has not converged",
    "stalled": "batten stops short of an optimum, and does not warn",
    "refused": "batten refuses the model",
    "crash": "batten crashes",
    "no-reference": "R fails, and batten fits",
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
    return bt.gam(
        model.formula,
        model.data,
        family=bt.families.Cox(ties="breslow") if model.family == "cox" else model.family,
        link=model.link,
        method=model.method,
        weights="w" if (model.frame["w"] != 1).any() else None,
        correlation=bt.AR1("time", "series") if model.serial else None,
        env=model.env,
        sp=sp,
    )


def _judge(model, reference):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bt.BattenWarning)
        ours = fit(model)
    # The criterion of a separated fit depends on how far its infinite estimates have gone.
    separated = any("separated" in str(each.message) for each in caught)
    repr(ours.summary())
    if not ours.converged:
        return Outcome("warned", reference.get("error", ""))
    if "eta" in reference:
        return _judge_smooths(model, ours, reference, separated)
    if "error" in reference:
        return Outcome("no-reference", reference["error"])
    # lme4 has batten's criterion, so the values can be compared as they are.
    excess = ours.score - reference["score"]
    verdict = "same" if abs(excess) < SCORE_TOLERANCE / 10 else "worse" if excess > 0 else "better"
    return Outcome(verdict, f"criterion {excess:+.3g}")


def _judge_smooths(model, ours, reference, separated):
    detail = (
        f"edf {_edf(ours):.3f}, mgcv {reference['edf']:.3f}; eta gap {_eta_gap(ours, model, reference):.2g}"
    )
    criteria = (
        f"\nscore {ours.score:.4f}, mgcv {reference['score']:.4f}; AIC {ours.aic}, mgcv {reference['aic']}"
    )
    if _same(ours, model, reference):
        return Outcome("same", detail + criteria)
    if not separated and (fall := _fall_nearby(model, ours)) > SCORE_TOLERANCE:
        return Outcome("stalled", f"{detail}; the criterion is {fall:.3g} lower nearby")

    scales = [
        penalty_scales(model, *each) for each in zip(model.predictors, reference["calibrations"], strict=True)
    ]
    try:
        theirs = fit(model, np.array(reference["sp"]) * np.concatenate(scales))
    except bt.BattenError as error:
        return Outcome("unmatched", f"{detail}; at mgcv's smoothing parameters: {error}")
    excess = _excess(model, ours, theirs)
    detail += f"; criterion {excess:+.3g}{criteria}\nsp {np.asarray(ours.sp)}"
    detail += f"\nmgcv's sp, carried over {np.asarray(theirs.sp)}"
    # Any smoothing parameters with a lower criterion show a miss, even if they are not quite mgcv's.
    if excess > SCORE_TOLERANCE:
        extreme = "binomial" in model.family and np.abs(reference["eta"]).max() > SEPARATED_ETA
        return Outcome("worse-separated" if extreme else "worse", detail)
    if not _same(theirs, model, reference):
        gap = _eta_gap(theirs, model, reference)
        return Outcome("unmatched", f"{detail}\ngives edf {_edf(theirs):.3f} and eta gap {gap:.2g}")
    return Outcome("better" if excess < -SCORE_TOLERANCE else "tie", detail)


def _edf(ours):
    return ours.summary().smooths["edf"].sum()


def _eta_gap(ours, model, reference):
    """The distance between the first linear predictors."""
    eta, first = np.array(reference["eta"]), ours.predict(model.data, type="link")
    apart = np.asarray(first).reshape(len(eta), -1)[:, 0] - eta
    # A log hazard has no origin, and mgcv puts the first cut point between classes at −1.
    apart -= apart.mean() * (model.family in ("cox", "ocat"))
    # A flat fit has almost no spread to measure against.
    return np.sqrt(np.mean(apart**2)) / max(eta.std(), 0.01 * np.abs(eta).mean())


def _same(ours, model, reference):
    close = abs(_edf(ours) - reference["edf"]) < EDF_TOLERANCE
    return close and _eta_gap(ours, model, reference) < ETA_TOLERANCE


def _fall_nearby(model, ours):
    """The most that the criterion falls when one smoothing parameter is nudged. At an optimum it rises."""
    nudges = NUDGE * np.eye(len(ours.sp))
    nearby = [fit(model, np.asarray(ours.sp) * np.exp(nudge)) for nudge in [*nudges, *-nudges]]
    return max((_excess(model, ours, each) for each in nearby if each.converged), default=0.0)


def penalty_scales(model, terms, calibration):
    """batten's smoothing parameters over mgcv's, from the ones that reproduce mgcv's fit to noise."""
    if not calibration["sp"]:
        return np.zeros(0)
    data = model.data

    def miss(log_sp):
        smoothed = bt.gam(f"noise ~ {terms}", data, sp=np.exp(log_sp), env=model.env)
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
