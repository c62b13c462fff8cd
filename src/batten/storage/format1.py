"""The converter for format 1, which releases 0.1.0 and 0.2.0 wrote. No other code knows its layout.

A file of format 1 is a tree of `{"record": name, "fields": {...}}`, after the classes of its day. It is
rewritten here as a document of format 2, and so passes the same checks. It stored no tests or corrected
covariance, but X'WX and the penalties that they follow from. Those are checked too and handed to the
model, which then works its results out as a fresh fit does.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from batten.design.design import Design
from batten.engine.gram import Gram
from batten.engine.penalty import Penalty
from batten.fitting.fit import Fit
from batten.fitting.profile import MOST_GROUP_VALUES, levels_by_column, number_profile
from batten.model.model import Model
from batten.smooths import Smooth
from batten.storage.covariances import group_shape
from batten.storage.entries import Document, Entry, pairs
from batten.storage.format1_textbook import with_textbook
from batten.storage.regression import read_regression, read_variable
from batten.storage.results import write_profile


def read_format_1(tree: Any) -> Any:
    old = _plain(tree)
    if old["record"] in ("model", "backfit"):
        return Model(_with_sums(read_regression(Entry(_regression(old))), Entry(old)))
    if old["record"] not in _SMOOTHERS:
        raise ValueError("it holds no model")
    from batten.storage.smoothers import read_smoother

    return read_smoother(Entry(_smoother(old)))


def _plain(tree: Any) -> Any:
    """The tree as lists and dicts. A record is a dict of its fields, with its name under `record`."""
    match tree:
        case list():
            return tree if set(map(type, tree)) <= {str, float} else [_plain(each) for each in tree]
        case {"record": str(name), "fields": dict(fields)}:
            return {key: _plain(each) for key, each in fields.items()} | {"record": name}
        case {"scalar": str(), "value": value} | {"list": value} | {"slice": value}:
            return _plain(value)
        case {"dict": dict(items)}:
            return {key: _plain(each) for key, each in items.items()}
    return tree


def _same(old: Document, *names: str) -> Document:
    return {name: old[name] for name in names}


def _unknown(old: Document) -> ValueError:
    return ValueError(f"it has an unknown record, {old['record']!r:.60}")


# Formulas

_RULES = {
    "rule.scale": "scale",
    "rule.polynomial": "polynomial",
    "rule.spline": "spline",
    "rule.categories": "factor",
    "rule.interaction": "interaction",
    "rule.intervals": "cut",
    "rule.numeric": "number",
}


def _expression(old: Document | None) -> Document | None:
    if old is None:
        return None
    match old["record"]:
        case "expr.name":
            return {"kind": "column", "name": old["name"]}
        case "expr.constant":
            return {"kind": "constant", **_same(old, "label", "value")}
        case "expr.call":
            keywords = [[keyword, _expression(each)] for keyword, each in old["keywords"]]
            own = {"kind": "call", "keywords": keywords, "operators": old["operators"]}
        case "expr.learned":
            own = {"kind": "learned", "rule": old["rule"] | {"kind": _RULES[old["rule"]["record"]]}}
        case _:
            raise _unknown(old)
    return own | _same(old, "label", "function") | {"arguments": _expressions(old["args"])}


def _expressions(old: list[Document]) -> list[Document | None]:
    return [_expression(each) for each in old]


def _formula(old: Document) -> Document:
    return {
        "response": _expression(old["response"]),
        "intercept": old["intercept"],
        "terms": [
            {"label": each["label"], "variables": _expressions(each["variables"])} for each in old["terms"]
        ],
        "offsets": _expressions(old["offsets"]),
    }


def _variable(old: Document) -> Document:
    return {"expression": _expression(old["expr"]), **_same(old, "levels", "ordered", "open")}


# Terms


def _basis(old: Document) -> Document:
    match old["record"]:
        case "basis.curve":
            return {"kind": "bsplines", "variable": old["variable"], **old["splines"]}
        case "basis.surface":
            return {"kind": "thin_plate", "weights": old["delta"], **old}
        case "basis.slope":
            return {"kind": "linear", **old}
        case "basis.indicator":
            return {"kind": "indicator", "variables": old["factors"], "kept": old["kept"]}
        case "basis.product":
            return {"kind": "product", "margins": [_basis(each) for each in old["factors"]]}
        case "basis.projected":
            return {"kind": "projected", "basis": _basis(old["inner"]), "matrix": old["matrix"]}
        case "basis.scaled":
            return {"kind": "scaled", "basis": _basis(old["inner"]), "by": old["by"]}
    raise _unknown(old)


def _coded(old: Document) -> Document:
    coding = {None: "numbers", 0: "indicators", 1: "treatment"}[old["skipped"]]
    return old | {"variable": old["label"], "coding": coding if old["contrasts"] is None else "contrasts"}


def _part(old: Document) -> Document:
    penalties = [{"label": each["label"], "unit": each["scale"]} for each in old["penalties"]]
    return old | {"type": old["basis"], "columns": old["columns"][:2], "penalties": penalties}


def _term(old: Document) -> tuple[Document, int, int]:
    """The term, its number of columns, and how many of them each group has."""
    if old["record"] == "design.parametric":
        size = 1
        for each in old["factors"]:
            size *= len(each["suffixes"])
        return old | {"kind": "parametric", "factors": [_coded(each) for each in old["factors"]]}, size, 1
    groups, parts = old["groups"], [_part(each) for each in old["parts"]]
    term = old | {"kind": "smooth", "basis": _basis(old["local"]), "parts": parts}
    term["groups"] = None if groups is None else {"variables": groups["key"], "width": groups["width"]}
    return term, parts[-1]["columns"][1], 1 if groups is None else groups["width"]


def _design(old: Document) -> Document:
    """Columns came in the order of `dense` and `local`, and then those of `grouped` group by group."""
    converted, first = [_term(each) for each in old["terms"]], int(old["intercept"])
    for term, size, _ in (converted[index] for index in old["dense"] + old["local"]):
        term["positions"], first = {"first": first}, first + size
    step = sum(converted[index][2] for index in old["grouped"])
    for term, _, run in (converted[index] for index in old["grouped"]):
        term["positions"], first = {"first": first, "run": run, "step": step}, first + run
    terms = [term for term, _, _ in converted]
    return {"intercept": 0 if old["intercept"] else None, "terms": terms, "whitening": old["whitening"]}


# Regression models


def _family(old: Document) -> Document:
    name = old["record"].removeprefix("family.")
    return {"name": name, "parameters": old, "estimated": old.get("estimated", [])}


def _link(family: Document) -> str:
    return family["link"]["record"].removeprefix("link.")


def _request(old: Document) -> Document:
    by_label = isinstance(old["sp"], dict)
    return {
        "formula": _formula(old["formula"]),
        "family": _family(old["family"]),
        "link": _link(old["family"]),
        **{name: _expression(old[name]) for name in ("weights", "frequencies", "offset", "subset")},
        **_same(old, "method", "gamma"),
        "select": bool(old["select"]),
        "firth": bool(old["firth"]),
        "knots": pairs(old["knots"]),
        "sp": None if by_label else old["sp"],
        "sp_by_label": pairs(old["sp"]) if by_label else None,
    }


def _profile(old: Document, rows: int, levels: int) -> Document:
    """`levels` is the most that a factor made from this column alone has."""
    commonest = 0 if old["counts"] is None else int(np.argmax(old["counts"]))
    if old["levels"] is not None:
        return old | {"commonest": commonest}
    values, quantiles = old["values"], Entry(old, "profile")["quantiles"].numbers(201)
    profile = number_profile(old["kind"], quantiles, rows)
    if values is not None:
        profile = replace(profile, distinct=len(values))
        if len(values) <= max(levels, MOST_GROUP_VALUES):
            profile = replace(profile, values=values, names_groups=True, commonest=commonest)
    return write_profile(profile)


def _regression(old: Document) -> Document:
    frame, solution, inverse = old["frame"], old["solution"], old["solution"]["inverse"]
    variables = [_variable(each) for each in frame["variables"]]
    read = Entry(variables).each(read_variable)
    levels, rows = levels_by_column(read), Entry(old)["rows"].whole(1, 2**63)
    for variable, own in zip(variables, read, strict=True):
        variable["grouping"] = own.label in frame["grouping"]
    if inverse["record"] == "matrix.dense":
        covariance = {"kind": "whole", "matrix": inverse["matrix"]}
    else:
        covariance = {"kind": "blocks", "blocks": inverse["groups"], "factor": [inverse["factor"]]}
        covariance["core"] = inverse["core"]
    predictor = {
        "parameter": "mu",
        "link": _link(solution["family"]),
        "formula": _formula(old["formula"]),
        "offsets": _expressions(frame["offsets"]),
        **_design(old["design"]),
    }
    fixed = Entry(old)["penalties"]["fixed"].numbers()
    sp = fixed.copy()
    with np.errstate(over="ignore"):
        sp[np.isnan(fixed)] = np.exp(Entry(solution)["log_sp"].numbers(int(np.isnan(fixed).sum())))
    # `date` stood both for times with a zone and for those without.
    kinds = {name: "time" if kind == "date" else kind for name, kind in old["kinds"].items()}
    profiles = {name: _profile(each, rows, levels.get(name, 0)) for name, each in old["profile"].items()}
    return {
        "kind": Entry(old)["request"]["kind"].choice(("lm", "glm", "gam", "backfit")),
        "family": _family(solution["family"]),
        "response": _variable(frame["response"]),
        "variables": variables,
        "predictors": [predictor],
        "coefficients": solution["coef"],
        "aliased": np.flatnonzero(Entry(solution)["aliased"].flags()),
        "covariance": covariance,
        "data": {
            **_same(old, "rows", "total"),
            "columns": pairs(kinds),
            "complete": frame["selection"]["names"],
            **{name: _expression(frame["selection"][name]) for name in ("subset", "weights", "frequencies")},
        },
        "call": _request(old["request"]),
        "fit": {
            **_same(solution, "edf", "deviance", "converged", "iterations"),
            "penalties": pairs(dict(zip(old["penalties"]["labels"], fixed.tolist(), strict=True))),
            "criterion": solution["optimum"],
        },
        "results": {
            **_same(old, "goodness", "null", "missing", "means"),
            "log_likelihood": old["likelihood"],
            "profile": pairs(profiles),
            "sp": sp,
        },
        "nonlinear": {"df": old.get("nonlinear_df"), "rises": old.get("rises")},
    }


def _with_sums(fit: Fit, old: Entry) -> Fit:
    """The model with X'WX and its penalties, from which it works out the results that the file lacks."""
    own, size, optimum = old["solution"], fit.design.size, fit.solution.optimum
    log_sp = own["log_sp"].numbers()
    if optimum is not None:
        optimum = replace(optimum, coef_slopes=own["optimum"]["coef_slopes"].numbers(size, len(log_sp)))
    diagonals = old["penalties"]["diagonals"].numbers(len(fit.penalties.labels), size)
    penalties = replace(fit.penalties, diagonals=diagonals)
    own.require(len(log_sp) == len(penalties.chosen), "has the wrong number of smoothing parameters")
    # Format 1 marks an aliased column by a huge penalty.
    diagonal = np.where(fit.solution.aliased, 0.0, own["penalty"].numbers(size))
    solution = replace(
        fit.solution,
        log_sp=log_sp,
        penalty=Penalty(diagonal, penalties.at(log_sp).parts),
        information=_information(own["information"], fit.design),
        last_step=own["last_step"].numbers(size),
        optimum=optimum,
    )
    terms = zip(fit.design.terms, old["design"]["terms"].each(lambda each: each), strict=True)
    penalty = own["penalty"].numbers(size)
    penalised = tuple(
        with_textbook(_with_penalties(term, each), penalty[columns], fit.design.variables)
        if isinstance(term, Smooth)
        else term
        for (term, each), columns in zip(terms, fit.design.places, strict=True)
    )
    return replace(
        fit,
        design=replace(fit.design, terms=penalised),
        penalties=penalties,
        solution=solution,
        results={name: value for name, value in fit.results.items() if value is not None},
    )


