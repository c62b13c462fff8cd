"""lme4's terms, as far as the passes that survey the data must know them. `design` builds their columns."""

from dataclasses import dataclass

from batten.formula import Call, Term
from batten.smooths.bases import BASES
from batten.smooths.covariates import Margin
from batten.smooths.spec import SmoothSpec


@dataclass(frozen=True, kw_only=True)
class BarSpec(SmoothSpec):
    """Its `variables` are those after the bar. The ones before it are read as a parametric term's are."""

    term: Term

    @staticmethod
    def of(call: Call) -> "BarSpec":
        margin = Margin(tuple(each.label for each in call.args), BASES["re"])
        return BarSpec("s", call.label, call.label, call.args, None, (margin,), term=Term((call,)))

    @property
    def as_factor(self) -> tuple[str, ...]:
        return self.labels
