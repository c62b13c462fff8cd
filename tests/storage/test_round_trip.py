"""A loaded model answers exactly as the saved one did, and its file holds no rows."""

import contextlib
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


REPORTS = [
    lambda m, new: m.vif(),
    lambda m, new: bt.anova(m),
    lambda m, new: bt.anova(m, m),
    lambda m, new: m.variance_components(),
    lambda m, new: m.sp.to_frame(),
    lambda m, new: m.vcov,
    lambda m, new: m.predict_terms(new),
    lambda m, new: m.predict_interval(new, unconditional=True),
    lambda m, new: m.predict_interval(new.assign(id="unseen"), kind="prediction"),
    lambda m, new: m.partial_effect("x1", 5),
    lambda m, new: pd.DataFrame([[m.score, m.loglik, m.aic, m.bic]]),
]


@pytest.mark.parametrize(
    ("fit", "formula", "refused"),
    [
        (bt.lm, "y ~ x1 + g * x2", 1),
        (bt.backfit, "y ~ x1 + g", 1),
        (bt.gam, "y ~ g + x3 + s(x1)", 0),
        (bt.gam, "y ~ g + s(x1) + s(id, bs = 're') + s(x2, id, bs = 're')", 0),
    ],
)
def test_results_that_came_from_the_sums_are_stored(script, fit, formula, refused, tmp_path):
    rows = script.training_rows().assign(id=[f"i{each % 70}" for each in range(script.ROWS)])
    model = fit(formula, rows)
    model.save(tmp_path / "model")
    loaded, answered = bt.load(tmp_path / "model"), 0
    for report in REPORTS:
        with contextlib.suppress(bt.BattenError):
            pd.testing.assert_frame_equal(report(loaded, rows[:9]), report(model, rows[:9]), check_exact=True)
            answered += 1
    assert answered == len(REPORTS) - refused


def test_a_loaded_model_is_fitted_to_new_data(script, saved):
    if isinstance(saved.model, bt.Model) and saved.name != "lm":  # Its weights were an array.
        again = bt.load(saved.path).update(data=script.training_rows())
        np.testing.assert_allclose(again.coef, saved.model.coef, rtol=1e-9)


def test_a_loaded_model_knows_that_it_is_separated(tmp_path):
    with pytest.warns(bt.BattenWarning, match="separated"):
        bt.glm("y ~ x", {"x": np.arange(10.0), "y": np.arange(10) > 4}, "binomial").save(tmp_path / "model")
    loaded = bt.load(tmp_path / "model")
    assert "separated" in str(loaded.summary())
    assert "infinite" in str(loaded.check())
