"""docs/model-files.md is enough to predict from a file. The reader here follows it, with NumPy alone."""

import json
import zipfile
from functools import reduce
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr  # NumPy has no normal distribution function, which the probit link is.

import batten as bt

PAGE = Path(__file__).parents[2] / "docs" / "model-files.md"
INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": lambda eta: 1 / (1 + np.exp(-eta)),
    "probit": ndtr,
    "cloglog": lambda eta: 1 - np.exp(-np.exp(eta)),
    "cauchit": lambda eta: 0.5 + np.arctan(eta) / np.pi,
    "sqrt": np.square,
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: eta**-0.5,
}
FUNCTIONS = {"I": lambda x: x, "log": np.log, "*": np.multiply, ">": np.greater}


def read(path):
    def resolved(entry):
        if entry.keys() == {"array"}:
            return np.load(archive.open(f"arrays/{entry['array']}.npy"))
        if entry.keys() == {"labels"}:
            return json.loads(archive.read(f"labels/{entry['labels']}.json"))
        return float(entry["float"]) if entry.keys() == {"float"} else entry

    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"), object_hook=resolved)["model"]


def splines(knots, degree, x, slope=False):
    """By Cox and de Boor's recursion, with the first and last intervals stretched to infinity."""
    spans = degree + np.flatnonzero(np.diff(knots[degree : len(knots) - degree]))
    within = np.clip(np.searchsorted(knots, x, "right") - 1, spans[0], spans[-1])
    values = np.eye(len(knots) - 1)[within]
    for order in range(1, degree + 1):
        widths = knots[order:] - knots[:-order]
        values = values / np.where(widths > 0, widths, 1)
        if slope and order == degree:
            return degree * (values[:, :-1] - values[:, 1:])
        rising, falling = x[:, None] - knots[: -order - 1], knots[order + 1 :] - x[:, None]
        values = rising * values[:, :-1] + falling * values[:, 1:]
    return values


def bsplines(entry, x):
    knots, degree = np.array(entry["knots"]), entry["degree"]
    low, high = knots[degree], knots[-degree - 1]
    if entry["beyond"] == "periodic":
        x = low + (x - low) % (high - low)
    inside = x.clip(low, high) if entry["beyond"] == "linear" else x
    return splines(knots, degree, inside) + (x - inside)[:, None] * splines(knots, degree, inside, slope=True)


def learned(rule, x, *others):
    match rule["kind"]:
        case "scale":
            return (x - rule["center"]) / rule["scale"]
        case "polynomial":
            (own,) = rule["recurrences"]
            a, b, p = own["a"], own["b"], [0 * x, 0 * x + 1 / own["b"][0]]
            for j in range(rule["degree"]):
                p.append(((x - own["center"] - a[j]) * p[-1] - b[j] * p[-2]) / b[j + 1])
            return np.column_stack(p[2:])
        case "spline":
            knots, first = np.pad(rule["knots"], rule["degree"], "edge"), int(not rule["intercept"])
            beyond = "linear" if rule["natural"] else "polynomial"
            columns = bsplines({"knots": knots, "degree": rule["degree"], "beyond": beyond}, x)[:, first:]
            if not rule["natural"]:
                return columns
            # The slope of a cubic's slope, by a difference that is exact for it.
            ends, step = knots[[0, -1]], 1e-3 * (knots[-1] - knots[0]) * np.array([1, -1])
            at = [splines(knots, 3, ends + i * step, slope=True) for i in range(3)]
            bends = (4 * at[1] - 3 * at[0] - at[2]) / (2 * step[:, None])
            return columns @ np.linalg.qr(bends[:, first:].T + 0.0, mode="complete").Q[:, 2:]
        case "cut":
            return np.array(rule["names"])[np.searchsorted(rule["breaks"], x) - 1]
        case "factor":
            return np.array(rule["names"] or rule["levels"])[[rule["levels"].index(each) for each in x]]
        case "interaction":
            return np.array([rule["separator"].join(each) for each in zip(x, *others, strict=True)])
        case "number":
            return 1.0 + np.array([rule["levels"].index(each) for each in x])


