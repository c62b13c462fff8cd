"""Local scoring: solve the backfitting equations, renew the weights, and repeat."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.design.design import Design
from batten.design.frame import Rows
from batten.engine.blocks import dense_block
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import Wanted
from batten.engine.likelihoods.mean import Batch
from batten.engine.matrix import Matrix
from batten.engine.penalty import Penalties, Penalty
from batten.engine.pirls import MOST_HALVINGS
from batten.engine.problem import Problem, Solution
from batten.engine.start import first_iterate, without_aliased
from batten.engine.symmetric import Dense
from batten.families import Family
from batten.fitting.estimate import batch_of, pose
from batten.learning.request import Request
from batten.learning.training import Training
from batten.smoothers.backfitting.equations import Equations, ScoringSums, Smoothing
from batten.smoothers.backfitting.term import Action, Reduced, SmootherTerm
from batten.threads import parallel_map

MOST_ITERATIONS = 100
SETTLED = 1e-3
"""The mean squared step, over the scale, at which the weights are good enough to choose directions again."""


class Scored(NamedTuple):
    design: Design
    solution: Solution
    rises: Array
    """See `Equations.rises`."""


@dataclass(frozen=True)
class Stage:
    """The model while its terms keep one choice of directions."""

    training: Training
    terms: list[Reduced]
    problem: Problem

    @classmethod
    def of(cls, request: Request, training: Training, terms: list[Reduced]) -> "Stage":
        design = training.design
        design = replace(design, terms=(*design.terms[: -len(terms)], *(each.smooth() for each in terms)))
        training = replace(training, design=design)
        roughness = np.zeros(design.size)
        for each, columns in zip(terms, design.places[-len(terms) :], strict=True):
            roughness[columns[each.linear :]] = each.directions.roughness
        return cls(
            training, terms, pose(request, training, Penalties.none(design.size).with_ridge(roughness))
        )

    @property
    def family(self) -> Family:
        return self.problem.likelihood.family

    @property
    def aliased(self) -> Mask:
        return np.zeros(self.training.design.size, bool) if self.problem.held is None else self.problem.held

    def placed(self) -> list[tuple[Reduced, Index]]:
        """Each term with its columns, which come after those of the parametric terms."""
        return list(zip(self.terms, self.training.design.places[-len(self.terms) :], strict=True))

    def expand(self, coef: Array) -> ScoringSums:
        """The engine's sums, with a column of ones beside the model's."""
        likelihood = self.problem.likelihood
        likelihood = replace(likelihood, batches=likelihood.batches.map(_with_ones))
        expansion = likelihood.expand(np.append(coef, 0.0), Wanted(expected=True))
        gram = expansion.information.block(np.arange(len(coef) + 1))
        return ScoringSums(
            expansion.deviance, expansion.score[:-1], gram[:-1, :-1], gram[-1, :-1], gram[-1, -1]
        )

    def tallies(self, coef: Array) -> list[Array]:
        terms = [each.term for each in self.terms]
        return self.training.source.sum(partial(_tallies, terms, self.training.design, self.family, coef))

    def equations(self, coef: Array, expansion: ScoringSums) -> Equations:
        followed = any(each.term.follows_tally for each in self.terms)
        tallies = self.tallies(coef) if followed else [np.zeros(0)] * len(self.terms)
        smoothings = []
        for (each, columns), tally in zip(self.placed(), tallies, strict=True):
            curves = columns[each.linear :]
            gram = expansion.nonlinear_gram(columns[: each.linear], curves)
            action = (
                each.term.action(each.directions, gram, tally) if len(curves) else Action(gram, np.zeros(0))
            )
            smoothings.append(Smoothing(curves, gram, action))
        return Equations(expansion, smoothings, self.aliased)

    def renewed(self, request: Request, coef: Array) -> tuple["Stage", Array]:
        """The stage with the directions that suit the weights at `coef`, and the same curves in it."""
        terms = reduced(
            [each.term for each in self.terms], [each.means for each in self.terms], self.tallies(coef)
        )
        stage, first = Stage.of(request, self.training, terms), self.placed()[0][1][0]
        moved, aliased = np.zeros(stage.training.design.size), stage.aliased
        moved[:first], aliased[:first] = coef[:first], self.aliased[:first]
        for (old, before), (new, after) in zip(self.placed(), stage.placed(), strict=True):
            moved[after] = new.nearest(old.transform @ coef[before])
            aliased[after[: new.linear]] = self.aliased[before[: old.linear]]
        return replace(stage, problem=stage.problem.without(aliased)), moved


def reduced(terms: list[SmootherTerm], means: list[Array], tallies: list[Array]) -> list[Reduced]:
    """The terms with the directions that suit the weights of these tallies."""
    return parallel_map(
        lambda j: Reduced(terms[j], means[j], terms[j].directions(tallies[j])), range(len(terms))
    )


@np.errstate(all="ignore")
def local_scoring(request: Request, training: Training, terms: list[Reduced], trace: bool) -> Scored:
    """Fisher's scoring, with an additive model in the place of least squares (Hastie and Tibshirani 1986)."""
    stage, family = Stage.of(request, training, terms), request.family
    regression = stage.problem.likelihood.regression()
    problem = without_aliased(stage.problem, regression.gram)
    start = first_iterate(problem, regression, problem.penalties.at(np.zeros(0)), Wanted())
    stage, coef, renew = replace(stage, problem=problem), start.coef, not family.linear
    equations = stage.equations(coef, stage.expand(coef))
    change, pace = equations.step(coef), 1.0
    for count in range(1, MOST_ITERATIONS + 1):
        length = _length(problem, equations.expansion, coef, change)
        if trace:
            print(f"Iteration {count}: deviance {equations.expansion.deviance:.10g}")
        converged = length <= max(problem.accuracy.last_step, 1e-9) and not renew
        if converged or count == MOST_ITERATIONS:
            break
        if (moved := _advance(stage, equations.expansion, coef, pace * change)) is None:
            break
        following, (onward, expansion) = stage, moved
        if renew and (length <= SETTLED * problem.likelihood.rows or count > MOST_ITERATIONS // 5):
            renew = False
            fresh, same = stage.renewed(request, onward)
            if _valid(again := fresh.expand(same)):
                following, onward, expansion = fresh, same, again
        try:
            # Under constant weights the smoothers stay as they are, and a second step only mends rounding.
            posed = (
                replace(equations, expansion=expansion)
                if family.linear
                else following.equations(onward, expansion)
            )
            step = posed.step(onward)
        except np.linalg.LinAlgError:
            # The weights have vanished, as with separated data. The last fit is kept, as not converged.
            break
        if following is stage and not family.linear:
            pace = _pace(pace, expansion.gram, change, step)
        stage, coef, equations, change = following, onward, posed, step
    return _scored(stage, equations, coef, change, converged, count)


def _length(problem: Problem, expansion: ScoringSums, coef: Array, change: Array) -> float:
    """The squared length of a step, in standard errors."""
    unit = 1.0
    if problem.likelihood.quadratic or not problem.likelihood.known_scale:
        # A fit without residuals has a scale of zero, and then rounding in the coefficients sets the limit.
        unit = (
            expansion.deviance / problem.likelihood.rows
            + 1e-14 * abs(float(coef @ expansion.gram @ coef))
            + 1e-300
        )
    return float(abs(change @ expansion.gram @ change) / unit)


def _pace(pace: float, gram: Array, last: Array, change: Array) -> float:
    """The share of a step to take. Smoothers that follow the weights can swing between two fits for ever."""
    reversed_ = change @ gram @ last < -0.5 * (last @ gram @ last)
    return pace / 2 if reversed_ else min(1.25 * pace, 1.0)


def _advance(
    stage: Stage, expansion: ScoringSums, coef: Array, change: Array
) -> tuple[Array, ScoringSums] | None:
    """The first of the step, its half and so on, at which the deviance is near its quadratic expansion.

    Local regression minimises nothing, so there is no objective to watch. For splines this test
    ensures that the penalised deviance falls.
    """
    slope, bend = float(change @ expansion.score), float(change @ expansion.gram @ change)
    for share in (0.5**count for count in range(MOST_HALVINGS)):
        trial = stage.expand(coef + share * change)
        predicted = expansion.deviance - 2 * share * slope + share**2 * bend
        rounding = 1e-11 * abs(expansion.deviance)
        if _valid(trial) and (
            stage.family.linear or trial.deviance <= predicted + 0.5 * share * bend + rounding
        ):
            return coef + share * change, trial
    return None


def _valid(expansion: ScoringSums) -> bool:
    return bool(np.isfinite(expansion.deviance + expansion.gram.sum()))


def _scored(
    stage: Stage, equations: Equations, coef: Array, change: Array, converged: bool, count: int
) -> Scored:
    """The solution, after the last step if that is a small one."""
    expansion, family, aliased = equations.expansion, stage.family, equations.aliased
    taken = change * converged
    score = expansion.score - expansion.gram @ taken
    deviance = max(expansion.deviance - float(taken @ (expansion.score + score)), 0.0)
    coef = np.where(aliased, 0.0, coef + taken)
    solution = Solution(
        coef, family, np.zeros(0), Penalty.ridge(np.zeros(len(coef))), aliased, Gram(expansion.gram),
        Dense(equations.covariance()), equations.edf(), deviance, converged, count,
        change * (not family.linear),
    )  # fmt: skip
    return Scored(stage.training.design, solution, equations.rises(coef, score))


def _with_ones(batch: Batch) -> Batch:
    rows, parts = len(batch.y), [(each.block, each.transform) for each in batch.matrix.pieces]
    return replace(batch, matrix=Matrix.of(rows, [*parts, (dense_block(np.ones((rows, 1))), None)]))


@np.errstate(all="ignore")
def _tallies(
    terms: list[SmootherTerm], design: Design, family: Family, coef: Array, rows: Rows
) -> list[Array]:
    batch = batch_of(design, False, rows)
    weights = batch.weigh(family.working(batch.y, batch.eta(coef)).expected)
    return [term.tally(rows.variables, weights) for term in terms]
