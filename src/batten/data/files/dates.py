"""Dates and times as they are written in cells."""

from typing import Any

import pandas as pd

from batten.data.arrow import pa
from batten.data.files.text import all_match, example, matches, pc
from batten.data.zones import refuse_mixed_zones
from batten.errors import BattenError

_YEAR, _MONTH = (
    r"(?P<year>\d{4}|\d\d)",
    r"(?P<month>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?",
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_ISO = rf"^\d{{4}}[-/.]\d\d?[-/.]\d\d?([T ]{_CLOCK}({_ZONE})?)?$"
_SPELLED = [
    rf"(?i)^{date}(?:,? (?P<clock>{_CLOCK}) ?(?P<half>[ap]m)?)?$"
    for date in (
        rf"(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)[-/.]{_YEAR}",
        rf"(?P<day>\d\d?)\.?[- /]?{_MONTH}[- /]?{_YEAR}",
        rf"{_MONTH} (?P<day>\d\d?),? {_YEAR}",
        r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
    )
]
_ADVICE = "Save its dates as year-month-day, such as 2024-01-31."


def dates(cells: Any, name: str) -> Any:
    """Distinct cells as times, or None if they are not."""
    for pattern in (_ISO, *_SPELLED):
        fitting = matches(cells, pattern)
        if all_match(cells, pattern):
            times = pa.array(_iso(cells, name) if pattern is _ISO else _spelled(cells, pattern, name))
            if times.null_count == cells.null_count:
                return times
            fitting = times.is_valid()
        if pc.sum(fitting, min_count=0).as_py() > max(2, 0.6 * (len(cells) - cells.null_count)):
            stray = cells.filter(pc.invert(fitting)).drop_null()[0]
            raise BattenError(
                f"The column `{name}` holds dates, and `{stray}` is not one like the rest. {_ADVICE}"
            )
    return None


def _iso(cells: Any, name: str) -> pd.Series:
    zoned, plain = (example(cells, f"{_CLOCK}{_ZONE}$", matching) for matching in (True, False))
    if zoned and plain:
        refuse_mixed_zones({f"`{zoned}` of the column `{name}`": "instant", f"`{plain}`": "date"})
    text = pc.replace_substring_regex(cells, " ?UTC$", "Z").to_pandas()
    return pd.to_datetime(text, format="ISO8601", utc=bool(zoned), errors="coerce")


def _spelled(cells: Any, pattern: str, name: str) -> pd.Series:
    def ambiguous(rows: pd.Series, why: str) -> BattenError:
        cell = cells[int(rows.argmax())]
        return BattenError(f"In the column `{name}`, `{cell}` is ambiguous: {why}. {_ADVICE}")

    text = pa.Table.from_struct_array(pc.extract_regex(pc.utf8_lower(cells), pattern)).to_pandas()
    year, day, month = (pd.to_numeric(text[part], errors="coerce") for part in ("year", "day", "month"))
    if month.isna().all():
        month = pd.to_datetime(text.month, format="%b").dt.month
    if "mark" in text:
        if (text.mark == "-").any() and year.max() < 100:
            raise ambiguous(year < 100, "either end may be the year")
        # Dates with dots have the day first wherever they are used.
        if not (text.mark == ".").any() and day.max() <= 12:
            if month.max() <= 12 and not day.equals(month):
                raise ambiguous(day.notna() & (day != month), "the day or the month may come first")
            day, month = month, day
    # Excel and POSIX agree on the century of the other years.
    if year.between(30, 68).any():
        raise ambiguous(year.between(30, 68), "its year may be in this century or the last")
    year = year + 1900 * (year < 100) + 100 * (year < 30)
    clock = pd.to_timedelta(text.clock.replace({"^$": "0:00:00", r"^(\d+:\d+)$": r"\1:00"}, regex=True))
    noon = pd.Timedelta(hours=12)
    clock = clock.where(text.half == "", clock % noon + noon * (text.half == "pm").astype(int))
    return pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce") + clock
