"""Reading the keyword arguments of a smooth."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

from batten.errors import BattenError

T = TypeVar("T")


def items(value: Any) -> tuple[Any, ...]:
    """A value as a vector. NULL is empty."""
    return value if isinstance(value, tuple) else () if value is None else (value,)


def is_absent(value: Any) -> bool:
    """NULL or NA."""
    return value is None or (isinstance(value, float) and math.isnan(value))


@dataclass(frozen=True)
class TermOptions:
    """The constant options of one term, by keyword, and the text that each was written as."""

    term: str
    given: dict[str, Any]
    written: dict[str, str]

    def error(self, problem: str) -> BattenError:
        return BattenError(f"{self.term} {problem}")

    def wrong(self, name: str, wanted: str) -> BattenError:
        return self.error(f"needs {wanted} for `{name}`, and has {self.written[name][:80]}.")

    def vector(self, name: str) -> tuple[Any, ...]:
        return items(self.given.get(name))

    def numbers(self, name: str, values: Any = None) -> tuple[float | None, ...]:
        """Finite numbers, with None for NA. `values` stands in for the option's own."""
        values = self.vector(name) if values is None else items(values)
        for each in values:
            if not is_absent(each) and (isinstance(each, str | bool | tuple) or math.isinf(each)):
                raise self.wrong(name, "finite numbers")
        return tuple(None if is_absent(each) else float(each) for each in values)

    def wholes(self, name: str, values: Any = None) -> tuple[int | None, ...]:
        numbers = self.numbers(name, values)
        if any(each is not None and each % 1 for each in numbers):
            raise self.wrong(name, "whole numbers")
        return tuple(None if each is None else int(each) for each in numbers)

    def flags(self, name: str) -> tuple[bool, ...]:
        if any(each not in (True, False) for each in self.vector(name)):
            raise self.wrong(name, "TRUE or FALSE")
        return tuple(map(bool, self.vector(name)))

    def texts(self, name: str) -> tuple[str, ...]:
        if not all(isinstance(each, str) for each in self.vector(name)):
            raise self.wrong(name, "a name in quotes")
        return self.vector(name)

    def spread(self, name: str, values: tuple[T, ...], count: int, default: T) -> tuple[T, ...]:
        """One value for each of `count` margins, from one for all or one for each."""
        if len(values) not in (0, 1, count):
            raise self.wrong(
                name, "one value" if count == 1 else f"one value, or {count} (one for each margin),"
            )
        return values if len(values) == count else (values or (default,)) * count

    def one(self, name: str, values: tuple[T, ...], default: T) -> T:
        return self.spread(name, values, 1, default)[0]
