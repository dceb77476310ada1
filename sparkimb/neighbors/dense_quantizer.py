"""K-means clusters of the dense features, and the lower bounds that prune them.

Below, vectors are scaled and have d features, u is the unit roundoff, and bounds are first-order.

Nearest centroid
----------------
With the median centroid as origin, and the margin m = (2d + 16)u in float32 or (4d + 32)u in
float64::

    row_matrix       (n_rows, d + 1)       [x, 1]
    centroid_matrix  (d + 1, n_centroids)  [-2c, (1 - m)|c|^2]
    scores           (n_rows, n_centroids) |x - c|^2 - |x|^2 - m|c|^2

Rounding the inputs and summing changes a score by at most (d + 3)u(|x|^2 + 2|c|^2), which is less
than m(|x|^2 / 2 + |c|^2). The centroid b with the lowest score is thus the nearest if every other
score is higher by m|x|^2 + 2m|b|^2; the code requires 2m(|x|^2 + |b|^2). Rows that fail this test
in float32 are retried in float64, and then by direct differences. In the float64 pass, centering
and the squared norms are no more precise than the product, and add up to 4u|x|^2 + (d + 8)u|c|^2.
The total, (d + 7)u|x|^2 + (3d + 14)u|c|^2, is within that pass's doubled margin for every d.

Hyperplane lower bound
----------------------
Let a be the nearest centroid of the query q, c another centroid, g = |c - a|, n = (c - a) / g and o
= q - a. Every row of c's cluster is beyond the hyperplane that bisects a and c, so its distance
from q is at least g / 2 - n.o. With the margins 1e-10 and e = max(1e-12, 8(d + 4)u), that is one
float64 product per distinct a::

    coefficients  (n_clusters, d + 3)      [-n, (0.5 - 1e-10)g, -1e-10, -e / g]
    query_matrix  (n_queries, d + 3)       [o, 1, |o|, |o|^2]
    lower_bounds  (n_clusters, n_queries)  g / 2 - n.o - 1e-10 (g + |o|) - e|o|^2 / g

With u = 2^-53, the product errs by a small multiple of du(g + |o|), which the first margin covers
for d up to about 10^5. The second is for rows assigned by rounded distances: a row r can be on the
wrong side by (d + 4)u|r - a|^2 / g. It can violate the bound only if |r - a| <= g / 2 + 2|o|, and
then that error is at most (d + 4)u(g / 2 + 8|o|^2 / g). The first margin covers its first term and
e its second, so the bound holds for all of the 20,000 dense features that a table may have. Bounds
and radii are both rounded to float32, which is monotonic and so preserves `bound <= radius`.
"""

import numpy as np

from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import ScaledEuclidean, compute_squared_norms
from sparkimb.numerics.runs import argsort_ids, find_run_starts

_KMEANS_ITERATIONS = 3
_BLOCK_VALUES = 1 << 17
#: Distances are clipped to this before they become float32.
MAX_DISTANCE = 1e38


def get_rounding_margin(n_features: int, dtype: type) -> float:
    """Return a bound on a GEMM's squared-distance error, relative to the squared norms."""
    return float((n_features + 8) * np.finfo(dtype).eps)


def select_float_dtype(max_squared_value: float) -> type:
    """Return float32, or float64 if values of this magnitude could overflow or underflow."""
    return np.float32 if 1e-20 < max_squared_value < 1e30 else np.float64


