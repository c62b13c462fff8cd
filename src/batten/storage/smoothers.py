"""The scatterplot smoothers in a model file."""

from dataclasses import replace
from typing import Any

import numpy as np

from batten.smoothers.base import Smoother, SmootherSummary
from batten.smoothers.ksmooth import KernelSmooth, fit_ksmooth
from batten.smoothers.local.interpolation import Patch, Surface, patch_terms
from batten.smoothers.local.regression import LocalRegression
from batten.smoothers.local.windows import Response, Windows
from batten.smoothers.loess import Loess
from batten.smoothers.lowess import Lines, Lowess
from batten.smoothers.sample import LARGEST, MOST_PREDICTORS, Sample, positive
from batten.smoothers.spline.basis import SplineBasis
from batten.smoothers.spline.problem import SplineFit
from batten.smoothers.spline.saved import BareSpline
from batten.storage.bases import read_bsplines, write_bsplines
from batten.storage.entries import Document, Entry, Kind, attributes, pairs, read_kind, write_kind
from batten.storage.expressions import read_expression, write_expression

_RESULTS = ("edf", "df_residual", "scale")


def write_smoother(smoother: Smoother) -> Document:
    sample = smoother.sample
    variables = [
        {"label": name, "expression": write_expression(expr), "date": dated}
        for name, expr, dated in zip(sample.names, sample.predictors, sample.dated, strict=True)
    ]
    return write_kind(SMOOTHERS, smoother) | {
        "response": sample.response,
        "variables": variables,
        "times": pairs(sample.kinds),
        "results": attributes(smoother, *_RESULTS),
    }


def read_smoother(entry: Entry) -> Smoother:
    smoother = read_kind(entry, SMOOTHERS)
    if entry["results"].value is not None:
        results = {name: entry["results"][name].number() for name in _RESULTS}
        entry.require(not abs(results["df_residual"]) > 2**63, "has too many degrees of freedom")
        vars(smoother).update(results)
    return smoother


def _write_rows(sample: Sample) -> Document:
    return {
        **attributes(sample, "x", "y", "used", "idle", "idle_values"),
        "order": sample.order.astype(np.min_scalar_type(len(sample.y))),
        "weights": sample.weights if sample.weighted else None,
    }


def _read_sample(entry: Entry, rows: Entry, most_predictors: int = 1) -> Sample:
    variables = entry["variables"]
    predictors = variables.each(lambda each: read_expression(each["expression"]))
    variables.require(1 <= len(predictors) <= most_predictors, "has the wrong length")
    y, used = rows["y"].numbers(), rows["used"].flags()
    x, idle = rows["x"].numbers(len(y), len(predictors)), rows["idle"].indices(len(used))
    weights = rows["weights"].optional(Entry.finite, len(y))
    rows.require(0 < len(y) == np.count_nonzero(used) and not used[idle].any(), "marks the wrong rows")
    rows.require(abs(x).max() <= LARGEST and abs(y).max() <= LARGEST, "has a value that is too large")
    rows.require(weights is None or 0 < weights.min() <= weights.max() <= LARGEST, "has a wrong weight")
    sample = Sample(
        predictors,
        variables.each(lambda each: each["label"].text()),
        entry["response"].text(),
        variables.each(lambda each: each["date"].flag()),
        x=x,
        y=y,
        weights=np.ones(len(y)) if weights is None else weights,
        weighted=weights is not None,
        used=used,
        idle=idle,
        idle_values=rows["idle_values"].numbers(len(idle), len(predictors) + 1),
        kinds=entry["times"].optional(Entry.named, Entry.text) or {},
    )
    if (order := rows["order"].optional(Entry.permutation, len(y))) is not None:
        along = x[:, 0].take(order)
        rows.require((along[1:] >= along[:-1]).all(), "has an order that does not sort it")
        vars(sample)["order"] = order
    return sample


def _write_loess(loess: Loess) -> Document:
    document = {
        "rows": _write_rows(loess.sample),
        **attributes(loess, "span", "degree", "family", "criterion"),
        "units": loess._units,
        "patches": _write_patches(loess._plain),
        "at_rows": loess._at_data,
    }
    if (robust := loess._robust) is not None:
        weights = attributes(robust.response, "weights", "spread")
        document["robust"] = weights | {"fit": loess._sorted_fit, "patches": _write_patches(robust)}
    return document


def _write_patches(surface: Surface) -> Document | None:
    if not surface.patches:
        return None
    low, high, coef = map(np.array, zip(*surface.patches, strict=True))
    return {"low": low, "high": high, "coefficients": coef}


