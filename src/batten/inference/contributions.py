"""A term's contribution is its part of the linear predictor, less that part's mean over the training rows.

One row's contributions explain its prediction. Their mean size over many rows is the term's importance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import ROW, TIMES, Column, Columns, Factor, missing
from batten.data.columns import number_label
from batten.design.design import Design
from batten.design.frame import Rows
from batten.design.parametric import Parametric
from batten.design.variables import read
from batten.errors import BattenError, listing
from batten.families.links import Logit
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.fitting.predict import OFFSET, Replay, new_source, open_new, replay_for
from batten.fitting.scoring import Rules, Screen
from batten.formula import column_names
from batten.inference.arguments import require_choice, whole_number
from batten.inference.uncertainty import covariance
from batten.smooths import Smooth

BASELINE, CARRIED = "(baseline)", "(last residual)"


class Share(NamedTuple):
    """One term of one linear predictor."""

    name: str
    """That of the line of the table to which it adds."""
    reads: tuple[str, ...]
    term: Parametric | Smooth
    places: Index


def _shares(design: Design, by: str) -> list[Share]:
    """The curves of a factor `by` are one term, since each row has only one of them."""
    require_choice("choice of `by` called", by, ("term", "columns"))
    exprs, found = {each.label: each.expr for each in design.variables}, []
    spans = {id(span.term): span for span in design.spans.values()}
    for term, places in zip(design.terms, design.places, strict=True):
        span = spans[id(term)]
        reads = tuple(dict.fromkeys(name for label in span.variables for name in column_names(exprs[label])))
        label = span.label.removeprefix(span.prefix).removesuffix((span.part and span.part.level) or "")
        reads = reads if by == "term" else tuple(sorted(reads))
        found.append(Share(label if by == "term" else " × ".join(reads), reads, term, places))
    return found


def is_multinomial(fit: Fit) -> bool:
    return isinstance(fit, JointFit) and fit.family.formula_serves_all


@dataclass(frozen=True)
class _Sizes:
    """Sums the rows' weights, and the sizes of each line's contributions. It can be sent to workers."""

    lines: dict[str, list[tuple[int, Share]]]
    """By name, the terms that add to a line, each with the number of its linear predictor."""
    predictors: int
    coef: Array
    means: Array

    def __call__(self, variables: Columns, weights: Array) -> Array:
        # The mean distance between all pairs of K sorted values is a weighted sum of them.
        count = self.predictors + 1
        steps = (2 * np.arange(count) - self.predictors) / (count * self.predictors / 2)
        sums = [weights.sum()]
        for line in self.lines.values():
            values = np.zeros((count, len(weights)))
            for k, share in line:
                values[k + 1] += self._contributions(share, variables)
            sums.append((np.abs(values[1]) if count == 2 else steps @ np.sort(values, axis=0)) @ weights)
        return np.array(sums)

    def _contributions(self, share: Share, variables: Columns) -> Array:
        term, coef = share.term, self.coef[share.places]
        if isinstance(term, Parametric):
            values = term.block(variables).matvec(coef)
        else:
            values = term.rows(variables).matvec(coef if term.transform is None else term.transform @ coef)
        return values - self.means[share.places] @ coef

    def of_training(self, rows: Rows) -> Array:
        return self(rows.variables, rows.counts())

    def of_new(self, design: Design, columns: Columns) -> Array:
        variables, absent = read(design.needed(), columns, strict=False)
        variables[ROW] = columns[ROW]
        if absent is not None:
            variables = {label: column[~absent] for label, column in variables.items()}
        return self(variables, np.ones(len(variables[ROW])))


def importance(fit: Fit, new: Any, by: str, parameter: object) -> pd.DataFrame:
    """See `Model.importance`."""
    if new is None and fit.data is None:
        raise BattenError(
            "Importance is an average over rows, and a saved model has none. Pass some as `new`."
        )
    every = parameter is None and is_multinomial(fit)
    views, lines = fit.predictor_views if every else [fit.predictor(parameter)], dict[str, Any]()
    for k, view in enumerate(views):
        for share in _shares(view.design, by):
            lines.setdefault(share.name, []).append((k, share))
    sizes = _Sizes(lines, len(views), fit.design.unwhitened(fit.solution.coef), fit.means)
    if new is None:
        sums = fit.source().sum(sizes.of_training)
    else:
        design = fit.design if every else views[0].design
        names = Replay(design).names
        sums = new_source(fit, open_new(fit, new, names), names).sum(partial(sizes.of_new, design))
    if not sums[0]:
        raise BattenError("Every row of `new` has a missing value or an unseen level. Pass other rows.")
    found = sums[1:] / sums[0]
    table = pd.DataFrame(
        {"importance": found, "share": found / (found.sum() or 1.0)}, pd.Index(list(lines), name="term")
    )
    return table.sort_values("importance", ascending=False, kind="stable")


def contributions(
    fit: Fit, new: Any, row: int | None, by: str, parameter: object, offset: Any, rules: Rules
) -> pd.DataFrame:
    """See `Model.contributions`."""
    views = fit.predictor_views if is_multinomial(fit) else [fit.predictor(parameter)]
    replays = [replay_for(view, new) for view in views]
    names = list(dict.fromkeys(name for each in replays for name in each.names))
    columns, screen = _one_row(fit, new, row, names, offset), Screen.of(fit, names, rules)
    found = [screen.apply(partial(_row_of, each, fit.solution.coef), columns) for each in replays]
    etas = np.concatenate([each["eta"] for each in found])
    if np.isnan(etas).any():
        gaps = [name for name in names if name in columns and missing(columns[name]) is not None]
        cause = f"{listing(gaps)} is missing" if gaps else "a level is unseen, or a term has no value"
        raise BattenError(f"The row has no prediction to split, since {cause}. Correct it, or take another.")
    screen.warn(fit)
    signs, classes = _two_classes(fit, parameter, etas) if is_multinomial(fit) else (np.ones(1), None)

    x = signs @ np.concatenate([each["x"] for each in found])
    sides = [(sign, view) for sign, view in zip(signs, views, strict=True) if sign]
    table = _split(fit, x, [(sign, e) for sign, view in sides for e in _shares(view.design, by)], columns)
    if offsets := [expr for _, view in sides for expr in view.frame.offsets]:
        used = dict.fromkeys(name for expr in offsets for name in column_names(expr) if name != OFFSET)
        table.loc[OFFSET] = [_values(fit, columns, list(used)), signs @ [e["offset"][0] for e in found], 0.0]
    if fit.serial is not None:
        table.loc[CARRIED] = ["", signs @ etas - table["contribution"].sum(), np.nan]
    table["total"] = table["contribution"].cumsum()
    with np.errstate(all="ignore"):
        table["prediction"] = (Logit() if classes else views[0].family.link).inverse(
            table["total"].to_numpy()
        )
    if classes:
        table.attrs["classes"] = classes
    return table


def _row_of(replay: Replay, coef: Array, columns: Columns) -> dict[str, Array]:
    """The terms' own columns, the offset and the linear predictor, which may be a forecast."""
    own, eta = Replay(replay.design, replay.offsets, whitened=False)(columns), replay(columns).eta(coef)
    return {"x": own.matrix.dense(), "offset": 0 * eta if own.offset is None else own.offset, "eta": eta}


