"""Models with lme4's terms: against lme4, against exact theory, and through every door."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import batten as bt
from batten.cli.fitting import fit_file
from batten.inference.coefficients import variances as variances_of
from batten.inference.uncertainty import covariance

CASES = json.loads(Path(__file__).with_name("lme4.json").read_text(encoding="utf-8"))
CHICKS = bt.datasets.load("chickweight").assign(Day=lambda d: "t" + d.Time.astype(str))
FORMULA = "weight ~ Time + Diet + (Time | Chick)"


@pytest.fixture(scope="module")
def growth():
    return bt.gam(FORMULA, CHICKS)


def six_groups(seed, spread=1.0):
    """A balanced trial, in which the treatment `t` has three levels and is given to whole groups."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(6), 10)
    y = rng.normal(size=60) + spread * rng.normal(size=6)[g]
    return pd.DataFrame({"y": y, "g": g, "t": np.array(list("abc"))[g % 3], "x": np.tile(np.arange(10.0), 6)})


@pytest.mark.parametrize("case", CASES, ids=[f"{each['formula']} {each['method']}" for each in CASES])
def test_agrees_with_lme4(case):
    data = CHICKS if case["data"] == "chickweight" else bt.datasets.load(case["data"])
    m = bt.gam(case["formula"], data, case["family"], method=case["method"])
    summary, variances = m.summary(), np.array(case["variances"])
    assert m.converged
    assert_allclose(m.score, case["score"], atol=1e-4)
    assert_allclose(summary.coefficients.estimate, case["estimate"], rtol=1e-3, atol=1e-5)
    # glmmTMB's errors allow for the uncertainty of the variances, which lme4's do not.
    fixed = len(case["estimate"])
    spread = covariance(m._fit, unconditional=case["family"] != "gaussian")
    assert_allclose(
        np.sqrt(variances_of(m._fit, spread)[m._fit.design.order[:fixed]]), case["std_error"], rtol=2e-3
    )
    own = summary.random.table.variance.drop("Residual", errors="ignore")
    assert_allclose(np.sort(own), np.sort(variances), rtol=2e-3, atol=1e-7 * variances.max())
    if "||" not in case["formula"]:
        assert_allclose(m.random_covariance(case["group"]).to_numpy().ravel(), case["covariance"], rtol=2e-3)
    table = m.random_effects(case["group"])
    wide = table.pivot(index="level", columns="effect", values="estimate")
    want = np.array(case["effects"])
    assert_allclose(wide.loc[case["levels"], table.effect.unique()], want, atol=1e-3 * np.abs(want).max())


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (86400, 1.7e9), (-1, 2000)])
def test_the_unit_and_origin_of_a_slope_change_nothing(growth, unit, origin):
    m = bt.gam(FORMULA, CHICKS.assign(Time=origin + unit * CHICKS.Time))
    change = np.array([[1, -origin / unit], [0, 1 / unit]])
    assert_allclose(m.fitted, growth.fitted, rtol=1e-6)
    assert_allclose(
        m.random_covariance(), change @ growth.random_covariance().to_numpy() @ change.T, rtol=1e-5
    )
    assert_allclose(m.summary().coefficients.df[1:], growth.summary().coefficients.df[1:], rtol=1e-4)


@pytest.mark.parametrize("weight", [1e-12, 1e12])
def test_the_unit_of_the_weights_changes_nothing(growth, weight):
    m = bt.gam(FORMULA, CHICKS.assign(w=weight), weights="w")
    assert_allclose(m.random_covariance(), growth.random_covariance(), rtol=1e-5)


