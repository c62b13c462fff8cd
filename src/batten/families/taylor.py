"""Truncated Taylor arithmetic: a function written with NumPy gives its own derivatives, to third order.

Each row has a polynomial in the changes of a few variables. Arithmetic on polynomials drops every term above
the order asked for (Griewank and Walther 2008, chapter 13). Only the terms that a quantity can have are kept.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from batten.arrays import Array, Index
from batten.errors import BattenError
from batten.families.elementary import SERIES, Series, power_series
from batten.jit import kernel

Term: TypeAlias = tuple[int, ...]
"""A monomial, as its variables in rising order: (0, 0, 2) is the square of the first times the third."""
Terms: TypeAlias = tuple[Term, ...]
Number: TypeAlias = Any
"""A `Taylor`, an array or a float."""


class Taylor:
    """A value in each row, with the coefficients of its Taylor polynomial. It is never changed."""

    __slots__ = ("coef", "logarithm", "order", "terms", "value")

    def __init__(
        self, value: Array, terms: Terms, coef: Array, order: int, logarithm: "Taylor | None" = None
    ) -> None:
        self.value, self.terms, self.coef, self.order = value, terms, coef, order
        self.logarithm = logarithm
        """Kept by `exp`, so that logarithms and powers of its result lose no digits and take less time."""

    @staticmethod
    def variable(value: Array, index: int, order: int) -> "Taylor":
        """The variable with this number, at these values."""
        return Taylor(value, ((index,),), np.ones((1, len(value))), order)

    def derivative(self, *variables: int) -> Array:
        """The partial derivative by these variables, given in rising order."""
        if variables not in self.terms:
            return np.zeros(len(self.value))
        return self.coef[self.terms.index(variables)] * _factorials(variables)

    def third_derivatives_dot(self, middle: Array, count: int) -> Array:
        """Σₖₗ middleₖₗ·∂³f/∂k∂l∂m for each of `count` variables m, given a row of `middle` for each k ≤ l."""
        out = np.zeros((count, len(self.value)))
        _add_products(*_contraction(self.terms, count), self.coef, np.ascontiguousarray(middle), out)
        return out

    def compose(self, series: Series, logarithm: "Taylor | None" = None) -> "Taylor":
        """f(self), from f and its derivatives at `value`, by Faà di Bruno's formula."""
        terms, table, factors = _composition(self.terms, self.order)
        out = np.zeros((len(terms), len(self.value)))
        _add_powers(table, factors, np.array(series[1 : self.order + 1]), self.coef, out)
        return Taylor(series[0], terms, out, self.order, logarithm)

    def sums(self, starts: Index) -> "Taylor":
        """The sum of each run of rows. The runs begin at `starts`."""
        coef = np.ascontiguousarray(np.add.reduceat(self.coef, starts, axis=1))
        return Taylor(np.add.reduceat(self.value, starts), self.terms, coef, self.order)

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, rows: Any) -> "Taylor":
        logarithm = None if self.logarithm is None else self.logarithm[rows]
        coef = np.ascontiguousarray(self.coef[:, rows])
        return Taylor(self.value[rows], self.terms, coef, self.order, logarithm)

    def __add__(self, other: Number) -> "Taylor":
        if isinstance(other, Taylor):
            return self._plus(other, 1.0, self.value + other.value)
        return Taylor(self.value + other, self.terms, self.coef, self.order)

    def __sub__(self, other: Number) -> "Taylor":
        if isinstance(other, Taylor):
            return self._plus(other, -1.0, self.value - other.value)
        return Taylor(self.value - other, self.terms, self.coef, self.order)

    def __rsub__(self, other: Number) -> "Taylor":
        return Taylor(other - self.value, self.terms, -self.coef, self.order)

    def __neg__(self) -> "Taylor":
        return 0.0 - self

    def __mul__(self, other: Number) -> "Taylor":
        if not isinstance(other, Taylor):
            return Taylor(self.value * other, self.terms, self.coef * other, self.order)
        terms, left, right, cross = _product(self.terms, other.terms, self.order)
        out = np.zeros((len(terms), len(self.value)))
        _add_products(*left, self.coef, _as_row(other.value), out)
        _add_products(*right, other.coef, _as_row(self.value), out)
        _add_products(*cross, self.coef, other.coef, out)
        return Taylor(self.value * other.value, terms, out, self.order)

    def __truediv__(self, other: Number) -> "Taylor":
        return self * (other**-1.0 if isinstance(other, Taylor) else 1 / other)

    def __rtruediv__(self, other: Number) -> "Taylor":
        return self**-1.0 * other

    def __pow__(self, power: Number) -> "Taylor":
        if isinstance(power, Taylor) or self.logarithm is not None:
            return _exp(_log(self) * power)
        return self.compose(power_series(self.value, power, self.order))

    def __rpow__(self, base: Number) -> "Taylor":
        return _exp(self * np.log(base))

    def __abs__(self) -> "Taylor":
        return self * np.where(self.value < 0, -1.0, 1.0)

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: Number) -> Any:
        return self.value < value_of(other)

    def __le__(self, other: Number) -> Any:
        return self.value <= value_of(other)

    def __gt__(self, other: Number) -> Any:
        return self.value > value_of(other)

    def __ge__(self, other: Number) -> Any:
        return self.value >= value_of(other)

    def __array__(self, *arguments: Any, **options: Any) -> Array:
        raise _unknown("A function that turns a parameter into a plain array")

    def __float__(self) -> float:
        raise _unknown("A function of one number, such as those of `math`,")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Number, **options: Any) -> Any:
        if method == "__call__" and not options:
            if ufunc in _RULES:
                return _RULES[ufunc](*inputs)
            if ufunc in SERIES:
                return apply(SERIES[ufunc], self)
            if ufunc in _OF_VALUES:
                return ufunc(*map(value_of, inputs))
        raise _unknown(f"`{ufunc.__name__}`")

    def __array_function__(self, function: Callable, types: Any, arguments: tuple, options: dict) -> Any:
        if function not in _RULES:
            raise _unknown(f"`{function.__name__}`")
        return _RULES[function](*arguments, **options)

    def _plus(self, other: "Taylor", sign: float, value: Array) -> "Taylor":
        if self.terms == other.terms:
            return Taylor(
                value, self.terms, self.coef + other.coef if sign > 0 else self.coef - other.coef, self.order
            )
        terms, places = _union(self.terms, other.terms)
        out = np.zeros((len(terms), len(value)))
        out[: len(self.terms)] = self.coef
        _add_rows(places, sign, other.coef, out)
        return Taylor(value, terms, out, self.order)


