"""What one smooth sees of the survey."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from batten.arrays import Array
from batten.data import Levels, Survey, Tally, stray_words
from batten.errors import BattenError, listing
from batten.smooths.bases import BASES
from batten.smooths.bases.tp import EXACT_POINTS
from batten.smooths.draft_basis import DraftBasis
from batten.smooths.local import Indicator
from batten.smooths.request import MAX_K, Margin, Request
from batten.smooths.spec import SmoothSpec


@dataclass(frozen=True)
class TermData:
    """`linked` are the terms with this one's `id`, or itself alone. Their values are pooled."""

    spec: SmoothSpec
    linked: tuple[SmoothSpec, ...]
    survey: Survey
    knots: Mapping[str, Array]

    def error(self, problem: str) -> BattenError:
        return BattenError(f"{self.spec.text} {problem}")

    def factors(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(each for each in labels if isinstance(self.survey.columns[each], Levels))

    def numeric(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(each for each in labels if isinstance(self.survey.columns[each], Tally))

    def indicator(self, factors: tuple[str, ...]) -> Indicator:
        counts = tuple(len(cast(Levels, self.survey.columns[each]).levels) for each in factors)
        for label, count in zip(factors, counts, strict=True):
            if count < 2:
                raise self.error(
                    f"needs two or more levels of `{label}`, and the data has one. Remove the term."
                )
        return Indicator(factors, counts)

    def magnitude(self, label: str) -> float:
        """The greatest absolute value of a variable that multiplies the term."""
        values = cast(Tally, self.survey.columns[label]).values
        if not (values[0] or values[-1]):
            raise self.error(f"is zero, because `{label}` is zero in every row. Remove the term.")
        return float(max(-values[0], values[-1]))

    def learn(self, margin: Margin, alone: bool = False) -> DraftBasis:
        """The basis of one margin, which is `alone` if it is the whole term and will be centred."""
        for label in margin.variables:
            self._check_varies(label)
        places = [self.spec.labels.index(each) for each in margin.variables]
        sets = list(dict.fromkeys(tuple(spec.labels[each] for each in places) for spec in self.linked))
        found = [self._values(each) for each in sets]
        values = found[0] if len(found) == 1 else np.unique(np.concatenate(found), axis=0)
        entry, knots = BASES[margin.basis], self._knots(sets[0])
        request = Request(self.spec.text, margin, values, knots)
        request.check_unit(1.5)  # That of the root of a cubic spline's penalty.
        basis = entry.learn(request)
        if basis.constant is None:
            return DraftBasis(basis, entry.shrinkage)
        # Centring leaves a thin plate curve with one null function, so that no scale can change its fit.
        idle = alone and basis.size - basis.constant <= 2 and not entry.shrinkage
        # Weighted knots have scaled a large surface nearly as its rows would, at a fraction of the cost.
        thinned = len(places) > 1 and len(values) > EXACT_POINTS and knots is None
        # Linked terms of different variables must keep the one scale that their pooled values gave them.
        return DraftBasis(basis, entry.shrinkage, None if idle or thinned or len(sets) > 1 else len(places))

    def span(self, label: str) -> tuple[float, float]:
        """The range of a variable, pooled over the linked terms."""
        found = [self._values((spec.labels[self.spec.labels.index(label)],)) for spec in self.linked]
        return min(each[0] for each in found), max(each[-1] for each in found)

    def _check_varies(self, label: str) -> None:
        values = self._values((label,))
        if values[-1] - values[0] <= 1e-14 * abs(values[0]):
            raise self.error(
                f"needs `{label}` to vary, and it is constant at {values[0]:g}. Remove the term."
            )

    def _values(self, labels: tuple[str, ...]) -> Array:
        if len(labels) > 1:
            return self.survey.points[labels].values
        summary = self.survey.columns[labels[0]]
        if isinstance(summary, Tally):
            return summary.values
        words = stray_words(summary)
        remedy = (
            f"Replace {listing(words)} by numbers or missing values."
            if words
            else f'Use it as a plain term, as `by = {labels[0]}`, or with bs = "re".'
        )
        raise self.error(f"needs numbers, and `{labels[0]}` is text or a factor. {remedy}")

    def _knots(self, labels: tuple[str, ...]) -> Array | None:
        given = [np.asarray(self.knots[each], np.float64) for each in labels if each in self.knots]
        if not given:
            return None
        if len(given) < len(labels) or len({each.shape for each in given}) > 1:
            raise self.error(f"needs as many knots for each of {listing(labels)}, or none for any.")
        if given[0].ndim != 1 or not 2 <= len(given[0]) <= 2 * MAX_K or not np.isfinite(given).all():
            raise self.error(f"needs 2 to {2 * MAX_K:,} finite numbers as the knots of {listing(labels)}.")
        if len(given) > 1:
            return np.column_stack(given)
        knots = np.unique(given[0])
        if len(knots) < len(given[0]):
            raise self.error(f"has a repeated knot for `{labels[0]}`. Give each once.")
        return knots


def data_of_terms(specs: list[SmoothSpec], survey: Survey, knots: Mapping[str, Array]) -> list[TermData]:
    """Each term's view. A term with an `id` takes the basis of the first term that has it."""
    result = []
    for spec in specs:
        linked = (spec,) if spec.id is None else tuple(each for each in specs if each.id == spec.id)
        first = linked[0]
        if spec is not first:
            if _layout(spec) != _layout(first):
                raise BattenError(
                    f"{spec.text} and {first.text} share an `id`, and are not smooths of the same kind and "
                    "number of variables. Give them different ids."
                )
            pairs = zip(first.margins, spec.margins, strict=True)
            margins = tuple(replace(theirs, variables=own.variables) for theirs, own in pairs)
            spec = replace(
                spec,
                bases=first.bases,
                margins=margins,
                wiggly_only=first.wiggly_only,
                sp=first.sp or spec.sp,
            )
        result.append(TermData(spec, linked, survey, knots))
    return result


def _layout(spec: SmoothSpec) -> tuple[object, ...]:
    kinds = [name if name not in BASES else "" for name in spec.bases]
    return spec.function, kinds, [len(each.variables) for each in spec.margins]
