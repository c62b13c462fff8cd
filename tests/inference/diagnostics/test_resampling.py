import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import batten as bt
from batten.inference.diagnostics import resampling
from batten.inference.diagnostics.resampling import Resampler


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ g + s(x, bs = 'ps') + z", "gaussian"), ("I(y > 1) ~ g + s(x, bs = 'ps') + z", "binomial")],
)
def test_a_refit_is_the_fit_to_the_resampled_rows(d, rng, formula, family):
    options = {"family": family, "knots": {"x": [0, 1]}}
    m, drawn = bt.gam(formula, d, **options), rng.integers(400, size=400)
    refit = Resampler.of(m._fit, "choose", "").counted(np.bincount(drawn, minlength=400).astype(float))
    fresh = bt.gam(formula, d.iloc[drawn], **options)
    rows = Resampler.of(m._fit, "choose", "").rows
    assert_allclose(
        m._fit.design.matrix(rows.variables).matvec(refit.coef), fresh.predict(d, "link"), atol=1e-4
    )


def test_bands_are_as_wide_as_the_models_own(d):
    m = bt.gam("y ~ s(x) + z", d)
    for smoothness in ("choose", "hold"):
        resamples = m.bootstrap(smoothness=smoothness)
        ours, own = resamples.effect("x"), m.effect("x")
        assert_allclose(ours.fit, own.fit)
        assert_allclose((ours.upper - ours.lower).mean(), (own.upper - own.lower).mean(), rtol=0.2)
        assert (resamples.edf.std() < 0.1) == (smoothness == "hold")
    line = resamples.partial_effect("z", 5)
    assert_allclose(line.se, np.abs(line.z - d.z.mean()) * resamples.confint().std_error["z"])
    assert (resamples.effect("x", simultaneous=True).upper >= ours.upper).all()


def test_threads_change_nothing(d, monkeypatch):
    m = bt.gam("y ~ s(x) + z", d)
    alone = m.bootstrap(12, seed=4).coef
    monkeypatch.setattr(resampling, "THREADED_ROWS", 0)
    monkeypatch.setenv("BATTEN_THREADS", "3")
    assert_array_equal(m.bootstrap(12, seed=4).coef, alone)
    assert not m.bootstrap(12, seed=5).coef.equals(alone)


@pytest.mark.parametrize("formula", ["y ~ g + s(x)", "y ~ g + s(x, by = z)"])
@pytest.mark.parametrize("rare", ["_first", "last"])
def test_an_absent_level_is_left_out_for_that_level_alone(d, formula, rare):
    d.loc[0, ["g", "y"]] = rare, 20.0
    resamples = bt.gam(formula, d).bootstrap(60)
    assert 25 < resamples.confint().refits.min() < 50
    table = resamples.effect("g").set_index("g")
    assert table.lower[rare] > 15
    assert (table.upper.drop(rare) < 3).all()


def test_absent_levels_of_an_eliminated_factor(rng):
    data = pd.DataFrame({"id": np.repeat(np.arange(520), 2).astype(str), "x": rng.random(1040)})
    table = bt.lm("y ~ x + id", data.assign(y=data.x + rng.normal(0, 0.1, 1040))).bootstrap(20).confint()
    assert table.refits["x"] == 20
    assert table.refits.median() < 20
    assert table.upper.drop("x").abs().max() < 0.6


def test_a_frequency_is_resampled_as_repeated_rows(d):
    m = bt.lm("y ~ z", d, frequencies=np.full(400, 9))
    assert_allclose(m.bootstrap(400).confint().std_error, np.sqrt(np.diag(m.vcov)), rtol=0.15)


