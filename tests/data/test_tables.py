import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from batten.data import ROW, Factor, as_factor, missing, number_label, open_table
from batten.errors import BattenError

NAN = np.nan
CONTAINERS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "series": lambda frame: dict(frame.items()),
    "lists": lambda frame: frame.to_dict("list"),
}


def labels(factor):
    return [factor.levels[code] if code >= 0 else None for code in factor.codes]


def column(values):
    return open_table({"x": values}).columns(["x"])["x"]


@pytest.mark.parametrize("copies", [1, 50])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_columns(container, copies):
    frame = pd.DataFrame(
        {
            "x": [1.5, NAN, 3],
            "n": [1, 2, 3],
            "g": ["b", None, "B"],
            "ok": pd.array([True, None, False]),
            "when": pd.to_datetime(["1970-01-02 07:00", None, "1969-12-30 19:00"]).tz_localize(
                "America/New_York"
            ),
            "wait": pd.to_timedelta(["36h", None, "0h"]),
        }
    )
    table = open_table(CONTAINERS[container](pd.concat([frame] * copies, ignore_index=True)))
    found = {name: each[:3] for name, each in table.columns(table.names).items()}
    assert [table.kind(name) for name in table.names] == [
        "number",
        "number",
        "text",
        "logical",
        "instant",
        "number",
    ]
    for name, expected in {"x": frame.x, "n": frame.n, "when": [1.5, NAN, -1], "wait": [1.5, NAN, 0]}.items():
        assert_array_equal(found[name], expected)
        assert found[name].dtype == np.float64
        assert found[name].flags.carray
    assert (found["g"].levels, labels(found["g"])) == (("B", "b"), ["b", None, "B"])
    assert found["ok"].logical
    assert labels(found["ok"]) == ["TRUE", None, "FALSE"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([Decimal("0.1"), None], [0.1, NAN]),
        (pa.array([Decimal("0.3"), None]), [0.3, NAN]),
        ([datetime.date(1970, 1, 3), None], [2, NAN]),
        (pa.array([datetime.date(1970, 1, 3), None]), [2, NAN]),
        (np.array(["1970-02", "NaT"], dtype="M8[M]"), [31, NAN]),
        (pd.period_range("1970-02", periods=1, freq="M"), [31]),
        (np.ma.array([1, 2], mask=[False, True]), [1, NAN]),
        (np.array([[1], [2]], dtype=">f4"), [1, 2]),
        (pd.arrays.SparseArray([1, NAN]), [1, NAN]),
        (range(2), [0, 1]),
        ([None, pd.NA], [NAN, NAN]),
    ],
)
def test_other_spellings_of_numbers(values, expected):
    assert_array_equal(column(values), expected)


def test_a_time_is_the_same_number_in_every_unit():
    times = np.datetime64("2024-01-01") + np.arange(0, 10**7, 997).astype("m8[s]")
    assert_array_equal(column(times), column(times.astype("M8[ns]")))


def test_categories_keep_their_order_and_their_numbers():
    factor = column(pd.Categorical([2.5, 10, None], categories=[10, 2.5], ordered=True))
    assert (factor.levels, factor.ordered, factor.numbers.tolist()) == (("10", "2.5"), True, [10, 2.5])
    assert labels(factor) == ["2.5", "10", None]
    assert column(pl.Series(["a", "z"], dtype=pl.Enum(["z", "a"]))).levels == ("z", "a")
    assert column(pl.Series(["z", "a"], dtype=pl.Categorical)).levels == ("a", "z")
    pieces = pa.chunked_array([pa.array(each).dictionary_encode() for each in (["b", None], ["a", "b"])])
    assert labels(column(pieces)) == ["b", None, "a", "b"]


def test_numbers_among_words_are_labels():
    assert labels(column([1.0, "1", "n/a", None])) == ["1", "1", "n/a", None]


