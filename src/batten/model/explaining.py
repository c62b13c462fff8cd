"""A model's methods for effects and their figures."""

from batten.fitting.fit import Fit


class Explaining(Fit):
    pass
