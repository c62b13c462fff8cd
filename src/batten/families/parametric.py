"""Families with parameters of their own, each either fixed by the user or estimated."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError
from batten.families.base import Family
from batten.families.working import ParameterWorking, Saturated


class Parameter(NamedTuple):
    """A parameter and its unconstrained form: log(value − floor), less log(ceiling − value) if it has one."""

    name: str
    initial: float
    allowed: tuple[float, float]
    """The open interval in which a user may fix it."""
    searched: tuple[float, float]
    """The closed interval in which it is estimated."""
    floor: float = 0.0
    ceiling: float | None = None

    def to_free(self, value: float) -> float:
        return math.log((value - self.floor) / (1.0 if self.ceiling is None else self.ceiling - value))

    def from_free(self, free: float) -> float:
        if self.ceiling is None:
            return self.floor + math.exp(free)
        return self.floor + (self.ceiling - self.floor) / (1 + math.exp(-free))


@dataclass(frozen=True)
class ParametricFamily(Family):
    """A subclass has a field for each parameter, and gives derivatives by the free forms of them all."""

    estimated: tuple[str, ...] = field(default=(), kw_only=True)
    """The parameters that were omitted. Their fields hold the current estimates."""

    def __post_init__(self) -> None:
        super().__post_init__()
        estimated = []
        for parameter in self._parameters():
            value, (low, high) = getattr(self, parameter.name), parameter.allowed
            if value is None or parameter.name in self.estimated:
                estimated.append(parameter.name)
            if value is None:
                value = parameter.initial
            if not (isinstance(value, Real) and low < float(value) < high):
                needed = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
                raise BattenError(
                    f"The {self.name} family's `{parameter.name}` must be a finite number {needed}, "
                    f"not {value!r}. Leave it out to have it estimated."
                )
            object.__setattr__(self, parameter.name, float(value))
        object.__setattr__(self, "estimated", tuple(estimated))

    def _parameters(self) -> tuple[Parameter, ...]:
        raise NotImplementedError

    def _first_guess(self, y: Array, mu: Array, weights: Array) -> dict[str, float]:
        raise NotImplementedError

    def _parameter_working(self, y: Array, eta: Array) -> ParameterWorking:
        raise NotImplementedError

    def _saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        raise NotImplementedError

    def _estimated(self) -> list[Parameter]:
        return [each for each in self._parameters() if each.name in self.estimated]

    def _kept(self) -> list[int]:
        return [i for i, each in enumerate(self._parameters()) if each.name in self.estimated]

    @property
    def parameters(self) -> dict[str, float]:
        return {each.name: getattr(self, each.name) for each in self._parameters()}

    def _fixed(self, name: str) -> float | None:
        """A parameter's value if the user gave it."""
        return None if name in self.estimated else getattr(self, name)

    @property
    def free(self) -> Array:
        return np.array([each.to_free(getattr(self, each.name)) for each in self._estimated()])

    @property
    def free_bounds(self) -> tuple[Array, Array]:
        low, high = (np.array([each.to_free(each.searched[i]) for each in self._estimated()]) for i in (0, 1))
        return low, high

    def with_free(self, values: Array) -> Self:
        pairs = zip(self._estimated(), values, strict=True)
        changes: dict[str, Any] = {each.name: each.from_free(value) for each, value in pairs}
        return replace(self, **changes)

    def started(self, y: Array, mu: Array, weights: Array) -> Self:
        if not (self.estimated and len(y)):
            return self
        with np.errstate(all="ignore"):
            guess = self._first_guess(y, mu, weights)
        changes: dict[str, Any] = {
            each.name: np.clip(guess[each.name], *each.searched)
            for each in self._estimated()
            if np.isfinite(guess.get(each.name, np.nan))
        }
        return replace(self, **changes)

    def fixed(self) -> Self:
        return replace(self, estimated=())

    def parameter_working(self, y: Array, eta: Array) -> ParameterWorking:
        if not self.estimated:
            return super().parameter_working(y, eta)
        rows, kept = self._parameter_working(y, eta), self._kept()
        if len(kept) == len(rows.score):
            return rows
        return ParameterWorking(
            rows.deviance[kept], rows.deviance2[np.ix_(kept, kept)], rows.score[kept], rows.observed[kept]
        )

    def saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        value, gradient, hessian = self._saturated(y, weights, frequencies, scale)
        kept = self._kept() + ([] if self.known_scale else [len(gradient) - 1])
        return Saturated(float(value), gradient[kept], hessian[kept][:, kept])
