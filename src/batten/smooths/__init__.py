"""Smooth terms: from a call such as `s(x, k = 20)` to local columns, a transform and diagonal penalties.

`parse_smooth` checks the call, `draft_smooths` learns knots and levels from a survey of the data, and
`Draft.finish` centres the term with the `Draft.sums` of one pass over the rows.
"""

from batten.smooths.draft import Draft, draft_smooths
from batten.smooths.parsing import parse_smooth
from batten.smooths.smooth import Groups, Part, Penalty, Smooth
from batten.smooths.spec import SmoothSpec

__all__ = ["Draft", "Groups", "Part", "Penalty", "Smooth", "SmoothSpec", "draft_smooths", "parse_smooth"]
