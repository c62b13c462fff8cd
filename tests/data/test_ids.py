"""Numbers that name groups are matched by number where that is faster, and give what their labels give."""

import numpy as np
import pytest

from batten.data.columns import as_factor, id_codes
from batten.data.levels import LevelCounts

IDS = np.random.default_rng(0).integers(-300, 300, 2000) * 1e6


def test_codes_are_those_of_the_labels():
    levels = as_factor(IDS).levels[::-1]
    assert id_codes(IDS, levels) is not None
    assert as_factor(IDS).recode(levels).tolist() == [levels.index(str(int(each))) for each in IDS]


@pytest.mark.parametrize("levels", [("1", "3"), ("1", "02"), ("1", "2", "x"), ("1", "2", "9" * 400), ()])
def test_anything_else_is_left_to_the_labels(levels):
    assert id_codes(np.tile([1.0, 2.0], 200), levels) is None


def test_counts_add_up_over_chunks():
    first, second, third = (LevelCounts.of(as_factor(each), None) for each in np.array_split(IDS, 3))
    got, (numbers, counts) = (first + second + third).finish(), np.unique(IDS, return_counts=True)
    assert got.levels == tuple(str(int(each)) for each in numbers)
    assert got.counts.tolist() == counts.tolist()
