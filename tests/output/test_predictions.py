import os
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import batten as bt

ROWS = pd.DataFrame(
    {
        "id": 2**60 + np.arange(6),
        "code": ["007", "010", "011", "012", "013", "014"],
        "x": [0.5, 1, 2, np.nan, 4, 5],
        "y": [1.0, 3, 2, 5, 4, 7],
    }
)
MODEL = bt.lm("y ~ x", ROWS)
READERS = {
    "csv": partial(pd.read_csv, dtype={"code": str}),
    "TSV": partial(pd.read_csv, dtype={"code": str}, sep="\t"),
    "xlsx": partial(pd.read_excel, engine="openpyxl", dtype={"code": str}),
    "parquet": pd.read_parquet,
}


@pytest.fixture
def sources(tmp_path):
    (tmp_path / "rows").mkdir()
    for number in range(2):
        ROWS[3 * number : 3 * number + 3].to_parquet(tmp_path / "rows" / f"{number}.parquet")
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    return {
        "pandas": ROWS,
        "dict": {name: column.to_numpy() for name, column in ROWS.items()},
        "polars": pl.from_pandas(ROWS),
        "arrow": pa.table(ROWS),
        "csv": tmp_path / "rows.csv",
        "folder": tmp_path / "rows",
        "glob": tmp_path / "rows" / "*.parquet",
        "lazy": pl.scan_parquet(tmp_path / "rows" / "*.parquet"),
    }


@pytest.mark.parametrize("suffix", READERS)
def test_kept_columns_are_written_unchanged_in_the_named_format(sources, tmp_path, suffix):
    for source in sources.values():
        path = MODEL.predict(source, to=tmp_path / f"out.{suffix}", keep=["id", "code", "x"])
        written = READERS[suffix](path)
        assert list(written) == ["id", "code", "x", "fit"]
        assert list(map(int, written.id)) == ROWS.id.tolist()
        assert written.code.tolist() == ROWS.code.tolist()
        assert_allclose(written[["x", "fit"]], np.column_stack([ROWS.x, MODEL.predict(ROWS)]))


def test_intervals_and_terms_keep_columns_too(tmp_path):
    bands = MODEL.predict_interval(to=tmp_path / "bands.csv", keep="id")
    assert list(pd.read_csv(bands)) == ["id", "fit", "se", "lower", "upper"]
    for _ in range(2):
        terms = MODEL.predict_terms(to=tmp_path / "terms.csv", keep="x")
    assert list(pd.read_csv(terms)) == ["x", "x_"]
    with pytest.raises(bt.BattenError, match="`to=`"):
        MODEL.predict(keep="id")
    with pytest.raises(bt.BattenError, match="no column `idd`"):
        MODEL.predict(to=bands, keep="idd")


def test_a_partition_can_be_kept(tmp_path):
    ROWS.to_parquet(tmp_path / "rows", partition_cols=["code"])
    written = pd.read_parquet(MODEL.predict(tmp_path / "rows", to=tmp_path / "out.parquet", keep="code"))
    assert written.code.tolist() == ROWS.code.tolist()


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    text = ["=1+1", "#N/A", "@SUM(1)", "-2+3", "007"]
    new = {"=name": text, "x": 1.0}
    sheet = openpyxl.load_workbook(MODEL.predict(new, to=tmp_path / "out.xlsx", keep="=name")).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(each, "s") for each in ["=name", *text]]
    written = pd.read_csv(MODEL.predict(new, to=tmp_path / "out.csv", keep="=name"), keep_default_na=False)
    assert written["'=name"].tolist() == ["'=1+1", "#N/A", "'@SUM(1)", "'-2+3", "007"]


@pytest.mark.parametrize(
    ("new", "cause"),
    [({"x": np.zeros(2**20), "a": 1}, "1,048,575 rows"), ({"x": 1, "a": "\x01"}, "control character")],
)
def test_what_excel_cannot_hold_is_refused(tmp_path, new, cause):
    with pytest.raises(bt.BattenError, match=cause):
        MODEL.predict(new, to=tmp_path / "out.xlsx", keep="a")
    assert not os.listdir(tmp_path)


def test_a_query_in_no_fixed_order_needs_kept_columns(tmp_path):
    rows, out = pl.from_pandas(ROWS).lazy().drop("code"), tmp_path / "out.parquet"
    for query in (rows.join(rows.select("id"), on="id"), rows.group_by("id").mean(), rows.unique()):
        with pytest.raises(bt.BattenError, match="keep="):
            MODEL.predict(query, to=out)
        written = pd.read_parquet(MODEL.predict(query, to=out, keep="id")).sort_values("id")
        assert_allclose(written.fit, MODEL.predict(ROWS))
    for query in (rows.group_by("id", maintain_order=True).mean(), rows.unique(maintain_order=True)):
        assert_allclose(pd.read_parquet(MODEL.predict(query, to=out)).fit, MODEL.predict(ROWS))
    assert pd.read_parquet(MODEL.predict(rows.head(0), to=out)).shape == (0, 1)


@pytest.mark.parametrize("name", ["folder", "glob", "lazy", "csv"])
def test_no_input_is_replaced(sources, tmp_path, name):
    (tmp_path / "link").symlink_to(tmp_path)
    targets = ["rows.csv"] if name == "csv" else ["rows/0.parquet", "rows/1.parquet"]
    for target in targets + ["rows/9.parquet"] * (name in ("folder", "glob")):
        for model, new in ((MODEL, sources[name]), (bt.lm("y ~ x", sources[name]), ROWS)):
            with pytest.raises(bt.BattenError, match="part of the data"):
                model.predict(new, to=tmp_path / "link" / target)


def test_a_result_that_is_being_read_is_not_replaced(tmp_path):
    out = MODEL.predict(to=tmp_path / "out.parquet", keep="x")
    for name in "abc":
        MODEL.predict(to=tmp_path / f"{name}.parquet", keep="x")
    for new in (out, pl.scan_parquet(out), pl.scan_parquet(tmp_path / "*.parquet")):
        with pytest.raises(bt.BattenError, match="part of the data"):
            MODEL.predict(new, to=out)


@pytest.mark.parametrize(("suffix", "method"), [("csv", "csv"), ("xlsx", "excel"), ("parquet", "parquet")])
def test_a_model_that_does_not_know_its_file_still_spares_it(tmp_path, suffix, method):
    getattr(ROWS, f"to_{method}")(train := tmp_path / f"train.{suffix}", index=False)
    with pytest.raises(bt.BattenError, match="holds data"):
        MODEL.predict(to=train)


def test_a_failure_part_of_the_way_leaves_the_earlier_result(sources, tmp_path):
    model, out = bt.lm("y ~ code", ROWS[:3]), MODEL.predict(to=tmp_path / "out.csv")
    before = sorted(os.listdir(tmp_path)), out.read_text()
    with pytest.raises(bt.BattenError, match="012"):
        model.predict(sources["folder"], to=out)
    assert (sorted(os.listdir(tmp_path)), out.read_text()) == before
