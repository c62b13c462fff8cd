"""Rating tables, lift and actual against expected."""

import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import mannwhitneyu

import batten as bt
from batten.inference.business import experience

EACH_AGE = {"age": range(18, 49)}


@pytest.fixture(scope="module")
def d():
    rng, n = np.random.default_rng(5), 1500
    d = pd.DataFrame(
        {"age": rng.integers(18, 48, n), "power": rng.integers(1, 9, n), "v": rng.gamma(3, 1, n)}
    )
    d["zone"], d["sex"] = rng.choice(list("ABC"), n, p=[0.2, 0.5, 0.3]), rng.choice(["F", "M"], n)
    d["make"], d["years"] = rng.integers(0, 8, n), rng.uniform(0.2, 2, n)
    d["model"] = [f"m{k}" for k in 2 * d.make + rng.integers(0, 2, n)]
    d["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    d["bonus"] = d.power.where(rng.random(n) < 0.8)
    eta = np.sin(d.age / 6) * (0.3 + 0.3 * (d.sex == "M")) + 0.1 * d.power + 0.3 * (d.zone == "A")
    d["n"] = rng.poisson(d.years * np.exp(eta + rng.normal(0, 0.3, 16)[d.model.str[1:].astype(int)]))
    return d


def counts(terms, d, family="poisson"):
    return bt.gam(f"n ~ {terms} + offset(log(years))", d, family)


@pytest.fixture(scope="module")
def m(d):
    return counts("zone + s(age) + log(v)", d)


@pytest.mark.parametrize(
    ("terms", "tables"),
    [
        ("0 + zone * sex + poly(age, 2) + log(age)", "zone sex age zone:sex"),
        ("zone * sex * I(age + 1.7e9)", "zone sex age zone:sex age:zone age:sex age:zone:sex"),
        ("s(age, by = sex) + s(age, k = 4, by = power)", "sex age:sex age:power"),
        ("s(age) + ti(age, power, k = 4) + ordered(zone)", "zone age age:power"),
        ("s(age) + (1 | make/model)", "age make make:model"),
        ("(power | model) + s(age, make, bs = 'fs', k = 4)", "age:make power:model"),
        ("zone + s(zone, make, bs = 're') + s(age, zone, bs = 'sz', k = 4)", "zone make:zone age:zone"),
        ("cut(v, 3) + I(age > 30) + age + factor(month(day))", "v I(age>30) age factor(month(day))"),
        ("ifelse(is.na(bonus), 0, bonus) + is.na(bonus) + age", "bonus is.na(bonus) age"),
    ],
)
def test_the_base_rate_times_the_relativities_is_the_prediction(d, terms, tables):
    if "make, bs = 'fs'" in terms or "zone, make" in terms:
        d = d.assign(make=d.make.astype(str))
    m = counts(terms, d)
    book = m.rating_table(EACH_AGE if "age" in terms else None)
    assert {frozenset(name.replace(" ", "").split(":")) for name in book.tables} == {
        frozenset(name.split(":")) for name in tables.split()
    }
    assert_allclose(book.predict(d), m.predict(d), rtol=1e-6 if "e9" in terms else 1e-10)
    for table in book.tables.values():
        assert_allclose(table.exposure.sum(), d.years.sum())
    new = d[:4].assign(model="new", age=[20, 30, 40, np.nan])
    assert_allclose(book.predict(new), m.predict(new), rtol=1e-6)


def test_the_tables_alone_give_the_prediction(d):
    m = counts("zone * sex + te(age, power, k = 3) + (1 | model)", d)
    book, rate = m.rating_table(EACH_AGE), d.years.to_numpy()
    rows = d.assign(age=[f"[{a}, {a + 1})" for a in d.age], power=d.power.astype(str))
    for name, table in book.tables.items():
        rate = rate * rows.merge(table, "left", name.split(":")).relativity.to_numpy()
    assert_allclose(book.base_rate * rate, m.predict(d))


def test_relativities_are_rate_ratios_against_the_base(d):
    m = bt.glm("n ~ zone + sex + offset(log(years))", d, "poisson")
    assert m.rating_table().base["zone"] == "B"
    book = m.rating_table(base={"zone": "A", "sex": "F"})
    assert_allclose(book.base_rate, np.exp(m.coef.iloc[0]))
    ratios = m.rate_ratios(method="wald").loc[["zoneB", "zoneC"]]
    assert_allclose(book["zone"][["relativity", "lower", "upper"]], np.vstack([np.ones(3), ratios]))
    assert_allclose(book["zone"].exposure, d.groupby("zone").years.sum())
    assert book.table.factor.tolist() == ["zone"] * 3 + ["sex"] * 2


def test_a_band_is_rated_at_its_mean(d, m):
    book = m.rating_table({"age": [25, 40, 60, 70], "v": 4}, {"age": 45})
    ages, bands = book["age"], pd.cut(d.age, [0, 25, 40, 60], right=False)
    assert ages.age.tolist() == ["< 25", "[25, 40)", "[40, 60)", "[60, 70)"]
    means = (d.age * d.years).groupby(bands, observed=True).sum() / d.years.groupby(
        bands, observed=True
    ).sum()
    assert_allclose(ages["age at"], [*means, 65])
    curve = m.effect("age", at={"age": ages["age at"]}, reference=means.iloc[2], type="ratio")
    assert_allclose(ages[["relativity", "lower", "upper"]], curve[["fit", "lower", "upper"]])
    assert len(book["v"]) == 4
    assert_allclose(book.predict(d[:1].assign(age=5)), book.predict(d[:1].assign(age=24)))


def test_bands_of_dates(d):
    m = counts("s(day, k = 4) + s(yday(day), bs = 'cc', k = 5)", d)
    book = m.rating_table({"day": ["2021-01-01", "2022-01-01"], "yday(day)": 4}, {"day": "2020-03-01"})
    assert book["day"].day.tolist() == ["< 2021-01-01", "[2021-01-01, 2022-01-01)", "≥ 2022-01-01"]
    assert_allclose(book["day"].exposure, d.years.groupby(d.day.dt.year).sum())
    assert book["day"].relativity[0] == 1


def test_other_kinds_of_model(d):
    models = [
        (bt.glm("I(n > 1) ~ zone * power", d, "binomial"), None),
        (bt.glm("Surv(v, n > 0) ~ zone + power + strata(sex)", d, "cox"), None),
        (bt.gam("Surv(v, n > 0) ~ power + (1 | model)", d, "cox"), None),
        (bt.backfit("n ~ zone + s(power, df = 3)", d, "poisson"), None),
        (bt.gam(["v ~ zone", "sigma ~ power + sex"], d), "sigma"),
        (bt.glm(["n ~ zone + offset(log(years))", "zero ~ sex"], d, "zero_inflated_poisson"), "mu"),
    ]
    for model, parameter in models:
        book = model.rating_table(parameter=parameter)
        assert_allclose(book.predict(d), model.predict(d, parameter=parameter))
    with pytest.raises(bt.BattenError, match="parameter="):
        model.rating_table()


def test_a_loaded_model_and_one_from_parquet(d, m, tmp_path):
    m.save(tmp_path / "m.batten")
    loaded, book = bt.load(tmp_path / "m.batten"), m.rating_table()
    assert loaded.rating_table().table.level.tolist() == book.table.level.tolist()
    assert_allclose(loaded.rating_table()["zone"].relativity, book["zone"].relativity)
    assert_allclose(loaded.rating_table().predict(d), book.predict(d), rtol=0.1)
    ages = [each.rating_table(EACH_AGE, {"age": 30})["age"].relativity for each in (loaded, m)]
    assert_allclose(*ages)
    pd.testing.assert_frame_equal(loaded.lift(d), m.lift())
    d.to_parquet(path := tmp_path / "d.parquet", row_group_size=200)
    streamed = counts("zone + s(age) + log(v)", path)
    pd.testing.assert_frame_equal(streamed.rating_table().table, book.table, rtol=1e-5)
    pd.testing.assert_frame_equal(m.actual_expected(path, ["sex", "v"]), m.actual_expected(d, ["sex", "v"]))
    assert_allclose(m.lift(path).attrs["gini"], m.lift().attrs["gini"])


def test_a_pickled_book_holds_no_other_columns(m):
    assert b"bonus" not in pickle.dumps(m.rating_table())


def test_the_workbook(d, tmp_path):
    odd = d.assign(zone=d.zone.replace({"A": "=1+1"})).rename(columns={"sex": "a/b"})
    book, path = counts("zone * `a/b` + s(age)", odd).rating_table(), tmp_path / "book.xlsx"
    book.to_excel(path)
    book.to_excel(path)
    sheets = openpyxl.load_workbook(path)
    assert sheets.sheetnames == ["(base)", "zone", "a_b", "age", "zone_a_b"]
    assert_allclose(sheets["(base)"]["B4"].value, book.base_rate)
    assert (sheets["zone"]["A2"].value, sheets["zone"]["A2"].data_type) == ("=1+1", "s")
    assert_allclose(pd.read_excel(path, "age", engine="openpyxl").relativity, book["age"].relativity)
    d.to_excel(path)
    with pytest.raises(bt.BattenError, match="not replaced"):
        book.to_excel(path)


def test_lift_and_gini(d, m):
    table, rate = m.lift(bins=5), m.predict(d) / d.years
    assert_allclose(table.exposure, d.years.sum() / 5, atol=d.years.max())
    assert_allclose(table[["rows", "actual", "expected"]].sum(), [len(d), d.n.sum(), m.fitted.sum()])
    assert table.expected_rate.is_monotonic_increasing
    pairs = np.sign(np.subtract.outer(*[rate.to_numpy()] * 2))
    assert_allclose(table.attrs["gini"], d.n @ pairs @ d.years / d.n.sum() / d.years.sum())


def test_equal_rates_are_not_ranked(d):
    table = bt.glm("n ~ offset(log(years))", d, "poisson").lift(d.sort_values("n"))
    assert (len(table), table.attrs["gini"]) == (1, pytest.approx(0, abs=1e-12))


def test_the_normalized_gini_of_two_classes_is_twice_the_auc_less_one(d):
    d = d.assign(claim=np.where(d.n > 1, "yes", "no"))
    m = bt.glm("claim ~ zone + power", d, "binomial")
    p, yes = m.predict(d), d.n > 1
    auc = mannwhitneyu(p[yes], p[~yes]).statistic / yes.sum() / (~yes).sum()
    assert_allclose(m.lift(d).attrs["normalized_gini"], 2 * auc - 1)
    classes = bt.glm("claim ~ zone + power", d, "multinomial")
    assert_allclose(classes.lift(d, parameter="yes").attrs["normalized_gini"], 2 * auc - 1)


def test_every_way_to_give_exposure_agrees(d, m):
    d = d.assign(rate=d.n / d.years)
    weighted = bt.gam("rate ~ zone + s(age) + log(v)", d, "quasipoisson", weights="years", sp=m.sp)
    expected = m.actual_expected(d, "sex")
    for found in (
        m.actual_expected(by="sex", exposure="years"),
        m.actual_expected(d, "sex", exposure=d.years[::-1]),
        weighted.actual_expected(d, "sex"),
        weighted.actual_expected(d, "sex", exposure="years"),
    ):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5)
    sums = d.assign(mu=m.fitted).groupby("sex")[["years", "n", "mu"]].sum()
    assert_allclose(expected[["exposure", "actual", "expected"]], sums)


