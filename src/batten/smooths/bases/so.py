"""`so`: the soap film (Wood, Bravington and Hedley 2008), which never smooths across its boundary.

It is the sum of two parts that can also stand alone. `sf` is a film stretched from a cyclic spline along
each loop of the boundary. `sw` is zero on the boundary, and is bent by a load at each inner knot.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array
from batten.errors import BattenError
from batten.smooths import geometry
from batten.smooths.bases.cp import periodic_splines
from batten.smooths.bases.film import Film, Mesh
from batten.smooths.bases.knots import roughness_root
from batten.smooths.bases.thinning import thin_points
from batten.smooths.basis import Basis, from_root
from batten.smooths.covariates import MAX_K, Covariates
from batten.smooths.draft import BasisDraft, ColumnSums
from batten.smooths.local import Curve

EXTRAS = ("bnd", "nmax", "n.knots")
CELLS, MOST_CELLS = 200, 1000
"""Along the longer side of the boundary."""
MOST_VALUES = 50_000_000
"""Nodes times columns."""
KNOTS = 60
MOST_LOOPS = 50
LEAST_SHARE = 1e-3
"""A node nearer to the shore than this share of a cell is taken to be so far, which bounds 1/share."""


class FilmPart(NamedTuple):
    """Columns by their values at the nodes, with the penalty scale·diag(diagonal)."""

    values: Array
    diagonal: Array
    scale: float
    rotation: Array


def construct(covariates: Covariates, shore: bool = True, inner: bool = True) -> BasisDraft:
    """A penalty for each loop, ∫ f″² along it, and then ∫∫ (∇²f)² over the inside."""
    film = _empty_film(covariates)
    film.require_inside((covariates.values - film.origin) / film.cell, "data")
    sizes = _loop_sizes(covariates, film.mesh) if shore else []
    knots = _knots(covariates, film) if inner else np.zeros((0, 2))
    size = sum(sizes) + len(knots)
    if size > MAX_K or size * film.mesh.size > MOST_VALUES:
        most = min(MAX_K, MOST_VALUES // film.mesh.size)
        raise covariates.error(
            f"has {size:,} columns, and the limit on this mesh is {most:,}. Lower k, the knots or `nmax`."
        )
    solve, from_shore = _laplace(film.mesh)
    pieces = [_along_loop(film, loop, k, solve, from_shore) for loop, k in enumerate(sizes)]
    if inner:
        pieces.append(_under_loads(film, knots, solve))
    values, diagonals, scales, rotations = zip(*pieces, strict=True)
    local = replace(film, values=np.hstack(values))
    basis = Basis(local, None, block_diag(*diagonals), scales, block_diag(*rotations))
    return BasisDraft(basis, (partial(_all_inside, covariates.term),))


def _all_inside(term: str, basis: Basis, sums: ColumnSums) -> Basis:
    """The survey, which was checked first, has only a sample of very many points."""
    if np.isnan(sums.totals).any():
        raise BattenError(f"{term} has data outside its boundary. Leave it out, or widen the boundary.")
    return basis


def construct_shore(covariates: Covariates) -> BasisDraft:
    return construct(covariates, inner=False)


def construct_inner(covariates: Covariates) -> BasisDraft:
    return construct(covariates, shore=False)


def _empty_film(covariates: Covariates) -> Film:
    labels, boundary = covariates.margin.variables, covariates.margin.xt.get("bnd")
    if len(labels) != 2 or boundary is None or covariates.margin.m:
        raise covariates.error(
            'needs two variables, a boundary and no `m`, as in s(x, y, bs = "so", xt = list(bnd = shore)).'
        )
    cells, geos = covariates.count("nmax", 10) or CELLS, geometry.shapely()
    try:
        region = geometry.area(geometry.rings(boundary, [each.strip("`") for each in labels]))
    except BattenError as error:
        raise covariates.error(f"has a `bnd` that {error}") from None
    loops = [geos.get_coordinates(each) for each in geos.get_rings(geos.get_parts(region))]
    if cells > MOST_CELLS or len(loops) > MOST_LOOPS:
        raise covariates.error(
            f"has nmax = {cells} and {len(loops)} loops. The limits are {MOST_CELLS:,} and {MOST_LOOPS}."
        )
    low, high = np.reshape(region.bounds, (2, 2))
    cell = float((high - low).max() / cells)
    # The odd margin keeps the nodes off the straight edges that lie at round coordinates.
    origin = low - cell * np.array([1.4142, 1.5772])
    mesh = Mesh(tuple((each - origin) / cell for each in loops))
    if len(mesh.inner) < 20:
        raise covariates.error("has a boundary that is too narrow for its mesh. Raise `nmax` in `xt`.")
    return Film(labels, origin, cell, mesh, np.zeros((mesh.size, 0)))


def _loop_sizes(covariates: Covariates, mesh: Mesh) -> list[int]:
    """k for each loop, but for a small island no more than the mesh can tell apart."""
    margin = covariates.margin
    sizes = [margin.k or round((margin.default_k or 10) * margin.growth), *margin.further_k]
    if len(sizes) not in (1, len(mesh.loops)) or min(sizes) < 4:
        raise covariates.error(f"needs one k of at least 4, or one for each of its {len(mesh.loops)} loops.")
    return np.minimum(sizes, np.maximum(mesh.shore_counts // 4, 4)).tolist()


def _knots(covariates: Covariates, film: Film) -> Array:
    """Those that were given; or nodes that cover the inside evenly, and keep away from the shore."""
    if covariates.knots is not None:
        knots = (np.unique(covariates.knots, axis=0) - film.origin) / film.cell
        film.require_inside(knots, "knots")
        return knots
    from scipy.spatial import KDTree

    nodes = film.mesh.inner.astype(np.float64)
    default = min(round(KNOTS * covariates.margin.growth), max(len(covariates.values) // 3, 2))
    count = covariates.count("n.knots", 1) or (default if covariates.alone else min(default, 25))
    clear = nodes[~film.mesh.coastal[tuple(film.mesh.inner.T)]]
    if count > min(len(clear) // 4, MAX_K):
        raise covariates.error(f"has too small a mesh for {count:,} knots. Lower `n.knots` or raise `nmax`.")
    # The centre of a stretch that bends round a headland can lie on land.
    return clear[np.unique(KDTree(clear).query(thin_points(clear, count)[0])[1])]


def _laplace(mesh: Mesh) -> tuple[Any, Any]:
    """A solver for A, and the B, with which −∇²f = A·(f inside) − B·(f on the shore).

    These are five-point differences, in which an arm that the shore cuts to a share θ has the weight 1/θ
    (Gibou et al. 2002). That keeps A symmetric and the error of second order.
    """
    from scipy import sparse
    from scipy.sparse.linalg import splu

    count = len(mesh.inner)
    starts = mesh.inner.repeat(4, axis=0)
    ends = starts + np.tile([[1, 0], [-1, 0], [0, 1], [0, -1]], (count, 1))
    nodes, shares = mesh.numbering[tuple(ends.T)], np.ones(len(ends))
    near = mesh.coastal[tuple(np.minimum(starts, ends).T)]
    nodes[near], shares[near] = mesh.toward(starts[near].astype(np.float64), ends[near])
    weights = 1 / np.maximum(shares, LEAST_SHARE)
    arms = sparse.csc_array((weights, (np.arange(count).repeat(4), nodes)), (count, mesh.size))
    matrix = sparse.diags_array(weights.reshape(-1, 4).sum(axis=1)) - arms[:, :count]
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A").solve, arms[:, count:]


def _along_loop(film: Film, loop: int, k: int, solve: Any, from_shore: Any) -> FilmPart:
    """The harmonic functions that are a cyclic spline on one loop, and zero on the others."""
    counts, knots = film.mesh.shore_counts, np.linspace(0, 1, k)
    splines, wrap = periodic_splines(knots, 3)
    by_values = wrap @ np.linalg.inv(splines.matrix(knots[:-1]) @ wrap)
    curve = from_root(Curve("", splines), by_values, roughness_root(splines, 2) @ by_values, k - 2)
    shore, first = np.zeros((counts.sum(), k - 1)), counts[:loop].sum()
    shore[first : first + counts[loop]] = (
        splines.matrix(np.arange(counts[loop]) / counts[loop]) @ curve.matrix
    )
    length = film.mesh.lengths[loop].sum() * film.cell
    values = np.vstack([solve(from_shore @ shore), shore])
    return FilmPart(values, curve.diagonals, curve.scales[0] / length**3, curve.to_textbook)


def _under_loads(film: Film, knots: Array, solve: Any) -> FilmPart:
    """The f with ∇²f = g, where ∇²g is a load at one knot, and both are zero on the shore."""
    count = len(film.mesh.inner)
    bends = solve(film.mesh.interpolation(knots)[:, :count].T.toarray())
    values = solve(bends)
    # A knot on the shore bears no load.
    sizes = np.abs(values).max(axis=0)
    loaded = sizes > 1e-9 * sizes.max()
    if not loaded.any():
        raise BattenError("A soap film has all its knots on its boundary. Move them inside.")
    bends, values = bends[:, loaded] / sizes[loaded], values[:, loaded] / sizes[loaded]
    penalty, rotation = np.linalg.eigh(bends.T @ bends)
    values = np.pad(values @ rotation, ((0, film.mesh.size - count), (0, 0)))
    diagonal = np.maximum(penalty / penalty[-1], 1e-15)[None]
    return FilmPart(values, diagonal, float(penalty[-1]) / film.cell**2, rotation)
