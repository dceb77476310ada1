"""The search of rows that are too large for one process.

The rows are shuffled once, into shards of nearby segments. Each query then travels:

1. To its primary shard, with all its columns. The partial result there gives it a radius.
2. To the other shards that have a segment within its cutoff, with only its features. They return
   only the neighbors within the radius.
3. To a merge shard, where those neighbors are merged into the partial result.

Queries or neighbors that fit in a closure are sent in one instead of being shuffled.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial as bind

import numpy as np

from sparkimb.data.row_keys import deduplicate_rows
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.shuffle import (
    Partitioner,
    Routing,
    ShardedDataset,
    get_shard_count,
)
from sparkimb.neighbors.local_index import LocalIndex
from sparkimb.neighbors.phases import find_rows_within_radius, find_updates, start_search
from sparkimb.neighbors.queries import (
    KnnOptions,
    Scope,
    finish_result,
    get_unique_queries,
    get_unresolved_queries,
    make_empty_result,
    merge_updates,
)
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.neighbors.shard_assignment import ShardAssignment
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import RandomStream, hash_to_uniform

#: A phase costs about as much as comparing this many queries with every row. With fewer queries,
#: the smaller radii from the primary shards do not repay the extra phase.
_MAX_SINGLE_PHASE_QUERIES = 2_500

ShardSearch = Callable[[int, ColumnBatch, LocalIndex | None], Iterable[ColumnBatch]]


class ShardedSearch:
    def __init__(
        self, rows: MaterializedDataset, layout: SegmentLayout, core_seconds: float
    ) -> None:
        self._layout, self._storage = layout, rows.storage
        assignment = self._assignment = ShardAssignment(
            layout, get_shard_count(rows.nbytes, rows.storage, core_seconds)
        )

        def route_rows(batch: ColumnBatch) -> Routing:
            distinct_rows = batch if "row_key" in batch else deduplicate_rows(batch)
            return assignment.route_by_segment(layout.assign_rows(distinct_rows))

        self._shards = ShardedDataset(rows, assignment.shard_count, route_rows, is_reused=True)

    def _search_shards(
        self, queries: BatchDataset, partitioner: Partitioner, max_k: int, search: ShardSearch
    ) -> BatchDataset:
        if queries.is_known_empty:
            return queries
        layout = self._layout

        def search_shard(
            shard_id: int, rows: ColumnBatch, batches: Iterator[ColumnBatch]
        ) -> Iterator[ColumnBatch]:
            index = None
            for batch in batches:
                if index is None and len(rows):
                    index = LocalIndex(rows, layout, max_k)
                yield from search(shard_id, batch, index)

        return self._shards.cogroup(queries, partitioner, search_shard)

    def kneighbors(self, queries: MaterializedDataset, options: KnnOptions) -> BatchDataset:
        """Search exactly."""
        if len(queries) > _MAX_SINGLE_PHASE_QUERIES:
            return self.finish(self.start(queries, options, Scope.ALL), options, Scope.ALL)
        layout = self._layout
        empty_results = queries.map(
            lambda batch: make_empty_result(layout.assign_queries(batch), options)
        )
        return self.finish(empty_results.materialize(), options, None)

    def start(
        self, queries: BatchDataset, options: KnnOptions, scope: Scope = Scope.NEAREST
    ) -> MaterializedDataset:
        """Return the partial results from the `scope` of each query's primary shard."""
        assignment = self._assignment

        def search(
            shard_id: int, batch: ColumnBatch, index: LocalIndex | None
        ) -> Iterable[ColumnBatch]:
            # Consecutive results then share their neighbor rows, which are stored once a payload.
            order = assignment.layout.sort_queries(batch)
            order = order[assignment.get_primary_shard_ids(batch)[order] == shard_id]
            return start_search(batch.take(order), index, options, scope)

        assigned = queries.map(self._layout.assign_queries)
        results = self._search_shards(assigned, assignment.route_by_segment, options.k, search)
        return results.materialize()

    def finish(
        self,
        partial: MaterializedDataset,
        options: KnnOptions,
        searched: Scope | None = Scope.NEAREST,
    ) -> BatchDataset:
        """Complete the results of `start`, which has covered `searched` of each primary shard."""
        shard_count = get_shard_count(partial.nbytes, self._storage)
        assigned = partial.map(self._plan_merge_shards(partial, shard_count))
        updates = self._find_updates(assigned, options, searched)
        if partial.batch is not None:
            updates = updates.materialize()
            if (update_batch := updates.batch) is not None:
                return partial.map(
                    lambda batch: finish_result(
                        merge_updates(batch, update_batch, options), options
                    )
                )
        return _merge_in_shards(assigned, updates, shard_count, options)

    def _find_updates(
        self, partial: BatchDataset, options: KnnOptions, searched: Scope | None
    ) -> BatchDataset:
        assignment = self._assignment

        def search(
            shard_id: int, batch: ColumnBatch, index: LocalIndex | None
        ) -> Iterable[ColumnBatch]:
            if searched is Scope.ALL:
                batch = batch.filter(assignment.get_primary_shard_ids(batch) != shard_id)
            return find_updates(batch, index, options, Scope.REMAINING if searched else Scope.ALL)

        unresolved = partial.map(lambda batch: get_unresolved_queries(batch, options))
        partitioner = bind(assignment.route_to_candidates, options=options, searched=searched)
        return self._search_shards(unresolved, partitioner, options.k, search)

    def _plan_merge_shards(
        self, partial: MaterializedDataset, shard_count: int
    ) -> Callable[[ColumnBatch], ColumnBatch]:
        """Return a function that adds `merge_shard_id`, evenly and in the order of the segments.

        Nearby queries then share a shard, and so do the neighbor rows that they have in common.
        """
        counts = np.ones(len(self._layout), np.int64)
        if shard_count > 1:
            counts = partial.count_by_group(lambda batch: batch["segment_id"], len(counts))
        starts, scale = np.cumsum(counts) - counts, shard_count / counts.sum()

        def add_merge_shard_id(batch: ColumnBatch) -> ColumnBatch:
            segment_ids = batch["segment_id"]
            offsets = hash_to_uniform(batch["row_key"], RandomStream.SHARD) * counts[segment_ids]
            shard_ids = ((starts[segment_ids] + offsets) * scale).astype(np.int32)
            return batch.with_columns(merge_shard_id=shard_ids.clip(max=shard_count - 1))

        return add_merge_shard_id

    def find_other_class_within_radius(self, queries: BatchDataset) -> BatchDataset:
        layout = self._layout
        return self._search_shards(
            queries.map(lambda batch: get_unique_queries(layout.assign_queries(batch))[0]),
            bind(self._assignment.route_to_candidates, options=KnnOptions(1), searched=None),
            1,
            lambda _, batch, index: find_rows_within_radius(batch, index),
        )


def _route_to_merge_shard(batch: ColumnBatch) -> Routing:
    return batch, np.arange(len(batch)), batch["merge_shard_id"]


def _merge_in_shards(
    partial: BatchDataset, updates: BatchDataset, shard_count: int, options: KnnOptions
) -> BatchDataset:
    """Stream `updates`, whose size has no bound, past the partial results."""

    def merge(_: int, rows: ColumnBatch, batches: Iterator[ColumnBatch]) -> Iterator[ColumnBatch]:
        if len(rows):
            for batch in batches:
                rows = merge_updates(rows, batch, options).compact_neighbors()
            yield finish_result(rows, options)

    shards = ShardedDataset(partial, shard_count, _route_to_merge_shard)
    return shards.cogroup(updates, _route_to_merge_shard, merge)
