"""The arrays of a model file are those that NumPy itself writes and reads."""

import io

import numpy as np
import pytest

from batten.storage.npy import read_array, write_array

GRID = np.arange(24.0).reshape(2, 3, 4)
ARRAYS = [
    GRID, GRID.T, GRID.T[::2], GRID.transpose(1, 0, 2), GRID[0, :, 1], GRID[:0], GRID > 5, np.array(2.5),
    GRID.astype(">i4"), np.broadcast_to(1.0, 5),
]  # fmt: skip


@pytest.mark.parametrize("array", ARRAYS)
def test_the_bytes_are_numpys(array):
    write_array(ours := io.BytesIO(), array)
    np.save(theirs := io.BytesIO(), array.copy(order="K"))
    assert ours.getvalue() == theirs.getvalue()
    read, expected = read_array(ours.getvalue()), np.load(io.BytesIO(theirs.getvalue()))
    np.testing.assert_array_equal(read, array)
    assert (read.shape, read.flags.fnc) == (expected.shape, expected.flags.fnc)
    assert read.flags.writeable
    assert read.dtype.isnative


def test_a_header_that_disagrees_with_the_length():
    np.save(file := io.BytesIO(), GRID)
    with pytest.raises(ValueError, match="wrong length"):
        read_array(file.getvalue()[:-8])
