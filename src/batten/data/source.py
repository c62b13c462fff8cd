"""A row source has one job: map a function over its chunks and add the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from batten.errors import BattenError
from batten.threads import parallel_each, parallel_map

C = TypeVar("C")
D = TypeVar("D")
S = TypeVar("S")


def add(a: Any, b: Any) -> Any:
    """`a + b`, elementwise through tuples, lists and dicts. None is zero, and so is an absent key."""
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, tuple | list):
        sums = [add(left, right) for left, right in zip(a, b, strict=True)]
        return getattr(a, "_make", type(a))(sums)
    if isinstance(a, dict):
        return {key: add(a.get(key), b.get(key)) for key in a | b}
    return a + b


def parallel_sum(fn: Callable[[C], Any], items: Iterable[C]) -> Any:
    """The sum of `fn` over the items, in their order, on the shared threads."""
    total = None

    def accumulate(result: Any) -> None:
        nonlocal total
        total = add(total, result)

    parallel_each(fn, items, accumulate)
    return total


def not_in_memory(what: str) -> BattenError:
    """The error for work that would have to hold every row of a large source."""
    return BattenError(
        f"{what} needs every row in memory, and this data is read in pieces. Load the rows or a sample "
        "of them into a data frame, with `pd.read_parquet`, `.collect()` or `.compute()`."
    )


class Source(ABC, Generic[C]):
    """At least one chunk of type C. A chunk may have no rows."""

    in_memory = False

    @abstractmethod
    def sum(self, fn: Callable[[C], S]) -> S:
        """One pass: the results of `fn`, added with `add` in chunk order."""

    def collect(self, fn: Callable[[C], D]) -> list[D]:
        """The result of `fn` for each chunk, in order."""
        raise not_in_memory("A result for each row")

    def remote_rows(self) -> int:
        """Roughly how many rows are on other machines, from which a large result is costly to fetch."""
        return 0

    def map(self, fn: Callable[[C], D]) -> "Source[D]":
        """The chunks after `fn`, which is run again on every pass."""
        return _Mapped(self, fn)

    def cache(self) -> "Source[C]":
        """In memory, run the maps now and keep their chunks."""
        return _Chunks(self.collect(lambda chunk: chunk)) if self.in_memory else self


@dataclass(slots=True)
class _Composed:
    first: Callable[[Any], Any]
    second: Callable[[Any], Any]

    def __call__(self, chunk: Any) -> Any:
        return self.second(self.first(chunk))


class _Mapped(Source[C]):
    def __init__(self, source: Source[D], fn: Callable[[D], C]) -> None:
        self._source, self._fn, self.in_memory = source, fn, source.in_memory

    def sum(self, fn: Callable[[C], S]) -> S:
        return self._source.sum(_Composed(self._fn, fn))

    def collect(self, fn: Callable[[C], D]) -> list[D]:
        return self._source.collect(_Composed(self._fn, fn))

    def remote_rows(self) -> int:
        return self._source.remote_rows()


class _Chunks(Source[C]):
    in_memory = True

    def __init__(self, chunks: Sequence[C]) -> None:
        self._chunks = chunks

    def sum(self, fn: Callable[[C], S]) -> S:
        return fn(self._chunks[0]) if len(self._chunks) == 1 else parallel_sum(fn, self._chunks)

    def collect(self, fn: Callable[[C], D]) -> list[D]:
        return [fn(self._chunks[0])] if len(self._chunks) == 1 else parallel_map(fn, self._chunks)

    def cache(self) -> Source[C]:
        return self


def in_memory(chunks: Sequence[C]) -> Source[C]:
    """The source that shares these chunks out among the threads."""
    return _Chunks(chunks)
