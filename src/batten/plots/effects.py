"""Predictions along one variable: by groups and in facets, or from several models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.fitting.fit import Fit
from batten.inference.arguments import check_scale
from batten.inference.effects import axes as columns
from batten.inference.effects import scales
from batten.inference.effects.bands import Band
from batten.inference.effects.curves import effect_table, reference_of
from batten.inference.effects.grids import Grid, effect_grid
from batten.inference.effects.observed import Observed
from batten.inference.effects.observed_means import Means, binned_means
from batten.plots import marks, panels, style, wording
from batten.plots.transforms import UNCHANGED, Transform

_TAIL = [1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.1, 0.25]
_PROBABILITIES = np.array([*_TAIL, 0.5, *(1 - each for each in reversed(_TAIL))])


@dataclass(frozen=True)
class Look:
    """How an effect is drawn. `ticks` is the scale in which the vertical axis is read."""

    type: str = "response"
    ticks: str | None = None
    observed: bool = False
    rug: bool = True
    log: bool = False
    reference: Any = None
    transform: Transform = UNCHANGED
    same_scale: bool = True

    @property
    def relative(self) -> bool:
        return self.reference is not None or self.type in scales.RATIOS

    def __post_init__(self) -> None:
        if self.ticks and self.transform.function is not None:
            raise BattenError("`ticks=` and `transform=` both change the vertical axis. Leave one out.")
        if self.relative:
            if self.observed or self.ticks:
                raise BattenError("A curve against a reference takes neither `observed=` nor `ticks=`.")
            return
        check_scale(self.type)
        check_scale(self.ticks or self.type)
        if self.ticks == "link" and self.type == "response":
            raise BattenError('Ticks on the link scale need a curve on it. Pass type="link".')


def plot_effect(fit: Fit, grid: Grid, facets: int, band: Band, look: Look, ax: Any) -> Figure:
    """See `Model.plot_effect`. The grid's last `facets` axes make the panels."""
    split = len(grid.axes) - facets
    grid = _through_reference(fit, grid, look.reference) if look.relative else grid
    axis, by = grid.axes[0], grid.axes[1:split]
    titles = wording.combinations(grid.axes[split:], named=True)
    table = look.transform.table(effect_table(fit, grid, look.type, band, look.reference))
    observed = Observed.of(fit) if look.observed or (look.rug and fit.data is not None) else None
    figure, axes = panels.canvas(len(titles), ax, "Choose some levels of the facet with `at`.")
    shown = _shown(observed, grid) if look.observed and observed is not None else None
    size = len(table) // len(axes)
    count = size // len(axis)
    for index, each in enumerate(axes):
        marks.place_axis(each, axis, log=look.log)
        if shown is not None and observed is not None:
            _observations(each, observed, shown, grid, look, index * count, count)
        if look.rug:
            _rugs(each, fit, observed, grid, index * count, count)
        marks.curves(
            each,
            axis,
            table.iloc[index * size : (index + 1) * size],
            by,
            legend=index == panels.column_count(len(axes)) - 1,
        )
        style.label(each, heading=titles[index] if len(axes) > 1 else None)
    name = None
    if look.relative:
        type = scales.comparison(fit, look.type)
        base = wording.value_text(table.attrs["reference"])
        name = f"{wording.comparison_name(fit, type)}, against {axis.name} = {base}"
        for each in axes:
            style.reference(each, look.transform(float(type in scales.RATIOS)))
        if type in scales.RATIOS and look.transform.function is None:
            marks.ratio_axes(axes)
    _finish(axes, fit, look, name)
    panels.caption(figure, axes, wording.pattern(grid), ax is None)
    return figure


def _through_reference(fit: Fit, grid: Grid, reference: Any) -> Grid:
    """With a point at the reference, so that the band is seen to close there."""
    axis, (base,) = grid.axes[0], reference_of(fit, grid, reference).numbers
    if axis.discrete or not axis.numbers.min() < base < axis.numbers.max():
        return grid
    return replace(grid, axes=(replace(axis, values=np.union1d(axis.numbers, base)), *grid.axes[1:]))


