"""A loaded model answers exactly as the saved one did, and its file holds no rows."""

import zipfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import batten as bt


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
    knots = 2 * text.count('"thin_plate"')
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
