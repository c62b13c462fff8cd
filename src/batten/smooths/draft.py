"""From options and a survey to a finished smooth. Centring, `by`, `id`, `fx`, `sp` and selection are here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import numpy as np

from batten.arrays import Array
from batten.data import Columns, Survey, Tally
from batten.errors import BattenError
from batten.smooths.basis import Basis, kron
from batten.smooths.grouped import draft_deviations, draft_random, draft_random_curves
from batten.smooths.local import Curve, Indicator, Product, Scaled
from batten.smooths.plain import draft_plain
from batten.smooths.shapes import shape_constraints
from batten.smooths.smooth import Groups, Part, Penalty, Smooth
from batten.smooths.spec import SmoothSpec
from batten.smooths.tensor import draft_tensor
from batten.smooths.term_data import TermData, data_of_terms

MAX_BY_COLUMNS = 10_000
MAX_LOCAL = 640
"""Over the levels of a `by`. Local rows are cheap to sum, but their cross-product grows with their square."""


class Construction(Protocol):
    """A kind of term, which has seen the survey and still needs some sums over the rows."""

    def sums(self, variables: Columns, frequencies: Array | None) -> Any: ...

    def finish(self, sums: Any, centre: bool) -> Basis: ...


CONSTRUCTIONS: dict[str, Callable[[TermData], Construction]] = {
    "te": draft_tensor,
    "ti": draft_tensor,
    "t2": draft_tensor,
    "re": draft_random,
    "fs": draft_random_curves,
    "sz": draft_deviations,
}


@dataclass(frozen=True)
class Draft:
    """A smooth that lacks only its sums over the rows.

    A factor `by` has a curve for each of `levels`, which leave out the first `skipped`. A numeric one is at
    most `magnitude` in size, and unless it is constant the term is not centred.
    """

    spec: SmoothSpec
    construction: Construction
    factors: tuple[str, ...]
    levels: tuple[str, ...] = ()
    skipped: int = 0
    magnitude: float | None = None
    centre: bool = True

    def sums(self, variables: Columns, frequencies: Array | None) -> Any:
        """One chunk's share of what `finish` needs."""
        return self.construction.sums(variables, frequencies)

    def finish(self, sums: Any, select: bool) -> Smooth:
        """`select` adds a penalty on the null space (Marra and Wood 2011, §2.1)."""
        spec = self.spec
        basis = self.construction.finish(sums, self.centre)
        if spec.function == "s" and spec.margins[0].fixed:
            basis = basis.without_penalties()
        if select and basis.scales and basis.unpenalised.any():
            diagonals = np.vstack([basis.diagonals, basis.unpenalised])
            basis = replace(basis, diagonals=diagonals, scales=(*basis.scales, 1.0))
        constraints = None
        if spec.shape:
            constraints = shape_constraints(
                spec.text, spec.shape, cast(Curve, basis.local).splines, basis.matrix
            )
        if self.magnitude is not None:
            basis = self._times_number(basis, self.magnitude)
        numeric = tuple(each for each in spec.labels if each not in self.factors)
        groups = self._groups(basis)
        smooth = Smooth(basis.local, basis.transform, self._parts(basis), numeric, groups, constraints)
        return self._for_each_level(smooth, basis) if self.levels else smooth

    @property
    def _by(self) -> str:
        assert self.spec.by is not None
        return self.spec.by.label

    def _groups(self, basis: Basis) -> Groups | None:
        if self.spec.kind not in ("re", "fs") or not self.factors:
            return None
        local = basis.local
        while isinstance(local, Scaled):
            local = local.inner
        count = local.factors[0].size if isinstance(local, Product) else local.size
        key = (self._by, *self.factors) if self.levels else self.factors
        return Groups(key, count * max(len(self.levels), 1), basis.size // count)

    def _times_number(self, basis: Basis, magnitude: float) -> Basis:
        """The term times a numeric `by`, whose unit is kept out of the columns, or else out of λ."""
        transform, diagonals, scales = basis.transform, basis.diagonals, basis.scales
        if self.spec.id is None:
            diagonals, scales = diagonals * magnitude**2, tuple(each / magnitude**2 for each in scales)
        if self.spec.kind not in ("re", "fs"):
            transform, diagonals = basis.matrix / magnitude, diagonals / magnitude**2
        return Basis(Scaled(basis.local, self._by), transform, diagonals, scales, None, basis.suffixes)

    def _for_each_level(self, smooth: Smooth, basis: Basis) -> Smooth:
        count = len(self.levels)
        if smooth.groups is None and smooth.size > MAX_BY_COLUMNS:
            raise BattenError(
                f"{self.spec.text} has {count:,} curves of {basis.size} columns, and the limit is "
                f'{MAX_BY_COLUMNS:,} in all. Use bs = "fs" for so many levels.'
            )
        if count * basis.local.size > MAX_LOCAL:
            basis = basis.projected()
        total = count + self.skipped
        indicator = Indicator((self._by,), (total,), np.arange(1, total) if self.skipped else None)
        transform, constraints = (
            None if each is None else kron(np.eye(count), each)
            for each in (basis.transform, smooth.constraints)
        )
        return replace(
            smooth, local=Product((indicator, basis.local)), transform=transform, constraints=constraints
        )

    def _parts(self, basis: Basis) -> tuple[Part, ...]:
        spec, size, count = self.spec, basis.size, len(basis.scales)
        if spec.sp and len(spec.sp) != count:
            raise BattenError(
                f"{spec.text} needs one `sp` for each penalty: {count}, and has {len(spec.sp)}."
            )
        by = None if spec.by is None else self._by
        suffixes = _suffixes(basis)
        parts = []
        for index, level in enumerate(self.levels or (None,)):
            label = spec.label if by is None else f"{spec.label}:{by}{level or ''}"
            penalties = tuple(
                Penalty(
                    label + suffixes[each],
                    basis.diagonals[each],
                    None if spec.id is None else f"{spec.id}:{each}",
                    spec.sp[each] if spec.sp else None,
                    basis.scales[each],
                )
                for each in range(count)
            )
            columns = slice(index * size, (index + 1) * size)
            parts.append(Part(label, columns, spec.labels, by, level, spec.kind, size, penalties))
        return tuple(parts)


def _suffixes(basis: Basis) -> list[str]:
    """What each penalty adds to the term's label: its name or, among several, its number."""
    named, count = len(basis.suffixes), len(basis.scales)
    return [*basis.suffixes, *(str(each + 1) if count > 1 else "" for each in range(named, count))]


def draft_smooths(specs: Sequence[SmoothSpec], survey: Survey, knots: Mapping[str, Array]) -> list[Draft]:
    """Learn each term's knots and levels. The survey and `knots` are keyed by the variables' labels."""
    return [_draft(each) for each in data_of_terms(list(specs), survey, knots)]


def _draft(term: TermData) -> Draft:
    spec = term.spec
    construction = CONSTRUCTIONS.get(spec.kind, draft_plain)(term)
    factors = term.factors(spec.labels)
    if spec.by is None:
        return Draft(spec, construction, factors)
    by = term.survey.columns[spec.by.label]
    if isinstance(by, Tally):
        magnitude = term.magnitude(spec.by.label)
        constant = bool(by.values[-1] - by.values[0] <= 1e-13 * magnitude)
        return Draft(spec, construction, factors, magnitude=magnitude, centre=constant)
    # The first level of an ordered factor is the reference, from which the others' curves depart.
    skipped = int(by.ordered)
    if len(by.levels) == skipped:
        raise term.error(
            f"needs two or more levels of the ordered factor `{spec.by.label}`. Remove the term."
        )
    return Draft(spec, construction, factors, by.levels[skipped:], skipped)
