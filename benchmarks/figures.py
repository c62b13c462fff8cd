"""Measurements of whole processes and of growth. Each takes a scratch folder and yields `Figure`s."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import many
from benchmarks.data import frame_for
from benchmarks.job import write_job
from benchmarks.machine import PEERS_PYTHON, ROOT, RSCRIPT, with_threads
from benchmarks.runner import time_batten
from benchmarks.workloads import BY_NAME

GAUSSIAN, BINOMIAL = BY_NAME["gaussian-1e6"], BY_NAME["binomial-1e6"]
SMALL_FIT = 'import batten as bt; print(bt.gam("accel ~ s(times)", bt.datasets.load("mcycle")).summary())'
SMALL_FIT_IN_R = 'library(mgcv); summary(gam(accel ~ s(times), data = MASS::mcycle, method = "REML"))'


class Figure(NamedTuple):
    title: str
    measured: str
    target: str
    met: bool | None  # None where a peer is missing


def _run(*command, env=None):
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(done.stderr)
    return done


def _seconds(*command, repeats, env=None):
    """The median time of a whole process, after one warm-up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        _run(*command, env=env)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def _beside_r(title, ours, theirs, target):
    wanted = f"R's time over ours is at least {target:.2g}"
    if theirs is None:
        return Figure(title, f"{ours:.2f} s; R is missing", wanted, None)
    ratio = theirs / ours
    return Figure(title, f"{ours:.2f} s; R {theirs:.2f} s; ratio {ratio:.2f}", wanted, ratio >= target)


def _r_seconds(scripts, repeats):
    """The time of the fastest of some R scripts that do one job, or None if R or a package is missing."""
    if RSCRIPT is None:
        return None
    try:
        return min(
            _seconds(RSCRIPT, "-e", script, repeats=repeats, env=with_threads(1)) for script in scripts
        )
    except ChildProcessError as error:
        print(error, file=sys.stderr)
        return None


def start_up(_):
    # pip writes the bytecode when it installs a package, and a checkout may have none.
    _run(sys.executable, "-m", "compileall", "-q", ROOT / "src")
    ours = _seconds(sys.executable, "-c", SMALL_FIT, repeats=3)
    title = "A new process imports, fits a small GAM and prints its summary"
    yield _beside_r(title, ours, _r_seconds([SMALL_FIT_IN_R], 3), 1 / 1.25)


def first_run(folder):
    start = time.perf_counter()
    done = _run(sys.executable, "-c", SMALL_FIT, env=os.environ | {"NUMBA_CACHE_DIR": str(folder)})
    seconds, says = time.perf_counter() - start, "compil" in done.stderr.lower()
    measured = f"{seconds:.1f} s, {'with' if says else 'without'} a notice"
    yield Figure("The same on the first run, which compiles", measured, "under 10 s", seconds < 10 and says)


def command_line(folder):
    path = folder / "rows.csv"
    frame_for(GAUSSIAN).round(6).to_csv(path, index=False)
    ours = _seconds(Path(sys.executable).with_name("batten"), "fit", GAUSSIAN.formula(), path, repeats=1)
    scripts = [
        f'library(mgcv); d <- data.table::fread("{path}", nThread = {threads}); '
        f"summary(bam({GAUSSIAN.formula('cr')}, data = d, discrete = TRUE, nthreads = {threads}))"
        for threads in (1, 2)
    ]
    yield _beside_r(
        "`batten fit` on 10⁶ CSV rows, beside `fread` and `bam` ≈", ours, _r_seconds(scripts, 1), 2
    )


def _bytes(path):
    return int(_run(sys.executable, "-m", "benchmarks.memory", path).stdout)


def memory(folder):
    for name in ("binomial-1e6", "location-scale", "cox-1e6", "slopes"):
        workload = replace(BY_NAME[name], rows=10**6)
        write_job(folder, workload, frame := frame_for(workload))
        added, size = _bytes(folder), frame.memory_usage(index=False).sum()
        measured = f"{added / 1e6:.0f} MB, {added / size:.2f}× its columns"
        yield Figure(f"{workload.title}: memory added on 10⁶ rows", measured, "at most 2×", added <= 2 * size)


