"""The search over the segments of one process. This module runs no Spark job.

A query first probes the nearest leaves of its primary segment, which give it a radius. It then
probes every other leaf whose lower bound is within that radius or, in an approximate search, within
a fraction of it.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

import numpy as np

from sparkimb.data.row_keys import expand_duplicates
from sparkimb.neighbors.collectors import Collector, RadiusCollector, TopKCollector
from sparkimb.neighbors.dense_quantizer import to_radius
from sparkimb.neighbors.lsh import HashTables
from sparkimb.neighbors.pca_bound import PcaLowerBound, fit_pca_lower_bound
from sparkimb.neighbors.queries import KnnOptions, Scope
from sparkimb.neighbors.result import KnnResult
from sparkimb.neighbors.row_block import BlockSearch
from sparkimb.neighbors.segment_index import NEAR_FRACTION, SegmentIndex
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.numerics.batch_schema import IDENTITY_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch, NeighborRefs
from sparkimb.numerics.runs import find_hash_indices, group_indices
from sparkimb.progress import track_work

_MAX_CHUNK_QUERIES = 1 << 16
_MAX_LOWER_BOUND_VALUES = 1 << 24
#: With fewer queries, fitting a `PcaLowerBound` costs more than it saves.
_MIN_PCA_QUERIES = 256
_MIN_THREADED_ROWS = 2_000

Item = TypeVar("Item")
Result = TypeVar("Result")


class LocalIndex:
    """Finds up to `max_k` neighbors among `rows`, on `thread_count` threads."""

    def __init__(
        self, rows: ColumnBatch, layout: SegmentLayout, max_k: int, thread_count: int = 1
    ) -> None:
        self._layout, self._metric = layout, layout.metric
        self.max_k, self._thread_count = max_k, thread_count
        self._all_rows = rows if "segment_id" in rows else layout.assign_rows(rows)
        self._rows = ColumnBatch.concat(expand_duplicates(self._all_rows, max_k))
        segment_ids = self._rows["segment_id"]
        if not self._metric.inverse_scales.any():
            # No bound separates these segments, and one inverted index is faster than several.
            segment_ids = layout.merge_segments(segment_ids)
        self._segments = {
            segment_id: SegmentIndex(self._rows, members, self._metric, max_k)
            for segment_id, members in enumerate(group_indices(segment_ids, len(layout)))
            if len(members)
        }
        self._segment_ids = np.array(list(self._segments))
        self._neighbor_row_cache: dict[tuple[str, ...], ColumnBatch] = {}
        self._hash_tables: HashTables | None = None

    def kneighbors(self, queries: ColumnBatch, options: KnnOptions, scope: Scope) -> ColumnBatch:
        """Return the `KnnResult` of `queries` as a batch, in their order."""
        neighbor_rows = self._rows.select(*IDENTITY_COLUMNS, optional=options.neighbor_columns)
        # Results share one batch object, so that concatenating them does not copy it.
        neighbor_rows = self._neighbor_row_cache.setdefault(options.neighbor_columns, neighbor_rows)
        distances = np.full((len(queries), options.k), np.inf)
        neighbor_indices = np.full(distances.shape, -1, np.int32)

        def search_chunk(indices: np.ndarray) -> None:
            collector = TopKCollector(
                queries.take(indices),
                self._rows,
                self._metric,
                options.k,
                stop_at_k=options.stop_at_k and not options.measures_effort,
                prefer_same_class=options.prefer_same_class,
            )
            self._probe_segments(collector, options, scope)
            distances[indices] = collector.distances
            neighbor_indices[indices] = collector.neighbor_indices

        self._map_query_chunks(queries, search_chunk)
        neighbors = NeighborRefs(neighbor_rows, neighbor_indices)
        if options.measures_effort:
            neighbors = self._add_required_effort(queries, neighbors, options)
        return KnnResult(queries, neighbors, distances).to_batch()

    def find_other_class_within_radius(self, queries: ColumnBatch) -> ColumnBatch:
        """Return the rows within an other-class query's radius, with `query_squared_distance`."""

        def search_chunk(indices: np.ndarray) -> np.ndarray:
            collector = RadiusCollector(queries.take(indices), self._rows, self._metric)
            self._probe_segments(collector, KnnOptions(1), Scope.ALL)
            return collector.distances

        distances = np.full(len(self._rows), np.inf)
        for chunk_distances in self._map_query_chunks(queries, search_chunk):
            np.minimum(distances, chunk_distances, out=distances)
        # A segment omits the surplus rows of a point, so matches are returned by point.
        in_radius = np.flatnonzero(distances < np.inf)
        indices = find_hash_indices(
            self._all_rows["point_hash"], self._rows["point_hash"][in_radius]
        )
        rows = self._all_rows.drop("segment_id").filter(indices >= 0)
        return rows.with_columns(query_squared_distance=distances[in_radius][indices[indices >= 0]])

    def _map_in_threads(
        self, function: Callable[[Item], Result], items: Iterable[Item], is_large: bool
    ) -> list[Result]:
        if self._thread_count == 1 or not is_large:
            return list(map(function, items))
        with ThreadPoolExecutor(self._thread_count) as executor:
            return list(executor.map(function, items))

    def _map_query_chunks(
        self, queries: ColumnBatch, function: Callable[[np.ndarray], Result]
    ) -> list[Result]:
        """Apply `function` to the indices of chunks of nearby queries that have a radius."""
        order = self._layout.sort_queries(queries)
        order = order[queries["squared_radius"][order] >= 0]
        if not len(order):
            return []
        max_queries = min(_MAX_CHUNK_QUERIES, 1 + _MAX_LOWER_BOUND_VALUES // len(self._segments))
        is_large = len(order) >= _MIN_THREADED_ROWS
        thread_count = self._thread_count if is_large else 1
        chunk_count = thread_count * -(-len(order) // (max_queries * thread_count))
        if thread_count > 1:  # Otherwise each thread would build the leaves that it needs.
            self._map_in_threads(lambda segment: segment.leaves, self._segments.values(), is_large)
        with track_work(len(order), "queries") as advance:

            def run_chunk(indices: np.ndarray) -> Result:
                result = function(indices)
                advance(len(indices))
                return result

            return self._map_in_threads(run_chunk, np.array_split(order, chunk_count), is_large)

    @cached_property
    def _origin(self) -> np.ndarray:
        features = self._rows["dense_features"]
        return np.median(features[:: max(1, len(features) // 200)], axis=0)

    @cached_property
    def _pca_bound(self) -> PcaLowerBound | None:
        return fit_pca_lower_bound(self._rows["dense_features"], self._metric)

    def _probe_segments(self, collector: Collector, options: KnnOptions, scope: Scope) -> None:
        queries = collector.queries
        pca_bound = self._pca_bound if len(queries) >= _MIN_PCA_QUERIES else None
        search = BlockSearch(collector, self._origin, pca_bound)
        is_primary = self._segment_ids[:, None] == queries["segment_id"]
        if scope is not Scope.REMAINING:
            for segment, mask in zip(self._segments.values(), is_primary, strict=True):
                if mask.any():
                    indices = np.flatnonzero(mask)
                    segment.probe_nearest_first(search, indices, is_exact=scope is Scope.ALL)
        if scope is Scope.NEAREST:
            return
        # The cutoffs are fixed here, so that the order of the segments cannot change the result.
        cutoffs = options.get_cutoffs(collector.squared_radii)
        near_cutoffs = to_radius(collector.squared_radii) * np.float32(0.999 * NEAR_FRACTION)
        bounds = self._layout.compute_lower_bounds(queries, self._segment_ids)
        bounds[is_primary & (cutoffs <= near_cutoffs if scope is Scope.REMAINING else True)] = (
            np.inf
        )
        if options.lsh and not options.measures_effort:
            is_bounded = collector.squared_radii < np.inf
            if self._hash_tables is None or self._hash_tables.lsh is not options.lsh:
                self._hash_tables = HashTables(options.lsh, self._rows, self._segments.values())
            self._hash_tables.probe(search, np.flatnonzero(is_bounded))
            bounds[:, is_bounded] = np.inf
        for position, segment in enumerate(self._segments.values()):
            indices = np.flatnonzero(bounds[position] <= cutoffs)
            indices = indices[
                bounds[position, indices] <= to_radius(collector.squared_radii[indices])
            ]
            if len(indices):
                probed_cutoffs = np.where(is_primary[position], near_cutoffs, np.float32(-1))
                segment.probe(search, indices, cutoffs, probed_cutoffs)

    def _add_required_effort(
        self, queries: ColumnBatch, neighbors: NeighborRefs, options: KnnOptions
    ) -> NeighborRefs:
        """Give each pair its own neighbor row, with the least effort that would have found it."""
        query_indices, ranks = np.nonzero(neighbors.valid_mask)
        row_indices = neighbors.index[query_indices, ranks]
        radii = to_radius(queries["squared_radius"][query_indices])
        if options.lsh:
            effort = options.lsh.count_required_tables(
                queries["dense_features"], query_indices, self._rows["dense_features"], row_indices
            )
        else:
            bounds = self._compute_pair_bounds(queries, query_indices, row_indices)
            effort = np.divide(bounds, radii, out=bounds, where=radii > 0)[:, None]
        effort[queries["squared_radius"][query_indices] == np.inf] = 0  # These are exact.
        pair_indices = np.full(neighbors.index.shape, -1, np.int32)
        pair_indices[query_indices, ranks] = np.arange(len(row_indices))
        pair_rows = neighbors.rows.take(row_indices).with_columns(required_effort=effort)
        return NeighborRefs(pair_rows, pair_indices)

    def _compute_pair_bounds(
        self, queries: ColumnBatch, query_indices: np.ndarray, row_indices: np.ndarray
    ) -> np.ndarray:
        """Return, for each pair, the larger of the bounds to the row's segment and to its leaf."""
        positions = np.searchsorted(self._segment_ids, self._rows["segment_id"][row_indices])
        bounds = self._layout.compute_lower_bounds(queries, self._segment_ids)
        pair_bounds = bounds[positions, query_indices]
        groups = group_indices(positions, len(self._segments))
        for segment, pairs in zip(self._segments.values(), groups, strict=True):
            if len(pairs):
                leaf_bounds = segment.compute_pair_bounds(
                    queries, query_indices[pairs], row_indices[pairs]
                )
                pair_bounds[pairs] = np.maximum(pair_bounds[pairs], leaf_bounds)
        return pair_bounds
