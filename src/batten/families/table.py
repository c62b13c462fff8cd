"""The families by name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from batten.errors import BattenError, unknown
from batten.families.base import Family
from batten.families.beta import Beta, JointBeta
from batten.families.binomial import Binomial
from batten.families.box_cox import BoxCox
from batten.families.censored import CensoredGaussian, Lognormal, Weibull
from batten.families.cox import Cox
from batten.families.distribution import Distribution
from batten.families.gamma import Gamma, JointGamma
from batten.families.gaussian import Gaussian, JointGaussian
from batten.families.gev import GEV
from batten.families.gumbel import Gumbel
from batten.families.hurdle import HurdleNegativeBinomial, HurdlePoisson
from batten.families.inverse_gaussian import InverseGaussian
from batten.families.links import Link, resolve_link
from batten.families.multinomial import Multinomial
from batten.families.negative_binomial import JointNegativeBinomial, NegativeBinomial
from batten.families.ordinal import Ordinal
from batten.families.poisson import Poisson
from batten.families.quantile import Quantile
from batten.families.quasibinomial import QuasiBinomial
from batten.families.quasipoisson import QuasiPoisson
from batten.families.scaled_t import JointScaledT, ScaledT
from batten.families.shash import Shash
from batten.families.tweedie import JointTweedie, Tweedie
from batten.families.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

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
        Quantile,
    )
}
DISTRIBUTIONS: dict[str, type[Distribution]] = {
    family.name: family
    for family in (
        JointGaussian,
        JointGamma,
        JointNegativeBinomial,
        JointBeta,
        JointTweedie,
        JointScaledT,
        BoxCox,
        Shash,
        GEV,
        Gumbel,
        ZeroInflatedPoisson,
        ZeroInflatedNegativeBinomial,
        HurdlePoisson,
        HurdleNegativeBinomial,
        Multinomial,
        Ordinal,
        Weibull,
        Lognormal,
        CensoredGaussian,
    )
}
"""Those with a predictor for each parameter. A name in both tables stands for its entry in the first."""
PARTIAL: dict[str, type[Family]] = {Cox.name: Cox}
"""Those whose likelihood is no sum over independent rows."""
_R_SPELLINGS: dict[str, Callable[[], Family]] = {
    "Gamma": Gamma,
    "inverse.gaussian": InverseGaussian,
    "nb": NegativeBinomial,
    "tw": Tweedie,
    "betar": Beta,
    "scat": ScaledT,
    "gaulss": JointGaussian,
    "gammals": partial(JointGamma, link=resolve_link("log")),
    "twlss": JointTweedie,
    "BCCGo": BoxCox,
    "gevlss": GEV,
    "gumbls": Gumbel,
    "zeroinfl": ZeroInflatedPoisson,
    "ziplss": lambda: HurdlePoisson().with_links({"presence": "cloglog"}),
    "cox.ph": lambda: Cox(ties="breslow"),
    "cnorm": CensoredGaussian,
    "qgam": Quantile,
    "multinom": Multinomial,
    "ocat": Ordinal,
    "polr": Ordinal,
}


def resolve_family(
    family: str | Family | type[Family], link: str | Link | Mapping[str, str | Link] | None = None
) -> Family:
    """The family that a name, a class or an object stands for, with `link` in place of its own if given.

    `link` is the first parameter's, or gives links by parameter.
    """
    if isinstance(family, str):
        make = (
            FAMILIES.get(family)
            or DISTRIBUTIONS.get(family)
            or PARTIAL.get(family)
            or _R_SPELLINGS.get(family)
        )
        if make is None:
            raise unknown("family", family, {**FAMILIES, **DISTRIBUTIONS, **PARTIAL})
        family = make()
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if not isinstance(family, Family):
        raise BattenError(
            f'`family` must be a name such as "poisson" or a batten `Family`, not a {type(family).__name__}.'
        )
    if isinstance(link, Mapping):
        if isinstance(family, Distribution) or set(link) - {"mu"}:
            return family.joint().with_links(link)
        link = link.get("mu")
    return family if link is None else replace(family, link=resolve_link(link))
