import json
from pathlib import Path

import pytest

from batten.data.source import in_memory
from batten.formula import evaluate, freeze, parse_expression, pending
from batten.surveys.surveying import survey

ORACLE = json.loads(Path(__file__).with_name("oracle.json").read_text())


def pytest_generate_tests(metafunc):
    """A test with an argument `r_labels` runs once for each of the oracle's `labels`, and so on."""
    for name in metafunc.fixturenames:
        if name.startswith("r_"):
            metafunc.parametrize(name, ORACLE[name.removeprefix("r_")])


@pytest.fixture(scope="session")
def oracle_data():
    return ORACLE["data"]


@pytest.fixture(scope="session")
def learn():
    """Parse an expression and freeze it on some columns, as a fit does."""

    def learn(expr, columns, frequencies=None):
        expr = parse_expression(expr, list(columns)) if isinstance(expr, str) else expr
        while wanted := pending([expr]):
            chunk = {each.label: evaluate(each, columns) for each in wanted}
            expr = freeze(expr, survey(in_memory([(chunk, frequencies)]), chunk, counted=chunk).columns)
        return expr

    return learn
