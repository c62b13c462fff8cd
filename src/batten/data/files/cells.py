"""What a column of text cells means: numbers, logicals, dates or labels.

Nothing is guessed. A spelling that could mean two things, and that the rest of the file does not
settle, is an error.
"""

from collections.abc import Iterable
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Index
from batten.data.arrow import dictionary_parts, from_arrow, pa
from batten.data.columns import labelled
from batten.data.convert import Converted
from batten.errors import BattenError, import_extra

pc: Any = import_extra("pyarrow.compute", "files")

MISSING = ("", "NA", "#N/A")

# These may be labels in a column of text, but not in any other.
_NO_VALUE = r"(?i)^(n/?a|nan|nat|null|none|\.|-|#[a-z/0]+[!?])$"


def _number_pattern(point: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)"
    return rf"^[-+]?(({whole}([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))$"


# A number by its decimal mark. The other mark may group thousands.
_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}

_ISO_DATE = r"^\d{4}[-/.]\d\d?[-/.]\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?$"
_TIME = r"(?:,? (?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[AaPp][Mm])?)?$"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>(?i:{'|'.join(_MONTHS)}))[A-Za-z]*\.?"
_SPELLED_DATES = (
    rf"^(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)[-/.]{_YEAR}{_TIME}",
    rf"^(?P<day>\d\d?)\.?[- /]?{_MONTH}[- /]?{_YEAR}{_TIME}",
    rf"^{_MONTH} (?P<day>\d\d?),? {_YEAR}{_TIME}",
    rf"^(?P<year>\d{{4}})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?){_TIME}",
)
_ISO_ADVICE = "Save its dates as year-month-day, such as 2024-01-31."

_WITH_UNIT = r"^[-+]?(\p{Sc} ?-?\d[\d.,]*|\d[\d.,]*( ?[%\p{Sc}]| [^\d\s]+)|\d+[.,]\d+[^\d\s]+)$"

_GLANCE = 1000
_FEW_LEVELS = 20


class Decimals(Enum):
    """The file's decimal mark, for a column whose own cells allow either, as 1,234 and 1.234 do.

    Each is the mark to use, and the pattern of a cell that it leaves ambiguous.
    """

    POINT = ".", "^$"
    COMMA = ",", "^$"
    LIKELY_POINT = ".", ","
    UNKNOWN = "", "[.,]"

    def __init__(self, mark: str, doubtful: str) -> None:
        self.mark, self.doubtful = mark, doubtful


def _matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, pattern)


def _all(mask: Any) -> bool:
    return pc.all(mask, min_count=0).as_py()


def _first(cells: Any, mask: Any) -> str:
    return cells.filter(mask)[0].as_py()


def _blank(cells: Any, mask: Any) -> Any:
    return pc.if_else(mask, None, cells) if pc.any(mask).as_py() else cells


def without_missing(cells: Any) -> Any:
    return _blank(cells, pc.is_in(cells, pa.array(MISSING)))


def _marks(cells: Any) -> list[str]:
    """The decimal marks with which every cell is a number."""
    return [point for point, pattern in _NUMBER.items() if _all(_matches(cells, pattern))]


def decimal_mark(columns: Iterable[Any]) -> str | None:
    """The decimal mark that the first rows of a file show, if they show just one."""
    glances = (without_missing(each[:_GLANCE]) for each in columns)
    shown = {marks[0] for cells in glances if len(marks := _marks(pc.utf8_trim_whitespace(cells))) == 1}
    return shown.pop() if len(shown) == 1 else None


def interpret(cells: Any, name: str, decimals: Decimals) -> Converted:
    """An Arrow array of text as numbers, logicals, dates or labels."""
    plain = _plain_numbers(cells, decimals)
    if plain is not None:
        return from_arrow(plain, name)
    # The slower rules see each distinct cell once.
    codes, labels = _distinct(cells)
    values = _normalised(_blank(labels, _matches(labels, _NO_VALUE)), "NFKC")
    if values.null_count < len(values) or labels.null_count == len(labels):
        for read in (partial(_numbers, name=name, decimals=decimals), _logicals, partial(_dates, name=name)):
            if (found := read(values)) is not None:
                stored, kind = from_arrow(found, name)
                return stored[codes], kind
        _refuse_units(values, name)
    return labelled(codes, labels.to_pylist(), sort=True), "text"


def as_labels(cells: Any) -> Converted:
    """An Arrow array of text as labels, whatever they look like."""
    codes, labels = _distinct(cells)
    return labelled(codes, labels.to_pylist(), sort=True), "text"


def _distinct(cells: Any) -> tuple[Index, Any]:
    """Codes into the distinct cells: trimmed, with plain spaces, in one Unicode form, and null if missing."""
    codes, labels = dictionary_parts(cells.dictionary_encode())
    labels = pc.utf8_trim_whitespace(pc.replace_substring(labels, "\xa0", " "))
    return codes, without_missing(_normalised(labels, "NFC"))


def _normalised(cells: Any, form: str) -> Any:
    if _all(pc.string_is_ascii(cells)):
        return cells
    return pa.array(cells.to_pandas().str.normalize(form), pa.string(), from_pandas=True)


