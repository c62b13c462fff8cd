"""The fitted model that users hold. Its methods are thin, and are grouped by topic in its base classes."""

from typing import Self

from batten.fitting.estimate import fit_model
from batten.fitting.request import Data, Request
from batten.model.checking import Checking
from batten.model.comparing import Comparing
from batten.model.examining import Examining
from batten.model.explaining import Explaining
from batten.model.growing import fit_growing, grows
from batten.model.predicting import Predicting
from batten.model.saving import Saving
from batten.model.summarising import Summarising


class Model(Summarising, Predicting, Comparing, Examining, Explaining, Checking, Saving):
    """An immutable fit of `lm`, `glm`, `gam` or `backfit`."""

    @classmethod
    def estimate(cls, request: Request, data: Data, trace: bool = False) -> Self:
        return (fit_growing if grows(request) else fit_model)(cls, request, data, trace)
