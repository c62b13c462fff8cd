"""The bases of smooth terms in a model file.

The kernels check no bounds. So a reader makes sure that its basis gives only columns below its size,
whatever the new rows hold.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from batten.design.variables import Variable
from batten.engine.splines import BSplines
from batten.formula import Constant, column_suffixes
from batten.smooths.bases.film import Film, Mesh
from batten.smooths.bases.kernels import KERNELS, Kernel, KernelSpline
from batten.smooths.bases.radial import ThinPlate
from batten.smooths.bases.so import MOST_CELLS
from batten.smooths.local import Curve, Indicator, Local, Product, Projected, Scaled, Slope
from batten.smooths.summed import Summed
from batten.storage.entries import LARGEST_INDEX, Document, Entry, Kind, attributes, read_kind, write_kind

Variables: TypeAlias = Mapping[str, Variable]

MOST_DEGREE = 100
"""A spline's table of polynomials grows with the square of its degree."""


def write_basis(basis: Local, kinds: Mapping[str, Kind] | None = None) -> Document:
    return write_kind(kinds or BASES, basis)


def read_basis(entry: Entry, variables: Variables, kinds: Mapping[str, Kind] | None = None) -> Local:
    basis = read_kind(entry, kinds or BASES, variables)
    entry.require(0 < basis.size <= LARGEST_INDEX, "has no columns, or too many")
    return basis


def read_variable(entry: Entry, variables: Variables) -> Variable:
    """The variable whose label this is."""
    entry.require(entry.text() in variables, "is not one of the model's variables")
    return variables[entry.value]


def _numeric(entry: Entry, variables: Variables) -> str:
    variable = read_variable(entry, variables)
    entry.require(variable.levels is None and not column_suffixes(variable.expr), "is not one number a row")
    return variable.label


def write_bsplines(splines: BSplines) -> Document:
    return attributes(splines, "knots", "degree", "beyond")


def read_bsplines(entry: Entry) -> BSplines:
    degree = entry["degree"].whole(0, MOST_DEGREE)
    knots = entry["knots"].ascending(2 * degree + 2)
    width = float(knots[-degree - 1]) - float(knots[degree])
    entry.require(1e-290 < width < math.inf, "has knots that span no range")
    return BSplines(knots, degree, entry["beyond"].choice(("linear", "polynomial", "periodic")))


def _read_thin_plate(entry: Entry, variables: Variables) -> ThinPlate:
    labels = entry["variables"].each(_numeric, variables)
    knots = entry["knots"].finite(len(labels), None)
    entry.require(knots.size, "has no knots")
    return ThinPlate(
        labels,
        entry["centre"].finite(len(labels)),
        knots,
        entry["order"].whole(len(labels) // 2 + 1, MOST_DEGREE),
        entry["weights"].numbers(knots.shape[1], None),
    )


def _write_kernel(spline: KernelSpline) -> Document:
    own = attributes(spline, "variables", "centre", "knots", "order")
    return {
        **own,
        "weights": spline.delta,
        **attributes(spline.kernel, "name", "shape", "range", "on_sphere"),
    }


def _read_kernel(entry: Entry, variables: Variables) -> KernelSpline:
    labels, on_sphere = entry["variables"].each(_numeric, variables), entry["on_sphere"].flag()
    kernel = Kernel(
        entry["name"].choice(KERNELS), entry["shape"].number(), entry["range"].number(), on_sphere
    )
    entry.require(kernel.is_valid and (len(labels) == 2 or not on_sphere), "has a kernel that does not exist")
    knots = entry["knots"].finite(len(labels) + on_sphere, None)
    entry.require(knots.size, "has no knots")
    centre, weights = entry["centre"].finite(len(knots)), entry["weights"].numbers(knots.shape[1], None)
    return KernelSpline(labels, centre, knots, entry["order"].whole(1, MOST_DEGREE), weights, kernel)


def _read_film(entry: Entry, variables: Variables) -> Film:
    labels, cell = entry["variables"].each(_numeric, variables), entry["cell"].number()
    loops = entry["loops"].each(Entry.finite, None, 2)
    fits = all(len(each) > 3 and 1 <= each.min() <= each.max() <= MOST_CELLS + 2 for each in loops)
    entry.require(len(labels) == 2 and cell > 0 and loops and fits, "has a boundary that is off its mesh")
    mesh = Mesh(loops)
    return Film(labels, entry["origin"].finite(2), cell, mesh, entry["values"].numbers(mesh.size, None))


def read_indicator(entry: Entry, variables: Variables) -> Indicator:
    factors = entry["variables"].each(read_variable, variables)
    counts = tuple(len(each.levels or ()) for each in factors)
    entry.require(counts and 0 < math.prod(counts) < 2**63, "needs factors")
    kept = entry["kept"].optional(Entry.indices, math.prod(counts))
    return Indicator(tuple(each.label for each in factors), counts, kept)


def _read_product(entry: Entry, variables: Variables) -> Product:
    margins = entry["margins"].each(read_basis, variables)
    entry.require(margins, "has no margins")
    return Product(margins)


def _read_projected(entry: Entry, variables: Variables) -> Projected:
    inner = read_basis(entry["basis"], variables)
    return Projected(inner, entry["matrix"].numbers(inner.size, None))


def _read_summed(entry: Entry, variables: Variables) -> Summed:
    own = entry["variables"].each(read_variable, variables)
    entry.require(own, "has no variables")
    # Within the sum there are only these variables, and each is one cell.
    cells = {each.label: replace(each, expr=Constant(0.0, each.label)) for each in own}
    return Summed(read_basis(entry["basis"], cells), tuple(cells))


BASES = {
    "summed": Kind(
        Summed, lambda own: {"basis": write_basis(own.inner), "variables": own.variables}, _read_summed
    ),
    "bsplines": Kind(
        Curve,
        lambda curve: {"variable": curve.variable, **write_bsplines(curve.splines)},
        lambda entry, variables: Curve(_numeric(entry["variable"], variables), read_bsplines(entry)),
    ),
    "thin_plate": Kind(
        ThinPlate,
        lambda plate: {**attributes(plate, "variables", "centre", "knots", "order"), "weights": plate.delta},
        _read_thin_plate,
    ),
    "kernel": Kind(KernelSpline, _write_kernel, _read_kernel),
    "soap_film": Kind(
        Film,
        lambda film: {**attributes(film, "variables", "origin", "cell", "values"), "loops": film.mesh.loops},
        _read_film,
    ),
    "linear": Kind(
        Slope,
        lambda slope: {"variable": slope.variable},
        lambda entry, variables: Slope(_numeric(entry["variable"], variables)),
    ),
    "indicator": Kind(
        Indicator, lambda groups: {"variables": groups.factors, "kept": groups.kept}, read_indicator
    ),
    "product": Kind(
        Product, lambda product: {"margins": [write_basis(each) for each in product.factors]}, _read_product
    ),
    "projected": Kind(
        Projected, lambda own: {"basis": write_basis(own.inner), "matrix": own.matrix}, _read_projected
    ),
    "scaled": Kind(
        Scaled,
        lambda scaled: {"basis": write_basis(scaled.inner), "by": scaled.by},
        lambda entry, variables: Scaled(
            read_basis(entry["basis"], variables), _numeric(entry["by"], variables)
        ),
    ),
}
