"""The search kernel: one matrix product (GEMM) lists the rows that may be within each radius.

The kernel only prunes. It may pass extra pairs to the collector, which ranks them in float64, but
it never omits a pair within the radius.

Formula
-------
Let r be a row and q a query, both scaled and relative to one origin, with d features. Let D be
their squared distance, R the query's squared radius, N = |r|^2 + |q|^2, and m the rounding margin::

    row_matrix    (n_rows, d + 2)      [-2r, (1 - m)|r|^2, 1]
    query_matrix  (n_queries, d + 2)   [q, 1, (1 - m)|q|^2 - (1 + m)R - tiny]
    scores        (n_rows, n_queries)  row_matrix @ query_matrix.T = D - R - m(N + R) - tiny

A pair is a candidate if its score is at most 0. Sparse features add to N, and their -2 r.q is
computed in float64. Category mismatches add (1 - m)P, where P is their total penalty.

Error bound
-----------
Let u = 2^-24, the unit roundoff of float32, so that m = (2d + 16)u. To first order, rounding both
inputs and summing d + 2 products in any order changes a score by at most (d + 4)u times the sum of
the terms' magnitudes. That sum is at most 2|r||q| + N + R <= 2N + R. Adding the sparse and
categorical terms takes two more roundings, so the error is at most::

    (d + 6)u(2N + R) + 3uP < m(N + R + P)

The computed score is therefore below D - R, and every pair with D <= R is a candidate. At least 4uN
is left for the float64 steps, whose unit roundoff is 2^29 times smaller. `tiny` covers underflow,
and magnitudes outside the range of float32 use float64 with the same m.

With an infinite or loose radius, a top-k search also prunes by the block's own scores. A score is
at most 2m(N + R + P) below D - R - tiny, and P <= D. So if k rows score at most t, each of the k
nearest scores at most t + 2m(N + 2R + |t|), to first order. The cutoff is t + 4m(N + R + |t|), with
the block's largest N. An infinite R is replaced by 0 in all these formulas.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sparkimb.neighbors.collectors import Collector
from sparkimb.neighbors.dense_quantizer import get_rounding_margin, select_float_dtype
from sparkimb.neighbors.pca_bound import PcaLowerBound
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import ScaledEuclidean, compute_squared_norms

#: A score matrix with this many values fits in a core's private cache.
_BLOCK_VALUES = 1 << 17
_BLOCK_ROWS = 2048
#: Maximum squared distance from a block to the shared origin, relative to that between its rows.
_MAX_ORIGIN_DISTANCE_RATIO = 50
#: A PCA bound that passes more than one pair in this many costs more than it saves.
_MIN_PAIRS_PER_CANDIDATE = 100


def _select_sparse_columns(matrix: Any, feature_indices: np.ndarray) -> Any:
    """Select columns of a CSR matrix, at a cost that is independent of its column count."""
    positions = np.searchsorted(feature_indices, matrix.indices)
    is_selected = np.pad(feature_indices, (0, 1), constant_values=-1)[positions] == matrix.indices
    indptr = np.concatenate([[0], np.cumsum(is_selected)])[matrix.indptr]
    shape = (matrix.shape[0], len(feature_indices))
    return sparse.csr_matrix(
        (matrix.data[is_selected], positions[is_selected], indptr), shape=shape
    )


def bound_kth_smallest(scores: np.ndarray, k: int) -> np.ndarray:
    """Return an upper bound, usually tight, on the k-th smallest value of each column."""
    # With 8k groups, two of the k smallest values seldom share one.
    group_count = 1 if k == 1 else 8 * k
    # Taking the minimum of each group of rows is much cheaper than a sort.
    if len(scores) >= 2 * group_count:
        grouped_count = len(scores) // group_count * group_count
        scores = scores[:grouped_count].reshape(-1, group_count, scores.shape[1]).min(axis=0)
    return np.partition(scores.T.copy(), k - 1, axis=1)[:, k - 1]


class AugmentedQueries:
    """The query matrix for one origin. The search fills in its last column from the radii."""

    def __init__(self, features: np.ndarray, origin: np.ndarray, metric: ScaledEuclidean) -> None:
        offsets = metric.scaled_differences(features, origin)
        self.squared_norms = compute_squared_norms(offsets)
        self.matrix: np.ndarray = np.ones(
            (len(features), offsets.shape[1] + 2),
            select_float_dtype(self.squared_norms.max() or 1.0),
        )
        self.matrix[:, :-2] = offsets


class RowBlock:
    """The row matrix of up to `_BLOCK_ROWS` rows, whose indices in `rows` are `members`.

    The margin grows with the squared norms, so the origin must be near the rows. A block uses
    `shared_origin` if that is near enough, so that queries are centered once for all blocks.
    """

    def __init__(
        self,
        rows: ColumnBatch,
        members: np.ndarray,
        metric: ScaledEuclidean,
        shared_origin: np.ndarray,
    ) -> None:
        self._members, self._metric = members, metric
        features = rows["dense_features"].take(members, axis=0)
        offsets = metric.scaled_differences(features, shared_origin)
        squared_norms, n_features = compute_squared_norms(offsets), offsets.shape[1]
        # The first 16 rows estimate the block's spacing and center.
        row_differences = offsets[1:16] - offsets[:-1][:15]
        spacings = sorted(compute_squared_norms(row_differences).tolist()) or [0]
        squared_spacing = spacings[len(spacings) // 2]
        self._has_shared_origin = squared_norms[0] <= _MAX_ORIGIN_DISTANCE_RATIO * squared_spacing
        self._origin = shared_origin
        if not self._has_shared_origin:
            self._origin = np.sort(features[:16], axis=0)[len(features[:16]) // 2]
            offsets = metric.scaled_differences(features, self._origin)
            squared_norms = compute_squared_norms(offsets)
        self._category_hashes = (
            rows["category_hashes"].take(members, axis=0).T.copy()
            if "category_hashes" in rows
            else None
        )
        self._sparse_matrix: Any = None
        if "sparse_features" in rows:
            sparse_features = metric.scale_sparse(rows["sparse_features"][members])
            squared_norms += compute_squared_norms(sparse_features)
            # Keep only the columns in use, so that memory is proportional to the nonzero count.
            self._sparse_indices = np.unique(sparse_features.indices)
            self._sparse_matrix = (
                -2 * _select_sparse_columns(sparse_features, self._sparse_indices)
            ).T.tocsr()
        n_features += 0 if self._category_hashes is None else len(self._category_hashes)
        self._max_squared_norm = float(squared_norms.max())
        self._margin = get_rounding_margin(n_features, np.float32)
        # Two extra columns fold the squared norms and each query's radius into the product.
        shape = len(features), offsets.shape[1] + 2
        self._row_matrix = np.ones(shape, select_float_dtype(self._max_squared_norm or 1.0))
        self._row_matrix[:, :-2] = -2 * offsets
        self._row_matrix[:, -2] = (1 - self._margin) * squared_norms

    def search(
        self, query_indices: np.ndarray, collector: Collector, shared_queries: AugmentedQueries
    ) -> np.ndarray:
        """Pass to `collector` every pair that may be within its query's radius.

        Returns the indices of the queries that were skipped. There are none unless the metric is a
        `PcaLowerBound` that prunes too little for them; the caller searches those in full.
        """
        uses_pca, unresolved = isinstance(self._metric, PcaLowerBound), [query_indices[:0]]
        queries, margin = collector.queries, self._margin
        if self._has_shared_origin:
            query_matrix = shared_queries.matrix.take(query_indices, axis=0)
            squared_norms = shared_queries.squared_norms[query_indices]
        else:
            local_queries = AugmentedQueries(
                queries["dense_features"].take(query_indices, axis=0), self._origin, self._metric
            )
            query_matrix, squared_norms = local_queries.matrix, local_queries.squared_norms
        sparse_features = None
        if self._sparse_matrix is not None:
            sparse_features = self._metric.scale_sparse(queries["sparse_features"][query_indices])
            squared_norms += compute_squared_norms(sparse_features)
            sparse_features = _select_sparse_columns(sparse_features, self._sparse_indices)
        squared_radii = collector.squared_radii[query_indices]
        is_unbounded = squared_radii == np.inf
        if has_unbounded := is_unbounded.any():
            if uses_pca:
                return query_indices
            squared_radii[is_unbounded] = 0
        max_magnitude = max(squared_norms.max(), squared_radii.max(), self._max_squared_norm)
        if self._category_hashes is not None:
            max_magnitude = max(max_magnitude, self._metric.categorical_penalty)
        row_matrix = self._row_matrix
        dtype = np.promote_types(row_matrix.dtype, select_float_dtype(max_magnitude))
        tiny = 1e3 * max(
            float(np.finfo(matrix.dtype).tiny) for matrix in (row_matrix, query_matrix)
        )
        query_matrix = query_matrix.astype(dtype, copy=False)
        query_matrix[:, -1] = (1 - margin) * squared_norms - (1 + margin) * squared_radii - tiny
        chunk_size, k = _BLOCK_VALUES // max(len(row_matrix), 256) // 64 * 64, collector.k
        for start in range(0, len(query_indices), chunk_size):
            chunk = slice(start, start + chunk_size)
            scores = row_matrix @ query_matrix[chunk].T
            if sparse_features is not None:
                scores += (sparse_features[chunk] @ self._sparse_matrix).toarray().T
            if self._category_hashes is not None:
                self._add_categorical_penalty(
                    scores, queries["category_hashes"][query_indices[chunk]]
                )
            candidates = None if has_unbounded else (scores <= 0).ravel().nonzero()[0]
            if uses_pca and candidates is not None:
                if len(candidates) * _MIN_PAIRS_PER_CANDIDATE > scores.size:
                    unresolved.append(query_indices[chunk])
                    continue
            elif candidates is None or (k and len(candidates) > 3 * k * scores.shape[1]):
                # With over 3k candidates for each query, a tighter cutoff pays for itself.
                cutoffs = np.where(is_unbounded[chunk], np.inf, 0)
                if k and k < len(scores):
                    # No row beyond the block's own k-th nearest can be among the k nearest.
                    kth_scores = bound_kth_smallest(scores, k)
                    magnitude = squared_norms[chunk] + self._max_squared_norm + squared_radii[chunk]
                    error = 4 * margin * (magnitude + np.abs(kth_scores))
                    cutoffs = np.minimum(cutoffs, kth_scores + error + 2 * tiny)
                candidates = (scores <= cutoffs.astype(dtype)).ravel().nonzero()[0]
            if len(candidates):
                row_offsets, query_offsets = np.divmod(candidates, scores.shape[1])
                collector.add_candidates(
                    query_indices[start + query_offsets], self._members[row_offsets]
                )
        return np.concatenate(unresolved)

    def _add_categorical_penalty(self, scores: np.ndarray, category_hashes: np.ndarray) -> None:
        assert self._category_hashes is not None
        mismatch_counts = np.zeros(
            scores.shape, np.uint8 if category_hashes.shape[1] < 256 else np.uint16
        )
        for query_hashes, row_hashes in zip(
            category_hashes.T.copy(), self._category_hashes, strict=True
        ):
            mismatch_counts += (row_hashes[:, None] != query_hashes).view(np.uint8)
        scores += mismatch_counts * scores.dtype.type(
            self._metric.categorical_penalty * (1 - self._margin)
        )


class RowGroup:
    """Rows that are probed together, such as a leaf. Their blocks are built on first use."""

    def __init__(self, members: np.ndarray) -> None:
        self.members, block_count = members, -(-len(members) // _BLOCK_ROWS)
        self.chunks = (
            np.array_split(members, block_count) if block_count > 1 else [members][:block_count]
        )
        #: By whether the block is for the PCA bound, and by chunk.
        self.blocks: dict[tuple[bool, int], RowBlock] = {}

    def probe(self, search: "BlockSearch", query_indices: np.ndarray) -> None:
        """Pass to the collector of `search` every pair that may be within its query's radius."""
        search.compare(query_indices, self)


class BlockSearch:
    """Compares the queries of `collector` with groups of its rows, by `pca_bound` first if set."""

    def __init__(
        self, collector: Collector, origin: np.ndarray, pca_bound: PcaLowerBound | None
    ) -> None:
        self.collector, self._origin = collector, origin
        self._metrics = [pca_bound, collector.metric] if pca_bound else [collector.metric]
        self._augmented_queries: dict[bool, AugmentedQueries] = {}

    def compare(self, query_indices: np.ndarray, group: RowGroup) -> None:
        for chunk_index, members in enumerate(group.chunks):
            remaining = query_indices
            for metric in self._metrics:
                uses_pca = metric is not self.collector.metric
                if (key := (uses_pca, chunk_index)) not in group.blocks:
                    group.blocks[key] = RowBlock(self.collector.rows, members, metric, self._origin)
                if uses_pca not in self._augmented_queries:
                    features = self.collector.queries["dense_features"]
                    self._augmented_queries[uses_pca] = AugmentedQueries(
                        features, self._origin, metric
                    )
                remaining = group.blocks[key].search(
                    remaining, self.collector, self._augmented_queries[uses_pca]
                )
                if not len(remaining):
                    break
