"""Ground truth for neighbor searches, in float64, on dense or CSR features."""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import row_norms

TOLERANCES = (1e-9, 1e-12)  # Relative, absolute.
_MAX_SAMPLE_SIZE = 2000
_MAX_PAIR_COUNT = 5_000_000_000


def sample_queries(query_indices: np.ndarray, row_count: int) -> np.ndarray:
    """Return a sorted sample of `query_indices` that is cheap to search among `row_count` rows."""
    sample_size = min(_MAX_SAMPLE_SIZE, _MAX_PAIR_COUNT // row_count)
    return np.sort(np.random.default_rng(0).permutation(query_indices)[:sample_size])


def compute_distances(x: Any, queries: Any, neighbor_indices: np.ndarray) -> np.ndarray:
    """Return the distance from each row of `queries` to each of its neighbors in `x`."""
    return np.column_stack([row_norms(x[indices] - queries) for indices in neighbor_indices.T])


def compute_nearest_distances(x: Any, queries: Any, k: int) -> np.ndarray:
    """Return the `k` smallest distances from each row of `queries` to the rows of `x`."""
    # scikit-learn's dot-product expansion loses precision, so it only selects candidates.
    estimator = NearestNeighbors(n_neighbors=min(4 * k, x.shape[0]), algorithm="brute").fit(x)
    candidates = estimator.kneighbors(queries, return_distance=False)
    return np.sort(compute_distances(x, queries, candidates))[:, :k]


def compute_recall(distances: np.ndarray, ground_truth: np.ndarray) -> float:
    """Compare distances instead of ids, so that any tied row counts as a hit."""
    kth_distances = ground_truth[:, -1:]
    is_hit = (distances <= kth_distances) | np.isclose(distances, kth_distances, *TOLERANCES)
    return float(is_hit.mean())
