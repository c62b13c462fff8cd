"""The time and memory of a call in batten."""

import ast
import gc
import time
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl

import batten as bt

QUICK = 0.3
"""Seconds, under which a call is timed three times and not once."""


def measure(call, given, always):
    """The best time in seconds, and the peak of bytes allocated. Tracing is slow, so it is not timed."""
    run = _prepared(call.python, given, always)
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    times = []
    while len(times) < (3 if sum(times) < QUICK else 1):
        run = _prepared(call.python, given, always)
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times), peak


def warm_up(call, given, always):
    """Run a call once, so that imports and compilation count toward neither time nor memory."""
    _prepared(call.python, given, always)()


def _prepared(code, given, always):
    scope = {"bt": bt, "np": np, "pd": pd, "pl": pl} | always
    _make_what_is_named(code, given, scope)
    compiled = compile(code, "<call>", "exec")
    plt.close("all")
    gc.collect(1)
    return lambda: exec(compiled, scope)


def _make_what_is_named(code, given, scope):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Name) and node.id in given and node.id not in scope:
            _make_what_is_named(given[node.id][0], given, scope)
            scope[node.id] = eval(given[node.id][0], scope)
