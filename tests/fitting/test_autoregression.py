"""AR(1) residuals: against R, against dense algebra, and through every kind of data and every method."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import batten as bt
from batten.cli.commands import program
from batten.fitting import autoregression

R = json.loads((Path(__file__).parent / "series_oracle.json").read_text())
WAVE = "follicles ~ sin(2 * pi * time) + cos(2 * pi * time)"
BY_MARE = bt.AR1("day", group="mare")


def noise(rng, rho, shape):
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks)


def panel(series=6, length=80, rho=0.6, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(
        {"g": np.repeat([f"s{j}" for j in range(series)], length), "x": rng.random(series * length)}
    )
    d["t"] = np.tile(np.arange(length), series)
    return d.assign(y=np.sin(5 * d.x) + noise(rng, rho, (series, length)).ravel())


def correlation_matrix(d, rho):
    t, g = d.t.to_numpy(), d.g.to_numpy()
    return rho ** np.abs(t[:, None] - t) * (g[:, None] == g)


@pytest.fixture(scope="module")
def ovary():
    return bt.datasets.load("ovary")


def agrees(m, expected):
    assert m.converged
    assert_allclose(m.rho, expected["rho"], rtol=1e-3)
    assert_allclose(m.coef[:3], expected["coef"], rtol=1e-4)
    assert_allclose(m.summary().coefficients.std_error, expected["se"], rtol=1e-3)
    assert_allclose(-m.score, expected["loglik"], atol=1e-4)


def test_gaps_weights_and_any_order_agree_with_gls(ovary):
    d = ovary[np.arange(1, 309) % 7 > 1].eval("w = 1 + day % 3")
    shuffled = d.sample(frac=1, random_state=0)
    m = bt.gam(WAVE, shuffled, weights="w", correlation=BY_MARE)
    agrees(m, R["gaps"])
    ours = pd.Series(m.residuals("normalized"), shuffled.index).sort_index()
    assert_allclose(ours[:30], R["normalized"], atol=1e-3)


def test_continuous_time_agrees_with_gls(ovary):
    agrees(bt.gam(WAVE, ovary, correlation=bt.AR1("time", "mare")), R["continuous"])


@pytest.mark.parametrize("term", ["(1 | mare)", 's(mare, bs = "re")'])
def test_random_intercepts_agree_with_lme(ovary, term):
    agrees(bt.gam(f"{WAVE} + {term}", ovary, correlation=BY_MARE), R["mixed"])


def test_the_likelihood_and_its_tests(ovary):
    m = bt.gam(WAVE, ovary, method="ML", correlation=BY_MARE)
    assert_allclose([m.loglik, m.rho], [R["ml"]["loglik"], R["ml"]["rho"]], atol=1e-4)
    assert_allclose(m.aic, 2 * 5 - 2 * m.loglik)
    plain = m.update(correlation=None)
    assert plain.rho == 0
    assert_allclose(bt.anova(plain, m).loc[2, ["df", "statistic"]], [1, 2 * (m.loglik - plain.loglik)])
    smaller = m.update(". ~ . - cos(2 * pi * time)")
    assert_allclose(m.drop1().statistic.iloc[-1], 2 * (m.loglik - smaller.loglik))
    assert bt.lm(WAVE, ovary).update(correlation=BY_MARE).rho > 0.7


def test_counts_agree_with_bam(ovary):
    m = bt.gam(
        'follicles ~ mare + s(time, bs = "cr")', ovary, "poisson", correlation=bt.AR1("day", "mare", 0.5)
    )
    assert m.converged
    assert_allclose(m.edf, R["poisson"]["edf"], rtol=5e-3)
    assert_allclose(m.predict(type="link")[::28], R["poisson"]["link"], atol=1e-3)
    assert np.isnan(m.aic)
    for call in (m.drop1, lambda: bt.anova(m, m), lambda: bt.aic_table(m, m)):
        with pytest.raises(bt.BattenError, match="no likelihood"):
            call()


@pytest.mark.parametrize(
    "family", ["poisson", "binomial", "gamma", "negative_binomial", "tweedie", "scaled_t"]
)
def test_other_families_find_the_correlation_that_they_simulate(family):
    d = panel(4, 300)
    d["y"] = (d.y > 0) * 1 if family == "binomial" else np.ceil(np.exp(1 + d.y / 2))
    m = bt.gam("y ~ s(x)", d, family, correlation=bt.AR1("t", "g", 0.6))
    again = m.update(data=d.assign(y=m.simulate().sim_1), correlation=bt.AR1("t", "g"))
    assert m.converged
    assert again.converged
    # Rounding a normal score to two values loses a third of its correlation.
    assert again.rho == pytest.approx(0.38 if family == "binomial" else 0.57, abs=0.09)


@pytest.mark.parametrize("rho", [-0.7, 0.0, 0.98])
def test_rho_is_at_the_optimum_with_sums_and_without(rho, monkeypatch):
    d = panel(rho=rho).sample(frac=0.8, random_state=1)
    m = bt.gam("y ~ s(x) + s(t)", d, correlation=bt.AR1("t", "g"))
    assert m.converged
    assert m.rho == pytest.approx(rho, abs=0.1)
    scores = [m.update(correlation=bt.AR1("t", "g", m.rho + step)).score for step in (-2e-3, 0, 2e-3)]
    assert scores[1] == pytest.approx(m.score, abs=2e-4)
    assert np.argmin(scores) == 1
    monkeypatch.setattr(autoregression, "MOST_SUMMED_CELLS", 0)
    assert_allclose(m.update().fitted, m.fitted, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_converges(seed):
    d = {"t": np.arange(3000), "y": np.random.default_rng(seed).normal(size=3000).cumsum()}
    m = bt.gam("y ~ s(t)", d, correlation=bt.AR1("t"))
    assert m.converged
    assert m.rho > 0.99


def test_overdispersion_does_not_lower_rho():
    d = panel(2, 600).assign(y=lambda d: np.round(100 + 25 * d.y))
    rhos = [bt.gam("y ~ s(x)", d, each, correlation=bt.AR1("t", "g")).rho for each in ("poisson", "gaussian")]
    assert_allclose(rhos, 0.6, atol=0.05)


def test_the_origin_and_unit_of_the_response_change_nothing():
    d = panel()
    m = bt.gam("y ~ s(x)", d, correlation=bt.AR1("t", "g"))
    moved = m.update("y ~ s(x) + z", data=d.assign(z=d.t % 2, y=1e9 + 1e3 * d.y + 1e8 * (d.t % 2)))
    assert_allclose(moved.rho, m.update("y ~ s(x) + I(t %% 2)").rho, atol=1e-5)


@pytest.mark.parametrize(
    "terms", ["(1 | g)", "(x | g)", "(1 | t)", "(1 | g) + (1 | t)", 's(x, g, bs = "fs", k = 4)']
)
def test_groups_that_are_eliminated_give_the_dense_answer(terms, monkeypatch):
    d, rng = panel(70, 62), np.random.default_rng(1)
    d["y"] += rng.normal(size=62)[d.t] + np.repeat(rng.normal(size=70), 62) * d.x
    d = d[(d.index // 62 + d.t) % 62 < 12]
    monkeypatch.setattr("batten.design.layout.LEAST_SPARSE_WORK", 0)
    m, new = bt.gam(f"y ~ s(x) + {terms}", d, correlation=bt.AR1("t", "g")), d.assign(t=d.t + 1)
    monkeypatch.setattr("batten.design.layout.FEWEST_RANDOM_COLUMNS", 10**6)
    dense = m.update()
    assert m.converged
    assert_allclose([m.rho, m.score], [dense.rho, dense.score], atol=1e-4)
    assert_allclose(m.predict_interval(new), dense.predict_interval(new), atol=1e-3)


@pytest.mark.parametrize(
    ("spacing", "unit"),
    [
        ("D", "1 day"),
        ("h", "1 hour"),
        ("15min", "15 minutes"),
        ("W", "1 week"),
        ("ME", "1 month"),
        ("QS", "3 months"),
    ],
)
def test_dates_count_in_their_own_steps(spacing, unit):
    d = panel(rho=-0.5).sample(frac=0.8, random_state=0)
    d["date"] = pd.date_range("2001-01-01", periods=90, freq=spacing)[d.t]
    by_count, by_date = (bt.gam("y ~ x", d, correlation=bt.AR1(time, "g")) for time in ("t", "date"))
    assert_allclose(by_date.rho, by_count.rho, atol=1e-8)
    assert f"at a gap of {unit}" in str(by_date.summary())
    new = {
        "x": [0.5],
        "g": ["s1"],
        "t": [81],
        "date": pd.date_range("2001-01-01", periods=82, freq=spacing)[-1:],
    }
    assert_allclose(by_date.predict(new), by_count.predict(new))


def test_numbers_count_in_their_own_unit():
    d = panel()
    m = bt.gam("y ~ x", d, correlation=bt.AR1("t", "g"))
    assert_allclose(m.update(correlation=bt.AR1("2000 + t / 12", "g")).rho, m.rho**12, rtol=1e-4)
    assert_allclose(m.update(correlation=bt.AR1("t * 3600", "g")).coef, m.coef, rtol=1e-5)


def test_forecasts_are_the_best_linear_unbiased_predictions():
    d = panel(3, 40).eval("w = 1 + t % 3")
    past, future = d[d.t < 35], d[d.t >= 35]
    m = bt.gam("y ~ x", past, weights="w", correlation=bt.AR1("t", "g", 0.8))
    full = correlation_matrix(d, 0.8) / np.sqrt(np.outer(d.w, d.w))
    own, across = full[np.ix_(past.index, past.index)], full[np.ix_(future.index, past.index)]
    gain = across @ np.linalg.inv(own)
    x, new = (m.model_matrix(each).to_numpy() for each in (past, future))
    rows = new - gain @ x
    variance = np.diag(rows @ m.vcov.to_numpy() @ rows.T)
    table = m.predict_interval(future, kind="prediction")
    assert_allclose(table.fit, new @ m.coef + gain @ (past.y - x @ m.coef))
    assert_allclose(table.se**2, variance)
    variance = variance + m.scale * (1 / future.w - np.diag(gain @ across.T))
    assert_allclose((table.upper - table.fit) / np.sqrt(variance), 1.983, atol=1e-3)
    assert_allclose(
        m.holdout_error(future).rmse ** 2, np.average((future.y - table.fit) ** 2, weights=future.w)
    )
    upper = m.predict_quantiles(future, 0.9).iloc[:, 0]
    assert_allclose((upper - table.fit) / np.sqrt(variance - table.se**2), 1.2816, atol=1e-4)
    assert_allclose(m.posterior(future, 4000).std(axis=1), table.se, rtol=0.06)
    draws = m.simulate(3000, new=future, weights=future.w).to_numpy()
    assert (np.abs(draws.mean(axis=1) - table.fit) < 4 * draws.std(axis=1) / 3000**0.5).all()
    within = full[np.ix_(future.index, future.index)] - gain @ across.T
    unit = m.scale * np.sqrt(np.outer(np.diag(within), np.diag(within)))
    assert_allclose(np.cov(draws) / unit, m.scale * within / unit, atol=4 * (2 / 3000) ** 0.5)
    # With no last residual to carry, a prediction is the mean.
    for other in (future.assign(g="new"), future.assign(t=34), future.drop(columns="t")):
        assert_allclose(m.predict(other), new @ m.coef)


def test_a_forecast_of_counts_stays_in_range():
    d = panel(1, 200).assign(y=lambda d: np.floor(np.exp(d.y)))
    d.loc[199, ["x", "y"]] = 0.3, 0
    m = bt.gam("y ~ s(x)", d, "quasipoisson", correlation=bt.AR1("t", rho=0.9))
    new = pd.DataFrame({"x": 0.95, "t": [200, 210, 2000]})
    ratios = m.predict(new) / m.predict(new[["x"]])
    assert 0.1 - 1e-9 <= ratios[0] < ratios[1] < ratios[2] == pytest.approx(1)


@pytest.mark.parametrize("order", [["g", "t"], ["t", "g"]])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_data_in_pieces_gives_the_same(order, family, tmp_path):
    d = panel().sample(frac=0.9, random_state=0).sort_values(order, ignore_index=True)
    d["y"] = np.floor(np.exp(d.y))
    m, new = bt.gam("y ~ s(x)", d, family, correlation=bt.AR1("t", "g")), d.assign(t=81)
    for j, start in enumerate(range(0, len(d), 150)):
        d[start : start + 150].to_parquet(tmp_path / f"{j}.parquet")
    for data in [tmp_path] + [dd.from_pandas(d, npartitions=11)] * (family == "gaussian"):
        other = m.update(data=data)
        assert_allclose(other.rho, m.rho, atol=1e-4)
        assert_allclose(other.predict_interval(new), m.predict_interval(new), atol=1e-3)
        assert_allclose(other.check().autocorrelation, m.check().autocorrelation, atol=1e-3)
        assert_allclose(other.robust_vcov(lags=5), m.robust_vcov(lags=5), atol=1e-4)


def test_many_chunks_give_what_one_gives(monkeypatch):
    d = panel(7, 100).sample(frac=0.9, random_state=0)
    m = bt.gam("y ~ s(x)", d, correlation=bt.AR1("t", "g"))
    monkeypatch.setattr("batten.data.table.CHUNK_ROWS", 64)
    monkeypatch.setattr(autoregression, "worth_merging", lambda *sizes: False)
    other = m.update()
    assert_allclose([other.rho, other.score, other.loglik], [m.rho, m.score, m.loglik], rtol=1e-7)
    assert_allclose(other.residuals("normalized"), m.residuals("normalized"), atol=1e-6)


def test_pieces_out_of_order_are_refused(tmp_path):
    d = panel()
    d[::-1].to_parquet(tmp_path / "back.parquet")
    swapped = dd.from_pandas(pd.concat([d[d.t >= 40], d[d.t < 40]], ignore_index=True), npartitions=2)
    for data in (tmp_path / "back.parquet", swapped):
        with pytest.raises(bt.BattenError, match="must be in time order"):
            bt.gam("y ~ x", data, correlation=bt.AR1("t", "g"))


def test_two_rows_at_one_time_are_named():
    d = panel().assign(date=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.t, "D"))
    d.loc[100, "date"] = d.date[85]
    with pytest.raises(bt.BattenError, match=r"85 and 100.*`g` is s1.*`date` is 2020-01-06"):
        bt.gam("y ~ x", d, correlation=bt.AR1("date", "g"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"correlation": "t"}, "batten.AR1"),
        (lambda: {"correlation": bt.AR1("t", "g", 1)}, "below 1"),
        (lambda: {"correlation": bt.AR1([1, 2])}, "name of a column"),
        (lambda: {"correlation": bt.AR1("when")}, "when"),
        (lambda: {"correlation": bt.AR1("g")}, "numbers or dates"),
        (lambda: {"correlation": bt.AR1("t")}, "group="),
        (lambda: {"correlation": bt.AR1("t", "x")}, "cannot be estimated"),
        (lambda: {"correlation": bt.AR1("x", "g", -0.5)}, "negative rho"),
        (lambda: {"correlation": bt.AR1("1 / t", "g")}, "infinite"),
        (lambda: {"correlation": bt.AR1("t", "g"), "method": "GCV"}, "GCV cannot"),
        (lambda: {"correlation": bt.AR1("t", "g", 0.5), "method": "LOOCV"}, "independent rows"),
        (lambda: {"correlation": bt.AR1("t", "g"), "frequencies": 2}, "frequencies"),
        (lambda: {"correlation": bt.AR1("t", "g"), "family": "shash"}, "mean alone"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam("y ~ x", panel(), **options())


def test_a_row_with_no_time_is_left_out():
    d = panel()
    m = bt.gam("y ~ x", d.assign(t=d.t.mask(d.index == 7)), correlation=bt.AR1("t", "g"))
    assert m.missing == 1
    assert_allclose(m.coef, m.update(data=d.drop(index=7)).coef)


def test_resampling_keeps_the_correlation():
    d = panel(12, 60, rho=0.8)
    m = bt.gam("y ~ x", d, correlation=bt.AR1("t", "g"))
    errors = m.summary().coefficients.std_error
    for groups in (None, "g"):
        assert_allclose(m.bootstrap(60, groups=groups).confint().std_error, errors, rtol=0.4)
    assert m.update("y ~ x + (1 | g)").bootstrap(3, groups="g").coef.shape == (3, 2)
    held = d.t < 20
    assert_allclose(
        m.cross_validate(3).predictions[held], m.update(data=d[~held]).predict(d[held]), atol=1e-5
    )
    with pytest.raises(bt.BattenError, match="normalized"):
        m.influence()


def test_files_and_the_command_line(tmp_path):
    d = panel().assign(f=lambda d: np.where(d.x > 0.5, "a", "b"), g=lambda d: d.g.str[1:].astype(int))
    new, formula = d[d.t > 76].assign(t=lambda d: d.t + 3), "y ~ s(x) + f + poly(t, 2)"
    m = bt.gam(formula, d, correlation=bt.AR1("t", "g"))
    paths = {name: str(tmp_path / name) for name in ("d.csv", "new.csv", "m.batten", "m.html", "out.csv")}
    d.to_csv(paths["d.csv"], index=False)
    new.to_csv(paths["new.csv"], index=False)
    options = ["--ar1", "t", "--series", "g", "--save", paths["m.batten"], "--report", paths["m.html"]]
    printed = CliRunner().invoke(program, ["fit", formula, paths["d.csv"], *options]).output
    assert f"AR(1) along t within g, with rho = {m.rho:.4g} (estimated)" in printed
    assert "AR(1)" in Path(paths["m.html"]).read_text(encoding="utf-8")
    expected = m.predict_interval(new, kind="prediction")
    for other in (bt.load(paths["m.batten"]), pickle.loads(pickle.dumps(m))):
        assert str(other.summary()) == str(m.summary())
        assert_allclose([other.rho, other.aic, other.update(data=d).rho], [m.rho, m.aic, m.rho])
        assert_allclose(other.predict_interval(new, kind="prediction"), expected)
    arguments = [paths["m.batten"], paths["new.csv"], "--interval", "prediction", "-o", paths["out.csv"]]
    CliRunner().invoke(program, ["predict", *arguments])
    assert_allclose(pd.read_csv(paths["out.csv"])[expected.columns], expected)


def test_newey_west_errors_agree_with_sandwich():
    d = bt.datasets.load("seattle").assign(day=np.arange(1, 1462))
    m = bt.lm("temp_max ~ day + sin(2 * pi * day / 365.25) + cos(2 * pi * day / 365.25)", d)
    assert_allclose(m.robust_coefficients("HAC", lags=12).std_error, R["newey_west"]["lm"], rtol=1e-6)
    m = bt.glm("I(precipitation > 0) ~ temp_max", d.sample(frac=1, random_state=0), "binomial")
    found = m.robust_coefficients(time="as.Date(date)", lags=12).std_error
    assert_allclose(found, R["newey_west"]["glm"], rtol=1e-4)


def test_newey_west_errors_follow_gaps_and_groups():
    d = panel().sample(frac=0.7, random_state=0)
    m = bt.lm("y ~ x", d)
    x, t = m.model_matrix().to_numpy(), d.t.to_numpy()
    weights = np.maximum(1 - np.abs(t[:, None] - t) / 5, 0) * correlation_matrix(d, 1.0)
    scores = (x * m.residuals()[:, None]) @ np.linalg.inv(x.T @ x)
    assert_allclose(m.robust_vcov(time="t", group="g", lags=4), scores.T @ weights @ scores)
    with pytest.raises(bt.BattenError, match="HAC"):
        m.robust_vcov("HC1", lags=3)


def test_the_correlogram_agrees_with_nlme(ovary):
    table = bt.lm(WAVE, ovary.sample(frac=1, random_state=0)).check(time="day", group="mare").autocorrelation
    assert_allclose(table.autocorrelation[:5], R["autocorrelation"], rtol=1e-6)


@pytest.mark.parametrize("time", ["t", "date", "jittered"])
def test_autocorrelation_is_not_blamed_on_a_basis(time):
    d = panel(1, 1000, rho=0.8).eval("y = y - sin(5 * x)")
    d = d.assign(date=pd.date_range("2020-01-01", periods=1000), jittered=d.t + d.x / 2)
    # Only a variable that looks like a time can put shuffled rows in order.
    d = d if time == "jittered" else d.sample(frac=1, random_state=0)
    m = bt.gam(f"y ~ s({time})", d)
    (problem,) = m.check().problems
    assert "autocorrelated" in problem
    assert "twice the k" not in problem
    assert m.check().autocorrelation.autocorrelation[1] == pytest.approx(0.8, abs=0.06)
    with pytest.warns(bt.BattenWarning, match="autocorrelated"):
        assert len(m.update(f'y ~ s({time}, k = "auto")').coef) == 10
    allowed = bt.gam(f'y ~ s({time}, k = "auto")', d, correlation=bt.AR1("t"))
    assert len(allowed.coef) == 10
    assert allowed.check().problems == []
    assert allowed.check().autocorrelation.unadjusted[1] == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(("spread", "waves"), [(0.02, 6), (0.3, 6), (0.3, 15), (1.0, 6), (1.0, 15)])
def test_a_missed_curve_is_not_taken_for_autocorrelation(spread, waves):
    rng, t = np.random.default_rng(0), np.arange(600)
    curve = np.sin(2 * np.pi * waves * t / 600)
    d = {"t": t, "y": curve + spread * rng.normal(size=600)}
    assert "twice the k" in bt.gam("y ~ s(t)", d).check().problems[0]
    assert np.std(bt.gam('y ~ s(t, k = "auto")', d).fitted - curve) < spread / 2


def test_a_small_basis_in_another_variable_is_still_reported():
    d = panel(1, 1000, rho=0.8).eval("y = y + 2 * sin(50 * x)")
    for correlation in (None, bt.AR1("t")):
        assert "`s(x)`" in bt.gam("y ~ s(x) + s(t)", d, correlation=correlation).check().problems[-1]


def test_forecasts_of_real_temperatures_cover():
    d = bt.datasets.load("seattle").astype({"date": "datetime64[s]"})
    past, future = d[d.date < "2014"], d[d.date >= "2014"]
    m = bt.gam('temp_max ~ s(date) + s(yday(date), bs = "cc")', past, correlation=bt.AR1("date"))
    table = m.predict_interval(future, kind="prediction")
    assert future.temp_max.between(table.lower, table.upper).mean() == pytest.approx(0.96, abs=0.005)
    assert m.update(data=d).check().problems == []


@pytest.mark.parametrize("waves", [6, 15])
def test_a_rapid_curve_is_found_beside_autocorrelation(waves):
    curve = np.sin(2 * np.pi * waves * np.arange(600) / 600)
    d = {"t": np.arange(600), "y": curve + 0.15 * noise(np.random.default_rng(0), 0.5, 600)}
    m = bt.gam('y ~ s(t, bs = "cr", k = "auto")', d, correlation=bt.AR1("t"))
    assert np.std(m.fitted - curve) < 0.12
    assert m.rho < 0.8


def test_times_that_a_file_pads_with_zeros_are_numbers(tmp_path):
    d = panel(2, 40)
    d.assign(t=d.t.map("{:02d}".format)).to_csv(path := tmp_path / "series.csv", index=False)
    read, given = (bt.gam("y ~ x", each, correlation=bt.AR1("t", "g")) for each in (path, d))
    assert read.rho == pytest.approx(given.rho)
