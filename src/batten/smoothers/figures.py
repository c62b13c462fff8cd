"""Figures of the scatterplot smoothers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.plots import panels, style
from batten.smoothers.sample import Sample

if TYPE_CHECKING:
    from batten.smoothers.base import Smoother

_CURVE_POINTS = 400
_CONTOUR_POINTS = 60


def plot_smoother(model: "Smoother", variable: str | None, ax: Any, level: float) -> Figure:
    names = model.sample.names
    shown = names if variable is None else (variable,)
    if len(shown) == 2:
        return _contours(model, ax)
    tables = [model.curve(name, n=_CURVE_POINTS, level=level) for name in shown]
    figure, axes = panels.canvas(len(shown), ax, f"Or choose `variable=` from {listing(names)}.")
    for name, table, each in zip(shown, tables, axes, strict=True):
        axis = names.index(name)
        x = model.sample.x[:, axis]
        # With several predictors the rows do not scatter about a slice, so only their x is shown.
        if len(names) == 1:
            style.scatter(each, x, model.sample.y)
        else:
            style.rug(each, x)
        style.curve(each, np.linspace(x.min(), x.max(), len(table)), *table.iloc[:, [1, 3, 4]].to_numpy().T)
        _label(each, model.sample, axis)
    style.label(axes[0], heading=model.label)
    return figure


def plot_overlay(sample: Sample, models: Sequence["Smoother"], ax: Any) -> Figure:
    figure, (ax,) = panels.canvas(1, ax)
    x, y = sample.x[:, 0], sample.y
    style.scatter(ax, x, y)
    along = np.linspace(x.min(), x.max(), _CURVE_POINTS)
    lines = [
        style.curve(ax, along, _overlaid(model, x, along), linewidth=1.6, **style.series(i))
        for i, model in enumerate(models)
    ]
    centred = x - x.mean()
    slope = centred @ (y - y.mean()) / (centred @ centred or 1.0)
    straight = y.mean() + slope * (along - x.mean())
    lines.append(
        style.curve(ax, along, straight, color=style.tone(style.INK), linewidth=1.0, linestyle="--", zorder=2)
    )
    # One curve that runs wild in a sparse tail must not flatten the rest.
    (bottom, top), margin = ax.get_ylim(), np.ptp(y) / 4
    if margin and ax.get_autoscaley_on():
        ax.set_ylim(max(bottom, y.min() - margin), min(top, y.max() + margin))
    style.legend(ax, lines, [*(model.label for model in models), "Straight line"])
    _label(ax, sample, 0)
    return figure


def _overlaid(model: "Smoother", x: Array, along: Array) -> Array:
    """The fit `along` the axis. For a loess of `log(z)`, x may be either that or z."""
    if model.sample.transformed:
        own, middle = np.median(model.sample.x), np.median(x)
        if abs(model.sample.read([middle])[0, 0] - own) < abs(middle - own):
            return model.predict(along)
    return model._fit(along[:, None])


def _contours(model: "Smoother", ax: Any) -> Figure:
    """The fit over two predictors, left blank further than a fifth of the range from any row."""
    from scipy.spatial import KDTree

    sample = model.sample
    low, width = sample.x.min(axis=0), np.ptp(sample.x, axis=0)
    if not width.all():
        raise BattenError(f"`{sample.names[width.argmin()]}` is constant. Plot the other with `variable=`.")
    unit = np.stack(np.meshgrid(*[np.linspace(0, 1, _CONTOUR_POINTS)] * 2), axis=-1)
    near = KDTree((sample.x - low) / width).query(unit)[0] <= 0.2
    grid, fit = low + unit * width, np.full(near.shape, np.nan)
    fit[near] = model._fit(grid[near])
    figure, (ax,) = panels.canvas(1, ax)
    filled = ax.contourf(grid[..., 0], grid[..., 1], fit, levels=10, zorder=0.6)
    ax.grid(False)
    if model.nobs <= style.MOST_POINTS:
        style.scatter(ax, sample.x[:, 0], sample.x[:, 1], color="white").set(
            edgecolor=style.INK, linewidth=0.3
        )
    style.colour_bar(ax, filled, sample.response)
    _label(ax, sample, 0)
    if sample.dated[1]:
        style.date_axis(ax, vertical=True)
    style.label(ax, y=sample.names[1], heading=model.label)
    return figure


def _label(ax: Axes, sample: Sample, axis: int) -> None:
    style.label(ax, sample.names[axis], sample.response)
    if sample.dated[axis]:
        style.date_axis(ax)
