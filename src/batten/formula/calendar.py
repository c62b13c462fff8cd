"""Parts of a date, numbered as in R's lubridate: January, Sunday and New Year's Day are each 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.columns import Column, Factor
from batten.errors import BattenError
from batten.formula.arguments import Options
from batten.formula.elementwise import as_date
from batten.formula.expr import Expr, walk

MOST_DAYS = 3e6
"""About 8000 years either side of 1970."""


def _within(times: Any, unit: str, whole: str) -> Any:
    return (times.astype(f"datetime64[{unit}]") - times.astype(f"datetime64[{whole}]")).astype(np.int64)


PARTS: dict[str, Callable[[Any], Any]] = {
    "year": lambda times: times.astype("datetime64[Y]").astype(np.int64) + 1970,
    "month": lambda times: _within(times, "M", "Y") + 1,
    "yday": lambda times: _within(times, "D", "Y") + 1,
    # The first of January 1970 was a Thursday.
    "wday": lambda times: (times.astype("datetime64[D]").astype(np.int64) + 4) % 7 + 1,
    "hour": lambda times: _within(times, "h", "D"),
}
CYCLES = {"month": 365.25, "yday": 365.25, "wday": 7.0, "hour": 1.0}
"""The days after which each part repeats."""


def is_cycle(expr: Expr) -> bool:
    """Whether the expression has a part of a date that repeats."""
    return any(getattr(node, "function", None) in CYCLES for node in walk(expr))


def calendar_part(name: str) -> Callable[..., Array]:
    """The function of that name. With the option `tz`, its times are in UTC, and are read in that zone."""

    def apply(column: Column, options: Options) -> Array:
        days = as_date(column) if isinstance(column, Factor) else column
        absent = np.isnan(days)
        if (np.abs(days) > MOST_DAYS).any():
            raise BattenError("a date is more than 8000 years away. Dates are counted in days since 1970.")
        # Rounding to milliseconds puts a time that is on the hour exactly there.
        times = np.rint(np.where(absent, 0.0, days) * 86_400e3).astype(np.int64).astype("datetime64[ms]")
        if (zone := options.get("tz")) is not None and not isinstance(column, Factor):
            try:
                times = pd.DatetimeIndex(times, tz="UTC").tz_convert(str(zone)).tz_localize(None).to_numpy()
            except (KeyError, ValueError, TypeError, OSError):
                raise options.wrong("tz", 'a time zone, such as "Europe/London" or "UTC"') from None
        return np.where(absent, np.nan, PARTS[name](times))

    return apply