def test_groups_under_a_random_effect(clustered):
    m = bt.gam("y ~ u + s(x) + s(id, bs = 're')", clustered)
    resamples = m.bootstrap(100, groups="id")
    assert_allclose(resamples.confint().std_error["u"], np.sqrt(m.vcov.loc["u", "u"]), rtol=0.25)
    assert_allclose(resamples.edf.mean(), m.edf, rtol=0.03)
    assert np.isfinite(resamples.effect("x").upper).all()
    with pytest.raises(bt.BattenError, match="resampled"):
        resamples.partial_effect("s(id)")
    with pytest.warns(bt.BattenWarning, match='groups="id"'):
        m.bootstrap(2)
    with pytest.raises(bt.BattenError, match="nested"):
        m.bootstrap(groups=clustered.id // 4)


def test_figures(d):
    resamples = bt.gam("y ~ g + s(x, by = g) + ti(x, z)", d).bootstrap(10)
    axes = Figure().subplots(1, 5)
    resamples.plot(ax=axes[:4])
    resamples.plot_effect("x", by="g", ax=axes[4])
    assert [len(each.get_legend().get_texts()) for each in axes[4:]] == [3]
    assert [each.get_xlabel() for each in axes] == ["g", "x", "x", "x", "x"]


@pytest.mark.parametrize("options", [{"n": 1}, {"groups": "none"}, {"groups": [1, 2]}, {"smoothness": "x"}])
def test_bad_options_are_refused(d, options):
    with pytest.raises(bt.BattenError):
        bt.lm("y ~ x", d).bootstrap(**options)


def test_leaving_one_out_is_the_press_statistic(d):
    m = bt.lm("y ~ x + g", d.head(40))
    press = m.residuals() / (1 - m.influence().leverage.to_numpy())
    result = m.cross_validate(40)
    assert_allclose(d.y.head(40) - result.predictions, press)
    assert_allclose(
        result.errors.estimate, [np.mean(press**2), np.sqrt(np.mean(press**2)), np.abs(press).mean()]
    )


def test_folds_share_out_frequencies(d):
    folds = bt.lm("y ~ x", d, frequencies=1 + np.arange(400) % 7).cross_validate(5).folds
    assert folds.rows.sum() == (1 + np.arange(400) % 7).sum()
    assert np.ptp(folds.rows) <= 1


def test_a_held_out_group_is_predicted_from_the_population(clustered):
    m = bt.gam("y ~ u + s(x) + s(id, bs = 're')", clustered)
    by_row, by_group = (m.cross_validate(5, groups=each).errors.estimate["rmse"] for each in (None, "id"))
    assert by_row < 0.7 < 0.95 < by_group


def test_a_level_of_one_row_cannot_be_validated(d):
    d.loc[0, "g"] = "rare"
    with pytest.warns(bt.BattenWarning, match="1 of 400"):
        predictions = bt.lm("y ~ g", d).cross_validate().predictions
    assert list(np.flatnonzero(np.isnan(predictions))) == [0]


def test_held_out_error(d, tmp_path):
    d["high"] = np.where(d.y > 1, "yes", "no")
    m, new = bt.gam("high ~ s(x)", d, family="binomial", subset="z < 0.5"), d[d.z >= 0.5]
    chance, event = m.predict(new), (new.high == "yes").to_numpy()
    deviance = -2 * np.log(np.where(event, chance, 1 - chance)).mean()
    assert_allclose(m.holdout_error(new)[:3], [len(new), deviance, np.sqrt(np.mean((event - chance) ** 2))])
    new.to_parquet(tmp_path / "new.parquet")
    assert_allclose(m.holdout_error(tmp_path / "new.parquet"), m.holdout_error(new))
    with pytest.raises(bt.BattenError, match="label"):
        m.holdout_error(new.assign(high="maybe"))


def test_fresh_refits_agree_with_those_on_the_frozen_design(d, monkeypatch):
    d.loc[0, "g"] = "rare"
    m = bt.lm("y ~ g + x", d, subset="z > 0.1 | g == 'rare'")

    def results():
        with pytest.warns(bt.BattenWarning, match="left out"):
            return m.bootstrap(20).effect("x", n=3), m.cross_validate(4).predictions

    frozen = results()
    monkeypatch.setattr(Resampler, "counted", Resampler._afresh)
    for ours, theirs in zip(results(), frozen, strict=True):
        assert_allclose(ours, theirs)
