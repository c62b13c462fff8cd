"""How every compiled kernel is declared."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import caching, event, runtime


class _Cache(caching.FunctionCache):
    """Numba's cache on disk, read without first loading the rest of its compiler.

    That would take a sixth of a short program's time. Finished machine code needs only the runtime, and
    a kernel that is not in the cache loads the compiler for itself.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        runtime.rtsys.initialize(target_context)
        return super().load_overload(sig, target_context.subtarget(refresh=lambda: None))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, to run without the GIL, and keep the machine code on disk."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    # If neither the package's folder nor the user's cache is writable, each process compiles.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `kernel` that may reassociate and fuse its arithmetic, so that sums are vectorised.

    NaN and infinity keep their meaning.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["fastmath"] = {"reassoc", "contract", "nsz"}
    return compiled


class _CompileNotice(event.Listener):
    """Explains, once, the pause of a first run."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("batten."):
            self.said = True
            print("batten: compiling its kernels for this machine (first use only)...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
