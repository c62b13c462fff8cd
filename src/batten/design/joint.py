"""A design for each parameter of a family, over one vector of coefficients."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import Columns
from batten.design.design import INTERCEPT, Design, Span, group_width
from batten.design.parametric import Parametric
from batten.design.values import as_numbers
from batten.design.variables import Variable
from batten.design.whitening import Whitening
from batten.engine.blocks import Block, adjacent
from batten.engine.matrix import Matrix
from batten.engine.predictors import places
from batten.errors import BattenError
from batten.families import Distribution, Link
from batten.formula import Expr, Formula
from batten.smooths import Smooth

if TYPE_CHECKING:
    from scipy.sparse import csc_array


@dataclass(frozen=True)
class Predictor:
    """One parameter's linear predictor. Its design has the plain labels, and only its own columns."""

    name: str
    formula: Formula
    design: Design
    leading: bool
    """Whether it has the first formula, and with that the frame's offsets."""

    @property
    def offsets(self) -> tuple[Expr, ...]:
        """Those of a further formula. They are among the frame's variables."""
        return () if self.leading else self.formula.offsets

    def offset(self, variables: Columns, leading: Array | None) -> Array | None:
        if self.leading:
            return leading
        parts = [as_numbers(variables[each.label], each.label, "an offset") for each in self.offsets]
        return np.sum(parts, axis=0) if parts else None


