"""New responses from a fitted model, and draws of its predictions from their posterior."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from batten.arrays import Array, Mask
from batten.data import Columns, Factor
from batten.design.frame import Rows
from batten.design.joint import MeanDesign
from batten.design.values import column_of
from batten.errors import BattenError, listing
from batten.families import Distribution, Family
from batten.fitting.fit import Fit
from batten.fitting.forecasts import Forecast
from batten.fitting.predict import NewRows, Replay, as_own, new_source, open_new, replay_for, span_labels
from batten.fitting.residuals import by_row
from batten.inference.arguments import check_scale, seeds, whole_number
from batten.inference.diagnostics.serial_noise import SerialNoise, places
from batten.inference.distributions import Fitted, as_classes
from batten.inference.groups import NewGroups
from batten.inference.uncertainty import covariance

T = TypeVar("T")

MOST_VALUES = 250_000_000
"""Rows times draws, which then take 2 GB."""


def refuse_too_many(rows: int, draws: int) -> None:
    if rows * draws > MOST_VALUES:
        raise BattenError(
            f"{draws:,} draws of {rows:,} values are too many to hold: the limit is {MOST_VALUES:,} in all. "
            "Lower `n`, or use fewer rows."
        )


@np.errstate(all="ignore")
def simulate(fit: Fit, n: int, new: Any, weights: Any, offset: Any, seed: int | None) -> pd.DataFrame:
    """Draws from the family at the fitted means and scale. An unseen group gets new effects in each draw."""
    n, rng, family = whole_number(n, "n", 1), np.random.default_rng(seeds(seed)), fit.family
    if not fit.scale >= 0:
        raise BattenError("The model has no residual degrees of freedom to give its noise. Drop terms.")
    unseen: list[tuple[int, sparse.csr_array]] = []
    if new is None and offset is None:
        *predictors, prior = by_row(fit, partial(_eta_and_weights, fit)).T
        eta = np.array(predictors)
    else:
        # The means alone: it is the noise that follows a series' last residual.
        fitted = Fitted.of(fit)
        source = partial(_collect, fit, new, offset, fitted.names)
        eta = np.atleast_2d(np.concatenate(source(fitted.eta), axis=-1))
        prior = np.ones(eta.shape[1])
        groups = [(k, each) for k, view in enumerate(fit.predictor_views) for each in NewGroups.of(view)]
        unseen = [(k, _effects(source(partial(_labelled, each)))) for k, each in groups]
    prior = prior if weights is None else _weights(weights, len(prior))
    refuse_too_many(len(prior), n)
    unseen, draws = [(k, each) for k, each in unseen if each.nnz], np.full((n, len(prior)), np.nan)
    values, known = _valid_values(family, eta)
    noise = None if fit.serial is None else _serial_noise(fit, new, offset)
    for draw in draws:
        if unseen:
            moved = eta.copy()
            for k, each in unseen:
                moved[k] += each @ rng.standard_normal(each.shape[1])
            values, known = _valid_values(family, moved)
        if noise is None:
            draw[known] = family.sample(rng, values, prior[known], fit.noise_scale)
        else:
            shares = np.clip(ndtr(noise.draw(rng)[known]), 1e-16, 1 - 1e-16)
            draw[known] = family.quantile(shares, values, prior[known], fit.noise_scale)
    table = pd.DataFrame(draws.T, columns=[f"sim_{j + 1}" for j in range(n)], copy=False)
    return as_classes(fit, table)


def _valid_values(family: Family, eta: Array) -> tuple[Array, Mask]:
    """What the family's `sample` takes, from K × n linear predictors, and the rows that have it."""
    if isinstance(family, Distribution):
        known = np.asarray(np.isfinite(eta).all(axis=0))
        return family.values(eta[:, known]), known
    mu, (low, high) = family.link.inverse(eta[0]), family.mean_range
    known = np.isfinite(mu) & (mu >= low) & (mu <= high)
    return mu[known], known


def _serial_noise(fit: Fit, new: Any, offset: Any) -> SerialNoise:
    forecast = replay_for(fit, new)
    if not isinstance(forecast, Forecast):
        names = listing(each.label for each in fit.frame.order)
        raise BattenError(
            f"The model's residuals are correlated along {names}, so the new rows need that too."
        )
    rows = pd.concat(_collect(fit, new, offset, forecast.names, partial(places, forecast)))
    return SerialNoise.of(forecast, rows, fit.scale)


