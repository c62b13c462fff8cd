"""Response distributions and their links."""

from batten.families.base import Family
from batten.families.beta import Beta
from batten.families.binomial import Binomial
from batten.families.classes import Classes
from batten.families.distribution import Distribution
from batten.families.gamma import Gamma
from batten.families.gaussian import Gaussian
from batten.families.inverse_gaussian import InverseGaussian
from batten.families.links import LINKS, Link, resolve_link
from batten.families.multinomial import Multinomial
from batten.families.negative_binomial import NegativeBinomial
from batten.families.ordinal import Ordinal
from batten.families.poisson import Poisson
from batten.families.quasibinomial import QuasiBinomial
from batten.families.quasipoisson import QuasiPoisson
from batten.families.scaled_t import ScaledT
from batten.families.table import DISTRIBUTIONS, FAMILIES, resolve_family
from batten.families.tweedie import Tweedie
from batten.families.working import ParameterWorking, Saturated, Working

__all__ = [
    "DISTRIBUTIONS",
    "FAMILIES",
    "LINKS",
    "Beta",
    "Binomial",
    "Classes",
    "Distribution",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Link",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "ParameterWorking",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Saturated",
    "ScaledT",
    "Tweedie",
    "Working",
    "resolve_family",
    "resolve_link",
]
