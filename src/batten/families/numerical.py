"""The moments, distribution function and starting values of a family that gives only its log density."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from batten.arrays import Array, Index
from batten.errors import BattenError
from batten.families.inversion import invert
from batten.families.taylor import Number, Taylor, value_of

if TYPE_CHECKING:
    from batten.families.distribution import Distribution

Parameters = tuple[Number, ...]

_EDGES = np.sinh(np.linspace(-18.0, 18.0, 73))
"""The panels of the quadrature, in widths from the mode. They widen outwards, to take in heavy tails."""
_NODES, _WEIGHTS = legendre.leggauss(6)
_MOST_COUNTS = 2**22
"""How many counts, over all its rows, one batch of sums may take in."""
_NEGLIGIBLE = 40.0
"""Counts whose log density is this far below the greatest are left out."""
_ROWS = 256


class _Line(NamedTuple):
    """The density of t, where y(t) maps the whole line onto the support. t is rows × points."""

    family: "Distribution"
    parameters: Parameters

    def response(self, t: Array) -> tuple[Array, Array]:
        """y, and log(dy/dt)."""
        low, high = self.family.support
        if np.isfinite(low) and np.isfinite(high):
            slope = special.log_expit(t) + special.log_expit(-t) + np.log(high - low)
            return low + (high - low) * special.expit(t), slope
        if np.isfinite(low) or np.isfinite(high):
            return (low + np.exp(t) if np.isfinite(low) else high - np.exp(-t)), (
                t if np.isfinite(low) else -t
            )
        return t, np.zeros(t.shape)

    def position(self, y: Array) -> Array:
        """The t of a response."""
        low, high = self.family.support
        if np.isfinite(high):
            return np.log((y - low if np.isfinite(low) else 1.0) / (high - y))
        return np.log(y - low) if np.isfinite(low) else y

    def log_density(self, t: Array) -> Array:
        y, log_slope = self.response(t)
        return _log_density(self.family, y, self.parameters) + log_slope

    def edges(self) -> Array:
        """The panels for each row: about its mode, in units of the distance at which the density halves."""
        rows = np.arange(len(self.parameters[0]))
        wide = np.sinh(np.linspace(-46.0, 46.0, 185))
        # A narrow peak far from zero can hide between those points, but it will be near some parameter.
        near = np.nan_to_num([self.position(each) for each in self.parameters]).T
        t = np.sort(np.hstack([np.tile(wide, (len(rows), 1)), near]))
        for _ in range(20):
            best = self.log_density(t).argmax(axis=1)
            mode = t[rows, best]
            left, right = (t[rows, np.clip(best + step, 0, t.shape[1] - 1)] for step in (-1, 1))
            t = np.hstack([np.linspace(left, mode, 7, axis=1)[:, :-1], np.linspace(mode, right, 7, axis=1)])
        steps, top = 2.0 ** np.arange(-66, 66), self.log_density(mode[:, None])
        sides = [self.log_density(mode[:, None] + sign * steps) > top - np.log(2) for sign in (-1, 1)]
        below, above = (steps[np.maximum(side.sum(axis=1) - 1, 0)] for side in sides)
        return mode[:, None] + _EDGES * np.where(_EDGES < 0, below[:, None], above[:, None])

    def panels(self, left: Array, right: Array) -> tuple[Array, Array]:
        """Gauss–Legendre nodes in each panel, as responses, and the probability that each stands for."""
        half = (right - left)[..., None] / 2
        t = (left[..., None] + half * (1 + _NODES)).reshape(len(left), -1)
        return self.response(t)[0], np.exp(self.log_density(t)) * (half * _WEIGHTS).reshape(t.shape)


def _log_density(family: "Distribution", y: Array, parameters: Parameters) -> Array:
    """At a row of responses for each row of parameters, with −∞ for NaN."""
    found = family.log_density(y.ravel(), *(np.repeat(each, y.shape[1]) for each in parameters))
    return np.where(np.isnan(found) | (found == np.inf), -np.inf, found).reshape(y.shape)


def _counts(family: "Distribution", parameters: Parameters) -> tuple[Array, Array]:
    """The counts from the least upwards until the rest are negligible, and their probabilities."""
    (low, high), rows, size = family.support, len(parameters[0]), 64
    while np.isfinite(low) and (rows * size <= _MOST_COUNTS):
        y = np.tile(np.arange(low, min(low + size, high + 1)), (rows, 1))
        logs = _log_density(family, y, parameters)
        if low + size > high or not (logs[:, -1] > logs.max(axis=1) - _NEGLIGIBLE).any():
            return y, np.exp(logs)
        size *= 4
    raise BattenError(
        f"The {family.name} family's counts are too widely spread to sum one by one. Give it a `support` "
        "with a least count, or the methods `expectation`, `dispersion` and `probability`."
    )


def _batches(family: "Distribution", parameters: Parameters) -> Iterator[tuple[slice, Parameters]]:
    step = _ROWS // 16 if family.discrete else _ROWS
    for start in range(0, len(parameters[0]), step):
        rows = slice(start, start + step)
        yield rows, tuple(value_of(each)[rows] for each in parameters)


def _masses(family: "Distribution", parameters: Parameters) -> tuple[Array, Array]:
    """Responses that stand for the whole distribution in each row, and their probabilities."""
    if family.discrete:
        return _counts(family, parameters)
    line = _Line(family, parameters)
    edges = line.edges()
    y, mass = line.panels(edges[:, :-1], edges[:, 1:])
    return np.where(mass > 0, y, 0.0), mass / mass.sum(axis=1, keepdims=True)


def expectation(family: "Distribution", parameters: Parameters) -> Number:
    """E(y), and for `Taylor` parameters its first derivatives, which are E[(y − E y)·∂log f]."""
    mean, slopes, terms = np.empty(len(parameters[0])), [], ()
    for rows, values in _batches(family, parameters):
        y, mass = _masses(family, values)
        mean[rows] = (y * mass).sum(axis=1)
        if any(isinstance(each, Taylor) for each in parameters):
            row, node = np.nonzero(mass > 1e-100)
            logs = family.log_density(y[row, node], *(each[rows][row] for each in parameters))
            share = (y[row, node] - mean[rows][row]) * mass[row, node]
            slopes.append([np.bincount(row, each * share, len(y)) for each in logs.coef])
            terms = logs.terms
    return Taylor(mean, terms, np.hstack(slopes), 1) if slopes else mean


def variance(family: "Distribution", parameters: Parameters) -> Array:
    out = np.empty(len(parameters[0]))
    for rows, values in _batches(family, parameters):
        y, mass = _masses(family, values)
        out[rows] = (np.square(y - (y * mass).sum(axis=1, keepdims=True)) * mass).sum(axis=1)
    return out


class _Cumulative:
    """The distribution functions of a batch of rows of a continuous family."""

    def __init__(self, family: "Distribution", parameters: Parameters) -> None:
        self.line = _Line(family, parameters)
        self.edges = self.line.edges()
        mass = self.line.panels(self.edges[:, :-1], self.edges[:, 1:])[1]
        self.sums = np.pad(mass, ((0, 0), (1, 0))).cumsum(axis=1)[:, :: len(_NODES)]

    def __call__(self, t: Array, rows: Index) -> Array:
        edges, line = self.edges[rows], self.line
        t = t.clip(edges[:, 0], edges[:, -1])
        panel = np.maximum((edges <= t[:, None]).sum(axis=1) - 1, 0)
        line = line._replace(parameters=tuple(each[rows] for each in line.parameters))
        rest = line.panels(self.edges[rows, panel][:, None], t[:, None])[1].sum(axis=1)
        return (self.sums[rows, panel] + rest) / self.sums[rows, -1]


def probability(family: "Distribution", y: Array, parameters: Parameters) -> Array:
    out = np.empty(len(y))
    for rows, values in _batches(family, parameters):
        if family.discrete:
            counts, mass = _counts(family, values)
            out[rows] = (mass * (counts <= y[rows, None])).sum(axis=1)
        else:
            at_most = _Cumulative(family, values)
            out[rows] = at_most(at_most.line.position(y[rows]), np.arange(len(values[0])))
    return out


def quantile(family: "Distribution", p: Array, parameters: Parameters) -> Array:
    out = np.empty(len(p))
    for rows, values in _batches(family, parameters):
        if family.discrete:
            counts, mass = _counts(family, values)
            out[rows] = counts[0, 0] + (mass.cumsum(axis=1)[:, :-1] < p[rows, None]).sum(axis=1)
        else:
            at_most, middle = _Cumulative(family, values), len(_EDGES) // 2
            mode, width = (
                at_most.edges[:, middle],
                at_most.edges[:, middle + 1] - at_most.edges[:, middle - 1],
            )
            t = invert(at_most, p[rows], mode, width, (-np.inf, np.inf), False)
            out[rows] = at_most.line.response(t)[0]
    return out


def initial(family: "Distribution", y: Array, weights: Array) -> tuple[float, ...]:
    """The best constants: of some plain guesses for each parameter in turn, and then by Nelder and Mead."""
    from scipy.optimize import minimize

    links = list(family.links.values())

    def loss(eta: Array) -> float:
        values = family.values(np.repeat(eta[:, None], len(y), axis=1))
        total = -float(family.loglik(y, values, weights).sum())
        return total if np.isfinite(total) else np.finfo(float).max

    plain = np.array([np.median(y), y.std(), y.mean(), 1.0, 0.5, 0.1, 10.0, y.var(), 1 / np.abs(y).mean()])
    guesses = [np.append(found[np.isfinite(found)], 0.0) for found in (link.link(plain) for link in links)]
    eta = np.array([each[min(k, 1, len(each) - 1) if k < 2 else -1] for k, each in enumerate(guesses)])
    for k in [*range(len(links))] * 3:
        eta = min((np.where(np.arange(len(eta)) == k, each, eta) for each in [eta[k], *guesses[k]]), key=loss)
    eta = minimize(loss, eta, method="Nelder-Mead", options={"xatol": np.inf, "fatol": 0.1}).x
    found = dict(zip(family.predictors, family.values(eta[:, None])[:, 0], strict=True)) | family.parameters
    return tuple(found[name] for name in family.default_links)
