"""What `to_sql` refuses, the dialects that are not run here, and the command line."""

from dataclasses import dataclass

import numpy as np
import pytest
import sqlglot
from click.testing import CliRunner
from sqlglot import exp

import batten as bt
from batten.cli.commands import program
from batten.formula import functions
from batten.sql import text, variables
from batten.sql.query import DIALECTS


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ lag(z, 1, time = t)", {}, r"`lag\(z, 1, time = t\)` cannot be written in SQL: a lag"),
        ("y ~ s(M, k = 4)", {}, r"`s\(M\)` cannot be written in SQL: `M` is a matrix"),
        ("y ~ s(x, z, bs = 'sos', k = 6)", {}, r"`s\(x,z\)` cannot be written in SQL: .* sphere"),
        ("y ~ x", {"offset": np.ones(300)}, "offset was an array"),
        (
            ["cost ~ x", "nu ~ x"],
            {"family": "box_cox"},
            r'`box_cox` cannot be written in SQL: .* parameter="mu"',
        ),
    ],
)
def test_what_cannot_be_written_is_named(data, formula, options, message):
    columns = {**data, "t": np.arange(300), "M": data[["x", "w"]].to_numpy()}
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(formula, columns, **options).to_sql()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "postgress"}, "Did you mean `postgres`"),
        ({"dialect": "sqlite"}, "`x`, `X` are one and the same"),
        ({"unseen": "error"}, "cannot raise an error"),
        ({"columns": {"xx": "a"}}, "no column of the model called `xx`"),
        ({"columns": ["x"]}, "must map"),
        ({"columns": {"x": 1}}, "cannot be the name"),
        ({"table": ""}, "cannot be the name"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.lm("y ~ x + X", data.assign(X=data.z)).to_sql(**options)


def test_too_long_a_term_is_named(data, monkeypatch):
    monkeypatch.setattr(text, "MOST_CHARACTERS", 10_000)
    with pytest.raises(bt.BattenError, match=r"`te\(x,z\)` cannot be written in SQL: .* 10,000 characters"):
        bt.gam("y ~ g + te(x, z)", data).to_sql()


def test_a_link_of_the_users_own_needs_elementary_functions(data):
    @dataclass(frozen=True)
    class Softplus(bt.families.Link):
        def link(self, mu):
            return np.log(np.expm1(mu))

        def inverse(self, eta):
            return np.logaddexp(0, eta)

    with pytest.raises(bt.BattenError, match=r"`custom` cannot be written in SQL: .* `logaddexp`"):
        bt.glm("cost ~ x", data, "gamma", Softplus()).to_sql()


def test_every_function_of_a_row_has_its_sql():
    own = {name for name, each in functions.FUNCTIONS.items() if isinstance(each, functions.Elementwise)}
    assert own - set(variables.FUNCTIONS) == {functions.HELD, "lag", "Surv"}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_reads_names_and_labels_back(data, dialect):
    name, label = "a\"]' b", "x\\'; --"
    data = data.assign(**{name: data.g.replace("b", label)})
    written = bt.gam(f"event ~ `{name}` + s(x, bs = 'cr', k = 3)", data, "binomial").to_sql(dialect)
    (tree,) = sqlglot.parse(f"SELECT {written}", dialect)
    assert {each.name for each in tree.find_all(exp.Column)} == {name, "x"}
    assert label in {each.name for each in tree.find_all(exp.Literal, exp.National)}
    assert len(list(tree.find_all(exp.Select))) == 1


def test_the_command_writes_a_saved_models_sql(data, tmp_path):
    model, path = bt.gam("count ~ g + s(x) + z", data, "poisson"), str(tmp_path / "model.batten")
    model.save(path)
    options = ["--dialect", "duckdb", "--type", "link", "--exclude", "z", "--beyond", "constant"]
    options += ["--column", "x", "é", "--table", "t"]
    result = CliRunner().invoke(program, ["sql", path, *options], catch_exceptions=False)
    expected = model.to_sql("duckdb", "link", exclude="z", beyond="constant", columns={"x": "é"}, table="t")
    assert result.stdout_bytes.decode() == expected + "\n"
    bt.lowess(data.x, data.y).save(path)
    result = CliRunner().invoke(program, ["sql", path])
    assert result.exit_code == 1
    assert "smoother cannot be written in SQL" in result.stderr
