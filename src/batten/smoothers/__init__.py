"""Scatterplot smoothers: loess, lowess, kernel averages and the smoothing spline."""

from batten.smoothers.base import Smoother
from batten.smoothers.compare import compare_smoothers
from batten.smoothers.kernel_average import KernelSmooth, ksmooth
from batten.smoothers.local_lines import Lowess, lowess
from batten.smoothers.local_regression import Loess, loess
from batten.smoothers.smoothing_spline import SmoothingSpline, smooth_spline

__all__ = [
    "KernelSmooth",
    "Loess",
    "Lowess",
    "Smoother",
    "SmoothingSpline",
    "compare_smoothers",
    "ksmooth",
    "loess",
    "lowess",
    "smooth_spline",
]
