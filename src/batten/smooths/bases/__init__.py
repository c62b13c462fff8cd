"""The table of bases. Each has a file with one function, from its `Covariates` to a `Basis` or a draft."""

from typing import Any

from batten.smooths.bases import ad, bs, cc, cp, cr, ds, fs, gp, mrf, ordered, pl, ps, re, so, sos, sz, tp
from batten.smooths.covariates import BasisType
from batten.smooths.graphs import SOURCES

_OF_DISTANCE: dict[str, Any] = {"isotropic": True, "splines": False, "whole_m": False, "extras": tp.EXTRAS}
_FILM: dict[str, Any] = {"isotropic": True, "splines": False, "several_k": True, "extras": so.EXTRAS}

BASES = {
    each.name: each
    for each in [
        BasisType("tp", tp.construct, isotropic=True, extras=tp.EXTRAS),
        BasisType("ts", tp.construct_shrinking, isotropic=True, extras=tp.EXTRAS),
        BasisType("cr", cr.construct, by_values=True),
        BasisType("cs", cr.construct_shrinking, by_values=True, surface="ts"),
        BasisType("cc", cc.construct, cyclic=True, by_values=True),
        BasisType("ps", ps.construct),
        BasisType("cp", cp.construct, cyclic=True),
        BasisType("bs", bs.construct),
        BasisType("pl", pl.construct, by_values=True, splines=False, counted=True),
        BasisType("ad", ad.construct, one_penalty=False, pairs=True, several_k=True),
        BasisType("ord", ordered.construct, of_levels=True, ordered_levels=True),
        BasisType("re", re.construct, of_levels=True, random=True, centred=False, companion=True),
        BasisType("fs", fs.construct, of_curves=True, random=True, centred=False, one_penalty=False),
        BasisType("mrf", mrf.construct, of_levels=True, extras=SOURCES, all_levels=mrf.all_levels),
        BasisType("gp", gp.construct, **_OF_DISTANCE),
        BasisType("ds", ds.construct, **_OF_DISTANCE),
        BasisType("sos", sos.construct, **_OF_DISTANCE),
        BasisType("so", so.construct, **_FILM),
        BasisType("sf", so.construct_shore, **_FILM),
        BasisType("sw", so.construct_inner, companion=True, **_FILM),
        BasisType("sz", sz.construct, of_curves=True, centred=False, one_penalty=False),
    ]
}
