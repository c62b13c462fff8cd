"""The results of `check` and `bootstrap`: their tables, with methods that draw them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from batten.inference.checks import Diagnosis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Check(Diagnosis):
    def plot(self, ax: "Sequence[Axes] | None" = None, *, managed: bool = True) -> "Figure":
        """Four panels of residuals. A figure that is not `managed` is only for saving: pyplot does not show it."""
        from batten.plots.checks import plot_check

        return plot_check(self, ax, managed)
