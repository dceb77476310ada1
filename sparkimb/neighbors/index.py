"""The index of a point set, and the choice of where each search runs. That changes no result.

| Indexed rows | Search | Runs |
| --- | --- | --- |
| Fit on the driver | Short, with local queries | On the driver |
| Fit in a closure | Any other | In tasks that each have all rows and some of the queries |
| Larger | Any | In tasks that each have a shard of the rows |
"""

from functools import cached_property

import numpy as np

from sparkimb.data.points import PointSet
from sparkimb.distributed.checkpoints import is_local_mode
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.parallelism import get_core_count, get_task_count
from sparkimb.distributed.serialization import TASK_BYTES
from sparkimb.neighbors.cost_model import estimate_pair_count, get_pair_seconds
from sparkimb.neighbors.phases import BYTES_PER_NEIGHBOR
from sparkimb.neighbors.queries import KnnOptions
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.neighbors.sharded_search import ShardedSearch
from sparkimb.neighbors.unsharded_search import DRIVER_THREADS, UnshardedSearch
from sparkimb.numerics.distance import ScaledEuclidean

#: A search that could take longer, if it had to compare all pairs, runs in tasks.
_MAX_DRIVER_SECONDS = 1.0


class KnnIndex:
    """With `by_class`, a query finds only rows of its own class.

    `value_bytes` is the mean size of a row's features and passthrough columns.
    """

    def __init__(
        self, points: PointSet, metric: ScaledEuclidean, value_bytes: int, *, by_class: bool = False
    ) -> None:
        self._points, self.metric, self._value_bytes = points, metric, value_bytes
        self._storage = points.dataset.storage
        has_groups = by_class and np.count_nonzero(points.counts) > 1
        self._group_counts = points.counts if has_groups else points.counts.sum(keepdims=True)
        self._sharded_search: ShardedSearch | None = None

    def __len__(self) -> int:
        return int(self._group_counts.sum())

    @property
    def rows_per_query(self) -> int:
        """The mean number of rows among which a query searches."""
        return int(np.square(self._group_counts.astype(float)).sum() / len(self))

    @cached_property
    def _sample_summary(self) -> tuple[SegmentLayout, np.ndarray]:
        sample = self._points.get_sample(self._group_counts, self._value_bytes)
        layout = SegmentLayout(
            sample, self._group_counts, self.metric, self._value_bytes, self._points.split_key
        )
        features = sample["dense_features"] if len(sample) else self.metric.inverse_scales[None]
        return layout, features[0] + (features - features[0]).mean(axis=0)

    @property
    def layout(self) -> SegmentLayout:
        return self._sample_summary[0]

    @property
    def center(self) -> np.ndarray:
        """The approximate mean of the dense features."""
        return self._sample_summary[1]

    @cached_property
    def _unsharded_search(self) -> UnshardedSearch:
        assert self._points.dataset.batch is not None
        return UnshardedSearch(self._points.dataset.batch, self.layout)

    def estimate_seconds(self, query_count: int) -> float:
        """Return the core-seconds of an exact search, if the rows have a typical structure."""
        pair_count = estimate_pair_count(query_count, self.rows_per_query, is_approximate=False)
        return pair_count * get_pair_seconds(self._value_bytes // 8)

    def needs_tasks(self, query_count: int) -> bool:
        """Return whether a search may be long, and the driver's threads would leave cores idle."""
        spark = self._storage.spark
        max_seconds = query_count * self.rows_per_query * get_pair_seconds(self._value_bytes // 8)
        return max_seconds > _MAX_DRIVER_SECONDS and not (
            is_local_mode(spark) and get_core_count(spark) <= DRIVER_THREADS
        )

    def _place(
        self, queries: MaterializedDataset, k: int
    ) -> tuple[MaterializedDataset, ShardedSearch | UnshardedSearch]:
        """Return `queries`, moved to tasks if the driver should not search them, and the search."""
        storage, rows = self._storage, self._points.dataset.batch
        seconds = self.estimate_seconds(len(queries))
        result_bytes = len(queries) * k * BYTES_PER_NEIGHBOR
        has_large_result = result_bytes > storage.limits.max_broadcast_bytes
        needs_tasks = queries.batch is None or has_large_result or self.needs_tasks(len(queries))
        if rows is not None and not needs_tasks:
            return queries, self._unsharded_search
        if rows is not None and storage.limits.fits_in_closure(self._unsharded_search.shared_state):
            task_count = get_task_count(storage.spark, result_bytes, TASK_BYTES, seconds)
            return queries.parallelize(task_count), self._unsharded_search
        if self._sharded_search is None:
            self._sharded_search = ShardedSearch(self._points.dataset, self.layout, seconds)
        return queries.parallelize() if has_large_result else queries, self._sharded_search

    def kneighbors(self, queries: MaterializedDataset, options: KnnOptions) -> BatchDataset:
        """Search exactly. Return batches of `queries` for `KnnResult.from_batch`."""
        queries, search = self._place(queries, options.k)
        return search.kneighbors(queries, options)

    def start_search(
        self, queries: MaterializedDataset, options: KnnOptions
    ) -> MaterializedDataset:
        """Return the partial results that an approximate search starts from."""
        queries, search = self._place(queries, options.k)
        return search.start(queries, options)

    def finish_search(self, partial: MaterializedDataset, options: KnnOptions) -> BatchDataset:
        """Complete the results of `start_search`, as `options` allow."""
        partial, search = self._place(partial, options.k)
        return search.finish(partial, options)

    def find_other_class_within_radius(self, queries: MaterializedDataset) -> BatchDataset:
        """Return the rows within the `squared_radius` of a query of another class.

        The column `query_squared_distance` is the minimum over those queries. A row may appear more
        than once. This search is always exact.
        """
        queries, search = self._place(queries, 1)
        return search.find_other_class_within_radius(queries)
