"""`AR1`, as the user gives it and as a request holds it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from batten.data import TIMES, Table
from batten.errors import BattenError
from batten.families import Family
from batten.families.distribution import Distribution
from batten.formula import Call, Environment, Expr, Name, parse_expression
from batten.learning.calendars import zoned


@dataclass(frozen=True)
class AR1:
    """Residuals whose correlation is `rho ** gap`, where the gap is the time between two rows of a series.

    Args:
        time: The name of a column of numbers or dates, or an expression over columns. Numbers count in their
            own unit. Dates count in their own steps, such as hours or months, or in days if they have none.
        group: A column or an expression that tells the series apart. Different series are independent.
        rho: Between −1 and 1. By default it is estimated along with the smoothness.
    """

    time: str
    group: str | None = None
    rho: float | None = None

    def __post_init__(self) -> None:
        require_names(self.time, self.group)
        rho = self.rho
        if rho is not None and (
            isinstance(rho, bool) or not isinstance(rho, Real) or not -1 < float(rho) < 1
        ):
            raise BattenError(f"rho is {rho!r}. It must be a number above -1 and below 1, such as 0.6.")


class Correlation(NamedTuple):
    order: tuple[Expr, ...]
    """The time, and then any group."""
    rho: float | None = None


def require_names(time: Any, group: Any) -> None:
    for name, given in (("time", time), ("group", "" if group is None else group)):
        if not isinstance(given, str):
            raise BattenError(
                f"`{name}` must be the name of a column, or an expression over columns, and is of type "
                f"{type(given).__name__}. To use a frame's index, make it a column with `reset_index`."
            )


def parse_order(
    time: str, group: str | None, table: Table, env: Environment | None = None
) -> tuple[Expr, ...]:
    require_names(time, group)
    texts = [time] if group is None else [time, group]
    return tuple(
        Name(text) if text in table.names else zoned(parse_expression(text, table.names, env), table)
        for text in texts
    )


def parse_correlation(given: Any, table: Table, env: Environment) -> Correlation | None:
    if given is None:
        return None
    if not isinstance(given, AR1):
        raise BattenError(
            f'`correlation=` must be as in `batten.AR1("day", group="site")`, and is {given!r}.'
        )
    return Correlation(
        parse_order(given.time, given.group, table, env), None if given.rho is None else float(given.rho)
    )


def allows_correlation(family: Family) -> bool:
    """Whether the family has a working linear model for its mean."""
    return not (isinstance(family, Distribution) or family.calibrated or family.censored)


def refuse_correlation(
    correlation: Correlation, family: Family, method: str, frequencies: Expr | None
) -> None:
    """Refuse what has no meaning beside AR(1) residuals."""
    if not allows_correlation(family):
        raise BattenError(
            f"AR(1) residuals are for a model of the mean alone, with one formula, and this {family.name} "
            "model is not one. Leave out `correlation=`, or choose another family."
        )
    if frequencies is not None:
        raise BattenError(
            "A series has one row at each time, so `frequencies=` cannot go with `correlation=`. For a row "
            "that is the mean of several, use `weights=`."
        )
    if method == "LOOCV":
        raise BattenError('LOOCV is for independent rows. With `correlation=`, use method="REML".')
    if method == "GCV" and correlation.rho is None:
        raise BattenError('GCV cannot estimate rho. Use method="REML", or give `AR1` a rho.')


def holds_dates(time: Expr, kinds: dict[str, str]) -> bool:
    if isinstance(time, Name):
        return kinds.get(time.name) in TIMES
    return isinstance(time, Call) and time.function == "as.Date"
