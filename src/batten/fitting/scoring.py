"""New rows that are unlike the training rows: levels that were never seen, and numbers out of range."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from batten.arrays import Array, Index, Mask
from batten.data import ROW, TIMES, UNSEEN, Column, Columns, Factor, as_factor, missing
from batten.design.averaging import Average
from batten.design.design import Design, Span
from batten.design.frame import Rows
from batten.design.values import column_of
from batten.design.variables import Variable, screened
from batten.errors import BattenError, listing, unknown, warn
from batten.fitting.fit import Fit, stored
from batten.formula import Expr, column_names, column_suffixes
from batten.formula.calendar import CYCLES
from batten.formula.expr import walk
from batten.formula.lags import lags_in
from batten.smooths import Smooth
from batten.smooths.bases.film import Film
from batten.smooths.local import nested, periodic_variables, unheld

REPEATING = frozenset({*CYCLES, "sin", "cos", "tan", "%%"})
"""Functions whose values stay in range however far their argument goes."""
FAR = 2.0
"""People do draw a line or make a forecast a range's width past their data. Twice that is likelier a slip."""
AVERAGED_CELLS = 2**18
"""An average of a term's rows is dense. So many of its cells are made at a time."""

Range = tuple[float, float]


@dataclass(frozen=True)
class Rules:
    """What a prediction does with an `unseen` level of a fixed factor, and `beyond` a number's range."""

    unseen: str = "error"
    beyond: str = "linear"

    def __post_init__(self) -> None:
        for name, choices in (
            ("unseen", ("error", "missing", "average")),
            ("beyond", ("linear", "constant")),
        ):
            if not isinstance(given := getattr(self, name), str) or given not in choices:
                raise unknown(f"choice of `{name}` called", given, choices)


DEFAULT_RULES = Rules()


def fixed_factors(design: Design) -> list[Variable]:
    """The factors of which each level has an effect of its own, so that a new level has none."""
    used = {label for span in design.spans.values() for label in span.variables}
    return [each for each in design.variables if each.levels and not each.open and each.label in used]


@stored("level_shares")
def level_shares(fit: Fit) -> dict[str, Array]:
    """For each fixed factor, its levels' shares of the training rows, counting weights and frequencies."""
    sizes = {each.label: len(each.levels or ()) for each in fixed_factors(fit.design)}
    totals = fit.source().sum(partial(_level_totals, sizes)) if sizes else {}
    return {label: each / each.sum() for label, each in totals.items()}


def _level_totals(sizes: dict[str, int], rows: Rows) -> dict[str, Array]:
    factors = {label: each for label in sizes if isinstance(each := rows.variables[label], Factor)}
    return {
        label: np.bincount(e.codes, rows.mass(), sizes[label]).astype(float) for label, e in factors.items()
    }


def held_variables(design: Design) -> list[Variable]:
    """The variables that can leave their range: not factors other than bands, nor cycles, nor offsets."""
    straight = {label for span in design.spans.values() for label in {*span.variables} - _bounded(span)}
    return [
        each
        for each in design.variables
        if each.label in straight
        and not REPEATING & (functions := _functions(each.expr))
        and (each.levels is None or "cut" in functions)
    ]


def _bounded(span: Span) -> set[str]:
    """The variables along which a smooth repeats, or ends at a boundary of its own."""
    if not isinstance(span.term, Smooth):
        return set()
    films = (each.variables for each in nested(span.term.local) if isinstance(each, Film))
    return periodic_variables(span.term.local).union(*films)


def _functions(expr: Expr) -> set[str]:
    return {name for e in walk(expr) for name in (getattr(e, "function", ""), *getattr(e, "operators", ()))}


def is_far(values: Array, known: Range) -> Mask:
    """Whether values are outside a range by more than `FAR` times its width."""
    return np.abs(values - (known[0] + known[1]) / 2) > (FAR + 0.5) * (known[1] - known[0])


def warn_far(name: str, value: float, known: Range, dated: bool) -> None:
    shown = [_day(each) if dated else f"{each:.6g}" for each in (value, *known)]
    warn(
        f"`{name}` has the value {shown[0]}, far outside the range that the model was fitted to, "
        f"{shown[1]} to {shown[2]}. A prediction there is a wild guess. Check the value and its unit, or "
        'pass beyond="constant" to use the nearest end of the range.'
    )


def _day(days: float) -> str:
    return str(np.datetime64(int(np.clip(days, -1e9, 1e9)), "D"))


class Count(NamedTuple):
    """The rows that have something, and by column, how many have it there."""

    rows: int
    columns: dict[str, int]


class Oddities(NamedTuple):
    """A row may be counted under several."""

    missing: Count
    unseen: Count
    outside: Count

    @classmethod
    def of(cls, *kinds: Mapping[str, Mask]) -> "Oddities":
        """From the rows of each kind, by column."""
        counts = [{name: int(rows.sum()) for name, rows in each.items() if rows.any()} for each in kinds]
        totals = [int(np.any(list(each.values()), axis=0).sum()) for each in kinds]
        return cls(*map(Count, totals, counts))


