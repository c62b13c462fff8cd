"""A number in SQL on which NumPy's functions work, so that links, means and kernels are written only once.

Where NumPy gives NaN or infinity, SQLite gives NULL, and PostgreSQL and DuckDB stop the whole query. So each
function lists the conditions under which it has no value, and these are tested before it is called.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from batten.arrays import Array
from batten.families.stirling import peak
from batten.sql.query import Query
from batten.sql.text import NULL, ONE, ZERO, Unwritable, bounded, case, literal, piecewise

LEAST_EXPONENT, MOST_EXPONENT = -345.0, 709.0
"""PostgreSQL stops at underflow too. e⁻³⁴⁵ is 10⁻¹⁵⁰, so that a product of two is still a number."""
LONG, VERY_LONG = 120, 1000
"""A value that is used many times is shared if it has more characters than this.

The second is for the engines that are not tested, some of which refuse the subquery.
"""
DEGREE = 14
"""Of the polynomials that stand in for functions that SQL lacks."""
ADDING, MULTIPLYING, OPERAND = range(3)
"""How tightly an expression's outermost operator binds."""


@dataclass(frozen=True, eq=False)
class Number(NDArrayOperatorsMixin):
    """It is missing if any of `gaps` is true, and only otherwise may `text` be evaluated."""

    query: Query
    text: str
    gaps: tuple[str, ...] = ()
    """Conditions, each of which may be evaluated only if the earlier ones are false."""
    nullable: bool = False
    """Whether `text` may itself be NULL, which spares a gap that would repeat it."""
    binding: int = OPERAND
    test: str | None = None
    """For a logical value, which counts as 1 or 0, the condition under which it is true."""
    constant: float | None = None

    @classmethod
    def of(cls, query: Query, value: Any) -> "Number":
        if isinstance(value, Number):
            return value
        if np.size(value) != 1:
            raise Unwritable("it needs a numerical integral")
        item = np.asarray(value).item()
        if math.isnan(item):
            return cls(query, query.call("DOUBLE", NULL), nullable=True, constant=math.nan)
        test = f"1 = {int(item)}" if isinstance(item, bool) else None
        return cls(query, literal(np.clip(1.0 * item, -1e308, 1e308)), test=test, constant=float(item))

    @property
    def operand(self) -> str:
        return self.within(OPERAND)

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    @property
    def condition(self) -> str:
        return self.test or f"{self.text} <> 0"

    @property
    def whole(self) -> str:
        """SQL that can always be evaluated, and is NULL where the number is missing."""
        return case(((gap, NULL) for gap in self.gaps), self.operand)

    def strict(self) -> "Number":
        """The same number, with a `text` that is never NULL."""
        return replace(self.unless(f"{self.operand} IS NULL"), nullable=False) if self.nullable else self

    def unless(self, *conditions: str) -> "Number":
        return replace(self, gaps=tuple(dict.fromkeys(self.gaps + conditions)))

    def outside(self, missing: Any) -> "Number":
        """The number, made missing wherever a comparison is true."""
        if missing.constant == 0:
            return self
        return self.unless(*missing.gaps, missing.condition)

    def shared(self, always: bool = False) -> "Number":
        """The same number, fit to be used many times."""
        if not always and len(self.text) <= (LONG if self.query.has_idioms else VERY_LONG):
            return self.strict()
        name = self.query.share(self.query.call("DOUBLE", self.whole))
        return Number(self.query, name, (f"{name} IS NULL",), test=self.test and f"{name} = 1")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Number":
        operands = [Number.of(self.query, each) for each in inputs]
        constants = [each.constant for each in operands if each.constant is not None]
        if len(constants) == len(operands):
            return replace(Number.of(self.query, ufunc(*constants)), gaps=gaps_of(*operands))
        if method != "__call__" or ufunc not in FUNCTIONS:
            raise Unwritable(f"SQL has no function `{ufunc.__name__}`")
        return FUNCTIONS[ufunc](*operands)

    def __array_function__(self, function: Callable, types: Any, arguments: tuple, options: dict) -> "Number":
        if function is not np.where:
            raise Unwritable(f"SQL has no function `{function.__name__}`")
        return where(*(Number.of(self.query, each) for each in arguments))

    def __bool__(self) -> bool:
        raise Unwritable("it branches with `if`, where SQL needs `np.where`")

    def __float__(self) -> float:
        raise Unwritable("it calls a function of one number, where SQL needs NumPy's")

    def __array__(self, *arguments: Any, **options: Any) -> Array:
        raise Unwritable("it is not made of arithmetic and elementary functions")