@dataclass(frozen=True)
class JointDesign(Design):
    """Its terms and spans are those of all its `predictors`, with labels such as `sigma: s(age)`.

    With a `focus` they are those of one, and it is that predictor's design over all the coefficients.
    """

    predictors: tuple[Predictor, ...] = ()
    prefixes: tuple[str, ...] = ()
    cuts: tuple[str, ...] = ()
    """For ordered classes, the names of the cut points.

    The engine holds the first at zero and has an intercept. What is reported has no intercept.
    """
    focus: int | None = None

    @classmethod
    def of(
        cls, variables: tuple[Variable, ...], predictors: Sequence[Predictor], family: Distribution
    ) -> Self:
        """At most one of the predictors may have a group block."""
        prefixes = [f"{each.name}: " for each in predictors]
        if not family.formula_serves_all:
            prefixes[0] = ""
        empty = Whitening(np.zeros(0), np.eye(0), False)
        whole = cls(
            variables, False, (), (), (), (), empty,
            predictors=tuple(predictors), prefixes=tuple(prefixes), cuts=tuple(family.cut_names),
        )  # fmt: skip
        return whole.focused(None)

    def focused(self, focus: int | None) -> Self:
        terms: list[Parametric | Smooth] = []
        grouped: list[int] = []
        for k in range(len(self.predictors)) if focus is None else [focus]:
            own = self.predictors[k].design
            grouped += [len(terms) + index for index in own.grouped]
            terms += [
                _relabelled(term, self.prefixes[k].__add__) if self.prefixes[k] else term
                for term in own.terms
            ]
        local = tuple(index for index in range(len(terms)) if index not in grouped)
        return replace(self, terms=tuple(terms), local=local, grouped=tuple(grouped), focus=focus)

    def with_designs(self, designs: Sequence[Design]) -> Self:
        """The same predictors, held in other ways."""
        predictors = tuple(
            replace(each, design=own) for each, own in zip(self.predictors, designs, strict=True)
        )
        return replace(self, predictors=predictors).focused(None)

    def with_terms(self, terms: Sequence[Parametric | Smooth]) -> Self:
        remaining, designs = iter(terms), []
        for each, prefix in zip(self.predictors, self.prefixes, strict=True):
            bare = methodcaller("removeprefix", prefix)
            designs.append(
                each.design.with_terms([_relabelled(next(remaining), bare) for _ in each.design.terms])
            )
        return self.with_designs(designs)

    @property
    def shown(self) -> Sequence[int]:
        """The predictors whose terms it has."""
        return range(len(self.predictors)) if self.focus is None else [self.focus]

    @cached_property
    def columns(self) -> list[Index]:
        """The engine's columns for each predictor."""
        designs = [each.design for each in self.predictors]
        return places([each.size for each in designs], [_group_size(each) for each in designs])

    @cached_property
    def size(self) -> int:
        return sum(each.design.size for each in self.predictors)

    @cached_property
    def places(self) -> list[Index]:
        return [self.columns[k][own] for k in self.shown for own in self.predictors[k].design.places]

    @cached_property
    def spans(self) -> dict[str, Span]:
        spans, terms = [], iter(self.terms)
        for k in self.shown:
            design, prefix = self.predictors[k].design, self.prefixes[k]
            owners = {id(term): next(terms) for term in design.terms}
            for span in design.spans.values():
                term, label = owners.get(id(span.term)), prefix + span.label
                part = next((each for each in getattr(term, "parts", ()) if each.label == label), None)
                label = self.cuts[k] if self.cuts and term is None else label
                spans.append(Span(label, self.columns[k][span.columns], span.variables, term, part, prefix))
        if self.cuts:
            cuts = [span for span in spans if span.term is None and self.focus is None]
            spans = [span for span in spans if span.term is not None] + cuts
        return {span.label: span for span in spans}

    @cached_property
    def order(self) -> Index:
        return np.concatenate([np.arange(0), *(span.columns for span in self.spans.values())])

    # The engine's coefficients and the reported ones

    @property
    def mixes_only_head(self) -> bool:
        return False

    @cached_property
    def mixed(self) -> Index:
        return np.sort(np.concatenate([own[each.design.mixed] for each, own in self._placed()]))

    @cached_property
    def reporting(self) -> "csc_array":
        from scipy import sparse

        back = np.argsort(np.concatenate(self.columns))
        blocks = sparse.block_diag([each.design.reporting for each in self.predictors], "csc")
        return sparse.csc_array(self._to_cuts @ blocks[back][:, back])

    @cached_property
    def _to_cuts(self) -> "csc_array":
        """Takes the intercept from each cut point, of which the first is zero. It is its own inverse."""
        from scipy import sparse

        rows = np.array([own[0] for own in self.columns] if self.cuts else [], np.intp)
        change = sparse.csc_array((-1.0 - (rows == 0), (rows, 0 * rows)), (self.size, self.size))
        return sparse.eye_array(self.size, format="csc") + change

    def unwhitened(self, internal: Array) -> Array:
        return self.reporting @ internal

    def whitened_row(self, row: Array) -> Array:
        """With a focus, the row's values for other predictors count as zero."""
        if self.focus is not None:
            row = row * np.isin(np.arange(self.size), self.columns[self.focus][bool(self.cuts) :])
        return row @ self.reporting

    def unwhitened_row(self, row: Array) -> Array:
        own = np.empty(self.size)
        for each, columns in self._placed():
            own[columns] = each.design.unwhitened_row(row[columns])
        return own @ self._to_cuts

    def whitened_coef(self, reported: Array) -> Array:
        coef = self._to_cuts @ reported
        for each, columns in self._placed():
            coef[columns] = each.design.whitened_coef(coef[columns])
        return coef

    def log_jacobian(self, aliased: Mask) -> float:
        return sum(each.design.log_jacobian(aliased[columns]) for each, columns in self._placed())

    def _placed(self) -> list[tuple[Predictor, Index]]:
        return list(zip(self.predictors, self.columns, strict=True))

    # Rows

    def needed(self, without: Collection[str] = ()) -> tuple[Variable, ...]:
        """With no focus, the further formulas' offsets are among them."""
        labels = {
            each for span in self.spans.values() if span.label not in without for each in span.variables
        }
        if self.focus is None:
            labels.update(expr.label for each in self.predictors for expr in each.offsets)
        return tuple(each for each in self.variables if each.label in labels)

    def matrices(
        self, variables: Columns, without: Collection[str] = (), whitened: bool = True
    ) -> list[Matrix]:
        """Each predictor's rows over its own columns. Those with one design share one matrix."""
        made: dict[tuple[int, frozenset[str]], Matrix] = {}
        keys = [(id(each.design), self._own(k, without)) for k, each in enumerate(self.predictors)]
        for key, each in zip(keys, self.predictors, strict=True):
            if key not in made:
                made[key] = each.design.matrix(variables, key[1], whitened)
        return [made[key] for key in keys]

    def offsets(self, variables: Columns, leading: Array | None) -> list[Array | None]:
        """Each predictor's offset, given the frame's."""
        return [each.offset(variables, leading) for each in self.predictors]

    def eta(self, coef: Array, variables: Columns, offset: Array | None) -> Array:
        """K × n, unless there is a focus."""
        if self.focus is not None:
            return super().eta(coef, variables, offset)
        return self.each_eta(coef, self.matrices(variables), self.offsets(variables, offset))

    def each_eta(self, coef: Array, matrices: Sequence[Matrix], offsets: Sequence[Array | None]) -> Array:
        eta = np.array([each.matvec(coef[own]) for each, own in zip(matrices, self.columns, strict=True)])
        for row, offset in zip(eta, offsets, strict=True):
            if offset is not None:
                row += offset
        return eta

    def matrix(self, variables: Columns, without: Collection[str] = (), whitened: bool = True) -> Matrix:
        if self.focus is None:
            raise BattenError(
                "This works on one linear predictor, and the model has one for each of "
                f"{', '.join(f'`{each.name}`' for each in self.predictors)}. Name one with `parameter=` "
                "where that is an argument."
            )
        omitted = self._own(self.focus, without) | ({INTERCEPT} if self.cuts else set())
        own = self.predictors[self.focus].design.matrix(variables, omitted, whitened)
        return self.side_by_side([own if k == self.focus else None for k in range(len(self.predictors))])

    def side_by_side(self, matrices: Sequence[Matrix | None]) -> Matrix:
        """The predictors' matrices as one over all the columns, with zeros for None."""
        rows = next(each.rows for each in matrices if each is not None)
        parts: list[tuple[Block, Array | None]] = []
        group = None
        for matrix, design in zip(matrices, (each.design for each in self.predictors), strict=True):
            grouped = _group_size(design)
            if matrix is not None:
                parts += [(piece.block, piece.transform) for piece in matrix.pieces]
            elif design.size > grouped:
                parts.append((_zeros(rows, 1, design.size - grouped), None))
            if grouped:
                width = sum(group_width(design.terms[index]) for index in design.grouped)
                group = _zeros(rows, width, grouped) if matrix is None else matrix.group
        return Matrix.of(rows, parts, group)

    def combination(self, matrices: Sequence[Matrix], slopes: Array) -> Matrix:
        """Each row's gradient by the coefficients, from its K × n `slopes` by the linear predictors."""
        return self.side_by_side([_scaled(each, by) for each, by in zip(matrices, slopes, strict=True)])

    def _own(self, k: int, labels: Collection[str]) -> frozenset[str]:
        """Those of the labels that are one predictor's, as its own design has them."""
        if not labels:
            return frozenset()
        return frozenset(
            each for each in self.predictors[k].design.spans if self.prefixes[k] + each in labels
        )


