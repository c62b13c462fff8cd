"""The order in which a sparse matrix's columns are eliminated, and where its Cholesky factor has entries.

It is the multiple minimum degree order (Liu 1985), cut short where the rest of the matrix has filled in.
That rest is the *tail*, which is factored as a dense matrix. Nested factors leave almost no tail, and two
crossed factors leave the smaller one, as in the blocked factor of Bates et al. (2015).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from batten.arrays import Index
from batten.errors import BattenError
from batten.jit import kernel

DENSE_SHARE = 0.1
"""Once every column meets this share of those that are left, LAPACK is faster than a sparse elimination."""
MOST_TAIL = 15_000
"""A factor with this many dense columns takes 1.8 GB."""
FACTORS_HELD = 4
"""About how many factors a search holds at once."""
HOPELESS_DEGREE = 600
"""If the average column meets this many others and very many are left, the rest is taken to fill in."""
HUB = 10
"""A column that meets this many times as many others as the median one is left out of the first round."""


class Pattern(NamedTuple):
    """The entries below the diagonal of L, in its columns before the tail. Rows and columns are ranks."""

    order: Index
    """The column that has each rank."""
    ranks: Index
    ends: Index
    """Column j has the entries from ends[j] to ends[j + 1]."""
    rows: Index
    """Each entry's row. They rise within a column."""
    row_ends: Index
    row_columns: Index
    row_entries: Index
    """The same entries row by row: where each row ends, and each entry's column and position."""

    @property
    def tail(self) -> int:
        return len(self.order) - len(self.ends) + 1


def pattern_of(matrix: csr_array) -> Pattern:
    """For a symmetric matrix. Its first columns, the largest term's, are preferred."""
    return _pattern(*(np.asarray(each, np.int32).tobytes() for each in (matrix.indptr, matrix.indices)))


@lru_cache(maxsize=4)
def _pattern(indptr: bytes, indices: bytes) -> Pattern:
    starts, links = (np.frombuffer(each, np.int32) for each in (indptr, indices))
    size = len(starts) - 1
    # SciPy drops a sum that is exactly zero, and rounding can make it so on one side of the diagonal alone.
    graph = csr_array((np.ones(len(links), bool), links, starts), (size, size))
    graph = graph + graph.T
    starts, links = graph.indptr.astype(np.int32), graph.indices.astype(np.int32)
    lengths = np.diff(starts)
    ranks, ends = np.full(size, -1, np.int32), np.zeros(size + 1, np.int64)
    count, members = _minimum_degree(starts, links, lengths, int(HUB * np.median(lengths)), ranks, ends)
    if (tail := size - count) > MOST_TAIL:
        raise BattenError(
            f"The grouping factors are crossed so widely that {tail:,} of their {size:,} coefficients stay "
            f"linked, which could take {8e-9 * FACTORS_HELD * tail**2:,.0f} GB of memory. "
            f"The limit is {MOST_TAIL:,}. Merge the rare levels of a smaller factor, or drop it."
        )
    ranks[ranks < 0] = np.arange(count, size)
    ends = ends[: count + 1]
    # Each change between rows and columns sorts the entries.
    by_column = csc_array((np.ones(ends[-1], bool), ranks[members[: ends[-1]]], ends), (size, count))
    rows = by_column.tocsr().tocsc().indices
    by_row = csc_array((np.arange(len(rows)), rows, ends), (size, count)).tocsr()
    arrays = np.argsort(ranks), ranks, ends, rows, by_row.indptr, by_row.indices, by_row.data
    return Pattern(*(each.astype(np.uint32) for each in arrays))


@kernel
def _minimum_degree(
    starts: Index, links: Index, lengths: Index, most: int, ranks: Index, ends: Index
) -> tuple[int, Index]:
    """Fill in `ranks` and `ends`, and give the number of columns before the tail, and their entries' rows.

    A column that is eliminated becomes a clique of its `members`, and absorbs the cliques that it was in. A
    column's `links` are to other columns and to cliques. Each round eliminates columns of low degree that do
    not meet each other, and then brings their neighbours' links and degrees up to date.
    """
    size = len(ranks)
    owners, marks = np.arange(size), np.zeros(size, np.int64)
    degrees, stale, live = lengths.copy(), np.zeros(size, np.bool_), np.arange(size)
    members = np.empty(len(links) + size, np.int32)
    count, stamp, left = 0, 0, size
    while True:
        for pivot in live[:left]:
            if stale[pivot] or degrees[pivot] > most:
                continue
            end = ends[count]
            if end + size > len(members):
                members = np.concatenate((members, members))
            stamp += 1
            marks[pivot] = stamp
            for link in links[starts[pivot] : starts[pivot] + lengths[pivot]]:
                if ranks[link] >= 0:
                    owners[link] = pivot
                    for other in members[ends[ranks[link]] : ends[ranks[link] + 1]]:
                        if marks[other] != stamp:
                            marks[other], stale[other], members[end] = stamp, True, other
                            end += 1
                elif marks[link] != stamp:
                    marks[link], stale[link], members[end] = stamp, True, link
                    end += 1
            ranks[pivot] = count
            count += 1
            ends[count] = end
        least, kept, total = size, 0, 0
        for column in live[:left]:
            if ranks[column] >= 0:
                continue
            live[kept] = column
            kept += 1
            if stale[column]:
                stamp += 1
                marks[column], stale[column] = stamp, False
                own, degree, length = links[starts[column] : starts[column] + lengths[column]], 0, 0
                for link in own:
                    clique = owners[link]
                    if ranks[clique] >= 0 and marks[clique] != stamp:
                        marks[clique] = stamp
                        for other in members[ends[ranks[clique]] : ends[ranks[clique] + 1]]:
                            degree += marks[other] != stamp
                            marks[other] = stamp
                for link in own:
                    # A clique is listed once, and a column only if it is in none of them.
                    other = owners[link]
                    if (ranks[other] >= 0) == (marks[other] == stamp):
                        degree += ranks[other] < 0
                        marks[other], own[length] = 0 if ranks[other] >= 0 else stamp, other
                        length += 1
                degrees[column], lengths[column] = degree, length
            least, total = min(least, degrees[column]), total + degrees[column]
        left, most = kept, least + least // 8 + 1
        if least >= DENSE_SHARE * left or (total > HOPELESS_DEGREE * left and left > 2 * MOST_TAIL):
            return count, members
