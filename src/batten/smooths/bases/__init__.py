"""The table of bases. Each has a file with one function, from its `Covariates` to a `Basis` or a draft."""

from batten.smooths.bases import ad, bs, cc, cp, cr, fs, ps, re, sz, tp
from batten.smooths.covariates import BasisType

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
        BasisType("ad", ad.construct, one_penalty=False),
        BasisType("re", re.construct, of_levels=True, random=True, centred=False),
        BasisType("fs", fs.construct, of_curves=True, random=True, centred=False, one_penalty=False),
        BasisType("sz", sz.construct, of_curves=True, centred=False, one_penalty=False),
    ]
}
