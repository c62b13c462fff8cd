"""Each term's part of the linear predictor at new rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.design.design import INTERCEPT
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay


@dataclass(frozen=True)
class TermValues:
    """Turns a chunk of new rows into an array for each term. The terms and `constant` add up to eta."""

    replay: Replay
    coef: Array
    centres: dict[str, float]
    constant: float

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """As in R, terms have a mean of zero over the training rows if there is an intercept.

        As in mgcv, a GAM's are left as they are.
        """
        design = fit.design
        ones = [span.columns[0] for span in design.spans.values() if span.label == span.prefix + INTERCEPT]
        coef, centred = design.unwhitened(fit.solution.coef), bool(ones) and fit.request.kind != "gam"
        means = fit.means if centred else np.zeros(design.size)
        spans = [span for span in design.spans.values() if span.term is not None]
        centres = {span.label: float(means[span.columns] @ coef[span.columns]) for span in spans}
        constant = float(coef[ones].sum()) + sum(centres.values())
        return cls(Replay(design, whitened=False), coef, centres, constant)

    def __call__(self, columns: Columns) -> dict[str, Array]:
        rows, values = self.replay(columns), {}
        for label, centre in self.centres.items():
            own, places = np.zeros(len(self.coef)), self.replay.design.spans[label].columns
            own[places] = self.coef[places]
            values[label] = rows.eta(own) - centre
        return values