def value_of(x: Number) -> Array:
    """The values alone."""
    return x.value if isinstance(x, Taylor) else x


def apply(series: Callable[[Array, int], Series], x: Number) -> Number:
    """f(x), where `series(x, order)` gives f and at least that many of its derivatives."""
    return (
        x.compose(series(x.value, x.order)) if isinstance(x, Taylor) else series(np.asarray(x, float), 0)[0]
    )


def derivatives(function: Callable[..., Number], values: Sequence[Array] | Array, order: int) -> Taylor:
    """The function's Taylor polynomial in each row, with one variable for each of its arguments."""
    found = function(*(Taylor.variable(each, k, order) for k, each in enumerate(values)))
    return _lifted(found, len(values[0]), order)


def _lifted(x: Number, rows: int, order: int) -> Taylor:
    return x if isinstance(x, Taylor) else Taylor(np.zeros(rows) + x, (), np.zeros((0, rows)), order)


def _exp(x: Taylor) -> Taylor:
    return x.compose((np.exp(x.value),) * 4, logarithm=x)


def _log(x: Taylor) -> Taylor:
    return apply(SERIES[np.log], x) if x.logarithm is None else x.logarithm


def _where(condition: Any, chosen: Number, other: Number) -> Taylor:
    """What is not chosen has no effect, even where it is NaN."""
    known = chosen if isinstance(chosen, Taylor) else other
    a, b = (_lifted(each, len(known), known.order) for each in (chosen, other))
    terms, places = _union(a.terms, b.terms)
    out = np.zeros((len(terms), len(known)))
    out[: len(a.terms)] = np.where(condition, a.coef, 0.0)
    _add_rows(places, 1.0, np.where(condition, 0.0, b.coef), out)
    return Taylor(np.where(condition, a.value, b.value), terms, out, known.order)


