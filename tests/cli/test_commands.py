import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import batten as bt
from batten.cli.commands import program

FORMULA = "y ~ g + s(x1)"


def run(*arguments):
    return CliRunner().invoke(program, arguments, catch_exceptions=False)


def process(*arguments):
    return subprocess.run([sys.executable, "-m", "batten", *arguments], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = bt.datasets.load("simulated")[:150]
    rows.to_csv("d.csv", index=False)
    return rows


@pytest.fixture
def model():
    assert run("fit", FORMULA, "d.csv", "--save", "m").exit_code == 0
    return bt.load("m")


def test_the_demo():
    output = run("demo").output
    assert all(f"{risk}%  (" in output for risk in (" 6.6", "14.7", " 3.2", " 7.5"))
    assert "s(bmi)" in output
    assert Path("batten-demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_version():
    assert run("--version").output.startswith("batten, version 0.")


WRITERS = {
    "d.csv": lambda rows, name: None,
    "d.tsv": lambda rows, name: rows.to_csv(name, sep="\t"),
    "d.xlsx": lambda rows, name: rows.to_excel(name, startrow=2),
    "d.parquet": lambda rows, name: rows.to_parquet(name),
    "european.csv": lambda rows, name: Path(name).write_text(
        "Trial 7\n\n" + rows.to_csv(sep=";", decimal=","), encoding="utf-8-sig"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file(rows, name):
    WRITERS[name](rows, name)
    expected = bt.gam(FORMULA, rows)
    assert run("fit", FORMULA, name, "--save", "m").output == f"{expected.summary()}\n"
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(run("predict", "m", name).output)).fit, expected.fitted
    )


@pytest.mark.parametrize("form", ["{:.2f} kg", "${:.0f}", "{:.1f}%", "{:.1f}cm"])
def test_numbers_with_units_do_not_become_levels(rows, form):
    rows = rows.assign(x1=(rows.x1 * 100).round())
    rows.assign(x1=rows.x1.map(form.format)).to_csv("d.csv")
    run("fit", "y ~ x1", "d.csv", "--save", "m")
    expected = bt.lm("y ~ x1", rows).fitted
    np.testing.assert_allclose(bt.load("m").predict("d.csv"), expected)


def test_a_no_break_space_makes_no_new_level():
    Path("d.csv").write_text("y,g\n1,a b\n2,a\xa0b\n3,c\n5,c\n", encoding="utf-8")
    run("fit", "y ~ g", "d.csv", "--save", "m")
    assert list(bt.load("m").coef.index) == ["(Intercept)", "gc"]


def test_options_reach_the_fit(rows):
    options = {"family": "poisson", "link": "sqrt", "weights": "w", "offset": "x3 / 9", "subset": "x2 > 0.1"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert (
        run("fit", "count ~ x1", "d.csv", *flags).output
        == f"{bt.glm('count ~ x1', rows, **options).summary()}\n"
    )
    assert "GCV" in run("fit", FORMULA, "d.csv", "--method", "GCV").output
    assert "Multiple R-squared" in run("fit", "y ~ .", "d.csv").output


@pytest.mark.parametrize(("name", "read"), [("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)])
def test_intervals_to_a_file(rows, model, name, read):
    run("predict", "m", "d.csv", "--interval", "prediction", "--level", "0.8", "--no-keep", "-o", name)
    pd.testing.assert_frame_equal(read(name), model.predict_interval(rows, kind="prediction", level=0.8))


@pytest.mark.usefixtures("model")
def test_each_row_keeps_its_cells_and_its_place():
    Path("new.csv").write_text("id,g,x1,fit\n007,a,0.50,old\n008,b,NA,old\n")
    header, first, second = csv.reader(run("predict", "m", "new.csv").stdout.splitlines())
    assert header == ["id", "g", "x1", "fit", "fit_"]
    assert (first[:4], second) == (["007", "a", "0.50", "old"], ["008", "b", "NA", "old", ""])
    assert run("predict", "m", "new.csv", "--no-keep").stdout.splitlines()[1:] == [first[4], "NA"]


def test_labels_that_look_like_numbers(rows):
    model = bt.lm("y ~ g", rows.assign(g=rows.g.astype(str).map({"a": "01", "b": "1"}).fillna("other")))
    model.save("m")
    Path("new.csv").write_text("g\n01\n1\n")
    found = run("predict", "m", "new.csv", "--no-keep").output.split()[1:]
    assert list(map(float, found)) == list(model.predict({"g": ["01", "1"]}))


def test_a_smoother_predicts(rows):
    model = bt.smooth_spline(rows.x1, rows.y)
    model.save("m")
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(run("predict", "m", "d.csv").output)).fit, model.fitted
    )


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_text_cannot_become_a_formula(name):
    notes = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tA1", "a;=1", "-2.5", "a = b"]
    new = pd.DataFrame({"=note": pd.Categorical(notes), "g": "a", "x1": 0.5})
    new.to_csv(name, index=False) if name == "new.csv" else new.to_parquet(name)
    cells = [row[0] for row in csv.reader(io.StringIO(run("predict", "m", name).output))]
    assert cells == ["'=note", *(f"'{each}" for each in notes[:6]), "a;'=1", "-2.5", "a = b"]


@pytest.mark.usefixtures("model")
def test_a_column_of_numbers_is_kept_as_written_unless_one_is_a_word():
    Path("new.csv").write_text("a,b,g,x1\n-1.50,-1,a,0.5\nNA,-inf,a,0.5\n")
    rows = list(csv.reader(io.StringIO(run("predict", "m", "new.csv").output)))
    assert [row[:2] for row in rows[1:]] == [["-1.50", "-1"], ["NA", "'-inf"]]


@pytest.mark.usefixtures("model")
def test_no_input_is_overwritten(rows):
    os.symlink("d.csv", "soft.csv")
    os.link("d.csv", "hard.csv")
    os.mkdir("parts")
    rows.to_parquet("parts/0.parquet")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    commands = [
        *(
            ("fit", FORMULA, "d.csv", flag, to)
            for flag in ("--save", "--report")
            for to in ("./d.csv", "hard.csv")
        ),
        *(("fit", FORMULA, source, "--save", "parts/0.parquet") for source in ("parts", "parts/*.parquet")),
        *(("predict", "m", "d.csv", "-o", to) for to in ("d.csv", "soft.csv", "hard.csv", "m")),
        ("predict", "m", "soft.csv", "-o", "d.csv"),
    ]
    for command in commands:
        result = run(*command)
        assert (result.exit_code, "is an input" in result.output) == (1, True)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("fit", "y ~ x9", "d.csv"), "x9"),
        (("fit", "y ~ (x1", "d.csv"), "^"),
        (("fit", FORMULA, "gone.csv"), "cannot be read"),
        (("fit", FORMULA, "d.csv", "--family", "poison"), "Did you mean `poisson`"),
        (("fit", FORMULA, "d.csv", "--firth"), "--firth"),
        (("fit", FORMULA, "d.csv", "--save", "gone/m"), "no such folder"),
        (("fit", FORMULA, "d.csv", "--save", "a", "--report", "./a"), "Two outputs"),
        (("predict", "d.csv", "m"), "not a batten model"),
        (("predict", "m", "d.csv", "--level", "95"), "level"),
        (("predict", "m", "d.csv", "-o", "p.xls"), ".parquet"),
    ],
)
def test_errors(command, message):
    result = run(*command)
    assert result.exit_code == 1
    assert result.output.startswith("Error: ")
    assert message in result.output


@pytest.mark.usefixtures("model")
def test_no_rows_to_predict():
    Path("new.csv").write_text("g,x1\n")
    assert "no rows to predict" in run("predict", "m", "new.csv").output


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_neither_read_nor_replaced():
    os.mkfifo("pipe")
    assert "a pipe" in run("fit", FORMULA, "pipe").output
    assert "a pipe" in run("fit", FORMULA, "d.csv", "--save", "pipe").output


def test_errors_and_warnings_are_plain_lines_on_stderr():
    failed = process("fit", "y ~ x9", "d.csv")
    assert (failed.returncode, failed.stdout, failed.stderr[:7]) == (1, "", "Error: ")
    warned = process("fit", "y ~ y + x1", "d.csv")
    assert (warned.returncode, warned.stdout[:8]) == (0, "Formula:")
    assert warned.stderr.count("Warning: The response `y` is also on the right") == 1
    assert ".py" not in warned.stderr


def test_a_list_of_formulas_gives_parameters_quantiles_and_scores(rows):
    assert "sigma: x1" in run("fit", "list(y ~ g + x1, sigma ~ x1)", "d.csv", "--save", "m").stdout
    options = "--parameter", "sigma", "--quantile", "0.97", "--z-scores", "--no-keep"
    found, model = pd.read_csv(io.StringIO(run("predict", "m", "d.csv", *options).stdout)), bt.load("m")
    assert list(found) == ["fit", "quantile_0.97", "z_score"]
    expected = (
        model.predict(rows, parameter="sigma"),
        model.predict_quantiles(rows, 0.97),
        model.z_scores(rows),
    )
    np.testing.assert_allclose(found, np.column_stack(expected))


def test_each_class_gets_a_column(rows):
    assert run("fit", "g ~ s(x1, k = 4)", "d.csv", "--family", "multinomial", "--save", "m").exit_code == 0
    found = pd.read_csv(io.StringIO(run("predict", "m", "d.csv", "--no-keep").stdout))
    pd.testing.assert_frame_equal(found, bt.load("m").predict(rows))


def test_predict_counts_the_rows_that_are_unlike_the_data(model, rows):
    Path("new.csv").write_text("g,x1\na,0.5\nzz,0.5\nzz,NA\nb,99\n")
    assert "--unseen" in run("predict", "m", "new.csv").stderr
    assert "far outside" in process("predict", "m", "new.csv", "--unseen", "missing").stderr
    result = run("predict", "m", "new.csv", "--unseen", "missing", "--beyond", "constant")
    counts = "4 rows: 1 with a missing value (`x1`), 2 with an unseen level (`g`), 1 out of range (`x1`).\n"
    assert result.stderr == counts
    expected = model.predict({"g": ["a", None, None, "b"], "x1": [0.5, 0.5, 0.5, rows.x1.max()]})
    np.testing.assert_allclose(pd.read_csv(io.StringIO(result.stdout)).fit, expected)
    assert not run("predict", "m", "d.csv").stderr
