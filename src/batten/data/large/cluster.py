"""A Dask frame, on the active scheduler. Rows stay on the workers, which also add up the results."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import dask
import numpy as np
import pandas as pd

from batten.data.columns import Columns, Kind
from batten.data.frames import Header, convert
from batten.data.large.batches import Pass, ReadBatch, conform
from batten.data.large.stream import LargeTable, Names
from batten.data.source import add
from batten.data.table import RowFunction, Write
from batten.errors import BattenError
from batten.progress import progress
from batten.threads import without_threads

_FAN_IN = 8

# A partition does not know how many rows come before it, so each has a range of row numbers to itself.
_PARTITION_ROWS = 2**40


class _Job:
    """Work on one partition. As an opaque object, it is sent once per pass and Dask does not search it."""

    def __init__(self, kinds: dict[str, Kind], work: Callable[[ReadBatch], Any]) -> None:
        self.kinds, self.work = kinds, work

    def run(self, partition: pd.DataFrame, number: int) -> Any:
        stored = {
            name: conform(convert(partition.iloc[:, position], name), name, kind, f"partition {number}")
            for position, (name, kind) in enumerate(self.kinds.items())
        }
        return without_threads(self.work, ReadBatch(stored, number * _PARTITION_ROWS, len(partition)))


def _add_all(*results: Any) -> Any:
    return reduce(add, results)


def _sampled(fraction: float, batch: ReadBatch) -> tuple[Pass, dict[int, Columns]]:
    return batch.sum(None), {batch.first_row: batch.sample(fraction)}


def _mapped(partition: pd.DataFrame, job: _Job, partition_info: dict[str, Any] | None = None) -> pd.DataFrame:
    number = partition_info["number"] if partition_info else 0
    return pd.DataFrame(job.run(partition, number), index=partition.index)


def _kind_of_objects(name: str, values: pd.Series) -> Kind | None:
    return convert(values, name)[1] if values.notna().any() else None


class DaskTable(LargeTable):
    """Every pass computes the frame again, unless it has been persisted."""

    def __init__(self, frame: Any) -> None:
        super().__init__(Header(frame.columns))
        self._frame = frame
        self._kinds: dict[str, Kind] = {}
        self._graphs: dict[Names, list[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_graphs": {}}

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            column = self._frame[self._frame.columns[self.header.position(name)]]
            if column.dtype == np.dtype(object):
                # Objects tell their kind only by their values, in the first partition that has any.
                kinds = (_compute(dask.delayed(_kind_of_objects)(name, part)) for part in column.to_delayed())
                self._kinds[name] = next(filter(None, kinds), "number")
            else:
                self._kinds[name] = convert(pd.Series(dtype=column.dtype), name)[1]
        return self._kinds[name]

    def remote_rows(self) -> int:
        if self.counted_rows is not None:
            return self.counted_rows
        # A few partitions send little, and to count one would be much of a pass.
        count = self._frame.npartitions
        return count * int(_compute(self._select(()).partitions[0].shape[0])) if count > 4 else 0

    def _select(self, names: Names) -> Any:
        """In the frame's own order, as any other would have every partition copied once more."""
        positions = sorted(map(self.header.position, names)) or [0]
        return self._frame[[self._frame.columns[position] for position in positions]]

    def _job(self, names: Names, work: Callable[[ReadBatch], Any]) -> _Job:
        return _Job({name: self.kind(name) for name in sorted(names, key=self.header.position)}, work)

    def _tree_sum(self, names: Names, work: Callable[[ReadBatch], Any]) -> Any:
        if names not in self._graphs:
            self._graphs[names] = self._select(names).to_delayed()
        job = dask.delayed(self._job(names, work), traverse=False)
        run, add_all = dask.delayed(_Job.run), dask.delayed(_add_all)
        level = [run(job, partition, number) for number, partition in enumerate(self._graphs[names])]
        while len(level) > 1:
            level = [add_all(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
        self.passes += 1
        with progress(f"Pass {self.passes} over {self._frame.npartitions} partitions", delay=0) as advance:
            advance(0)
            return _compute(level[0])

    def _pass(self, names: Names, fn: Callable[[Columns], Any] | None) -> Pass:
        return self._tree_sum(names, partial(ReadBatch.sum, fn=fn))

    def _draw(self, names: Names, count: int) -> list[Columns]:
        if self.counted_rows is None:
            self._verify(self._pass((), None))
        found, pieces = self._tree_sum(names, partial(_sampled, count / (self.counted_rows or 1)))
        self._verify(found)
        return list(pieces.values())

    def each_result(
        self, names: Iterable[str], fn: RowFunction, outputs: Sequence[str], keep: Sequence[str], write: Write
    ) -> None:
        raise BattenError(
            "The result for a Dask frame is a Dask frame. Leave out `to`, and call its `to_parquet`."
        )

    def map_rows(self, names: Iterable[str], fn: RowFunction, outputs: Sequence[str]) -> Any:
        names = self._checked(names)
        job = self._job(names, partial(ReadBatch.apply, fn=fn, outputs=outputs))
        return self._select(names).map_partitions(_mapped, job, meta=dict.fromkeys(outputs, "float64"))


def _compute(task: Any) -> Any:
    try:
        return task.compute()
    except Exception as error:
        if not isinstance(error, OSError | KeyError) and not type(error).__module__.startswith("pyarrow"):
            raise
        raise BattenError(
            f"Dask could not read the data: {error!r}\nIf a Parquet file is at fault, pass the path of "
            "the files in place of the Dask frame to learn which."
        ) from error
