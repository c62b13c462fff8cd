"""What a local regression sums: the response over the window around each target."""

from typing import NamedTuple

from batten.arrays import Array, Index


class Response(NamedTuple):
    """What is smoothed. `spread` is weights² × var(y), which for precision weights is the weights."""

    y: Array
    weights: Array
    spread: Array


class Windows(NamedTuple):
    """Rows within `reach` of a target have the weight T = (1 − (distance · scale)³)³.

    `nearest` is the row that is nearest to the target.
    """

    targets: Array
    reach: Array
    scale: Array
    nearest: Index

    def take(self, which: slice | Index) -> "Windows":
        return Windows(self.targets[which], self.reach[which], self.scale[which], self.nearest[which])


class Sums(NamedTuple):
    """For each window and each monomial z of (x − centre) · scale: Σ wTz, Σ wTzy and Σ spread · T²z.

    The centre is a row in or near the window, which keeps z well scaled when the target is far from the data.
    """

    gram: Array
    moment: Array
    scatter: Array
    centre: Index
