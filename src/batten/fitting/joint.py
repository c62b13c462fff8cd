"""A fit with a linear predictor for each parameter of its family, and its views by one of them."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data import Source
from batten.design.frame import Frame, Rows
from batten.design.joint import JointDesign, MeanDesign
from batten.design.layout import worth_merging
from batten.engine.accuracy import Accuracy
from batten.engine.likelihoods.joint import JointBatch, JointLikelihood
from batten.engine.matrix import Matrix
from batten.engine.penalty import Penalties
from batten.engine.predictors import Predictors
from batten.engine.problem import Problem
from batten.engine.solve import solve
from batten.errors import BattenError, listing, unknown
from batten.families import Distribution, Family, Link, resolve_link
from batten.families.base import total
from batten.fitting.fit import Fit, stored
from batten.fitting.goodness import Goodness, Null
from batten.fitting.profile import Profile
from batten.formula import Formula
from batten.learning.training import FEW_ROWS


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(Fit):
    """Its `eta` is K × n, and its deviance is −2 × the log-likelihood."""

    design: JointDesign

    @property
    def family(self) -> Distribution:
        return self.solution.family.joint()

    @property
    def formulas(self) -> list[Formula]:
        """The first formula, and those that were given for other parameters."""
        further = [each.formula for each in self.design.predictors if not each.leading]
        written = [each for each in further if each.terms or each.offsets or not each.intercept]
        return [self.formula, *(written or further[: bool(self.request.further)])]

    @property
    def deviance(self) -> float:
        return self.solution.deviance

    @property
    def likelihood(self) -> float:  # type: ignore[override]
        return -self.solution.deviance / 2

    @cached_property
    @stored("goodness")
    def goodness(self) -> Goodness:
        """Of its sums, those over residuals are left out, as a response need not have a mean."""
        weight, response, _ = self.responses().sum(partial(_moments, 0.0))
        return Goodness(self.deviance, np.nan, np.nan, np.nan, np.nan, float(weight), float(response))

    @cached_property
    @stored("null")
    def null(self) -> Null:
        """Every parameter is a constant, plus its offset."""
        batches = self.source().map(partial(_constants_batch, self.design))
        likelihood = JointLikelihood(
            batches.cache() if self.rows <= FEW_ROWS else batches, self.family, self.total
        )
        count = len(self.design.predictors)
        problem = Problem(likelihood, Penalties.none(count), None, np.arange(count), Accuracy.of(self.total))
        try:
            solution = solve(problem)
        except BattenError:
            deviance = np.nan
        else:
            deviance = solution.deviance if solution.converged else np.nan
        return Null(deviance, float(self.responses().sum(partial(_moments, self.goodness.mean))[2]), np.nan)

    @cached_property
    @stored("means")
    def means(self) -> Array:
        return self.source().sum(partial(_column_sums, self.design)) / self.total

    def view(self, parameter: object = None, type: str = "response") -> Fit:
        """With no `parameter`, the view is of the mean, or on the link scale of the first parameter.

        A class is its probability, or on the link scale its own linear predictor if it has one.
        """
        family, name = self.family, None if parameter is None else str(parameter)
        classes: tuple[str, ...] = getattr(family, "classes", ())
        if name in classes and (type == "response" or name not in family.modelled):
            return self._class_view(classes.index(name))
        if name is not None:
            if name not in family.modelled:
                raise unknown("parameter", name, dict.fromkeys((*classes, *family.modelled)))
            return self.predictor_view(family.predictors.index(name))
        if classes and (type == "response" or family.formula_serves_all):
            raise BattenError(
                f"The model has a value for each of the classes {listing(classes)}. "
                f'Name one, as in parameter="{classes[-1]}".'
            )
        if type == "link" or family.mean_is_first:
            return self.predictor_view(0)
        scale = {(0.0, np.inf): "log", (0.0, 1.0): "logit"}.get(family.support, "identity")
        link = resolve_link(scale)
        return self._view(None, Linked(link=link), design=self._mean_design(link, None))

    def view_of_term(self, term: object, parameter: object = None) -> tuple[Fit, str]:
        """A term is the first parameter's, unless it has another's prefix or `parameter` names another.

        One that the first parameter lacks is that of the next that has it.
        """
        design, text = self.design, str(term)
        packed = text.replace(" ", "")
        owners = [
            k
            for k, each in enumerate(design.predictors)
            if any(
                packed in (span.label.replace(" ", ""), *span.variables)
                for span in each.design.spans.values()
            )
        ]
        named = [k for k, each in enumerate(design.predictors) if text.startswith(f"{each.name}: ")]
        if parameter is not None and str(parameter) not in self.family.modelled:
            raise unknown("parameter", parameter, self.family.modelled)
        k = self.family.predictors.index(str(parameter)) if parameter is not None else [*named, *owners, 0][0]
        bare = text.removeprefix(f"{design.predictors[k].name}: ")
        column = bare in self.kinds and bare not in design.predictors[k].design.spans
        return self.predictor_view(k), bare if column else design.prefixes[k] + bare

    @property
    def predictor_views(self) -> list[Fit]:
        return [self.predictor_view(k) for k in range(len(self.family.modelled))]

    def predictor_view(self, k: int) -> "View":
        predictor = self.design.predictors[k]
        frame = self.frame if predictor.leading else replace(self.frame, offsets=predictor.offsets)
        name = None if k == 0 and self.family.mean_is_first else predictor.name
        family = Linked(link=self.family.links[predictor.name])
        return self._view(name, family, design=self.design.focused(k), frame=frame, formula=predictor.formula)

    def _class_view(self, position: int) -> "View":
        link, response = resolve_link("logit"), self.frame.response
        name = (response.levels or ())[position]
        own = {each.name: getattr(self.frame, each.name) for each in fields(Frame)}
        own["response"] = replace(response, levels=(f"not {name}", name))
        return self._view(
            name, Chance(link=link), design=self._mean_design(link, position), frame=_ClassFrame(**own)
        )

    def _mean_design(self, link: Link, position: int | None) -> MeanDesign:
        return MeanDesign.beside(
            self.design, family=self.family, coef=self.solution.coef, link=link, position=position
        )

    def _view(self, name: str | None, family: Family, **changes: Any) -> "View":
        shared: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(self)}
        shared["solution"] = replace(self.solution, family=family)
        return View(**shared | changes, joint=self, parameter=name)


class Linked(Family):
    """What a view has for a family: a link and no more."""

    known_scale = True


class Chance(Linked):
    """That of a class's probability."""

    binomial = True
    mean_range = (0.0, 1.0)


