"""The table of bases. A basis is a function from a `Request` to a `Basis`."""

from collections.abc import Callable
from dataclasses import dataclass

from batten.smooths.bases import ad, bs, cc, cp, cr, ps, tp
from batten.smooths.bases.shrinkage import shrunk
from batten.smooths.basis import Basis
from batten.smooths.request import Request


@dataclass(frozen=True)
class Entry:
    learn: Callable[[Request], Basis]
    isotropic: bool = False  # It takes any number of variables.
    cyclic: bool = False
    by_values: bool = False  # Its coefficients are already the function's values at its knots.
    marginal: bool = True  # It has one penalty, so that other terms can be built from it.


BASES = {
    "tp": Entry(tp.learn, isotropic=True),
    "ts": Entry(shrunk(tp.learn), isotropic=True),
    "cr": Entry(cr.learn, by_values=True),
    "cs": Entry(shrunk(cr.learn), by_values=True),
    "cc": Entry(cc.learn, cyclic=True, by_values=True),
    "ps": Entry(ps.learn),
    "cp": Entry(cp.learn, cyclic=True),
    "bs": Entry(bs.learn),
    "ad": Entry(ad.learn, marginal=False),
}
