"""Wald tests that linear combinations of the coefficients have given values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from batten.arrays import Array
from batten.errors import BattenError, listing, unknown
from batten.fitting.fit import Fit
from batten.inference.coefficients import scale_df
from batten.inference.effects.bands import Band, Linear, wald_columns
from batten.inference.estimates.robust import Robust, robust_errors
from batten.inference.mixed.satterthwaite import satterthwaite
from batten.inference.printing import number
from batten.inference.uncertainty import covariance

MOST_COMBINATIONS = 2000
REDUNDANT = 1e-10
"""An eigenvalue of the combinations' correlations below this marks one that follows from the others."""
_FORMS = (
    "`matrix` must be a matrix with a column for each coefficient, a dict or a frame of multiples by "
    "coefficient, or a list of such dicts or of names."
)


def linear_test(fit: Fit, matrix: Any, value: Any, level: float, robust: Robust) -> pd.DataFrame:
    """W = (Lβ − c)'(LVL')⁻(Lβ − c) is chi-squared on the rank of L; with an estimated scale, W/rank is F."""
    design, multiples = fit.design, _multiples(fit, matrix)
    try:
        wanted = np.broadcast_to(np.asarray(value, np.float64), len(multiples))
    except (TypeError, ValueError):
        wanted = np.array([np.nan])
    if not np.isfinite(wanted).all():
        raise BattenError(f"`value` must be a number, or one for each of the {len(multiples)} combinations.")
    reported = np.zeros((len(multiples), design.size))
    reported[:, design.order] = multiples
    rows = np.array([design.whitened_row(each) for each in reported])
    errors, gaps = robust_errors(fit, robust), rows @ fit.solution.coef - wanted
    each = wald_columns(fit, Linear(gaps, rows), len(rows), Band(level), errors)
    wald, rank = _wald(gaps, rows @ (errors.covariance if errors else covariance(fit)).dot(rows.T), wanted)
    left = errors.df if errors else scale_df(fit)
    if errors is None and (mixed := satterthwaite(fit)) is not None:
        left = mixed.joint_df(rows[:, mixed.columns]) if np.isfinite(each["df"]).all() else np.inf
    table = pd.DataFrame(
        {
            "estimate": each["fit"] + wanted,
            "std_error": each["se"],
            "lower": each["lower"] + wanted,
            "upper": each["upper"] + wanted,
            "df": 1.0,
            "resid_df": each["df"],
            "statistic": each["statistic"] ** 2,
            "p_value": each["p_value"],
        },
        _labels(design.names, matrix, multiples),
    )
    if len(rows) == 1:
        return table
    statistic = wald if fit.family.known_scale else wald / rank
    p_value = special.chdtrc(rank, wald) if left == np.inf else special.fdtrc(rank, left, wald / rank)
    joint = {"df": rank, "resid_df": left, "statistic": statistic, "p_value": p_value}
    return pd.concat([table, pd.DataFrame(joint, ["joint"], dtype=float)])


def _wald(gaps: Array, block: Array, wanted: Array) -> tuple[float, int]:
    """The statistic and its df. Scaling first makes the rank the same in any units."""
    if not (block.diagonal() > 0).all():
        raise BattenError("A combination has no standard error, so it cannot be tested.")
    sizes = np.sqrt(block.diagonal())
    values, vectors = np.linalg.eigh(block / np.outer(sizes, sizes))
    kept, z = values > REDUNDANT, (gaps / sizes) @ vectors
    if (np.abs(z[~kept]) > 1e-4 * (1 + np.abs(z).max())).any():
        cause = "The values contradict one another" if wanted.any() else "The covariance is singular"
        raise BattenError(f"{cause} for these combinations, so there is no joint test. Leave some out.")
    return float((z[kept] ** 2 / values[kept]).sum()), int(kept.sum())


def _multiples(fit: Fit, matrix: Any) -> Array:
    """A row for each combination, and a column for each coefficient in the order of `coef`."""
    names = fit.design.names
    named = [matrix] if isinstance(matrix, str | Mapping | pd.Series) else matrix
    if isinstance(named, list | tuple | pd.Index) and all(
        isinstance(each, str | Mapping | pd.Series) for each in named
    ):
        rows = [{each: 1.0} if isinstance(each, str) else dict(each) for each in named]
        keys = list(dict.fromkeys(key for row in rows for key in row))
        matrix = pd.DataFrame([[row.get(key, 0.0) for key in keys] for row in rows], columns=keys)
    try:
        given = np.atleast_2d(np.asarray(matrix, np.float64))
    except (TypeError, ValueError):
        raise BattenError(_FORMS) from None
    if len(given) > MOST_COMBINATIONS:
        raise BattenError(f"That is {len(given):,} combinations, and the limit is {MOST_COMBINATIONS:,}.")
    multiples = given
    if isinstance(matrix, pd.DataFrame):
        places, multiples = {name: j for j, name in enumerate(names)}, np.zeros((len(given), len(names)))
        for key, column in zip(matrix.columns, given.T, strict=True):
            if key not in places:
                raise unknown("coefficient", key, names)
            multiples[:, places[key]] += column
    if multiples.ndim != 2 or multiples.shape[1] != len(names) or not len(multiples):
        raise BattenError(
            f"{_FORMS} The model has {len(names):,} coefficients, and the shape is {given.shape}."
        )
    if not np.isfinite(multiples).all() or not multiples.any(axis=1).all():
        raise BattenError("Each combination needs finite multiples that are not all zero.")
    if (lost := multiples.any(axis=0) & fit.solution.aliased[fit.design.order]).any():
        raise BattenError(f"{listing(np.array(names)[lost])} is aliased, and has no estimate to test.")
    return multiples


def _labels(names: list[str], matrix: Any, multiples: Array) -> list[Any]:
    """A frame's own labels, or else each combination written out, as in `a - 2 b`."""
    if isinstance(matrix, pd.DataFrame) and not isinstance(matrix.index, pd.RangeIndex):
        return list(matrix.index)

    def part(multiple: float, name: str) -> str:
        return (
            f"{'+' if multiple > 0 else '-'} {f'{number(abs(multiple))} ' * bool(abs(multiple) != 1)}{name}"
        )

    return [
        " ".join(part(row[j], names[j]) for j in np.flatnonzero(row)).removeprefix("+ ") for row in multiples
    ]
