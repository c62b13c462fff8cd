"""In each database, the SQL gives what `predict` gives: within the data, beyond it, and with gaps."""

import sqlite3
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from scipy.special import expit

import batten as bt
from batten.formula.elementwise import MATHEMATICAL
from batten.sklearn import GAMRegressor

pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")

SITES = [f"{first}{k}" for first in ("a", "B", "é", "_", " ", "Z-") for k in range(9)]


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    x, z, site = rng.random(rows), rng.normal(size=rows), rng.integers(len(SITES), size=rows)
    group = rng.integers(4, size=rows)
    eta = np.sin(5 * x) + 0.3 * z + 0.2 * group + np.sin(site) * (0.4 + 0.3 * z)
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(3 * 8760, size=rows), "h")
    latent = eta + rng.logistic(size=rows)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "u": rng.uniform(1, 9, rows).round(1),
            "n": pd.array(rng.integers(1, 8, rows), "Int64"),
            "id": pd.array(7 * site - 20, "Int64"),
            "third": rng.integers(1, 30, rows) / 3,
            "g": np.array(list("abcd"))[group],
            "h": rng.choice(["a", "b"], rows),
            "site": np.array(SITES)[site],
            "grade": pd.Categorical.from_codes(
                rng.integers(3, size=rows), ["low", "mid", "high"], ordered=True
            ),
            "code": pd.Categorical(rng.choice([10.0, 20.0, 30.0], rows)),
            "flag": pd.array(rng.random(rows) < 0.4, "boolean"),
            "gappy": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "holey": rng.choice(np.array(["p", "q", "NA", None]), rows),
            "written": rng.choice(["1.5", "2", "-3e1", "n/a"], rows),
            "when": when,
            "zoned": when.tz_localize("UTC").tz_convert("Europe/London"),
            "day": when.strftime("%Y-%m-%d"),
            "y": eta + rng.normal(0, 0.4, rows),
            "count": rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, rows)) * (rng.random(rows) < 0.8),
            "event": 1 * (rng.random(rows) < expit(eta)),
            "cost": rng.gamma(9, (3 + eta / 2) / 9),
            "choice": pd.cut(latent, [-np.inf, -0.5, 0.5, 1.5, np.inf], labels=list("wxyz")),
        }
    )


DATA = simulate(400, 1)


def new_rows():
    """Fresh rows and some of the model's own; then rows out of range, with new levels, and with gaps."""
    new = pd.concat(
        [simulate(60, 2), DATA[:20], DATA.nlargest(1, "x"), DATA.nsmallest(1, "x")], ignore_index=True
    )
    new = new.drop(columns=["y", "count", "event", "cost", "choice"])
    new.loc[:7, "x"] = [-2.0, -0.01, 0.0, 1.0, 1.01, 3.0, 0.5, 0.25]
    new.loc[5:10, "z"] = [-9.0, 9.0, 0.0, 1.0, -1.0, 1e-9]
    new.loc[10:14, "u"] = [0.5, 1.0, 2.5, 5.0, 12.0]
    new.loc[15:17, "n"], new.loc[17:19, "id"] = [9, 40, 8], [-500, 2, 5000]
    new.loc[20:22, "g"], new.loc[22:26, "site"], new.loc[21, "h"] = "e", ["", "a", "b1", "zz", "Ω"], "c"
    for row, name in enumerate(new, 30):
        new.loc[row, name] = None
    return new


NEW = new_rows()


@cache
def fitted(formula, family="gaussian", link=None):
    return bt.gam(formula, DATA, family, link)


@pytest.fixture(scope="module")
def loaded(database):
    database.load(NEW)
    return database


def assert_agrees(database, model, new=NEW, **options):
    expected = np.asarray(model.predict(new, **{"unseen": "missing"} | options))
    assert np.isfinite(expected).mean() > 0.3
    np.testing.assert_allclose(database.predict(model, **options), expected, rtol=1e-9, atol=1e-11)


