"""A model from `lm`, `glm`, `gam` or `backfit` in a model file."""

from dataclasses import fields, replace
from typing import Any, get_args

import numpy as np

from batten.design.design import Design
from batten.design.frame import Frame
from batten.design.joint import JointDesign, Predictor
from batten.design.selection import Selection
from batten.design.variables import Variable
from batten.engine.criteria import Method
from batten.engine.gram import Gram
from batten.engine.penalty import Penalties, Penalty
from batten.engine.problem import Optimum, Solution
from batten.families import Classes, Distribution, Family, Link
from batten.families.cox import TIES, Cox
from batten.families.links import LINKS, Power, resolve_link
from batten.families.table import DISTRIBUTIONS, FAMILIES, PARTIAL
from batten.fitting.cox import CoxFit
from batten.fitting.estimate import estimate
from batten.fitting.fit import Fit, NonlinearParts
from batten.fitting.joint import JointFit
from batten.formula import Constant, Expr, Formula, constant
from batten.formula.survival import only_strata
from batten.inference.effects.axes import predictors
from batten.learning.request import ROW_ARGUMENTS, Request
from batten.storage.covariances import read_covariance, write_covariance
from batten.storage.entries import Document, Entry, TooNewError, attributes, not_storable, pairs
from batten.storage.expressions import read_expression, read_formula, write_expression, write_formula
from batten.storage.results import read_results, write_results
from batten.storage.serial import read_correlation, read_order, read_serial, write_correlation, write_serial
from batten.storage.terms import read_design, write_design

_NOT_NUMBERS = ("link", "estimated", "further_links", "classes")
_SELECTION = ("subset", "weights", "frequencies")


def write_regression(fit: Fit) -> Document:
    frame, solution, kind = fit.frame, fit.solution, fit.request.kind
    document = {
        "kind": kind,
        "family": _write_family(fit.family),
        "response": _write_variable(frame.response),
        "variables": [
            _write_variable(each) | {"grouping": each.label in frame.grouping} for each in frame.variables
        ],
        "predictors": _write_predictors(fit),
        "coefficients": solution.coef,
        "aliased": np.flatnonzero(solution.aliased),
        "covariance": write_covariance(solution.inverse),
        "data": {
            **attributes(fit, "rows", "total"),
            "columns": pairs(fit.kinds),
            "complete": frame.selection.names,
            **{name: write_expression(getattr(frame.selection, name)) for name in _SELECTION},
        },
        "call": _write_request(fit.request),
        "fit": {
            **attributes(solution, "edf", "deviance", "converged", "iterations"),
            "penalties": pairs(dict(zip(fit.penalties.labels, fit.penalties.fixed, strict=True))),
            "criterion": None if solution.optimum is None else _write_optimum(solution.optimum),
        },
        "results": write_results(fit),
    }
    if fit.serial is not None:
        document["autoregression"] = write_serial(fit.serial, frame.order, fit.design)
    if fit.nonlinear is not None:
        document["nonlinear"] = fit.nonlinear._asdict()
    return document


def _write_predictors(fit: Fit) -> list[Document]:
    def written(
        name: str, link: Link, formula: Formula, offsets: tuple[Expr, ...], design: Design
    ) -> Document:
        return {
            "parameter": name,
            "link": link.name,
            **{each.name: getattr(link, each.name) for each in fields(link)},
            "formula": write_formula(formula),
            "offsets": [write_expression(each) for each in offsets],
            **write_design(design),
        }

    if not isinstance(fit, JointFit):
        return [written("mu", fit.family.link, fit.formula, fit.frame.offsets, fit.design)]
    return [
        written(
            p.name,
            fit.family.links[p.name],
            p.formula,
            fit.frame.offsets if p.leading else p.offsets,
            p.design,
        )
        | {"coefficients": columns, "first_formula": p.leading}
        for p, columns in zip(fit.design.predictors, fit.design.columns, strict=True)
    ]


def _read_joint_design(entry: Entry, frame: Frame, family: Distribution, size: int) -> JointDesign:
    labels = {each.label for each in frame.variables}

    def read(own: Entry) -> Predictor:
        design = read_design(own, frame.variables, len(own["coefficients"].indices(size)))
        formula = read_formula(own["formula"])
        predictor = Predictor(own["parameter"].text(), formula, design, own["first_formula"].flag())
        own.require(len(formula.terms) == len(design.terms), "has other terms than its formula")
        own.require(labels >= {each.label for each in predictor.offsets}, "has an offset that is no variable")
        return predictor

    predictors = entry.each(read)
    entry.require(tuple(each.name for each in predictors) == family.predictors, "are not the family's")
    entry.require(sum(bool(each.design.grouped) for each in predictors) <= 1, "interleave twice")
    entry.require(
        all(each.design.intercept for each in predictors) or not family.cut_names, "lack a cut point"
    )
    design = JointDesign.of(frame.variables, predictors, family)
    listed = entry.each(lambda own: own["coefficients"].indices(size))
    entry.require(design.size == size and all(map(np.array_equal, design.columns, listed)), "overlap")
    entry.require(len(design.names) == size, "have two terms with one label")
    return design


