"""`compare_smoothers`: several smoothers and the straight line on one scatterplot."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from batten.errors import BattenError, checks_keywords, unknown
from batten.smoothers.base import Smoother
from batten.smoothers.ksmooth import fit_ksmooth
from batten.smoothers.loess import fit_loess
from batten.smoothers.lowess import fit_lowess
from batten.smoothers.sample import Sample, sample_from_vectors
from batten.smoothers.spline.model import fit_smooth_spline

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BY_NAME: dict[str, Callable[[Sample], Smoother]] = {
    "loess": fit_loess,
    "lowess": fit_lowess,
    "ksmooth": fit_ksmooth,
    "smooth_spline": fit_smooth_spline,
}


@checks_keywords
def compare_smoothers(
    x: Any,
    y: Any,
    smoothers: Iterable[str | Smoother] = tuple(_BY_NAME),
    *,
    color: Any = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw y against x, with the least-squares line, each of `smoothers` and a legend.

    A smoother is one that is already fitted, or the name of one to fit with its defaults.
    """
    from batten.plots.style import coloured
    from batten.smoothers.figures import plot_overlay

    sample = sample_from_vectors(x, y)
    chosen = smoothers if isinstance(smoothers, Iterable) and not isinstance(smoothers, str) else [smoothers]
    with coloured(color):
        return plot_overlay(sample, [_fitted(each, sample) for each in chosen], ax)


def _fitted(smoother: str | Smoother, sample: Sample) -> Smoother:
    if not isinstance(smoother, Smoother):
        if not isinstance(smoother, str) or smoother not in _BY_NAME:
            raise unknown("smoother", smoother, _BY_NAME)
        return _BY_NAME[smoother](sample)
    if len(smoother.sample.names) > 1:
        raise BattenError(f"`{smoother.label}` has several predictors. Only a curve in one can be overlaid.")
    return smoother
