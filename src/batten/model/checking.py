"""A model's methods for diagnostics and resampling."""

from batten.fitting.fit import Fit


class Checking(Fit):
    pass
