"""An inverted index for rows with sparse features and no dense ones.

Formula
-------
A few frequent terms (sparse features) cause most of the products of an inverted index, but hold
little of the rows' norms. Let q and r be a scaled query and row without those terms, N = |q|^2 +
|r|^2, and R the squared radius. Omitting features only lowers a distance, so the squared distance
is at least L = N - 2 q.r. With the margin m = 2^-19, a pair is a candidate if::

    2 q.r - (1 - m)|r|^2 >= (1 - m)|q|^2 - (1 + m)R - tiny

The sparse matrix product lists only the pairs that share a term. For the others q.r = 0, so with
the rows sorted by norm, their candidates are a prefix of the rows. A query with too many candidates
in a block, such as one with no radius yet, is left to the `row_block` kernel.

To bound memory for any width, terms share a list if their indices are equal modulo the number of
lists. If that can happen, the product uses absolute values, so that a collision only raises it.

Error bound
-----------
All arithmetic is float64, with u = 2^-53, and a row has n < 2^31 terms. To first order, the norms
err by at most (n + 3)uN, and so does 2 q.r. Rounding is monotonic, so the products of colliding
terms cannot lower the computed sum. The collector's distance errs by a relative (n + 6)u. With the
few roundings of the test itself, the total is below 2^-20 (N + R), which is half the margin.
`tiny` covers underflow, which is at most 2^-1074 in each operation.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from sparkimb.neighbors.collectors import Collector
from sparkimb.neighbors.row_block import BlockSearch, RowGroup
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import ScaledEuclidean, compute_squared_norms
from sparkimb.numerics.runs import find_run_starts, get_entry_row_indices, iter_repeat_indices

_MAX_LISTS = 1 << 20
#: The mean fraction of a row's squared norm that the omitted terms may hold.
_OMITTED_NORM_FRACTION = 0.03
_SAMPLE_ROWS = 1 << 13
_MIN_BLOCK_ROWS = 1 << 11
_MAX_BLOCK_ROWS = 1 << 17
_CHUNK_PAIRS = 1 << 18
#: Ranking a candidate costs about as much as this many pairs in the `row_block` kernel.
_PAIRS_PER_CANDIDATE = 64
_MARGIN = 2.0**-19
_TINY = 1e-300


def _select_indexed_lists(sample: Any, list_count: int) -> np.ndarray:
    """Return a mask of the lists to keep. The others have the most pairs for their norm."""
    list_ids = sample.indices % list_count
    squared_norms = compute_squared_norms(sample)[get_entry_row_indices(sample)]
    fractions = sample.data**2 / (squared_norms + _TINY) / sample.shape[0]
    used_ids, inverse, lengths = np.unique(list_ids, return_inverse=True, return_counts=True)
    norm_fractions = np.bincount(inverse, fractions, len(used_ids))
    order = np.argsort(norm_fractions / lengths**2)
    is_indexed = np.ones(list_count, bool)
    is_indexed[used_ids[order[norm_fractions[order].cumsum() <= _OMITTED_NORM_FRACTION]]] = False
    return is_indexed


def _sort_by_largest_term(matrix: Any) -> np.ndarray:
    """Return an order in which consecutive rows tend to share lists, which then stay cached."""
    entries, list_ids = np.argsort(np.abs(matrix.data)), np.zeros(matrix.shape[0], np.int64)
    list_ids[get_entry_row_indices(matrix)[entries]] = matrix.indices[entries]
    return np.argsort(list_ids)


class _InvertedBlock:
    """The inverted lists of `matrix`, which has the indexed terms of the rows `members`."""

    def __init__(self, members: np.ndarray, matrix: Any, squared_norms: np.ndarray) -> None:
        order = np.argsort(squared_norms)
        self.group = RowGroup(members[order])
        self._squared_norms = (1 - _MARGIN) * squared_norms[order]
        self._lists = matrix[order].T.tocsr()
        self._lists.data *= 2

    def search(
        self, collector: Collector, query_indices: np.ndarray, matrix: Any, norms: np.ndarray
    ) -> np.ndarray:
        """Pass the candidates to `collector`. Return the queries skipped for having too many."""
        members = self.group.members
        radii = collector.squared_radii[query_indices]
        thresholds = (1 - _MARGIN) * norms - (1 + _MARGIN) * radii - _TINY
        max_count = 4 * (collector.k or 1) + len(members) // _PAIRS_PER_CANDIDATE
        prefix_lengths = np.searchsorted(self._squared_norms, -thresholds, side="right")
        is_skipped = prefix_lengths > max_count
        for chunk in self._split_queries(matrix, np.flatnonzero(~is_skipped & (radii >= 0))):
            products = matrix[chunk] @ self._lists
            products.data -= self._squared_norms.take(products.indices)
            entries = np.flatnonzero(
                products.data >= np.repeat(thresholds[chunk], np.diff(products.indptr))
            )
            counts = np.diff(np.searchsorted(entries, products.indptr))
            is_skipped[chunk] = counts > max_count
            positions, row_offsets = np.repeat(chunk, counts), products.indices[entries]
            is_new = ~is_skipped[positions] & (row_offsets >= prefix_lengths[positions])
            collector.add_candidates(query_indices[positions[is_new]], members[row_offsets[is_new]])
        prefix_lengths[is_skipped] = 0
        for positions, row_offsets in iter_repeat_indices(prefix_lengths, _CHUNK_PAIRS):
            collector.add_candidates(query_indices[positions], members[row_offsets])
        return query_indices[is_skipped]

    def _split_queries(self, matrix: Any, positions: np.ndarray) -> Iterator[np.ndarray]:
        """Yield chunks of `positions` whose products have about `_CHUNK_PAIRS` entries at most."""
        list_lengths = np.diff(self._lists.indptr).take(matrix.indices)
        offsets = np.concatenate([[0], np.cumsum(list_lengths, dtype=np.int64)])[matrix.indptr]
        pair_counts = np.diff(offsets)[positions].clip(max=len(self.group.members))
        starts = np.flatnonzero(find_run_starts(pair_counts.cumsum() // _CHUNK_PAIRS))
        return (positions[start:stop] for start, stop in pairwise([*starts, len(positions)]))


class SparseIndex(RowGroup):
    """The inverted lists of the rows at the indices `members`, in blocks of doubling size.

    The blocks are random samples, so each has about k rows within the radius from those before it.
    """

    def __init__(self, rows: ColumnBatch, members: np.ndarray, metric: ScaledEuclidean) -> None:
        super().__init__(members)
        self._metric, features = metric, rows["sparse_features"]
        members = members[np.argsort(rows["row_key"][members])]
        entry_count = int(np.diff(features.indptr)[members].sum())
        # With an odd modulus, indices that have a power of two as their stride do not collide.
        list_count = min(features.shape[1], min(entry_count, _MAX_LISTS) | 1)
        self._is_indexed = _select_indexed_lists(
            metric.scale_sparse(features[members[:_SAMPLE_ROWS]]), list_count
        )
        self._inverted_blocks, start = [], 0
        while start < len(members):
            stop = start + min(max(start, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)
            block, start = np.sort(members[start:stop]), stop
            self._inverted_blocks.append(_InvertedBlock(block, *self._project(features[block])))

    def _project(self, features: Any) -> tuple[Any, np.ndarray]:
        """Return the scaled, indexed terms with one column for each list, and the squared norms."""
        features = self._metric.scale_sparse(features)
        values, list_ids = features.data, features.indices
        if features.shape[1] > len(self._is_indexed):
            values, list_ids = np.abs(values), list_ids % len(self._is_indexed)
        matrix = sparse.csr_matrix(
            (values * self._is_indexed.take(list_ids), list_ids.copy(), features.indptr.copy()),
            shape=(features.shape[0], len(self._is_indexed)),
        )
        matrix.eliminate_zeros()
        return matrix, compute_squared_norms(matrix)

    def probe(self, search: BlockSearch, query_indices: np.ndarray) -> None:
        collector = search.collector
        matrix, squared_norms = self._project(collector.queries["sparse_features"][query_indices])
        order = _sort_by_largest_term(matrix)
        query_indices, matrix = query_indices[order], matrix[order]
        squared_norms = squared_norms[order]
        for block in self._inverted_blocks:
            if len(skipped := block.search(collector, query_indices, matrix, squared_norms)):
                search.compare(skipped, block.group)
            collector.flush()
