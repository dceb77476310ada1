"""The second level of the index: the leaves of one segment. It runs no Spark job.

The process that searches a segment clusters it into leaves of a few hundred rows. Their centroids
never leave that process, so their number has no limit. A query probes a leaf if the quantizer's
lower bound is within its cutoff, and `row_block` then compares it with the leaf's rows.

Without dense features there are no clusters, and the only leaf is an inverted index.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sparkimb.neighbors.category_index import CategoryIndex
from sparkimb.neighbors.dense_quantizer import to_radius
from sparkimb.neighbors.quantizer import Quantizer, train_quantizer
from sparkimb.neighbors.row_block import BlockSearch, RowGroup
from sparkimb.neighbors.sparse_index import SparseIndex
from sparkimb.neighbors.support_bound import find_leaves_beyond_radius
from sparkimb.numerics.batch_schema import FEATURE_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import ScaledEuclidean
from sparkimb.numerics.runs import (
    argsort_ids,
    factorize_hashes,
    find_run_starts,
    group_indices,
    rank_within_runs,
)

_LEAF_ROWS = 300
#: Choosing leaves reads each query's features several times, so wider rows need larger leaves.
_LEAF_ROWS_PER_FEATURE = 8
_SAMPLE_ROWS_PER_LEAF = 16
_MAX_LEAF_CENTROID_BYTES = 16 << 20
_MAX_LOWER_BOUND_VALUES = 1 << 22
#: The leaves within this fraction of the radius hold most neighbors, and are probed early.
NEAR_FRACTION = 0.4
#: `support_bound` compares each leaf with a direction for each leaf, and saves half the probes.
_MIN_PROBES_PER_DIRECTION = 6
#: With fewer rows, building an inverted index costs more than it saves.
_MIN_INVERTED_ROWS = 4096


class SegmentIndex:
    """The leaves of the rows at the indices `members`, for up to `max_k` neighbors."""

    def __init__(
        self, rows: ColumnBatch, members: np.ndarray, metric: ScaledEuclidean, max_k: int
    ) -> None:
        self._rows, self._metric = rows, metric
        first_indices, point_ids = factorize_hashes(rows["point_hash"].take(members, axis=0))
        self._distinct_members = members[first_indices]
        if len(members) - len(first_indices) >= max(max_k, len(members) // 1000):
            # Among equal points, only the `max_k` lowest row keys can be neighbors.
            order = np.argsort(rows["row_key"][members])
            order = order[np.argsort(point_ids[order], kind="stable")]
            members = members[order[rank_within_runs(find_run_starts(point_ids[order])) < max_k]]
        self.members = members

    @cached_property
    def _quantizer(self) -> Quantizer:
        leaf_rows = max(_LEAF_ROWS, _LEAF_ROWS_PER_FEATURE * len(self._metric.inverse_scales))
        leaf_count = max(1, len(self._distinct_members) // leaf_rows)
        sample = self._take_features(self._distinct_members[: _SAMPLE_ROWS_PER_LEAF * leaf_count])
        return train_quantizer(sample, leaf_count, self._metric, _MAX_LEAF_CENTROID_BYTES)

    def _take_features(self, indices: np.ndarray) -> ColumnBatch:
        return self._rows.select(optional=FEATURE_COLUMNS).take(indices)

    @cached_property
    def leaves(self) -> list[RowGroup]:
        if len(self._quantizer) == 1:
            return [self._build_single_leaf()]
        leaf_ids = self._quantizer.assign(self._take_features(self.members))
        groups = group_indices(leaf_ids, len(self._quantizer))
        return [RowGroup(self.members[indices]) for indices in groups]

    def _build_single_leaf(self) -> RowGroup:
        if len(self.members) >= _MIN_INVERTED_ROWS and not self._metric.inverse_scales.any():
            if "sparse_features" in self._rows:
                return SparseIndex(self._rows, self.members, self._metric)
            if "category_hashes" in self._rows:
                return CategoryIndex(self._rows, self.members)
        return RowGroup(self.members)

    def _iter_lower_bounds(
        self, queries: ColumnBatch, all_indices: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield chunks of `all_indices` sorted by nearest leaf, those leaves, and the bounds."""
        quantizer, features = self._quantizer, queries.select(optional=FEATURE_COLUMNS)
        if len(quantizer) == 1:
            zeros = np.zeros(len(all_indices), np.float32)
            yield all_indices, zeros.astype(np.int32), zeros[None]
            return
        chunk_count = -(-len(all_indices) * len(quantizer) // _MAX_LOWER_BOUND_VALUES)
        for indices in np.array_split(all_indices, chunk_count):
            nearest_leaves = quantizer.assign(features.take(indices))
            order = argsort_ids(nearest_leaves, len(quantizer))
            indices, nearest_leaves = indices[order], nearest_leaves[order]
            bounds = quantizer.compute_lower_bounds(
                features.take(indices), nearest_leaves, np.arange(len(quantizer))
            )
            yield indices, nearest_leaves, bounds

    def probe_nearest_first(
        self, search: BlockSearch, query_indices: np.ndarray, *, is_exact: bool
    ) -> None:
        """Probe in passes, each of which shrinks the radii before the next chooses its leaves.

        Unless `is_exact`, stop after the leaves within `NEAR_FRACTION` of the radius.
        """
        collector = search.collector
        fractions = (0, NEAR_FRACTION, 1) if is_exact else (0, NEAR_FRACTION)
        for indices, _, bounds in self._iter_lower_bounds(collector.queries, query_indices):
            for fraction in fractions[-len(bounds) :]:
                radii = to_radius(collector.squared_radii[indices])
                is_probed = bounds <= (radii * fraction if fraction else np.minimum(radii, 0))
                bounds[is_probed] = np.inf  # Later passes skip these pairs.
                self._compare(search, indices, is_probed)

    def probe(
        self,
        search: BlockSearch,
        query_indices: np.ndarray,
        cutoffs: np.ndarray,
        probed_cutoffs: np.ndarray,
    ) -> None:
        """Probe the leaves whose bound is above `probed_cutoffs`, and within `cutoffs`.

        Both have a value for every query of `search`.
        """
        collector, dense_rows = search.collector, self._rows["dense_features"]
        for indices, nearest, bounds in self._iter_lower_bounds(collector.queries, query_indices):
            squared_radii = collector.squared_radii[indices]
            radii = to_radius(squared_radii)
            is_probed = bounds <= np.minimum(cutoffs[indices], radii)
            if probed_cutoffs[indices].max() >= 0:
                is_probed &= bounds > probed_cutoffs[indices]
            if (
                np.count_nonzero(is_probed) > _MIN_PROBES_PER_DIRECTION * len(bounds) ** 2
                and len(bounds) > 1
                and (cutoffs[indices] >= radii).all()
            ):
                is_probed &= ~find_leaves_beyond_radius(
                    [dense_rows.take(leaf.members, axis=0) for leaf in self.leaves],
                    collector.queries["dense_features"].take(indices, axis=0),
                    nearest,
                    squared_radii,
                    self._metric,
                )
            self._compare(search, indices, is_probed)

    def _compare(self, search: BlockSearch, indices: np.ndarray, is_probed: np.ndarray) -> None:
        for leaf, mask in zip(self.leaves, is_probed, strict=True):
            if len(positions := mask.nonzero()[0]):
                leaf.probe(search, indices[positions])
        search.collector.flush()

    def compute_pair_bounds(
        self, queries: ColumnBatch, query_indices: np.ndarray, row_indices: np.ndarray
    ) -> np.ndarray:
        """Return the lower bound from each query to the leaf of the row that it is paired with."""
        leaf_ids = self._quantizer.assign(self._take_features(row_indices))
        pair_bounds = np.empty(len(row_indices), np.float32)
        for indices, _, bounds in self._iter_lower_bounds(queries, np.unique(query_indices)):
            positions = np.full(len(queries), -1)
            positions[indices] = np.arange(len(indices))
            pairs = np.flatnonzero(positions[query_indices] >= 0)
            pair_bounds[pairs] = bounds[leaf_ids[pairs], positions[query_indices[pairs]]]
        return pair_bounds
