"""K-means clustering of a table, and the mean pairwise distance within groups of rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparkimb.distributed.dataset import MaterializedDataset
from sparkimb.distributed.order_statistics import find_group_cutoffs
from sparkimb.distributed.shuffle import map_groups
from sparkimb.neighbors.dense_quantizer import find_nearest_centroids
from sparkimb.neighbors.unsharded_search import THREAD_LIMIT_LOCK
from sparkimb.numerics.column_batch import ColumnBatch, get_class_indices
from sparkimb.numerics.distance import ScaledEuclidean
from sparkimb.numerics.thread_limits import limit_threads

#: A group's mean distance is computed over all pairs of at most this many rows.
_MAX_SAMPLE_ROWS = 256


@dataclass
class KMeansClusters:
    """A callable that returns each row's cluster id. Only dense numeric features are used."""

    centroids: np.ndarray
    metric: ScaledEuclidean

    @staticmethod
    def fit(sample: ColumnBatch, metric: ScaledEuclidean, max_clusters: int) -> "KMeansClusters":
        """Fit at most `max_clusters`. The seed determines the rows and order of `sample`."""
        from sklearn.cluster import KMeans  # Slow to import; workers never need it.

        inverse_scales = metric.inverse_scales
        if not len(sample) or not inverse_scales.any():
            return KMeansClusters(np.zeros((1, len(inverse_scales))), metric)
        origin = sample["dense_features"][0]
        scaled = metric.scaled_differences(sample["dense_features"], origin)
        kmeans = KMeans(min(max_clusters, len(np.unique(scaled, axis=0))), n_init=1, random_state=0)
        # Multithreaded sums have a nondeterministic order.
        with THREAD_LIMIT_LOCK, limit_threads(1, rescan=True):
            centroids = kmeans.fit(scaled).cluster_centers_
        return KMeansClusters(
            origin + centroids / np.where(inverse_scales > 0, inverse_scales, np.inf), metric
        )

    def __len__(self) -> int:
        return len(self.centroids)

    def __call__(self, rows: ColumnBatch) -> np.ndarray:
        return find_nearest_centroids(rows["dense_features"], self.centroids, self.metric)


def compute_mean_distances(
    rows: MaterializedDataset, group_sizes: np.ndarray, metric: ScaledEuclidean
) -> np.ndarray:
    """Return the mean pairwise distance within each `class_index` of `rows`."""
    sample_sizes = np.minimum(group_sizes, _MAX_SAMPLE_ROWS)
    is_sampled = find_group_cutoffs(rows, get_class_indices, group_sizes, sample_sizes)

    def compute_group_means(batch: ColumnBatch) -> Iterator[ColumnBatch]:
        for group in batch.take(np.argsort(batch["row_key"])).group_by_class():
            left, right = np.triu_indices(len(group), 1)
            distances = np.sqrt(metric.paired_squared_distances(group, left, group, right))
            yield ColumnBatch(
                class_index=group["class_index"][:1], mean_distance=distances.mean(keepdims=True)
            )

    sample_bytes = rows.nbytes * int(sample_sizes.sum()) // len(rows)
    means = map_groups(
        rows.filter(is_sampled), "class_index", sample_bytes, compute_group_means
    ).collect_batch()
    return means["mean_distance"][np.argsort(means["class_index"])]
