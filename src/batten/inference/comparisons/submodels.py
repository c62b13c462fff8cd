"""Fits of many formulas to the same rows, which are read, and whose calls are learnt, only once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from batten.design.layout import lay_out
from batten.design.parametric import Parametric, parametric_terms
from batten.errors import held_warnings, listing, warn
from batten.fitting.estimate import fit_design
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.fitting.revise import with_formula
from batten.formula import Formula, Term, with_terms
from batten.inference.comparisons.complete_rows import holding_rows, lacking, with_gaps
from batten.inference.comparisons.scope import written_formula
from batten.inference.comparisons.screening import Bank, Bound, Neighbourhood
from batten.learning.request import Request
from batten.learning.training import Training, train


def maximum_likelihood(fit: Fit) -> Fit:
    """The fit without Firth's penalty. Likelihood ratios need it, and are finite even under separation."""
    if not fit.request.firth:
        return fit
    with held_warnings():
        return fit.refit(replace(fit.request, firth=False))


def calibrated_alike(fits: Sequence[Fit]) -> list[Fit]:
    """Fits of one family that calibrates its deviance, all at the calibration of the largest."""
    first = fits[0].request.family
    if not first.calibrated or any(fit.request.family != first for fit in fits):
        return list(fits)
    largest = max(fits, key=lambda fit: fit.edf)
    family = largest.family.fixed()
    return [fit if fit is largest else fit.refit(replace(fit.request, family=family)) for fit in fits]


class Submodels:
    """The models within a fit's terms and `upper`, on the rows that are complete for them all."""

    def __init__(self, fit: Fit, upper: Sequence[Term] = ()) -> None:
        if fit.family.calibrated:
            fit = replace(fit, request=replace(fit.request, family=fit.family.fixed()))
        self.origin, self.formula = fit, written_formula(fit)
        self.whole = with_terms(self.formula, [*self.formula.terms, *upper])
        self.gaps = with_gaps(fit, self.whole) if upper or fit.whole.missing else {}
        # Submodels share the rows of one linear predictor with an ordinary likelihood.
        plain = fit.request.kind in ("lm", "glm") and not (
            isinstance(fit.whole, JointFit) or fit.family.has_baseline
        )
        self.parametric = plain and not any(t.smooth for t in self.whole.terms)
        self._fits: dict[frozenset[frozenset[str]], Fit] = {}
        self._near: tuple[Fit, Neighbourhood | None] | None = None
        further = lacking(self.formula, self.gaps)
        if not fit.request.firth and not further:
            self._fits[_key(self.formula)] = fit.whole
        self.first = self.fit(self.formula)
        if self.first.rows < fit.rows:
            names = listing(each.label for each in further)
            warn(
                f"Values of {names} are missing, so every model is fitted to the {self.first.rows:,} of the "
                f"model's {fit.rows:,} rows that are complete for the whole scope."
            )

    def request(self, formula: Formula) -> Request:
        return holding_rows(with_formula(self.origin, formula), self.gaps)

    def fit(self, formula: Formula, near: Fit | None = None) -> Fit:
        """The maximum likelihood fit of a formula, begun from that of a neighbour."""
        key = _key(formula)
        if key not in self._fits:
            with held_warnings():
                found = self._shared(formula, near) if self.parametric else self._afresh(formula)
            if not found.converged:
                warn(f"The fit of `{formula}` has not converged, so its deviance may be too high.")
            self._fits[key] = found
        return self._fits[key]

    def bounds(self, formulas: Sequence[Formula], near: Fit) -> list[Bound | None]:
        """A lower bound on each formula's deviance, where one can be had without a fit."""
        around = self._around(near)
        return [None] * len(formulas) if around is None else around.bounds([*map(self._terms, formulas)])

    def _afresh(self, formula: Formula) -> Fit:
        return self.origin.refit(replace(self.request(formula), firth=False))

    def _shared(self, formula: Formula, near: Fit | None) -> Fit:
        whole, terms = self._training, self._terms(formula)
        labels = {label for term in terms for label in term.variables}
        variables = tuple(each for each in whole.frame.variables if each.label in labels)
        design = lay_out(variables, formula.intercept, [*terms], whole.sample.variables, whole.rows)
        request = replace(self.origin.request, formula=formula, firth=False)
        arguments = (request, self.origin.training_data(), replace(whole, formula=formula, design=design))
        around = None if near is None or request.family.linear else self._around(near)
        start = None if around is None else around.start(design)
        return fit_design(*arguments, start)

    def _terms(self, formula: Formula) -> list[Parametric]:
        """Coded afresh, because a factor takes all its levels in a term whose margin has gone."""
        variables = {each.label: each for each in self._training.frame.variables}
        return parametric_terms(list(formula.terms), formula.intercept, variables)

    def _around(self, near: Fit) -> Neighbourhood | None:
        if self._near is None or self._near[0] is not near:
            before = None if self._near is None else self._near[1]
            self._near = near, Neighbourhood.of(self._bank, near, before) if self._bank else None
        return self._near[1]

    @cached_property
    def _training(self) -> Training:
        with held_warnings():
            return train(replace(self.origin.request, formula=self.whole), self.origin.training_data())

    @cached_property
    def _bank(self) -> Bank | None:
        return Bank.of(replace(self.origin.request, firth=False), self._training) if self.parametric else None


def _key(formula: Formula) -> frozenset[frozenset[str]]:
    return frozenset(term.key for term in formula.terms)
