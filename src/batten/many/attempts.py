"""One fit among many, which may fail or warn without stopping the others."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from batten.errors import BattenError, OneLevelError, held_warnings
from batten.fitting.estimate import estimate
from batten.fitting.fit import Fit
from batten.formula import Call, Formula, Term, with_terms
from batten.formula.terms import bar
from batten.learning.designs import Designs
from batten.learning.request import Data, Request
from batten.smooths import parse_smooth


@dataclass(frozen=True, slots=True)
class Outcome:
    found: Fit | bytes | None
    """The fit without its data. One from a worker stays pickled until it is asked for.

    Otherwise the one process that receives them all could not keep up with several workers.
    """
    failure: str | None = None
    warnings: Sequence[str] = ()
    dropped: Sequence[str] = ()
    """The factors that had one level."""
    data: Data | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        found = self.found
        if isinstance(found, Fit):
            # A family from the user's script cannot be pickled by name, and is left to the pool's pickler.
            with suppress(pickle.PicklingError, AttributeError):
                found = pickle.dumps(found, pickle.HIGHEST_PROTOCOL)
        return Outcome, (found, self.failure, self.warnings, self.dropped)

    def fit(self) -> Fit:
        assert self.found is not None
        return replace(
            pickle.loads(self.found) if isinstance(self.found, bytes) else self.found, data=self.data
        )


class Job(NamedTuple):
    estimator: Callable[[Request, Data], Fit]
    request: Request
    data: Data
    designs: Designs | None
    """What it shares with the other responses of its group."""


def attempt(job: Job) -> Outcome:
    estimator, request, data, designs = job
    if designs is not None and estimator is estimate:
        estimator = partial(estimate, designs=designs)
    dropped: list[str] = []
    while True:
        with held_warnings() as warnings:
            try:
                return Outcome(replace(estimator(request, data), data=None), None, warnings, dropped)
            except OneLevelError as error:
                if error.label in dropped:
                    return Outcome(None, str(error))
                request = without_factor(request, error.label)
                dropped.append(error.label)
            except (ValueError, ArithmeticError) as error:
                return Outcome(None, str(error) if isinstance(error, BattenError) else repr(error))


def without_factor(request: Request, label: str) -> Request:
    """The request with a factor of one level taken out of every term, so that `x:f` becomes `x`."""
    further = tuple(_without(each, label) for each in request.further)
    return replace(request, formula=_without(request.formula, label), further=further)


def _without(formula: Formula, label: str) -> Formula:
    reduced = [_reduced(term, label) for term in formula.terms]
    # A factor's own term held the intercept, even in a formula that has none.
    intercept = formula.intercept or any(term.key == {label} for term in formula.terms)
    smooths = {parse_smooth(term.smooth).label for term in reduced if term in formula.terms and term.smooth}
    terms = [
        term
        for term in reduced
        if term
        and (term in formula.terms or not term.smooth or parse_smooth(term.smooth).label not in smooths)
    ]
    return with_terms(replace(formula, intercept=intercept), terms)


def _reduced(term: Term, label: str) -> Term | None:
    call = term.smooth
    kept = tuple(each for each in (term.variables if call is None else call.args) if each.label != label)
    if not kept or call is None:
        return Term(kept) if kept else None
    if term.is_bar:
        return Term((bar(_without(term.effects, label), kept),))
    keywords = tuple((name, each) for name, each in call.keywords if (name, each.label) != ("by", label))
    if kept == call.args:
        return term if keywords == call.keywords else Term((Call(call.function, kept, keywords),))
    spec = parse_smooth(call)
    if not (spec.is_random and spec.has_random_effect):
        # The curves of one group are one curve, to which the options for several do not apply.
        keywords = tuple((name, each) for name, each in keywords if name == "by")
    return Term((Call(call.function if len(kept) > 1 else "s", kept, keywords),))
