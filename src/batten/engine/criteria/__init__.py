"""The criteria by which smoothness is chosen. `base.py` has the working model that they share."""

from typing import Literal, TypeAlias

from batten.engine.criteria.base import Criterion
from batten.engine.criteria.gcv import GCV
from batten.engine.criteria.laplace import ML, REML
from batten.engine.criteria.loocv import LOOCV

Method: TypeAlias = Literal["REML", "ML", "GCV", "LOOCV"]

CRITERIA: dict[str, type[Criterion]] = {each.__name__: each for each in (REML, ML, GCV, LOOCV)}