def gaps_of(*parts: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(each.gaps for each in parts)))


def made_of(text: str, *parts: Number, binding: int = OPERAND) -> Number:
    """A number that is missing wherever one of its parts is."""
    nullable = any(each.nullable for each in parts)
    return Number(parts[0].query, bounded([text])[0], gaps_of(*parts), nullable, binding)


def logical(query: Query, test: str, gaps: tuple[str, ...] = ()) -> Number:
    return Number(query, query.call("DOUBLE", case([(test, ONE)], ZERO)), gaps, test=test)


def call(function: str, *arguments: Any) -> Number:
    return made_of(arguments[0].query.call(function, *(each.text for each in arguments)), *arguments)


def where(test: Number, yes: Number, no: Number) -> Number:
    """A branch that is not taken has no effect, even where it is missing."""
    if test.constant in (0, 1):
        return yes if test.constant else no
    test = test.strict()
    yes, no = after(test, yes), after(test, no)
    text = bounded([case([(test.condition, yes.whole)], no.whole)])[0]
    return Number(test.query, text, test.gaps, any(each.gaps or each.nullable for each in (yes, no)))


def after(test: Number, branch: Any) -> Any:
    """The branch without the gaps that its test has already ruled out."""
    return replace(branch, gaps=tuple(each for each in branch.gaps if each not in test.gaps))


def clip(x: Number, low: float, high: float) -> Any:
    return np.maximum(np.minimum(x, high), low)


def _operate(operator: str, binding: int, a: Number, b: Number) -> Number:
    return made_of(f"{a.within(binding)} {operator} {b.within(binding + 1)}", a, b, binding=binding)


def _divide(a: Number, b: Number) -> Number:
    if not b.constant:
        b = replace(call("NULLIF", b, Number.of(b.query, 0.0)), nullable=True)
    return _operate("/", MULTIPLYING, a, b)


def _compare(operator: str, a: Number, b: Number) -> Number:
    a, b = a.strict(), b.strict()
    return logical(a.query, f"{a.text} {operator} {b.text}", gaps_of(a, b))


def _negate(x: Number) -> Number:
    x = x.strict()
    return logical(x.query, f"NOT ({x.condition})", x.gaps)


def _join(operator: str, a: Number, b: Number) -> Number:
    """Three-valued in SQL as in R: FALSE and NA is FALSE."""
    if a.gaps == b.gaps and not (a.nullable or b.nullable):
        return logical(a.query, f"({a.condition} {operator} {b.condition})", a.gaps)
    test = f"({a.whole} <> 0 {operator} {b.whole} <> 0)"
    return logical(a.query, test, (f"{case([(test, ONE), (f'NOT {test}', ZERO)])} IS NULL",))


def _exp(x: Number) -> Number:
    """NULL where it would overflow. Whether LEAST skips a NULL or gives it back, the result is then NULL."""
    least, most = (Number.of(x.query, each) for each in (LEAST_EXPONENT, MOST_EXPONENT))
    held = call("GREATEST", call("LEAST", x, most), least)
    return replace(call("EXP", call("NULLIF", held, most)), nullable=True)


def _expit(x: Number) -> Number:
    odds = call("EXP", clip(-x, LEAST_EXPONENT, -LEAST_EXPONENT))
    return made_of(f"({ONE} / ({ONE} + {odds.text}))", odds)


def _log(x: Number) -> Number:
    return call("LN", x.outside(x <= 0))


