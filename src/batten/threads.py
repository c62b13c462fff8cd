"""One shared pool of threads, whose results never depend on how many there are."""

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from batten.errors import BattenError

T = TypeVar("T")
R = TypeVar("R")

_nested = contextvars.ContextVar("nested", default=False)


def thread_count() -> int:
    """`BATTEN_THREADS` if it is set, or else the cores that this process may use, up to 16.

    joblib and Dask give each of their workers its share of the cores as `OMP_NUM_THREADS`.
    """
    setting = os.environ.get("BATTEN_THREADS", "").strip()
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(cores or 1, 16, (share.isdecimal() and int(share)) or 16)
    if not setting.isdecimal() or int(setting) < 1:
        raise BattenError(f"BATTEN_THREADS is `{setting}`. Set it to a whole number of 1 or more.")
    return int(setting)


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="batten")


class _Run:
    """Threads take items in turn, and whichever finishes the oldest one hands on the results."""

    def __init__(
        self, fn: Callable[[Any], Any], items: Iterable[Any], consume: Callable[[Any], object], window: int
    ) -> None:
        self.fn, self.items, self.consume, self.window = fn, iter(items), consume, window
        self.taking, self.turn = threading.Lock(), threading.Condition()
        self.taken = self.consumed = 0
        self.waiting: dict[int, Any] = {}
        self.errors: dict[int, Exception] = {}
        self.stopped = False

    def work(self) -> None:
        position = 0
        try:
            while True:
                with self.taking:
                    if self.stopped:
                        return
                    position = self.taken
                    self.taken += 1
                    item = next(self.items, self)
                if item is self:
                    return
                self._deliver(position, self.fn(item))
        except Exception as error:
            self.errors[position] = error
            self.stop()
        except BaseException:
            self.stop()
            raise

    def _deliver(self, position: int, result: Any) -> None:
        with self.turn:
            self.waiting[position] = result
            while self.consumed in self.waiting:
                self.consume(self.waiting.pop(self.consumed))
                self.consumed += 1
            self.turn.notify_all()
            while position - self.consumed >= self.window and not self.stopped:
                self.turn.wait()

    def stop(self) -> None:
        self.stopped = True
        with self.turn:
            self.turn.notify_all()


def parallel_each(fn: Callable[[T], R], items: Iterable[T], consume: Callable[[R], object]) -> None:
    """Call `consume(fn(item))` in the items' order, with `fn` on several threads.

    Only a few results are held at a time. The caller is one of the threads, so Ctrl-C reaches it at
    once, and a call made from within `fn` runs inline. Of several errors, the earliest item's is raised.
    """
    threads = 1 if _nested.get() else thread_count()
    if threads == 1:
        for item in items:
            consume(fn(item))
        return
    run = _Run(fn, items, consume, window=2 * threads)
    with single_blas():
        try:
            # The context carries the caller's np.errstate and held warnings.
            pool = _pool(threads - 1)
            others = [
                pool.submit(contextvars.copy_context().run, without_threads, run.work)
                for _ in range(threads - 1)
            ]
            without_threads(run.work)
            for other in others:
                if not other.cancel():
                    other.result()
        finally:
            run.stop()
    if run.errors:
        raise run.errors[min(run.errors)]


def parallel_map(fn: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`[fn(item) for item in items]`, on the shared threads."""
    if isinstance(items, Sequence) and len(items) < 2:
        return [fn(item) for item in items]
    results: list[R] = []
    parallel_each(fn, items, results.append)
    return results


def without_threads(fn: Callable[..., R], *arguments: Any) -> R:
    """Call `fn` with all its parallel work inline, for a caller that is one of many workers already."""
    token = _nested.set(True)
    try:
        with single_blas():
            return fn(*arguments)
    finally:
        _nested.reset(token)


@cache
def _blas(scipy_loaded: bool) -> Any:
    """The loaded BLAS libraries. SciPy brings its own, so they are looked up again once it is there."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_limiting = threading.Lock()


_within = threading.local()
"""Whether this thread is inside `single_blas` already."""


def single_blas() -> AbstractContextManager[None]:
    """A context in which BLAS starts no threads of its own."""
    return nullcontext() if getattr(_within, "limit", False) else _limit_blas()


@contextmanager
def _limit_blas() -> Iterator[None]:
    """A limit may hold for the whole process, so a library that is already at one thread is left alone.

    Putting that count back later would undo the release by whichever thread set it.
    """
    limit = ExitStack()
    try:
        with _limiting:
            blas = _blas("scipy.linalg" in sys.modules)
            found = blas.info()
            if threaded := [each["filepath"] for each in found if each["num_threads"] != 1]:
                chosen = blas if len(threaded) == len(found) else blas.select(filepath=threaded)
                limit.enter_context(chosen.limit(limits=1))
        _within.limit = True
        yield
    finally:
        _within.limit = False
        with _limiting:
            limit.close()


def _after_fork() -> None:
    """A forked child has none of its parent's threads, nor anyone to release their locks."""
    global _limiting
    _pool.cache_clear()
    _limiting = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
