"""The package's one error and one warning, and helpers that word them."""

import difflib
import importlib
import sys
import warnings
from collections.abc import Iterable
from types import ModuleType

_INNER = ("batten", "numpy")
"""Packages whose frames are not the caller's. `np.errstate` as a decorator puts NumPy's among ours."""


class BattenError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class BattenWarning(UserWarning):
    """A result that was computed but should be doubted."""


def warn(message: str) -> None:
    """Issue a `BattenWarning` that points at the caller's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and (frame.f_globals.get("__package__") or "").partition(".")[0] in _INNER:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, BattenWarning, stacklevel=level)


def listing(names: Iterable[object], most: int = 12) -> str:
    """The names in backticks, with a count in place of those past `most`."""
    quoted = [f"`{name}`" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[object]) -> BattenError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = [str(each) for each in known]
    by_folded = {each.casefold(): each for each in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" Did you mean `{by_folded[nearest[0]]}`?" if nearest else ""
    return BattenError(f"There is no {kind} `{name}`.{hint} The choices are: {listing(names, 30) or 'none'}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BattenError(
            f'This needs `{module}`. Install it with `pip install ".[{extra}]"` in a clone of batten.'
        ) from error
