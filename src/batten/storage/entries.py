"""Reading a document whose every value is checked, and tables of the things that have a `kind`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.errors import BattenError

T = TypeVar("T")
Document: TypeAlias = dict[str, Any]

LARGEST_INDEX = 2**31 - 1
"""The kernels number columns with 32 bits."""
_NUMBERS = {bool, int, float}


class TooNewError(Exception):
    """The file has something that only a later release knows."""


@dataclass(slots=True)
class Entry:
    """A value of a document, with the `path` to it. Reading it as what it is not raises `ValueError`."""

    value: Any
    path: str = "model"

    def __getitem__(self, key: str) -> "Entry":
        """An entry that is left out reads as null."""
        self.require(isinstance(self.value, dict), "is missing, or is not an object")
        return Entry(self.value.get(key), f"{self.path}.{key}")

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise ValueError(f"`{self.path[-80:]}` {problem}")

    def optional(self, read: Callable[..., T], *arguments: Any) -> T | None:
        return None if self.value is None else read(self, *arguments)

    def each(self, read: Callable[..., T], *arguments: Any) -> tuple[T, ...]:
        """The items of a list."""
        self.require(isinstance(self.value, list | tuple), "is not a list")
        return tuple(read(Entry(item, f"{self.path}[{i}]"), *arguments) for i, item in enumerate(self.value))

    def named(self, read: Callable[[Any], T]) -> dict[str, T]:
        """A list of pairs of a name and a value. Users' names are never the keys of an object."""

        def pair(entry: Entry) -> tuple[str, T]:
            name, value = entry.each(lambda item: item)
            return name.text(), read(value)

        return dict(self.each(pair))

    def text(self) -> str:
        self.require(isinstance(self.value, str), "is not text")
        return self.value

    def texts(self) -> tuple[str, ...]:
        fits = isinstance(self.value, list | tuple) and set(map(type, self.value)) <= {str}
        self.require(fits, "is not a list of text")
        return tuple(self.value)

    def choice(self, known: Collection[str]) -> Any:
        """One of the `known` words, to which a later release may have added."""
        if self.text() not in known:
            raise TooNewError(
                f"has {self.value!r:.60} as `{self.path[-80:]}`, which this batten does not know"
            )
        return self.value

    def flag(self) -> bool:
        self.require(isinstance(self.value, bool), "is not true or false")
        return self.value

    def number(self) -> float:
        self.require(isinstance(self.value, int | float), "is not a number")
        return float(self.value)

    def whole(self, low: int = 0, high: int = LARGEST_INDEX) -> int:
        self.require(
            type(self.value) is int and low <= self.value <= high,
            f"is not a whole number from {low} to {high}",
        )
        return self.value

    def numbers(self, *shape: int | None) -> Array:
        """An array of this shape, in which None is any length. By default, a vector."""
        return self._array("iuf", shape).astype(np.float64, copy=False)

    def finite(self, *shape: int | None) -> Array:
        values = self.numbers(*shape)
        self.require(np.isfinite(values).all(), "has a number that is not finite")
        return values

    def ascending(self, least: int) -> Array:
        """At least `least` finite numbers, of which none is below the one before."""
        values = self.finite()
        self.require(len(values) >= least, f"has fewer than {least} numbers")
        self.require((values[1:] >= values[:-1]).all(), "is not in rising order")
        return values

    def indices(self, below: int) -> Index:
        """Strictly rising positions among `below` things."""
        values = self._array("iu", ()).astype(np.int64, copy=False)
        self.require((values[1:] > values[:-1]).all(), "is not in rising order")
        self.require(not len(values) or 0 <= int(values[0]) <= int(values[-1]) < below, "is out of range")
        return values

    def permutation(self, length: int) -> Index:
        values = self._array("iu", (length,)).astype(np.intp, copy=False)
        fits = values.min() >= 0 and values.max() < length and np.bincount(values, minlength=length).all()
        self.require(fits, "does not have each position once")
        return values

    def flags(self, length: int | None = None) -> Mask:
        return self._array("b", (length,)) != 0

    def _array(self, kinds: str, shape: tuple[int | None, ...]) -> Any:
        array, shape = self.value, shape or (None,)
        if not isinstance(array, np.ndarray):
            rows = array if len(shape) == 2 and isinstance(array, list) else [array]
            plain = all(isinstance(row, list | tuple) and {*map(type, row)} <= _NUMBERS for row in rows)
            self.require(plain, "is not an array")
            array = np.array(array)
        self.require(array.dtype.kind in kinds or not array.size, "is an array of the wrong type")
        fits = array.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, array.shape, strict=True)
        )
        self.require(fits, f"has the wrong shape, {array.shape}")
        return array


class Kind(NamedTuple):
    """How the objects of one class are written, and read back with every check."""

    cls: type
    write: Callable[[Any], Document]
    read: Callable[..., Any]


def write_kind(kinds: Mapping[str, Kind], value: object) -> Document:
    for name, kind in kinds.items():
        if type(value) is kind.cls:
            return {"kind": name, **kind.write(value)}
    raise not_storable("class", value)


def read_kind(entry: Entry, kinds: Mapping[str, Kind], *context: Any) -> Any:
    return kinds[entry["kind"].choice(kinds)].read(entry, *context)


def not_storable(role: str, value: object) -> BattenError:
    """A subclass of one of batten's own is refused too, as it may behave differently."""
    return BattenError(
        f"The model uses the {role} `{type(value).__name__}`, which a model file cannot hold, as it "
        "holds no code. Fit with one of batten's own, or keep this model with `pickle`."
    )


def attributes(value: object, *names: str) -> Document:
    """For entries that have the names of an object's attributes."""
    return {name: getattr(value, name) for name in names}


def pairs(values: Mapping[str, Any]) -> list[list[Any]]:
    """What `Entry.named` reads."""
    return [[name, value] for name, value in values.items()]
