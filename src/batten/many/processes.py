"""Many small jobs on every core. They spend their time in Python, which threads could not share."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, TypeVar

from batten.threads import thread_count, without_threads

J = TypeVar("J")
R = TypeVar("R")

WORTH_STARTING = 1.0
"""The seconds of work left for which it pays to start the workers, which takes about as long."""
BATCH_SECONDS = 0.1
"""A worker is sent about this much work at once: enough to hide the cost of sending it."""
IDLE_SECONDS = 60
"""A worker waits this long for more work, and then exits."""

_last_used = -float("inf")


def map_jobs(
    work: Callable[[J], R], job: Callable[[int], J], count: int, done: Callable[[int], None], shared: bool
) -> list[R]:
    """`[work(job(i)) for i in range(count)]`, with `done` told of each number of results that come in.

    This process starts on the jobs at once. If they may be `shared`, workers join it when they are ready, so
    that a short call never waits for them. Jobs are made only as they are needed.
    """
    global _last_used
    results: dict[int, R] = {}
    sent: dict[Future, range] = {}
    workers = thread_count() - 1 if shared and not multiprocessing.current_process().daemon else 0
    pool, ready, taken, seconds = None, None, 0, list[float]()
    try:
        while taken < count or sent:
            # The first job also loads the kernels, so its time is no guide.
            each = min(seconds[-3:]) if len(seconds) > 1 else 0.0
            running = time.monotonic() < _last_used + IDLE_SECONDS
            if (
                workers
                and pool is None
                and each * (count - taken) > (BATCH_SECONDS if running else WORTH_STARTING)
            ):
                pool = _pool(workers)
                ready = pool.submit(_ready, work)
            while (
                pool and ready and ready.done() and len(sent) < 2 * workers and count - taken > len(sent) + 1
            ):
                size = max(1, min(int(BATCH_SECONDS / each), (count - taken) // (4 * workers + 4)))
                batch, taken = range(taken, taken + size), taken + size
                sent[pool.submit(without_threads, _each, work, list(map(job, batch)))] = batch
            if taken < count:
                start, own = time.perf_counter(), job(taken)
                results[taken] = without_threads(work, own) if sent else work(own)
                seconds, taken = [*seconds[-2:], time.perf_counter() - start], taken + 1
                done(1)
            else:
                wait(sent, return_when=FIRST_COMPLETED)
            for future in [each for each in sent if each.done()]:
                results.update(zip(batch := sent.pop(future), future.result(), strict=True))
                done(len(batch))
    finally:
        for future in sent:
            future.cancel()
        _last_used = _last_used if pool is None else time.monotonic()
    return [results[index] for index in range(count)]


def _pool(workers: int) -> Executor:
    """Unlike Python's own, loky's workers do not run the user's script again, and are kept between calls."""
    from loky import get_reusable_executor

    return get_reusable_executor(workers, timeout=IDLE_SECONDS, env={"OMP_NUM_THREADS": "1"})


def _ready(work: Any) -> None:
    """To receive `work`, a worker imports all that it needs."""


def _each(work: Callable[[J], R], jobs: list[J]) -> list[R]:
    return [work(job) for job in jobs]
