"""Regression with smooth curves: linear models, GLMs, GAMs and scatterplot smoothers."""

import gc
from importlib import import_module
from typing import TYPE_CHECKING, Any

from batten.errors import BattenError, BattenWarning

if TYPE_CHECKING:
    from batten import datasets, families
    from batten.learning.correlation import AR1
    from batten.many import Fits, fit_each
    from batten.model.comparisons import aic_table, anova, plot_models, step
    from batten.model.fitters import gam, glm, lm
    from batten.model.model import Model
    from batten.model.tables import table
    from batten.smoothers.backfitting import backfit
    from batten.smoothers.compare import compare_smoothers
    from batten.smoothers.ksmooth import ksmooth
    from batten.smoothers.loess import loess
    from batten.smoothers.lowess import lowess
    from batten.smoothers.spline.model import smooth_spline
    from batten.storage import load

__all__ = [
    "AR1",
    "BattenError",
    "BattenWarning",
    "Fits",
    "Model",
    "aic_table",
    "anova",
    "backfit",
    "compare_smoothers",
    "datasets",
    "families",
    "fit_each",
    "gam",
    "glm",
    "ksmooth",
    "lm",
    "load",
    "loess",
    "lowess",
    "plot_models",
    "smooth_spline",
    "step",
    "table",
]

# Each name is imported when it is first used, so that a program loads only what it calls.
_PACKAGES = ("datasets", "families", "sklearn")
_HOMES = {
    "AR1": "learning.correlation",
    "Fits": "many",
    "Model": "model.model",
    "aic_table": "model.comparisons",
    "anova": "model.comparisons",
    "backfit": "smoothers.backfitting",
    "compare_smoothers": "smoothers.compare",
    "fit_each": "many",
    "gam": "model.fitters",
    "glm": "model.fitters",
    "ksmooth": "smoothers.ksmooth",
    "lm": "model.fitters",
    "load": "storage",
    "loess": "smoothers.loess",
    "lowess": "smoothers.lowess",
    "plot_models": "model.comparisons",
    "smooth_spline": "smoothers.spline.model",
    "step": "model.comparisons",
    "table": "model.tables",
}


def _load(module: str) -> Any:
    """Import with the garbage collector paused: its searches would take a tenth of a short program."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return import_module(f"batten.{module}")
    finally:
        if collecting and not gc.get_freeze_count():
            # This files the new objects as long-lived, which saves finding it out by three searches.
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return _load(name)
    if name not in _HOMES:
        raise AttributeError(f"module 'batten' has no attribute '{name}'")
    value = globals()[name] = getattr(_load(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
