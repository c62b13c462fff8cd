"""Response distributions and their links."""

from batten.families.base import Family
from batten.families.beta import Beta
from batten.families.binomial import Binomial
from batten.families.box_cox import BoxCox
from batten.families.censored import CensoredGaussian, Lognormal, Weibull
from batten.families.classes import Classes
from batten.families.cox import Cox
from batten.families.distribution import Distribution
from batten.families.gamma import Gamma
from batten.families.gaussian import Gaussian
from batten.families.gev import GEV
from batten.families.gumbel import Gumbel
from batten.families.hurdle import HurdleNegativeBinomial, HurdlePoisson
from batten.families.inverse_gaussian import InverseGaussian
from batten.families.links import LINKS, Link, power, resolve_link
from batten.families.multinomial import Multinomial
from batten.families.negative_binomial import NegativeBinomial
from batten.families.ordinal import Ordinal
from batten.families.poisson import Poisson
from batten.families.quantile import Quantile
from batten.families.quasibinomial import QuasiBinomial
from batten.families.quasipoisson import QuasiPoisson
from batten.families.scaled_t import ScaledT
from batten.families.shash import Shash
from batten.families.table import DISTRIBUTIONS, FAMILIES, resolve_family
from batten.families.tweedie import Tweedie
from batten.families.working import ParameterWorking, Saturated, Working
from batten.families.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

__all__ = [
    "DISTRIBUTIONS",
    "FAMILIES",
    "GEV",
    "LINKS",
    "Beta",
    "Binomial",
    "BoxCox",
    "CensoredGaussian",
    "Classes",
    "Cox",
    "Distribution",
    "Family",
    "Gamma",
    "Gaussian",
    "Gumbel",
    "HurdleNegativeBinomial",
    "HurdlePoisson",
    "InverseGaussian",
    "Link",
    "Lognormal",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "ParameterWorking",
    "Poisson",
    "Quantile",
    "QuasiBinomial",
    "QuasiPoisson",
    "Saturated",
    "ScaledT",
    "Shash",
    "Tweedie",
    "Weibull",
    "Working",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "power",
    "resolve_family",
    "resolve_link",
]
