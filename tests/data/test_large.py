import os
import pickle
import signal
import time
from contextlib import ExitStack, suppress
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from batten.data import ROW, open_table
from batten.errors import BattenError
from batten.surveys import survey, surveying
from batten.surveys.sketches import Smallest

OPENERS = {
    "folder": lambda folder: folder,
    "glob": lambda folder: f"{folder}/part-*.parquet",
    "polars": lambda folder: pl.scan_parquet(sorted(folder.glob("*.parquet"))),
    "dask": dd.read_parquet,
}


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(0), 160_000
    frame = pd.DataFrame(
        {"x": np.sort(rng.random(rows)), "n": rng.integers(0, 9, rows), "ok": rng.random(rows) < 0.3}
    )
    frame["g"] = np.where(frame.x > 0.999, "a", rng.choice(["c", "b"], rows))
    frame["size"] = pd.Categorical(
        rng.choice(["small", "large"], rows), ["small", "unused", "large"], ordered=True
    )
    frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.n, unit="h")
    frame.loc[::1000, ["x", "g"]] = None
    return frame


@pytest.fixture
def folder(frame, tmp_path):
    folder = tmp_path / "rows"
    folder.mkdir()
    for number, rows in enumerate([slice(0), slice(150_000), slice(0), slice(150_000, None)]):
        # Under pandas 2 an empty column of objects would be written with no type.
        frame[rows].astype({"g": "string"}).to_parquet(folder / f"part-{number}.parquet", index=False)
    (folder / "_SUCCESS").touch()
    return folder


def surveyed(table):
    return survey(table.source(table.names).map(lambda chunk: (chunk, None)), table.names, counted=["x", "n"])


def assert_same_survey(found, expected):
    assert found.rows == expected.rows
    for name, column in expected.columns.items():
        for field in ("values", "counts", "levels"):
            assert_array_equal(getattr(found.columns[name], field, None), getattr(column, field, None))


def total(table, names=("n",)):
    return table.source(names).sum(lambda chunk: chunk["n"].sum())


@pytest.mark.parametrize("opener", OPENERS)
def test_every_source_agrees_with_memory(frame, folder, opener):
    table, expected = open_table(OPENERS[opener](folder)), surveyed(open_table(frame))
    assert (table.names, table.rows, table.in_memory) == (tuple(frame), None, False)
    assert [table.kind(name) for name in ("x", "ok", "g", "when")] == ["number", "logical", "text", "date"]
    if opener == "polars":  # which reads pandas' categories as a Categorical, with no order
        del expected.columns["size"]
    assert_same_survey(surveyed(table), expected)
    assert pickle.loads(pickle.dumps(table)).source([]).sum(lambda chunk: len(chunk[ROW])) == len(frame)


