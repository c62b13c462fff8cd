"""The check of whether residuals follow those before them in time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from batten.data import ROW
from batten.design.frame import TIME
from batten.errors import BattenError
from batten.fitting.autocorrelation import Standardised, has_one_residual, series_along
from batten.fitting.correlogram import SERIAL, Correlogram, along_likely_time, along_rows
from batten.fitting.fit import Fit
from batten.formula import column_names
from batten.inference.diagnostics.basis_test import MOST_ROWS
from batten.inference.diagnostics.sampling import sample_rows
from batten.learning.correlation import parse_order

CORRELATED = 3.0
"""In standard errors, the least autocorrelation that is believed."""
LATER_LAGS = slice(1, 6)
HARMLESS = 0.1
"""A smaller autocorrelation changes standard errors by less than a tenth."""


@dataclass(frozen=True)
class SerialCheck:
    fit: Fit
    named: Correlogram | None
    """Along the time that the user or the model gives."""

    @classmethod
    def of(cls, fit: Fit, time: str | None, group: str | None) -> "SerialCheck":
        if time is None and group is not None:
            raise BattenError("`group=` needs `time=`, which puts each group's rows in order.")
        if time is None and (fit.serial is None or fit.data is None):
            return cls(fit, None)
        if time is not None and fit.serial is not None:
            if parse_order(time, group, fit.training_data().table)[0].label != fit.frame.order[0].label:
                raise BattenError(
                    f"The model has its own time, `{fit.frame.order[0].label}`. Leave out `time=`."
                )
            time = None
        order = None if time is None else parse_order(time, group, fit.training_data().table)
        _require_residuals(fit)
        return cls(fit, Correlogram.of(series_along(fit, order), Standardised.of(fit)))

    @property
    def _possible(self) -> bool:
        return self.fit.data is not None and has_one_residual(self.fit)

    @cached_property
    def along_time(self) -> Correlogram | None:
        """Along the named time, or else a variable that looks like one."""
        if self.named is not None or not self._possible:
            return self.named
        return along_likely_time(self.fit, lambda: sample_rows(self.fit, MOST_ROWS))

    @cached_property
    def correlogram(self) -> Correlogram:
        """With no time, it follows the order of the rows."""
        _require_residuals(self.fit)
        return self.along_time or along_rows(self.fit)

    def table(self) -> pd.DataFrame:
        found = self.correlogram
        with np.errstate(all="ignore"):
            columns = {"autocorrelation": found.values, "limit": 1.96 / np.sqrt(found.pairs)}
        columns["pairs"] = found.pairs.astype(np.int64)
        if self.fit.serial is not None:
            plain = replace(Standardised.of(self.fit), decay=None)
            columns["unadjusted"] = Correlogram.of(series_along(self.fit), plain).values
        table = pd.DataFrame(columns, pd.RangeIndex(1, len(found.values) + 1, name="lag"))
        return table[found.pairs > 0]

    def fact(self) -> str | None:
        if (found := self.along_time) is None or np.isnan(found.values[0]):
            return None
        left = " that is left after AR(1)" if self.fit.serial else ""
        return f"Autocorrelation of the residuals{left}, {found.along}: {found.values[0]:.2f} at lag 1."

    def problems(self, cramped: dict[str, str]) -> list[str]:
        """Any autocorrelation, then those problems of bases, given by label, that it does not explain."""
        suspects = [label for label in cramped if self._possible and self._follows_time(label)]
        found: Correlogram | None
        if suspects and self._explains_pattern():
            found, cramped = self.correlogram, {key: cramped[key] for key in cramped if key not in suspects}
        else:
            # A missed curve leaves autocorrelation too, and then the basis is what to mend.
            found, suspects = None if suspects else self.along_time, []
        if (
            found is None
            or not (suspects or found.is_correlated(CORRELATED))
            or abs(found.values[0]) < HARMLESS
        ):
            return list(cramped.values())
        return [self._problem(found, bool(suspects)), *cramped.values()]

    def _follows_time(self, label: str) -> bool:
        """Whether rows that are near in time are near in the smooth's variables."""
        fit, variables = self.fit, self.fit.design.spans[label].variables
        read = {
            name
            for each in fit.frame.variables
            if each.label in variables
            for name in column_names(each.expr)
        }
        if self.along_time is not None and read & set(column_names(self.along_time.order[0])):
            return True
        rows = sample_rows(fit, MOST_ROWS)
        order = np.argsort(np.asarray(rows.variables.get(TIME, rows.variables[ROW])), kind="stable")
        columns = [each[order] for name in variables if isinstance(each := rows.variables[name], np.ndarray)]
        return any(np.diff(each, axis=0).var() < each.var() for each in columns)

    def _explains_pattern(self) -> bool:
        found = self.correlogram
        if self.fit.serial is None:
            return found.is_serial(SERIAL) and found.values[0] > HARMLESS
        # A missed curve would keep the innovations alike for more than a few steps.
        later = (found.values * found.pairs)[LATER_LAGS]
        return not np.nansum(later) > SERIAL * found.pairs[LATER_LAGS].sum() ** 0.5

    def _problem(self, found: Correlogram, cramped: bool) -> str:
        size = f"{found.along} ({found.values[0]:.2f} at lag 1)"
        if self.fit.serial is not None:
            return (
                f"The residuals are still autocorrelated {size}, so AR(1) does not describe them fully. Look "
                'for a missing cycle or term, leave rho to be estimated, or use robust_coefficients("HAC").'
            )
        wrong = "too small and smooths too wiggly" if found.values[0] > 0 else "too large"
        advice = " Do this before judging any basis: a larger one would only follow the noise." * cramped
        call = "Refit with" if self.fit.request.kind == "gam" else "Use `gam` with"
        return (
            f"The residuals are autocorrelated {size}, which makes standard errors {wrong}. "
            f"{call} `{found.remedy}`.{advice}"
        )


def _require_residuals(fit: Fit) -> None:
    fit.training_data()
    if not has_one_residual(fit):
        raise BattenError(
            "Autocorrelation needs one residual at each time, which a model of lifetimes or classes, or one "
            "with `frequencies`, does not have."
        )
