"""The format's version, and how the tree of an older file is brought up to it.

To add a record, or change a record's fields or their meaning: raise `VERSION`, add a step below, and save a
new set of test files with tests/storage/make_fixtures.py. The old sets stay, and must still open.
"""

from collections.abc import Callable
from typing import Any

VERSION = 1

MIGRATIONS: dict[int, Callable[[Any], Any]] = {}
"""By version, the function that turns its tree into one of the next version."""


def migrated(tree: Any, version: int) -> Any:
    for step in range(version, VERSION):
        tree = MIGRATIONS[step](tree)
    return tree
