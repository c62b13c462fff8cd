"""Arrow and Polars columns as stored columns. Only data from those libraries loads this module."""

from typing import Any

import numpy as np

from batten.arrays import Index
from batten.data.columns import Kind, as_logical, labelled
from batten.data.convert import (
    FEW_ROWS,
    Converted,
    days,
    from_categories,
    from_cells,
    from_few_labels,
    from_list,
    unsupported,
)
from batten.errors import import_extra

pa: Any = import_extra("pyarrow", "files")


def is_text(dtype: Any) -> bool:
    return pa.types.is_large_string(dtype) or pa.types.is_string(dtype) or pa.types.is_string_view(dtype)


def from_polars(series: Any, name: str) -> Converted:
    """A Polars Series. An Enum keeps its order of levels; a Categorical has none, and is text."""
    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer():
        # NumPy has no integers of 128 bits.
        return (series.cast(float) if str(dtype).endswith("128") else series).to_numpy(), "number"
    if dtype.is_object():
        return from_list(series.to_list(), name)
    return from_arrow(series.to_arrow(), name, text=type(dtype).__name__ == "Categorical", unordered=True)


def from_field(values: Any, field: Any, *, text: bool = False) -> Converted:
    """A column of an Arrow table. One that Polars wrote is read as `from_polars` would read it."""
    marks = b" ".join(field.metadata or ())
    text = text or b"_PL_CATEGORICAL" in marks
    return from_arrow(values, field.name, text=text, unordered=b"_PL_ENUM" in marks)


def from_arrow(values: Any, name: str, *, text: bool = False, unordered: bool = False) -> Converted:
    """An Arrow array, chunked or not. With `text`, a dictionary is only an encoding, not an order."""
    dtype, types = values.type, pa.types
    if is_text(dtype):
        if len(values) <= FEW_ROWS:
            return from_few_labels(values.to_pylist())
        return from_arrow(values.dictionary_encode(), name, text=True)
    if types.is_floating(dtype) or types.is_integer(dtype):
        return values.to_numpy(zero_copy_only=False), "number"
    if types.is_dictionary(dtype):
        codes, dictionary = dictionary_parts(values)
        labels = dictionary.to_pylist()
        if text:
            return labelled(codes, labels, sort=True), "text"
        return from_categories(codes, labels, dtype.ordered and not unordered)
    if types.is_boolean(dtype):
        if not values.null_count:
            return as_logical(np.asarray(values)), "logical"
        return as_logical(np.asarray(values.fill_null(False)), np.asarray(values.is_null())), "logical"
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        kind: Kind = "instant" if types.is_timestamp(dtype) and dtype.tz else "date"
        return days(values.to_numpy(zero_copy_only=False)), "number" if types.is_duration(dtype) else kind
    if types.is_decimal(dtype) or types.is_null(dtype):
        # By way of text, which alone gives the nearest float to a decimal.
        return from_arrow(values.cast(pa.string()).cast(pa.float64()), name)
    if types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype):
        return _from_lists(values, name)
    raise unsupported(name, f"values of type {dtype}")


def _from_lists(values: Any, name: str) -> Converted:
    compute: Any = import_extra("pyarrow.compute", "files")
    cells, kind = from_arrow(compute.list_flatten(values), name)
    if kind != "number":
        raise unsupported(name, "lists of other things than numbers")
    return from_cells(cells, np.asarray(compute.list_value_length(values).fill_null(0)), name)


def dictionary_parts(values: Any) -> tuple[Index, Any]:
    """The codes of a dictionary array, with -1 for null, and its dictionary."""
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    indices = values.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    return indices.to_numpy(), values.dictionary
