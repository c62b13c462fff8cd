"""Cox's (1972) proportional hazards model."""

import math
from dataclasses import dataclass
from typing import NoReturn

from batten.arrays import Array
from batten.errors import BattenError, unknown
from batten.families.base import Family
from batten.families.lifetimes import EVENT, Lifetimes
from batten.families.links import Log

TIES = ("efron", "breslow")


@dataclass(frozen=True)
class Cox(Family):
    """Cox's model: a row's hazard is exp(eta) times a baseline hazard that may have any shape.

    `ties` is the method for events at one time: `"efron"` or `"breslow"`.

    The partial likelihood is no sum over independent rows, so it is a likelihood of its own in the engine.
    """

    ties: str = "efron"
    """How events at one time share their risk set: `"efron"` or `"breslow"`."""

    name = "cox"
    default_link = "log"
    canonical_link = Log
    known_scale = True
    mean_range = (0.0, math.inf)
    censored = True
    has_baseline = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ties not in TIES:
            raise unknown("method for ties", self.ties, TIES)
        if not self.canonical:
            raise BattenError("Cox's model is of the log hazard, and takes no other link.")

    @property
    def has_likelihood(self) -> bool:
        return True

    def check_response(self, y: Array, weights: Array, label: str) -> None:
        lifetimes = Lifetimes.of(y)
        if (lifetimes.status > EVENT).any():
            raise BattenError(
                f"Cox's model takes right censoring only, and `{label}` has rows that are censored on the "
                'left or in an interval. Use family="weibull" or "lognormal".'
            )

    def response_warning(self, y: Array, weights: Array) -> str | None:
        lifetimes = Lifetimes.of(y)
        if lifetimes.start is None and (lifetimes.time < 0).any():
            return "Some survival times are negative. Cox's model uses only their order, but check the data."
        return None

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise BattenError(
            "This needs a mean or a distribution for each row's response, and Cox's model gives only hazards "
            'relative to a baseline. Use `predict_survival` or `residuals`, or fit family="weibull".'
        )

    start = variance = deviance = working = loglik = cdf = quantile = sample = _refuse
