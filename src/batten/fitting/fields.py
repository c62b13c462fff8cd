"""The design's Markov random fields, over the engine's columns."""

from dataclasses import replace

import numpy as np

from batten.design.design import Design
from batten.engine.penalty import Penalties

LARGEST_SP = 1e9
"""A larger one would swamp the data's digits in the constant that a field's penalty leaves free."""


def with_fields(penalties: Penalties, design: Design, labels: dict[str, str]) -> Penalties:
    """`penalties` has their diagonals already. `labels` names the smoothing parameter of each `id`."""
    fields, fixed = [], penalties.fixed.copy()
    for span in design.spans.values() if design.sparse else ():
        for own in span.part.penalties if span.part else ():
            place = penalties.labels.index(own.label if own.shared is None else labels[own.shared])
            if own.neighbours is not None and fixed[place] != 0:
                from batten.engine.sparse.field import Field

                fixed[place] = np.minimum(fixed[place], LARGEST_SP)
                fields.append(
                    Field.of(place, span.columns, design.size, own.diagonal, own.neighbours, own.totals)
                )
    return replace(penalties, fixed=fixed, fields=tuple(fields)) if fields else penalties
