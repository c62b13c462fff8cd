"""A progress bar for long work, on a terminal or in a notebook and nowhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module, util
from typing import Any

PATIENCE = 1.0
"""Seconds of work after which a bar appears."""


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(
    label: str, total: int | None = None, unit: str = "", delay: float = PATIENCE
) -> Iterator[Callable[[int], None]]:
    """Give a function to call with each amount of work done, from one thread at a time.

    The bar appears at the first call after `delay` seconds, and is cleared at the end.
    """
    bar: Any = None
    done, due = 0, time.monotonic() + delay

    def advance(amount: int) -> None:
        nonlocal bar, done, due
        done += amount
        if bar is not None:
            bar.update(amount)
        elif time.monotonic() >= due:
            bar, due = _bar(label, total, unit, done) if _watched() else None, float("inf")

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


def _bar(label: str, total: int | None, unit: str, done: int) -> Any:
    # `tqdm.auto` would warn a notebook that has no widgets, where a text bar does as well.
    widgets = "ipykernel" in sys.modules and util.find_spec("ipywidgets")
    return import_module("tqdm.auto" if widgets else "tqdm").tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        unit_scale=total is None or total > 9999,
        leave=False,
        bar_format=None if total or done else "{desc}",
    )