def _read_loess(entry: Entry) -> Loess:
    sample = _read_sample(entry, entry["rows"], MOST_PREDICTORS)
    order, dimension = sample.order, len(sample.names)
    units = entry["units"].finite(dimension)
    entry.require((units > 0).all() and abs(sample.x).max() / 1e300 < units.min(), "has the wrong units")
    points, y, weights = sample.x.take(order, axis=0) / units, sample.y.take(order), sample.weights
    weights = weights.take(order) if sample.weighted else weights
    regression = LocalRegression(
        points, positive("span", entry["span"].number()), entry["degree"].whole(0, 2)
    )

    def patches(own: Entry) -> tuple[Patch, ...]:
        low = own["low"].finite(None, dimension)
        coef = own["coefficients"].numbers(len(low), 3, patch_terms(dimension))
        return tuple(map(Patch, low, own["high"].finite(*low.shape), coef))

    def surface(own: Entry, response: Response) -> Surface:
        return Surface(regression, regression.prepare(response), own["patches"].optional(patches) or ())

    at_data = entry["at_rows"].numbers(3, len(y))
    robust, fit = None, at_data[0]
    if (own := entry["robust"]).value is not None:
        robustness, spread, fit = (own[name].numbers(len(y)) for name in ("weights", "spread", "fit"))
        robust = surface(own, Response(y, robustness, spread))
    family, criterion = (
        entry["family"].choice(("gaussian", "symmetric")),
        entry["criterion"].optional(Entry.text),
    )
    plain = surface(entry, Response(y, weights, weights))
    return Loess(sample, family, criterion, units, plain, robust, at_data, fit)


def _write_lowess(lowess: Lowess) -> Document:
    sample, windows, robustness = lowess.sample, lowess._windows, lowess._robustness
    return {
        "rows": _write_rows(sample),
        **attributes(lowess, "span", "iterations"),
        "anchors": lowess._anchors,
        "heights": lowess._heights,
        "lines": lowess._plain._asdict() | attributes(windows, "reach", "scale"),
        "robustness": robustness,
    }


def _read_lowess(entry: Entry) -> Lowess:
    sample, anchors = _read_sample(entry, entry["rows"]), entry["anchors"].ascending(1)
    x, heights = sample.x[sample.order, 0], entry["heights"].numbers(len(anchors))
    reach, scale, *lines = (
        entry["lines"][name].numbers(len(anchors)) for name in ("reach", "scale", *Lines._fields)
    )
    return Lowess(
        sample,
        entry["span"].number(),
        entry["iterations"].whole(),
        Windows(anchors[:, None], reach, scale, x.searchsorted(anchors)),
        Lines(*lines),
        heights,
        np.interp(x, anchors, heights),
        entry["robustness"].optional(Entry.numbers, len(x)),
    )


def _write_ksmooth(smooth: KernelSmooth) -> Document:
    return {"rows": _write_rows(smooth.sample), **attributes(smooth, "kernel", "bandwidth", "criterion")}


def _read_ksmooth(entry: Entry) -> KernelSmooth:
    sample, kernel = _read_sample(entry, entry["rows"]), entry["kernel"].choice(("normal", "box"))
    entry.require(not sample.weighted, "has weights")
    smooth = fit_ksmooth(sample, kernel, entry["bandwidth"].number())
    return replace(smooth, criterion=entry["criterion"].optional(Entry.text))


def _write_spline(spline: BareSpline) -> Document:
    basis, summary = spline._basis, spline.summary()
    return {
        "range": spline.sample.x[:, 0],
        "basis": write_bsplines(basis.splines),
        "centre": spline._centre,
        "coefficients": spline._spline.coef,
        "root": spline._spline.root,
        "mean_weight": spline._mean_weight,
        **attributes(spline, "nobs", "lam", "spar", "method", "score", "criterion"),
        "summary": {"title": summary.title, "facts": pairs(summary.facts)},
    }


def _read_spline(entry: Entry) -> BareSpline:
    ends, splines, results = entry["range"].finite(2), read_bsplines(entry["basis"]), entry["results"]
    entry.require(ends[0] < ends[1] and entry["mean_weight"].number() > 0, "has no range or no weight")
    rows: Any = {
        "x": ends[:, None],
        "y": [0, 0],
        "used": [True, True],
        "idle": [],
        "idle_values": np.zeros((0, 2)),
    }
    unknown, size = np.full(2, np.nan), splines.size
    coef, root = entry["coefficients"].numbers(size), entry["root"].numbers(size, size)
    facts = entry["summary"]["facts"].named(Entry.text)
    entry.require(facts, "has no summary")
    return BareSpline(
        replace(_read_sample(entry, Entry(rows, entry.path)), y=unknown),
        entry["spar"].number(),
        entry["method"].text(),
        entry["score"].number(),
        entry["criterion"].optional(Entry.text),
        SplineBasis(splines, float(ends[0]), float(ends[1] - ends[0]), size - 2),
        SplineFit(entry["lam"].number(), coef, root, results["edf"].number(), np.nan, np.nan, np.nan),
        unknown,
        entry["centre"].number(),
        entry["mean_weight"].number(),
        _rows=entry["nobs"].whole(1, 2**63),
        _scale=results["scale"].number(),
        _summary=SmootherSummary(entry["summary"]["title"].text(), facts),
    )


SMOOTHERS = {
    "loess": Kind(Loess, _write_loess, _read_loess),
    "lowess": Kind(Lowess, _write_lowess, _read_lowess),
    "ksmooth": Kind(KernelSmooth, _write_ksmooth, _read_ksmooth),
    "smooth_spline": Kind(BareSpline, _write_spline, _read_spline),
}
