import numpy as np
import openpyxl
import pandas as pd
import pytest

import batten as bt
from batten.data import Factor, open_table
from batten.data.opening import open_with_cells
from batten.errors import BattenError, BattenWarning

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
    "source": TEXT + "\nSource: survey, 2024\nFigures are provisional\n",
    "padded notes": TEXT + "* Estimated,,,\n,,see above,\n",
    "write.csv": CLEAN.to_csv(),
    "write.table": CLEAN.to_csv(index_label=False, sep="\t"),
    "trailing separator": TEXT.replace("\n", ",\n").replace("ok,", "ok"),
    "spaces": CLEAN.to_csv(index=False, sep="\t").replace("\t", " \t "),
    **{
        spelling: CLEAN.to_csv(index=False, date_format=spelling)
        for spelling in [
            *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y"),
            *("%m/%d/%Y %I:%M %p", "%d/%m/%Y 0:00:00.0", "%Y-%m-%dT01:00:00+01:00", "%Y-%m-%d %H:%M:%S UTC"),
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
    table = open_table(path, needed=needed)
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
        assert_clean(frame_of(open_with_cells(tmp_path / name, ["dose"])[0], list(CLEAN)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1,234;0,5\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ("x;y\n1.234;0.5\n", 1.234),
        ("x;y\n1\u00a0234,5;1\n", 1234.5),
        ('x,y\n"1,234",0.5\n', 1234),
        ('x,y\n"1,234",1\n', 1234),
        ("x\ty\n3,220\t1\n850\t1\n", 3220),
        ('x,y\n"12,34,567",1\n', 1234567),
        ('x,y\n"($1,234.50)",1\n$ -  ,1\n7,1\n', -1234.5),
        ("x;y\n-1.234,5 €;1\n", -1234.5),
        ("x,y\nUSD 5,1\n", 5),
        ("x,y\n12.5%,1\n0,1\n", 0.125),
        ("x,y\n-3 ℃,1\n4°C,1\n", -3),
        ("x,y\n70kg,1\n", 70),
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
        ("x\ty\n1,234\t1\n", "`1,234` is ambiguous"),
        ("x,y\n3.220,0.5\n850,1\n", "`3.220` is ambiguous"),
        ("x,y\n" + "850,1\n" * 2000 + "3.221,1\n", "`3.221` is ambiguous"),
        ("x,y\n€3.221,1\n", "`3.221` is ambiguous"),
        ("x,y\n$5,1\n€5,1\n", "the same unit"),
        ("x,y\n5%,1\n0.07,1\n", "the same unit"),
        ("x,y\n1/20/75,1\n1/20/51,1\n", "`1/20/51` is ambiguous: its year"),
        ("x,y\n2024-01-01 10:00Z,1\n2024-01-01 10:00,1\n", "time zone"),
        ("x,y\n1,a\n2,b\n3,c\n4,d\n10,all\n", "totals"),
        ("g,x,y\na,1,2\nb,3,4\nNew York,5", "this row has 2"),
        ("x;y\n1.234;1\n", "`1.234` is ambiguous"),
        ("x;y\n1.5;1\n2,5;1\n", "one decimal mark"),
        ("x\n" + "".join(f"2023-02-{day}\n" for day in range(20, 30)), "`2023-02-29` is not"),
        ("x,y\n1,2\n3,4\n5,6,7\n1,2\n", "this row has 3"),
        ('x,y\n1,a\n2,"b\n3,c\n', "never closed"),
        ("g,x\na,1\nb,2\nTotal,4\n", "totals"),
        ("x,y\nkg,cm\n1,2\n3,4\n", "units"),
        (b"x,y\n\x81\x8d,1\n", "not UTF-8"),
        ("\ufeff", "empty"),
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
    table = open_table(save("G,x,z\n01,01,1.10\n1,1,1.1\n"), needed="gxz").expecting(
        {"g": "text", "x": "number", "z": "text"}
    )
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


@pytest.mark.parametrize("early_rows", [0, 60_000])
@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        *((label, "cp1252") for label in ("Köln", "é", "Œuf – “x”", "São Paulo", "µ", "£", "Ñandú", "Århus")),
        *((label, each) for label in ("£", "東京", "👩‍💻") for each in ("utf-8", "utf-16")),
    ],
)
def test_encodings(save, label, encoding, early_rows):
    content = "g,x\n" + "a,1\n" * early_rows + f"{label},2\n"
    assert read_file(save(content.encode(encoding))).g.iloc[-1] == label


@pytest.mark.parametrize(
    "labels", [["4th", "5th"], ["1A", "2A"], ["1 year", "6 months"], ["1-5", "6-9"], ["01", "1"]]
)
def test_labels_that_start_with_digits(save, labels):
    assert read_file(save("g,y\n" + "".join(f"{each},1\n" for each in labels))).g.tolist() == labels


@pytest.mark.parametrize("count", [8, 9000])
@pytest.mark.parametrize("label", ["", "Total (n=8)", "Gesamt"])
@pytest.mark.parametrize("first", [False, True])
def test_totals_are_known_by_their_sums(save, count, label, first):
    values = np.random.default_rng(0).uniform(500, 5000, (count, 2))
    rows = [f'a,{x:.1f},"${y:,.2f}"\n' for x, y in values]
    rows.insert(0 if first else count, '{},{:.1f},"${:,.2f}"\n'.format(label, *values.sum(axis=0)))
    with pytest.warns(BattenWarning, match="totals"):
        found = read_file(save("g,x,y\n" + "".join(rows) + "Source: ledger\n"))
    np.testing.assert_allclose(found[["x", "y"]], values, atol=0.05)


@pytest.mark.parametrize(
    "rows",
    [
        [f"{2**power},{2**power}" for power in range(20)],
        [f"{x},{2 * x}" for x in (1, 2, 3, 6)],
        ["a,1", "b,2", "New York,"],
        ["1.5e-02,2.5e+00", "1,2", "3e-1,"],
        ["Texas,37", "a,19", "b,9", "c,6", "d,3"],
        ["1,a", "2,b", "n/a,"],
    ],
)
def test_outer_rows_that_are_data(save, rows):
    assert open_table(save("x,y\n" + "\n".join(rows))).rows == len(rows)


def test_a_workbook_is_read_as_it_is_seen(tmp_path):
    book = openpyxl.Workbook()
    old, new = book.active, book.create_sheet()
    for row in [
        ["A title"],
        ["g", "x", "y", "z"],
        ["a", 1, 2, "=B3"],
        [None, 3, None, "=B4"],
        ["b", 5, 6, 7],
        ["Source: us"],
    ]:
        new.append(row)
        old.append(["g", "x", "y", "z"])
    old.sheet_state = "hidden"
    for cells in ("A1:D1", "A3:A4", "B4:C4", "A6:D6"):
        new.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    table = open_table(tmp_path / "book.xlsx")
    assert frame_of(table, "gxy").to_dict("list") == {"g": ["a", "a", "b"], "x": [1, 3, 5], "y": [2, 3, 6]}
    with pytest.raises(BattenError, match="`z` has formulas with no stored value"):
        table.kind("z")


@pytest.fixture
def coded():
    rng = np.random.default_rng(0)
    month, shop = rng.integers(1, 13, 120), rng.integers(3, size=120)
    rows = pd.DataFrame({"month": month, "shop": np.array(["0800", "0810", "2000"])[shop]})
    return rows.assign(
        region=np.array(["EU", "NA"])[month % 2], y=np.sin(month / 2) + shop + rng.normal(size=120)
    )


@pytest.mark.parametrize("kind", ["csv", "folder"])
@pytest.mark.parametrize(
    "terms",
    [
        "shop + s(month)",
        's(shop, bs = "re") + I(month^2)',
        "s(month, by = shop, k = 4)",
        's(month, shop, bs = "sz", k = 4)',
        'I(shop == "0800") + factor(month, levels = 1:12)',
    ],
)
def test_leading_zeros_make_labels_unless_numbers_are_needed(coded, tmp_path, kind, terms):
    written, path = coded.assign(month=coded.month.map("{:02}".format)), tmp_path / kind
    written.to_csv(path) if kind == "csv" else written.to_parquet(path, partition_cols=["shop", "month"])
    model, expected = (bt.gam(f"y ~ {terms}", data) for data in (path, coded))
    assert list(model.coef.index) == list(expected.coef.index)
    np.testing.assert_allclose(model.predict(coded), expected.fitted, atol=1e-3)


def test_codes_that_another_reader_made_numbers_keep_their_effect(coded, save):
    path = save(coded.to_csv())
    model = bt.gam('y ~ s(shop, bs = "re")', path)
    np.testing.assert_allclose(model.predict(pd.read_csv(path)), model.fitted)


def test_amounts_inside_factor_keep_their_labels(save):
    path = save("dose,y\n5 mg,1\n5 mg,2\n9 mg,4\n")
    assert bt.lm("y ~ factor(dose)", path).coef.index[1] == "factor(dose)9 mg"
    assert bt.lm("y ~ dose", path).coef["dose"] == pytest.approx(2.5 / 4)


def test_a_label_spelled_na(coded, save, tmp_path):
    path = save(coded.to_csv())
    with pytest.warns(BattenWarning, match="`NA` in the column `region`.*keep_default_na"):
        open_table(path).kind("region")
    coded.to_parquet(tmp_path / "folder", partition_cols=["region"])
    model = bt.lm("y ~ region", tmp_path / "folder")
    np.testing.assert_allclose(model.predict(path), bt.lm("y ~ region", coded).fitted)
    assert read_file(save("sex,y\nmale,NA\nNA,1\n")).sex.isna().tolist() == [False, True]


@pytest.mark.parametrize("ordered", [False, True])
def test_a_folder_of_parquet_keeps_every_file_and_its_categories(coded, tmp_path, ordered):
    rows = coded.assign(month=pd.Categorical(coded.month, ordered=ordered))
    for start, name in [(0, "a.parquet"), (40, "b.parquet.gzip"), (80, "c.0"), (0, "a.parquet.bak")]:
        rows[start : start + 40].to_parquet(tmp_path / name)
    pd.testing.assert_series_equal(bt.lm("y ~ month", tmp_path).coef, bt.lm("y ~ month", rows).coef)


def test_an_offset_makes_an_instant(save):
    assert open_table(save("x,y\n2024-01-01T10:00+01:00,1\n")).kind("x") == "instant"
