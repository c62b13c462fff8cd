"""A model's methods that write files."""

from batten.fitting.fit import Fit


class Saving(Fit):
    pass
