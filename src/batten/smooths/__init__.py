"""Smooth terms: from a call such as `s(x, k = 20)` to local columns, a transform and penalties.

`parse_smooth` checks the call. `construct_smooths` builds each term from a survey of the data and one pass
over its rows. The `Smooth` that it gives then makes the columns for any rows.
"""

from batten.smooths.construct import construct_smooths
from batten.smooths.parsing import parse_smooth
from batten.smooths.smooth import Groups, Part, Smooth, TermPenalty
from batten.smooths.spec import SmoothSpec

__all__ = ["Groups", "Part", "Smooth", "SmoothSpec", "TermPenalty", "construct_smooths", "parse_smooth"]
