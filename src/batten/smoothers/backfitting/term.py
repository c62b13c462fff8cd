"""What backfitting asks of a smoother."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.engine.splines import BSplines
from batten.smoothers.backfitting.spec import Spec
from batten.smooths import Part, Smooth
from batten.smooths.local import Local


class Directions(NamedTuple):
    """The nonlinear curves that a smoother passes, as columns of coefficients for its fine B-splines."""

    curves: Array
    roughness: Array
    """A diagonal penalty on the curves, under which they have about the smoother's degrees of freedom."""
    masses: Array
    """The weight that lies under each B-spline, which measures how far apart two curves are."""


class Action(NamedTuple):
    """A smoother under the current weights. Smoothing r gives the curves Φ·matrix·Φ'W·r."""

    matrix: Array
    penalty: Array
    """For a spline, the diagonal of the prior precision. Local regression has none."""


class SmootherTerm(Protocol):
    """A smoother of one or two variables. A `tally` is what it needs to know of the weights."""

    @property
    def spec(self) -> Spec: ...

    @property
    def local(self) -> Local:
        """Fine B-splines, which sum to one."""

    @property
    def polynomials(self) -> Array:
        """The B-spline coefficients of the polynomials that it reproduces, without the constant."""

    @property
    def follows_tally(self) -> bool:
        """Whether `action` needs the tally of the current weights."""

    def tally(self, variables: Columns, weights: Array) -> Array:
        """One chunk's share."""

    def directions(self, tally: Array) -> Directions: ...

    def action(self, directions: Directions, gram: Array, tally: Array) -> Action:
        """`gram` is Φ'WΦ, for the curves Φ less their weighted regression on the polynomials."""


@dataclass(frozen=True)
class Reduced:
    """A term with the columns that it has for now: its polynomials, then its directions, all centred."""

    term: SmootherTerm
    means: Array
    """Those of the B-splines, over the training rows."""
    directions: Directions

    @property
    def linear(self) -> int:
        """The number of polynomials."""
        return self.term.polynomials.shape[1]

    @property
    def transform(self) -> Array:
        columns = np.hstack([self.term.polynomials, self.directions.curves])
        return columns - self.means @ columns

    def smooth(self) -> Smooth:
        """The term as a design holds it."""
        spec, transform = self.term.spec, self.transform
        size = transform.shape[1]
        part = Part(spec.label, slice(0, size), spec.variables, None, None, spec.function, size + 1, ())
        return Smooth(self.term.local, transform, (part,), spec.variables)

    def nearest(self, curve: Array) -> Array:
        """The coefficients that come closest to a curve, which is given by its B-spline coefficients."""
        root = np.sqrt(self.directions.masses)
        columns = self.transform * root[:, None]
        lengths = np.linalg.norm(columns, axis=0) + 1e-300
        return np.linalg.lstsq(columns / lengths, curve * root)[0] / lengths


def greville(splines: BSplines) -> Array:
    """The coefficients of x among cubic B-splines, which are also good places to interpolate at."""
    knots = splines.knots
    return knots[1:-3] + ((knots[2:-2] - knots[1:-3]) + (knots[3:-1] - knots[1:-3])) / 3
