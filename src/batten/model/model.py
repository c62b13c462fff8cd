"""The fitted model that users hold. Its methods are thin, and are grouped by topic in its base classes."""

from batten.model.comparing import Comparing
from batten.model.explaining import Explaining
from batten.model.predicting import Predicting
from batten.model.saving import Saving
from batten.model.summarising import Summarising


class Model(Summarising, Predicting, Comparing, Explaining, Saving):
    """An immutable fit of `lm`, `glm`, `gam` or `backfit`."""
