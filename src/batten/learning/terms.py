"""A formula's smooths, built on the surveyed rows, and the main effects that they need."""

from dataclasses import replace

from batten.arrays import Array
from batten.data import Columns, Source
from batten.design.frame import Rows
from batten.design.parametric import parametric_terms
from batten.design.random_terms import random_terms
from batten.design.spanning import overlap
from batten.design.variables import Variable
from batten.errors import BattenError, unknown
from batten.formula import Formula, Term, with_terms
from batten.formula.lags import short_name
from batten.learning.request import Request
from batten.smooths import Smooth, SmoothSpec, construct_smooths
from batten.smooths.bars import BarSpec
from batten.smooths.distinct import merge_long_tallies
from batten.surveys import Survey


def with_main_effects(
    formula: Formula, specs: list[SmoothSpec], variables: dict[str, Variable], source: Source[Rows]
) -> Formula:
    """Each level's curve is centred, so a factor `by` needs a term, unless others give its levels' means."""
    for by in {spec.by.label: spec.by for spec in specs if spec.by and not spec.has_random_effect}.values():
        plain = [term for term in formula.terms if term.smooth is None]
        if (
            len(variables[by.label].levels or ()) < 2
            or any(
                by.label in term.key and all(variables[each].levels for each in term.key) for term in plain
            )
            or any(by.label in other.as_factor and _has_means(other) for other in specs)
        ):
            continue
        terms = parametric_terms(plain, formula.intercept, variables)
        found = overlap(variables[by.label], terms, formula.intercept, variables, source)
        if found.spanned:
            continue
        if any(len(term.variables) > 1 for term in found.within):
            # Of aliased columns the later are dropped, and those must not be the user's own.
            formula = replace(formula, terms=(*formula.terms, Term((by,))))
        else:
            formula = with_terms(formula, [*formula.terms, Term((by,))])
    return formula


def _has_means(spec: SmoothSpec) -> bool:
    """Whether a random term gives each of its groups a mean, as a bar does only with an intercept."""
    return not isinstance(spec, BarSpec) or spec.term.effects.intercept


def knots_by_label(knots: dict[str, Array], specs: list[SmoothSpec]) -> dict[str, Array]:
    """The user's knots, which may be given under a column's bare name."""
    labels = {short_name(e): e.label for spec in specs for e in spec.variables}
    labels |= {label: label for label in labels.values()}
    for name in knots:
        if name not in labels:
            raise unknown("smoothed variable for the knots", name, labels)
    return {labels[name]: values for name, values in knots.items()}


def build_smooths(
    request: Request, specs: list[SmoothSpec], found: Survey, source: Source[Rows]
) -> list[Smooth]:
    """The smooths and lme4's terms, in the formula's order."""
    written = [each.term for each in specs if isinstance(each, BarSpec)]
    smooths = _smooths(request, [each for each in specs if not isinstance(each, BarSpec)], found, source)
    if not written:
        return smooths
    bars = random_terms(written, found, source)
    for term, own in zip(written, bars, strict=True):
        alone = own.size == found.total and not term.effects.terms
        if alone and request.family.linear and request.weights is None:
            raise BattenError(
                f"{term.label} has one row in each group, so its variance cannot be told from that of the "
                "residuals. Remove the term."
            )
    return [(bars if isinstance(each, BarSpec) else smooths).pop(0) for each in specs]


def _smooths(request: Request, specs: list[SmoothSpec], found: Survey, source: Source[Rows]) -> list[Smooth]:
    """The request's knots are those of `knots_by_label`."""
    if not specs:
        return []
    merge_long_tallies(found)
    smooths = construct_smooths(
        _told_apart(specs), found, request.knots, source.map(_counted), request.select
    )
    seen: set[str] = set()
    for part in (part for smooth in smooths for part in smooth.parts):
        if part.label in seen:
            raise BattenError(
                f"The formula has two smooths called `{part.label}`. Keep one of them, or for a trend and a "
                "cycle, give the cycle its `period`."
            )
        seen.add(part.label)
    return smooths


def _told_apart(specs: list[SmoothSpec]) -> list[SmoothSpec]:
    """A cycle that shares its name with a trend, or with another cycle, has its period in its label.

    A basis that stands beside another of the same variables, as `re` does beside `mrf`, has its name there.
    """
    names = [(spec.label, spec.by) for spec in specs]

    def named(spec: SmoothSpec) -> SmoothSpec:
        periods = ",".join(f"{each.period:g}" for each in spec.margins if each.period)
        if names.count((spec.label, spec.by)) < 2:
            return spec
        if periods:
            return replace(spec, label=f"{spec.label[:-1]},period={periods})")
        kind = spec.margins[0].kind
        return replace(spec, label=f"{spec.label[:-1]},bs={kind.name})") if kind.companion else spec

    return list(map(named, specs))


def _counted(rows: Rows) -> tuple[Columns, Array | None]:
    return rows.variables, rows.frequencies