TERMS = [
    "1",
    "0 + g * h + x:z + g:x + flag + grade + code",
    "C(g, contr.sum) * x + C(factor(n), contr.helmert) + relevel(h, ref = 'b') + site",
    "factor(id) + factor(third)",
    "interaction(g, h, flag) + offset(log(u))",
    "poly(x, 9) + poly(z, u, degree = 2) * h + poly(n, 2, raw = TRUE)",
    "ns(x, 4) * g + bs(z, df = 5):u + bs(u, degree = 1, knots = c(3, 5)) + scale(n) + I(2 * ns(third, 2))",
    "cut(u, c(1, 2.5, 5, 9)) + cut(n, c(-Inf, 3, 5, Inf), right = FALSE) + cut(z, 20, labels = FALSE)",
    "cut(u, c(1, 5, 9), include.lowest = TRUE) + cbind(x, z) + as.numeric(written)",
    "addNA(holey) + is.na(gappy) + ifelse(is.na(gappy), 0, gappy) + addNA(cut(z, c(-1, 0, 1)))",
    "factor(g, levels = c('a', 'b', 'c'), labels = c('one', 'two', 'one')) + as.numeric(grade)",
    "s(x) + s(z, bs = 'cr') + s(u, bs = 'ps', m = c(1, 1)) + s(n, k = 5, bs = 'bs')",
    "s(x, m = 3) + s(log(u), bs = 'cs') + s(z, bs = 'ad', k = 15)",
    "s(x, bs = 'cc') + s(u, bs = 'cp') + s(z, bs = 'gp', xt = list(max.knots = 30))",
    "s(u, by = g, k = 4) + s(x, by = z, bs = 'cr') + s(n, by = grade, k = 4)",
    "te(x, z) + ti(u, n, k = 3, by = h)",
    "t2(x, u, k = 3) + te(z, n, third, k = 3)",
    "te(x, u, bs = 'tp', k = 4) + ti(z, g, bs = c('cr', 're'), k = 4)",
    "s(n, third, k = 12)",
    "s(site, bs = 're') + s(site, z, bs = 're') + s(g, h, bs = 're')",
    "s(x, site, bs = 'fs', k = 4) + s(u, g, bs = 'sz', k = 4)",
    "x + (z | site) + (1 | g/h)",
    "x + (0 + h | g) + (z || id)",
    "s(when, bs = 'cr') + factor(wday(when)) + hour(when) + month(when)",
    "s(impute(gappy), bs = 'pl') + s(is.na(gappy), bs = 're') + s(impute(as.numeric(written)), k = 3)",
    "ti(impute(x), addNA(holey), bs = c('pl', 're'), k = 4) + s(addNA(g), addNA(flag), bs = 're')",
    "s(yday(as.Date(day)), bs = 'cc') + year(day)",
]


@pytest.mark.parametrize("terms", TERMS)
def test_terms(loaded, terms):
    assert_agrees(loaded, fitted(f"y ~ {terms}"))


@pytest.mark.parametrize(
    "terms",
    [
        "g * h * x + C(factor(n), contr.sum) + log(u) + cut(z, c(-5, 0, 5)) + offset(u / 9)",
        "s(u, by = g, k = 4) + s(x, bs = 'cc') + x + s(when, bs = 'cr') + (1 | site) + ns(z, 3):h + sin(n)",
        "s(u, g, h, bs = 'sz', k = 3) + te(x, z, k = 3)",
    ],
)
def test_unseen_levels_can_be_averaged_and_numbers_held(loaded, terms):
    model = fitted(f"y ~ {terms}")
    assert_agrees(loaded, model, unseen="average")
    assert_agrees(loaded, model, beyond="constant")


POSITIVE = ("acosh", "log10", "log2", "qlogis", "qnorm", "sqrt")
EXPRESSIONS = [
    *(f"{name}(z / 4)" for name in MATHEMATICAL if name not in POSITIVE),
    "acosh(u + 0.7)", "sqrt(x)", "qnorm(u / 10)", "qlogis(u / 10)", "log(u, 3)",
    "floor(log10(n * 125))", "floor(log2(n))", "lfactorial(n * 50)", "pnorm(3 * z)", "atan2(z, x)", "n / 2",
    "n %/% 2", "-n %% 3", "u %% 0.1", "u %/% 0.1", "u %% -2", "z %% n", "n^-1", "2^n", "x^0.5", "x^n", "z^n",
    "round(n / 2)", "round(u / 2, 1)", "signif(z, 2)", "as.integer(z * 3)", "n - (x - z)", "n / (u * n)",
    "-(-z)", "pmax(x, z, 0.2)", "pmin(gappy, z, na.rm = TRUE)", "ifelse(z > 0, log(z), 1 / (z - 1))",
    "x - mean(x)", "x > 0.5 & gappy > 0", "x > 0.5 | gappy > 0", "!flag", "xor(flag, z > 0)", "flag & TRUE",
    "as.logical(n - 2)", "g == 'a'", "'b' != g", "g == h", "grade >= 'mid'", "code == 20", "flag == TRUE",
    "flag * 2", "is.na(holey)", "holey %in% c('p', NA)", "n %in% 2:4", "factor(n) == 3",
    "ifelse(flag, g, holey) == 'p'", "as.character(n) == '2'", "ifelse(x > 0.5, NA, z)",
    "ifelse(flag, z > 0, FALSE)", "when > as.Date('2022-03-01')", "as.Date(when)",
    "abs(" * 22 + "z" + " - 0.1)" * 22,
    "".join(f"ifelse(x < {k / 20}, '{'ab'[k % 2]}', " for k in range(20)) + "'c'" + ")" * 20 + " == 'a'",
    " + ".join(["x"] * 1001),
]  # fmt: skip


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda each: each[:40])
def test_formula_functions(loaded, expression):
    model = fitted(f"y ~ 0 + offset(I({expression})) + flag")
    found = loaded.predict(model)
    # `predict` refuses a batch in which the function is infinite, and the SQL gives NULL for that row.
    for row in np.flatnonzero(np.isnan(found[:20])):
        try:
            assert np.isnan(model.predict(NEW[row : row + 1])[0])
        except bt.BattenError as error:
            assert "infinite" in str(error)  # noqa: PT017
    kept = ~np.isnan(found) | (NEW.index >= 20)
    np.testing.assert_allclose(found[kept], model.predict(NEW[kept]), rtol=1e-10, atol=1e-11)


