"""What a local regression sums: the response, and the window around each target."""

from typing import NamedTuple

from batten.arrays import Array, Index


class Response(NamedTuple):
    """What is smoothed. `spread` is weights² × var(y), which for precision weights is the weights."""

    y: Array
    weights: Array
    spread: Array


class Windows(NamedTuple):
    """Rows within `reach` of a target have the weight T = (1 − (distance · scale)³)³.

    Polynomials are in z = (x − centre) · scale. The centre is the row `nearest` to the target,
    which keeps them well scaled when the target is far from the data.
    """

    targets: Array
    reach: Array
    scale: Array
    nearest: Index