@pytest.mark.parametrize("opener", OPENERS)
def test_a_sample_is_spread_and_repeatable(frame, folder, opener):
    fresh, used = (open_table(OPENERS[opener](folder)) for _ in range(2))
    surveyed(used)
    (chunk, fraction), (again, _) = (table.sample(["x", "g"], 20_000) for table in (fresh, used))
    assert_array_equal(chunk["x"], again["x"])
    assert fraction == len(chunk["x"]) / len(frame) == pytest.approx(0.125, rel=0.03)
    assert_allclose(np.nanquantile(chunk["x"], [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.015)
    assert_array_equal(chunk["g"].recode(("a",)) == 0, chunk["x"] > 0.999)
    assert used.passes == (2 if opener == "dask" else 1)


@pytest.mark.parametrize("opener", OPENERS)
def test_changed_data_is_noticed(frame, folder, opener):
    table = open_table(OPENERS[opener](folder))
    total(table, ["n", "x"])
    frame[150_000:].assign(n=lambda rows: rows.n.to_numpy()[::-1]).to_parquet(
        folder / "part-3.parquet", index=False
    )
    with pytest.raises(BattenError, match="part-3.*changed" if opener in ("folder", "glob") else "changed"):
        total(table, ["n", "x"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_last_digits_may_change(frame, tmp_path, dtype):
    values = frame.x.to_numpy(dtype)
    pd.DataFrame({"x": values, "n": frame.n}).to_parquet(tmp_path / "rows.parquet")
    table = open_table(tmp_path / "rows.parquet")
    total(table, ["n", "x"])
    pd.DataFrame({"x": np.nextafter(values, dtype(2)), "n": frame.n})[::-1].to_parquet(
        tmp_path / "rows.parquet"
    )
    total(table, ["n", "x"])
    assert table.passes == 2


def test_a_polars_that_hides_read_errors_is_refused(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.37.1")
    with pytest.raises(BattenError, match=r"Upgrade to Polars 1\.38"):
        open_table(pl.LazyFrame({"x": [1]}))


def test_a_changed_row_count_is_noticed(frame, folder):
    table = open_table(folder)
    frame[:5].to_parquet(folder / "part-3.parquet")
    with pytest.raises(BattenError, match=r"part-3.*changed"):
        total(table)


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("fault", ["cut", "pages", "columns", "type"])
def test_a_bad_file_is_named(frame, folder, fault, opener):
    path = folder / "part-3.parquet"
    content = path.read_bytes()
    if fault in ("cut", "pages"):
        path.write_bytes(content[:999] if fault == "cut" else content[:4] + b"\xff" * 999 + content[1003:])
    else:
        (frame[:9].drop(columns="n") if fault == "columns" else frame[:9].assign(n="text")).to_parquet(path)
    with pytest.raises(BattenError, match="part-3" if opener in ("folder", "glob") else None):
        total(open_table(OPENERS[opener](folder)), ["x", "n"])


def test_hive_partitions_are_columns(frame, tmp_path):
    rows = frame[::7].assign(g=lambda rows: rows.g.replace("a", "a/b c"))[["x", "n", "g"]]
    rows.to_parquet(tmp_path / "hive [1]", partition_cols=["n", "g"], index=False)
    assert_same_survey(surveyed(open_table(tmp_path / "hive [1]")), surveyed(open_table(rows)))
    assert open_table(f"{tmp_path}/hive [1]/n=*/**/*.parquet").names == ("x", "n", "g")


def test_a_file_whose_column_is_all_missing_is_ordinary(tmp_path):
    for number, values in enumerate([[None] * 9, [np.nan] * 9, ["a", "b", "a"]]):
        pd.DataFrame({"g": values, "x": 1.0, "n": 1}).to_parquet(tmp_path / f"{number}.parquet")
    assert surveyed(open_table(tmp_path)).columns["g"].counts.tolist() == [2, 1]


@pytest.mark.parametrize("opener", ["polars", "dask"])
def test_no_rows_give_an_empty_chunk(folder, opener):
    data = OPENERS[opener](folder)
    table = open_table(data.filter(pl.col("n") < 0) if opener == "polars" else data[data.n < 0])
    assert (surveyed(table).rows, len(table.sample(["g"], 9)[0]["g"])) == (0, 0)


def test_rows_are_never_collected(folder):
    table = open_table(folder)
    for attempt in (
        partial(table.columns, ["x"]),
        partial(table.take, np.arange(3)),
        partial(table.source(["x"]).collect, len),
        partial(table.source, ["x"], {"weights": np.ones(3)}),
        partial(table.map_rows, ["x"], dict, ["x"]),
    ):
        with pytest.raises(BattenError, match="read in pieces"):
            attempt()


def two_workers():
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def test_a_cluster_of_processes(frame, tmp_path):
    rows = frame[["x", "n", "g"]]
    with two_workers() as cluster, Client(cluster):
        table = open_table(dd.from_pandas(rows, npartitions=11).astype({"g": "category"}))
        assert_same_survey(surveyed(table), surveyed(open_table(rows)))
        workers = table.source(["x"]).sum(lambda chunk: {os.getpid(): 1})
        assert os.getpid() not in workers
        lazy = table.map_rows(["x"], lambda chunk: {"fit": 2 * chunk["x"]}, ["fit"])
        assert isinstance(lazy, dd.DataFrame)
        pd.testing.assert_series_equal(lazy.compute().fit, 2 * rows.x, check_names=False)

        def die_once(chunk):
            with suppress(FileExistsError):
                (tmp_path / "died").touch(exist_ok=False)
                os._exit(1)
            return chunk["n"].sum()

        assert table.source(["n"]).sum(die_once) == rows.n.sum()
        assert (tmp_path / "died").exists()


@pytest.mark.parametrize(("column", "passes"), [("distinct", 1), ("few", 1), ("repeated", 2)])
def test_partitions_send_only_the_keys_that_can_be_kept(monkeypatch, column, passes):
    monkeypatch.setattr(surveying, "MOST_VALUES", 1000)
    x = np.random.default_rng(0).random(40_000)
    rows = pd.DataFrame({"distinct": x, "few": x.round(2), "repeated": np.tile(x[:2000], 20)})
    table, sizes, add = open_table(dd.from_pandas(rows, npartitions=20)), [], Smallest.__add__
    monkeypatch.setattr(Smallest, "__add__", lambda a, b: sizes.append(b.size) or add(a, b))
    found, expected = (
        survey(each.source([column]).map(lambda chunk: (chunk, None)), [column])
        for each in (table, open_table(rows))
    )
    assert_same_survey(found, expected)
    assert table.passes == passes
    assert np.median(sizes[:19]) < 250


@pytest.mark.parametrize("distributed", [False, True])
def test_ctrl_c_stops_a_dask_pass_and_the_next_one_works(frame, tmp_path, distributed):
    table, caller = open_table(dd.from_pandas(frame[["n"]], npartitions=200)), os.getpid()

    def slow(chunk):
        (tmp_path / str(chunk[ROW][0])).touch()
        with suppress(FileExistsError):
            (tmp_path / "interrupted").touch(exist_ok=False)
            os.kill(caller, signal.SIGINT)
        time.sleep(0.1)

    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        if distributed:
            stack.enter_context(Client(stack.enter_context(two_workers())))
        with pytest.raises(KeyboardInterrupt):
            table.source(["n"]).sum(slow)
        assert total(table) == frame.n.sum()
    assert len(os.listdir(tmp_path)) < 100