def find_nearest_centroids(
    features: np.ndarray, centroids: np.ndarray, metric: ScaledEuclidean
) -> np.ndarray:
    """Return each row's nearest centroid. Near-ties are recomputed, so batching has no effect."""
    if len(centroids) == 1:
        return np.zeros(len(features), np.int32)
    origin = np.sort(centroids, axis=0)[len(centroids) // 2]
    centered = metric.scaled_differences(centroids, origin)
    nearest, is_certain = _find_nearest_by_gemm(features, centered, origin, metric, np.float32)
    uncertain = np.flatnonzero(~is_certain)
    if not len(uncertain):
        return nearest
    nearest[uncertain], is_certain = _find_nearest_by_gemm(
        features[uncertain], centered, origin, metric, np.float64
    )
    uncertain = uncertain[~is_certain]
    chunk_size = max(1, _BLOCK_VALUES // centroids.size)
    for start in range(0, len(uncertain), chunk_size):
        rows = uncertain[start : start + chunk_size]
        differences = metric.scaled_differences(features[rows, None], centroids).reshape(
            -1, centroids.shape[1]
        )
        nearest[rows] = compute_squared_norms(differences).reshape(len(rows), -1).argmin(axis=1)
    return nearest


def _find_nearest_by_gemm(
    features: np.ndarray,
    centroids: np.ndarray,
    origin: np.ndarray,
    metric: ScaledEuclidean,
    dtype: type,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest centroids, and a mask of those that rounding cannot have changed."""
    margin = get_rounding_margin(features.shape[1], dtype) * (2 if dtype is np.float64 else 1)
    squared_norms = compute_squared_norms(centroids)
    nearest, is_certain = np.zeros(len(features), np.int32), np.zeros(len(features), bool)
    chunk_size = max(64, _BLOCK_VALUES // len(centroids))
    # Overflow only marks a row as uncertain.
    with np.errstate(over="ignore", invalid="ignore"):
        centroid_matrix: np.ndarray = (
            np.column_stack([-2 * centroids, (1 - margin) * squared_norms]).astype(dtype).T.copy()
        )
        for start in range(0, len(features), 16 * chunk_size):
            chunk = slice(start, start + 16 * chunk_size)
            rows = metric.scaled_differences(features[chunk], origin)
            row_matrix: np.ndarray = np.ones((len(rows), len(centroid_matrix)), dtype)
            row_matrix[:, :-1] = rows
            nearest_indices, runner_up_gap = np.empty(len(rows), np.int64), np.empty(len(rows))
            for offset in range(0, len(rows), chunk_size):
                scores = row_matrix[offset : offset + chunk_size] @ centroid_matrix
                best_indices = scores.argmin(axis=1)
                nearest_indices[offset : offset + chunk_size] = best_indices
                best_entries = np.arange(len(scores)), best_indices
                best_scores = scores[best_entries]
                scores[best_entries] = np.inf
                runner_up_gap[offset : offset + chunk_size] = (
                    scores[best_entries[0], scores.argmin(axis=1)] - best_scores
                )
            error = (
                2 * margin * (squared_norms[nearest_indices] + compute_squared_norms(rows))
                + 1e3 * np.finfo(dtype).tiny
            )
            nearest[chunk] = nearest_indices
            is_certain[chunk] = (runner_up_gap > error) & (runner_up_gap < np.inf)
    return nearest, is_certain


def _sort_spatially(points: np.ndarray, cluster_ids: np.ndarray) -> list[int]:
    """Order `cluster_ids` by recursive bisection along the first principal component."""
    if len(cluster_ids) <= 2:
        return cluster_ids.tolist()
    centered = points[cluster_ids] - points[cluster_ids].mean(axis=0)
    centered /= np.abs(centered).max() or 1
    direction = centered[np.abs(centered).sum(axis=1).argmax()]
    for _ in range(5):
        direction = centered.T @ (centered @ direction)
        direction /= np.abs(direction).max() or 1
    halves = np.array_split(cluster_ids[np.argsort(centered @ direction)], 2)
    return [cluster_id for half in halves for cluster_id in _sort_spatially(points, half)]


class DenseQuantizer:
    """A `Quantizer` that uses only the dense features. The others can only add to a distance."""

    def __init__(self, sample: ColumnBatch, cluster_count: int, metric: ScaledEuclidean) -> None:
        self.metric = metric
        self.centroids, self.cluster_fractions = np.zeros((1, 0)), np.ones(1)
        if cluster_count == 1 or not metric.inverse_scales.any():
            return
        features = sample["dense_features"]
        centroids = features[:cluster_count]
        for _ in range(_KMEANS_ITERATIONS):
            assignments = find_nearest_centroids(features, centroids, metric)
            order = argsort_ids(assignments, len(centroids))
            starts = np.flatnonzero(find_run_starts(assignments[order]))
            sizes = np.diff(starts, append=len(features))
            offsets = features.take(order, axis=0) - centroids.take(assignments[order], axis=0)
            mean_offsets = np.add.reduceat(offsets, starts) / sizes[:, None]
            centroids = centroids[assignments[order[starts]]] + mean_offsets
        self.centroids, self.cluster_fractions = centroids, sizes / len(features)

    def __len__(self) -> int:
        return len(self.centroids)

    def get_spatial_order(self) -> np.ndarray:
        if len(self) == 1:
            return np.arange(1)
        points = self.metric.scaled_differences(self.centroids, self.centroids[0])
        return np.array(_sort_spatially(points, np.arange(len(self))))

    def assign(self, rows: ColumnBatch) -> np.ndarray:
        return find_nearest_centroids(rows["dense_features"], self.centroids, self.metric)

    def compute_lower_bounds(
        self, queries: ColumnBatch, nearest_centroids: np.ndarray, cluster_ids: np.ndarray
    ) -> np.ndarray:
        """The module docstring has the formula."""
        if len(self) == 1:
            return np.zeros((len(cluster_ids), len(queries)), np.float32)
        features = queries["dense_features"]
        centroids, n_features = self.centroids[cluster_ids], features.shape[1]
        offsets = self.metric.scaled_differences(features, self.centroids[nearest_centroids])
        squared_norms = compute_squared_norms(offsets)
        query_matrix = np.column_stack(
            [offsets, np.ones(len(features)), np.sqrt(squared_norms), squared_norms]
        )
        lower_bounds = np.empty((len(cluster_ids), len(features)), np.float32)
        starts = np.flatnonzero(find_run_starts(nearest_centroids))
        run_boundaries = [*starts.tolist(), len(features)]
        runs_per_chunk = max(1, _BLOCK_VALUES // (len(cluster_ids) * (n_features + 3)))
        for first_run in range(0, len(starts), runs_per_chunk):
            boundaries = run_boundaries[first_run : first_run + runs_per_chunk + 1]
            directions = self.metric.scaled_differences(
                centroids, self.centroids[nearest_centroids[boundaries[:-1]], None]
            )
            centroid_distances = np.sqrt(np.einsum("ijk,ijk->ij", directions, directions))
            inverse_distances = 1 / np.where(centroid_distances > 0, centroid_distances, np.inf)
            coefficients = np.empty((*centroid_distances.shape, n_features + 3))
            np.multiply(
                directions, -inverse_distances[..., None], out=coefficients[..., :n_features]
            )
            coefficients[..., -3] = centroid_distances * (0.5 - 1e-10)
            coefficients[..., -2] = -1e-10
            # The assignment of rows to clusters was also subject to rounding.
            coefficients[..., -1] = -max(1e-12, 8 * (n_features + 4) * 2.0**-53) * inverse_distances
            for run_coefficients, start, stop in zip(
                coefficients, boundaries, boundaries[1:], strict=False
            ):
                (run_coefficients @ query_matrix[start:stop].T).clip(
                    0, MAX_DISTANCE, out=lower_bounds[:, start:stop]
                )
        return lower_bounds


def to_radius(squared_radii: np.ndarray) -> np.ndarray:
    """Convert squared radii to float32 radii. A negative value excludes every cluster."""
    return np.where(
        squared_radii < 0, -1, np.sqrt(np.abs(squared_radii)).clip(max=MAX_DISTANCE)
    ).astype(np.float32)
