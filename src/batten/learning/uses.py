"""What a formula does with each column, which tells a file of text whether `01` is a code or a number."""

from collections.abc import Iterable, Iterator

from batten.data import Table
from batten.formula import Call, Constant, Expr, Formula, Name, column_names
from batten.formula.lags import lags_in
from batten.learning.history import Clock
from batten.smooths import parse_smooth

_FACTORS = ("factor", "ordered", "as.factor", "as.ordered", "C", "addNA", "relevel", "interaction")


def for_formula(table: Table, formula: Formula, numbers: Iterable[Expr | None], gam: bool) -> Table:
    """The table as the formula and the expressions `numbers` need it. One use as a number decides."""
    if not table.reads_text:
        return table
    exprs = [formula.response, *formula.offsets, *numbers]
    found = [pair for expr in exprs if expr is not None for pair in _uses(expr, "number")]
    for term in formula.terms:
        found += [pair for each in term.plain_variables for pair in _uses(each, "")]
        if term.smooth is None:
            continue
        if gam:
            found += _smooth_uses(term.smooth, table)
        else:
            found += [(name, "number") for name in column_names(term.smooth)]
    lags = lags_in([*exprs, *(each for term in formula.terms for each in term.variables)])
    found += [(name, "number") for each in lags for name in column_names(Clock.of(each).time)]
    return table.expecting(dict(sorted(found, key=lambda pair: ("", "category", "number").index(pair[1]))))


def _uses(expr: Expr, use: str) -> Iterator[tuple[str, str]]:
    if isinstance(expr, Name):
        yield expr.name, use
    elif isinstance(expr, Call):
        constants = {
            key or "levels": _first(each) for key, each in expr.arguments if isinstance(each, Constant)
        }
        if expr.function in _FACTORS:
            numbered = expr.function != "relevel" and float in map(
                type, map(constants.get, ("levels", "exclude"))
            )
            use = "number" if numbered else "category"
        elif expr.function in ("==", "!=", "%in%") and isinstance(constants.get("levels"), str):
            use = "category"
        elif expr.function not in ("(", "I", "lag"):
            use = "" if expr.function == "is.na" else "number"
        for _, each in expr.arguments:
            yield from _uses(each, use)


def _first(constant: Constant) -> object:
    return constant.value[0] if isinstance(constant.value, tuple) and constant.value else constant.value


def _smooth_uses(call: Call, table: Table) -> Iterator[tuple[str, str]]:
    spec = parse_smooth(call)
    groups = {label for each in spec.margins if each.kind.of_levels for label in each.variables}
    if not groups and not spec.is_numeric:
        # Curves by group: if no variable is a factor in any case, the last column of codes is the group.
        columns = [each for each in spec.variables if isinstance(each, Name) and each.name in table.names]
        as_numbers, as_codes = (
            table.expecting({each.name: use for each in columns}) for use in ("number", "")
        )
        factors = any(isinstance(each, Call) and each.function in _FACTORS for each in spec.variables)
        if not factors and not any(as_numbers.kind(each.name) in ("text", "category") for each in columns):
            groups.update([each.label for each in columns if as_codes.kind(each.name) == "text"][-1:])
    for each in spec.variables:
        yield from _uses(each, "" if each.label in groups else "number")
    if spec.by is not None:
        yield from _uses(spec.by, "")
