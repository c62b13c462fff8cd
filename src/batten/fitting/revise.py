"""A fit's request with some of its arguments changed."""

from dataclasses import replace
from typing import Any

from batten.data import open_table
from batten.design.selection import held, released
from batten.errors import BattenError, unknown
from batten.families import Family, resolve_family
from batten.fitting.fit import Fit
from batten.fitting.joint import View
from batten.formula import (
    Environment,
    Formula,
    Name,
    column_names,
    parse_expression,
    parse_formula,
    update_formula,
)
from batten.formula.lags import short_name
from batten.formula.lists import Formulas, formula_texts, parameter_named, parse_further
from batten.formula.parser import formula_trees
from batten.learning.dots import written_out
from batten.learning.request import ROW_ARGUMENTS, Data, Kind, Request, by_parameter, with_options
from batten.smooths import Smooth, parse_smooth

_OF_GLM = ("family", "link", "firth")
_OF_GAM = ("method", "gamma", "select", "knots", "sp", "correlation")
_ARGUMENTS = ("formula", "data", *_OF_GLM, *_OF_GAM, *ROW_ARGUMENTS, "env", "trace")


def revised(fit: Fit, text: Formulas | None, changes: dict[str, Any]) -> tuple[Request, Data]:
    """The request and data of `update`. An lm becomes a glm, and either a gam, if the changes need one."""
    for name in changes:
        if name not in _ARGUMENTS:
            raise unknown("argument", name, _ARGUMENTS)
    changes, request = dict(changes), fit.request
    if (table := changes.pop("data", None)) is None:
        data = fit.training_data()
    else:
        data = Data(open_table(table), {} if fit.data is None else fit.data.extra)
        if fit.data is not None and data.table.index is not None:
            changes = fit.data.labelled | changes
    env, names = Environment(changes.pop("env", None), request.env), data.table.names
    if any(name in env.given for name in request.env):
        request = _read_again(request, names, env)
    family = resolve_family(changes["family"]) if "family" in changes else fit.family
    if text is not None:
        response = request.formula.response
        text = written_out(text, data.table, () if response is None else column_names(response))
    formula, further = _formulas(fit, request, text, family, names, env)
    kind = _kind(request.kind, [formula, *further], changes)
    if kind == "backfit" and (foreign := [name for name in _OF_GAM if name in changes]):
        raise BattenError(f"`{foreign[0]}=` is an argument of `gam`, and this model is from `backfit`.")
    changes["family"] = resolve_family(changes.get("family", request.family), changes.pop("link", None))
    changes |= {name: bool(changes[name]) for name in ("firth", "select") if name in changes}
    request, data = with_options(request, data, env, **_carried(fit, formula, further, kind) | changes)
    if request.firth and kind != "glm":
        raise BattenError(f"firth=True is for `glm`, and this model needs `{kind}`. Pass firth=False.")
    for name in ROW_ARGUMENTS:
        if getattr(getattr(request, name), "name", None) == f"({name})" and f"({name})" not in data.extra:
            raise BattenError(f"`{name}=` was an array, which a saved model does not keep. Give it again.")
    return request, data


def _formulas(
    fit: Fit,
    request: Request,
    text: Formulas | None,
    family: Family,
    names: tuple[str, ...],
    env: Environment,
) -> tuple[Formula, tuple[Formula, ...]]:
    """The first formula and the others after an update. `sigma ~ . + x` alone changes that parameter's."""
    formula, further = request.formula, _named(fit, request)
    for position, each in enumerate(() if text is None else formula_texts(text)):
        left = formula_trees(each)[0]
        if not position and not (isinstance(left, Name) and left.name in _further_names(family) - set(names)):
            formula = update_formula(formula, each, names, env)
            continue
        name, right = parameter_named(each)
        if name in (None, Name(".")):
            blank = [Formula(None, ())] * position
            name = Name([*by_parameter(blank, family.joint())][-1])
        assert name is not None
        old = further.get(name.name, formula if family.joint().formula_serves_all else Formula(None, ()))
        further[name.name] = update_formula(replace(old, response=name), right, names, env)
    return formula, tuple(further.values())


