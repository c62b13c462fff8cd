"""A model's methods for refitting, testing and selecting."""

from batten.fitting.fit import Fit


class Comparing(Fit):
    pass