def _eta_and_weights(fit: Fit, rows: Rows) -> Array:
    return np.column_stack([fit.eta(rows).T, rows.prior()])


def _labelled(groups: NewGroups, columns: Columns) -> tuple[Array, pd.DataFrame]:
    """The rows' loadings, and what tells their groups apart in every chunk alike."""
    loadings = groups(columns)
    factors = [column_of(each.expr, columns) for each in groups.factors]
    labels = [each.labels() if isinstance(each, Factor) else each for each in factors]
    return loadings.values, pd.DataFrame(dict(enumerate([loadings.starts, *labels])))


def _effects(chunks: list[tuple[Array, pd.DataFrame]]) -> sparse.csr_array:
    """The matrix that turns independent standard normal variables into the rows' group effects."""
    values = np.nan_to_num(np.concatenate([each[0] for each in chunks]))
    labels = pd.concat([each[1] for each in chunks])
    rows, members = values.nonzero()
    group = labels.groupby(list(labels), sort=False, dropna=False).ngroup().to_numpy()
    used, places = np.unique(group[rows] * values.shape[1] + members, return_inverse=True)
    return sparse.csr_array((values[rows, members], (rows, places)), shape=(len(values), len(used)))


def _weights(given: Any, rows: int) -> Array:
    refusal = BattenError(f"`weights=` must be one positive number, or one for each of the {rows:,} rows.")
    try:
        values = np.broadcast_to(np.asarray(given, np.float64), rows)
    except (TypeError, ValueError):
        raise refusal from None
    if not ((values > 0) & (values < np.inf)).all():
        raise refusal
    return values


def _rows(fit: Fit, new: Any, offset: Any) -> list[NewRows]:
    replay = Replay(fit.design, fit.frame.offsets)
    return _collect(fit, new, offset, replay.names, replay)


def _collect(fit: Fit, new: Any, offset: Any, names: list[str], fn: Callable[[Columns], T]) -> list[T]:
    """`fn` of each chunk of the new rows."""
    data = open_new(fit, new, names, offset)
    source = new_source(fit, data, names)
    return source.collect(partial(as_own, fn) if data.own else fn)


@np.errstate(all="ignore")
def posterior(
    fit: Fit,
    new: Any,
    n: int,
    type: str,
    exclude: str | Iterable[str] | None,
    offset: Any,
    unconditional: bool,
    seed: int | None,
) -> Array:
    """A column of predictions for each draw of the coefficients from N(coef, covariance)."""
    check_scale(type)
    replay = replay_for(fit, new, exclude)
    n, chunks = whole_number(n, "n", 1), _collect(fit, new, offset, replay.names, replay)
    refuse_too_many(max(sum(each.matrix.rows for each in chunks), fit.design.size), n)
    if not fit.scale >= 0:
        raise BattenError("The model has no residual degrees of freedom to give its uncertainty. Drop terms.")
    rng = np.random.default_rng(seeds(seed))
    errors = covariance(fit, unconditional).draw(lambda rows: rng.standard_normal((n, rows)).T)
    if isinstance(fit.design, MeanDesign):
        # The mean is not linear in the coefficients, so each draw goes through the family.
        fitted = Fitted.of(fit.whole, span_labels(fit.design, exclude))
        draw = partial(_mean_draws, fitted, fit.design, errors)
        means = np.concatenate(_collect(fit, new, offset, fitted.names, draw))
        return fit.family.link.link(means.ravel()).reshape(means.shape) if type == "link" else means
    eta = np.concatenate(
        [each.eta(fit.solution.coef)[:, None] + each.matrix.matmul(errors) for each in chunks]
    )
    return eta if type == "link" else fit.family.link.inverse(eta.ravel()).reshape(eta.shape)


def _mean_draws(fitted: Fitted, design: MeanDesign, errors: Array, columns: Columns) -> Array:
    eta, matrices = fitted.rows(columns)
    moves = np.array([each.matmul(errors[own]) for each, own in zip(matrices, design.columns, strict=True)])
    means = fitted.mean((eta[:, :, None] + moves).reshape(len(eta), -1))
    return (means if design.position is None else means[design.position]).reshape(moves.shape[1:])