def _further_names(family: Family) -> set[str]:
    try:
        return set(family.joint().modelled[1:])
    except BattenError:
        return set()


def _named(fit: Fit, request: Request) -> dict[str, Formula]:
    """The request's further formulas, each with its parameter on the left."""
    found = by_parameter(request.further, fit.whole.family.joint()) if request.further else {}
    return {name: replace(each, response=Name(name)) for name, each in found.items()}


def _read_again(request: Request, names: tuple[str, ...], env: Environment) -> Request:
    """The request with new values for names that its expressions took from `env=`."""
    own, needed = released(request.subset)
    exprs = {name: getattr(request, name) for name in ROW_ARGUMENTS} | {"subset": own}
    read: dict[str, Any] = {
        name: each if each is None or isinstance(each, Name) else parse_expression(each.label, names, env)
        for name, each in exprs.items()
    }
    read["subset"] = held(read["subset"], needed)
    formula = parse_formula(str(request.formula), names, env)
    further = tuple(parse_further(str(each), formula, names, env) for each in request.further)
    return replace(request, formula=formula, further=further, **read)


def _further_name(fit: Fit) -> str | None:
    """The parameter of a view by any but the first."""
    return fit.parameter if isinstance(fit, View) and fit.design.focus else None


def own_formula(fit: Fit) -> Formula:
    """The formula as it was asked for: the first, or that of a view's parameter."""
    if (name := _further_name(fit)) is None:
        return fit.request.formula
    default = fit.request.formula if fit.whole.family.joint().formula_serves_all else Formula(None, ())
    return _named(fit, fit.request).get(name, replace(default, response=Name(name)))


def with_formula(fit: Fit, formula: Formula) -> Request:
    """The fit's request with another in the place of its `own_formula`."""
    first, further = formula, _named(fit, fit.request)
    if (name := _further_name(fit)) is not None:
        first, further[name] = fit.request.formula, replace(formula, response=Name(name))
    kind = _kind(fit.request.kind, [formula], {})
    return replace(fit.request, **_carried(fit.whole, first, tuple(further.values()), kind))


def _kind(kind: Kind, formulas: list[Formula], changes: dict[str, Any]) -> Kind:
    smoothed = any(term.smooth for each in formulas for term in each.terms) or any(
        name in changes for name in _OF_GAM
    )
    if smoothed and kind != "backfit":
        return "gam"
    return "glm" if kind == "lm" and (formulas[1:] or any(name in changes for name in _OF_GLM)) else kind


def _carried(fit: Fit, formula: Formula, further: tuple[Formula, ...], kind: Kind) -> dict[str, Any]:
    """The fields that follow a formula: `knots` and `sp` stay only for the smooths that it keeps."""
    request = fit.request
    fields: dict[str, Any] = {"formula": formula, "further": further, "kind": kind}
    terms = [term for each in (formula, *further) for term in each.terms]
    if kind != request.kind and kind == "gam":
        fields["method"] = "REML"
    if request.knots:
        exprs = [e for term in terms if term.smooth for e in parse_smooth(term.smooth).variables]
        names = {name for each in exprs for name in (each.label, short_name(each))}
        fields["knots"] = {name: values for name, values in request.knots.items() if name in names}
    if request.sp is not None:
        sp = request.sp
        given = dict(zip(fit.penalties.labels, sp, strict=True)) if isinstance(sp, tuple) else sp
        parts, by_name = [], {getattr(each.response, "name", None): each for each in further}
        for view in fit.predictor_views:
            written = [term for term in view.formula.terms if term.smooth]
            built = [term for term in view.design.terms if isinstance(term, Smooth)]
            keys = {term.key for term in by_name.get(_further_name(view), formula).terms}
            parts += [
                p for term, own in zip(written, built, strict=True) if term.key in keys for p in own.parts
            ]
        labels = {penalty.label for part in parts for penalty in part.penalties}
        fields["sp"] = {label: value for label, value in given.items() if label in labels}
    return fields
