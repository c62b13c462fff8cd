"""A frozen expression's value on one chunk of rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from batten.data.columns import Column, Columns, Factor
from batten.errors import BattenError, unknown
from batten.formula.elementwise import ARITHMETIC, LOGICAL, UNARY
from batten.formula.expr import Call, Constant, Expr, Learned, Name
from batten.formula.functions import FUNCTIONS, HELD, Elementwise, as_options, bind, parameters
from batten.formula.lags import LAG, LAG_STEPS, lag_suffixes, lagged
from batten.formula.values import numbers, to_column


def evaluate(expr: Expr, columns: Columns) -> Column | float:
    """One value for each row, or a float if the expression reads no column.

    Missing values stay missing. Others may become infinite or NaN, without a warning.
    """
    if isinstance(expr, Name):
        return _column(expr, columns)
    if isinstance(expr, Constant):
        if not isinstance(expr.value, int | float):
            raise BattenError(
                f"`{expr.label}` is neither a number nor a column. Write a name without quotes."
            )
        return float(expr.value)
    with np.errstate(all="ignore"):
        return compute(expr, columns)


def column_suffixes(expr: Expr) -> tuple[str, ...] | None:
    """What R appends to the label for each column, if the frozen expression gives a matrix."""
    found: tuple[str, ...] = ()
    if isinstance(expr, Name):
        return None if expr.width == 1 else tuple(map(str, range(1, expr.width + 1)))
    if isinstance(expr, Learned):
        found = expr.rule.suffixes
    elif isinstance(expr, Call) and expr.function in (LAG, LAG_STEPS):
        found = lag_suffixes(expr)
    elif isinstance(expr, Call) and expr.function == "cbind":
        for keyword, each in expr.arguments:
            own = each.name if isinstance(each, Name) else str(len(found) + 1)
            found += column_suffixes(each) or (keyword or own,)
    elif isinstance(expr, Call):
        found = next(filter(None, (column_suffixes(each) for _, each in expr.arguments)), ())
    return found if len(found) > 1 else None


@contextmanager
def blaming(expr: Expr) -> Iterator[None]:
    """Name `expr` in the errors of the functions behind it, which know only of columns."""
    try:
        yield
    except BattenError as error:
        label = expr.label if len(expr.label) <= 120 else expr.label[:117] + "..."
        raise BattenError(f"In `{label}`: {error}") from None


def _column(name: Name, columns: Columns) -> Column:
    try:
        column = columns[name.name]
    except KeyError:
        raise unknown("column", name.name, filter(None, columns)) from None
    if name.width == 1 or isinstance(column, Factor) or column.shape[1:] == (name.width,):
        return column
    if column.ndim > 1:
        raise BattenError(
            f"`{name.name}` has {column.shape[1]} numbers in a row, and the model takes {name.width}."
        )
    return np.full((len(column), name.width), np.nan) if np.isnan(column).all() else column


def compute(expr: Expr, columns: Columns) -> Column:
    """As `evaluate`, but a constant is a short column. The caller silences NumPy."""
    if isinstance(expr, Name):
        return _column(expr, columns)
    if isinstance(expr, Constant):
        with blaming(expr):
            return to_column(expr.value)
    if isinstance(expr, Learned):
        inputs = [compute(each, columns) for each in expr.args]
        with blaming(expr):
            return expr.rule.apply(_aligned(expr.args, inputs, matrices=False))
    if expr.operators:
        return _operate(expr, [compute(each, columns) for each in expr.args])
    if expr.function in (LAG, LAG_STEPS):
        return lagged(expr, columns, compute)
    function = FUNCTIONS.get(expr.function)
    if not isinstance(function, Elementwise):
        raise BattenError(f"`{expr.label}` depends on all the rows. Compute it as a column of the data.")
    with blaming(expr):
        arguments, named = bind(expr)
    inputs = [compute(each, columns) for each in arguments]
    with blaming(expr):
        options = {"options": as_options(named)} if parameters(expr.function)[1] else {}
        side_by_side = expr.function in ("cbind", HELD)
        inputs = _aligned(arguments, inputs, function.matrices, side_by_side)
        return function.apply(*inputs, **options)


def _operate(call: Call, operands: list[Column]) -> Column:
    with blaming(call):
        result, *rest = _aligned(call.args, operands, matrices=call.function not in (*LOGICAL, "!"))
        if not rest:
            return UNARY[call.function](result)
        for operator, operand in zip(call.operators, rest, strict=True):
            result = (ARITHMETIC.get(operator) or LOGICAL[operator])(result, operand)
        return result


def _aligned(
    exprs: Sequence[Expr], columns: list[Column], matrices: bool, side_by_side: bool = False
) -> list[Column]:
    """The columns in shapes that broadcast. Where R would recycle a vector along the rows, this refuses."""
    pairs = list(zip(exprs, columns, strict=True))
    vectors = [(expr, len(each)) for expr, each in pairs if isinstance(expr, Constant) and len(each) != 1]
    if vectors and not all(isinstance(expr, Constant) for expr in exprs):
        raise BattenError(
            f"`{vectors[0][0].label}` must be a single value. To test for any of several, use `%in%`."
        )
    if len({length for _, length in vectors}) > 1:
        raise BattenError("the vectors differ in length.")
    widths = {each.shape[1] for each in columns if not isinstance(each, Factor) and each.ndim == 2}
    if widths and not matrices:
        raise BattenError("each argument must be a single column, and one here is a matrix.")
    if not widths or side_by_side:
        return columns
    if len(widths) > 1:
        raise BattenError("the matrices differ in width.")
    return [each if each.ndim == 2 else each[:, None] for each in map(numbers, columns)]
