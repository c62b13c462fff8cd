"""Which of a model's columns are places: regions, coordinates, or points within a boundary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batten.design.variables import Variable
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.formula import Name, column_names
from batten.inference.effects.axes import Axis
from batten.smooths import Smooth, parse_smooth
from batten.smooths.bases.film import Film
from batten.smooths.bases.kernels import KernelSpline
from batten.smooths.bases.radial import ThinPlate
from batten.smooths.local import nested


def _planes(fit: Fit) -> dict[tuple[str, ...], Film | ThinPlate]:
    """The bases that treat two columns alike, by those columns. A soap film has the last word."""
    names = {each.label: each.expr.name for each in fit.design.variables if isinstance(each.expr, Name)}
    bases = [each for term in fit.design.terms if isinstance(term, Smooth) for each in nested(term.local)]
    return {
        tuple(names[label] for label in each.variables): each
        for kind in (ThinPlate, Film)
        for each in bases
        if isinstance(each, kind) and len(each.variables) == 2 and set(each.variables) <= names.keys()
    }


def coordinates(fit: Fit) -> list[tuple[str, ...]]:
    """The pairs of columns between whose points a smooth measures distance."""
    return list(_planes(fit))


def film_of(fit: Fit, names: Sequence[str]) -> tuple[tuple[str, ...], Film] | None:
    """A soap film of two of these columns, with those columns in its own order."""
    films = ((own, each) for own, each in _planes(fit).items() if isinstance(each, Film))
    return next((each for each in films if set(each[0]) <= set(names)), None)


def on_sphere(fit: Fit, names: Sequence[str]) -> tuple[str, ...] | None:
    """The two columns as latitude and longitude, if a smooth takes them so."""
    for own, each in _planes(fit).items():
        if isinstance(each, KernelSpline) and each.kernel.on_sphere and set(own) == set(names):
            return own
    return None


def fields(fit: Fit) -> list[tuple[Variable, Any]]:
    """The variable of each Markov random field, with the `polys` that it was given, if any."""
    calls = [term.smooth for term in fit.formula.terms if term.smooth and "xt" in dict(term.smooth.keywords)]
    margins = [each for call in calls for each in parse_smooth(call).margins if each.kind.all_levels]
    variables = {each.label: each for each in fit.design.variables}
    return [(variables[each.variables[0]], each.xt.get("polys")) for each in margins]


def default_place(fit: Fit) -> list[str]:
    """The columns of the first Markov field, or else of the first smooth of two coordinates."""
    found = [*(column_names(variable.expr) for variable, _ in fields(fit)), *coordinates(fit)]
    if not found:
        raise BattenError('The model has no smooth of space. Name the place, as in plot_map(["lon", "lat"]).')
    return list(found[0])


def within_boundaries(fit: Fit, typical: dict[str, Axis]) -> dict[str, Axis]:
    """Typical values, by column. The medians of a horseshoe lie on land, and so move to the nearest water."""
    if len(typical) < 2 or (found := film_of(fit, list(typical))) is None:
        return typical
    names, film = found
    point = (np.array([typical[each].numbers[0] for each in names]) - film.origin) / film.cell
    if film.mesh.contains(point[None])[0]:
        return typical
    nodes = film.mesh.inner
    nearest = nodes[np.square(nodes - point).sum(axis=1).argmin()] * film.cell + film.origin
    return typical | {name: replace(typical[name], values=nearest[[i]]) for i, name in enumerate(names)}
