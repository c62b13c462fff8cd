"""A term that is one basis by itself."""

from dataclasses import dataclass

from batten.arrays import Array
from batten.data import Columns
from batten.smooths.basis import Basis, centred
from batten.smooths.draft_basis import DraftBasis
from batten.smooths.moments import Moments
from batten.smooths.term_data import TermData


@dataclass(frozen=True)
class Plain:
    """If `wiggly_only`, the null space is left out."""

    basis: DraftBasis
    wiggly_only: bool

    def sums(self, variables: Columns, frequencies: Array | None) -> Moments:
        return self.basis.sums(variables, frequencies)

    def finish(self, sums: Moments, centre: bool) -> Basis:
        basis = self.basis.finish(sums)
        if centre or self.wiggly_only:
            basis = centred(basis, sums.totals)
        return basis.columns(~basis.unpenalised) if self.wiggly_only else basis


def draft_plain(term: TermData) -> Plain:
    spec = term.spec
    by_number = spec.by is not None and term.numeric((spec.by.label,))
    return Plain(term.learn(spec.margins[0], alone=not by_number), spec.wiggly_only)
