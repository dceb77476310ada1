"""The first level of the index: the division of the rows into segments. It runs no Spark job.

A segment is a k-means cluster of about 8 MiB of rows, or a hash partition of a cluster that is
several times larger. Segments depend only on the data, never on a size limit or on the cluster, so
neither does an approximate search. Nearby segments have nearby ids.

For a search within each class, every class has its own clusters, and the distance to the segments
of another class is infinite.
"""

from collections.abc import Iterator

import numpy as np

from sparkimb.neighbors.quantizer import train_quantizer
from sparkimb.numerics.batch_schema import FEATURE_COLUMNS, IDENTITY_BYTES
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import RandomStream, hash_to_uniform
from sparkimb.numerics.distance import ScaledEuclidean
from sparkimb.numerics.runs import argsort_ids, factorize_hashes, group_indices

#: Centroids are serialized into every closure, so they must stay well under 1 MB.
_MAX_CENTROID_BYTES = 448 << 10
_SEGMENT_BYTES = 8 << 20
#: Once the centroids reach their limit, segments grow up to this size, and are then split.
_MAX_SEGMENT_BYTES = 64 << 20
#: A cluster is split if it is this many times the mean size.
_MAX_SIZE_RATIO = 4
_MIN_SAMPLE_ROWS_PER_CLUSTER = 8
_MAX_LOWER_BOUND_VALUES = 1 << 22


