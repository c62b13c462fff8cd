"""A term that the search is trying: its columns, and its text in a formula."""

import math
from dataclasses import dataclass

import numpy as np

from batten.tabular.features import Expanded, Feature, Number


@dataclass(frozen=True)
class Candidate:
    """The effect of one variable, or the interaction of two. Each curve in it has up to k knots."""

    features: tuple[Feature, ...]
    k: int
    sp: tuple[float, ...]
    """For each band of its columns. The last serves any bands beyond them."""
    centre: float = math.nan
    """For an interaction, the prior mean of the log of its coefficients' variance."""
    edf: float = 0.0
    sd: float = 0.0
    """That of its fitted effect over the rows."""

    @property
    def is_pair(self) -> bool:
        return len(self.features) == 2

    @property
    def width(self) -> int:
        """About how many columns it has."""
        return math.prod(each.width(self.k) for each in self.features)

    def expanded(self) -> Expanded:
        if not self.is_pair:
            return self.features[0].expanded(self.k, alone=True)
        first, second = (each.expanded(self.k).columns for each in self.features)
        columns = np.einsum("ij,ik->ijk", first, second).reshape(len(first), -1)
        return Expanded(columns, np.zeros(columns.shape[1], np.intp))

    def text(self, with_sp: bool) -> str:
        sizes = [str(each.knots(self.k)) if isinstance(each, Number) else "NA" for each in self.features]
        curved = set(sizes) != {"NA"}
        tensor = self.is_pair and curved
        options = {"bs": [f'"{each.basis}"' for each in self.features], "k": sizes if curved else []}
        if with_sp:
            # Both margins of a tensor product have the same ridge penalty, so they share its weight.
            options["sp"] = [
                f"{float(f'{each:.2g}'):g}" for each in ([self.sp[0] / 2] * 2 if tensor else self.sp)
            ]
        arguments = [each.label for each in self.features]
        for name, values in options.items():
            if values:
                single = len(values) == 1 or (name != "sp" and len(set(values)) == 1)
                arguments.append(f"{name} = {values[0] if single else 'c(' + ', '.join(values) + ')'}")
        return f"{'ti' if tensor else 's'}({', '.join(arguments)})"
