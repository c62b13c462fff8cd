"""A Polars LazyFrame, streamed."""

import pathlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import polars as pl

from batten.data.arrow import from_polars
from batten.data.columns import Kind
from batten.data.convert import Stored
from batten.data.frames import Header
from batten.data.large.stream import BATCH_ROWS, Names, Read, StreamedTable
from batten.data.output import is_result
from batten.data.table import Path
from batten.errors import BattenError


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

    def __init__(self, query: Any) -> None:
        with _querying():
            self._query, self._schema = query, query.collect_schema()
        super().__init__(Header(self._schema.names()))

    def kind(self, name: str) -> Kind:
        self.header.position(name)
        return from_polars(pl.Series(dtype=self._schema[name]), name)[1]

    def _read(self, names: Names) -> Generator[Read, None, None]:
        # By position, since Polars takes some names for patterns. Rows are counted only if there is a column.
        query = self._query.select(pl.nth([self.header.position(name) for name in names] or [0]))
        with _querying():
            for batch in query.collect_batches(chunk_size=BATCH_ROWS, engine="streaming"):
                yield Read(batch.height, partial(_decode, names, batch))

    def _reads_from(self, path: Path) -> bool:
        # A query does not list its files, so the only file that is safe to replace is an earlier result.
        target = pathlib.Path(path).expanduser()
        if not target.is_file() or not target.stat().st_size:
            return False
        return not is_result(target) or target.name in self._query.explain(optimized=False)


def _decode(names: Names, batch: Any) -> dict[str, Stored]:
    return {name: from_polars(batch.get_column(name), name)[0] for name in names}
