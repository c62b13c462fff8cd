"""The table of bases. Each has a file with one function, from its `Covariates` to a `Basis` or a draft."""

from batten.smooths.bases import ad, bs, cc, cp, cr, fs, ps, re, sz, tp
from batten.smooths.covariates import Kind

BASES = {
    each.name: each
    for each in [
        Kind("tp", tp.construct, isotropic=True),
        Kind("ts", tp.construct_shrinking, isotropic=True),
        Kind("cr", cr.construct, by_values=True),
        Kind("cs", cr.construct_shrinking, by_values=True, surface="ts"),
        Kind("cc", cc.construct, cyclic=True, by_values=True),
        Kind("ps", ps.construct),
        Kind("cp", cp.construct, cyclic=True),
        Kind("bs", bs.construct),
        Kind("ad", ad.construct, one_penalty=False),
        Kind("re", re.construct, of_levels=True, random=True, centred=False),
        Kind("fs", fs.construct, of_curves=True, random=True, centred=False, one_penalty=False),
        Kind("sz", sz.construct, of_curves=True, centred=False, one_penalty=False),
    ]
}
