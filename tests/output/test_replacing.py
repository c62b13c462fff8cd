import os
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import batten as bt
from batten.cli.commands import program

CARS = bt.datasets.load("cars")
LINE = bt.lm("dist ~ speed", CARS)
SMOOTHERS = [bt.loess("dist ~ speed", CARS), bt.smooth_spline(CARS.speed, CARS.dist)]


@pytest.mark.parametrize("name", ["notes", "model.batten", "page.html", "cars.csv"])
@pytest.mark.parametrize("write", [LINE.save, LINE.report, *(each.save for each in SMOOTHERS)])
def test_a_model_or_report_replaces_no_file_of_another_kind(tmp_path, write, name):
    (tmp_path / name).write_text("<html>mine</html>")
    with pytest.raises(bt.BattenError, match="not replaced"):
        write(tmp_path / name)
    assert (tmp_path / name).read_text() == "<html>mine</html>"


def test_each_replaces_an_empty_file_or_its_own_kind(tmp_path):
    model, page = tmp_path / "model", tmp_path / "page"
    for write, own in ((LINE.save, model), (LINE.report, page)):
        own.touch()
        write(own)
        write(own)
    for write, other in ((LINE.save, page), (LINE.report, model), (lambda to: LINE.predict(to=to), model)):
        with pytest.raises(bt.BattenError, match="not replaced"):
            write(other)


@pytest.mark.parametrize(
    ("write", "name"),
    [(LINE.report, "a.docx"), (LINE.save, "a.pkl"), (lambda to: LINE.predict(to=to), "a.json")],
)
def test_a_name_that_says_another_format_is_refused(tmp_path, write, name):
    with pytest.raises(bt.BattenError, match=name):
        write(tmp_path / name)
    assert not os.listdir(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_writing_goes_through_a_link(tmp_path):
    for name in ("m.batten", "fit.csv"):
        (tmp_path / f"link-{name}").symlink_to(name)
    for model in (LINE, bt.lm("dist ~ 1", CARS)):
        model.save(tmp_path / "link-m.batten")
        model.predict(to=tmp_path / "link-fit.csv")
    assert len(bt.load(tmp_path / "m.batten").coef) == 1
    assert pd.read_csv(tmp_path / "fit.csv").fit.nunique() == 1


FULL_DISK = """
import resource, batten as bt
m = bt.lm("dist ~ speed", bt.datasets.load("cars"))
names = ["m.batten", "fit.csv", "fit.parquet", "fit.xlsx"]
for limit in (resource.RLIM_INFINITY, 200):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for name in names:
        try:
            m.save(name) if name == names[0] else m.predict(to=name)
        except bt.BattenError as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_that_runs_out_of_room_names_the_file_and_keeps_the_old_one(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", FULL_DISK], cwd=tmp_path, text=True)
    assert len(os.listdir(tmp_path)) == 4
    for file in tmp_path.iterdir():
        assert f"`{file.name}` cannot be written" in said
        assert file.stat().st_size > 200


@pytest.mark.parametrize("model", [LINE, *SMOOTHERS])
def test_the_command_line_replaces_no_data(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    model.save("m.batten")
    for name in ("train.csv", "new.csv"):
        CARS.to_csv(name, index=False)
    for arguments in (
        ["predict", "m.batten", "new.csv", "-o", "train.csv"],
        ["fit", "dist ~ speed", "new.csv", "--save", "train.csv"],
        ["fit", "dist ~ speed", "new.csv", "--report", "train.csv"],
    ):
        assert "not replaced" in CliRunner().invoke(program, arguments).output
    assert pd.read_csv("train.csv").equals(CARS)
    for _ in range(2):
        assert not CliRunner().invoke(program, ["predict", "m.batten", "new.csv", "-o", "out.xlsx"]).exit_code
    assert pd.read_excel("out.xlsx", engine="openpyxl", dtype=object).speed.tolist() == CARS.speed.tolist()
