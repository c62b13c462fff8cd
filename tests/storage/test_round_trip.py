"""A loaded model answers exactly as the saved one did, and its file holds no rows."""

import dataclasses
import importlib
import pkgutil
import typing
import zipfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import batten as bt
from batten.smoothers.base import Smoother
from batten.storage.records import RECORDS, name_of


def test_answers_agree_to_the_last_bit(script, saved):
    loaded, rows = bt.load(saved.path), script.training_rows()
    np.testing.assert_equal(script.answers(loaded), script.answers(saved.model))
    for new in rows, rows[:1]:
        pd.testing.assert_frame_equal(
            loaded.predict_interval(new), saved.model.predict_interval(new), check_exact=True
        )
    assert str(loaded.summary()) == str(saved.model.summary())


def test_a_loaded_model_is_drawn(saved):
    plt.switch_backend("Agg")
    figure = bt.load(saved.path).plot()
    assert any(ax.has_data() for ax in figure.axes)
    plt.close(figure)


def test_saving_again_gives_the_same_bytes(saved, tmp_path):
    bt.load(saved.path).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.path.read_bytes()


def test_only_local_smoothers_hold_rows(script, saved):
    rows = script.training_rows()
    with zipfile.ZipFile(saved.path) as archive:
        arrays = [np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")]
        text = archive.read("model.json").decode()
    responses = rows[["y", "heavy", "share", "positive", "rising"]].to_numpy().ravel()
    # A thin-plate surface has a knot at each point, and a row of coefficients for each knot.
    knots = 2 * text.count('"basis.surface"')
    holds = (
        sum(bool({script.ROWS, script.ROWS - 1} & set(array.shape)) for array in arrays) > knots
        or any(np.isin(responses, array).sum() > 2 for array in arrays)
        or any(f" {value!r}," in text for value in responses.tolist())
    )
    assert holds == (saved.name in script.LOCAL)


def test_what_needs_the_rows_says_so(script, saved):
    loaded = bt.load(saved.path)
    if saved.name in script.LOCAL:
        np.testing.assert_array_equal(loaded.residuals(), saved.model.residuals())
    else:
        for method in loaded.residuals, loaded.predict, loaded.predict_interval:
            with pytest.raises(bt.BattenError, match="training rows"):
                method()


def test_a_large_loess_keeps_its_interpolation(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((20_000, 3)), columns=["a", "b", "y"])
    model = bt.loess("y ~ a + b", rows)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(bt.load(tmp_path / "model").predict(rows[:99]), model.predict(rows[:99]))


def _classes_in(hint):
    if isinstance(hint, type) and hint.__module__.startswith("batten."):
        yield hint
    for each in typing.get_args(hint):
        yield from _classes_in(each)


def _implements(cls, wanted):
    if not getattr(wanted, "_is_protocol", False):
        return issubclass(cls, wanted)
    members = [name for name in vars(wanted) if not name.startswith("_")]
    return cls.__module__.split(".")[1] == wanted.__module__.split(".")[1] and all(
        hasattr(cls, name) or name in getattr(cls, "__dataclass_fields__", ()) for name in members
    )


def test_every_class_that_a_field_can_hold_has_a_name():
    modules = [each.name for each in pkgutil.walk_packages(bt.__path__, "batten.") if "__" not in each.name]
    classes = {
        cls
        for module in modules
        for cls in vars(importlib.import_module(module)).values()
        if isinstance(cls, type) and cls.__module__ == module
        if dataclasses.is_dataclass(cls) or issubclass(cls, tuple)
    }
    leaves = {cls for cls in classes if not classes.intersection(cls.__subclasses__())}
    wanted = {bt.Model, Smoother}
    for record in RECORDS.values():
        hints = typing.get_type_hints(record.cls)
        wanted.update(cls for name in record.fields for cls in _classes_in(hints[name]))
    reachable = {cls for cls in leaves if any(_implements(cls, each) for each in wanted)}
    assert len(reachable) > 50
    assert {cls for cls in reachable if name_of(cls) is None} == set()