def test_calendar_parts_are_those_of_the_zone(loaded):
    assert_agrees(loaded, fitted("y ~ zoned"))
    model = fitted("y ~ hour(zoned) + yday(zoned)")
    if loaded.dialect == "sqlite":
        with pytest.raises(bt.BattenError, match=r"`hour\(zoned\)`.*no time zones"):
            model.to_sql("sqlite")
    else:
        assert_agrees(loaded, model)


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("count", "poisson", "log"),
        *(("event", "binomial", link) for link in ("logit", "probit", "cloglog", "cauchit")),
        *(("cost", "gamma", link) for link in ("inverse", "sqrt", "inverse_squared", "power(1/3)")),
        ("Surv(cost, event)", "cox", None),
        ("Surv(cost, event)", "weibull", None),
        ("y", bt.families.Quantile(0.8), None),
    ],
)
def test_links(loaded, response, family, link):
    model = fitted(f"{response} ~ s(x, bs = 'cr', k = 5) + z + g", family, link)
    assert_agrees(loaded, model)
    assert_agrees(loaded, model, type="link")


@pytest.mark.parametrize(
    ("response", "family", "further"),
    [
        ("y", "gaussian", "sigma ~ z + offset(u / 9)"),
        ("y", "gumbel", "sigma ~ z"),
        ("y", "shash", "tail ~ flag"),
        ("cost", "box_cox", "nu ~ 1"),
        ("y", "gev", "xi ~ flag"),
        ("count", "zero_inflated_poisson", "zero ~ z"),
        ("count", "hurdle_negative_binomial", "presence ~ z"),
        ("cost", "tweedie", "scale ~ z"),
    ],
)
def test_several_parameters(loaded, response, family, further):
    model = fitted(f"list({response} ~ s(x, bs = 'cr', k = 5) + g, {further})", family)
    assert_agrees(loaded, model)
    assert_agrees(loaded, model, type="link")
    for parameter in model.formulas:
        assert_agrees(loaded, model, parameter=parameter)


@pytest.mark.parametrize(
    ("family", "link"), [("multinomial", None), ("ordinal", None), ("ordinal", "probit")]
)
def test_classes(loaded, family, link):
    model = fitted("choice ~ s(x, bs = 'cr', k = 4) + z + h", family, link)
    for name in "wxz":
        assert_agrees(loaded, model, parameter=name)
    assert_agrees(loaded, model, type="link", parameter="x" if family == "multinomial" else None)
    with pytest.raises(bt.BattenError, match="Name one"):
        model.to_sql(loaded.dialect)


def test_an_estimators_default_model_predicts_every_row(loaded):
    names = ["x", "z", "g", "site", "code", "flag", "gappy", "holey", "when", "day"]
    estimator = default_estimator(tuple(names))
    found = loaded.predict(estimator.model_, beyond="constant")
    np.testing.assert_allclose(found, estimator.predict(NEW[names]), rtol=1e-9)


@cache
def default_estimator(names):
    return GAMRegressor().fit(DATA[list(names)], DATA.y + DATA.gappy.fillna(2) + DATA.flag * DATA.z)


def test_backfitting(loaded):
    assert_agrees(loaded, bt.backfit("y ~ s(x, df = 4) + lo(z) + g", DATA))


def test_autocorrelated_residuals_are_left_out_only_on_request(loaded):
    model = bt.gam("y ~ z", DATA.assign(t=np.arange(len(DATA))), correlation=bt.AR1("t"))
    with pytest.raises(bt.BattenError, match="forecast=False"):
        model.to_sql(loaded.dialect)
    np.testing.assert_allclose(loaded.predict(model, forecast=False), model.predict(NEW), rtol=1e-9)


