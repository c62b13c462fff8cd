"""Outlines as users give them, and the areas that they enclose, for which Shapely does the geometry."""

from collections.abc import Sequence
from functools import reduce
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError, import_extra
from batten.formula import GivenMatrix, NamedList, label_of

Rings: TypeAlias = list[Array]
"""Closed loops, each with a row for each point. A place is inside if an odd number of them surround it."""


def shapely() -> ModuleType:
    return import_extra("shapely", "space")


def rings(shape: Any, axes: Sequence[str] = ()) -> Rings:
    """The loops of a GeoJSON object, a table of points or a list of those.

    A table's columns are those named as `axes`, or `x` and `y`, or its only two. A row of NA ends a loop.
    """
    if isinstance(shape, NamedList) and isinstance(shape.get("type"), str):
        if "Point" in shape.get("type"):
            raise BattenError("has points where polygons are needed.")
        parts = [shape.get(key) for key in ("features", "geometry", "geometries", "coordinates")]
        return [ring for each in parts if each is not None for ring in rings(each)]
    if isinstance(shape, tuple) and not (shape and is_vector(shape[0])):
        return [ring for each in shape for ring in rings(each, axes)]
    points = _points(shape, axes)
    if np.isinf(points).any():
        raise BattenError("has a point that is infinite.")
    loops = []
    for piece in np.split(points, np.flatnonzero(np.isnan(points).any(axis=1))):
        loop = piece[~np.isnan(piece).any(axis=1)]
        if 0 < len(loop) < 3:
            raise BattenError("has a loop of fewer than three points.")
        if len(loop):
            loops.append(loop if (loop[0] == loop[-1]).all() else np.vstack([loop, loop[:1]]))
    return loops


def is_vector(value: Any) -> bool:
    return isinstance(value, tuple) and bool(value) and all(isinstance(each, float) for each in value)


def _points(table: Any, axes: Sequence[str]) -> Array:
    names: tuple[str, ...] = ()
    columns: Sequence[Any] = ()
    if isinstance(table, NamedList):
        names, columns = table.names, table.values
    elif isinstance(table, GivenMatrix) and isinstance(table.values, np.ndarray):
        names, columns = table.columns, list(table.values.T)
    elif isinstance(table, tuple) and all(is_vector(each) and len(each) == 2 for each in table):
        columns = list(zip(*table, strict=True))
    if "f" in names and "f" not in axes:
        raise BattenError('has known values `f`, which batten cannot impose. For zeros, use bs = "sw".')
    for pair in (axes, ("x", "y")):
        if pair and set(pair) <= set(names):
            columns = [columns[names.index(each)] for each in pair]
            break
    if (
        len(columns) != 2
        or len({np.size(each) for each in columns}) > 1
        or not all(map(_is_numbers, columns))
    ):
        raise BattenError("must hold polygons, or tables of their points with the two columns `x` and `y`.")
    return np.column_stack(columns)


def _is_numbers(column: Any) -> bool:
    return isinstance(column, np.ndarray) or is_vector(column)


def outlines(polys: Any, key: str) -> dict[str, Rings]:
    """Each region's loops by its label, which is a mapping's key, or a feature's property `key` or its id."""
    pairs: list[tuple[Any, Any]]
    if isinstance(polys, NamedList) and polys.get("type") == "FeatureCollection":
        pairs = [(_feature_label(each, key, i), each) for i, each in enumerate(polys.get("features") or ())]
    elif isinstance(polys, NamedList) and not isinstance(polys.get("type"), str):
        pairs = list(zip(polys.names, polys.values, strict=True))
    else:
        raise BattenError("must give each region's outline by its label, as a GeoSeries or a dict does.")
    found: dict[str, Rings] = {}
    for label, shape in pairs:
        try:
            found.setdefault(label_of(label), []).extend([] if shape is None else rings(shape))
        except BattenError as error:
            raise BattenError(f"at `{label_of(label)}` {error}") from None
    return found


def _feature_label(feature: NamedList, key: str, place: int) -> Any:
    candidates = ((feature.get("properties") or NamedList()).get(key), feature.get("id"), place)
    return next(each for each in candidates if each is not None)


def touching(regions: Sequence[Rings]) -> tuple[Any, Any]:
    """The pairs of regions whose outlines meet, if only at a point, and but for rounding."""
    geos, loops = shapely(), [ring for each in regions for ring in each]
    if not loops:
        raise BattenError("has no polygon.")
    owners, points = np.repeat(np.arange(len(regions)), list(map(len, regions))), np.concatenate(loops)
    lines = geos.linestrings(points, indices=np.repeat(np.arange(len(loops)), list(map(len, loops))))
    pairs = owners[geos.STRtree(lines).query(lines, "dwithin", 1e-9 * np.ptp(points, axis=0).max())]
    first, second = np.unique(pairs[:, pairs[0] != pairs[1]], axis=1)
    return first, second


def area(loops: Rings) -> Any:
    """The polygon, with its holes and its separate parts, ready for many queries."""
    geos = shapely()
    polygons = [geos.Polygon(each) for each in loops]
    for each in polygons:
        if not each.is_valid:
            raise BattenError(f"has a loop that crosses itself: {geos.is_valid_reason(each)}.")
    whole = reduce(geos.symmetric_difference, polygons, geos.Polygon())
    if whole.is_empty:
        raise BattenError("encloses no area.")
    geos.prepare(whole)
    return whole
