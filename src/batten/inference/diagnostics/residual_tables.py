"""The tables behind the residual plots."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from batten.arrays import Array, Index, Mask
from batten.data import ROW, Factor
from batten.design.frame import Rows
from batten.errors import BattenError, unknown
from batten.families import Family
from batten.families.distribution import mean_at, values_at
from batten.families.lifetimes import Lifetimes
from batten.fitting.fit import Fit
from batten.fitting.residuals import chunk_residuals
from batten.inference.diagnostics.sampling import repeated, sample_rows
from batten.learning.sample import take_rows

MOST_ROWS = 100_000
SMALL_COUNT = 5.0
"""Below this typical count, deviance residuals lie in stripes that hide any fault."""
MOST_QUANTILES = 1000
SIMULATED = 400_000
"""The residuals that are simulated for a Q-Q plot."""
LEVEL = 0.95
MOST_BARS = 30


@dataclass(frozen=True)
class Residuals:
    """Residuals of the training rows, or of a sample of them. Rows are repeated by their frequencies."""

    fit: Fit
    rows: Rows
    eta: Array
    seed: int

    @classmethod
    def of(cls, fit: Fit, seed: int) -> "Residuals":
        rows = repeated(sample_rows(fit, MOST_ROWS), MOST_ROWS)
        eta = fit.eta(rows)
        return cls(fit, rows, eta, seed) if eta.ndim == 1 else JointResiduals(fit, rows, eta[0], seed, eta)

    @property
    def every_eta(self) -> Array:
        """The linear predictor, or all K of them."""
        return self.eta

    @cached_property
    def mu(self) -> Array:
        with np.errstate(all="ignore"):
            return self.fit.family.link.inverse(self.eta)

    @cached_property
    def coarse(self) -> bool:
        """Whether the response is binary or a small count."""
        family, mu = self.fit.family, self.mu
        if family.binomial:
            return bool(np.median(self.rows.prior() * np.minimum(mu, 1 - mu)) < SMALL_COUNT)
        return bool((family.discrete or family.name == "quasipoisson") and np.median(mu) < SMALL_COUNT)

    @property
    def type(self) -> str:
        return "quantile" if self.coarse and _has_distribution(self.fit.family) else "deviance"

    @cached_property
    def values(self) -> Array:
        fit = self.fit
        return chunk_residuals(fit.family, fit.noise_scale, self.type, self.rows, self.every_eta, self.seed)

    def table(self) -> pd.DataFrame:
        observed = Lifetimes.of(np.asarray(self.rows.y)).time
        columns = {"eta": self.eta, "fitted": self.mu, "observed": observed, "residual": self.values}
        return pd.DataFrame(columns, pd.Index(self.rows.variables[ROW], name="row"))

    def qq(self) -> pd.DataFrame:
        """The sorted residuals, and where the model expects them (Augustin, Sauleau and Wood 2012).

        The i-th of n sorted draws lies at a Beta(i, n + 1 − i) quantile of their distribution.
        """
        observed, probabilities = _ranked(self.values)
        expected, lower, upper = self._reference(probabilities)
        return pd.DataFrame({"expected": expected, "observed": observed, "lower": lower, "upper": upper})

    def worm(self, by: str | None) -> pd.DataFrame:
        """The sorted quantile residuals less their expected values (van Buuren and Fredriks 2001)."""
        fit = self.fit
        values = chunk_residuals(
            fit.family, fit.noise_scale, "quantile", self.rows, self.every_eta, self.seed
        )
        tables = []
        for name, own in self._groups(by).items():
            observed, probabilities = _ranked(values[own])
            expected, lower, upper = ndtri(probabilities)
            columns = {"deviation": observed - expected, "lower": lower - expected, "upper": upper - expected}
            tables.append(pd.DataFrame(({"group": name} if by else {}) | {"expected": expected} | columns))
        return pd.concat(tables, ignore_index=True)

    def _groups(self, by: str | None) -> dict[str, Mask]:
        """The rows at each level of a variable, or in each quarter of its values."""
        if by is None:
            return {"": np.ones(len(self.eta), bool)}
        labels = [
            each.label
            for each in self.fit.design.variables
            if getattr(self.rows.variables[each.label], "ndim", 1) == 1
        ]
        if by not in labels:
            raise unknown("variable", by, labels)
        if isinstance(column := self.rows.variables[by], Factor):
            return {f"{by} = {column.levels[code]}": column.codes == code for code in np.unique(column.codes)}
        bins = np.searchsorted(np.quantile(column, [0.25, 0.5, 0.75], method="lower"), column)
        masks = [bins == each for each in np.unique(bins)]
        return {f"{by} from {column[own].min():.4g} to {column[own].max():.4g}": own for own in masks}

    @property
    def has_rootogram(self) -> bool:
        family = self.fit.family
        return family.discrete and not (family.binomial or self.fit.frame.classes)

    @np.errstate(all="ignore")
    def rootogram(self) -> pd.DataFrame:
        """The observed and expected rows at each count or run of counts (Kleiber and Zeileis 2016)."""
        if not self.has_rootogram:
            raise BattenError(f"A rootogram is for counts, and this is the {self.fit.family.name} family.")
        family, y, weights = self.fit.family, np.asarray(self.rows.y), self.rows.prior()
        low, high = np.quantile(y, [0.005, 0.995], method="nearest")
        width = math.ceil((high - low + 1) / MOST_BARS)
        # Zero always has a bar of its own.
        last = np.unique([0, *np.arange(max(low - width, 0), high + 2 * width, width)])
        values = values_at(family, self.every_eta)
        below = [
            family.cdf(np.full(len(y), each), values, weights, self.fit.noise_scale)[1].sum() for each in last
        ]
        return pd.DataFrame(
            {
                "first": np.append(0, last[:-1] + 1).astype(int),
                "last": last.astype(int),
                "observed": np.diff(np.searchsorted(np.sort(y), last, "right"), prepend=0),
                "expected": np.diff(below, prepend=0.0).clip(0.0),
            }
        )

    def _reference(self, probabilities: Array) -> Array:
        """Quantiles of residuals under the model: simulated, unless they should be normal."""
        family, scale = self.fit.family, self.fit.noise_scale
        if self.type == "quantile":
            return ndtri(probabilities)
        if family.name == "gaussian" or not _has_distribution(family) or not scale > 0:
            return math.sqrt(scale) * ndtri(probabilities)
        index = np.tile(np.arange(len(self.eta)), min(math.ceil(SIMULATED / len(self.eta)), 1000))
        rows = take_rows(self.rows._replace(variables={}), index)
        y = family.sample(np.random.default_rng(self.seed), self.mu[index], rows.prior(), scale)
        pool = np.sort(chunk_residuals(family, scale, "deviance", rows._replace(y=y), self.eta[index]))
        return np.interp(probabilities * len(pool) - 0.5, np.arange(len(pool)), pool)

    def histogram(self) -> pd.DataFrame:
        values = self.values[np.isfinite(self.values)]
        counts, edges = np.histogram(values, int(np.clip(2.5 * len(values) ** (1 / 3), 5, 60)))
        return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "count": counts})

    def trend(self) -> pd.DataFrame:
        """The mean residual in runs of rows with similar linear predictors."""
        bins = self._bins(self.eta)
        rows = np.bincount(bins)
        eta, residual = (np.bincount(bins, each) / rows for each in (self.eta, self.values))
        return pd.DataFrame({"eta": eta, "residual": residual, "rows": rows})

    @np.errstate(all="ignore")
    def calibration(self) -> pd.DataFrame:
        """Mean fitted and observed responses in runs of rows with similar fitted values.

        The limits are those of the score interval for one common mean m, which is Wilson's for proportions:
        (observed − m)² = z²·φ·V(m)/Σw, with V expanded to second order about the observed mean.
        """
        family, bins, weights = self.fit.family, self._bins(self.mu), self.rows.prior()
        weight = np.bincount(bins, weights)
        fitted, observed = (
            np.bincount(bins, weights * each) / weight for each in (self.mu, np.asarray(self.rows.y))
        )
        low, high = family.mean_range
        at = np.clip(observed, low + 1e-12, high - 1e-12)
        factor = ndtri((1 + LEVEL) / 2) ** 2 * self.fit.noise_scale / weight
        bend = np.maximum(1 - factor * family.variance_curvature(at) / 2, 0.0)
        slope, variance = factor * family.variance_slope(at), factor * family.variance(at)
        root = np.sqrt(slope**2 + 4 * bend * variance)
        lower = np.maximum(observed - 2 * variance / (root + slope), low)
        upper = np.minimum(observed + (root + slope) / (2 * bend), high)
        columns = {"fitted": fitted, "observed": observed, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"rows": np.bincount(bins)})

    @staticmethod
    def _bins(values: Array) -> Index:
        """Up to 20 bins of about equal counts, none empty. Equal values share a bin."""
        count = int(np.clip(math.sqrt(len(values)) / 2, 2, 20))
        edges = np.quantile(values, np.arange(1, count) / count, method="lower")
        bins = np.searchsorted(edges, values)
        return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]


@dataclass(frozen=True)
class JointResiduals(Residuals):
    """For several linear predictors, of which `eta` is the first. The residuals are quantile residuals."""

    predictors: Array

    @property
    def every_eta(self) -> Array:
        return self.predictors

    @cached_property
    def _means(self) -> Array:
        return mean_at(self.fit.family, self.predictors)

    @cached_property
    def mu(self) -> Array:
        """For classes, the mean position among them."""
        return self._means if self._means.ndim == 1 else np.arange(len(self._means)) @ self._means

    @cached_property
    def coarse(self) -> bool:
        return self.fit.frame.classes or bool(self.fit.family.discrete and np.median(self.mu) < SMALL_COUNT)

    @property
    def type(self) -> str:
        return "quantile"

    @np.errstate(all="ignore")
    def calibration(self) -> pd.DataFrame:
        """The limits are normal, from the model's variances. Each row counts once for each class."""
        family, y, means = self.fit.family.joint(), np.asarray(self.rows.y), self._means
        y = y == np.arange(len(means))[:, None] if family.categorical else y
        variance, weights = family.variance(family.values(self.predictors)), self.rows.prior() + 0 * means
        bins = self._bins(means.ravel())
        weight, *sums = (np.bincount(bins, (weights * each).ravel()) for each in (1.0, means, y, variance))
        fitted, observed, variance = np.array(sums) / weight
        half = ndtri((1 + LEVEL) / 2) * np.sqrt(variance / weight)
        lower, upper = np.clip(
            [observed - half, observed + half], *((0, 1) if family.categorical else family.support)
        )
        columns = {"fitted": fitted, "observed": observed, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"rows": np.bincount(bins)})


def _ranked(values: Array) -> tuple[Array, Array]:
    """Some of the sorted values; and the probabilities at which each is expected, and its envelope lies."""
    count = len(values)
    ranks = np.arange(1.0, count + 1)
    if count > MOST_QUANTILES:
        # Evenly spaced log odds keep every one of the most extreme residuals.
        odds = np.geomspace(1 / count, count, MOST_QUANTILES)
        ranks = np.unique(np.clip(np.rint((count + 1) * odds / (1 + odds)), 1, count))
    limits = betaincinv(ranks, count + 1 - ranks, [[(1 - LEVEL) / 2], [(1 + LEVEL) / 2]])
    return np.sort(values)[ranks.astype(int) - 1], np.vstack([(ranks - 0.5) / count, limits])


def _has_distribution(family: Family) -> bool:
    half = np.full(1, 0.5)
    try:
        family.cdf(half, half, np.full(1, 2.0), 1.0)
    except BattenError:
        return False
    return True
