"""Small public data sets, bundled for the examples and the tests."""

from importlib import resources

import pandas as pd

from batten.datasets.catalogue import CATALOGUE
from batten.errors import unknown

__all__ = ["describe", "load", "names"]


def names() -> list[str]:
    """The names that `load` and `describe` take, in alphabetical order."""
    return sorted(CATALOGUE)


def load(name: str) -> pd.DataFrame:
    """A fresh copy of one data set."""
    _require(name)
    with (resources.files(__name__) / "csv" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def describe(name: str) -> str:
    """What a data set holds, who to credit for it, and any caveat on its use."""
    _require(name)
    entry = CATALOGUE[name]
    return f"{entry.subject}. Source: {entry.credit}. {entry.caveat}".rstrip()


def _require(name: str) -> None:
    if name not in names():
        raise unknown("data set", name, names())