def _logaddexp(a: Number, b: Number) -> Taylor:
    first = value_of(a) > value_of(b)
    larger, smaller = _where(first, a, b), _where(first, b, a)
    return larger - apply(SERIES[special.log_expit], larger - smaller)


def _times_log(logarithm: np.ufunc) -> Callable[[Number, Number], Taylor]:
    """x·log(…), which is zero where x is zero."""
    return lambda x, y: _where(value_of(x) == 0, 0.0, x * logarithm(y))


def _operator(name: str) -> Callable[[Number, Number], Taylor]:
    direct, reflected = getattr(Taylor, f"__{name}__"), getattr(Taylor, f"__r{name}__")
    return lambda a, b: direct(a, b) if isinstance(a, Taylor) else reflected(b, a)


_RULES: dict[Any, Callable[..., Any]] = {
    np.add: _operator("add"),
    np.subtract: _operator("sub"),
    np.multiply: _operator("mul"),
    np.divide: _operator("truediv"),
    np.power: _operator("pow"),
    np.negative: Taylor.__neg__,
    np.absolute: Taylor.__abs__,
    np.square: lambda x: x**2,
    np.sqrt: lambda x: x**0.5,
    np.reciprocal: lambda x: x**-1.0,
    np.hypot: lambda a, b: (a * a + b * b) ** 0.5,
    np.exp: _exp,
    np.log: _log,
    np.log2: lambda x: _log(x) / math.log(2),
    np.log10: lambda x: _log(x) / math.log(10),
    np.logaddexp: _logaddexp,
    np.where: _where,
    np.maximum: lambda a, b: _where(value_of(a) >= value_of(b), a, b),
    np.minimum: lambda a, b: _where(value_of(a) <= value_of(b), a, b),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.ones_like: lambda x: np.ones(len(x)),
    np.zeros_like: lambda x: np.zeros(len(x)),
    special.xlogy: _times_log(np.log),
    special.xlog1py: _times_log(np.log1p),
    special.logit: lambda p: np.log(p) - np.log1p(-p),
    special.gamma: lambda x: _exp(special.gammaln(x)),
    special.betaln: lambda a, b: special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b),
    special.erf: lambda x: 2 * special.ndtr(x * math.sqrt(2)) - 1,
    special.erfc: lambda x: 2 * special.ndtr(x * -math.sqrt(2)),
}
_OF_VALUES = {np.less, np.less_equal, np.greater, np.greater_equal, np.sign, np.isfinite, np.isnan}


def _unknown(what: str) -> BattenError:
    names = sorted({each.__name__ for each in (*_RULES, *SERIES)})
    return BattenError(
        f"{what} cannot be differentiated by a family's parameters. Write the log density with arithmetic "
        f"and these functions of NumPy and scipy.special: {', '.join(names)}."
    )


# The tables below say which rows of coefficients meet. Each depends only on the terms, and is made once.

Table: TypeAlias = tuple[Index, Array]
"""For each product: the row that it is added to and the rows of its factors; and its multiplier."""


@lru_cache(maxsize=1024)
def _factorials(term: tuple) -> int:
    return math.prod(math.factorial(term.count(each)) for each in set(term))


