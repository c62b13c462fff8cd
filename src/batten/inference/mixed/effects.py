"""The covariances of lme4's terms and each group's effects, for the columns as the user wrote them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from batten.arrays import Array, Index
from batten.design.random_terms import GroupEffects, bars
from batten.engine.correlated import CorrelatedPenalties, group_blocks
from batten.errors import BattenError, unknown
from batten.fitting.fit import Fit
from batten.inference.groups import group_deviations
from batten.inference.intervals import quantile
from batten.inference.uncertainty import parameter_covariance

VANISHED = 1e-6
"""A variance is zero if it leaves the average group fewer degrees of freedom than this."""


@dataclass(frozen=True)
class RandomTerm:
    """One of lme4's terms in a fit. The engine's coefficients lie along the covariance's principal axes."""

    fit: Fit
    label: str
    effects: GroupEffects
    columns: Index
    """A row for each group."""

    @staticmethod
    def all_of(fit: Fit) -> list["RandomTerm"]:
        return [
            RandomTerm(fit, span.label, own, span.columns.reshape(own.groups.size, -1))
            for span, own in bars(fit.design)
        ]

    @property
    def names(self) -> list[str]:
        """Those of its effects, with the prefix of its parameter."""
        return [self.fit.design.spans[self.label].prefix + name for name in self.effects.names]

    @property
    def variances(self) -> Array:
        """Along the principal axes, at the scale that the criterion estimates with them."""
        fit, optimum = self.fit, self.fit.solution.optimum
        variances = group_deviations(fit)[self.columns[0]] ** 2
        if optimum is not None and optimum.scale is not None and fit.scale > 0:
            variances *= optimum.scale / fit.scale
        return np.where(fit.solution.edf[self.columns].mean(axis=0) < VANISHED, 0.0, variances)

    @property
    def covariance(self) -> Array:
        root = self.effects.matrix * np.sqrt(self.variances)
        return root @ root.T

    @property
    @np.errstate(all="ignore")
    def correlations(self) -> Array:
        """NaN for an effect with no variance."""
        sizes = np.sqrt(self.covariance.diagonal())
        return (self.covariance / np.outer(sizes, sizes)).clip(-1.0, 1.0)

    @property
    def levels(self) -> list[str]:
        """The groups' names. Those of several factors are joined by colons, as in lme4."""
        groups, levels = self.effects.groups, {each.label: each.levels for each in self.fit.design.variables}
        numbers = np.arange(groups.size) if groups.kept is None else groups.kept
        codes = np.unravel_index(numbers, groups.counts, order="F")
        names = [np.array(levels[each], object)[own] for each, own in zip(groups.factors, codes, strict=True)]
        return list(map(":".join, zip(*names, strict=True)))

    def table(self, level: float) -> pd.DataFrame:
        """The groups' posterior means, with errors that allow for the uncertainty of the fixed effects."""
        matrix, names, levels = self.effects.matrix, self.names, self.levels
        root = matrix * (self.variances > 0)
        estimate = (root @ self.fit.solution.coef[self.columns].T).ravel()
        variance = np.einsum("gia,ia->ig", root @ group_blocks(self.fit.covariance, self.columns), root)
        error = np.sqrt(np.maximum(variance, 0.0)).ravel()
        half = quantile(level) * error
        return pd.DataFrame(
            {
                "level": levels * len(names),
                "effect": np.repeat(names, len(levels)),
                "estimate": estimate,
                "std_error": error,
                "lower": estimate - half,
                "upper": estimate + half,
            }
        )


def terms_of(fit: Fit, group: str | None) -> list[RandomTerm]:
    """Those of one grouping, whose factors may be named in any order. A model's only one needs no name."""
    terms = RandomTerm.all_of(fit)
    if not terms:
        raise BattenError("The model has no term such as (1 | g). Fit `gam` with one.")
    names = list(dict.fromkeys(each.effects.group_name for each in terms))
    if group is None and len(names) > 1:
        raise BattenError(f"The model has several groupings. Name one, as in {names[0]!r}.")
    wanted = _factors(names[0] if group is None else str(group))
    if not (found := [each for each in terms if _factors(each.effects.group_name) == wanted]):
        raise unknown("grouping", group, names)
    return found


def _factors(name: str) -> list[str]:
    return sorted(each.strip(" `") for each in name.split(":"))


def random_covariance(fit: Fit, group: str | None) -> pd.DataFrame:
    terms = terms_of(fit, group)
    names = [name for each in terms for name in each.names]
    return pd.DataFrame(block_diag(*(each.covariance for each in terms)), names, names)


def random_effects(fit: Fit, group: str | None, level: float) -> pd.DataFrame:
    return pd.concat([each.table(level) for each in terms_of(fit, group)], ignore_index=True)


@np.errstate(all="ignore")
def with_correlated(fit: Fit, deviations: Array) -> Array:
    """A table of σ and the error of log σ by penalty, with rows for the effects of each covariance.

    They take the first of the rows of its parameters.
    """
    penalties, optimum = fit.penalties, fit.solution.optimum
    if not isinstance(penalties, CorrelatedPenalties) or optimum is None:
        return deviations
    spread, table = parameter_covariance(optimum), deviations.copy()
    terms = [each for each in RandomTerm.all_of(fit) if each.columns.shape[1] > 1]
    precisions = penalties.at(fit.solution.log_sp).terms
    for term, covariance, own in zip(terms, penalties.covariances, precisions, strict=True):
        root = term.effects.matrix @ own.axes / own.diagonal
        slopes = np.zeros((len(root), len(spread)))
        slopes[:, own.places] = -np.einsum("ia,jab,ib->ij", root, own.slopes, root)
        slopes /= 2 * (root**2 @ own.diagonal)[:, None]
        if optimum.scale is not None:
            slopes[:, -1] = 0.5
        sizes, errors = np.sqrt(term.covariance.diagonal()), np.sqrt((slopes @ spread * slopes).sum(axis=1))
        errors = np.where(sizes > 0, errors, np.inf) if len(own.places) else np.full(len(root), np.nan)
        table[covariance.parameters] = np.nan
        table[covariance.parameters[: len(root)]] = np.column_stack([sizes, errors])
    return table


def named_by_effect(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """That table with those rows named, and without the others of each covariance."""
    for span, own in bars(fit.design):
        if span.part is not None and len(labels := [each.label for each in span.part.penalties]) > 1:
            names = {label: f"{span.label} {name}" for label, name in zip(labels, own.names, strict=False)}
            table = table.drop(labels[len(names) :]).rename(names)
    return table
