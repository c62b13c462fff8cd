"""`to_sql`: the linear predictors, and from them the mean, a parameter or a class's probability."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from batten.design.design import Design
from batten.design.joint import MeanDesign
from batten.errors import BattenError, unknown
from batten.families import Link
from batten.families.links import CLogLog, Power
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.fitting.predict import OFFSET, Replay, span_labels
from batten.fitting.scoring import Rules, fixed_factors, held_variables, level_shares
from batten.inference.arguments import check_scale
from batten.sql.numbers import LEAST_EXPONENT, Number, call, clip
from batten.sql.query import Query
from batten.sql.terms import Terms
from batten.sql.text import Unwritable, case, literal, total
from batten.sql.variables import Reader

MOST_COPIES = 8
"""A mean that repeats its parameters more often than this, as a quadrature does, shares them."""


def to_sql(
    fit: Fit,
    dialect: str,
    type: str,
    exclude: str | Iterable[str] | None,
    parameter: object,
    rules: Rules,
    columns: Mapping[str, str] | None,
    table: str | None,
    forecast: bool,
) -> str:
    """See `Model.to_sql`."""
    check_scale(type)
    without, view = span_labels(fit.design, exclude), fit.view(parameter, type)
    # As in `predict`, the mean needs the columns of every parameter.
    read = fit if parameter is None and type == "response" else view
    names = Replay(read.design, read.frame.offsets, without).names
    if OFFSET in names:
        raise BattenError("The model's offset was an array. Fit it again with the offset as a column.")
    if fit.serial is not None and forecast and not without:
        raise BattenError(
            "With AR(1) residuals, `predict` carries each series' last residual forward, and SQL does not. "
            "For the mean without it, pass forecast=False (--no-forecast on the command line)."
        )
    if rules.unseen == "error":
        raise BattenError('An expression cannot raise an error. Use unseen="missing", and look for NULL.')
    query = Query(dialect, names, _renamed(fit, columns), table)
    terms = _terms(fit, query, rules)
    for variable in read.design.needed(without):
        users = (span.label for span in read.design.spans.values() if variable.label in span.variables)
        with _naming(next(users, variable.label)):
            terms.read(variable.label)
    if isinstance(fit, JointFit) and isinstance(view.design, MeanDesign):
        value = _mean(fit, view.design.position, terms, without)
        value = value if type == "response" else view.family.link.link(value)
    else:
        eta = _linear_predictor(view, terms, without)
        with _naming(view.family.link.name, "The link"):
            value = eta if type == "link" else _inverse(view.family.link, eta)
    value = Number.of(query, value)
    gaps = dict.fromkeys((*terms.gaps, *value.gaps))
    return query.finish(case(((gap, "NULL\n") for gap in gaps), value.operand))


@contextmanager
def _naming(name: str, what: str = "The term") -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Unwritable as error:
        raise BattenError(f"{what} `{name}` cannot be written in SQL: {error}.") from None


def _renamed(fit: Fit, columns: Mapping[str, str] | None) -> Mapping[str, str]:
    if columns is not None and not isinstance(columns, Mapping):
        raise BattenError('`columns` must map the model\'s names to the database\'s, as in {"Age": "age"}.')
    for name in columns or ():
        if name not in fit.kinds:
            raise unknown("column of the model called", name, fit.kinds)
    return columns or {}


def _terms(fit: Fit, query: Query, rules: Rules) -> Terms:
    held = held_variables(fit.design) if rules.beyond == "constant" else []
    return Terms(
        {each.label: each for each in fit.design.variables},
        Reader(query, fit, {}),
        Reader(query, fit, fit.ranges if held else {}),
        frozenset(each.label for each in held),
        level_shares(fit) if rules.unseen == "average" and fixed_factors(fit.design) else {},
        {},
    )


def _linear_predictor(view: Fit, terms: Terms, without: frozenset[str]) -> Number:
    design: Design = view.design
    coef = design.unwhitened(view.solution.coef)
    for span in design.spans.values():
        if span.label in without:
            coef[span.columns] = 0.0
    constant = coef[0] * design.relative + sum(
        coef[e.columns[0]] for e in design.spans.values() if e.term is None
    )
    addends = []
    for term, places in zip(design.terms, design.places, strict=True):
        if coef[places].any():
            with _naming(next(each.label for each in design.spans.values() if each.term is term)):
                addends.append(terms.term(term, coef[places]))
    for expr in view.frame.offsets:
        with _naming(expr.label, "The offset"):
            addends.append(terms.noted(terms.free.number(expr).strict()).operand)
    query = terms.free.query
    if not addends:
        return Number.of(query, float(constant))
    with _naming(str(view.formula), "The model"):
        return Number(
            query, total([query.call("DOUBLE", literal(constant)), *addends], "\n+ "), tuple(terms.gaps)
        )


def _inverse(link: Link, eta: Any) -> Any:
    """The link's own inverse, but for two whose SQL is then shorter."""
    if eta.constant is not None:
        return link.inverse(np.array(eta.constant))
    if type(link) is CLogLog:
        # 1 − exp(−h), in a form that keeps its digits and names h once.
        return 2 / (1 + 1 / np.tanh(call("EXP", clip(eta, LEAST_EXPONENT, 5.0)) / 2))
    if type(link) is Power:
        return eta.outside(eta < 0) ** (1 / link.exponent)
    return link.inverse(eta)


def _mean(fit: JointFit, position: int | None, terms: Terms, without: frozenset[str]) -> Any:
    """The response's mean, or the probability of the class at `position`."""
    family = fit.family
    etas = [_linear_predictor(view, terms, without) for view in fit.predictor_views]
    with _naming(family.name, "The mean of the family"):
        if position is None:
            values = [_inverse(link, eta) for link, eta in zip(family.links.values(), etas, strict=True)]
            found = dict(zip(family.predictors, values, strict=True)) | family.parameters
            return _expectation(fit, [found[name] for name in family.default_links])
        if family.cut_names:
            cuts = fit.design.unwhitened(fit.solution.coef)[[each[0] for each in fit.design.columns]]
            ends = [_inverse(family.link, cut - etas[0]) for cut in cuts[max(position - 1, 0) : position + 1]]
            ends = [0.0] * (position == 0) + ends + [1.0]
            return ends[1] - ends[0]
        # Each class is set against this one, so that nothing overflows.
        others = [Number.of(terms.free.query, 0.0), *etas]
        own = others.pop(position)
        odds = [clip(eta - own, LEAST_EXPONENT, -LEAST_EXPONENT) for eta in others]
        return 1 / sum((call("EXP", each) for each in odds), 1.0)


def _expectation(fit: JointFit, parameters: list[Any]) -> Any:
    remedy = f'Ask for one of its parameters, as in parameter="{fit.family.modelled[0]}"'
    try:
        mean = fit.family.expectation(*parameters)
        if len(getattr(mean, "text", "")) > MOST_COPIES * sum(
            len(getattr(e, "text", "")) for e in parameters
        ):
            return fit.family.expectation(*(e.shared() if isinstance(e, Number) else e for e in parameters))
        return mean
    except Unwritable as error:
        raise Unwritable(f"{error}. {remedy}") from None
    except (TypeError, AttributeError):
        raise Unwritable(f"it needs a numerical integral. {remedy}") from None
