import numpy as np
import pandas as pd
import pytest

from batten.data import Factor, open_table
from batten.data.files.opening import open_file, open_with_cells
from batten.errors import BattenError

CLEAN = pd.DataFrame(
    {
        "when": pd.to_datetime(["2024-01-15", "2024-02-03", None, "2024-04-04"]),
        "site": ["North", "a, b; c", None, "None"],
        "dose": [1.5, np.nan, -0.25, 1234.5],
        "ok": [True, False, True, True],
    }
)
TEXT = CLEAN.to_csv(index=False)
SPELLINGS = {
    "clean": TEXT,
    "bom": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "decimal commas": "sep=;\n" + CLEAN.to_csv(index=False, sep=";", decimal=","),
    "thousands": TEXT.replace("1234.5", '"1,234.5"').replace("-0.25", "−0.25"),
    "na": CLEAN.to_csv(index=False, na_rep="NA"),
    "empty rows": TEXT.replace("True\n", "True\n\n,,,\n  \n"),
    "title": "Trial of dose, by site\nResponse,dose\n,,,\n" + TEXT,
    "write.csv": CLEAN.to_csv(),
    "write.table": CLEAN.to_csv(index_label=False, sep="\t"),
    "trailing separator": TEXT.replace("\n", ",\n").replace("ok,", "ok"),
    "spaces": CLEAN.to_csv(index=False, sep="\t").replace("\t", " \t "),
    **{
        spelling: CLEAN.to_csv(index=False, date_format=spelling)
        for spelling in [
            *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y"),
            *("%m/%d/%Y %I:%M %p", "%Y-%m-%dT01:00:00+01:00", "%Y-%m-%d %H:%M:%S UTC"),
        ]
    },
}


def frame_of(table, names):
    """Numbers and dates as numbers, and factors as their labels."""
    return pd.DataFrame(
        {
            name: np.array([*each.levels, None])[each.codes] if isinstance(each, Factor) else each
            for name, each in table.columns(names).items()
        }
    )


def read_file(path, needed=()):
    table = open_file(path, needed)
    return frame_of(table, table.names)


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame, frame_of(open_table(CLEAN), list(CLEAN)))


@pytest.fixture
def save(tmp_path):
    def save(content, name="it's [a] file*.CSV"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("needed", [[], ["dose"], list(CLEAN)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_reads_as_the_clean_one(save, spelling, needed):
    assert_clean(read_file(save(SPELLINGS[spelling]), needed))


def test_needed_names_settle_letter_case(save):
    assert list(read_file(save("DOSE ,Y,y\n1,2,3\n"), ["dose", "y"])) == ["dose", "Y", "y"]


def test_excel_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="notes")
        CLEAN.to_excel(book, sheet_name="data", startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "A title"
    CLEAN.to_parquet(tmp_path / "rows")
    for name in ("book.xlsx", "rows"):
        assert_clean(frame_of(open_with_cells(tmp_path / name, ["dose"], [])[0], list(CLEAN)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1,234;0,5\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ("x;y\n1.234;0.5\n", 1.234),
        ("x;y\n1\u00a0234,5;1\n", 1234.5),
        ('x,y\n"1,234",0.5\n', 1234),
        ("x,y\n1.234,1\n", 1.234),
        ("x\n1,5\n2,5\n", 1.5),
        ("x,y\n(2),1\n#DIV/0!,1\n", -2),
    ],
)
def test_the_rest_of_the_file_settles_the_decimal_mark(save, text, expected):
    assert read_file(save(text), ["x"]).x[0] == expected


def test_a_late_row_decides_as_an_early_one_would(save):
    assert read_file(save("x;y\n" + "1;2\n" * 5000 + "0,5;a\n")).iloc[-1].tolist() == [0.5, "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n01/02/2024,1\n03/02/2024,2\n", "`01/02/2024` is ambiguous"),
        ("x,y\n24-01-15,1\n", "may be the year"),
        ('x,y\n"1,234",1\n', "`1,234` is ambiguous"),
        ("x;y\n1.234;1\n", "`1.234` is ambiguous"),
        ("x;y\n1.5;1\n2,5;1\n", "one decimal mark"),
        ("x\n" + "".join(f"2023-02-{day}\n" for day in range(20, 30)), "`2023-02-29` is not"),
        ("x,y\n1,2\n3,4\n5,6,7\n1,2\n", "this row has 3"),
        ('x,y\n1,a\n2,"b\n3,c\n', "never closed"),
        ("g,x\na,1\nb,2\nTotal,3\n", "totals"),
        ("x,y\nkg,cm\n1,2\n3,4\n", "units"),
        ("x,y\né,1\n".encode("latin-1"), "not UTF-8"),
        (b"x,y\n" + b"a,1\n" * 9999 + b"\xe9,1\n", "not UTF-8"),
        ("", "empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_named(save, content, message):
    with pytest.raises(BattenError, match=message):
        read_file(save(content), ["x"])


def test_an_ambiguous_column_matters_only_if_it_is_used(save):
    path = save("when,y\n01/02/2024,1\n")
    assert open_table(path).columns(["y"])["y"][0] == 1
    with pytest.raises(BattenError, match="ambiguous"):
        open_table(path).kind("when")


def test_a_models_kinds_find_the_header_and_keep_labels(save):
    table = open_table(save("G,x,z\n01,01,1.10\n1,1,1.1\n"), kinds={"g": "text", "x": "number", "z": "text"})
    assert frame_of(table, "gxz").to_dict("list") == {"g": ["01", "1"], "x": [1, 1], "z": ["1.10", "1.1"]}


def test_bad_paths(save, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "absent.csv"),
        (f"file://{save(TEXT)}", "URL"),
        (save("x", "book.xlsx"), "Excel workbook"),
        (save("x", "rows.parquet"), "as Parquet"),
    ]:
        with pytest.raises(BattenError, match=message):
            open_table(path)


def test_only_text_cells_of_a_workbook_can_be_ambiguous(tmp_path):
    pd.DataFrame({"x": [1.234], "y": ["1.234"]}).to_excel(tmp_path / "book.xlsx")
    assert open_table(tmp_path / "book.xlsx").columns(["x"])["x"][0] == 1.234
    with pytest.raises(BattenError, match="ambiguous"):
        read_file(tmp_path / "book.xlsx", ["y"])
