"""What every scatterplot smoother answers, written once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from batten.arrays import Array, Mask
from batten.data.table import Path
from batten.errors import BattenError, methods_check_keywords, unknown, warn
from batten.fitting.scoring import DEFAULT_RULES, Rules, is_far, warn_far
from batten.smoothers.sample import LARGEST, Sample, positive, whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class SmootherSummary:
    """A title and labelled facts, which print as lines of text."""

    title: str
    facts: dict[str, str]

    def __repr__(self) -> str:
        width = max(map(len, self.facts)) + 2
        return "\n".join(
            [self.title, *(f"  {name + ':':<{width}}{fact}" for name, fact in self.facts.items())]
        )


@methods_check_keywords
@dataclass(frozen=True, eq=False, repr=False)
class Smoother(ABC):
    """A fitted smoother. Its fit at any point is a weighted sum l′y of the responses."""

    sample: Sample

    @property
    @abstractmethod
    def label(self) -> str:
        """The method and its amount of smoothing, short enough for a legend."""

    @property
    @abstractmethod
    def edf(self) -> float:
        """The effective degrees of freedom: the trace of the matrix L in fitted = L y."""

    @property
    @abstractmethod
    def _smoothed(self) -> Array:
        """The fit at the rows that were used."""

    @abstractmethod
    def _fit_and_variance(self, points: Array) -> tuple[Array, Array]:
        """The fit at finite points, and its variance over that of a row of unit weight."""

    def _fit(self, points: Array) -> Array:
        return self._fit_and_variance(points)[0]

    @property
    def df_residual(self) -> float:
        """The divisor of the residual sum of squares in `scale`."""
        return self.nobs - self.edf

    @property
    def _interval_df(self) -> float:
        return self.df_residual

    @property
    def _errors(self) -> Array:
        """The residuals from which the noise is estimated."""
        return self.sample.y - self._smoothed

    @property
    def _settings(self) -> dict[str, str]:
        """Further lines of the summary."""
        return {}

    @property
    def nobs(self) -> int:
        """The number of rows that were used."""
        return len(self.sample.y)

    @cached_property
    def scale(self) -> float:
        """The estimated variance of a row of unit weight; NaN if the curve passes through every row."""
        if self.df_residual < 1e-6:
            return np.nan
        return float(self.sample.weights @ self._errors**2) / self.df_residual

    @cached_property
    def fitted(self) -> Array:
        """The fit at each row of the input, NaN where a value was missing."""
        idle = self.sample.idle_values[:, :-1]
        values = self.sample.spread_out(self._smoothed, self._fit(idle) if len(idle) else np.empty(0)).view()
        values.flags.writeable = False
        return values

    def residuals(self) -> Array:
        """y − fitted for each row of the input."""
        return self.sample.spread_out(self.sample.y, self.sample.idle_values[:, -1]) - self.fitted

    def predict(self, new: Any = None, *, beyond: str = "linear") -> Array:
        """The fit at `new`: a table of the predictors, or a vector if there is one. By default, `fitted`.

        Outside the data's range the curve goes on in the smoother's own way, or is level if `beyond` is
        `"constant"`.
        """
        if new is None and Rules(beyond=beyond) == DEFAULT_RULES:
            return self.fitted.copy()
        points = self._screened(new, beyond)
        fit, finite = np.full(len(points), np.nan), _answerable(points)
        if finite.any():
            fit[finite] = self._fit(points[finite])
        return fit

    def predict_interval(
        self, new: Any = None, *, kind: str = "confidence", level: float = 0.95, beyond: str = "linear"
    ) -> pd.DataFrame:
        """`fit se lower upper` at `new`. With `kind="prediction"`, for a new row of unit weight."""
        table = self._interval(self._screened(new, beyond), kind, level)
        return table.set_axis(new.index) if isinstance(new, pd.DataFrame | pd.Series) else table

    def curve(
        self, variable: str | None = None, *, n: int = 200, at: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The table behind `plot`: the fit along one predictor, with any others at their medians.

        Args:
            at: The values of `variable`; or a dict, which can also give one value for each other predictor.
        """
        names, x = self.sample.names, self.sample.x
        at = at if isinstance(at, Mapping) else {} if at is None else {variable or names[0]: at}
        for name in at if variable is None else (variable, *at):
            if name not in names:
                raise unknown("predictor", name, names)
        axis = 0 if variable is None else names.index(variable)
        values = list(np.median(x, axis=0)[:, None])
        values[axis] = np.linspace(*self._ranges[axis], whole("n", n, 2, 10**6))
        for name, given in at.items():
            values[names.index(name)] = own = self.sample.given(name, given)
            if name != names[axis] and len(own) != 1:
                raise BattenError(f"The curve runs along `{names[axis]}`, so `{name}` takes one value.")
        along, points = values[axis], np.column_stack(np.broadcast_arrays(*values))
        table = self._interval(points, "confidence", level)
        zoned = self.sample.kinds.get(names[axis]) == "instant"
        shown = pd.to_datetime(along, unit="D", utc=zoned) if self.sample.dated[axis] else along
        table.insert(0, names[axis], shown, allow_duplicates=True)
        return table

    def plot(
        self, variable: str | None = None, *, ax: "Axes | None" = None, level: float = 0.95, color: Any = None
    ) -> "Figure":
        """The data and the curve with its band; contours for two predictors, and a panel each for more."""
        from batten.plots.style import coloured
        from batten.smoothers.figures import plot_smoother

        with coloured(color):
            return plot_smoother(self, variable, ax, level)

    def summary(self) -> SmootherSummary:
        """The settings, the rows left out, the edf and the residual standard error, to be printed."""
        sample = self.sample
        left_out = {"with missing values": len(sample.used) - self.nobs - len(sample.idle)}
        left_out["of weight zero"] = len(sample.idle)
        notes = "".join(f", and {count} left out {why}" for why, count in left_out.items() if count)
        facts = {
            "Rows": f"{self.nobs}{notes}",
            **self._settings,
            "Effective degrees of freedom": f"{self.edf:.2f}",
            "Residual standard error": f"{self.scale**0.5:.4g} on {self.df_residual:.1f} degrees of freedom",
        }
        return SmootherSummary(f"{self.label}: {sample.response} ~ {' + '.join(sample.names)}", facts)

    def save(self, path: Path) -> None:
        """Write a model file, which `batten.load` opens. That of a local smoother holds its rows."""
        from batten.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _points(self, new: Any) -> Array:
        """The predictors of `new`, or of the input if it is None."""
        if new is not None:
            return self.sample.read(new)
        columns = zip(self.sample.x.T, self.sample.idle_values.T[:-1], strict=True)
        return np.column_stack([self.sample.spread_out(used, idle) for used, idle in columns])

    @cached_property
    def _ranges(self) -> list[tuple[float, float]]:
        return [(float(column.min()), float(column.max())) for column in self.sample.x.T]

    def _screened(self, new: Any, beyond: str) -> Array:
        """The points, held within the data's range or else with a warning if any is far from it."""
        points = self._points(new)
        if Rules(beyond=beyond).beyond == "constant":
            return points.clip(*np.transpose(self._ranges))
        for j, known in enumerate(() if new is None else self._ranges):
            far = points[is_far(points[:, j], known) & (abs(points[:, j]) <= LARGEST), j]
            if len(far) and known[0] < known[1]:
                warn_far(self.sample.names[j], far[0], known, self.sample.dated[j])
        return points

    def _interval(self, points: Array, kind: str, level: float) -> pd.DataFrame:
        if kind not in ("confidence", "prediction"):
            raise unknown("kind of interval", kind, ("confidence", "prediction"))
        if positive("level", level) >= 1:
            raise BattenError(f"`level` is {level}. Give a probability, such as 0.95.")
        if np.isnan(self.scale):
            warn("The curve passes through every row, so it has no standard errors. Smooth more.")
        finite = _answerable(points)
        fit, variance = np.full((2, len(points)), np.nan)
        if finite.any():
            fit[finite], variance[finite] = self._fit_and_variance(points[finite])
        se = np.sqrt(self.scale * (variance + (kind == "prediction")))
        half = se * stdtrit(self._interval_df, (1 + level) / 2)
        return pd.DataFrame({"fit": fit, "se": se, "lower": fit - half, "upper": fit + half})


def _answerable(points: Array) -> Mask:
    return np.asarray((abs(points) <= LARGEST).all(axis=1))
