"""A smoothing spline without its rows, which is what a model file holds."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NoReturn

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError
from batten.smoothers.base import SmootherSummary
from batten.smoothers.spline.model import SmoothingSpline


@dataclass(frozen=True, eq=False, repr=False)
class BareSpline(SmoothingSpline):
    """Its `sample` has only the two ends of x, with no y."""

    _rows: int = field(kw_only=True)
    _scale: float = field(kw_only=True)
    _summary: SmootherSummary = field(kw_only=True)

    @property
    def nobs(self) -> int:
        return self._rows

    @property
    def scale(self) -> float:
        return self._scale

    @property
    def fitted(self) -> Array:
        _no_rows()

    def residuals(self) -> Array:
        _no_rows()

    def summary(self) -> SmootherSummary:
        return self._summary

    def _points(self, new: Any) -> Array:
        return _no_rows() if new is None else super()._points(new)


def without_rows(spline: SmoothingSpline) -> BareSpline:
    x = spline.sample.x
    ends = replace(
        spline.sample, x=np.array([x.min(axis=0), x.max(axis=0)]), y=np.full(2, np.nan), weights=np.ones(2),
        used=np.ones(2, bool), idle=np.zeros(0, int), idle_values=np.zeros((0, 2)),
    )  # fmt: skip
    kept = {each.name: getattr(spline, each.name) for each in fields(SmoothingSpline)}
    kept |= {"sample": ends, "_values": np.full(2, np.nan)}
    return BareSpline(**kept, _rows=spline.nobs, _scale=spline.scale, _summary=spline.summary())


def _no_rows() -> NoReturn:
    raise BattenError("This needs the training rows, and a saved spline has none. Fit it again.")
