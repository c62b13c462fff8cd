"""A model's methods for effects, diagnostics and figures."""

from batten.fitting.fit import Fit


class Explaining(Fit):
    pass