def test_excluded_terms_need_no_column(loaded):
    model = fitted("y ~ s(u, by = g, k = 4) + z + (1 | site)")
    assert_agrees(loaded, model, exclude=["(1 | site)", "s(u):gb"])
    assert "site" not in model.to_sql(loaded.dialect, exclude="(1 | site)")


def test_a_saved_model_writes_the_same(loaded, tmp_path):
    model = fitted("count ~ s(x) + g + code + I(grade > 'low') + (z | site)", "poisson")
    model.save(tmp_path / "model.batten")
    assert_agrees(loaded, bt.load(tmp_path / "model.batten"), unseen="average", beyond="constant")


class TestOtherTables:
    """These replace the table, so they come last."""

    def test_thousands_of_pieces_levels_and_terms(self, database):
        rng = np.random.default_rng(0)
        data = pd.DataFrame({"x": rng.random(6000), "g": [f"{'aBé'[k % 3]}{k % 3000}" for k in range(6000)]})
        data["y"] = np.sin(9 * data.x) + np.tile(rng.normal(size=3000), 2) + rng.normal(size=6000)
        new = data[::40].assign(x=np.linspace(-0.2, 1.2, 150))
        database.load(new)
        model = bt.gam("y ~ s(x, xt = list(max.knots = 2000)) + s(g, bs = 're')", data)
        assert model.to_sql(database.dialect).count(" < ") > 2000
        assert_agrees(database, model, new)
        assert_agrees(
            database, bt.lm("y ~ " + " + ".join(f"offset(x / {k})" for k in range(2, 1100)), data[:9]), new
        )

    @pytest.mark.parametrize(
        ("formula", "family", "link", "parameter"),
        [
            ("count ~ z", "poisson", None, None),
            *(("event ~ z", "binomial", link, None) for link in ("logit", "probit", "cloglog")),
            ("choice ~ z", "multinomial", None, "y"),
            ("list(count ~ z, presence ~ z)", "hurdle_poisson", None, None),
        ],
    )
    def test_no_value_stops_the_query(self, database, formula, family, link, parameter):
        model, new = (
            fitted(formula, family, link),
            pd.DataFrame({"z": [-1e50, -1e5, -300, -30, 30, 300, 1e5, 1e50]}),
        )
        database.load(pd.concat([new, pd.DataFrame({"z": [np.inf]})]))
        found, expected = (
            database.predict(model, parameter=parameter),
            model.predict(new, parameter=parameter),
        )
        finite = np.isfinite(expected)
        np.testing.assert_allclose(found[:-1][finite], expected[finite], rtol=1e-9, atol=1e-140)
        assert np.isnan(found[:-1][np.isinf(expected)]).all()
        assert np.isnan(found[-1])

    def test_columns_of_other_types(self, database):
        model, new = (
            fitted("y ~ I(n / 2) + x + flag + factor(id) + code"),
            DATA[["n", "x", "flag", "id", "code"]][:20],
        )
        for other in (new.astype(str), new.astype(float)):
            database.load(other)
            assert_agrees(database, model, new)

    def test_a_word_among_numbers_is_never_zero(self, database):
        database.load(pd.DataFrame({"z": ["1.5", "", "NA"]}))
        model = fitted("y ~ z")
        if database.dialect == "sqlite":
            assert np.isnan(database.predict(model)).tolist() == [False, True, True]
        else:
            with pytest.raises((duckdb.ConversionException, psycopg.DataError)):
                database.predict(model)

    def test_names_and_labels_stay_text(self, database):
        labels = ["it's", "'); DROP TABLE new; --", "back\\", "{0}", "_0_", "a\nb", "?", "$1", "/* é"]
        names = {"x": 'a"; --', "g": "select", "z": "batten_1_0_", "u": "{0} [b]"}
        data = DATA[[*names, "event"]].assign(g=np.resize(labels, len(DATA))).rename(columns=names)
        model = bt.glm("event ~ .", data, "binomial", "probit")
        database.load(data[:20])
        assert_agrees(database, model, data[:20])

    def test_columns_can_be_renamed_and_qualified(self, database):
        data = DATA[["y", "x", "z"]].rename(columns={"z": "X"})
        model = bt.lm("y ~ x + X", data)
        database.load(DATA[["x", "z"]][:9])
        text = model.to_sql(database.dialect, columns={"X": "z"}, table="Own")
        found = database.select(text, 'new AS "Own", (SELECT 1 AS x) AS other')
        np.testing.assert_allclose(found, model.predict(data[:9]), rtol=1e-12)
        with pytest.raises(
            (sqlite3.OperationalError, duckdb.BinderException, psycopg.errors.UndefinedColumn)
        ):
            database.predict(model, columns={"X": "absent"})
