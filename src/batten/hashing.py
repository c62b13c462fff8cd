"""A hash of 64 bits, by which rows and values are drawn alike however the data is split."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Keys: TypeAlias = NDArray[np.uint64]

_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9)
INVERSES = tuple(pow(each, -1, 2**64) for each in reversed(_MULTIPLIERS))


def scramble(bits: Keys, multipliers: tuple[int, ...] = _MULTIPLIERS) -> Keys:
    """A one-to-one hash. Each step can be undone: x ^ (x >> 32) by itself, a product by its inverse."""
    keys = bits ^ (bits >> np.uint64(32))
    for multiplier in multipliers:
        keys *= np.uint64(multiplier)
        keys ^= keys >> np.uint64(32)
    return keys
