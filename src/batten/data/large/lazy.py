"""A Polars LazyFrame, streamed."""

import pathlib
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import polars as pl

from batten.data.arrow import from_polars
from batten.data.columns import Kind
from batten.data.convert import Stored
from batten.data.frames import Header
from batten.data.large.stream import BATCH_ROWS, Names, Read, StreamedTable
from batten.data.table import Table
from batten.errors import BattenError

_UNORDERED = re.compile(
    r"^ *((?!ASOF|END)[A-Z ]+ JOIN|(AGGREGATE|UNIQUE|UNION)\[maintain_order: false)", re.M
)
"""The steps of a plan that may give their rows in any order."""


@contextmanager
def _querying() -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        raise BattenError(
            f"Polars could not run the query: {error}\nIf a Parquet file is at fault, pass the path of "
            "the files in place of the LazyFrame to learn which."
        ) from error


class LazyTable(StreamedTable):
    """The query is run on Polars' streaming engine, once per pass."""

    lists_files = False

    def __init__(self, query: Any) -> None:
        if tuple(map(int, pl.__version__.split(".")[:2])) < (1, 38):
            raise BattenError(
                f"Polars {pl.__version__} can end a query early, with no error, at a file that it cannot "
                "read. Upgrade to Polars 1.38 or later, or pass the result of `.collect()`."
            )
        with _querying():
            self._query, self._schema = query, query.collect_schema()
        super().__init__(Header(self._schema.names()))

    def kind(self, name: str) -> Kind:
        self.header.position(name)
        return from_polars(pl.Series(dtype=self._schema[name]), name)[1]

    def _read(self, names: Names, keep: Names) -> Generator[Read, None, None]:
        # By position, since Polars takes some names for patterns. Rows are counted only if there is a column.
        query = self._query.select(pl.nth([*map(self.header.position, dict.fromkeys(names + keep))] or [0]))
        with _querying():
            for batch in query.collect_batches(chunk_size=BATCH_ROWS, engine="streaming"):
                yield Read(
                    batch.height,
                    partial(_decode, names, batch),
                    {name: batch.get_column(name) for name in keep},
                )

    def _plan(self) -> str:
        with _querying():
            return self._query.explain(optimized=False)

    @property
    def ordered(self) -> bool:
        return not _UNORDERED.search(self._plan())

    def reads_from(self, target: pathlib.Path) -> bool:
        # A plan names only the first of many files, so the others may be any in its folder.
        name, folder = re.escape(target.name), re.escape(target.parent.name)
        listed = rf"[\[ /\\]({name}[],]|({folder}[/\\][^/\\]*|(?<=\[)[^/\\]*), \.\.\. \d+ other)"
        return target.exists() and re.search(listed, self._plan()) is not None

    def only(self, names: Sequence[str]) -> Table | None:
        """A query of files is only their names, but one of a frame in memory holds all of that frame."""
        return None if re.search(r"^ *(DF \[|PYTHON SCAN)|in-mem", self._plan(), re.M) else self


def _decode(names: Names, batch: Any) -> dict[str, Stored]:
    return {name: from_polars(batch.get_column(name), name)[0] for name in names}
