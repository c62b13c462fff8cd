"""Regression with smooth curves: linear models, GLMs, GAMs and scatterplot smoothers."""

from batten.errors import BattenError, BattenWarning

__all__ = ["BattenError", "BattenWarning"]
