"""The assignment of segments to shards, and the routing of rows and queries to them."""

import numpy as np

from sparkimb.distributed.shuffle import Routing
from sparkimb.neighbors.queries import KnnOptions, Scope
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.numerics.column_batch import ColumnBatch


class ShardAssignment:
    """Gives each shard consecutive, and therefore nearby, segments of about equal total size."""

    def __init__(self, layout: SegmentLayout, shard_count: int) -> None:
        self.layout = layout
        sizes = layout.segment_sizes
        midpoints = (np.cumsum(sizes) - sizes / 2) / sizes.sum() * shard_count
        self._shard_ids = np.unique(midpoints.astype(np.int64), return_inverse=True)[1]
        if shard_count >= len(sizes):
            self._shard_ids = np.arange(len(sizes))
        self.shard_count = int(self._shard_ids[-1]) + 1

    def get_primary_shard_ids(self, batch: ColumnBatch) -> np.ndarray:
        return self._shard_ids[batch["segment_id"]]

    def route_by_segment(self, batch: ColumnBatch) -> Routing:
        return batch, np.arange(len(batch)), self.get_primary_shard_ids(batch)

    def route_to_candidates(
        self, queries: ColumnBatch, options: KnnOptions, searched: Scope | None
    ) -> Routing:
        """Route each query to every shard that has a segment within its cutoff.

        `searched` is what the query has already searched in its primary shard.
        """
        cutoffs = options.get_cutoffs(queries["squared_radius"])
        pair_ids = []
        for indices, bounds in self.layout.iter_lower_bounds(queries):
            segment_ids, positions = np.divmod(
                np.flatnonzero(bounds <= cutoffs[indices]), len(indices)
            )
            is_needed = np.zeros((self.shard_count, len(indices)), bool)
            is_needed[self._shard_ids[segment_ids], positions] = True
            shard_ids, positions = np.divmod(np.flatnonzero(is_needed), len(indices))
            pair_ids.append(np.stack([indices[positions], shard_ids]))
        query_indices, shard_ids = np.concatenate(pair_ids, axis=1)
        if searched is Scope.ALL:
            is_other = self.get_primary_shard_ids(queries)[query_indices] != shard_ids
            query_indices, shard_ids = query_indices[is_other], shard_ids[is_other]
        return queries, query_indices, shard_ids
