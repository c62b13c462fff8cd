"""Files that are damaged, foreign or too new, and saves that fail."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

import batten as bt
from batten.families import Poisson
from batten.storage import files


@pytest.fixture(scope="module")
def cars():
    return bt.datasets.load("cars")


@pytest.fixture
def path(cars, tmp_path):
    bt.lm("dist ~ speed", cars).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change=None, replaced=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    index = json.loads(members["model.json"])
    if change:
        change(index)
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, content in (members | {"model.json": json.dumps(index)} | (replaced or {})).items():
            new.writestr(name, content)


def test_a_cut_off_file(path):
    whole = path.read_bytes()
    for size in [0, 2, *range(5, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(bt.BattenError, match="cut off"):
            bt.load(path)


def test_a_changed_byte_never_changes_an_answer(path, cars):
    whole, expected, refused = path.read_bytes(), bt.load(path).predict_interval(cars), 0
    for position in range(0, len(whole), 13):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x5A]) + whole[position + 1 :])
        try:
            model = bt.load(path)
        except bt.BattenError:
            refused += 1
        else:
            assert model.predict_interval(cars).equals(expected)
    assert refused > len(whole) / 13 / 2


def test_a_newer_file(path):
    rewrite(path, lambda index: index.update(version=files.VERSION + 1))
    with pytest.raises(bt.BattenError, match="Upgrade batten"):
        bt.load(path)


def test_other_files(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    np.savez(tmp_path / "a.npz", x=[1])
    for name, message in ("a.csv", "not a batten"), ("a.npz", "not a batten"), ("gone", "No such file"):
        with pytest.raises(bt.BattenError, match=message):
            bt.load(tmp_path / name)


def _with_array(index):
    index["model"]["coefficients"] = {"array": 0}


def _pickled_array():
    np.save(file := io.BytesIO(), np.array([{}]), allow_pickle=True)
    return file.getvalue()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            {"change": lambda index: index["model"]["response"]["expression"].update(kind="a.b:C")},
            "Upgrade batten",
        ),
        ({"change": lambda index: index["model"]["data"].pop("rows")}, "model.data.rows"),
        ({"change": lambda index: index.update(model=index["model"]["data"])}, "model.kind"),
        ({"change": _with_array, "replaced": {"arrays/0.npy": _pickled_array()}}, "not of numbers"),
        ({"replaced": {"model.json": "[" * 100_000}}, "damaged"),
        ({"compression": zipfile.ZIP_DEFLATED}, "compressed"),
    ],
)
def test_contents_outside_the_format(path, edit, message):
    rewrite(path, **edit)
    with pytest.raises(bt.BattenError, match=message):
        bt.load(path)


def test_a_failed_save_leaves_the_old_file(path, cars, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    with pytest.raises(bt.BattenError, match="No space"):
        bt.lm("speed ~ dist", cars).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_family_of_ones_own_is_refused(cars, tmp_path):
    class Mine(Poisson):
        pass

    with pytest.raises(bt.BattenError, match="family `Mine`"):
        bt.glm("dist ~ speed", cars, family=Mine()).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        lambda index: index["needs"].append("something new"),
        lambda index: index["model"].update(kind="cox"),
        lambda index: index["model"]["family"].update(name="gev"),
        lambda index: index["model"]["covariance"].update(kind="banded"),
        lambda index: index["model"]["predictors"].append(index["model"]["predictors"][0]),
        lambda index: index["model"]["predictors"][0].update(link="power"),
        lambda index: index["model"]["predictors"][0]["terms"][0].update(kind="lagged"),
    ],
)
def test_what_a_later_release_may_add_asks_for_an_upgrade(path, change):
    rewrite(path, change)
    with pytest.raises(bt.BattenError, match="Upgrade batten"):
        bt.load(path)


def test_an_unknown_entry_is_ignored(path, cars):
    expected = bt.load(path).predict(cars)
    rewrite(path, lambda index: index["model"]["results"].update(concordance=0.7))
    np.testing.assert_array_equal(bt.load(path).predict(cars), expected)


def test_a_false_header_allocates_nothing(path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**8,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    rewrite(path, _with_array, {"arrays/0.npy": file.getvalue() + bytes(80)})
    tracemalloc.start()
    with pytest.raises(bt.BattenError, match="wrong length"):
        bt.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
