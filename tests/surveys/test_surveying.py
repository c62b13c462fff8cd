import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batten.data import Factor, Levels, as_factor, in_memory
from batten.surveys import stray_words, survey, surveying

PROBS = [0, 0.1, 0.5, 0.77, 1]


def surveyed(columns, frequencies, pieces, seed, *, streamed, **options):
    rows = np.array_split(np.random.default_rng(seed).permutation(len(frequencies)), pieces)
    source = in_memory(
        [({name: each[i] for name, each in columns.items()}, frequencies[i]) for i in [*rows, slice(0)]]
    )
    source.in_memory = not streamed
    return survey(source, columns, **options)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_tally_is_that_of_the_repeated_rows(streamed):
    rng = np.random.default_rng(1)
    x, frequencies = rng.normal(size=500).round(1), rng.integers(0, 4, 500)
    x[::50] = np.nan
    found = surveyed({"x": x}, frequencies * 1.0, 7, 0, streamed=streamed, counted=["x"])
    repeated, column = np.repeat(x, frequencies), found.columns["x"]
    assert (found.rows, found.total) == (np.count_nonzero(frequencies), len(repeated))
    repeated = repeated[~np.isnan(repeated)]
    assert_array_equal(column.values, np.unique(repeated))
    assert_allclose(
        [column.total, column.mean(), column.sd()], [len(repeated), repeated.mean(), repeated.std(ddof=1)]
    )
    assert_allclose(column.quantile(PROBS), np.quantile(repeated, PROBS))


def test_thinning_does_not_depend_on_the_split_or_order(monkeypatch):
    monkeypatch.setattr(surveying, "MOST_VALUES", 2000)
    monkeypatch.setattr(surveying, "MOST_POINTS", 300)
    rng = np.random.default_rng(2)
    x, z = 1e9 + rng.lognormal(size=150_000), rng.integers(0, 9, 150_000) * 1.0
    options = {"counted": ["x", "z"], "points": [("x", "z")]}
    first, *others = (
        surveyed({"x": x, "z": z}, np.ones(len(x)), pieces, pieces, streamed=streamed, **options)
        for pieces, streamed in [(1, False), (3, True), (200, True)]
    )
    for other in others:
        for name in "xz":
            assert_array_equal(other.columns[name].values, first.columns[name].values)
            assert_array_equal(other.columns[name].counts, first.columns[name].counts)
        assert_array_equal(other.points["x", "z"].values, first.points["x", "z"].values)
    column, points = other.columns["x"], other.points["x", "z"]
    assert (column.thinned, points.thinned, other.columns["z"].thinned) == (True, True, False)
    assert (column.values[0], column.values[-1], column.total) == (x.min(), x.max(), len(x))
    assert np.isin(column.values, x).all()
    assert_allclose([column.mean(), column.sd()], [x.mean(), x.std(ddof=1)], rtol=1e-7)
    assert_allclose(column.quantile(PROBS) - 1e9, np.quantile(x, PROBS) - 1e9, atol=0.01)
    assert (points.low.tolist(), points.high.tolist(), len(points.values)) == (
        [x.min(), 0],
        [x.max(), 8],
        300,
    )


def test_points_are_the_distinct_rows():
    grid = np.random.default_rng(3).integers(-5, 5, (3000, 2)) * 1.0
    found = surveyed(
        dict(zip("ab", grid.T, strict=True)), np.ones(3000), 4, 0, streamed=True, points=[("a", "b")]
    )
    assert_array_equal(found.points["a", "b"].values, np.unique(grid, axis=0))


def levels_of(*factors):
    return survey(in_memory([({"g": each}, None) for each in factors]), ["g"]).columns["g"]


def each_once(*levels):
    return Factor(np.arange(len(levels)), levels)


@pytest.mark.parametrize("step", [1, -1])
def test_levels_of_different_chunks_find_their_common_order(step):
    text = levels_of(*[each_once("b", "c"), each_once(), each_once("a", "c")][::step])
    assert (text.levels, text.counts.tolist()) == (("a", "b", "c"), [1, 1, 2])
    numbers = levels_of(*[as_factor(np.array([10.0, 2])), as_factor(np.array([9.0]))][::step])
    assert (numbers.levels, numbers.numbers.tolist()) == (("2", "9", "10"), [2, 9, 10])
    own = levels_of(*[each_once("low", "mid"), each_once("mid", "high"), each_once("high")][::step])
    assert own.levels == ("low", "mid", "high")
    own = levels_of(*[each_once("none", "some"), each_once("some", "all"), each_once("all", "extra")][::step])
    assert own.levels == ("none", "some", "all", "extra")
    own = levels_of(
        *[each_once("y", "z"), each_once("z", "a"), each_once("b", "y"), each_once("x", "b")][::step]
    )
    assert own.levels == ("x", "b", "y", "z", "a")
    own = levels_of(*[each_once("c", "a"), each_once("a", "b")][::step])
    assert own.levels == ("c", "a", "b")


def test_unused_levels_are_dropped():
    assert levels_of(Factor(np.array([2, -1, 0]), ("z", "y", "x"))).levels == ("z", "x")


@pytest.mark.parametrize(("numbers", "words", "stray"), [(21, 2, True), (20, 2, False), (30, 30, False)])
def test_stray_words(numbers, words, stray):
    labels = tuple(f"{i}.5" for i in range(numbers)) + tuple(f"<{i}" for i in range(words))
    assert stray_words(Levels(labels, np.arange(len(labels)) + 1.0)) == (("<1", "<0") if stray else ())


@pytest.mark.parametrize("copies", [1, 4])
def test_an_uncounted_column_is_thinned_by_the_same_rule(monkeypatch, copies):
    monkeypatch.setattr(surveying, "MOST_VALUES", 2000)
    x = np.tile(np.append(np.random.default_rng(4).normal(size=30_000), np.nan), copies)
    whole, streamed = (
        surveyed({"x": x}, np.ones(len(x)), 99, 0, streamed=each).columns["x"] for each in (False, True)
    )
    assert whole.thinned
    assert_array_equal(whole.values, streamed.values)
