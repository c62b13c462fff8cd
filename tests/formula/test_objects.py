"""Named lists in `xt`, and the objects that `env=` lends them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import batten as bt
from batten.formula import Environment, NamedList, parse_formula
from batten.storage.entries import Entry
from batten.storage.expressions import read_expression, write_expression


def xt(text, **env):
    term = parse_formula(f"y ~ s(x, xt = {text})", ["y", "x"], Environment(env)).terms[0]
    return dict(term.smooth.keywords)["xt"]


def test_a_mapping_is_copied_with_its_keys_as_labels():
    nb = {1: [2], np.int64(2): np.array([1]), "c": set()}
    found = xt("list(nb = nb, k = 2 + 3)", nb=nb)
    nb[1].append(9)
    assert found.label == "list(nb = nb, k = 2 + 3)"
    assert found.value == NamedList(("nb", "k"), (NamedList(("1", "2", "c"), ((2.0,), (1.0,), ())), 5.0))


def test_tables_and_matrices_pass_through_a_model_file():
    table = pd.DataFrame(np.eye(2), index=["a", "b"], columns=["b", "a"])
    written = write_expression(xt("list(t = t, s = s)", t=table, s=sparse.csr_matrix([[0, 2], [3, 0]])))
    dense, thin = read_expression(Entry(written)).value.values
    assert (dense.rows, dense.columns, dense.values.tolist()) == (("a", "b"), ("b", "a"), [[1, 0], [0, 1]])
    assert thin.values.toarray().tolist() == [[0, 2], [3, 0]]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(times, xt = list(nb = lost))", "needs `lost` from Python"),
        ("s(times, xt = list(max.knots = f))", "type builtin_function"),
        ("s(times, xt = list(max.knot = 50))", "max.knots"),
        ("s(times, xt = list(max.knots = 5))", "at least 10 as `max.knots`"),
        ("s(times, bs = 'cr', xt = list(max.knots = 50))", "reads nothing"),
        ("s(times, xt = 3)", "a list with names"),
        ("s(times, xt = list(seed = nb), k = nb)", "belong in a smooth's `xt`"),
    ],
)
def test_a_bad_xt_is_refused(term, message):
    data = {"times": np.arange(30.0), "y": np.sin(np.arange(30.0))}
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(f"y ~ {term}", data, env={"f": len, "nb": {"a": []}})


def test_max_knots_sets_how_many_points_are_knots():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 300))
    data = {"x": x, "z": z, "y": np.sin(x) * z + noise}
    few = bt.gam("y ~ s(x, z, xt = list(max.knots = 60, seed = 2))", data)
    every = bt.gam("y ~ s(x, z)", data)
    assert 0 < np.abs(few.fitted - every.fitted).max() < 0.3
    product = bt.gam("y ~ te(x, z, bs = c('tp', 'cr'), xt = list(list(max.knots = 300), NULL))", data)
    assert product.converged