def test_frequencies_count_as_repeated_rows(d):
    packed = bt.glm("n ~ zone + v", d, "poisson", frequencies="power")
    spread = bt.glm("n ~ zone + v", d.loc[d.index.repeat(d.power)], "poisson")
    pd.testing.assert_frame_equal(packed.lift(), spread.lift(), rtol=1e-6)


def test_actual_against_expected_by_any_column(d, m):
    assert m.actual_expected(d, "bonus").bonus.tolist() == [*"12345678", "(missing)"]
    assert m.actual_expected(d, "day", bands=["2021-01-01"]).rows[0] == (d.day.dt.year == 2020).sum()
    assert_allclose(m.actual_expected(d, "v").exposure, d.years.sum() / 10, rtol=0.1)
    assert_allclose(m.actual_expected().ratio, 1)
    ordered = d.assign(sex=pd.Categorical(d.sex, ["M", "F"]))
    assert m.actual_expected(ordered, "sex").sex.tolist() == ["M", "F"]
    new = d.assign(zone=d.zone.replace({"A": "Z"}))
    assert m.actual_expected(new, "zone", unseen="missing").zone.tolist() == ["B", "C"]
    assert m.actual_expected(new, "zone", unseen="average").zone.tolist() == ["B", "C", "Z"]


def test_very_many_distinct_rates_take_bounded_memory(m, monkeypatch):
    exact = m.lift().attrs["gini"]
    monkeypatch.setattr(experience, "MOST_KEYS", 800)
    assert 0 < abs(m.lift().attrs["gini"] - exact) < 1e-3


