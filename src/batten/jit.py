"""How every compiled kernel is declared."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, to run without the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        # Neither the package's folder nor the user's cache is writable: compile in each process.
        return compiled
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