def plot_classes(views: Mapping[str, Fit], grid: Grid, band: Band, look: Look, ax: Any) -> Figure:
    """A curve for each class. The grid's axes after the first make the panels."""
    if look.relative:
        raise BattenError("A curve against a reference is drawn for one class. Name it with `parameter=`.")
    axis, titles = grid.axes[0], wording.combinations(grid.axes[1:], named=True)
    tables = [look.transform.table(effect_table(view, grid, look.type, band)) for view in views.values()]
    fit, count = next(iter(views.values())).whole, len(views)
    figure, axes = panels.canvas(len(titles), ax, "Choose some levels with `at`.")
    rows = Observed.of(fit) if look.rug and fit.data is not None else None
    means = [binned_means(Observed.of(view), grid) for view in views.values()] if look.observed else []
    name = (
        "Probability"
        if look.type == "response"
        else f"log odds against {(fit.frame.response.levels or ())[0]}"
    )
    for index, each in enumerate(axes):
        marks.place_axis(each, axis, log=look.log)
        if look.rug:
            _rugs(each, fit, rows, grid, index, 1)
        own, banded = slice(index * len(axis), (index + 1) * len(axis)), count <= marks.MOST_BANDS
        handles = [
            marks.series(each, axis, table.iloc[own], style.series(j), banded, marks.dodge(j, count))
            for j, table in enumerate(tables)
        ]
        for j, (curve, position, y, _) in enumerate(means):
            x = (
                axis.nearest(position.numbers) + marks.dodge(j, count) + 0.06
                if axis.discrete
                else position.numbers
            )
            each.scatter(
                x[curve == index],
                look.transform(y[curve == index]),
                22,
                style.paper(),
                edgecolors=style.colour(j),
                zorder=5,
            )
        if index == panels.column_count(len(axes)) - 1:
            marks.outside(style.legend(each, handles, list(views), wording.response_name(fit)))
        style.label(each, y=look.transform.label(name), heading=titles[index] if len(axes) > 1 else None)
    if look.same_scale:
        panels.same_limits(axes)
    panels.caption(figure, axes, wording.pattern(grid), ax is None)
    return figure


def plot_fits(
    fits: list[Fit],
    names: list[str] | None,
    variable: str | None,
    at: Mapping[str, Any] | None,
    n: int | None,
    level: float | None,
    simultaneous: bool,
    average: bool,
    look: Look,
    ax: Axes | None,
) -> Figure:
    """See `plot_models`."""
    band = Band(0.95 if level is None else level, simultaneous)
    type, observed, rug, log = look.type, look.observed, look.rug, look.log
    first = fits[0]
    check_scale(type)
    if type == "link" and len(links := {each.family.link.name for each in fits}) > 1:
        raise BattenError(f'The links {listing(sorted(links))} are different scales. Use type="response".')
    if len(responses := {wording.outcome(each) for each in fits}) > 1:
        raise BattenError(
            f"The models have different responses, {listing(sorted(responses))}. Draw them apart."
        )
    variable = columns.numbers_first(first)[0] if variable is None else variable
    used = {name for each in fits for name in columns.predictors(each)}
    grids = []
    for fit in fits:
        own = (
            {key: at[key] for key in at if key in columns.predictors(fit) or key not in used} if at else None
        )
        grids.append(effect_grid(fit, variable, None, own, n, None, log, average))
    axis = grids[0].axes[0]
    if any(len(each.axes) > 1 for each in grids):
        raise BattenError(
            "Each model gets one curve: name one variable, and give the others one value in `at`."
        )
    if any(each.axes[0].discrete for each in grids) and any(
        each.axes[0].items() != axis.items() for each in grids
    ):
        raise BattenError(f"The models have different levels of `{axis.name}`. Choose shared ones with `at`.")
    tables = [
        look.transform.table(effect_table(fit, grid, type, band))
        for fit, grid in zip(fits, grids, strict=True)
    ]
    figure, (each,) = panels.canvas(1, ax)
    marks.place_axis(each, axis, log=log)
    rows = Observed.of(first) if observed or (rug and first.data is not None) else None
    if observed and rows is not None:
        _observations(each, rows, _shown(rows, grids[0]), grids[0], look, 0, 1)
    if rug:
        _rugs(each, first, rows, grids[0], 0, 1)
    handles = [
        marks.series(each, grid.axes[0], table, style.series(i), level is not None, marks.dodge(i, len(fits)))
        for i, (grid, table) in enumerate(zip(grids, tables, strict=True))
    ]
    style.legend(each, handles, names or _names(fits))
    _finish([each], first, look)
    panels.caption(figure, [each], wording.pattern(*grids), ax is None)
    return figure


def _names(fits: list[Fit]) -> list[str]:
    """Whichever of their kinds, families, links and terms tell the models apart."""
    traits = [
        (
            each.request.kind,
            each.whole.family.name,
            each.family.link.name,
            "; ".join(map(str, each.whole.formulas)).partition("~ ")[2],
        )
        for each in fits
    ]
    differing = [each for each in zip(*traits, strict=True) if len(set(each)) > 1]
    names = [", ".join(each) for each in zip(*differing, strict=True)]
    return names if len(set(names)) == len(fits) else [f"Model {i + 1}" for i in range(len(fits))]