def _information(old: Entry, design: Design) -> Gram:
    count, width = group_shape(design)
    first = design.size - count * width
    dense = old["dense"].numbers(first, first)
    if not count:
        return Gram(dense)
    return Gram(
        dense, old["coupling"].numbers(count * width, first), old["groups"].numbers(count, width, width)
    )


def _with_penalties(smooth: Smooth, old: Entry) -> Smooth:
    parts = []
    for part, own in zip(smooth.parts, old["parts"].each(lambda each: each["penalties"]), strict=True):
        size = part.columns.stop - part.columns.start
        diagonals = own.each(lambda each, size: each["diagonal"].numbers(size), size)
        penalties = zip(part.penalties, diagonals, strict=True)
        parts.append(replace(part, penalties=tuple(replace(each, diagonal=d) for each, d in penalties)))
    constraints = old["constraints"].optional(Entry.numbers, None, smooth.size)
    return replace(smooth, parts=tuple(parts), constraints=constraints)


# Smoothers


def _smoother(old: Document) -> Document:
    sample = old["sample"]
    variables = [
        {"label": name, "expression": _expression(expr), "date": dated}
        for name, expr, dated in zip(sample["names"], sample["predictors"], sample["dated"], strict=True)
    ]
    shared = {"kind": old["record"], "response": sample["response"], "variables": variables}
    return old | shared | {"rows": _rows(sample)} | _SMOOTHERS[old["record"]](old)


