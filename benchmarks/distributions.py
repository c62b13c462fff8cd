"""Compare batten with mgcv on random models of several parameters: python -m benchmarks.distributions."""

import argparse
import warnings
from collections import Counter

import numpy as np

import batten as bt
from benchmarks.machine import HERE
from benchmarks.mgcv_fits import mgcv_fits
from benchmarks.random_models import draw_distribution

SAME = 0.1
"""Fits are the same if their first predictors are this many standard errors apart, in root mean square."""
OTHER_CRITERION = ("gevlss", "ocat")
"""mgcv has another link for `xi`, and does not integrate over the cut points."""


def judge(model, reference):
    """A verdict and its detail."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", bt.BattenWarning)
        try:
            ours = bt.gam(model.formula, model.frame, family=model.family)
            first = ours.predict_interval(model.frame, parameter=ours.family.predictors[0], type="link")
        except bt.BattenError as error:
            return "refused", str(error)
        except Exception as error:
            return "crash", repr(error)
    if not ours.converged:
        return "not converged", reference.get("error", "")
    if "error" in reference:
        return "mgcv fails", reference["error"]
    apart = first["fit"] - reference["eta"]
    # mgcv puts the first cut point at −1.
    apart = np.sqrt(np.mean(((apart - apart.mean() * (model.family == "ocat")) / first["se"]) ** 2))
    detail = f"{apart:.2f} standard errors apart; REML {ours.score:.3f} against {reference['score']:.3f}"
    if apart < SAME:
        return "same", detail
    if model.family in OTHER_CRITERION:
        return "other criterion", detail
    return "worse" if ours.score > reference["score"] + 0.01 else "better or tied", detail


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distributions", description=__doc__)
    parser.add_argument("--range", type=int, nargs=2, default=(0, 300), metavar=("START", "STOP"))
    models, counts = [draw_distribution(seed) for seed in range(*parser.parse_args().range)], Counter()
    for model, reference in zip(models, mgcv_fits(models, HERE / "distributions.R"), strict=True):
        verdict, detail = judge(model, reference)
        counts[verdict] += 1
        if verdict != "same":
            print(f"{model.seed} {verdict}: {model.family}, {len(model.frame)} rows: {detail}", flush=True)
    print(*(f"{verdict}: {count}" for verdict, count in counts.most_common()), sep="\n")


if __name__ == "__main__":
    main()
