"""From options and data to finished smooths.

A basis knows only its own variables. Whatever a term can ask of any basis is done here, once: `id`, centring,
`pc`, `fx`, selection, a shape, sums over matrices, `by` and `sp`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns, Levels, Source
from batten.errors import BattenError, OneLevelError
from batten.smooths.bases import BASES
from batten.smooths.basis import Basis, centred, kron
from batten.smooths.covariates import Covariates, magnitude
from batten.smooths.draft import Draft
from batten.smooths.fields import diagonalised
from batten.smooths.local import Indicator, Product, Scaled
from batten.smooths.shapes import shape_constraints
from batten.smooths.smooth import Groups, Part, Smooth, TermPenalty
from batten.smooths.spec import SmoothSpec
from batten.smooths.summed import OverCells, row_sums_label, summed
from batten.smooths.tensor import draft_tensor
from batten.surveys import Survey, Tally

MAX_BY_COLUMNS = 10_000
MAX_LOCAL = 640
"""Over the levels of a `by`. Local rows are cheap to sum, but their cross-product grows with their square."""


@dataclass(frozen=True)
class By:
    """What multiplies a term.

    A factor has a curve for each of `levels`, which leave out the first `skipped`. A number is at most
    `magnitude` in size, and unless it is constant the term is not centred.
    """

    label: str | None = None
    levels: tuple[str, ...] = ()
    skipped: int = 0
    magnitude: float | None = None
    centred: bool = True


def construct_smooths(
    specs: Sequence[SmoothSpec],
    survey: Survey,
    knots: Mapping[str, Array],
    rows: Source[tuple[Columns, Array | None]],
    select: bool,
) -> list[Smooth]:
    """Learn knots and levels from the survey, and the rest from one pass over the rows and their frequencies.

    The survey and `knots` are keyed by the variables' labels. `select` adds a penalty on each null space
    (Marra and Wood 2011, §2.1).
    """
    specs = [_with_ordered_levels(spec, survey) for spec in specs]
    specs = [_with_shared_basis(spec, specs) for spec in specs]
    bys: list[By] = []
    for spec in specs:
        bys.append(_by(spec, survey, _has_reference(spec, specs, survey, bys)))
    drafts = [_draft(spec, specs, by, survey, knots) for spec, by in zip(specs, bys, strict=True)]
    sums = rows.sum(partial(_sums, drafts))
    return [
        _finish(spec, draft.finish(own), by, survey, select, rows)
        for spec, by, draft, own in zip(specs, bys, drafts, sums, strict=True)
    ]


def _with_ordered_levels(spec: SmoothSpec, survey: Survey) -> SmoothSpec:
    """A margin that gives a factor a shape has a coefficient for each level."""
    if not spec.shape:
        return spec
    margins = tuple(
        replace(each, kind=BASES["ord"])
        if shape and isinstance(survey.columns[each.variables[0]], Levels)
        else each
        for each, shape in zip(spec.margins, spec.shape, strict=True)
    )
    return replace(spec, margins=margins)


def _linked(spec: SmoothSpec, specs: Sequence[SmoothSpec]) -> list[SmoothSpec]:
    """The terms with this one's `id`, or itself alone."""
    return [spec] if spec.id is None else [each for each in specs if each.id == spec.id]


def _with_shared_basis(spec: SmoothSpec, specs: Sequence[SmoothSpec]) -> SmoothSpec:
    """A term with an `id` takes the basis of the first term that has it."""

    def layout(each: SmoothSpec) -> tuple[object, ...]:
        return each.function, [(len(own.variables), own.kind.numeric or own.kind) for own in each.margins]

    if (first := _linked(spec, specs)[0]) is spec:
        return spec
    if layout(spec) != layout(first):
        raise BattenError(
            f"{spec.text} and {first.text} share an `id`, and are not smooths of the same kind and "
            "number of variables. Give them different ids."
        )
    pairs = zip(first.margins, spec.margins, strict=True)
    margins = tuple(replace(theirs, variables=own.variables) for theirs, own in pairs)
    return replace(spec, margins=margins, sp=first.sp or spec.sp)