def _plain_numbers(cells: Any, decimals: Decimals) -> Any:
    """The usual case, by one cast: the first cells settle the decimal mark, and nothing is grouped."""
    marks = _marks(without_missing(cells[:_GLANCE]))
    mark = decimals.mark if len(marks) == 2 else "".join(marks)
    if not mark or (mark == "," and pc.any(pc.match_substring(cells, ".")).as_py()):
        return None
    cells = without_missing(cells)
    try:
        return (cells if mark == "." else pc.replace_substring(cells, ",", ".")).cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _numbers(cells: Any, name: str, decimals: Decimals) -> Any:
    cells = pc.replace_substring(cells, "−", "-")
    cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^([\d.,]+)-$", r"-\1\2")
    spaced = _matches(cells, r"^[-+]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d+)?$")
    cells = pc.if_else(spaced, pc.replace_substring_regex(cells, "[ '’]", ""), cells)
    if not _all(pc.or_(*(_matches(cells, pattern) for pattern in _NUMBER.values()))):
        return None
    marks = _marks(cells)
    if not marks:
        first, second = (_first(cells, pc.invert(_matches(cells, pattern))) for pattern in _NUMBER.values())
        raise BattenError(
            f"The column `{name}` has both `{first}` and `{second}`. Save it with one decimal mark."
        )
    if len(marks) == 2:
        doubtful = _matches(cells, decimals.doubtful)
        if pc.any(doubtful).as_py():
            value = _first(cells, doubtful)
            raise BattenError(
                f"In the column `{name}`, `{value}` is ambiguous: the mark may be decimal or group "
                "thousands. Save the file with commas between fields, decimal points and no grouping."
            )
        marks = [decimals.mark or "."]
    ungrouped = pc.replace_substring(cells, "," if marks == ["."] else ".", "")
    return pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())


def _refuse_units(cells: Any, name: str) -> None:
    """Many numbers that each carry the same unit would otherwise become as many levels."""
    cells = cells.drop_null()[:_GLANCE]
    if len(cells) > _FEW_LEVELS and _all(_matches(cells, _WITH_UNIT)):
        units = pc.replace_substring_regex(cells, r"[-+\d., ]", "").unique()
        if len(units) == 1:
            raise BattenError(
                f"The column `{name}` has numbers with a unit, such as `{cells[0]}`. Delete the "
                f"`{units[0]}` from its cells."
            )


def _logicals(cells: Any) -> Any:
    # A lone F is more often a sex than a falsehood.
    letters = len(cells) < 9 and set(cells.drop_null().to_pylist()) == {"T", "F"}
    return _matches(cells, "^[Tt]") if letters or _all(_matches(cells, "(?i)^(true|false)$")) else None


def _dates(cells: Any, name: str) -> Any:
    known = len(cells) - cells.null_count
    for pattern in (_ISO_DATE, *_SPELLED_DATES):
        fitting = _matches(cells, pattern)
        if _all(fitting):
            if pattern is _ISO_DATE:
                text = pc.replace_substring_regex(cells, " ?UTC$", "Z").to_pandas()
                times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.tz_convert(None)
            else:
                times = _spelled_dates(cells, pattern, name)
            dates = pa.array(times)
            fitting = pc.or_(dates.is_valid(), cells.is_null())
            if _all(fitting):
                return dates
        if pc.sum(pc.and_(fitting, cells.is_valid()), min_count=0).as_py() > max(2, 0.6 * known):
            stray = _first(cells, pc.invert(fitting))
            raise BattenError(
                f"The column `{name}` holds dates, and `{stray}` is not one like the rest. {_ISO_ADVICE}"
            )
    return None


def _spelled_dates(cells: Any, pattern: str, name: str) -> pd.Series:
    found = pc.extract_regex(cells, pattern)
    text = {field.name: pc.utf8_lower(each) for field, each in zip(found.type, found.flatten(), strict=True)}

    def numbers(field: str) -> Any:
        return np.asarray(pc.utf8_lpad(text[field], 1, "0").cast(pa.float64()))

    named = pc.index_in(text["month"], pa.array(_MONTHS))
    year, day, hour = numbers("year"), numbers("day"), numbers("hour")
    month = np.asarray(named) + 1 if named.null_count == cells.null_count else numbers("month")
    if "mark" in text:
        example, mark = cells.drop_null()[0].as_py(), text["mark"].drop_null()[0].as_py()
        if mark == "-" and np.nanmax(year) < 100:
            raise BattenError(
                f"In the column `{name}`, `{example}` is ambiguous: either end may be the year. {_ISO_ADVICE}"
            )
        # Dates with dots have the day first wherever they are used.
        if mark != "." and np.nanmax(day) <= 12:
            if np.nanmax(month) <= 12 and not np.array_equal(day, month, equal_nan=True):
                raise BattenError(
                    f"In the column `{name}`, `{example}` is ambiguous: "
                    f"the day or the month may come first. {_ISO_ADVICE}"
                )
            day, month = month, day
    # Two-digit years are 1969 to 2068, as in POSIX.
    year = year + np.select([year < 69, year < 100], [2000, 1900], 0)
    half = text["half"].to_numpy(zero_copy_only=False)
    hour = np.select([half == "am", half == "pm"], [hour % 12, hour % 12 + 12], hour)
    midnight = pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce")
    return midnight + pd.to_timedelta(3600 * hour + 60 * numbers("minute") + numbers("second"), unit="s")
