"""Refits on resampled rows or groups, and their percentile bands (Efron and Tibshirani 1993, chapter 13)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Self

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import Factor
from batten.design.frame import SERIES
from batten.errors import BattenError, listing, warn
from batten.fitting.fit import Fit
from batten.fitting.joint import View
from batten.fitting.predict import NewRows, span_labels
from batten.inference.arguments import check_scale, seeds, whole_number
from batten.inference.coefficients import estimates
from batten.inference.diagnostics.resampling import Refit, Resampler, combined_codes, random_factors
from batten.inference.diagnostics.simulation import refuse_too_many
from batten.inference.effects.classes import by_class
from batten.inference.effects.grids import Grid, effect_grid, term_grids
from batten.inference.intervals import quantile
from batten.inference.printing import Section
from batten.learning.sample import take_rows

_HEADERS = {"estimate": "Estimate", "std_error": "Std. Error", "lower": "2.5 %", "upper": "97.5 %"}


@dataclass(frozen=True, eq=False, repr=False)
class Resamples:
    """The refits. In every table, a refit that cannot estimate a value is left out for that value alone."""

    fit: Fit
    refits: tuple[Refit, ...]
    description: str
    renamed: frozenset[str]
    """The random terms of resampled groups. Their groups are not the data's, so effects leave them out."""

    @classmethod
    def of(cls, fit: Fit, n: int, groups: Any, smoothness: str, seed: int | None) -> Self:
        """Each refit has its own random numbers, so threads change nothing."""
        n, resampler = whole_number(n, "n", 2), Resampler.of(fit, smoothness, "The bootstrap")
        refuse_too_many(fit.design.size, n)
        draw: Callable[[np.random.Generator], Refit | None]
        if groups is None:
            draw, renamed, unit = partial(_draw_rows, resampler), frozenset[str](), "rows"
            unit = "innovations" if fit.serial else unit
            if factors := random_factors(fit):
                warn(
                    f"The rows are resampled as if the groups of {listing(factors)} were fixed, so bands "
                    f'for what varies between groups are too narrow. Pass groups="{factors[0]}".'
                )
        else:
            clusters = _Clusters.of(resampler, resampler.group_codes(groups))
            draw, renamed, unit = clusters.draw, clusters.terms, f"groups ({len(clusters.members):,})"
        streams = seeds(seed).spawn(n)
        found = resampler.each("Bootstrap", lambda j: draw(np.random.default_rng(streams[j])), n)
        refits = tuple(each for each in found if each is not None)
        if len(refits) < 2:
            raise BattenError(
                "The model cannot be fitted to resampled data. Simplify it, or merge rare levels."
            )
        if len(refits) < n:
            warn(
                f"{n - len(refits)} of {n} refits failed or did not converge, and are left out, so the "
                "bands may be too narrow. Simplify the model, or merge rare levels."
            )
        how = f", smoothness {'held' if resampler.hold else 'chosen again'}" * bool(len(fit.solution.log_sp))
        return cls(fit, refits, f"{len(refits):,} refits on resampled {unit}{how}", renamed)

    @property
    def edf(self) -> Array:
        """The effective degrees of freedom of each refit."""
        return np.array([each.edf for each in self.refits])

    @property
    def coef(self) -> pd.DataFrame:
        """The parametric coefficients, with a row for each refit."""
        rows = [_coefficients(each) for each in self.refits]
        return pd.DataFrame(rows, columns=list(_coefficients(self._original)), dtype=float)

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Percentile intervals for the parametric coefficients: `estimate std_error lower upper refits`."""
        estimate, draws = pd.Series(_coefficients(self._original), dtype=float), self.coef.to_numpy().T
        error, lower, upper = _spread(draws, level)
        columns = {"estimate": estimate, "std_error": error, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"refits": np.isfinite(draws).sum(axis=1)})

    def seen_as(self, view: Fit) -> Self:
        """The same refits, for one view of a fit with several linear predictors."""
        if view is self.fit:
            return self
        return replace(self, fit=view, refits=tuple(replace(each, fit=view) for each in self.refits))

    def partial_effect(
        self,
        term: str,
        n: int | None = None,
        *,
        at: Any = None,
        level: float = 0.95,
        simultaneous: bool = False,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """One term's centred curve, with `fit se lower upper`."""
        view, term = self.fit.view_of_term(term, parameter)
        grids, seen = term_grids(view, term, n, at), self.seen_as(view)
        return pd.concat([seen.band(each, "link", level, simultaneous) for each in grids], ignore_index=True)

    def effect(
        self,
        variable: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        n: int | None = None,
        *,
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """The model's `effect`, with `fit se lower upper`."""

        def table(view: Fit) -> pd.DataFrame:
            seen = self.seen_as(view)
            return seen.band(seen.effect_grid(variable, by, at, n, exclude), type, level, simultaneous)

        return by_class(self.fit, parameter, type, table)

    def effect_grid(self, variable: Any, by: Any, at: Any, n: int | None, exclude: Any) -> Grid:
        return effect_grid(
            self.fit,
            variable,
            by,
            at,
            n,
            span_labels(self.fit.design, exclude) | (self.renamed & self.fit.design.spans.keys()),
        )

    @np.errstate(all="ignore")
    def band(self, grid: Grid, type: str, level: float, simultaneous: bool) -> pd.DataFrame:
        """A simultaneous band is curve ± c·se on the link scale, with c to hold `level` of the refits."""
        check_scale(type)
        if grid.term in self.renamed:
            raise BattenError(
                f"The groups of `{grid.term}` were resampled, so no group has a band of its own. "
                "Use the model's `partial_effect`."
            )
        refuse_too_many(grid.size, len(self.refits))
        curve, draws = grid.rows(self.fit).eta(self.fit.solution.coef), self._curves(grid)
        se, lower, upper = _spread(draws, level)
        if simultaneous:
            errors = np.nan_to_num(np.abs(draws - curve[:, None]) / se[:, None], posinf=0.0)
            worst = errors.reshape(-1, grid.curve_size, len(self.refits)).max(axis=1)
            half = np.quantile(worst, level, axis=1).repeat(grid.curve_size) * se
            lower, upper = np.minimum(curve - half, lower), np.maximum(curve + half, upper)
        if type == "response":
            link = self.fit.family.link
            se = _spread(link.inverse(draws.ravel()).reshape(draws.shape), level)[0]
            ends = [link.inverse(np.clip(each, *link.bounds)) for each in (lower, upper)]
            curve, lower, upper = link.inverse(curve), np.minimum(*ends), np.maximum(*ends)
        return grid.table({"fit": curve, "se": se, "lower": lower, "upper": upper})

    def _curves(self, grid: Grid) -> Array:
        """The link-scale curve of each refit, as a column."""
        curves = []
        for fit, members in groupby(self.refits, lambda each: each.fit):
            try:
                rows = grid.rows(fit)
            except BattenError:
                # A refit with a design of its own lacks one of the grid's levels.
                curves += [np.full(grid.size, np.nan) for _ in members]
                continue
            centre = np.zeros(fit.design.size) if grid.term is None else grid.centre(fit)
            curve, linear = rows.eta(fit.solution.coef), partial(_centred, rows, centre)
            for each in members:
                change = each.values(linear)
                if isinstance(fit, View) and not fit.design.additive:
                    change = grid.rows(fit.at(each.coef)).eta(each.coef) - curve + 0 * change
                curves.append(curve + change)
        return np.column_stack(curves)

    @property
    def _original(self) -> Refit:
        return Refit(self.fit, self.fit.solution.coef, self.fit.edf)

    def _section(self) -> Section:
        return Section(self.description, self.confint(), _HEADERS)

    def __repr__(self) -> str:
        return self._section().text()

    def _repr_html_(self) -> str:
        return self._section().html()


def _centred(rows: NewRows, centre: Array, coef: Array) -> Array:
    return rows.matrix.matmul(coef) - centre @ coef


def _coefficients(refit: Refit) -> dict[str, float]:
    design = refit.fit.design
    values = estimates(refit.fit) + refit.values(design.unwhitened)
    spans = [span for span in design.spans.values() if span.part is None]
    return {
        name: values[column] for span in spans for name, column in zip(span.names, span.columns, strict=True)
    }


def _spread(draws: Array, level: float) -> Array:
    """The standard deviation and the percentile limits of each row, without its NaNs."""
    quantile(level)
    found, usable = np.full((3, len(draws)), np.nan), np.isfinite(draws).sum(axis=1) > 1
    if usable.any():
        own = np.where(np.isfinite(draws), draws, np.nan)[usable]
        percentile: Any = np.nanquantile if np.isnan(own).any() else np.quantile
        found[0, usable] = np.nanstd(own, axis=1, ddof=1)
        # The i-th of n sorted draws has i/(n + 1) of their distribution below it.
        found[1:, usable] = percentile(own, [(1 - level) / 2, (1 + level) / 2], axis=1, method="weibull")
    return found


def _draw_rows(resampler: Resampler, rng: np.random.Generator) -> Refit | None:
    count, total = len(resampler.frequencies), resampler.fit.total
    if resampler.rows.frequencies is None:
        return resampler.counted(np.bincount(rng.integers(count, size=count), minlength=count).astype(float))
    draws = max(round(total), count) if (resampler.frequencies % 1).any() else round(total)
    shares = resampler.frequencies / resampler.frequencies.sum()
    return resampler.counted(rng.multinomial(draws, shares).astype(np.float64) * (total / draws))


@dataclass(frozen=True)
class _Clusters:
    """Resamples whole groups. Under a random effect, a group that is drawn twice becomes two groups."""

    resampler: Resampler
    codes: Index
    members: Sequence[Index]
    factors: tuple[str, ...]
    """The random factors whose levels are these groups."""
    terms: frozenset[str]

    @classmethod
    def of(cls, resampler: Resampler, codes: Index) -> "_Clusters":
        fit, count = resampler.fit, int(codes.max()) + 1
        random, factors, terms = random_factors(fit), set(), set()
        for span in fit.design.spans.values():
            own = [label for label in (span.part.variables if span.part else ()) if label in random]
            if not own:
                continue
            levels = combined_codes(resampler.rows.variables, own)
            if len(np.unique(levels * count + codes)) > levels.max() + 1:
                continue
            if len(own) > 1 or levels.max() >= count:
                raise BattenError(
                    f"The groups of `{span.label}` lie within those of `groups=`, and the bootstrap cannot "
                    "resample nested random effects. Drop the inner one, or use the model's own bands."
                )
            factors.add(own[0])
            terms.add(span.label)
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        return cls(resampler, codes, members, tuple(factors), frozenset(terms))

    def draw(self, rng: np.random.Generator) -> Refit | None:
        resampler, count = self.resampler, len(self.members)
        drawn = rng.integers(count, size=count)
        if not self.factors:
            return resampler.counted(np.bincount(drawn, minlength=count)[self.codes] * resampler.frequencies)
        chosen = [self.members[each] for each in drawn]
        rows = take_rows(resampler.rows, np.concatenate(chosen))
        labels = np.repeat(np.arange(count, dtype=np.int32), [len(each) for each in chosen])
        for label in self.factors:
            column = rows.variables[label]
            assert isinstance(column, Factor)
            rows.variables[label] = replace(column, codes=labels)
        if resampler.fit.serial is not None:
            # Each copy of a group has series of its own.
            own = rows.variables.get(SERIES, np.zeros(len(labels)))
            codes = np.unique(own.codes if isinstance(own, Factor) else own, return_inverse=True)[1]
            rows.variables[SERIES] = codes * float(count) + labels
        spans = resampler.fit.design.spans
        return resampler.refit(rows, np.concatenate([spans[label].columns for label in self.terms]))