def parquet_memory(folder):
    path, peaks = folder / "rows.parquet", []
    for millions in (2, 8):
        tables = (pa.Table.from_pandas(frame_for(BINOMIAL, seed)) for seed in range(millions))
        pq.write_table(pa.concat_tables(tables), path, row_group_size=2**17)
        peaks.append(_bytes(path) / 1e6)
    few, many = peaks
    title = "Peak memory of that GAM from Parquet, on 2 and 8 million rows"
    target = "under 1 GB, and within 20% of each other"
    yield Figure(title, f"{few:.0f} and {many:.0f} MB", target, many < min(1000, 1.2 * few))


def growth(_):
    for workload in (GAUSSIAN, BINOMIAL):
        large = time_batten(workload)
        by_rows, by_k = large / time_batten(workload, rows=10**5), time_batten(workload, k=40) / large
        yield Figure(f"{workload.title}: 10⁶ rows over 10⁵", f"{by_rows:.1f}×", "at most 11×", by_rows <= 11)
        # A pass does not grow with k. The algebra between passes does, hence the margin.
        title = f"{workload.title}, 10⁶ rows: k = 40 over k = 10"
        yield Figure(title, f"{by_k:.2f}×", "at most 1.5×", by_k <= 1.5)
    slopes = BY_NAME["slopes"]
    by_groups = time_batten(slopes, rows=10 * slopes.rows, groups=("g100000",)) / time_batten(slopes)
    title = "Correlated intercepts and slopes: ten times the rows and the groups"
    yield Figure(title, f"{by_groups:.1f}×", "at most 11×", by_groups <= 11)


def many_groups(folder):
    write_job(folder, many.GROUPED, frame_for(many.GROUPED))
    ours = float(_run(sys.executable, "-m", "benchmarks.many", folder, "batten").stdout)
    title, target = (
        f"`fit_each`: {many.GROUPS} groups of 400 rows, 4 `cr` smooths each",
        "2× gamrs on two threads",
    )
    try:
        command = [PEERS_PYTHON or sys.executable, "-m", "benchmarks.many", folder, "gamrs-fREML"]
        theirs = float(_run(*command, env=with_threads(1)).stdout)
    except ChildProcessError:
        yield Figure(title, f"{ours:.2f} s; gamrs is missing", target, None)
    else:
        yield Figure(
            title,
            f"{ours:.2f} s; gamrs ≈ {theirs:.2f} s; ratio {theirs / ours:.2f}",
            target,
            theirs >= 2 * ours,
        )


def many_responses(folder):
    import batten as bt

    covariates, counts = many.counts()
    fit = partial(bt.fit_each, bt.gam, many.FORMULA, covariates, family="negative_binomial")
    fit(responses=counts[:, :10])
    ours = many.seconds(lambda: fit(responses=counts))
    pd.DataFrame(counts[:, : many.RESPONSES_IN_R]).assign(**covariates).to_csv(
        path := folder / "counts.csv", index=False
    )
    script = (
        f'library(mgcv); d <- read.csv("{path}", stringsAsFactors = TRUE); cat(system.time('
        f"for (j in 1:{many.RESPONSES_IN_R}) gam(d[[j]] {many.FORMULA}, nb(), d, method = 'REML'))[[3]])"
    )
    theirs = (
        RSCRIPT
        and float(_run(RSCRIPT, "-e", script, env=with_threads(1)).stdout)
        * many.RESPONSES
        / many.RESPONSES_IN_R
    )
    title = (
        f"`fit_each`: {many.RESPONSES:,} negative binomial responses of {many.ROWS} rows, beside a loop "
        f"of `gam` on one core, scaled up from {many.RESPONSES_IN_R}"
    )
    yield _beside_r(title, ours, theirs, 2)


FIGURES = {
    "many-groups": many_groups,
    "many-responses": many_responses,
    "start-up": start_up,
    "first-run": first_run,
    "command-line": command_line,
    "memory": memory,
    "parquet-memory": parquet_memory,
    "growth": growth,
}
