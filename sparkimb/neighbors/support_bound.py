"""A lower bound on the distance to a leaf, from its extent along a direction.

A query from outside a segment is far from most leaves along a direction that no bisecting
hyperplane has. In an exact search, this bound halves the leaves that such queries probe.

Formula
-------
For any vector w, every row x of a leaf has |x - q| >= (min w.x - w.q) / |w|. The minimum costs as
much as comparing one query with the leaf, so nearby queries share it: w = c - m, where c is the
mean of the leaf and m that of a group of queries.

Error bound
-----------
All vectors are scaled and centered in float64, and divided by the largest norm among them, so that
they lie in the unit ball. With d features and u = 2^-24, the float32 products w.x, c.q and m.q then
err by at most (d + 2)u times 2, 1 and 1, and their sum by 8u more. The margin, 4(2d + 16)u, is over
twice that total. The remainder covers the rounding of |w| and of the radius, which is relative.
"""

from collections.abc import Sequence

import numpy as np

from sparkimb.neighbors.dense_quantizer import get_rounding_margin
from sparkimb.numerics.distance import ScaledEuclidean, compute_squared_norms
from sparkimb.numerics.runs import find_run_starts


def find_leaves_beyond_radius(
    leaves: Sequence[np.ndarray],
    queries: np.ndarray,
    query_groups: np.ndarray,
    squared_radii: np.ndarray,
    metric: ScaledEuclidean,
) -> np.ndarray:
    """Return an (n_leaves, n_queries) mask of the leaves that have no row within the radius.

    `leaves` and `queries` are dense features. `queries` is sorted by `query_groups`.
    """
    origin = queries[len(queries) // 2]
    leaves = [metric.scaled_differences(rows, origin) for rows in leaves]
    queries = metric.scaled_differences(queries, origin)
    scale = max(compute_squared_norms(rows).max(initial=0) for rows in (queries, *leaves)) ** 0.5
    if not 1e-140 < scale < 1e140:
        return np.zeros((len(leaves), len(queries)), bool)
    queries = (queries / scale).astype(np.float32)
    is_start = find_run_starts(query_groups)
    starts, groups = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    sizes = np.diff(starts, append=len(queries))
    means = np.add.reduceat(queries, starts) / sizes[:, None].astype(np.float32)
    centers = np.zeros((len(leaves), queries.shape[1]), np.float32)
    supports = np.zeros((len(leaves), len(starts)), np.float32)
    lengths = np.zeros_like(supports)
    for index, scaled_rows in enumerate(leaves):
        if len(scaled_rows):
            rows = (scaled_rows / scale).astype(np.float32)
            centers[index] = rows.mean(axis=0)
            directions = centers[index] - means
            supports[index] = (rows @ directions.T).min(axis=0)
            lengths[index] = np.sqrt(compute_squared_norms(directions))
    supports -= 4 * get_rounding_margin(queries.shape[1], np.float32)
    gaps = np.repeat(supports, sizes, axis=1)
    gaps -= centers @ queries.T
    gaps += np.einsum("ij,ij->i", means[groups], queries)
    # No two points of the unit ball are farther apart than 2.
    radii = np.minimum(np.sqrt(squared_radii.clip(min=0)) / scale, 2).astype(np.float32)
    return gaps > np.repeat(lengths, sizes, axis=1) * radii