class SegmentLayout:
    """Assigns rows and queries to segments, and bounds the distance from a query to a segment.

    `row_counts` has the size of each class for a search within classes, and otherwise one total.
    The rows of a split cluster are partitioned by the column `split_key`.
    """

    def __init__(
        self,
        sample: ColumnBatch,
        row_counts: np.ndarray,
        metric: ScaledEuclidean,
        value_bytes: int,
        split_key: str,
    ) -> None:
        self.metric, self._split_key = metric, split_key
        self._group_count, self._quantizers = len(row_counts), {}
        row_bytes, total_count = value_bytes + IDENTITY_BYTES, int(row_counts.sum())
        if len(sample):
            sample = sample.take(factorize_hashes(sample["point_hash"])[0])
        samples = {group: sample.take(indices) for group, indices in self._iter_groups(sample)}
        #: For each group, the first segment id and the number of segments of each cluster.
        self._ranges: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        groups: list[int] = []
        cluster_ids, sizes = [], []
        for group in np.flatnonzero(row_counts).tolist():
            row_count, group_sample = int(row_counts[group]), samples.get(group, ColumnBatch())
            # The first term gives a table of moderate size enough segments for many tasks.
            target_count = max(1, row_count**0.5 / 16, row_count * row_bytes / _SEGMENT_BYTES)
            quantizer = self._quantizers[group] = train_quantizer(
                group_sample,
                min(int(target_count), len(group_sample) // _MIN_SAMPLE_ROWS_PER_CLUSTER),
                metric,
                _MAX_CENTROID_BYTES * row_count // total_count,
            )
            mean_rows = row_count / (len(quantizer) if len(quantizer) > 1 else target_count)
            max_rows = min(_MAX_SIZE_RATIO * mean_rows, _MAX_SEGMENT_BYTES / row_bytes)
            cluster_sizes = quantizer.cluster_fractions * row_count
            split_counts = np.ceil(cluster_sizes / max_rows).astype(np.int64)
            order, starts = quantizer.get_spatial_order(), np.empty(len(quantizer), np.int64)
            starts[order] = len(groups) + np.cumsum(split_counts[order]) - split_counts[order]
            self._ranges[group] = starts, split_counts
            groups += [group] * int(split_counts.sum())
            cluster_ids.append(np.repeat(order, split_counts[order]))
            sizes.append((cluster_sizes / split_counts)[cluster_ids[-1]])
        self._groups, self._cluster_ids = np.array(groups), np.concatenate(cluster_ids)
        #: The estimated row count of each segment.
        self.segment_sizes: np.ndarray = np.concatenate(sizes)

    def __len__(self) -> int:
        return len(self.segment_sizes)

    @property
    def has_clusters(self) -> bool:
        """Whether any lower bound can exclude a segment of the query's own group."""
        return any(len(quantizer) > 1 for quantizer in self._quantizers.values())

    def _iter_groups(self, rows: ColumnBatch) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each group that has some of `rows`, with their indices."""
        if not len(rows):
            return
        ids = rows["class_index"] if self._group_count > 1 else np.zeros(len(rows), np.int32)
        for group, indices in enumerate(group_indices(ids, self._group_count)):
            if len(indices):
                yield group, indices

    def _assign(self, rows: ColumnBatch, keys: np.ndarray) -> ColumnBatch:
        segment_ids = np.empty(len(rows), np.int32)
        for group, indices in self._iter_groups(rows):
            cluster_ids = self._quantizers[group].assign(_take_features(rows, indices))
            starts, split_counts = self._ranges[group]
            offsets = hash_to_uniform(keys[indices], RandomStream.SHARD) * split_counts[cluster_ids]
            segment_ids[indices] = starts[cluster_ids] + offsets.astype(np.int64)
        return rows.with_columns(segment_id=segment_ids)

    def assign_rows(self, rows: ColumnBatch) -> ColumnBatch:
        """Add the `segment_id` that stores each row."""
        return self._assign(rows, rows[self._split_key].reshape(len(rows), -1)[:, 0])

    def assign_queries(self, queries: ColumnBatch) -> ColumnBatch:
        """Add the `segment_id` of each query's primary segment, in its nearest cluster."""
        return self._assign(queries, queries["point_hash"][:, 0])

    def merge_segments(self, segment_ids: np.ndarray) -> np.ndarray:
        """Replace each of `segment_ids` by the lowest of them in the same group."""
        distinct_ids = np.flatnonzero(np.bincount(segment_ids))
        return distinct_ids[np.searchsorted(self._groups[distinct_ids], self._groups[segment_ids])]

    def sort_queries(self, queries: ColumnBatch) -> np.ndarray:
        return argsort_ids(queries["segment_id"], len(self))

    def compute_lower_bounds(self, queries: ColumnBatch, segment_ids: np.ndarray) -> np.ndarray:
        """Return float32 (n_segments, n_queries) lower bounds on the distance to a segment's rows.

        For speed, order the queries by `sort_queries`.
        """
        nearest_centroids = self._cluster_ids[queries["segment_id"]]
        if self._group_count == 1:
            return self._quantizers[0].compute_lower_bounds(
                queries, nearest_centroids, self._cluster_ids[segment_ids]
            )
        bounds = np.full((len(segment_ids), len(queries)), np.inf, np.float32)
        for group, indices in self._iter_groups(queries):
            if len(positions := np.flatnonzero(self._groups[segment_ids] == group)):
                bounds[np.ix_(positions, indices)] = self._quantizers[group].compute_lower_bounds(
                    _take_features(queries, indices),
                    nearest_centroids[indices],
                    self._cluster_ids[segment_ids[positions]],
                )
        return bounds

    def iter_lower_bounds(self, queries: ColumnBatch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield indices of `queries`, and their bounds to all segments, in bounded chunks."""
        order, chunk_size = self.sort_queries(queries), 1 + _MAX_LOWER_BOUND_VALUES // len(self)
        for start in range(0, len(queries), chunk_size):
            indices = order[start : start + chunk_size]
            yield indices, self.compute_lower_bounds(queries.take(indices), np.arange(len(self)))


def _take_features(rows: ColumnBatch, indices: np.ndarray) -> ColumnBatch:
    """`indices` are ascending and distinct."""
    features = rows.select(optional=FEATURE_COLUMNS)
    return features if len(indices) == len(rows) else features.take(indices)