def test_a_balanced_trial_has_the_exact_tests_of_its_groups_means():
    d = six_groups(0, spread=2)
    m, means = bt.gam("y ~ t + x + (1 | g)", d), bt.lm("y ~ t", d.groupby(["g", "t"]).y.mean().reset_index())
    table = m.summary().coefficients
    assert_allclose(table.df[1:], [3, 3, 53], rtol=1e-6)
    assert_allclose(table.p_value[1:3], means.summary().coefficients.p_value[1:], rtol=1e-6)
    assert_allclose(m.confint(["tb", "tc"]), means.confint(["tb", "tc"]), rtol=1e-6)
    for tests in (bt.anova(m), m.drop1()):
        assert_allclose(tests.p_value["t"], bt.anova(means).p_value["t"], rtol=1e-6)
    new, limits = {"t": list("abc"), "x": [4.5] * 3}, ["lower", "upper"]
    for ours in (m.effect("t", at={"x": 4.5}), m.predict_interval(new, exclude="(1|g)")):
        assert_allclose(ours[limits], means.predict_interval(new)[limits], rtol=1e-6)


def test_a_slope_in_six_groups_is_tested_at_its_size():
    rng, rejected = np.random.default_rng(0), 0
    for seed in range(100):
        d = six_groups(seed).sample(48, random_state=seed)
        d["y"] += 0.4 * rng.normal(size=6)[d.g] * d.x
        rejected += bt.gam("y ~ x + (x | g)", d).summary().coefficients.p_value["x"] < 0.1
    assert 4 <= rejected <= 15


def test_a_variance_of_zero_is_an_answer():
    d = six_groups(0)
    d["y"] -= d.groupby("g").y.transform("mean")
    m = bt.gam("y ~ x + (1 | g)", d)
    assert m.random_covariance().to_numpy() == 0
    assert "no variance" in m.summary().notes[0]
    assert_allclose(m.confint(["x"]), bt.lm("y ~ x", d).confint(["x"]), rtol=1e-5)


def test_the_summary_prints_variances_and_correlations(growth):
    (intercept, both), (_, slope) = growth.random_covariance().to_numpy()
    line = next(each for each in repr(growth.summary()).splitlines() if each.startswith("Chick: Time"))
    want = [slope, slope**0.5, both / (intercept * slope) ** 0.5]
    assert_allclose([float(each) for each in line.split()[2:]], want, rtol=1e-3)
    components = growth.variance_components()
    assert_allclose(components.std_dev, np.sqrt([intercept, slope, growth.scale]))
    assert ((components.lower > 0.6 * components.std_dev) & (components.lower < components.std_dev)).all()


class TestComparisons:
    def test_random_structures_are_compared_by_their_likelihoods(self):
        d = six_groups(3, spread=1.0)
        models = [bt.lm("y ~ x", d), bt.gam("y ~ x + (1 | g)", d), bt.gam("y ~ x + (x | g)", d)]
        table, scores = bt.anova(*models), [bt.gam("y ~ x", d).score, models[1].score, models[2].score]
        first, second = -2 * np.diff(scores)
        assert list(table.parameters) == [3, 4, 6]
        want = [stats.chi2.sf(first, 1) / 2, stats.chi2.sf(second, [1, 2]).mean()]
        assert_allclose(table.p_value[1:], want)

    def test_fixed_effects_need_ml(self, growth):
        smaller = growth.update(". ~ . - Diet")
        with pytest.raises(bt.BattenError, match="REML scores cannot be compared"):
            bt.anova(smaller, growth)
        a, b = (each.update(method="ML") for each in (smaller, growth))
        assert_allclose(bt.anova(a, b).p_value[2], stats.chi2.sf(2 * (a.score - b.score), 3))
        with pytest.raises(bt.BattenError, match="one likelihood"):
            bt.anova(a, growth)


