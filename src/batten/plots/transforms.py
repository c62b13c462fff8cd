"""The user's `transform=`: a function that puts a figure's values on another scale, such as `np.exp`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.errors import BattenError


@dataclass(frozen=True)
class Transform:
    """With no `function` it changes nothing."""

    function: Callable[[Array], Any] | None = None

    def __post_init__(self) -> None:
        if self.function is not None and not callable(self.function):
            raise BattenError(f"`transform` must be a function such as np.exp, and is {self.function!r:.60}.")

    @np.errstate(all="ignore")
    def __call__(self, values: Any) -> Any:
        if self.function is None:
            return values
        given = np.array(values, np.float64, ndmin=1)
        refusal = BattenError("`transform` must turn an array into as many numbers, as np.exp does.")
        try:
            result = np.asarray(self.function(given), np.float64)
        except (TypeError, ValueError) as error:
            raise refusal from error
        if result.shape != given.shape:
            raise refusal
        return result.reshape(np.shape(values))[()]

    def table(self, table: pd.DataFrame, middle: str = "fit") -> pd.DataFrame:
        """With the estimates and their limits mapped. A falling function swaps the limits."""
        if self.function is None:
            return table
        fit, one, other = (self(table[name].to_numpy()) for name in (middle, "lower", "upper"))
        lower, upper = np.minimum(one, other), np.maximum(one, other)
        if ((fit < lower) | (fit > upper)).any():
            raise BattenError("`transform` must only rise or only fall over the band, or it is no band.")
        return table.assign(**{middle: fit}, lower=lower, upper=upper)

    def tick(self, value: float, _: object = None) -> str:
        """For a colour bar, whose colours stay on the link scale."""
        return f"{self(value):.3g}"

    def label(self, text: str) -> str:
        """Such as `exp(Effect on log odds)`."""
        if self.function is None:
            return text
        name = getattr(self.function, "__name__", "")
        return f"{name}({text})" if name.isidentifier() else f"{text}, transformed"


UNCHANGED = Transform()
