"""What a smooth's `xt` may hold besides constants: named lists and matrices, copied from Python's objects."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from batten.data.columns import number_label
from batten.errors import BattenError


@dataclass(frozen=True)
class NamedList:
    """R's `list(a = 1, b = 2)`. A mapping, a table with text in it and a GeoJSON object become one."""

    names: tuple[str, ...] = ()
    values: tuple[Any, ...] = ()

    def get(self, name: str) -> Any:
        return self.values[self.names.index(name)] if name in self.names else None


@dataclass(frozen=True, eq=False)
class GivenMatrix:
    """Numbers in a dense or a sparse array, with the labels of a table's rows and columns if it was one."""

    values: Any
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()


def is_object(value: Any) -> bool:
    """Whether it is more than a constant or a vector."""
    if isinstance(value, tuple):
        return any(isinstance(each, tuple | NamedList | GivenMatrix) for each in value)
    return isinstance(value, NamedList | GivenMatrix)


def label_of(value: Any) -> str:
    """The level that a key or an item names: 7, 7.0 and "7" are one."""
    if type(value) is str:
        return value
    return number_label(float(value)) if isinstance(value, Real) else str(value)


def plain(value: Any, depth: int = 0) -> Any:
    """A copy as plain data, which later changes to the original do not reach, and a model file can hold."""
    if type(value) in (list, tuple) and (kinds := set(map(type, value))) in ({str}, {int}):
        return tuple(value if str in kinds else map(float, value))  # A graph has thousands of these.
    if value is None or isinstance(value, str | bool):
        return str(value) if isinstance(value, str) else value
    if isinstance(value, float | int | Real):
        return float(value)
    if depth > 20:
        raise BattenError("holds itself, or is nested too deeply")
    if hasattr(value, "__geo_interface__"):
        return _geography(value.__geo_interface__)
    if isinstance(value, Mapping) and isinstance(value.get("type"), str):
        return _geography(value)
    if isinstance(value, Mapping) or (isinstance(value, pd.Series) and _holds_objects(value)):
        return NamedList(
            tuple(label_of(key) for key, _ in value.items()),
            tuple(plain(each, depth + 1) for _, each in value.items()),
        )
    if hasattr(value, "tocsr"):
        from scipy.sparse import csr_array

        return GivenMatrix(csr_array(value, dtype=np.float64, copy=True))
    if hasattr(value, "columns"):
        return _table(value)
    if isinstance(value, np.ndarray | np.generic):
        if value.ndim == 2 and value.dtype.kind in "biuf":
            return GivenMatrix(np.array(value, np.float64))
        return plain(value.tolist(), depth + 1)
    if isinstance(value, Collection):
        return tuple([plain(each, depth + 1) for each in value])
    if value is pd.NA:
        return np.nan
    raise BattenError(f"holds an object of type {type(value).__name__}, which no basis reads")


def _holds_objects(series: pd.Series) -> bool:
    return series.dtype == object and not all(map(pd.api.types.is_scalar, series))


def _table(table: Any) -> GivenMatrix | NamedList:
    """A frame of pandas, Polars or Arrow."""
    rows = tuple(map(label_of, getattr(table, "index", ())))
    if not isinstance(table, pd.DataFrame):
        names = getattr(table, "column_names", None) or table.columns
        table = pd.DataFrame({name: np.asarray(table[name]) for name in names})
    columns = tuple(map(label_of, table.columns))
    if all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        return GivenMatrix(table.to_numpy(np.float64, copy=True, na_value=np.nan), rows, columns)
    return NamedList(columns, tuple(plain(each.tolist()) for _, each in table.items()))


def _geography(shape: Any) -> Any:
    """A GeoJSON object (RFC 7946), with each ring or line of points as a matrix."""
    if isinstance(shape, Mapping):
        keys = ("type", "id", "features", "geometry", "geometries", "coordinates")
        own = {key: _geography(shape[key]) for key in keys if key in shape}
        if properties := shape.get("properties"):
            own["properties"] = plain({k: v for k, v in properties.items() if isinstance(v, str | Real)})
        return NamedList(tuple(own), tuple(own.values()))
    if not isinstance(shape, list | tuple):
        return plain(shape)
    if shape and isinstance(shape[0], list | tuple) and shape[0] and isinstance(shape[0][0], Real):
        return GivenMatrix(np.array([point[:2] for point in shape], np.float64))
    return tuple(map(_geography, shape))
