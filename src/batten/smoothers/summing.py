"""Kernels whose sums may be added up in any order, which lets the compiler vectorise them."""

from collections.abc import Callable
from typing import Any

from batten.jit import kernel


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `kernel` that may reassociate and fuse its arithmetic. NaN and infinity keep their meaning."""
    compiled: Any = kernel(function)
    compiled.targetoptions["fastmath"] = {"reassoc", "contract", "nsz"}
    return compiled