def _by(spec: SmoothSpec, survey: Survey, has_reference: bool) -> By:
    if spec.by is None:
        return By()
    label, found = spec.by.label, survey.columns[spec.by.label]
    if isinstance(found, Tally):
        size = magnitude(spec.text, label, found)
        sums = cast(Tally, survey.columns[row_sums_label(label)]) if label in spec.matrices else found
        rounding = 1e-13 * size * spec.matrices.get(label, 1)
        return By(label, magnitude=size, centred=bool(sums.values[-1] - sums.values[0] <= rounding))
    # The other levels' curves then depart from that of an ordered factor's first level.
    skipped = int(found.ordered and (spec.ordered_by or has_reference))
    if len(found.levels) == skipped:
        raise OneLevelError(
            f"{spec.text} needs two or more levels of the ordered factor `{label}`. Remove the term.", label
        )
    return By(label, found.levels[skipped:], skipped)


def _has_reference(spec: SmoothSpec, specs: Sequence[SmoothSpec], survey: Survey, earlier: list[By]) -> bool:
    """Whether other smooths give every row a curve in each of this one's variables.

    `earlier` has the `by` of the terms before it. A later term with an ordered `by` may lack a level too.
    """
    if spec.by is None:
        return False
    covered: set[str] = set()
    for index, other in enumerate(specs):
        by = None if other.by is None else survey.columns[other.by.label]
        if other is spec or isinstance(by, Tally) or other.has_random_effect > spec.has_random_effect:
            continue
        whole = by is None or not (earlier[index].skipped if index < len(earlier) else by.ordered)
        # Deviations and interactions in further variables hold no curve in these alone.
        departs = other.form.interaction or not other.is_numeric
        if whole and (not departs or set(other.labels) <= set(spec.labels)):
            covered.update(other.labels)
    return covered >= set(spec.labels)


def _draft(
    spec: SmoothSpec, specs: Sequence[SmoothSpec], by: By, survey: Survey, knots: Mapping[str, Array]
) -> Draft:
    linked, product = _linked(spec, specs), spec.form.product
    covariates = [
        Covariates(
            spec.text,
            margin,
            survey,
            knots,
            pooled=tuple(dict.fromkeys(each.margins[index].variables for each in linked)),
            alone=not product,
            centred=by.centred,
            shares_sp=spec.id is not None,
            one_sp=len(spec.sp) == 1,
        )
        for index, margin in enumerate(spec.margins)
    ]
    draft = draft_tensor(spec, covariates) if product else covariates[0].draft()
    return OverCells(draft, spec) if spec.matrices else draft


def _sums(drafts: list[Draft], chunk: tuple[Columns, Array | None]) -> list[Any]:
    variables, frequencies = chunk
    counts = np.ones(len(variables[ROW])) if frequencies is None else frequencies
    return [draft.sums(variables, counts) for draft in drafts]


def _finish(
    spec: SmoothSpec,
    basis: Basis,
    by: By,
    survey: Survey,
    select: bool,
    rows: Source[tuple[Columns, Array | None]],
) -> Smooth:
    if basis.neighbours is not None and (by.label or select or spec.margins[0].fixed):
        basis = diagonalised(basis, spec.text)
    if spec.point and not spec.form.lagged:
        basis = centred(_with_point(spec, basis))
    elif by.centred and basis.totals is not None and basis.neighbours is None:
        basis = centred(basis)
    if not spec.form.product and spec.margins[0].fixed:
        basis = basis.without_penalties()
    if select and basis.scales and basis.unpenalised.any():
        diagonals = np.vstack([basis.diagonals, basis.unpenalised])
        basis = replace(basis, diagonals=diagonals, scales=(*basis.scales, 1.0))
    own = basis.local
    if by.magnitude is not None:
        basis = _times_number(spec, basis, str(by.label), by.magnitude)
    if spec.matrices:
        multiplier = () if by.magnitude is None else (str(by.label),)
        basis = summed(basis, tuple(dict.fromkeys((*spec.labels, *multiplier))), rows)
    constraints = shape_constraints(spec.text, spec.shape, own, basis.matrix) if spec.shape else None
    if spec.matrices:
        basis = basis.projected()
    numeric = tuple(each for each in spec.labels if not isinstance(survey.columns[each], Levels))
    parts, groups = _parts(spec, basis, by), _groups(basis, by)
    smooth = Smooth(basis.local, basis.transform, parts, numeric, groups, constraints)
    return _for_each_level(spec, smooth, basis, by) if by.levels else smooth


