"""Choose a formula for a raw table: its terms, their sizes, their smoothness and their interactions."""

from batten.tabular.response import Response
from batten.tabular.search import choose_terms

__all__ = ["Response", "choose_terms"]