def _rugs(ax: Axes, fit: Fit, observed: Observed | None, grid: Grid, first: int, count: int) -> None:
    """The rows of the `count` curves from `first` on."""
    axis, values = grid.axes[0], None
    if axis.discrete:
        return
    if observed is not None:
        curve = observed.curves(grid.axes[1:]) - first
        values = observed.column(axis).numbers[(curve >= 0) & (curve < count)]
    marks.rug(ax, fit, axis, values)


def _shown(observed: Observed, grid: Grid) -> Means:
    """Proportions and rates in bins; or else the rows, each as a bin of its own."""
    if observed.are_ratios:
        return binned_means(observed, grid)
    position = observed.column(grid.axes[0])
    return Means(observed.curves(grid.axes[1:]), position, observed.responses(grid), observed.weights)


@np.errstate(all="ignore")
def _observations(
    ax: Axes, observed: Observed, shown: Means, grid: Grid, look: Look, first: int, count: int
) -> None:
    """Proportions and rates as rings, with an area that grows with the trials or exposure; rows as points."""
    axis, family = grid.axes[0], observed.fit.family
    curve, position, y, weights = shown
    x, curve = position.numbers, curve - first
    y = look.transform(family.link.link(y) if look.type == "link" else y)
    inside = (
        np.isin(x, axis.numbers) if axis.discrete else (x >= axis.numbers.min()) & (x <= axis.numbers.max())
    )
    own = inside & (curve >= 0) & (curve < count)
    sizes = (12 + 28 * weights / weights.max(initial=0.0))[own]
    x, y, curve = x[own], y[own], curve[own]
    if not observed.are_ratios:
        marks.points(ax, axis, x, y, curve, count)
        return
    if axis.discrete:
        x = axis.nearest(x) + marks.dodge(curve, count) + 0.06
    colours: Any = np.array(
        [style.colour(each) if 1 < count <= marks.MOST_NAMED else style.tone(style.INK) for each in curve]
    )
    ring: dict[str, Any] = {"facecolors": style.paper(), "linewidths": 1.2, "zorder": 5, "clip_on": False}
    if (finite := np.isfinite(y)).any():
        ax.scatter(x[finite], y[finite], sizes[finite], edgecolors=colours[finite], **ring)
    # A mean of 0, or a proportion of 1, is infinitely far on the link scale. It is an arrow at the edge.
    for edge, marker, beyond in ((0.02, "v", y == -np.inf), (0.98, "^", y == np.inf)):
        if beyond.any():
            ring |= {"marker": marker, "edgecolors": colours[beyond], "transform": ax.get_xaxis_transform()}
            ax.scatter(x[beyond], np.full(beyond.sum(), edge), sizes[beyond], **ring)


def _finish(axes: list[Axes], fit: Fit, look: Look, quantity: str | None = None) -> None:
    """The vertical scales and their name, read as the response if that was asked for."""
    for each in axes:
        each.margins(y=0.07)
    if look.same_scale:
        panels.same_limits(axes)
    for each in axes:
        name = look.transform.label(quantity or wording.scale_name(fit, look.ticks or look.type))
        if look.type == "link" and look.ticks == "response" and fit.family.link.name != "identity":
            means = _round_means(fit, *each.get_ylim())
            each.set_yticks(fit.family.link.link(means), [f"{mean:.6g}" for mean in means])
            name += f" ({fit.family.link.name}\xa0scale)"
        place = each.get_subplotspec()
        style.label(each, y=name if each is axes[0] or place is None or place.is_first_col() else None)


@np.errstate(all="ignore")
def _round_means(fit: Fit, low: float, high: float) -> Array:
    """Round values of the mean that are well spread between `low` and `high` on the link scale."""
    link = fit.family.link
    ends = np.sort(link.inverse(np.clip([low, high], *link.bounds))).clip(-1e300, 1e300)
    even = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(*ends))
    decades = np.outer(10.0 ** np.arange(-12, 13), [1, 2, 5])
    wide = [_PROBABILITIES, decades[decades < 1]] if fit.family.binomial else [decades[:, 0], decades.ravel()]
    for candidates in (*wide, even):
        eta, kept = link.link(candidates), list[int]()
        middle = np.abs(candidates - 0.5) if fit.family.binomial else np.abs(eta)
        for index in np.argsort(middle, kind="stable"):
            if low <= eta[index] <= high and (np.abs(eta[kept] - eta[index]) > (high - low) / 14).all():
                kept.append(index)
        if len(kept) >= 5:
            break
    return np.sort(candidates[kept])
