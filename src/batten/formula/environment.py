"""The Python values that `env=` lends to a formula, as constants. None of them is ever called."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from batten.data.convert import widen
from batten.data.frames import convert
from batten.errors import BattenError
from batten.formula.constants import MAX_VECTOR
from batten.formula.deparse import Value
from batten.formula.objects import is_object, plain
from batten.formula.values import to_value


class Environment:
    """Values by name. Each is converted when a formula first names it, so the others may be anything."""

    def __init__(
        self, given: Mapping[str, Any] | None = None, used: Mapping[str, Value] | None = None
    ) -> None:
        """`used` is what an earlier formula took, over which `given` wins."""
        if given is not None and not isinstance(given, Mapping):
            raise BattenError('`env=` maps names to values, as in env={"size": 20}.')
        self.given = given or {}
        self.used = {name: value for name, value in (used or {}).items() if name not in self.given}

    def __contains__(self, name: str) -> bool:
        return name in self.used or name in self.given

    def __getitem__(self, name: str) -> Value:
        if name not in self.used:
            self.used[name] = _constant(name, self.given[name])
        if is_object(self.used[name]):
            raise _not_a_constant(name, "holds a list, a table or a shape")
        return self.used[name]

    def object(self, name: str) -> Any:
        """The value for a smooth's `xt`, which may also be a mapping, a table, a matrix or a shape."""
        if name not in self.used:
            try:
                self.used[name] = plain(self.given[name])
            except BattenError as error:
                raise BattenError(f"`{name}` in `env=` {error}.") from None
        return self.used[name]


def _not_a_constant(name: str, problem: str) -> BattenError:
    return BattenError(
        f"`{name}` in `env=` {problem}. A formula can use numbers, text, booleans, dates and vectors of "
        "them. Other objects belong in a smooth's `xt`."
    )


def _constant(name: str, value: Any) -> Value:
    if value is None:
        return None
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if pd.api.types.is_scalar(value):
        value = [value]
    if isinstance(value, Mapping | pd.DataFrame) or callable(value) or not hasattr(value, "__len__"):
        raise _not_a_constant(name, f"is of type {type(value).__name__}")
    if len(value) > MAX_VECTOR:
        raise BattenError(
            f"`{name}` in `env=` has {len(value):,} values, and a vector in a formula holds at most "
            f"{MAX_VECTOR:,}. If it has one for each row, make it a column of the data."
        )
    return to_value(widen(convert(list(value) if isinstance(value, set | frozenset) else value, name)[0]))