class Findings(NamedTuple):
    """What one chunk had that may call for a warning."""

    rows: int
    outside: dict[str, Array]
    """The least and the greatest value of each column that leaves its range."""
    unmatched: dict[str, tuple[int, list[str]]]
    """For each factor, its rows with an unseen level, and a few of those levels."""


@dataclass(frozen=True)
class Screen:
    """Applies the rules to chunks of new rows, and notes what they have. It can be sent to workers.

    It adds each variable that it has read to the chunk, where `read` finds it. The columns stay as they
    are, for offsets and for the times of a forecast.
    """

    rules: Rules
    numbers: tuple[Variable, ...]
    ranges: Mapping[str, Range]
    """Those of the columns that the `numbers` read."""
    factors: tuple[Variable, ...]
    """Those that may have an unseen level under the rules."""
    shares: Mapping[str, Array]
    batch: int
    """How many rows to average at a time."""
    dates: frozenset[str]
    rough: bool
    """Whether the `ranges` are only a sample's, so that a value far from them may be within the data's."""
    found: list[Findings] = field(default_factory=list)

    @classmethod
    def of(cls, fit: Fit, names: Collection[str], rules: Rules) -> Self:
        """For the variables that can be read from the columns `names`."""
        # To prepare one would be a tenth of the time that it takes to predict one row.
        prepared, key = (
            fit.whole.computed_once("screens", lambda _: dict[object, Self]()),
            (*names, rules.unseen, rules.beyond),
        )
        if key not in prepared:
            prepared[key] = cls._prepared(fit, names, rules)
        return replace(prepared[key], found=[])

    @classmethod
    def _prepared(cls, fit: Fit, names: Collection[str], rules: Rules) -> Self:
        design = fit.whole.design

        def readable(variables: Collection[Variable]) -> tuple[Variable, ...]:
            return tuple(e for e in variables if all(name in names for name in column_names(e.expr)))

        numbers = readable(held_variables(design))
        read = {name for each in numbers for name in column_names(each.expr)}
        sampled = fit.sampled_ranges if rules.beyond == "linear" and "ranges" not in vars(fit.whole) else None
        rough = bool(sampled)
        known = (sampled if rough else fit.whole.ranges) if read else None
        ranges = {name: each for name, each in (known or {}).items() if name in read}
        factors = readable([e for e in design.variables if e.levels and (e.open or rules.unseen != "error")])
        shares = level_shares(fit) if rules.unseen == "average" and fixed_factors(design) else {}
        spans = design.spans.values() if shares else ()
        width = sum(len(span.columns) for span in spans if shares.keys() & span.variables)
        dates = frozenset(name for name in ranges if fit.kinds.get(name) in TIMES)
        return cls(rules, numbers, ranges, factors, shares, AVERAGED_CELLS // (width + 1) + 1, dates, rough)

    def apply(self, fn: Callable[[Columns], dict[str, Array]], columns: Columns) -> dict[str, Array]:
        """What `fn` gives for the chunk under the rules. Its arrays have rows along their first axis."""
        results: dict[str, Array] = {}
        for rows, batch in self.batches(columns):
            if rows is None:
                return fn(batch)
            for name, values in fn(batch).items():
                if name not in results:
                    results[name] = np.empty((len(columns[ROW]), *values.shape[1:]))
                results[name][rows] = values
        return results

    def alone(self, fn: Callable[[Columns], dict[str, Array]], columns: Columns) -> dict[str, Array]:
        """`apply` with the chunk's own warnings, for a lazy result, of which we never see the end."""
        screen = replace(self, found=[])
        results = screen.apply(fn, columns)
        screen.warn(None)
        return results

    def batches(self, columns: Columns) -> Iterator[tuple[Index | None, Columns]]:
        """Sets of rows that have the same factors averaged, and their columns. None stands for every row."""
        if self.rules.beyond == "constant":
            columns, outside = columns | self._held(columns), {}
        else:
            outside = {name: ends for name in self.ranges if (ends := self._ends(name, columns)) is not None}
        read, averaged, unmatched = {}, {}, {}
        for each in self.factors:
            if screened(each.label) in columns:
                continue
            factor, unseen, examples = _matched(each, columns)
            if examples:
                unmatched[each.label] = int(unseen.sum()), examples
                if each.label in self.shares:
                    averaged[each.label] = unseen
                factor = factor if each.open else replace(factor, codes=np.maximum(factor.codes, -1))
            read[screened(each.label)] = factor
        self.found.append(Findings(len(columns[ROW]), outside, unmatched))
        if not averaged:
            yield None, columns | read
            return
        for members in pd.DataFrame(averaged).groupby(list(averaged)).indices.values():
            own = [
                each for each in self.factors if each.label in averaged and averaged[each.label][members[0]]
            ]
            for rows in np.array_split(members, -(-len(members) // self.batch) if own else 1):
                batch = {name: column[rows] for name, column in (columns | read).items()}
                yield rows, batch | {screened(each.label): self._average(each, len(rows)) for each in own}

    def _average(self, factor: Variable, rows: int) -> Average:
        shares = self.shares[factor.label]
        return Average(np.zeros(rows, np.int32), factor.levels or (), factor.ordered, shares=shares)

    def _ends(self, name: str, columns: Columns) -> Array | None:
        """The column's least and greatest values, if either is out of range."""
        column, (low, high) = columns.get(name), self.ranges[name]
        if not isinstance(column, np.ndarray) or not column.size:
            return None
        if column.size == 1 and low <= column.item() <= high:
            return None
        least, most = np.fmin.reduce(column, axis=None), np.fmax.reduce(column, axis=None)
        return np.array([least, most]) if least < low or most > high else None

    def _held(self, columns: Columns) -> Columns:
        """The numbers, made from columns that are clipped to their ranges. A cycle reads them unclipped."""
        lags = lags_in(each.expr for each in self.numbers)
        clipped = dict(columns)
        for key, name in [*((name, name) for name in self.ranges), *((e.key, e.column) for e in lags)]:
            if name in self.ranges and isinstance(column := columns.get(key), np.ndarray):
                clipped[key] = column.clip(*self.ranges[name])
        held = {}
        for each in self.numbers:
            held[screened(each.label)] = each.conform(column_of(each.expr, clipped), strict=False)
            if isinstance(own := column_of(each.expr, columns), np.ndarray):
                held[unheld(each.label)] = np.nan_to_num(own, posinf=0.0, neginf=0.0)
        return held

    def warn(self, fit: Fit | None) -> None:
        """Of values far out of range, and of a factor that most rows did not match, in the chunks so far.

        A value that is far from a `rough` range takes a pass over the training data of the `fit` to be sure.
        """
        for name in dict.fromkeys(name for each in self.found for name in each.outside):
            values = np.concatenate([each.outside[name] for each in self.found if name in each.outside])
            values = values[self._far(name, values, known := self.ranges[name])]
            if len(values) and self.rough:
                if fit is None:
                    continue
                # If the files are gone, the sample is the best that is known.
                with suppress(BattenError):
                    known = fit.whole.ranges[name]
                values = values[self._far(name, values, known)]
            if len(values):
                warn_far(name, values[np.argmax(np.abs(values - known[0]))], known, name in self.dates)
        rows = sum(each.rows for each in self.found)
        for factor in self.factors:
            found = [each.unmatched[factor.label] for each in self.found if factor.label in each.unmatched]
            count, examples = sum(n for n, _ in found), list({e: None for _, some in found for e in some})
            # Where most levels had a single row, as names do, new rows are expected to have new ones.
            if fit is not None and 2 * len(factor.levels or ()) > fit.rows:
                continue
            # A new label or two is the way to ask about new groups.
            if count > rows / 2 and len(examples) >= np.clip(len(factor.levels or ()), 2, 3):
                result = "missing" if factor.label not in self.shares else "for the average level"
                warn(
                    f"{count:,} of {rows:,} rows match no level of `{factor.label}`, so their predictions "
                    f"are {'for the population' if factor.open else result}. They have labels such as "
                    f"{listing(examples[:3])}, and the model has {listing(factor.levels or (), 3)}. "
                    "Check that both are written in the same way."
                )

    @np.errstate(all="ignore")
    def _far(self, name: str, values: Array, known: Range) -> Mask:
        """Which of a column's values are far out on the scale of some variable, such as `log(x)`."""
        far = np.zeros(len(values), bool)
        points = np.append(values, np.linspace(*known, 33))
        for each in self.numbers:
            if each.levels or name not in (names := column_names(each.expr)):
                continue
            if len(names) > 1 or column_suffixes(each.expr) or lags_in([each.expr]):
                far |= is_far(values, known)
            else:
                own = np.asarray(column_of(each.expr, {name: points, ROW: np.zeros(len(points))}))
                inside = own[len(values) :]
                far |= is_far(own[: len(values)], (np.fmin.reduce(inside), np.fmax.reduce(inside)))
        return far & ((values < known[0]) | (values > known[1]))

    def oddities(self, names: Collection[str], columns: Columns) -> Oddities:
        """Those of one chunk, in the columns `names`."""
        gaps = {name: rows for name in names if (rows := missing(columns[name])) is not None}
        outside = {
            name: np.asarray(((column < low) | (column > high)).any(axis=tuple(range(1, column.ndim))))
            for name, (low, high) in self.ranges.items()
            if isinstance(column := columns.get(name), np.ndarray)
        }
        return Oddities.of(gaps, {each.label: _matched(each, columns)[1] for each in self.factors}, outside)


def _matched(variable: Variable, columns: Columns) -> tuple[Factor, Mask, list[str]]:
    """The factor with `UNSEEN` for its unseen levels, the rows that have one, and a few of their labels."""
    given: Column = column_of(variable.expr, columns)
    factor = replace(variable, open=True).conform(given)
    assert isinstance(factor, Factor)
    if not (unseen := factor.codes == UNSEEN).any():
        return factor, unseen, []
    strays = given[unseen] if isinstance(given, Factor) else as_factor(given[unseen])
    assert isinstance(strays, Factor)
    return factor, unseen, [strays.levels[code] for code in pd.unique(strays.codes)[:3]]
