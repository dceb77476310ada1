"""The search of rows that fit in one process: on the driver, or in each task that has queries."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator

from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.neighbors.local_index import LocalIndex
from sparkimb.neighbors.phases import (
    chunk_queries,
    find_rows_within_radius,
    find_updates,
    start_search,
)
from sparkimb.neighbors.queries import (
    KnnOptions,
    Scope,
    finish_result,
    get_unique_queries,
    get_unresolved_queries,
    merge_updates,
)
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.thread_limits import limit_threads

#: The BLAS thread limit is process-wide. Concurrent searches would restore each other's value and
#: leave the limit set.
THREAD_LIMIT_LOCK = threading.RLock()
DRIVER_THREADS = min(8, os.cpu_count() or 1)


def search_exactly(
    queries: ColumnBatch, index: LocalIndex, layout: SegmentLayout, options: KnnOptions
) -> Iterator[ColumnBatch]:
    for partial in start_search(layout.assign_queries(queries), index, options, Scope.ALL):
        yield finish_result(partial, options)


class UnshardedSearch:
    """Has the methods of `ShardedSearch`, and gives the same results."""

    def __init__(self, rows: ColumnBatch, layout: SegmentLayout) -> None:
        self._rows, self._layout = layout.assign_rows(rows), layout
        self._driver_index: LocalIndex | None = None

    @property
    def shared_state(self) -> tuple[ColumnBatch, SegmentLayout]:
        """What a task needs, besides its queries."""
        return self._rows, self._layout

    def _map_queries(
        self,
        queries: BatchDataset,
        max_k: int,
        search: Callable[[ColumnBatch, LocalIndex], Iterable[ColumnBatch]],
    ) -> BatchDataset:
        rows, layout = self.shared_state
        if queries.batch is None:
            return queries.map(lambda batch: search(batch, LocalIndex(rows, layout, max_k)))
        if self._driver_index is None or self._driver_index.max_k < max_k:
            self._driver_index = LocalIndex(rows, layout, max_k, DRIVER_THREADS)
        index = self._driver_index
        with THREAD_LIMIT_LOCK, limit_threads(1):
            return queries.map(lambda batch: search(batch, index))

    def kneighbors(self, queries: MaterializedDataset, options: KnnOptions) -> BatchDataset:
        layout = self._layout
        return self._map_queries(
            queries, options.k, lambda batch, index: search_exactly(batch, index, layout, options)
        )

    def start(self, queries: BatchDataset, options: KnnOptions) -> MaterializedDataset:
        layout = self._layout

        def search(batch: ColumnBatch, index: LocalIndex) -> Iterable[ColumnBatch]:
            return start_search(layout.assign_queries(batch), index, options, Scope.NEAREST)

        return self._map_queries(queries, options.k, search).materialize()

    def finish(self, partial: MaterializedDataset, options: KnnOptions) -> BatchDataset:
        def search(batch: ColumnBatch, index: LocalIndex) -> Iterator[ColumnBatch]:
            for chunk in chunk_queries(batch, options.k):
                unresolved = get_unresolved_queries(chunk, options)
                updates = ColumnBatch.concat(
                    find_updates(unresolved, index, options, Scope.REMAINING)
                )
                yield finish_result(merge_updates(chunk, updates, options), options)

        return self._map_queries(partial, options.k, search)

    def find_other_class_within_radius(self, queries: BatchDataset) -> BatchDataset:
        layout = self._layout

        def search(batch: ColumnBatch, index: LocalIndex) -> Iterable[ColumnBatch]:
            unique_queries, _ = get_unique_queries(layout.assign_queries(batch))
            return find_rows_within_radius(unique_queries, index)

        return self._map_queries(queries, 1, search)