def evaluate(expression, data):
    if expression["kind"] == "column":
        return data[expression["name"]]
    if expression["kind"] == "constant":
        return expression["value"]
    arguments = [evaluate(each, data) for each in expression["arguments"]]
    if expression["kind"] == "learned":
        return learned(expression["rule"], *arguments)
    return FUNCTIONS[expression["function"]](*arguments)


def variable(entry, data):
    """Numbers, or for a factor the indicators of its levels."""
    values = evaluate(entry["expression"], data)
    if entry.get("levels") is None:
        return values
    labels = np.where(values, "TRUE", "FALSE") if values.dtype == bool else values.astype(str)
    return (labels[:, None] == entry["levels"]).astype(float)


def product(matrices):
    """Row by row, with the last matrix's columns varying fastest."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), matrices)


def thin_plate(entry, variables):
    points = np.array([variables[each] for each in entry["variables"]]) - np.array(entry["centre"])[:, None]
    squares = ((points[:, :, None] - np.array(entry["knots"])[:, None, :]) ** 2).sum(axis=0)
    radial = squares ** (entry["order"] - len(points) / 2)
    if len(points) % 2 == 0:
        radial *= np.log(np.where(squares > 0, squares, 1))
    powers = [each for n in range(entry["order"]) for each in combinations_with_replacement(points, n)]
    ones = np.ones(points.shape[1])
    return np.column_stack([radial @ entry["weights"], *(reduce(np.multiply, each, ones) for each in powers)])


def basis(entry, variables):
    match entry["kind"]:
        case "bsplines":
            return bsplines(entry, variables[entry["variable"]])
        case "thin_plate":
            return thin_plate(entry, variables)
        case "linear":
            return variables[entry["variable"]][:, None]
        case "indicator":
            columns = product([variables[each] for each in reversed(entry["variables"])])
            return columns if entry["kept"] is None else columns[:, entry["kept"]]
        case "product":
            return product([basis(each, variables) for each in entry["margins"]])
        case "projected":
            return basis(entry["basis"], variables) @ entry["matrix"]
        case "scaled":
            return basis(entry["basis"], variables) * variables[entry["by"]][:, None]


def coded(entry, variables):
    values = variables[entry["variable"]]
    if entry["coding"] == "contrasts":
        return values @ entry["contrasts"]
    return values[:, 1:] if entry["coding"] == "treatment" else values.reshape(len(values), -1)


def term_columns(term, variables):
    if term["kind"] == "parametric":
        return product([coded(each, variables) for each in reversed(term["factors"])])
    columns = basis(term["basis"], variables)
    return columns if term["transform"] is None else columns @ term["transform"]


def whole(covariance):
    if covariance["kind"] == "whole":
        return np.array(covariance["matrix"])
    factor, blocks = np.hstack(covariance["factor"]), covariance["blocks"]
    matrix, width = factor @ covariance["core"] @ factor.T, blocks.shape[1]
    for end, block in zip(range(len(matrix), 0, -width), blocks[::-1], strict=False):
        matrix[end - width : end, end - width : end] += block
    return matrix


def predict(model, data):
    """The mean, and the standard error of the linear predictor."""
    (predictor,), rows = model["predictors"], len(data["x1"])
    variables = {each["label"]: variable(each, data) for each in model["variables"]}
    matrix = np.zeros((rows, len(model["coefficients"])))
    if predictor["intercept"] is not None:
        matrix[:, predictor["intercept"]] = 1
    for index, term in enumerate(predictor["terms"]):
        shifted = dict(variables)
        for shift in (each for each in predictor["shifts"] if each["term"] == index):
            groups = product([variables[each] for each in reversed(shift["variables"])])
            shifted[shift["number"]] = variables[shift["number"]] - groups @ shift["centres"]
        columns, at = term_columns(term, shifted), term["positions"]
        group, member = np.divmod(np.arange(columns.shape[1]), at.get("run", 1))
        matrix[:, at["first"] + group * at.get("step", 1) + member] = columns
    centre, mixing = predictor["whitening"]["centre"], predictor["whitening"]["mixing"]
    matrix[:, : len(centre)] = (matrix[:, : len(centre)] - centre) @ mixing
    eta = matrix @ model["coefficients"] + sum(evaluate(each, data) for each in predictor["offsets"])
    covariance = model["results"]["scale"] * whole(model["covariance"])
    if widening := model["results"]["shape_widening"]:
        covariance += np.array(widening["factor"]) @ widening["core"] @ np.transpose(widening["factor"])
    return INVERSE_LINKS[predictor["link"]](eta), np.sqrt(((matrix @ covariance) * matrix).sum(axis=1))


def arrays(table):
    days = (table["day"] - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    return {name: np.array(list(column)) for name, column in table.assign(day=days).items()}


def check(model, path, new):
    document, data = read(path), arrays(new)
    if document["kind"] == "smooth_spline":
        low, high = document["range"]
        rows = bsplines(document["basis"], (data["x1"] - low) / (high - low))
        fit = document["centre"] + rows @ document["coefficients"]
        variance = document["results"]["scale"] / document["mean_weight"]
        se = np.sqrt(variance * ((rows @ document["root"]) ** 2).sum(axis=1))
        np.testing.assert_allclose(se, model.predict_interval(new)["se"], rtol=1e-7)
    elif document["kind"] == "lowess":
        fit = np.interp(data["x1"], document["anchors"], document["heights"])
    elif document["kind"] == "ksmooth":
        z = (data["x1"][:, None] - document["rows"]["x"][:, 0]) / (0.3706506 * document["bandwidth"])
        weights = np.exp(-(z**2) / 2) * (abs(z) <= 4)
        fit = weights @ document["rows"]["y"] / weights.sum(axis=1)
    elif document["kind"] == "loess":
        points = np.column_stack([variable(each, data) for each in document["variables"]])
        fit = [local_fit(document, each) for each in points]
    else:
        fit, se = predict(document, data)
        np.testing.assert_allclose(se, model.predict_interval(new, type="link")["se"], rtol=1e-7)
    np.testing.assert_allclose(fit, model.predict(new), rtol=1e-7, atol=1e-9)


def local_fit(document, point):
    rows = document["rows"]
    x, y = ((rows["x"] - point) / document["units"])[rows["order"]], rows["y"][rows["order"]]
    distances = np.linalg.norm(x, axis=1)
    radius = np.sort(distances)[int(len(y) * document["span"]) - 1]
    weights = (1 - np.minimum(distances / radius, 1) ** 3) ** 3 * document.get("robust", {}).get("weights", 1)
    powers = [each for n in range(document["degree"] + 1) for each in combinations_with_replacement(x.T, n)]
    terms = np.column_stack([reduce(np.multiply, each, np.sqrt(weights)) for each in powers])
    return np.linalg.lstsq(terms, y * np.sqrt(weights))[0][0]


def test_every_kind_of_model(script, saved):
    new = script.new_rows()
    check(saved.model, saved.path, pd.concat([new, new[:2].assign(x1=[-0.05, 1.05])], ignore_index=True))


@pytest.mark.parametrize(
    "terms",
    ["s(id, bs = 're') + s(x2, id, bs = 're')", "s(x2, id, bs = 'fs', k = 3)", "s(id, grade, bs = 're')"],
)
def test_interleaved_groups(script, terms, tmp_path):
    rows = script.training_rows().assign(id=[f"i{each % 70}" for each in range(script.ROWS)])
    model = bt.gam(f"y ~ x3 + s(x1, k = 5) + {terms}", rows)
    model.save(tmp_path / "model")
    assert read(tmp_path / "model")["covariance"]["kind"] == "blocks"
    check(model, tmp_path / "model", rows[:30])


def test_shifts(tmp_path):
    rng, groups = np.random.default_rng(0), np.arange(3000) % 60
    rows = pd.DataFrame({"g": [f"g{each}" for each in groups], "day": pd.Timestamp(0), "y": rng.random(3000)})
    rows["x1"] = 1e6 * (1 + groups) + rng.random(3000)
    model = bt.lm("y ~ g * x1", rows)
    model.save(tmp_path / "model")
    assert read(tmp_path / "model")["predictors"][0]["shifts"]
    check(model, tmp_path / "model", rows[:30])


def names(tree):
    """The keys of every object, and the kinds."""
    if isinstance(tree, dict):
        yield from tree
        yield tree.get("kind", "kind")
    for each in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from names(each)


def test_the_page_names_every_entry(saved):
    page = PAGE.read_text(encoding="utf-8")
    assert {name for name in names(read(saved.path)) if f"`{name}`" not in page} == set()
