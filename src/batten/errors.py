"""The package's one error and one warning, and helpers that word them."""

import difflib
import importlib
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from types import ModuleType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_INNER = ("batten", "numpy")
"""Packages whose frames are not the caller's. `np.errstate` as a decorator puts NumPy's among ours."""

_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


class BattenError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class OneLevelError(BattenError):
    """A term needs a factor to vary, and the one with this `label` does not."""

    def __init__(self, message: str, label: str = "") -> None:
        super().__init__(message)
        self.label = label


class BattenWarning(UserWarning):
    """A result that was computed but should be doubted."""


def warn(message: str) -> None:
    """Issue a `BattenWarning` that points at the caller's own line."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and (frame.f_globals.get("__package__") or "").partition(".")[0] in _INNER:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, BattenWarning, stacklevel=level)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the messages given to `warn`, and issue none.

    Python's warning filters belong to the whole process. This reaches only the calling thread and the work
    that it shares out.
    """
    messages: list[str] = []
    token = _held.set(messages)
    try:
        yield messages
    finally:
        _held.reset(token)


def listing(names: Iterable[object], most: int = 12) -> str:
    """The names in backticks, with a count in place of those past `most`."""
    quoted = [f"`{name}`" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known name; empty if none is near."""
    typed, by_folded = str(name).casefold(), {each.casefold(): each for each in known}
    # difflib rates two swapped letters as worse than a letter too many, and they are the likelier slip.
    same_letters = [each for each in by_folded if sorted(each) == sorted(typed)]
    nearest = difflib.get_close_matches(typed, same_letters, 1, cutoff=0.5)
    nearest = nearest or difflib.get_close_matches(typed, by_folded, 1)
    return f" Did you mean `{by_folded[nearest[0]]}`?" if nearest else ""


def unknown(kind: str, name: object, known: Iterable[object]) -> BattenError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = [str(each) for each in known]
    choices = listing(names, 30) or "none"
    return BattenError(f"There is no {kind} `{name}`.{suggestion(name, names)} The choices are: {choices}.")


def checks_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Make a keyword that `function` does not take a `BattenError`, which names the nearest that it does."""

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*arguments, **keywords)
        except TypeError:
            taken = inspect.getfullargspec(function)
            names = [name for name in taken.args + taken.kwonlyargs if name != "self"]
            if taken.varkw is None and (strays := [name for name in keywords if name not in names]):
                raise unknown(f"argument of `{function.__name__}` called", strays[0], names) from None
            raise

    return checked


def methods_check_keywords(cls: type[R]) -> type[R]:
    """`checks_keywords` for each public method of a class."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, checks_keywords(method))
    return cls


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BattenError(
            f'This needs `{module}`. Install it with `pip install ".[{extra}]"` in a clone of batten.'
        ) from error
