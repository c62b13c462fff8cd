"""The families by name."""

from dataclasses import replace

from batten.errors import BattenError, unknown
from batten.families.base import Family
from batten.families.beta import Beta
from batten.families.binomial import Binomial
from batten.families.gamma import Gamma
from batten.families.gaussian import Gaussian
from batten.families.inverse_gaussian import InverseGaussian
from batten.families.links import Link, resolve_link
from batten.families.negative_binomial import NegativeBinomial
from batten.families.poisson import Poisson
from batten.families.quasibinomial import QuasiBinomial
from batten.families.quasipoisson import QuasiPoisson
from batten.families.scaled_t import ScaledT
from batten.families.tweedie import Tweedie

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Binomial,
        Poisson,
        Gamma,
        InverseGaussian,
        QuasiPoisson,
        QuasiBinomial,
        NegativeBinomial,
        Tweedie,
        Beta,
        ScaledT,
    )
}
_R_SPELLINGS = {
    "Gamma": "gamma",
    "inverse.gaussian": "inverse_gaussian",
    "nb": "negative_binomial",
    "tw": "tweedie",
    "betar": "beta",
    "scat": "scaled_t",
}


def resolve_family(family: str | Family | type[Family], link: str | Link | None = None) -> Family:
    """The family that a name, a class or an object stands for, with `link` in place of its own if given."""
    if isinstance(family, str):
        name = _R_SPELLINGS.get(family, family)
        if name not in FAMILIES:
            raise unknown("family", family, FAMILIES)
        family = FAMILIES[name]
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if not isinstance(family, Family):
        raise BattenError(
            f'`family` must be a name such as "poisson" or a batten `Family`, not a {type(family).__name__}.'
        )
    return family if link is None else replace(family, link=resolve_link(link))