@dataclass(frozen=True, kw_only=True)
class MeanDesign(JointDesign):
    """The response's mean m, or a class's probability, as if link(m) were a linear predictor.

    Its rows are ∂link(m)/∂coef at `coef`, and its offset makes up the value. So the standard errors and the
    bands of a linear predictor are, for it, those of the delta method.
    """

    family: Distribution
    coef: Array
    link: Link
    position: int | None = None
    """Which class's probability it is."""

    additive = False

    @classmethod
    def beside(cls, design: JointDesign, **more: Any) -> Self:
        return cls(**{each.name: getattr(design, each.name) for each in fields(design)}, **more)

    @np.errstate(all="ignore")
    def linear_form(
        self, variables: Columns, offset: Array | None, without: Collection[str] = (), whitened: bool = True
    ) -> tuple[Matrix, Array | None]:
        matrices = self.matrices(variables, without)
        eta = self.each_eta(self.coef, matrices, self.offsets(variables, offset))
        mean, slopes = self.family.mean(self.family.values(eta)), self.family.mean_slopes(eta)
        if self.position is not None:
            own, mean = mean[self.position], mean[self.position].clip(1e-300, 1 - 1e-16)
            # A probability that has rounded to zero may still have a slope, which would then swamp the value.
            slopes = slopes[:, self.position] * (own >= mean)
        value = self.link.link(mean)
        slopes = np.nan_to_num(slopes / self.link.derivatives(value, mean, 1)[0], posinf=0.0, neginf=0.0)
        matrix = self.combination(matrices, slopes)
        return matrix, value - matrix.matvec(self.coef)


def _group_size(design: Design) -> int:
    return sum(design.terms[index].size for index in design.grouped)


def _zeros(rows: int, width: int, size: int) -> Block:
    return Block(np.zeros(rows, np.int32), adjacent(width), np.zeros((rows, width)), size)


def _scaled(matrix: Matrix, by: Array) -> Matrix:
    pieces = tuple(replace(each, block=each.block.scaled(by)) for each in matrix.pieces)
    return replace(matrix, pieces=pieces, group=None if matrix.group is None else matrix.group.scaled(by))


def _relabelled(term: Parametric | Smooth, change: Callable[[str], str]) -> Parametric | Smooth:
    """The term with each of its labels changed. A prefix on them keeps parameters from sharing a penalty."""
    if isinstance(term, Parametric):
        return replace(term, label=change(term.label))

    def penalty(own: Any) -> Any:
        return replace(own, label=change(own.label), shared=own.shared and change(own.shared))

    parts = [
        replace(p, label=change(p.label), penalties=tuple(map(penalty, p.penalties))) for p in term.parts
    ]
    return replace(term, parts=tuple(parts))