class TestDoors:
    NEW = pd.DataFrame({"Time": [0.0, 10.0, 21.0], "Diet": "d1", "Chick": "unseen"})

    def test_a_new_group_has_the_covariance_of_the_population(self, growth):
        z = np.column_stack([np.ones(3), self.NEW.Time])
        between = z @ growth.random_covariance().to_numpy() @ z.T
        mean = growth.predict_interval(self.NEW.drop(columns="Chick"), exclude="(1 + Time | Chick)")
        band = growth.predict_interval(self.NEW, kind="prediction")
        half = (band.upper - band.fit) / np.sqrt(between.diagonal() + growth.scale + mean.se**2)
        assert_allclose(band.fit, mean.fit)
        assert_allclose(growth.effect("Time", at={"Time": self.NEW.Time, "Diet": "d1"}).fit, mean.fit)
        assert half.between(1.96, 2.02).all()
        draws = growth.simulate(20_000, new=self.NEW)
        assert_allclose(np.cov(draws), between + growth.scale * np.eye(3), rtol=0.06)

    def test_a_saved_model_reports_the_same(self, growth, tmp_path):
        growth.save(tmp_path / "growth.batten")
        loaded = bt.load(tmp_path / "growth.batten")
        for call in (
            lambda m: m.summary().coefficients,
            lambda m: m.summary().random.table,
            lambda m: m.random_effects(),
            lambda m: m.variance_components(),
            lambda m: m.effect("Time", n=3, by="Diet"),
            lambda m: m.predict_interval(self.NEW, kind="prediction"),
            bt.anova,
        ):
            pd.testing.assert_frame_equal(call(loaded), call(growth))
        assert loaded.update(data=CHICKS).score == growth.score

    def test_files_give_the_same_fit(self, growth, tmp_path):
        CHICKS.to_parquet(tmp_path / "chicks.parquet", row_group_size=100)
        CHICKS.to_csv(tmp_path / "chicks.csv", index=False)
        rows = dict.fromkeys(["weights", "frequencies", "offset", "subset"])
        for m in (
            bt.gam(FORMULA, tmp_path / "chicks.parquet"),
            fit_file(
                FORMULA, str(tmp_path / "chicks.csv"), family="gaussian", link=None, firth=False, **rows
            ),
        ):
            assert_allclose(m.random_covariance(), growth.random_covariance(), rtol=1e-6)

    def test_sp_reproduces_the_fit(self, growth):
        assert_allclose(bt.gam(FORMULA, CHICKS, sp=growth.sp).fitted, growth.fitted, rtol=1e-8)

    def test_a_bootstrap_of_groups_has_about_the_models_errors(self, growth):
        draws = growth.bootstrap(n=60, groups="Chick", seed=1).coef
        assert_allclose(draws["Time"].std(), growth.summary().coefficients.std_error["Time"], rtol=0.3)

    def test_a_caterpillar_has_each_groups_effect_in_order(self, growth, tmp_path):
        table = growth.random_effects()
        for figure in (growth.plot_random_effects(), growth.plot()):
            drawn = figure.axes[-1].lines[-1].get_xdata()
            assert_allclose(drawn, np.sort(table.estimate[table.effect == "Time"]))
            plt.close(figure)
        growth.report(tmp_path / "growth.html")
        assert "Chick: Time" in (tmp_path / "growth.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ (x + I(2 * x) | g)", {}, r"`I\(2 \* x\)` is constant or follows"),
        ("y ~ (1 | g:factor(x))", {}, "one row in each group"),
        ("y ~ g + (1 | g)", {}, r"\(1 \| factor\(g\)\)"),
        ("y ~ (1 | t)", {"subset": "t == 'a'"}, "two or more groups"),
        ("y ~ (factor(x) * t | g)", {}, "the limit is 20"),
        ("y ~ (x | g)", {"method": "GCV"}, "cannot estimate the correlations"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_refused(formula, options, words):
    with pytest.raises(bt.BattenError, match=words):
        bt.gam(formula, six_groups(0), **options)


def test_a_term_of_another_parameter_is_a_fixed_effect_too():
    small, large = (bt.gam(["y ~ t + (1 | g)", f"sigma ~ {terms}"], six_groups(0)) for terms in ("1", "x"))
    with pytest.raises(bt.BattenError, match="different fixed effects"):
        bt.anova(small, large)
    tests = ["df", "statistic", "p_value"]
    assert_allclose(large.drop1(parameter="sigma").loc["x", tests], bt.anova(large).loc["sigma: x", tests])