def _log_in(base: float, x: Number) -> Number:
    """Adding 64 rounds off the last digit, so that the logarithm of a power of the base is whole."""
    return _log(x) / math.log(base) + 64 - 64


def _power(base: Number, power: Number) -> Any:
    if power.constant == 1:
        return base
    if power.constant is None:
        base, power = base.shared(), power.shared()
        base = base.outside((base < 0) & (power != np.floor(power))).outside((base == 0) & (power < 0))
        size = power * np.log(np.abs(base) + (base == 0))
        return np.where(size < LEAST_EXPONENT, 0.0, call("POWER", base.outside(size > MOST_EXPONENT), power))
    if not power.constant.is_integer():
        base = base.outside(base < 0)
    return call("POWER", base.outside(base == 0) if power.constant < 0 else base, power)


def _divmod(a: Number, b: Number) -> tuple[Number, Number]:
    """A constant divisor is split in two, so that the remainder is exact and 1 %/% 0.1 is 9, as in R."""
    a, b = a.shared(), b.shared()
    quotient = np.floor(a / b)
    if b.constant is None or abs(b.constant) > 1e38 or (head := float(np.float32(b.constant))) == b.constant:
        return quotient, a - quotient * b
    left = a - quotient * head - quotient * (b.constant - head)
    over = left * math.copysign(1, head) < 0
    return quotient - over, left + over * b


def _rint(x: Number) -> Number:
    """Halves go to the even number. SQL's ROUND takes them away from zero."""
    x = x.shared()
    return np.where(x - np.floor(x) == 0.5, 2 * np.floor(x / 2 + 0.5), np.floor(x + 0.5))


def _near_zero(sign: float, function: Callable[[Number], Any], x: Number) -> Any:
    """x ± x²/2 where the function's plain formula would keep fewer than 11 digits."""
    x = x.shared()
    return np.where(np.abs(x) < 1e-5, x * (1 + sign / 2 * x), function(x))


def _arcsinh(x: Number) -> Any:
    x = x.shared()
    return np.where(np.abs(x) < 1e-5, x, np.sign(x) * call("LN", np.abs(x) + call("SQRT", x * x + 1)))


def _gammaln(x: Number) -> Number:
    """log Γ(z) is (z − ½)·log z − z and a smooth function of 1/z. Below zero, Euler's reflection."""
    x = x.shared()
    z = np.where(x > 0, x + 1, 1 - x).shared(always=True)
    rest = _interpolated(_stirling_error, (0.0, 0.125, 0.25, 0.5, 1.0), 1 / z)
    above = ((z - 0.5) * call("LN", z) - z + rest).shared(always=True)
    sine = np.abs(np.sin(math.pi * (x - np.floor(x))))
    return np.where(x > 0, above - np.log(x), math.log(math.pi) - np.log(sine) - above)


def _stirling_error(inverse: Array) -> Array:
    z = 1 / inverse
    return np.log(z) / 2 - peak(z)[0]


@cache
def _interpolant(function: Callable[[Array], Array], edges: tuple[float, ...]) -> tuple[Array, Array]:
    """The middles of the intervals, and the powers of polynomials about them, by Chebyshev interpolation."""
    middles, table = np.add(edges[1:], edges[:-1]) / 2, np.zeros((len(edges) - 1, DEGREE + 1))
    for row, middle, (low, high) in zip(table, middles, pairwise(edges), strict=True):
        fitted = Chebyshev.interpolate(function, DEGREE, (low, high))
        powers = Chebyshev(fitted.coef, (low - middle, high - middle)).convert(kind=Polynomial).coef
        row[: len(powers)] = powers
    return middles, table


def _interpolated(function: Callable[[Array], Array], edges: tuple[float, ...], x: Number) -> Number:
    """A smooth function to 12 digits, held level beyond the outer `edges`."""
    x = clip(x, edges[0], edges[-1]).shared(always=True)
    return made_of(piecewise(x.text, edges[1:-1], *_interpolant(function, edges), literal), x)


