import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from batten.data import add, in_memory
from batten.errors import BattenError, BattenWarning, held_warnings, warn
from batten.progress import progress
from batten.threads import parallel_each, parallel_map, single_blas, thread_count


@pytest.fixture(autouse=True)
def _four_threads(monkeypatch):
    monkeypatch.setenv("BATTEN_THREADS", "4")


class Pair(NamedTuple):
    left: object
    right: object


def test_add_goes_through_containers():
    total = add(Pair([1, None], {"a": 1}), Pair([2, 3], {"a": 1, "b": 5}))
    assert (total.left, total.right) == ([3, 3], {"a": 2, "b": 5})


@pytest.mark.parametrize("threads", ["1", "2", "7"])
def test_a_sum_is_in_chunk_order(monkeypatch, threads):
    monkeypatch.setenv("BATTEN_THREADS", threads)
    source = in_memory(range(30)).map(lambda i: time.sleep(i % 3 / 1000) or f"{i} ")
    assert source.sum(str).split() == [str(i) for i in range(30)]


def test_cache_runs_the_maps_once():
    calls = []
    cached = in_memory([1, 2]).map(lambda i: calls.append(i) or i).cache()
    assert (cached.sum(int), cached.sum(int), len(calls)) == (3, 3, 2)


def test_threads_do_not_run_far_ahead_of_a_slow_item():
    started, seen = [], []
    parallel_each(
        lambda i: started.append(i) or time.sleep(0.1 * (i == 0)),
        range(99),
        lambda _: seen.append(len(started)),
    )
    assert seen[0] <= 12


def test_nested_calls_run_inline_with_the_callers_errstate():
    def inner(_):
        time.sleep(0.002)
        return set(parallel_map(lambda _: threading.get_ident(), range(9))), np.geterr()["divide"]

    with np.errstate(divide="raise"):
        results = parallel_map(inner, range(20))
    assert all(len(threads) == 1 and state == "raise" for threads, state in results)
    assert len(set.union(*(threads for threads, _ in results))) > 1


def test_the_earliest_error_is_raised():
    def fail(i):
        time.sleep(0.05 * (i == 0))
        raise KeyError(i)

    with pytest.raises(KeyError, match="0"):
        parallel_map(fail, range(50))


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_stops_the_work():
    done = []

    def work(i):
        if i == 8:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.005)
        done.append(i)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        parallel_map(work, range(2000))
    signal.signal(signal.SIGINT, previous)
    time.sleep(0.1)
    assert len(done) < 50


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_use_threads():
    parallel_map(abs, range(9))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(parallel_map, (abs, [-1, -2, -3])).get(20) == [1, 2, 3]


def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_single_blas_nests_and_restores():
    with threadpool_limits(2, "blas"):
        before = counts()
        with single_blas():
            with single_blas():
                pass
            assert counts() <= {1}
        assert counts() == before


def test_blas_is_restored_and_free_after_threads_that_overlap():
    def limited_to_three():
        with threadpool_limits(3, "blas"):
            return counts()

    before, first, second = counts(), single_blas(), single_blas()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == before
        assert limited_to_three() == {3}


def test_held_warnings_reach_shared_work_and_no_other_thread():
    with held_warnings() as held, ThreadPoolExecutor(1) as other:
        parallel_map(warn, ["shared"] * 9)
        with pytest.warns(BattenWarning, match="elsewhere"):
            other.submit(warn, "elsewhere").result()
    assert held == ["shared"] * 9
    with pytest.warns(BattenWarning, match="later"):
        warn("later")


def test_a_worker_keeps_to_its_share_of_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 4
    monkeypatch.delenv("BATTEN_THREADS")
    assert thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "0")
    assert thread_count() >= 1


def test_a_bad_thread_count_is_named(monkeypatch):
    monkeypatch.setenv("BATTEN_THREADS", "many")
    with pytest.raises(BattenError, match="BATTEN_THREADS"):
        parallel_map(abs, range(3))


@pytest.mark.parametrize(
    ("terminal", "delay", "shown"), [(True, 0, True), (True, 99, False), (False, 0, False)]
)
def test_progress_shows_for_long_work_on_a_terminal(capsys, monkeypatch, terminal, delay, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with progress("Pass 1", 10, "rows", delay) as advance:
        advance(5)
    assert ("Pass 1:  50%" in capsys.readouterr().err) == shown
