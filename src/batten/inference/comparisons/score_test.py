"""Rao's (1948) score test, which needs the smaller model's fit and only the larger model's columns."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array, Mask
from batten.data import Columns
from batten.design.design import Design
from batten.design.frame import Frame
from batten.engine.factor import factorise
from batten.engine.gram import Gram
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay
from batten.fitting.profile import training_columns
from batten.learning.training import raw_source


def require_plain(fit: Fit) -> None:
    if type(fit) is not Fit or fit.request.kind not in ("lm", "glm"):
        raise BattenError("Rao's test is for `lm` and `glm` fits of one linear predictor. Leave out `test=`.")


def rao(small: Fit, coef: Array, large: Fit, left_out: Mask | None = None) -> float:
    """U'I⁻¹U for the score and expected information of `large`, where `small` has these coefficients.

    The columns `left_out` are no part of the larger model.
    """
    data, own, other = large.training_data(), large.frame.selection, small.frame.selection
    data = replace(data, extra=small.training_data().extra | data.extra)
    selection = replace(own, names=(*own.names, *other.names), lags=(*own.lags, *other.lags))
    replay = Replay(small.design, small.frame.offsets)
    score, information = raw_source(data, selection).sum(
        partial(_sums, large.frame, large.design, small.family, replay, coef)
    )
    dropped = large.solution.aliased if left_out is None else large.solution.aliased | left_out
    try:
        return float(score @ factorise(information, large.solution.penalty, dropped).solve(score))
    except np.linalg.LinAlgError:
        return np.nan


@np.errstate(all="ignore")
def _sums(
    frame: Frame, design: Design, family: Family, smaller: Replay, coef: Array, columns: Columns
) -> tuple[Array, Gram]:
    rows, eta = frame(columns), smaller(training_columns(frame, [], columns)[0]).eta(coef)
    matrix, working = design.matrix(rows.variables), family.working(np.asarray(rows.y), eta)
    return matrix.transpose_matvec(rows.mass() * working.score), matrix.gram(rows.mass() * working.expected)
