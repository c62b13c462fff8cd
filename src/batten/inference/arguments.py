"""Checks of the arguments that several methods share."""

from collections.abc import Collection
from numbers import Integral

import numpy as np

from batten.errors import BattenError, unknown


def require_choice(what: str, choice: object, choices: Collection[str]) -> None:
    if not isinstance(choice, str) or choice not in choices:
        raise unknown(what, choice, choices)


def check_scale(type: str) -> None:
    require_choice("type", type, ("response", "link"))


def whole_number(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise BattenError(f"`{name}` must be a whole number of at least {least}, and is {value!r}.")
    return int(value)


def seeds(seed: int | None) -> np.random.SeedSequence:
    """The source of a method's random numbers. None takes fresh ones from the system."""
    return np.random.SeedSequence(None if seed is None else whole_number(seed, "seed", 0))