class _ClassFrame(Frame):
    """Its response is whether a row is of one class: the second of the response's two levels."""

    def conform(self, rows: Rows) -> Rows:
        rows = super().conform(rows)
        return rows._replace(y=1.0 * (np.asarray(rows.y) == 1))


@dataclass(frozen=True, eq=False, repr=False)
class View(Fit):
    """One quantity of a joint fit, as a fit with one linear predictor over the same coefficients."""

    design: JointDesign
    joint: JointFit = field(kw_only=True)
    parameter: str | None = field(kw_only=True)
    """The parameter or class that it shows, or None for the response's mean."""

    @property
    def whole(self) -> Fit:
        return self.joint

    @property
    def shows_response(self) -> bool:
        """The first parameter of a continuous family is taken for a typical response."""
        typical = self.design.focus == 0 and not self.joint.family.discrete
        return self.joint.shows_response and (self.parameter is None or self.family.binomial or typical)

    def at(self, coef: Array) -> "View":
        """The same view of other coefficients."""
        design = replace(self.design, coef=coef) if isinstance(self.design, MeanDesign) else self.design
        return replace(self, design=design, solution=replace(self.solution, coef=coef))

    @property
    def means(self) -> Array:  # type: ignore[override]
        return self.joint.means

    @property
    def profile(self) -> dict[str, Profile]:  # type: ignore[override]
        return self.joint.profile

    def profile_of(self, name: str) -> Profile:
        return self.joint.profile_of(name)


def joint_batches(design: JointDesign, source: Source[Rows], rows: int, width: int) -> Source[JointBatch]:
    """`width` is the number of columns outside the group block."""
    return source.map(partial(joint_batch, design, worth_merging(rows, width, len(design.terms))))


def joint_batch(design: JointDesign, merge: bool, rows: Rows) -> JointBatch:
    matrices = design.matrices(rows.variables)
    shared = {
        id(matrix): (each.design, matrix) for each, matrix in zip(design.predictors, matrices, strict=True)
    }
    compact = {key: own.compact(matrix, merge) for key, (own, matrix) in shared.items()}
    return _batch(design, [compact[id(each)] for each in matrices], rows)


def _constants_batch(design: JointDesign, rows: Rows) -> JointBatch:
    return _batch(design, [Matrix.ones(len(rows.y))] * len(design.predictors), rows)


def _batch(design: JointDesign, matrices: list[Matrix], rows: Rows) -> JointBatch:
    offsets = design.offsets(rows.variables, rows.offset)
    return JointBatch(Predictors.of(matrices), np.asarray(rows.y), rows.weights, rows.frequencies, offsets)


@np.errstate(all="ignore")
def _moments(centre: float, rows: Rows) -> Array:
    """Σw, Σw·y and Σw·(y − centre)², by which models without rows are seen to be of the same ones."""
    y = np.asarray(rows.y)
    y = np.nan_to_num(y if y.ndim == 1 else y[:, 0], posinf=0.0, neginf=0.0)
    return total(np.array([np.ones(len(y)), y, (y - centre) ** 2]), rows.mass())


def _column_sums(design: JointDesign, rows: Rows) -> Array:
    return design.side_by_side(design.matrices(rows.variables, whitened=False)).transpose_matvec(
        rows.counts()
    )
