"""Additive models by backfitting inside local scoring (Hastie and Tibshirani 1990, chapters 4 to 6).

Each smoother is held as a small matrix that acts on its own leading directions, as in Hastie's (1996)
pseudosplines. The backfitting equations then need only the engine's row sums, and are solved directly.
"""

from batten.smoothers.backfitting.model import backfit

__all__ = ["backfit"]