def _rows(sample: Document) -> Document:
    return sample | {"weights": sample["weights"] if sample["weighted"] else None}


def _patches(surface: Document) -> Document | None:
    if not surface["patches"]:
        return None
    low, high, coef = (
        np.array([each[name] for each in surface["patches"]]) for name in ("low", "high", "coef")
    )
    return {"low": low, "high": high, "coefficients": coef}


def _loess(old: Document) -> Document:
    sample, plain, robust = old["sample"], old["_plain"], old["_robust"]
    # The order of rows with equal x depends on the machine that sorted them, so rows are matched by value.
    response, order = plain["prepared"]["response"], np.zeros(len(sample["y"]), np.intp)
    with np.errstate(all="ignore"):
        rows = np.lexsort([sample["weights"], sample["y"], *(sample["x"] / old["_units"]).T])
    order[np.lexsort([response["weights"], response["y"], *plain["regression"]["points"].T])] = rows
    if robust is not None:
        robust = robust["prepared"]["response"] | {"fit": old["_sorted_fit"], "patches": _patches(robust)}
    own = {"units": old["_units"], "patches": _patches(plain), "at_rows": old["_at_data"], "robust": robust}
    return own | _same(plain["regression"], "span", "degree") | {"rows": _rows(sample) | {"order": order}}


def _lowess(old: Document) -> Document:
    windows = old["_windows"]
    return {
        "anchors": windows["targets"][:, 0],
        "heights": old["_heights"],
        "lines": old["_plain"] | _same(windows, "reach", "scale"),
        "robustness": old["_robustness"],
    }


def _smooth_spline(old: Document) -> Document:
    spline, summary = old["_spline"], old["_summary"]
    return {
        "range": old["sample"]["x"][:, 0],
        "basis": old["_basis"]["splines"],
        "centre": old["_centre"],
        "coefficients": spline["coef"],
        **_same(spline, "root", "lam"),
        "mean_weight": old["_mean_weight"],
        "nobs": old["_rows"],
        "summary": {"title": summary["title"], "facts": pairs(summary["facts"])},
        "results": {
            "edf": spline["edf"],
            "df_residual": old["_rows"] - spline["edf"],
            "scale": old["_scale"],
        },
    }


_SMOOTHERS = {
    "loess": _loess,
    "lowess": _lowess,
    "ksmooth": lambda old: _same(old["_average"], "kernel", "bandwidth"),
    "smooth_spline": _smooth_spline,
}