def read_regression(entry: Entry) -> Fit:
    listed = entry["predictors"].each(lambda each: each)
    entry.require(listed, "has no linear predictor")
    predictor, data, kind = listed[0], entry["data"], entry["kind"].text()
    family, coef = _read_family(entry["family"], predictor["link"]), entry["coefficients"].numbers()
    frame = _read_frame(entry, predictor, family)
    formula = read_formula(predictor["formula"])
    design: Design
    if isinstance(family, Distribution):
        design = _read_joint_design(entry["predictors"], frame, family, len(coef))
    elif len(listed) > 1:
        raise TooNewError("has several linear predictors for a family that this batten gives one")
    else:
        predictor["parameter"].choice(("mu",))
        design = read_design(predictor, frame.variables, len(coef))
        entry.require(
            sum(not only_strata(term) for term in formula.terms) == len(design.terms),
            "has other terms than its formula",
        )
        design = replace(design, relative=family.has_baseline)
    fixed = entry["fit"]["penalties"].named(Entry.number)
    # Only fitting needs the penalties' matrices.
    penalties = Penalties(tuple(fixed), np.zeros((len(fixed), 0)), np.array(list(fixed.values()), np.float64))
    nonlinear, curves = None, sum(span.part is not None for span in design.spans.values())
    if kind == "backfit" and curves:
        nonlinear = NonlinearParts(*(entry["nonlinear"][name].numbers(curves) for name in ("df", "rises")))
    data.require(0 < data["total"].number() < np.inf, "has no rows")
    rows, total = data["rows"].whole(1, 2**63), data["total"].number()
    cls: type[Fit] = JointFit if isinstance(family, Distribution) else CoxFit if family.has_baseline else Fit
    fit = cls(
        _read_request(entry["call"], kind), formula, frame, design, penalties,
        _read_solution(entry, family, design, penalties), rows, total,
        data["columns"].named(Entry.text), None, _estimator(kind), nonlinear,
    )  # fmt: skip
    if fit.request.correlation is not None:
        own = entry["autoregression"]
        fit = replace(fit, frame=replace(fit.frame, order=read_order(own)), serial=read_serial(own, design))
    results = read_results(entry["results"], fit)
    entry.require(results["profile"].keys() >= set(predictors(fit)), "lacks the profile of a column")
    entry.require(not (results["scale"] or 0) < 0, "has a negative scale")
    entry.require(kind != "lm" or np.isfinite(fit.edf), "has no rank")
    return replace(fit, results=results)


def _estimator(kind: str) -> Any:
    if kind != "backfit":
        return estimate
    from batten.smoothers.backfitting.model import estimate_by_backfitting

    return estimate_by_backfitting


def _link_name(link: Link) -> str:
    if type(link) is Power:
        return f"power({link.exponent!r})"
    if LINKS.get(link.name) is not type(link):
        raise not_storable("link", link)
    return link.name


def _read_link(entry: Entry) -> Link:
    return resolve_link(entry.text() if entry.text().startswith("power(") else entry.choice(LINKS))


def _arguments(family: Any) -> list[str]:
    """The names of the numbers that a family is made with."""
    return [each.name for each in fields(family) if each.name not in _NOT_NUMBERS]


def _write_family(family: Family) -> Document:
    """The parameters are the arguments that the family is made with."""
    if type(family) not in ((FAMILIES | PARTIAL).get(family.name), DISTRIBUTIONS.get(family.name)):
        raise not_storable("family", family)
    parameters, estimated = attributes(family, *_arguments(family)), getattr(family, "estimated", ())
    document = {"name": family.name, "parameters": parameters, "estimated": estimated}
    if isinstance(family, Distribution):
        links = {name: _link_name(link) for name, link in family.further_links}
        document |= {
            "link": _link_name(family.link),
            "further_links": pairs(links),
            "classes": getattr(family, "classes", None),
        }
    return document


def _read_family(entry: Entry, link: Entry) -> Family:
    if entry["further_links"].value is not None:
        return _read_distribution(entry)
    if entry["name"].choice(FAMILIES | PARTIAL) in PARTIAL:
        return Cox(entry["parameters"]["ties"].choice(TIES))
    cls: Any = FAMILIES[entry["name"].text()]
    arguments: dict[str, Any] = {name: entry["parameters"][name].number() for name in _arguments(cls)}
    if estimated := entry["estimated"].texts():
        arguments["estimated"] = estimated
    return cls(**arguments, link=_read_link(link))


def _read_distribution(entry: Entry) -> Distribution:
    cls: Any = DISTRIBUTIONS[entry["name"].choice(DISTRIBUTIONS)]
    arguments: dict[str, Any] = {
        name: entry["parameters"][name].optional(Entry.number) for name in _arguments(cls)
    }
    if classes := entry["classes"].optional(Entry.texts):
        arguments["classes"] = classes
    further = entry["further_links"].named(_read_link)
    return cls(**arguments, link=_read_link(entry["link"]), further_links=tuple(further.items()))


