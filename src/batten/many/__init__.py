"""One model for each group of rows, or for each of many responses."""

from batten.many.fits import Fits
from batten.many.fitting import fit_each

__all__ = ["Fits", "fit_each"]
