"""How every compiled kernel is declared, and how its machine code is kept on disk."""

import inspect
import pathlib
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any

import numba
import numpy as np
from numba import extending
from numba.core import event

Function = Callable[..., Any]

INTERPRETED = not extending.is_jitted(numba.njit(lambda: None))
"""Whether `NUMBA_DISABLE_JIT` is set, so that kernels run as plain Python."""

_CACHE_FAULTS = (EOFError, OSError, pickle.UnpicklingError)
"""What Numba raises, before the kernel runs, for a cache that is cut off or on a full disk."""


def kernel(function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL, and keep the machine code on disk."""
    return _declare(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """A `kernel` that may reassociate and fuse its arithmetic, so that sums are vectorised.

    NaN and infinity keep their meaning.
    """
    return _declare(function, fastmath={"reassoc", "contract", "nsz"})


def _declare(function: Function, fastmath: bool | set[str]) -> Function:
    if INTERPRETED:
        return np.errstate(all="ignore")(function)
    options: Any = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    name = function.__qualname__
    compiled: Any

    def first_call(*arguments: Any) -> Any:
        nonlocal compiled
        # Numba names its cache after the function, and notices changes only to the function's own file.
        function.__qualname__ = f"{name}_{_fingerprint(function):08x}"
        try:
            compiled = numba.njit(cache=True, **options)(function)
        except RuntimeError:
            # Neither the package's folder nor the user's cache is writable, so each process compiles.
            compiled = numba.njit(**options)(function)
        with event.install_listener("numba:compile", _CompileNotice(compiled)):
            return compiled(*arguments)

    compiled = first_call

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*arguments)
        except _CACHE_FAULTS:
            # This empties the cache, for the next process to fill.
            with suppress(OSError, RuntimeError):
                numba.njit(cache=True, **options)(function).recompile()
            compiled = numba.njit(**options)(function)
            return compiled(*arguments)

    # So that one kernel can call another.
    extending.overload(call, jit_options=options, strict=False)(lambda *arguments: function)
    return call


def _fingerprint(function: Function) -> int:
    """A checksum of what is compiled into `function`: the options, its constants and what it calls."""
    checksum, reached = _file_checksum(__file__), [function]
    for each in reached:
        checksum = zlib.crc32(b"%d" % _file_checksum(each.__code__.co_filename), checksum)
        for value in map(each.__globals__.get, each.__code__.co_names):
            if isinstance(value, int | float | str | tuple | np.ndarray):
                checksum = zlib.crc32(pickle.dumps(value), checksum)
            elif callable(value) and inspect.isfunction(called := inspect.unwrap(value)):
                reached += [] if called in reached else [called]
    return checksum


@cache
def _file_checksum(path: str) -> int:
    """Zero for a frozen program, which has no source files and whose cache Numba ties to the executable."""
    file = pathlib.Path(path)
    return zlib.crc32(file.read_bytes()) if file.is_file() else 0


class _CompileNotice(event.Listener):
    """Explains, once, the pause of a first run."""

    said = False

    def __init__(self, dispatcher: object) -> None:
        self.dispatcher = dispatcher

    def on_start(self, started: event.Event) -> None:
        if not _CompileNotice.said and started.data["dispatcher"] is self.dispatcher:
            _CompileNotice.said = True
            print("batten: compiling its kernels for this machine (first use only)...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass
