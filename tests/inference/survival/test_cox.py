"""Cox models against R, and through every door."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import batten as bt
from batten.cli.commands import program

PLAIN = "Surv(time, event) ~ x + g"
SMOOTH = "Surv(start, time, event) ~ x + g + s(z) + strata(site)"


def cox(formula, data, **options):
    return (bt.gam if " s(" in formula else bt.glm)(formula, data, family="cox", **options)


def simulated(rng, rows):
    x, z = rng.normal(size=rows), rng.random(rows)
    life, limit = rng.exponential(size=rows) * np.exp(-0.5 * x - np.sin(5 * z)), rng.exponential(2, rows)
    return pd.DataFrame({"x": x, "z": z, "time": np.minimum(life, limit), "event": life <= limit})


@pytest.mark.parametrize("case", range(12))
def test_it_agrees_with_coxph(oracle, d, case):
    r = oracle["cox"][case]
    m = bt.glm(r["formula"], d, bt.families.Cox(ties=r["ties"]), weights="w" if r["weighted"] else None)
    assert list(m.coef.index) == r["names"]
    assert_allclose(m.coef, r["coef"], atol=1e-7)
    assert_allclose(m.vcov, r["vcov"], rtol=1e-4, atol=1e-8)
    assert_allclose([-m.null_deviance / 2, m.loglik, m.bic], [*r["loglik"], r["bic"]])
    assert_allclose(m.summary().concordance, r["concordance"])
    assert_allclose(m.robust_vcov(cluster="id"), r["robust"], rtol=1e-4, atol=1e-7)
    for type in ("martingale", "deviance"):
        assert_allclose(m.residuals(type), r[type], atol=1e-6)
    # R puts tied events in an order of its own.
    assert_allclose(np.sort(m.residuals("schoenfeld"), axis=0), np.sort(r["schoenfeld"], axis=0), atol=1e-6)
    assert_allclose(m.check().proportional_hazards, r["zph"], rtol=1e-4, atol=1e-6)
    curves = m.predict_survival(d.iloc[:3], [2, 5, 9])
    assert_allclose(curves["fit"], r["survival"], atol=1e-7)
    # Between two lone events, the baseline's slope is interpolated.
    assert_allclose(curves[["se", "lower"]].T, [r["se"], r["lower"]], atol=1e-3)


def test_a_smooth_agrees_with_mgcv(oracle, d):
    m = bt.gam('Surv(time, event) ~ x + s(z, bs = "cr")', d, bt.families.Cox(ties="breslow"))
    assert m.edf == pytest.approx(oracle["smooth"]["edf"], abs=0.01)
    eta = np.array(oracle["smooth"]["eta"])
    assert_allclose(m.predict(type="link"), eta - eta.mean(), atol=2e-3)


def test_calls_may_name_their_package(d):
    named = cox("survival::Surv(time, event) ~ x + survival::strata(site)", d)
    assert_allclose(named.coef, cox("Surv(time, event) ~ x + strata(site)", d).coef)


def test_selection_keeps_the_strata(oracle, d):
    m = cox("Surv(time, event) ~ x + g + strata(site) + z", d)
    assert_allclose(bt.anova(m)["statistic"].iloc[1:], oracle["anova"], rtol=1e-6)
    assert list(m.drop1().index) == ["<none>", "x", "g", "z"]
    assert "strata(site)" in str(bt.step(m.update("~ . + w")).model.formula)
    for other in (cox(PLAIN, d), m.update(family=bt.families.Cox(ties="breslow"))):
        with pytest.raises(bt.BattenError, match="different strata or methods"):
            bt.anova(other, m)


def test_frequencies_are_repeated_rows_and_split_rows_are_whole_ones(d):
    d["n"] = (2 * d.w).astype(int)
    counted, repeated = cox(PLAIN, d, frequencies="n"), cox(PLAIN, d.loc[d.index.repeat(d.n)])
    assert_allclose(counted.vcov, repeated.vcov, rtol=1e-5)
    assert_allclose(counted.robust_vcov(), repeated.robust_vcov(), rtol=1e-5)
    assert_allclose(counted.check().proportional_hazards, repeated.check().proportional_hazards, rtol=1e-4)
    halves = pd.concat([d.assign(start=0, time=d.time / 2, event=0), d.assign(start=d.time / 2)])
    whole, split = cox("Surv(time, event) ~ x + s(z)", d), cox("Surv(start, time, event) ~ x + s(z)", halves)
    assert_allclose(split.predict(d), whole.predict(d), rtol=0.05)
    assert split.summary().concordance == pytest.approx(whole.summary().concordance, abs=0.005)


@pytest.mark.parametrize("event", ["event + 1", "event == 1"])
def test_the_coding_of_the_event_and_the_origin_of_a_number_change_nothing(d, event):
    moved = cox(f"Surv(time * 0.1 + id * 0.1 - id / 10, {event}) ~ I(x + 1e7) + g - 1", d)
    assert_allclose(moved.coef, cox(PLAIN, d).coef, atol=1e-6)
    assert_allclose(moved.predict(d), cox(PLAIN, d).predict(d), rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(time, 0 * event) ~ x", {}, "no events"),
        ("Surv(time, event + 1) ~ x", {"subset": "event == 0"}, "no events"),
        ("Surv(time, event + (id == 3)) ~ x", {}, "`0`, `1`, `2`"),
        ("Surv(time, 7 * event) ~ x", {}, "`7`"),
        ("Surv(time, site) ~ x", {}, "labels"),
        ("Surv(time + 1, time, event) ~ x", {}, "not after its start"),
        ("Surv(time / event, event) ~ x", {}, "infinite in the row"),
        ('Surv(time, event, type = "left") ~ x', {}, "right censoring only"),
        ("time ~ x", {}, "needs a response such as"),
        ("Surv(time, event) ~ x + cluster(id)", {}, "robust_coefficients"),
        ("Surv(time, event) ~ s(x)", {"method": "GCV"}, "REML"),
        (PLAIN, {"firth": True}, "firth"),
    ],
)
def test_bad_input_is_named(d, formula, options, message):
    with pytest.raises(bt.BattenError, match=message):
        cox(formula, d, **options)


def test_a_column_that_is_constant_in_each_risk_set_is_aliased(d):
    d["level"] = 3.7 * (d.site == "north")
    m = cox("Surv(time, event) ~ x + level + g + strata(site)", d)
    assert list(m.coef.index[m.coef.isna()]) == ["level"]
    assert_allclose(m.coef.dropna(), cox(f"{PLAIN} + strata(site)", d).coef, atol=1e-7)


@pytest.mark.parametrize("term", ["spared", "rank", "spared + s(z)"])
def test_an_infinite_coefficient_is_named(d, term):
    d = d.assign(spared=1.0 * (d.event == 0) * (d.id < 20), rank=-d.time)
    with pytest.warns(bt.BattenWarning, match=f"`{term.split()[0]}` (is|are) infinite"):
        cox(f"Surv(time, event) ~ x + {term}", d)


def test_a_frailty_finds_the_spread_of_its_groups():
    rng = np.random.default_rng(2)
    group = np.arange(2000) % 100
    time = rng.exponential(size=2000) * np.exp(-rng.normal(0, 0.7, 100)[group])
    m = cox('Surv(time) ~ s(group, bs = "re")', pd.DataFrame({"time": time, "group": group}))
    assert m.variance_components()["std_dev"].iloc[0] == pytest.approx(0.7, abs=0.12)


def test_intervals_cover():
    rng, covered = np.random.default_rng(3), []
    new = pd.DataFrame({"x": [0.5], "z": [0.7]})
    for _ in range(150):
        data = simulated(rng, 250)
        m = cox('Surv(time, event) ~ x + s(z, bs = "cr")', data)
        tables = m.confint("x"), m.predict_survival(new, [0.6]), m.predict_survival(times=[0.6], average=True)
        survival = [np.exp(-0.6 * np.exp(0.5 * e.x + np.sin(5 * e.z))).mean() for e in (new, data)]
        pairs = zip(tables, [0.5, *survival], strict=True)
        covered.append([each.lower.iloc[0] < truth < each.upper.iloc[0] for each, truth in pairs])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.045)


def test_the_terms_add_up_to_the_log_hazard_ratio(d):
    m = cox(PLAIN, d)
    terms = m.predict_terms()
    assert_allclose(terms.sum(axis=1) + terms.attrs["constant"], m.predict(type="link"))


def test_the_average_curve_is_the_mean_of_the_rows(d):
    m = cox(SMOOTH, d)
    table = m.predict_survival(times=[3, 8], by="g")
    rows = m.predict_survival(d.assign(g="b"), [3, 8]).groupby("time")["fit"].mean()
    assert_allclose(table.fit[table.g == "b"], rows)
    assert_allclose(m.predict_survival(d[:1], [3], average=True), m.predict_survival(d[:1], [3]).iloc[:, 1:])


@pytest.mark.parametrize("source", ["parquet", "dask"])
def test_data_in_pieces_gives_the_same_model(tmp_path, source):
    data = simulated(np.random.default_rng(4), 45_000)
    data = data.assign(time=np.ceil(data.time * 500), site=np.arange(len(data)) % 3)
    formula = 'Surv(time, event) ~ x + s(z, bs = "cr") + strata(site)'
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=10_000)
    pieces = tmp_path / "rows.parquet"
    if source == "dask":
        pieces = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=4)
    whole, m = cox(formula, data), cox(formula, pieces)
    assert_allclose(
        m.predict_survival(data[:3], [50, 400]), whole.predict_survival(data[:3], [50, 400]), 1e-3
    )
    assert m.summary().concordance == pytest.approx(whole.summary().concordance, abs=1e-5)
    assert_allclose(m.check().proportional_hazards, whole.check().proportional_hazards, rtol=0.01)


def test_a_saved_model_gives_the_same_curves_and_no_row(d, tmp_path):
    m = cox(SMOOTH.replace("event", "event + 1"), d)
    m.save(tmp_path / "cox.batten")
    loaded = bt.load(tmp_path / "cox.batten")
    assert repr(loaded.summary()) == repr(m.summary())
    assert_frame_equal(loaded.predict_survival(d[:4]), m.predict_survival(d[:4]))
    assert_frame_equal(loaded.check().proportional_hazards, m.check().proportional_hazards)
    assert_frame_equal(loaded.hazard_ratios(), m.hazard_ratios())
    with pytest.raises(bt.BattenError, match="training rows"):
        loaded.residuals("martingale")


@pytest.mark.parametrize("family", ["cox", "gaussian"])
def test_the_command_line(d, tmp_path, family):
    data, saved, page = (str(tmp_path / name) for name in ("d.csv", "m.batten", "m.html"))
    d.to_csv(data, index=False)
    fit = CliRunner().invoke(
        program, ["fit", PLAIN, data, "--family", family, "--save", saved, "--report", page]
    )
    assert "Concordance" in fit.output
    assert "<h2>Survival</h2>" in (tmp_path / "m.html").read_text(encoding="utf-8")
    predicted = CliRunner().invoke(program, ["predict", saved, data, "--no-keep"]).output.split()[1:]
    assert_allclose(np.array(predicted, float), bt.glm(PLAIN, d, family).predict(), rtol=1e-6)


def test_figures(d):
    m = cox(SMOOTH, d)
    assert len(m.plot_survival(by="g").axes[0].lines) == 3
    assert len(m.check().plot().axes) == 4
    assert m.plot_effect("z").axes[0].get_ylabel() == "Hazard ratio"
    assert len(m.plot(residuals=True).axes) == 3
    pyplot.close("all")


def test_a_curve_against_a_reference_is_the_hazard_ratio(d):
    m = cox(PLAIN, d)
    table = m.effect("x", by="g", at={"x": [-1, 0]}, reference=-1, type="ratio")[["fit", "lower", "upper"]]
    assert_allclose(table, [[1, 1, 1], m.hazard_ratios().loc["x"]] * 3)
    assert_allclose(m.effect("g", reference="a", average=True)["fit"][1:], np.exp(m.coef[1:]))
    assert m.plot_effect("x", reference=0).axes[0].get_ylabel() == "Hazard ratio, against x = 0"
    pyplot.close("all")
    gaps = bt.lm("time ~ x + g", d)
    assert_allclose(gaps.effect("g", reference="a")[["lower", "upper"]][1:], gaps.confint(["gb", "gc"]))


@pytest.mark.filterwarnings("ignore")
def test_a_shape_beside_terms_that_order_the_events_has_a_summary():
    rng = np.random.default_rng(0)
    for _ in range(3):
        d = simulated(rng, 8).assign(g=list("uvwuvwuv"))
        assert "s(z)" in str(cox('Surv(time, event) ~ g * x + s(z, shape = "convex", k = 6)', d).summary())


@pytest.mark.parametrize("terms", ["x + s(z)", "x + g + s(z)"])
def test_curves_and_averages_do_not_depend_on_the_origin_of_a_number(d, terms):
    m, moved = (cox(f"Surv(time, event) ~ {terms}", d.assign(x=d.x + origin)) for origin in (0, 50))
    for term in ("x", "s(z)"):
        tables = (each.partial_effect(term)[["fit", "se"]] for each in (m, moved))
        assert_frame_equal(*tables, atol=1e-6)
    line = moved.partial_effect("x")
    assert_allclose(line["fit"], (line["x"] - 50 - d.x.mean()) * m.coef["x"], atol=1e-6)
    average = moved.effect("z", n=3, average=True)
    assert_allclose(average["fit"], [m.predict(d.assign(z=each)).mean() for each in average["z"]], rtol=1e-5)


def test_a_table_of_criteria_counts_events_as_the_model_does(d):
    m = cox(PLAIN, d)
    assert_allclose(bt.aic_table(m)["bic"], m.bic)


def test_two_hazards_are_compared_by_their_ratio(d):
    m, pair = cox(PLAIN, d), sorted(set(d.g))[:2]
    found = m.difference("x", "g", pair[::-1], type="response")
    assert_allclose(found["fit"], m.contrast("g")["fit"][0])
    (ax,) = m.plot_difference("x", "g", pair, type="response").axes
    assert ax.get_ylabel() == "Hazard ratio"
    pyplot.close("all")
