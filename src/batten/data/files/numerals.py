"""Numbers as people and spreadsheets write them: grouped, with a decimal comma, or with a unit."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from batten.data.arrow import pa
from batten.data.files.text import all_match, example, matches, pc, without_missing
from batten.errors import BattenError

# A number by its decimal mark. The other mark may group thousands, or lakhs as in India.
_NUMBER = {
    point: rf"^[-+]?(((\d+|[1-9]\d?(\d?({group}\d{{3}})*|({group}\d\d)+){group}\d{{3}})({point_}\d*)?"
    rf"|{point_}\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))$"
    for point, point_, group in [(".", r"\.", ","), (",", ",", r"\.")]
}
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR"
# Any word after a space is a unit. Without one, only these are, for `4th` and `2B` are labels.
_UNIT = rf" ?(?:{_CURRENCY}|%|°[CF]?|[kmμ]g|g|[kcmμ]?m[23]?|m[lLs]|lbs?|oz|ft|min|h|kWh?)| \pL[\pL/.]*[23]?"
_AMOUNT = (
    rf"^(?P<sign>[-+(]?)(?P<before>(?:{_CURRENCY})?) ?(?P<inner>[-(]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,'’ ]*[\d.])?(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    rf"(?P<after>(?:{_UNIT})?)(?P<end>[-)]?)$"
)
_GLANCE = 1000
_FEW_LEVELS = 20


class Decimals(NamedTuple):
    """What a file says of its decimal mark, for a column that allows either, as 1,234 and 1.234 do."""

    shown: str | None = None
    """The mark that other columns prove."""
    separator: str | None = None
    """Spreadsheets put commas between fields only where the point is decimal."""

    @staticmethod
    def of(columns: Iterable[Any], separator: str | None) -> "Decimals":
        glances = (without_missing(pc.utf8_trim_whitespace(each[:_GLANCE])) for each in columns)
        shown = {marks[0] for cells in glances if len(marks := _marks(cells)) == 1}
        return Decimals(shown.pop() if len(shown) == 1 else None, separator)


def _marks(cells: Any) -> list[str]:
    """The decimal marks with which every cell is a number."""
    return [point for point, pattern in _NUMBER.items() if all_match(cells, pattern)]


def plain_numbers(cells: Any) -> Any:
    """The usual case, by one cast: the first cells show the decimal mark, or no cell has one."""
    glance = without_missing(cells[:_GLANCE])
    marks = _marks(glance)
    if not marks or (marks != ["."] and pc.any(pc.match_substring(cells, ".")).as_py()):
        return None
    if len(marks) == 2 and pc.any(pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, "0"))).as_py():
        return None
    if marks == [","]:
        cells = pc.replace_substring(cells, ",", ".")
    # To look for missing cells takes as long as the cast.
    if not glance.null_count:
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        return without_missing(cells).cast(pa.float64())
    return None


def numbers(cells: Any, name: str, decimals: Decimals, units: bool) -> Any:
    """Distinct cells as numbers, or None if they are not. With `units`, they may all have the same one."""
    # Accountants write zero as a dash after the currency.
    cells = pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), r"^(\p{Sc}) *-$", r"\1 0")
    parts = pc.extract_regex(pc.replace_substring_regex(cells, r"(\p{Sc}) +", r"\1"), _AMOUNT)
    if parts.null_count > cells.null_count:
        return None
    sign, before, inner, digits, after, end = parts.flatten()
    signs = pc.binary_join_element_wise(sign, inner, end, "")
    unit = pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, ""))
    spaced = matches(digits, r"^[1-9]\d{0,2}([ '’]\d{3})+([.,]\d+)?$")
    digits = pc.if_else(spaced, pc.replace_substring_regex(digits, "[ '’]", ""), digits)
    if not all_match(signs, r"^([-+]?|\(\))$") or not all_match(digits, "|".join(_NUMBER.values())):
        return None
    # Zero is the same in every unit, and a sheet may show the currency in only some of its rows.
    kinds = set(unit.filter(pc.or_(matches(digits, "[1-9]"), matches(unit, "."))).unique().to_pylist())
    money = example(unit, _CURRENCY)
    if kinds - {""} and not units:
        return None
    if len(kinds - {""} if money else kinds) > 1:
        if not money and "%" not in kinds and len(cells) <= _FEW_LEVELS:
            return None
        first, second = (cells[pc.index(unit, each).as_py()] for each in sorted(kinds)[-2:])
        raise BattenError(
            f"The column `{name}` has both `{first}` and `{second}`. Give all its numbers the same unit, "
            "or put it inside factor() if they are labels."
        )
    ungrouped = pc.replace_substring(digits, "," if _mark(digits, name, decimals, money) == "." else ".", "")
    values = pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())
    values = pc.if_else(matches(signs, "[-(]"), pc.negate(values), values)
    return pc.divide(values, 100.0) if "%" in kinds else values


def _mark(digits: Any, name: str, decimals: Decimals, money: str | None) -> str:
    """The decimal mark of a column of numbers without signs."""
    marks = _marks(digits)
    if not marks:
        first, second = (example(digits, pattern, matching=False) for pattern in _NUMBER.values())
        raise BattenError(
            f"The column `{name}` has both `{first}` and `{second}`. Save it with one decimal mark."
        )
    if len(marks) == 1 or not (marked := example(digits, "[.,]")):
        return marks[0]
    mark: str | None = decimals.shown
    # Whatever writes 850 and not 850.000 would not write 3.220 for 3.22.
    grouped = example(digits, r"^\d\d+$") and example(digits, r"[.,]\d\d0$")
    if mark is None and "," in marked and (grouped or decimals.separator == ","):
        mark = "."
    elif mark is None and "." in marked and decimals.separator not in (";", None):
        mark = None if money or example(digits, r"^\d{3}$") else "."
    if mark is None or (grouped and mark in marked) or (mark == decimals.separator == ","):
        raise BattenError(
            f"In the column `{name}`, `{marked}` is ambiguous: the mark may be decimal or group thousands. "
            "Save the numbers without grouping, and any decimals with four digits."
        )
    return mark