def test_the_figures_show_their_tables(d, m):
    book = counts("zone + s(age, by = sex) + (1 | make:zone)", d).rating_table()
    zone = book.plot().axes[0]
    assert_allclose(zone.lines[0].get_ydata(), book["zone"].relativity)
    chart, lorenz = m.plot_lift(d).axes
    assert_allclose(chart.lines[1].get_ydata(), m.lift(d).actual_rate)
    assert f"{m.lift(d).attrs['gini']:.3f}" in lorenz.get_title("left")
    assert len(m.plot_actual_expected(d, ["age", "zone"]).axes) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, d: m.rating_table({"zone": 3}), "no number to band called `zone`"),
        (lambda m, d: m.rating_table({"age": [30, 20]}), "rising order"),
        (lambda m, d: m.rating_table(5), "must be a dict"),
        (lambda m, d: m.rating_table(base={"zone": "Q"}), "`Q`"),
        (lambda m, d: m.rating_table(base={"zome": "A"}), "Did you mean `zone`"),
        (lambda m, d: m.rating_table()["ages"], "Did you mean `age`"),
        (lambda m, d: bt.lm("n ~ zone", d).rating_table(), "log link"),
        (lambda m, d: m.lift(d.drop(columns="n")), "`n`"),
        (lambda m, d: m.lift(d, "-years"), "not negative"),
        (lambda m, d: m.lift(d.assign(n=np.nan)), "No row"),
        (lambda m, d: m.lift(d.assign(n="many")), "numbers"),
        (lambda m, d: m.actual_expected(d, "colour"), "`colour`"),
        (lambda m, d: m.plot_lift(d, bin=3), "Did you mean `bins`"),
        (lambda m, d: bt.glm("Surv(v, n > 0) ~ zone", d, "cox").lift(), "censored"),
    ],
)
def test_bad_input(d, m, call, message):
    with pytest.raises(bt.BattenError, match=message):
        call(m, d)


@pytest.mark.parametrize("terms", ["offset(log(years))", "log(years)"])
def test_a_response_is_a_total_if_its_exposure_is_in_the_model_under_any_link(d, terms):
    m = bt.glm(f"I(n > 0) ~ zone + {terms}", d, "binomial", "cloglog")
    found = m.actual_expected(exposure="years").iloc[0]
    assert_allclose(
        found[["actual", "expected", "exposure"]], [(d.n > 0).sum(), m.fitted.sum(), d.years.sum()]
    )