def _write_variable(variable: Variable) -> Document:
    return {
        "label": variable.label,
        "expression": write_expression(variable.expr),
        **attributes(variable, "levels", "ordered", "open"),
    }


def read_variable(entry: Entry) -> Variable:
    levels = entry["levels"].optional(Entry.texts)
    entry.require(levels is None or 0 < len(levels) == len(set(levels)), "needs distinct levels")
    return Variable(
        read_expression(entry["expression"]), levels, entry["ordered"].flag(), entry["open"].flag()
    )


def _read_frame(entry: Entry, predictor: Entry, family: Family) -> Frame:
    data, variables = entry["data"], entry["variables"].each(read_variable)
    entry.require(len({each.label for each in variables}) == len(variables), "has two variables of one label")
    grouping = entry["variables"].each(lambda each: each["grouping"].flag())
    response = read_variable(entry["response"])
    if isinstance(family, Classes):
        entry.require(response.levels == family.classes, "has a response whose labels are not its classes")
    else:
        entry.require(
            response.levels is None or len(response.levels) == 2, "has a response of other than two labels"
        )
    return Frame(
        Selection(
            data["complete"].texts(),
            lags=(),
            **{name: data[name].optional(read_expression) for name in _SELECTION},
        ),
        response,
        variables,
        predictor["offsets"].each(read_expression),
        family.binomial,
        tuple(each.label for each, groups in zip(variables, grouping, strict=True) if groups),
        classes=isinstance(family, Classes),
    )


def _write_request(request: Request) -> Document:
    sp = request.sp
    return {
        "formula": write_formula(request.formula),
        "family": _write_family(request.family),
        "link": _link_name(request.family.link),
        **({"further": [write_formula(each) for each in request.further]} if request.further else {}),
        **{name: write_expression(getattr(request, name)) for name in ROW_ARGUMENTS},
        "method": request.method,
        "gamma": float(request.gamma),
        "select": bool(request.select),
        "firth": bool(request.firth),
        "knots": pairs(request.knots),
        "env": pairs({name: write_expression(Constant(value)) for name, value in request.env.items()}),
        "sp": sp if isinstance(sp, tuple) else None,
        "sp_by_label": pairs(sp) if isinstance(sp, dict) else None,
        **({} if request.correlation is None else {"correlation": write_correlation(request.correlation)}),
    }


def _read_request(entry: Entry, kind: Any) -> Request:
    sp = entry["sp"].optional(lambda values: tuple(values.numbers().tolist()))
    rows: Any = {name: entry[name].optional(read_expression) for name in ROW_ARGUMENTS}
    return Request(
        kind,
        read_formula(entry["formula"]),
        _read_family(entry["family"], entry["link"]),
        **rows,
        further=entry["further"].optional(Entry.each, read_formula, True) or (),
        method=entry["method"].choice(get_args(Method)),
        gamma=entry["gamma"].number(),
        select=entry["select"].flag(),
        firth=entry["firth"].flag(),
        env=entry["env"].optional(Entry.named, lambda each: constant(read_expression(each))) or {},
        knots=entry["knots"].named(lambda knots: knots.finite(*[None] * min(np.ndim(knots.value), 2))),
        sp=entry["sp_by_label"].optional(Entry.named, Entry.number) if sp is None else sp,
        correlation=entry["correlation"].optional(read_correlation),
    )


def _write_optimum(optimum: Optimum) -> Document:
    return attributes(optimum, "score", "gradient", "hessian", "at_bound", "scale")


def _read_optimum(entry: Entry, chosen: int) -> Optimum:
    gradient, scale = entry["gradient"].numbers(), entry["scale"].optional(Entry.number)
    count = len(gradient)
    entry.require(count >= chosen + (scale is not None), "has too few parameters")
    hessian, at_bound = entry["hessian"].numbers(count, count), entry["at_bound"].flags(count)
    return Optimum(entry["score"].number(), gradient, hessian, at_bound, np.zeros((0, 0)), scale)


def _read_solution(entry: Entry, family: Family, design: Design, penalties: Penalties) -> Solution:
    """X'WX, the penalty and the last step are left empty: what follows from them is among the results."""
    own, chosen, aliased = entry["fit"], np.isnan(penalties.fixed), np.zeros(design.size, bool)
    aliased[entry["aliased"].indices(design.size)] = True
    with np.errstate(all="ignore"):
        log_sp = np.log(entry["results"]["sp"].numbers(len(chosen))[chosen])
    return Solution(
        coef=entry["coefficients"].numbers(),
        family=family,
        log_sp=log_sp,
        penalty=Penalty.ridge(np.zeros(0)),
        aliased=aliased,
        information=Gram(np.zeros((0, 0))),
        inverse=read_covariance(entry["covariance"], design),
        edf=own["edf"].numbers(design.size),
        deviance=own["deviance"].number(),
        converged=own["converged"].flag(),
        iterations=own["iterations"].whole(),
        last_step=np.zeros(0),
        optimum=own["criterion"].optional(_read_optimum, len(log_sp)),
    )
