"""The triangular root of a covariance, in the coefficients that the textbook gives each smooth.

The correction for the choice of smoothness depends on which root is taken, and so on how each basis is
written. The engine rotates a basis to make its penalty diagonal, and here that is undone.
"""

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.design.design import Span
from batten.fitting.fit import Fit

ROUNDING = 1e-9
"""A textbook coefficient is aliased if the fitted coefficients have less than this share in it."""


def triangular_root(fit: Fit, matrix: Array) -> Array | None:
    """R with RR' = `matrix` that is upper triangular in the textbook's coefficients; None if it is singular.

    The root depends on the order of the terms. So that the formula's does not matter, they are taken as
    they are usually written: main effects first, then interactions and the groups' own curves.
    """
    aliased = fit.solution.aliased
    spans = sorted(fit.design.spans.values(), key=_place)
    places = [span.columns[~aliased[span.columns]] for span in spans]
    backwards = np.concatenate(places)[::-1]
    lower, failed = lapack.dpotrf(matrix[np.ix_(backwards, backwards)], lower=True)
    if failed:
        return None
    root, first = np.zeros((len(matrix), len(lower))), 0
    root[backwards] = lower[:, ::-1]
    for span, kept in zip(spans, places, strict=True):
        own, first = slice(first, first + len(kept)), first + len(kept)
        if len(kept) and span.part is not None and span.part.textbook is not None:
            # An RQ factorisation. If side conditions leave more rows than columns, the first go unused.
            textbook = _centred(span.part.textbook)
            sizes = np.abs(textbook[:, ~aliased[span.columns]]).max(axis=1)
            rows = textbook[sizes > ROUNDING * np.abs(textbook).max(axis=1)] @ root[span.columns, own]
            rotation = np.linalg.qr(rows[::-1].T)[0]
            if rotation.shape[1] == len(kept):
                root[:, own] = root[:, own] @ rotation[:, ::-1]
    return root


def _place(span: Span) -> tuple[bool, int, str]:
    part = span.part
    return (False, 0, span.label) if part is None else (True, len(part.variables), span.label)


def _centred(textbook: Array) -> Array:
    """Centring leaves one coefficient too many, and Householder's reflection absorbs it (section 1.8.1)."""
    if len(textbook) != textbook.shape[1] + 1:
        return textbook
    constraint = np.linalg.qr(textbook, mode="complete")[0][:, -1:]
    return np.linalg.qr(constraint, mode="complete")[0][:, 1:].T @ textbook