def _normal_score(log_odds: Array) -> Array:
    return special.ndtri_exp(special.log_expit(log_odds))


def _ndtr(x: Number) -> Number:
    edges = (-26.0, -16.0, -10.0, -6.0, -4.0, -2.0, 0.0, 2.0, 4.0, 6.0, 9.0)
    return call("EXP", np.minimum(_interpolated(special.log_ndtr, edges, x), 0.0))


def _ndtri(p: Number) -> Number:
    edges = (
        -768.0,
        -384.0,
        -192.0,
        -96.0,
        -48.0,
        -24.0,
        -12.0,
        -6.0,
        -3.0,
        -1.0,
        1.0,
        3.0,
        6.0,
        12.0,
        24.0,
        48.0,
    )
    return _interpolated(_normal_score, edges, special.logit(p))


FUNCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: partial(_operate, "+", ADDING),
    np.subtract: partial(_operate, "-", ADDING),
    np.multiply: partial(_operate, "*", MULTIPLYING),
    np.divide: _divide,
    np.negative: lambda x: made_of(f"(-({x.text}))", x),
    np.positive: lambda x: replace(x, test=None),
    np.power: _power,
    np.square: lambda x: x**2,
    np.floor_divide: lambda a, b: _divmod(a, b)[0],
    np.remainder: lambda a, b: _divmod(a, b)[1],
    np.less: partial(_compare, "<"),
    np.less_equal: partial(_compare, "<="),
    np.greater: partial(_compare, ">"),
    np.greater_equal: partial(_compare, ">="),
    np.equal: partial(_compare, "="),
    np.not_equal: partial(_compare, "<>"),
    np.logical_not: _negate,
    np.bitwise_and: partial(_join, "AND"),
    np.bitwise_or: partial(_join, "OR"),
    np.isinf: lambda x: Number.of(x.query, False),
    np.minimum: lambda a, b: call("LEAST", a.strict(), b.strict()),
    np.maximum: lambda a, b: call("GREATEST", a.strict(), b.strict()),
    np.abs: partial(call, "ABS"),
    np.sign: lambda x: call("DOUBLE", call("SIGN", x)),
    np.floor: partial(call, "FLOOR"),
    np.ceil: partial(call, "CEIL"),
    np.trunc: lambda x: np.sign(x) * np.floor(np.abs(x)),
    np.rint: _rint,
    np.sqrt: lambda x: call("SQRT", x.outside(x < 0)),
    np.exp: _exp,
    np.expm1: partial(_near_zero, 1.0, lambda x: np.exp(x) - 1),
    np.log: _log,
    np.log1p: partial(_near_zero, -1.0, lambda x: np.log(1 + x)),
    np.log2: partial(_log_in, 2.0),
    np.log10: partial(_log_in, 10.0),
    np.sin: partial(call, "SIN"),
    np.cos: partial(call, "COS"),
    np.tan: partial(call, "TAN"),
    np.arcsin: lambda x: call("ASIN", x.outside(np.abs(x) > 1)),
    np.arccos: lambda x: call("ACOS", x.outside(np.abs(x) > 1)),
    np.arctan: partial(call, "ATAN"),
    np.arctan2: partial(call, "ATAN2"),
    np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) / 2,
    np.tanh: partial(call, "TANH"),
    np.arcsinh: _arcsinh,
    np.arccosh: lambda x: np.log(x + np.sqrt(x * x - 1)).outside(x < 1),
    np.arctanh: lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    special.sindg: lambda x: np.sin(math.pi / 180 * x),
    special.cosdg: lambda x: np.cos(math.pi / 180 * x),
    special.expit: _expit,
    special.logit: lambda p: np.log(p / (1 - p)),
    special.exprel: lambda x: np.where((x := x.shared()) == 0, 1.0, np.expm1(x) / x),
    special.gammaln: _gammaln,
    special.gamma: lambda x: np.where(x < 0, np.sign(np.sin(math.pi * x)), 1.0) * np.exp(_gammaln(x)),
    special.ndtr: _ndtr,
    special.ndtri: _ndtri,
}
