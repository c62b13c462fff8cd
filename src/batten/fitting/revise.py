"""A fit's request with some of its arguments changed."""

from dataclasses import replace
from typing import Any

from batten.data import open_table
from batten.design.selection import held, released
from batten.errors import BattenError, unknown
from batten.families import resolve_family
from batten.fitting.fit import Fit
from batten.formula import Environment, Formula, Name, parse_expression, parse_formula, update_formula
from batten.learning.request import ROW_ARGUMENTS, Data, Kind, Request, with_options
from batten.smooths import Smooth, parse_smooth

_OF_GLM = ("family", "link", "firth")
_OF_GAM = ("method", "gamma", "select", "knots", "sp", "correlation")
_ARGUMENTS = ("formula", "data", *_OF_GLM, *_OF_GAM, *ROW_ARGUMENTS, "env", "trace")


def revised(fit: Fit, text: str | None, changes: dict[str, Any]) -> tuple[Request, Data]:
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
    formula = request.formula if text is None else update_formula(request.formula, text, names, env)
    kind = _kind(request.kind, formula, changes)
    if kind == "backfit" and (foreign := [name for name in _OF_GAM if name in changes]):
        raise BattenError(f"`{foreign[0]}=` is an argument of `gam`, and this model is from `backfit`.")
    changes["family"] = resolve_family(changes.get("family", request.family), changes.pop("link", None))
    changes |= {name: bool(changes[name]) for name in ("firth", "select") if name in changes}
    request, data = with_options(request, data, env, **_carried(fit, formula, kind) | changes)
    if request.firth and kind != "glm":
        raise BattenError(f"firth=True is for `glm`, and this model needs `{kind}`. Pass firth=False.")
    for name in ROW_ARGUMENTS:
        if getattr(getattr(request, name), "name", None) == f"({name})" and f"({name})" not in data.extra:
            raise BattenError(f"`{name}=` was an array, which a saved model does not keep. Give it again.")
    return request, data


def _read_again(request: Request, names: tuple[str, ...], env: Environment) -> Request:
    """The request with new values for names that its expressions took from `env=`."""
    own, needed = released(request.subset)
    exprs = {name: getattr(request, name) for name in ROW_ARGUMENTS} | {"subset": own}
    read: dict[str, Any] = {
        name: each if each is None or isinstance(each, Name) else parse_expression(each.label, names, env)
        for name, each in exprs.items()
    }
    read["subset"] = held(read["subset"], needed)
    return replace(request, formula=parse_formula(str(request.formula), names, env), **read)


def with_formula(fit: Fit, formula: Formula) -> Request:
    """The fit's request with another formula."""
    return replace(fit.request, **_carried(fit, formula, _kind(fit.request.kind, formula, {})))


def _kind(kind: Kind, formula: Formula, changes: dict[str, Any]) -> Kind:
    smoothed = any(term.smooth for term in formula.terms) or any(name in changes for name in _OF_GAM)
    if smoothed and kind != "backfit":
        return "gam"
    return "glm" if kind == "lm" and any(name in changes for name in _OF_GLM) else kind


def _carried(fit: Fit, formula: Formula, kind: Kind) -> dict[str, Any]:
    """The fields that follow a formula: `knots` and `sp` stay only for the smooths that it keeps."""
    request = fit.request
    fields: dict[str, Any] = {"formula": formula, "kind": kind}
    if kind != request.kind and kind == "gam":
        fields["method"] = "REML"
    if request.knots:
        exprs = [e for term in formula.terms if term.smooth for e in parse_smooth(term.smooth).variables]
        names = {name for each in exprs for name in (each.label, getattr(each, "name", None))}
        fields["knots"] = {name: values for name, values in request.knots.items() if name in names}
    if request.sp is not None:
        sp = request.sp
        given = dict(zip(fit.penalties.labels, sp, strict=True)) if isinstance(sp, tuple) else sp
        written = [term for term in fit.formula.terms if term.smooth]
        built = [term for term in fit.design.terms if isinstance(term, Smooth)]
        keys = {term.key for term in formula.terms}
        parts = [p for term, own in zip(written, built, strict=True) if term.key in keys for p in own.parts]
        labels = {penalty.label for part in parts for penalty in part.penalties}
        fields["sp"] = {label: value for label, value in given.items() if label in labels}
    return fields
