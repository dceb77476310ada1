"""The interface of a quantizer, which both levels of the index use to cluster rows."""

from typing import Protocol

import numpy as np

from sparkimb.neighbors.dense_quantizer import DenseQuantizer
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import ScaledEuclidean


class Quantizer(Protocol):
    """Clusters of points. No result may depend on how the rows are divided into batches."""

    #: The fraction of the training sample in each cluster.
    cluster_fractions: np.ndarray

    def __len__(self) -> int: ...

    def get_spatial_order(self) -> np.ndarray:
        """Return the cluster ids in an order that keeps nearby clusters together."""

    def assign(self, rows: ColumnBatch) -> np.ndarray:
        """Return each row's cluster id."""

    def compute_lower_bounds(
        self, queries: ColumnBatch, nearest_centroids: np.ndarray, cluster_ids: np.ndarray
    ) -> np.ndarray:
        """Return float32 (n_clusters, n_queries) lower bounds on the distance to a cluster's rows.

        `nearest_centroids` is the result of `assign`. For speed, sort the queries by it.
        """


def train_quantizer(
    sample: ColumnBatch, cluster_count: int, metric: ScaledEuclidean, max_bytes: int
) -> Quantizer:
    """Train at most `cluster_count` clusters, whose centroids have at most `max_bytes`.

    `sample` has distinct points in `point_hash` order, so the clusters depend only on the data.
    """
    max_count = min(len(sample), max_bytes // (8 * max(1, len(metric.inverse_scales))))
    return DenseQuantizer(sample, max(1, min(cluster_count, max_count)), metric)
