"""What a term can ask of any basis."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.smooths.bases import BASES
from batten.smooths.basis import from_root
from batten.smooths.covariates import BasisType


@pytest.mark.parametrize(
    ("terms", "curves"),
    [
        ("s(x, by = o)", 3),
        ("s(z) + s(x, by = o)", 3),
        ("s(x, by = w) + s(x, by = o)", 3),
        ("ti(x, z) + s(x, by = o)", 3),
        ('s(x, h, bs = "fs", k = 4) + s(x, by = o)', 3),
        ("s(x) + te(x, z, by = o)", 3),
        ("s(x) + s(x, by = o)", 2),
        ("te(x, z) + s(x, by = o)", 2),
        ("s(x, by = h) + s(x, by = o)", 2),
        ("ti(x, z) + ti(x, z, by = o)", 2),
        ("s(x, by = ordered(g))", 2),
        ("s(x, by = factor(g, ordered = TRUE))", 2),
    ],
)
def test_an_ordered_by_leaves_out_its_first_level_only_beside_a_reference(frame, terms, curves):
    frame["o"] = pd.cut(frame.w, 3)
    assert len(bt.gam(f"y ~ {terms}", frame)._fit.design.terms[-1].parts) == curves


def test_of_two_ordered_bys_the_first_is_the_reference(build, frame):
    frame[["o", "p"]] = frame[["w", "z"]].apply(pd.qcut, q=3)
    assert [len(each.parts) for each in build("s(x, by = o) + s(x, by = p)", frame).smooths] == [3, 2]


@pytest.mark.parametrize("options", ["k = 5", "k = 5000", 'k = "auto"'])
def test_k_means_nothing_to_a_random_effect(frame, options):
    given, plain = (bt.gam(f'y ~ s(h, bs = "re"{each})', frame) for each in (f", {options}", ""))
    assert_allclose(given.coef, plain.coef)


@pytest.mark.parametrize("term", ['s(x, h, bs = "fs", k = 4, by = arm)', 's(h, bs = "re", by = arm)'])
def test_each_arm_shows_only_its_own_subjects(frame, term, tmp_path):
    frame["arm"] = np.where(frame.h < "C", "c", "t")
    model = bt.gam(f"y ~ arm + {term}", frame)
    model.save(tmp_path / "model.batten")
    for each in (model, bt.load(tmp_path / "model.batten")):
        labels = [label for label in each._fit.design.spans if ":arm" in label]
        assert [set(each.partial_effect(label)["h"]) for label in labels] == [set("AB"), set("CDE")]


def chain(covariates):
    """A Markov random field in which each level's neighbour is the next."""
    local = covariates.indicator()
    identity = np.eye(local.size)
    return from_root(local, identity, np.diff(identity, axis=0), local.size - 1)


@pytest.mark.parametrize(
    "term", ['s(h, bs = "chain")', 's(h, bs = "chain", by = g)', 'te(h, x, bs = c("chain", "cr"))']
)
def test_a_basis_is_one_function_and_one_line(frame, monkeypatch, term):
    monkeypatch.setitem(BASES, "chain", BasisType("chain", chain, of_levels=True))
    truth = frame.h.map(ord) - ord("C")
    model = bt.gam(f"y ~ {term}", frame.assign(y=truth + 0.1 * frame.y))
    assert np.std(model.fitted - truth) < 0.05
    assert model.summary().smooths["p_value"].max() < 1e-6


def test_fifty_deviations_with_a_smoothness_each_converge():
    chicks = bt.datasets.load("chickweight")
    model = bt.gam('weight ~ s(Time, k = 6) + s(factor(Chick), Time, bs = "sz", k = 5)', chicks)
    assert model.converged
    assert len(model.sp) == 1 + 50
