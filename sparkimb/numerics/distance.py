"""The distance between rows, and the feature statistics that scale it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.runs import make_empty_indices

#: A chunk of this many values fits in the CPU cache.
_VALUES_PER_CHUNK = 1 << 15


@dataclass(frozen=True)
class CategoricalIndices:
    """The categorical elements of vectors: ascending indices over dense, then sparse features."""

    #: Compared through `category_hashes`, so their inverse scale is 0.
    nominal: np.ndarray = field(default_factory=make_empty_indices)
    #: Their values are 0 or 1, so their inverse scale is the square root of `categorical_penalty`.
    binary: np.ndarray = field(default_factory=make_empty_indices)

    @property
    def indices(self) -> np.ndarray:
        return np.union1d(self.nominal, self.binary)


@dataclass(frozen=True)
class ScaledEuclidean:
    """A Euclidean metric on scaled features, with a penalty for unequal categories.

    The squared distance is the sum of (difference * inverse scale)^2 over numeric features, plus
    `categorical_penalty` for each categorical feature that differs.
    """

    inverse_scales: np.ndarray
    categorical_penalty: float = 1.0
    #: The sparse features with their own inverse scale, ascending. All others use the default.
    sparse_indices: np.ndarray = field(default_factory=make_empty_indices)
    sparse_inverse_scales: np.ndarray = field(default_factory=lambda: np.empty(0))
    default_inverse_scale: float = 1.0

    def scaled_differences(self, values: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Return `values - origin`, scaled. Subtracting first keeps it exact at any magnitude."""
        differences = values - origin
        if (self.inverse_scales != 1).any():
            differences *= self.inverse_scales
        return differences

    def scale_sparse(self, matrix: Any) -> Any:
        if not len(self.sparse_indices):
            return matrix
        positions = np.searchsorted(self.sparse_indices, matrix.indices)
        positions = positions.clip(max=len(self.sparse_indices) - 1)
        has_scale = self.sparse_indices[positions] == matrix.indices
        inverse_scales = np.where(
            has_scale, self.sparse_inverse_scales[positions], self.default_inverse_scale
        )
        return sparse.csr_matrix(
            (matrix.data * inverse_scales, matrix.indices, matrix.indptr), shape=matrix.shape
        )

    def paired_squared_distances(
        self, a: ColumnBatch, i: np.ndarray, b: ColumnBatch, j: np.ndarray
    ) -> np.ndarray:
        """Return the float64 squared distance of each pair (a[i], b[j]). Only these rank rows."""
        squared_distances = np.empty(len(i))
        chunk_size = max(64, _VALUES_PER_CHUNK // max(1, len(self.inverse_scales)))
        for start in range(0, len(i), chunk_size):
            chunk = slice(start, start + chunk_size)
            differences = self.scaled_differences(
                a["dense_features"].take(i[chunk], axis=0),
                b["dense_features"].take(j[chunk], axis=0),
            )
            squared_distances[chunk] = compute_squared_norms(differences)
        for start in range(0, len(i), _VALUES_PER_CHUNK):
            chunk = slice(start, start + _VALUES_PER_CHUNK)
            if "sparse_features" in a:
                differences = a["sparse_features"][i[chunk]] - b["sparse_features"][j[chunk]]
                squared_distances[chunk] += compute_squared_norms(self.scale_sparse(differences))
            if "category_hashes" in a:
                a_hashes = a["category_hashes"].take(i[chunk], axis=0)
                b_hashes = b["category_hashes"].take(j[chunk], axis=0)
                mismatch_counts = (a_hashes != b_hashes).sum(axis=1)
                squared_distances[chunk] += self.categorical_penalty * mismatch_counts
        return squared_distances


def compute_squared_norms(matrix: Any) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return np.einsum("ij,ij->i", matrix, matrix)
    # With all entries in one column, a product sums each row in order, at any matrix width.
    entries = matrix.data**2, np.zeros_like(matrix.indices), matrix.indptr
    return sparse.csr_matrix(entries, shape=(matrix.shape[0], 1)) @ np.ones(1)


def compute_moments(batch: ColumnBatch) -> ColumnBatch:
    """Summarize `batch` in one row, excluding imputed values. `mean` is relative to row 0."""
    origin = batch["dense_features"][:1]
    offsets = batch["dense_features"] - origin
    counts = np.full(origin.shape, len(batch))
    imputed = (
        batch["missing_dense"].nonzero() if "missing_dense" in batch else (np.empty(0, int),) * 2
    )
    counts -= np.bincount(imputed[1], minlength=counts.size)
    offsets[imputed] = 0
    mean = offsets.sum(axis=0, keepdims=True) / counts.clip(min=1)
    offsets -= mean
    offsets[imputed] = 0
    moments = ColumnBatch(
        row_count=np.array([len(batch)]),
        present_count=counts,
        origin=origin,
        mean=mean,
        squares=np.einsum("ij,ij->j", offsets, offsets)[None],
    )
    if "sparse_features" not in batch:
        return moments
    matrix = batch["sparse_features"]
    indices, inverse = np.unique(matrix.indices, return_inverse=True)

    def sum_by_feature(values: np.ndarray) -> Any:
        sums = np.bincount(inverse, values, len(indices)).astype(float)
        return sparse.csr_matrix((sums, indices, [0, len(indices)]), shape=(1, matrix.shape[1]))

    return moments.with_columns(
        sparse_sums=sum_by_feature(matrix.data), sparse_squares=sum_by_feature(matrix.data**2)
    )


def round_to_six_digits(values: np.ndarray) -> np.ndarray:
    """Round, so that the order in which partitions were summed does not affect the result."""
    return np.array([float(f"{value:.5e}") for value in values.tolist()])


def compute_standard_deviations(moments: ColumnBatch) -> np.ndarray:
    """Return the standard deviation of each dense feature, from rows of `compute_moments`."""
    counts = moments["present_count"].sum(axis=0).clip(min=1)
    weights = moments["present_count"] / counts
    means = moments["origin"] - moments["origin"][0] + moments["mean"]
    within_variance = moments["squares"].sum(axis=0) / counts
    between_variance = (weights * (means - (weights * means).sum(axis=0)) ** 2).sum(axis=0)
    return round_to_six_digits(np.sqrt(within_variance + between_variance))


def _compute_sparse_deviations(moments: ColumnBatch) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the sparse features with any value, and their standard deviations."""
    sums, squares = moments["sparse_sums"], moments["sparse_squares"]
    indices, inverse = np.unique(sums.indices, return_inverse=True)
    row_count = moments["row_count"].sum()
    mean = np.bincount(inverse, sums.data, len(indices)) / row_count
    mean_square = np.bincount(inverse, squares.data, len(indices)) / row_count
    variance = mean_square - mean**2
    return indices, np.sqrt(np.where(variance > 1e-13 * mean_square, variance, 0))


def _compute_zero_padded_median(values: np.ndarray, length: int) -> float:
    """Return the median of `values` padded with zeros to `length`, without allocating them."""
    padded = np.concatenate([[0.0], np.sort(values)])
    middle = np.array([(length - 1) // 2, length // 2]) - (length - len(values)) + 1
    return float(padded[middle.clip(min=0)].mean())


def fit_metric(
    moments: ColumnBatch,
    units: Sequence[float],
    scale: str,
    categorical: CategoricalIndices | None = None,
) -> ScaledEuclidean:
    """Fit a metric to rows of `compute_moments`. The first `len(units)` features are scalars."""
    categorical = categorical or CategoricalIndices()
    deviations = compute_standard_deviations(moments)
    n_dense = n_features = len(deviations)
    # One entry for each dense feature, and for each sparse feature with any value.
    indices = np.arange(n_dense)
    inverse_scales = make_unscaled_metric(units, n_dense).inverse_scales
    if "sparse_sums" in moments:
        sparse_indices, sparse_deviations = _compute_sparse_deviations(moments)
        indices = np.concatenate([indices, n_dense + sparse_indices.astype(np.int64)])
        deviations = np.concatenate([deviations, round_to_six_digits(sparse_deviations)])
        inverse_scales = np.concatenate([inverse_scales, np.ones(len(sparse_indices))])
        n_features += moments["sparse_sums"].shape[1]
    standardized = slice({"none": 0, "auto": len(units), "standard": len(deviations)}[scale])
    inverse_scales[standardized] = 1 / np.where(deviations > 0, deviations, np.inf)[standardized]

    is_numeric = ~np.isin(indices, categorical.indices)
    scaled_deviations = round_to_six_digits((deviations * inverse_scales)[is_numeric])
    n_numeric = n_features - len(categorical.indices)
    median = _compute_zero_padded_median(scaled_deviations, n_numeric) if n_numeric else 0
    mismatch_distance = median or 1
    inverse_scales[np.isin(indices, categorical.nominal)] = 0
    inverse_scales[np.isin(indices, categorical.binary)] = mismatch_distance

    is_scaled_sparse = (indices >= n_dense) & ((scale == "standard") | ~is_numeric)
    return ScaledEuclidean(
        inverse_scales=inverse_scales[:n_dense],
        categorical_penalty=float(mismatch_distance) ** 2,
        sparse_indices=indices[is_scaled_sparse] - n_dense,
        sparse_inverse_scales=inverse_scales[is_scaled_sparse],
        default_inverse_scale=0.0 if scale == "standard" else 1.0,
    )


def make_unscaled_metric(units: Sequence[float], n_features: int) -> ScaledEuclidean:
    return ScaledEuclidean(
        np.concatenate([1 / np.array(units, float), np.ones(n_features - len(units))])
    )