def _split(fit: Fit, x: Array, shares: list[tuple[float, Share]], columns: Columns) -> pd.DataFrame:
    """The baseline and the terms, for the row x of the model matrix. Each term has its predictor's sign."""
    coef, lines, values = fit.design.unwhitened(fit.solution.coef), dict[str, Array](), {BASELINE: ""}
    for sign, (name, reads, _, places) in shares:
        lines.setdefault(name, np.zeros(len(x)))[places] = x[places] - sign * fit.means[places]
        values[name] = _values(fit, columns, reads)
    lines = {
        BASELINE: x - sum(lines.values()),
        **dict(sorted(lines.items(), key=lambda e: -abs(e[1] @ coef))),
    }
    whitened = np.array([fit.design.whitened_row(each) for each in lines.values()])
    variances = np.einsum("ij,ji->i", whitened, covariance(fit).dot(whitened.T))
    return pd.DataFrame(
        {
            "value": [values[name] for name in lines],
            "contribution": [each @ coef for each in lines.values()],
            "se": np.sqrt(variances.clip(0)),
        },
        pd.Index(list(lines), name="term"),
    )


def _one_row(fit: Fit, new: Any, row: int | None, names: Sequence[str], offset: Any) -> Columns:
    """Its columns, with any lags that it takes from other rows."""
    data = open_new(fit, new, names, offset)
    if (count := data.table.rows) is None or not data.table.in_memory:
        raise BattenError("A prediction is split for one row in memory. Pass that row as `new`.")
    if row is None and count != 1:
        raise BattenError(f"There are {count:,} rows. Pass one as `new`, or give its position as `row=`.")
    if (position := whole_number(row or 0, "row", 0)) >= count:
        raise BattenError(f"`row` is a position, from 0, and {position:,} is not among {count:,} rows.")

    def pick(chunk: Columns) -> Columns:
        return {name: column[np.asarray(chunk[ROW]) == position] for name, column in chunk.items()}

    return next(each for each in new_source(fit, data, names).collect(pick) if len(each[ROW]))


def _two_classes(fit: Fit, chosen: object, etas: Array) -> tuple[Array, tuple[str, str]]:
    """A class, by default the likeliest, and its likeliest rival: each predictor's sign, and their names."""
    classes = fit.frame.response.levels or ()
    ranked = [classes[k] for k in np.argsort(-np.append(0.0, etas), kind="stable")]
    own = ranked[0] if chosen is None else str(chosen)
    require_choice("class", own, classes)
    rival = next(each for each in ranked if each != own)
    return np.array([float(each == own) - (each == rival) for each in classes[1:]]), (own, rival)


def _values(fit: Fit, columns: Columns, names: Sequence[str]) -> str:
    """What the row holds in these columns, as text."""
    shown = [(name, _shown(columns[name], fit.kinds.get(name) in TIMES)) for name in names if name in columns]
    return ", ".join(f"{name} = {text}" for name, text in shown)


def _shown(column: Column, dated: bool) -> str:
    if missing(column) is not None:
        return "NA"
    if isinstance(column, Factor):
        return column.levels[column.codes[0]]
    if column.size > 1:
        return f"{column.size} values"
    value = column.item()
    if dated:
        return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00").replace("T", " ")
    return number_label(value if value.is_integer() else float(f"{value:.6g}"))
