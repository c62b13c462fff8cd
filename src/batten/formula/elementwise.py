"""Operators and functions that need nothing but the row itself. They run with NumPy's warnings off."""

from collections.abc import Callable
from datetime import date
from functools import reduce

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_logical, labelled, missing
from batten.errors import BattenError, unknown
from batten.formula.arguments import Options
from batten.formula.values import is_numeric, labels, numbers, per_row, to_column

MATHEMATICAL: dict[str, Callable[[Array], Array]] = {
    "abs": np.abs,
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "ceiling": np.ceil,
    "cos": np.cos,
    "cosh": np.cosh,
    "cospi": lambda x: special.cosdg(180 * x),
    "exp": np.exp,
    "expm1": np.expm1,
    "floor": np.floor,
    "gamma": special.gamma,
    "lfactorial": lambda x: special.gammaln(x + 1),
    "lgamma": special.gammaln,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "plogis": special.expit,
    "pnorm": special.ndtr,
    "qlogis": special.logit,
    "qnorm": special.ndtri,
    "sign": np.sign,
    "sin": np.sin,
    "sinh": np.sinh,
    "sinpi": lambda x: special.sindg(180 * x),
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
    "trunc": np.trunc,
}


def on_numbers(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *columns: function(*map(numbers, columns))


def power(base: Array, exponent: Array) -> Array:
    if exponent.shape == (1,) and abs(exponent[0]) > 0:
        return base ** float(exponent[0])  # NumPy has fast paths for a scalar 2, 0.5 and -1.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, base**exponent)


def log(x: Array, base: Array | None = None) -> Array:
    if base is None:
        return np.log(x)
    # log(1000)/log(10) falls just short of 3, which floor() would show.
    return np.where(base == 10, np.log10(x), np.where(base == 2, np.log2(x), np.log(x) / np.log(base)))


def round_to(x: Array, digits: Array | None = None) -> Array:
    """The nearer of the two candidates as doubles, and the even one on a tie (R's `?Round`)."""
    if digits is None:
        return np.rint(x)
    scale = 10.0 ** np.rint(digits)
    floor = np.floor(x * scale)
    low, high = floor / scale, np.ceil(x * scale) / scale
    rounded = np.where((x - low < high - x) | ((x - low == high - x) & (floor % 2 == 0)), low, high)
    return np.where(np.isinf(floor), x, rounded)


def signif(x: Array, digits: Array | None = None) -> Array:
    places = (6 if digits is None else np.clip(np.rint(digits), 1, 22)) - 1 - np.floor(np.log10(np.abs(x)))
    scale = 10.0 ** np.abs(places)
    rounded = np.where(places > 0, np.rint(x * scale) / scale, np.rint(x / scale) * scale)
    return np.where(np.isinf(scale), x, rounded)


def extreme(strict: np.ufunc, skipping: np.ufunc) -> Callable[..., Array]:
    def apply(*columns: Column, options: Options) -> Array:
        return reduce(skipping if options.flag("na.rm") else strict, map(numbers, columns))

    return apply


def cbind(*columns: Array) -> Array:
    if len(columns) == 1:
        return columns[0]
    rows = np.broadcast_shapes(*(each.shape[:1] for each in columns))
    return np.column_stack([np.broadcast_to(each, rows + each.shape[1:]) for each in columns])


def comparison(compare: np.ufunc) -> Callable[[Column, Column], Factor]:
    def apply(left: Column, right: Column) -> Factor:
        a, b = _comparable(left, right, by_order=compare not in (np.equal, np.not_equal))
        return as_logical(compare(a, b), np.isnan(a) | np.isnan(b))

    return apply


def _comparable(left: Column, right: Column, by_order: bool) -> tuple[Array, Array]:
    """Numbers that compare as the two sides do."""
    if is_numeric(left) and is_numeric(right):
        return numbers(left), numbers(right)
    if by_order and not any(isinstance(each, Factor) and each.ordered for each in (left, right)):
        raise BattenError(
            "labels have no order. Use `==` or `%in%`, give them one with ordered(x, levels = ...), "
            'or write a date as as.Date("2024-01-31").'
        )
    a, b = labels(left), labels(right)
    if by_order:
        order = a.levels if a.ordered else b.levels
        for level in sorted({*a.levels, *b.levels}.difference(order)):
            raise unknown("level", level, order)
    else:
        order = tuple(dict.fromkeys(a.levels + b.levels))
    rank = {level: float(index) for index, level in enumerate(order)}
    return per_row(a, [rank[each] for each in a.levels]), per_row(b, [rank[each] for each in b.levels])


def member(column: Column, options: Options) -> Factor:
    """As in R, a missing value is in the table only if NA is."""
    table = to_column(options.get("table"))
    if is_numeric(column) and is_numeric(table):
        x, wanted = numbers(column), numbers(table)
        return as_logical(np.isin(x, wanted) | (np.isnan(x) & np.isnan(wanted).any()))
    factor, listed = labels(column), labels(table)
    levels = {listed.levels[code] for code in listed.codes if code >= 0}
    return as_logical(
        np.array([*(each in levels for each in factor.levels), any(listed.codes < 0)])[factor.codes]
    )


def negation(column: Column) -> Factor:
    x = numbers(column)
    return as_logical(x == 0, np.isnan(x))


def both(left: Column, right: Column) -> Factor:
    """Three-valued: FALSE & NA is FALSE."""
    a, b = numbers(left), numbers(right)
    possible = (a != 0) & (b != 0)
    return as_logical(possible, possible & (np.isnan(a) | np.isnan(b)))


def either(left: Column, right: Column) -> Factor:
    return negation(both(negation(left), negation(right)))


def xor(left: Column, right: Column) -> Factor:
    return comparison(np.not_equal)(negation(left), negation(right))


def ifelse(test: Column, yes: Column, no: Column) -> Column:
    condition = numbers(test)
    if is_numeric(yes) and is_numeric(no):
        chosen = np.where(np.isnan(condition), np.nan, np.where(condition != 0, numbers(yes), numbers(no)))
        if isinstance(yes, Factor) and isinstance(no, Factor):
            return as_logical(chosen == 1, np.isnan(chosen))
        return chosen
    a, b = labels(yes), labels(no)
    levels = tuple(sorted({*a.levels, *b.levels}))
    codes = np.where(condition != 0, a.recode(levels), b.recode(levels))
    return Factor(np.where(np.isnan(condition), -1, codes), levels)


def is_missing(column: Column) -> Factor:
    return as_logical(column.codes < 0 if isinstance(column, Factor) else np.isnan(column))


def held(condition: Column, *needed: Column) -> Factor:
    """Whether the condition is true and nothing in `needed` is missing."""
    kept = np.broadcast_to(numbers(condition) == 1, len(needed[0])).copy()
    for absent in map(missing, needed):
        if absent is not None:
            kept &= ~absent
    return as_logical(kept)


def as_character(column: Column) -> Factor:
    factor = labels(column)
    return labelled(factor.codes, factor.levels, sort=True)


def as_date(column: Column) -> Array:
    """Whole days since 1970-01-01, which is the scale of every date and timestamp."""
    if not isinstance(column, Factor):
        return np.floor(column)
    return per_row(column, [_days(level) for level in column.levels])


def _days(text: str) -> float:
    try:
        year, month, day = map(int, text.replace("/", "-").split("-"))
        return float((date(year, month, day) - date(1970, 1, 1)).days)
    except (ValueError, OverflowError):
        raise BattenError(f"`{text}` is not a date. Write year-month-day, as 2024-01-31.") from None


UNARY: dict[str, Callable[[Column], Column]] = {
    "(": lambda column: column,
    "+": numbers,
    "-": on_numbers(np.negative),
    "!": negation,
}
ARITHMETIC: dict[str, Callable[[Column, Column], Column]] = {
    "+": on_numbers(np.add),
    "-": on_numbers(np.subtract),
    "*": on_numbers(np.multiply),
    "/": on_numbers(np.divide),
    "^": on_numbers(power),
    "%%": on_numbers(np.mod),
    "%/%": on_numbers(np.floor_divide),
}
LOGICAL: dict[str, Callable[[Column, Column], Column]] = {
    "<": comparison(np.less),
    "<=": comparison(np.less_equal),
    ">": comparison(np.greater),
    ">=": comparison(np.greater_equal),
    "==": comparison(np.equal),
    "!=": comparison(np.not_equal),
    "&": both,
    "&&": both,
    "|": either,
    "||": either,
}
