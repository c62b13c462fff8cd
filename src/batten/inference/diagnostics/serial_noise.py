"""Random normal scores with the model's autocorrelation, from which to simulate responses."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import solve_banded

from batten.arrays import Array, Index
from batten.data import Columns
from batten.fitting.forecasts import Forecast


def places(forecast: Forecast, columns: Columns) -> pd.DataFrame:
    """The rows' times and series, and their correlations with those series' last rows."""
    times, group = forecast.clock(columns)
    labels = "" if group is None else group.labels()
    series, correlation = forecast.carry(columns)
    last = forecast.serial.ends.residuals[series]
    return pd.DataFrame({"time": times, "series": labels, "correlation": correlation, "last": last})


@dataclass(frozen=True)
class SerialNoise:
    """In order of time, zᵢ = φᵢ·zᵢ₋₁ + √(1 − φᵢ²)·eᵢ. A series' first forecast follows its last residual."""

    order: Index
    links: Array
    """φ, or 0 where the row before is not the one to follow."""
    means: Array
    spreads: Array

    @classmethod
    def of(cls, forecast: Forecast, rows: pd.DataFrame, scale: float) -> "SerialNoise":
        times, series = rows["time"].to_numpy(), pd.factorize(rows["series"])[0]
        order = np.lexsort((times, series))
        times, series = times[order], series[order]
        carried, last = rows[["correlation", "last"]].to_numpy()[order].T
        gaps = forecast.serial.timeline.between(times, np.roll(times, 1))
        linked = (series == np.roll(series, 1)) & (series >= 0) & (gaps >= 0) & (gaps < np.inf)
        linked &= (np.arange(len(order)) > 0) & ((carried == 0) | (np.roll(carried, 1) != 0))
        # Rows at one time are alternatives for the same moment, and share its residual.
        links = np.where(
            linked & (gaps == 0), 1.0, forecast.serial.decay.correlation(np.where(linked, gaps, 0.0))
        )
        carried = carried * ~linked
        means = carried * last / np.sqrt(scale or 1.0)
        return cls(order, links, means, np.sqrt(1 - links**2 - carried**2))

    def draw(self, rng: np.random.Generator) -> Array:
        scores, bands = (
            np.empty(len(self.order)),
            np.array([np.ones(len(self.order)), -np.roll(self.links, -1)]),
        )
        scores[self.order] = solve_banded(
            (1, 0), bands, self.means + self.spreads * rng.standard_normal(len(scores))
        )
        return scores
