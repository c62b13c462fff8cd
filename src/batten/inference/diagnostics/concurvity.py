"""How much of each smooth the other terms could stand in for (Wood 2017, section 5.10)."""

from functools import partial

import numpy as np
import pandas as pd

from batten.arrays import Array, Index, unit_columns
from batten.design.design import Design
from batten.design.frame import Rows
from batten.engine.factor import factorise
from batten.engine.gram import Gram
from batten.engine.penalty import Penalty
from batten.errors import BattenError
from batten.fitting.fit import Fit

MEASURES = ["worst", "observed", "estimate"]
MOST_COLUMNS = 1000
"""A wider term has only the `observed` measure."""
RIDGE = 1e-11
"""The share of each column's sum of squares that keeps X'X invertible when terms overlap exactly."""


def concurvity(fit: Fit, full: bool) -> pd.DataFrame:
    """Each term against all the others, or against each other term. The parametric terms are one, `para`."""
    spans = fit.design.spans.values()
    terms = {span.label: span.columns for span in spans if span.part is not None}
    if not terms:
        raise BattenError("Concurvity measures smooths, and this model has none. Use `vif` for plain terms.")
    if plain := [span.columns for span in spans if span.part is None]:
        terms = {"para": np.concatenate(plain)} | terms
    gram = fit.source().sum(partial(_gram, fit.design))

    def measure(label: str, others: Index) -> Array:
        return _overlap(gram, fit.solution.coef, terms[label], others, label == "para")

    if full:
        every = np.arange(fit.design.size)
        values = [measure(label, np.delete(every, own)) for label, own in terms.items()]
        return pd.DataFrame(values, list(terms), MEASURES)
    pairs = [(one, other) for one in terms for other in terms if other != one]
    index = pd.MultiIndex.from_tuples(pairs, names=["term", "against"])
    return pd.DataFrame([measure(one, terms[other]) for one, other in pairs], index, MEASURES)


def _gram(design: Design, rows: Rows) -> Gram:
    return design.matrix(rows.variables).gram(rows.counts())


@np.errstate(all="ignore")
def _overlap(gram: Gram, coef: Array, own: Index, others: Index, orthonormal: bool) -> Array:
    """‖Pf‖²/‖f‖² for a curve f = X[:, own]·b, where P projects on X[:, others].

    `worst` is its largest value over b, `observed` its value at the estimate, and `estimate` the ratio of
    the two sums over the term's columns. Parametric ones are made `orthonormal` for that, because their
    whitening is learnt from a sample.
    """
    squares = gram.diagonal()
    dropped = np.ones(len(coef), bool)
    dropped[others] = ~(squares[others] > 0)
    factor = factorise(gram, Penalty.ridge(RIDGE * squares), dropped)
    curve = np.zeros(len(coef))
    curve[own] = coef[own]
    pull = gram.dot(curve)
    worst, observed, estimate = np.nan, pull @ factor.solve(pull) / (pull @ curve), np.nan
    own = own[squares[own] > 0]
    if 0 < len(own) <= MOST_COLUMNS:
        units = unit_columns(len(coef), own) * squares[own] ** -0.5
        pulls = gram.dot(units)
        shared = pulls.T @ factor.solve(pulls)
        heights, axes = np.linalg.eigh(units.T @ pulls)
        root = axes[:, heights > 1e-9] / np.sqrt(heights[heights > 1e-9])
        shares = np.linalg.eigvalsh(root.T @ shared @ root)
        worst = shares[-1]
        estimate = shares.mean() if orthonormal else np.average(shared.diagonal(), weights=squares[own])
    return np.clip([worst, observed, estimate], 0.0, 1.0)
