"""What lme4's terms add to a summary."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from batten.fitting.fit import Fit
from batten.inference.mixed.effects import RandomTerm
from batten.inference.printing import Section

if TYPE_CHECKING:
    from batten.inference.summaries.summary import Summary


def with_random_terms(fit: Fit, summary: "Summary") -> "Summary":
    """With the variances and correlations, the numbers of groups, and a note on each term at a boundary."""
    terms = RandomTerm.all_of(fit)
    counts = {each.effects.group_name: len(each.columns) for each in terms}
    groups = "Groups: " + "; ".join(f"{name}, {count:,}" for name, count in counts.items())
    notes = [_boundary(each) for each in terms if not each.variances.all()]
    footer = (*summary.footer, groups)
    return replace(summary, random=_section(fit, terms), footer=footer, notes=(*summary.notes, *notes))


def _section(fit: Fit, terms: list[RandomTerm]) -> Section:
    """As lme4 prints it: each effect's correlations are with the effects above it in its term."""
    width, rows, labels = max(each.columns.shape[1] for each in terms), [], []
    for term in terms:
        sizes, correlations = np.sqrt(term.covariance.diagonal()), term.correlations
        for j, name in enumerate(term.names):
            labels.append(f"{term.effects.group_name}: {name}")
            rows.append([sizes[j] ** 2, sizes[j], *correlations[j, :j], *[np.nan] * (width - 1 - j)])
    if fit.family.linear:
        labels.append("Residual")
        rows.append([fit.scale, fit.scale**0.5, *[np.nan] * (width - 1)])
    headers = {"variance": "Variance", "std_dev": "Std. Dev."}
    headers |= {f"correlation_{j}": "Corr" if width == 2 else f"Corr {j}" for j in range(1, width)}
    return Section("Random effects", pd.DataFrame(rows, labels, list(headers)), headers, missing="")


def _boundary(term: RandomTerm) -> str:
    variances = term.variances
    if not variances.any():
        return f"{term.label} is estimated to have no variance: its groups differ no more than by chance."
    if len(variances) == 2:
        return (
            f"The covariance of {term.label} is singular: its effects have a correlation of "
            f"{'+1' if term.covariance[0, 1] >= 0 else '-1'}. A simpler term may fit as well."
        )
    return (
        f"The covariance of {term.label} is singular: its {len(variances)} effects vary in only "
        f"{np.count_nonzero(variances)} of their dimensions. A simpler term may fit as well."
    )
