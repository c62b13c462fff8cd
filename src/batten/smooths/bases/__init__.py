"""The table of bases. A basis is a function from a `Request` to a `Basis`."""

from collections.abc import Callable
from dataclasses import dataclass

from batten.smooths.bases import ad, bs, cc, cp, cr, ps, tp
from batten.smooths.basis import Basis
from batten.smooths.request import Request


@dataclass(frozen=True)
class Entry:
    learn: Callable[[Request], Basis]
    isotropic: bool = False  # It takes any number of variables.
    cyclic: bool = False
    by_values: bool = False  # Its coefficients are already the function's values at its knots.
    shrinkage: tuple[float, ...] = ()  # The penalties of its null functions, over the least of the others.
    one_penalty: bool = True  # Only then can other terms be built from it.


BASES = {
    "tp": Entry(tp.learn, isotropic=True),
    "ts": Entry(tp.learn, isotropic=True, shrinkage=(0.1,)),
    "cr": Entry(cr.learn, by_values=True),
    "cs": Entry(cr.learn, by_values=True, shrinkage=(0.1, 0.01)),
    "cc": Entry(cc.learn, cyclic=True, by_values=True),
    "ps": Entry(ps.learn),
    "cp": Entry(cp.learn, cyclic=True),
    "bs": Entry(bs.learn),
    "ad": Entry(ad.learn, one_penalty=False),
}
