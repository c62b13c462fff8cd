"""The results of `check` and `bootstrap`: their tables, with methods that draw them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from batten.inference.diagnostics.bootstrap import Resamples
from batten.inference.diagnostics.checks import Diagnosis

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Check(Diagnosis):
    """The result of `check`. Print it for the verdict, plot it, or read the tables behind its figures."""

    def plot(self, ax: Any = None, *, managed: bool = True) -> "Figure":
        """Four panels of residuals; or for a Cox model, each effect against time.

        A figure that is not `managed` is unknown to pyplot.
        """
        from batten.plots.checks import plot_check

        return plot_check(self, ax, managed)

    def plot_worm(self, by: str | None = None, ax: Any = None) -> "Figure":
        """Draw the `worm`: one panel, or one for each level or quarter of the variable `by`."""
        from batten.plots.checks import plot_worms

        return plot_worms(self, by, ax)

    def plot_rootogram(self, ax: Any = None) -> "Figure":
        """Draw the `rootogram`. Each count's bar hangs from the fitted curve, and should end at zero."""
        from batten.plots.checks import plot_rootogram

        return plot_rootogram(self, ax)


class Bootstrap(Resamples):
    """The result of `bootstrap`: refits to resampled rows, whose percentiles give intervals and bands."""

    def plot(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        level: float = 0.95,
        simultaneous: bool = False,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw each term's `partial_effect` in a panel, except for surfaces and random effects."""
        from batten.plots.bootstrap import plot_terms
        from batten.plots.style import coloured

        with coloured(color):
            return plot_terms(self, terms, level, simultaneous, ax)

    def plot_effect(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        *,
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        parameter: str | None = None,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `effect` of a variable, with its bootstrap band."""
        from batten.plots.bootstrap import plot_effect
        from batten.plots.style import coloured

        seen = self.seen_as(self.fit.view(parameter, type))
        with coloured(color):
            return plot_effect(
                seen, seen.effect_grid(variable, by, at, None, exclude), type, level, simultaneous, ax
            )
