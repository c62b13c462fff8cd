"""A model's methods for effects and their figures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from batten.fitting.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Names = str | Sequence[str]


class Explaining(Fit):
    """Every table of a curve has the columns `fit se lower upper`, and takes the band's options.

    `level` is its confidence level. `simultaneous` makes it hold for each whole curve at once, by posterior
    draws from `seed`. `unconditional` adds the uncertainty of the smoothing parameters.
    """

    def effect(
        self,
        variable: Names,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        n: int | None = None,
        *,
        average: bool = False,
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """The prediction along one or two variables. `attrs["at"]` says where the others are held.

        Random effects are zero, so that the curve is the population's, unless their group is named in
        `variable`, `by` or `at`.

        Args:
            by: Gives a curve for each level of a factor, or at a few values of a number.
            at: Values for any variables. The rest are at their median or commonest level.
            type: `"response"` or `"link"`.
            n: The points along each number: 100 for a curve and 40 for a surface.
            average: Average over the training rows, which keep their own values of the other variables.
            exclude: Terms to set to zero.
        """
        from batten.inference.effects import bands, curves, grids

        grid = grids.effect_grid(self, variable, by, at, n, exclude, average=average)
        return curves.effect_table(self, grid, type, bands.Band(level, simultaneous, unconditional, seed))

    def partial_effect(
        self,
        term: str,
        n: int | None = None,
        with_mean: bool = True,
        *,
        joint: bool = False,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """One term's centred curve on the link scale, over its variables in their own units.

        Args:
            term: Its label, or the name of a column that only this term reads.
            with_mean: Carry the uncertainty of the overall mean, so that a straight line's band has no pinch.
            joint: Add the parametric terms that share a column with this one, with other columns at typical
                values. Alone, `g` in `x * g` is the gap between the groups at x = 0.
        """
        from batten.inference.effects import bands, curves

        band = bands.Band(level, simultaneous, unconditional, seed)
        return curves.partial_effect(self, term, n, with_mean, joint, band)

    def derivative(
        self,
        term: str,
        order: int = 1,
        n: int | None = None,
        *,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """A term's first or second derivative on the link scale, per unit of its column or per day."""
        from batten.inference.effects import bands, curves

        return curves.derivative(self, term, order, n, bands.Band(level, simultaneous, unconditional, seed))

    def difference(
        self,
        variable: Names,
        by: str,
        levels: Sequence[Any] | None = None,
        n: int | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        type: str = "link",
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """The `effect` of `variable` at the first of two `levels` of `by`, minus that at the second.

        If `by` has just two levels, the default is second minus first. `attrs["levels"]` has the pair.
        """
        from batten.inference.effects import bands, curves

        band = bands.Band(level, simultaneous, unconditional, seed)
        return curves.difference(self, variable, by, levels, at, n, type, exclude, band)

    def partial_residuals(self, term: str) -> pd.DataFrame:
        """The term's value plus the working residual, for each row used; for a sample above 100,000 rows."""
        from batten.inference.effects import grids, observed

        spans = grids.term_spans(self, term)
        return observed.partial_residual_table(self, [grids.term_grid(self, span, 2, True) for span in spans])

    def observed_means(self, variable: str, by: Names | None = None) -> pd.DataFrame:
        """The `observed` mean or proportion, and its `weight`, at each value of a variable or in ten bins.

        Under a log link with an offset it is the total response over the total exposure, which is the
        `weight`, times the exposure at which `effect` is held.
        """
        from batten.inference.effects import grids, observed_means

        return observed_means.observed_table(self, grids.effect_grid(self, [variable], by, n=2))

    def plot(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        residuals: bool = False,
        rug: bool = True,
        n: int | None = None,
        with_mean: bool = True,
        too_far: float | None = 0.1,
        same_scale: bool = False,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        ax: Any = None,
    ) -> "Figure":
        """Draw the joint `partial_effect` of each term, or of those in `terms`, in a panel of its own.

        Args:
            residuals: Add the partial residuals.
            too_far: Blank a surface beyond this distance from the data, as a share of the axes' length.
            same_scale: Give all the curves one vertical scale.
            ax: An Axes for each panel.
        """
        from batten.inference.effects.bands import Band
        from batten.plots.terms import plot_terms

        return plot_terms(
            self,
            terms,
            Band(level, simultaneous, unconditional, seed),
            residuals=residuals,
            rug=rug,
            n=n,
            with_mean=with_mean,
            too_far=too_far,
            same_scale=same_scale,
            ax=ax,
        )

    def plot_effect(
        self,
        variable: Names | None = None,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        n: int | None = None,
        *,
        facet: Names | None = None,
        observed: bool = False,
        ticks: str | None = None,
        log: bool = False,
        rug: bool = True,
        average: bool = False,
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `effect` of a variable, by default the first number. A second variable acts as a `by`.

        Args:
            facet: Gives a panel for each level of a factor, or at a few values of a number.
            observed: Add the `observed_means` of proportions or rates, or the rows of any other response.
            ticks: With `type="link"`, `"response"` labels the axis in probabilities or means.
            log: Make the variable's axis logarithmic.
            ax: An Axes for each panel.
        """
        from batten.inference.effects import axes, bands, grids
        from batten.plots.effects import Look, plot_effect

        along, *others = grids.named(self, variable) or axes.numbers_first(self)[:1]
        facets = grids.named(self, facet)
        grid = grids.effect_grid(
            self, along, others + grids.named(self, by) + facets, at, n, exclude, log, average
        )
        band = bands.Band(level, simultaneous, unconditional, seed)
        return plot_effect(
            self, grid.ending_with(facets), len(facets), band, Look(type, ticks, observed, rug, log), ax
        )

    def plot_surface(
        self,
        x: Names | None = None,
        y: str | None = None,
        *,
        facet: Names | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        n: int | None = None,
        observed: bool = True,
        too_far: float | None = 0.1,
        exclude: str | Iterable[str] | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `effect` of two numbers, by default the first two, with the observations on top.

        Args:
            facet: Gives a panel for each level of a factor, or at a few values of a number.
            too_far: Blank the surface beyond this distance from the data, as a share of the axes' length.
            ax: An Axes for each panel.
        """
        from batten.inference.effects import axes, grids
        from batten.plots.surfaces import SIDE, plot_surface

        pair = grids.named(self, x) + grids.named(self, y)
        if len(pair) < 2:
            spare = [name for name in axes.numbers_first(self, 2) if name not in pair][: 2 - len(pair)]
            pair = spare + pair if x is None else pair + spare
        grid = grids.effect_grid(self, pair, facet, at, SIDE if n is None else n, exclude)
        return plot_surface(self, grid, type, observed, too_far, ax)
