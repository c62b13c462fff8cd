"""A model as a tree of JSON values with its arrays set apart, and back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batten.errors import BattenError
from batten.families import Family, Link
from batten.storage.npy import NUMBER_KINDS
from batten.storage.records import RECORDS, name_of


class Encoder:
    """Called on a value, gives its tree. `arrays` then holds the arrays that the tree refers to by number."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in NUMBER_KINDS:
            return {"scalar": value.dtype.str[1:], "value": self(value.item())}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in NUMBER_KINDS:
            return {"array": self._number(value)}
        if type(value) is tuple:
            return [self(each) for each in value]
        if type(value) is list:
            return {"list": [self(each) for each in value]}
        if type(value) is slice:
            return {"slice": self((value.start, value.stop, value.step))}
        if type(value) is dict and all(isinstance(key, str) for key in value):
            return {"dict": {key: self(each) for key, each in value.items()}}
        return self._record(value)

    def _number(self, array: np.ndarray) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]

    def _record(self, value: Any) -> dict[str, Any]:
        name = name_of(type(value))
        if name is None:
            role = "family" if isinstance(value, Family) else "link" if isinstance(value, Link) else "class"
            raise BattenError(
                f"The model uses the {role} `{type(value).__name__}`, which a model file cannot hold, as it "
                "holds no code. Fit with one of batten's own, or keep this model with `pickle`."
            )
        record = RECORDS[name]
        fields = {each: self(getattr(value, each)) for each in (*record.fields, *record.cached)}
        return {"record": name, "fields": fields}


def decode(tree: Any, array: Callable[[int], np.ndarray]) -> Any:
    """The value of a tree. One that no model gives raises `KeyError`, `TypeError` or `ValueError`."""
    match tree:
        case None | bool() | int() | float() | str():
            return tree
        case list():
            return tuple([decode(each, array) for each in tree])
        case {"record": str(name), "fields": dict(fields)}:
            return _build(name, {key: decode(each, array) for key, each in fields.items()})
        case {"array": int(number)}:
            return array(number)
        case {"float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"scalar": str(code), "value": value} if np.dtype(code).kind in NUMBER_KINDS:
            return np.dtype(code).type(decode(value, array))
        case {"list": list(items)}:
            return list(decode(items, array))
        case {"slice": list(bounds)}:
            return slice(*decode(bounds, array))
        case {"dict": dict(items)}:
            return {key: decode(each, array) for key, each in items.items()}
    raise ValueError("it has a value of no known kind")


def _build(name: str, fields: dict[str, Any]) -> Any:
    if name not in RECORDS:
        raise ValueError(f"it has an unknown record, {name!r:.60}")
    record = RECORDS[name]
    if fields.keys() != {*record.fields, *record.cached}:
        raise ValueError(f"its `{name}` has the wrong fields")
    cached = {key: fields.pop(key) for key in record.cached}
    value = record.cls(**fields, **dict.fromkeys(record.dropped))
    if cached:
        vars(value).update(cached)
    return value
