"""A model's methods for intervals, doses, influence and collinearity."""

from batten.fitting.fit import Fit


class Examining(Fit):
    pass
