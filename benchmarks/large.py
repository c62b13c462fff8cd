"""Time, memory, passes and traffic of a binomial GAM on large data, on Linux: python -m benchmarks.large.

Each fit has a process to itself, so that the peak memory is its own.
"""

import argparse
import multiprocessing
import pickle
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from batten.data import open_table
from benchmarks.data import frame_for
from benchmarks.machine import describe
from benchmarks.memory import WORKLOAD, fit, resident

FILE_ROWS = 10**6
MOST_IN_MEMORY = 10**7
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
"""Dask's default makes glibc hand back every freed array to the system, and fault it in again."""


def write_files(folder, millions):
    """A file for each million rows. Those that are there already are kept."""
    for seed in range(millions):
        path = folder / f"part-{seed:05d}.parquet"
        if not path.exists():
            frame = frame_for(replace(WORKLOAD, rows=FILE_ROWS), seed)
            frame.to_parquet(path, use_dictionary=["y"])


def first_files(folder, millions, scratch):
    """A folder of links to the first files."""
    subset = Path(tempfile.mkdtemp(dir=scratch))
    for path in sorted(folder.glob("part-*.parquet"))[:millions]:
        (subset / path.name).symlink_to(path.resolve())
    return subset


def warm_up():
    """Loading the compiled kernels is a cost of the process, not of the fit."""
    fit(frame_for(replace(WORKLOAD, rows=50_000)))


def timed_fit(data):
    start = time.perf_counter()
    model = fit(table := open_table(data))
    seconds = time.perf_counter() - start
    passes = getattr(table, "passes", "")
    return f"{model.nobs:,} | {seconds:.2f} | {1e9 * seconds / model.nobs:.0f} | {passes}"


def on_one_machine(folder, in_memory):
    warm_up()
    timing = timed_fit(pd.read_parquet(folder) if in_memory else folder)
    return f"| {'In memory' if in_memory else 'Parquet'} | {timing} | {resident('VmHWM') / 1e6:.0f} |"


def metered(frame):
    """The frame as a table that lists the pickled size of each pass's task and of its summed result."""
    from batten.data.large.cluster import DaskTable

    class Metered(DaskTable):
        def _tree_sum(self, names, work):
            total = super()._tree_sum(names, work)
            traffic.append([len(pickle.dumps(each)) for each in (self._job(names, work), total)])
            return total

    traffic = []
    return Metered(frame), traffic


def processor_seconds(client):
    """Used so far by the workers together, and by the process of the client and the scheduler."""
    return np.array([sum(client.run(time.process_time).values()), time.process_time()])


def on_a_cluster(folder):
    """Two workers of one thread each, and then one of them."""
    import dask
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    dask.config.set({f"distributed.nanny.pre-spawn-environ.{name}": size for name, size in ALLOCATOR.items()})
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    lines = []
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        # A first fit has every worker import Dask's Parquet reader, load the kernels and claim its memory.
        fit(dd.read_parquet(folder).partitions[:4])
        for workers in (2, 1):
            cluster.scale(workers)
            while len(client.nthreads()) > workers:
                time.sleep(0.05)
            table, traffic = metered(dd.read_parquet(folder))
            before = processor_seconds(client)
            timing = timed_fit(table)
            cpu = " | ".join(f"{each:.1f}" for each in processor_seconds(client) - before)
            kilobytes = np.array(traffic).T / 1e3
            sizes = " | ".join(f"{np.median(each):,.0f} ({each.max():,.0f})" for each in kilobytes)
            lines.append(f"| {workers} | {timing} | {cpu} | {sizes} |")
    return "\n".join(reversed(lines))


def show(measure, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        print(process.submit(measure, *arguments).result(), flush=True)


def heading(*names):
    print(f"\n| {' | '.join(names)} |\n|{' ---: |' * len(names)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="*", default=[1, 10, 50], help="rows on one machine")
    parser.add_argument("--cluster", type=int, nargs="*", default=[10], help="millions of rows on Dask")
    parser.add_argument(
        "--keep", type=Path, help="a folder in which to keep the files, 33 MB per million rows"
    )
    options = parser.parse_args()
    timing = ("Rows", "Seconds", "ns per row", "Passes")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        write_files(folder, max([0, *options.millions, *options.cluster]))
        print(f"{WORKLOAD.formula()}\n{describe()}")
        heading("Data", *timing, "Peak MB")
        for millions in options.millions:
            for in_memory in [True, False] if millions * FILE_ROWS <= MOST_IN_MEMORY else [False]:
                show(on_one_machine, first_files(folder, millions, scratch), in_memory)
        traffic = ("Task kB: median (most)", "Result kB: median (most)")
        heading("Workers", *timing, "Workers' CPU s", "Client's CPU s", *traffic)
        for millions in options.cluster:
            show(on_a_cluster, first_files(folder, millions, scratch))


if __name__ == "__main__":
    main()