def test_a_single_value_stands_for_every_row():
    found = open_table({"x": [1, 2], "g": "a", "z": np.float32(3)}).columns(["g", "z"])
    assert (labels(found["g"]), found["z"].tolist()) == (["a", "a"], [3, 3])
    assert open_table({"x": 1}).rows == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "`x` has 2, `y` has 1"),
        ({"x": [1j]}, "`x` holds objects of type complex"),
        ({"x": [10**400]}, "308 digits"),
        ({"x": [10**400, None]}, "308 digits"),
        ({"x": np.array([1], "timedelta64[M]")}, r"timedelta64\[M\]"),
        ({"x": [[1], [2, 3]]}, "`x` holds lists of different lengths"),
        ({"x": [[1, 2], 3]}, "`x` holds containers"),
        ({"x": np.ones((2, 2, 2))}, r"shape \(2, 2, 2\)"),
        (pa.table({"x": [["a"]]}), "`x` holds lists of other things"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns named `x`"),
        ({"xx": [1]}, "Did you mean `xx`"),
        (np.ones((2, 2)), "ndarray"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(BattenError, match=message):
        open_table(data).source(["x"])


def test_polars_integers_of_128_bits():
    frame = pl.DataFrame({"x": pl.Series([2**70, None], dtype=pl.Int128)})
    assert_array_equal(open_table(frame).columns(["x"])["x"], [2.0**70, np.nan])


def test_series_in_a_dict_are_matched_by_index():
    y = pd.Series([3.0, 1.0, 2.0])
    assert open_table({"y": y, "x": y.sort_values()}).columns(["x"])["x"].tolist() == [3, 1, 2]
    with pytest.raises(BattenError, match=r"`x`.*lacks the data's label `2`.*to_numpy"):
        open_table({"y": y[1:], "x": y[:-1]}).columns(["x"])


def test_unused_columns_may_be_anything():
    frame = pd.DataFrame([[1, 2j, 3j]], columns=[0, "z", "z"])
    assert open_table(frame).columns(["0"])["0"].tolist() == [1]


def test_a_table_is_a_snapshot_and_pickles():
    frame, arrays = pd.DataFrame({"x": [1.0, 2]}), {"x": np.array([1.0, 2])}
    tables = [open_table(frame), open_table(arrays)]
    frame.loc[0, "x"] = arrays["x"][0] = 9
    frame.columns = ["renamed"]
    for table in tables + pickle.loads(pickle.dumps(tables)):
        assert table.columns(["x"])["x"].tolist() == [1, 2]
    assert open_table(frame).names == ("renamed",)


@pytest.mark.parametrize(
    "edit",
    [
        "frame.loc[0, 'a'] = 9",
        "frame.iat[1, 2] = 9",
        "frame.iloc[:, 2:] = 7",
        "frame.loc[0, 'text'] = 'new'",
        "frame['text'].array[0] = 'new'",
        "frame['a'] += 1",
        "frame[['a', '0']] = frame[['0', 'a']]",
        "frame.loc[2] = frame.loc[0]",
        "frame.replace(1.0, 5.0, inplace=True)",
        "frame.columns = frame.columns[::-1]",
        "del frame['1']",
    ],
)
def test_a_frame_is_seen_as_it_is_each_time(edit):
    def seen(table):
        return repr(table.columns(table.names[:4]))

    columns = {"text": ["u", "v"], "a": [1.0, 2]} | {str(j): [j + 3.0, j] for j in range(3)}
    frame = pd.concat([pd.Series(values, name=name) for name, values in columns.items()], axis=1)
    before, original = open_table(frame), frame.copy()
    exec(edit, {"frame": frame})
    assert seen(open_table(frame)) == seen(open_table(frame, snapshot=False))
    assert seen(before) == seen(open_table(original))


@pytest.mark.parametrize("rows", [0, 5, 200_001])
def test_chunks_cover_the_rows_in_order(rows):
    table = open_table({"x": np.arange(rows, dtype=np.int32)})
    chunks = table.source(["x"], {"w": np.arange(rows) * 1.0}).collect(lambda chunk: chunk)
    for name in ("x", "w", ROW):
        assert_array_equal(np.concatenate([chunk[name] for chunk in chunks]), np.arange(rows))
    assert np.ptp([len(chunk[ROW]) for chunk in chunks]) <= 1
    with pytest.raises(BattenError, match="`w` has"):
        table.source([], {"w": np.ones(rows + 1)})


def test_take_and_sample():
    table = open_table({"x": np.arange(100_000)})
    assert table.take(np.array([7, 7, 2])).columns(["x"])["x"].tolist() == [7, 7, 2]
    chunk, fraction = table.sample(["x"], 1000)
    assert fraction == 0.01
    assert_array_equal(chunk["x"] // 100, np.arange(1000))
    assert 0.4 < np.mean(chunk["x"] % 2) < 0.6
    assert table.sample(["x"], 10**6)[1] == 1


def test_recode_matches_by_label():
    factor = Factor(np.array([0, 1, -1, 2], dtype=np.int8), ("a", "b", "c"))
    assert factor.recode(("c", "a")).tolist() == [1, -2, -1, 0]


def test_numbers_are_labelled_as_in_r():
    values = [4.0, 2.5, 0.1 + 0.2, 1e-4, 0.00012, 1 / 3, -0.0, 1e20, -np.inf]
    expected = ["4", "2.5", "0.3", "1e-04", "0.00012", "0.333333333333333", "0", "1e+20", "-Inf"]
    assert [number_label(value) for value in values] == expected


@pytest.mark.parametrize("copies", [1, 200])
def test_as_factor(copies):
    factor = as_factor(np.tile([10.0, -2, 9], copies))
    assert (factor.levels, labels(factor[:3])) == (("-2", "9", "10"), ["10", "-2", "9"])
    factor = as_factor(np.tile([0.3, NAN, 0.1 + 0.2], copies))
    assert (labels(factor[:3]), factor.numbers.tolist()) == (["0.3", None, "0.3"], [0.3])


def test_missing():
    assert missing(np.array([np.inf, -np.inf])) is None
    assert missing(np.array([[1, NAN], [1, 2]])).tolist() == [True, False]
    assert missing(column(["a", None])).tolist() == [False, True]


def test_ids_too_long_for_a_float_are_not_merged():
    ids = np.array([2**60, 2**60 + 1])
    assert len(column(pd.Categorical(ids)).levels) == 2
    with pytest.raises(BattenError, match="last digits"):
        as_factor(column(ids))