def _table(entries: Sequence[tuple[int, ...]], width: int, factors: Sequence[float] | None = None) -> Table:
    rows = np.array(entries, np.uint32).reshape(-1, width)
    return rows, np.ones(len(rows)) if factors is None else np.array(factors, float)


@lru_cache(maxsize=1024)
def _union(a: Terms, b: Terms) -> tuple[Terms, Index]:
    """The terms of a, then the others of b; and where each of b's lies."""
    terms = tuple(dict.fromkeys(a + b))
    return terms, np.array([terms.index(each) for each in b], np.uint32)


@lru_cache(maxsize=1024)
def _product(a: Terms, b: Terms, order: int) -> tuple[Terms, Table, Table, Table]:
    """A product's terms, and its parts: a's terms times b's value, the reverse, and terms times terms."""
    met = [
        (tuple(sorted(s + t)), i, j) for i, s in enumerate(a) for j, t in enumerate(b) if len(s + t) <= order
    ]
    terms = tuple(sorted({*a, *b, *(each[0] for each in met)}))
    left, right = (_table([(terms.index(t), i, 0) for i, t in enumerate(own)], 3) for own in (a, b))
    return terms, left, right, _table([(terms.index(term), i, j) for term, i, j in met], 3)


@lru_cache(maxsize=1024)
def _composition(inner: Terms, order: int) -> tuple[Terms, Index, Array]:
    """The terms of Σⱼ f⁽ʲ⁾·dʲ/j!, where d has the terms `inner`. An entry has j, then j rows of d."""
    met = [
        (term, rows)
        for power in range(1, order + 1)
        for rows in combinations_with_replacement(range(len(inner)), power)
        if len(term := tuple(sorted(k for row in rows for k in inner[row]))) <= order
    ]
    terms = tuple(sorted({term for term, _ in met}))
    entries = [(terms.index(term), len(rows), *rows, 0, 0)[:5] for term, rows in met]
    return terms, *_table(entries, 5, [1 / _factorials(rows) for _, rows in met])


@lru_cache(maxsize=1024)
def _contraction(terms: Terms, count: int) -> Table:
    entries, factors = [], []
    for pair, (k, j) in enumerate(combinations_with_replacement(range(count), 2)):
        for m in range(count):
            if (term := tuple(sorted((k, j, m)))) in terms:
                entries.append((m, terms.index(term), pair))
                factors.append(_factorials(term) * (1 if k == j else 2))
    return _table(entries, 3, factors)


def _as_row(value: Array) -> Array:
    return np.require(value, requirements=("C", "W"))[None]


@kernel
def _add_rows(places: Index, factor: float, rows: Array, out: Array) -> None:
    for j in range(len(places)):
        to = places[j]
        for i in range(out.shape[1]):
            out[to, i] += factor * rows[j, i]


@kernel
def _add_products(table: Index, factors: Array, a: Array, b: Array, out: Array) -> None:
    for entry in range(len(table)):
        to, j, k, factor = table[entry, 0], table[entry, 1], table[entry, 2], factors[entry]
        for i in range(out.shape[1]):
            out[to, i] += factor * a[j, i] * b[k, i]


@kernel
def _add_powers(table: Index, factors: Array, slopes: Array, d: Array, out: Array) -> None:
    for entry in range(len(table)):
        to, power, factor = table[entry, 0], table[entry, 1], factors[entry]
        j, k, m = table[entry, 2], table[entry, 3], table[entry, 4]
        if power == 1:
            for i in range(out.shape[1]):
                out[to, i] += slopes[0, i] * d[j, i]
        elif power == 2:
            for i in range(out.shape[1]):
                out[to, i] += factor * slopes[1, i] * d[j, i] * d[k, i]
        else:
            for i in range(out.shape[1]):
                out[to, i] += factor * slopes[2, i] * d[j, i] * d[k, i] * d[m, i]