def _with_point(spec: SmoothSpec, basis: Basis) -> Basis:
    """The basis as if its one row were the point `pc`: centring it then makes it zero there."""
    point: Columns = {label: np.array([each]) for label, each in zip(spec.labels, spec.point, strict=True)}
    row = basis.local.rows(point | {ROW: np.zeros(1)}).times(None)[0]
    if not (np.isfinite(row).all() and row.any()):
        raise BattenError(f"{spec.text} has no value at its `pc`. Choose a point among the data.")
    return replace(basis, totals=row)


def _groups(basis: Basis, by: By) -> Groups | None:
    if (groups := basis.groups) is None:
        return None
    key = (str(by.label), *groups.factors) if by.levels else groups.factors
    return Groups(key, groups.size * max(len(by.levels), 1), basis.size // groups.size)


def _times_number(spec: SmoothSpec, basis: Basis, label: str, magnitude: float) -> Basis:
    """The term times a numeric `by`, whose unit is kept out of the columns, or else out of λ."""
    basis, stretch = replace(basis, local=Scaled(basis.local, label)), 1.0
    if spec.id is None:
        basis, stretch = replace(basis, scales=tuple(each / magnitude**2 for each in basis.scales)), magnitude
    if not spec.is_random:
        basis = replace(basis, transform=basis.matrix / magnitude, textbook=basis.to_textbook / magnitude)
        stretch /= magnitude
    return replace(
        basis, diagonals=basis.diagonals * stretch**2, roots=tuple(each * stretch for each in basis.roots)
    )


def _for_each_level(spec: SmoothSpec, smooth: Smooth, basis: Basis, by: By) -> Smooth:
    count = len(by.levels)
    if smooth.groups is None and smooth.size > MAX_BY_COLUMNS:
        raise BattenError(
            f"{spec.text} has {count:,} curves of {basis.size} columns, and the limit is "
            f'{MAX_BY_COLUMNS:,} in all. Use bs = "fs" for so many levels.'
        )
    if count * basis.local.size > MAX_LOCAL:
        basis = basis.projected()
    total = count + by.skipped
    indicator = Indicator((str(by.label),), (total,), np.arange(1, total) if by.skipped else None)
    transform, constraints = (
        None if each is None else kron(np.eye(count), each) for each in (basis.transform, smooth.constraints)
    )
    return replace(
        smooth, local=Product((indicator, basis.local)), transform=transform, constraints=constraints
    )


def _parts(spec: SmoothSpec, basis: Basis, by: By) -> tuple[Part, ...]:
    size, count, named = basis.size, len(basis.scales), len(basis.suffixes)
    if spec.sp and len(spec.sp) != count:
        raise BattenError(f"{spec.text} needs one `sp` for each penalty: {count}, and has {len(spec.sp)}.")
    # Each penalty adds its name to the term's label or, among several, its number.
    suffixes = [*basis.suffixes, *(str(each + 1) if count > 1 else "" for each in range(named, count))]
    name = spec.function if spec.form.product else spec.margins[0].kind.name
    parts, is_centred = [], not (spec.point or spec.matrices)
    for index, level in enumerate(by.levels or (None,)):
        label = spec.label if by.label is None else f"{spec.label}:{by.label}{level or ''}"
        penalties = tuple(
            TermPenalty(
                label + suffixes[each],
                basis.diagonals[each],
                None if spec.id is None else f"{spec.id}:{each}",
                spec.sp[each] if spec.sp else None,
                basis.scales[each],
                basis.roots[each] if each < len(basis.roots) else None,
                basis.neighbours,
                None if basis.neighbours is None else basis.totals,
                root_weights=basis.root_weights[each] if each < len(basis.root_weights) else None,
            )
            for each in range(count)
        )
        columns = slice(index * size, (index + 1) * size)
        parts.append(
            Part(
                label,
                columns,
                spec.labels,
                by.label,
                level,
                name,
                size,
                penalties,
                basis.textbook,
                is_centred,
            )
        )
    return tuple(parts)
