import io

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import batten as bt
from batten.cli.commands import program


@pytest.mark.filterwarnings("always::batten.BattenWarning")
def test_the_command_prints_every_groups_tests_and_names_its_failures(data, tmp_path):
    data = pd.concat([data.replace({"g": {"a": "=a"}}), data[:2].assign(g="few"), data[:2].assign(g="fewer")])
    data.to_csv(path := str(tmp_path / "d.csv"), index=False)
    command = ["fit", "count ~ z + s(x)", path, "--family", "poisson", "--by", "g"]
    result = CliRunner().invoke(program, command)
    assert all(f"For `{name}`" in result.stderr for name in ("few", "fewer"))
    printed = pd.read_csv(io.StringIO(result.stdout), index_col=["g", "term"])
    assert list(printed.index.unique("g")) == ["'=a", "b", "c", "d"]
    summary = bt.gam("count ~ z + s(x)", data[data.g == "b"], "poisson").summary()
    assert_allclose(printed.loc["b"].p_value, [*summary.coefficients.p_value, *summary.smooths.p_value])
    assert "--subset" in CliRunner().invoke(program, [*command, "--save", "m"]).output
