"""Names for the array types used throughout, columns of the identity, and room on the heap for arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Index: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def unit_columns(size: int, columns: Index) -> Array:
    """These columns of the identity matrix of this size."""
    units = np.zeros((size, len(columns)))
    units[columns, np.arange(len(columns))] = 1.0
    return units


# Each pass makes and frees the same few megabytes of arrays. Until glibc's malloc has seen a larger block
# freed, it hands them back to the system and faults them in again, which can double a fit's time: see the
# dynamic mmap threshold in mallopt(3). This block is never touched, and so takes no memory.
np.empty(30 * 2**20, np.uint8)
