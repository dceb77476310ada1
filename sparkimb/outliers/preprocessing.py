"""Conversion of mixed features to one numeric matrix, fitted to a sample, without Spark."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparkimb.data.missing import MAX_MAGNITUDE
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import compute_moments, fit_metric, make_unscaled_metric
from sparkimb.numerics.runs import get_entry_row_indices

#: One-hot encoding has a column for this many most frequent values, and one for all others.
MAX_ONE_HOT_CATEGORIES = 200
#: Sparse vectors get a column for this many most frequently nonzero indices, and one for the norm
#: of the other entries.
MAX_SPARSE_FEATURES = 1_000


def _find_most_frequent(values: np.ndarray, max_values: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `max_values` most frequent values, ascending, and their counts."""
    unique_values, counts = np.unique(values, return_counts=True)
    top_indices = np.sort(np.argsort(-counts, kind="stable")[:max_values])
    return unique_values[top_indices], counts[top_indices]


def _find_indices(values: np.ndarray, known_values: np.ndarray) -> np.ndarray:
    """Return each value's index in the sorted `known_values`, or their count if it is absent."""
    positions = np.searchsorted(known_values, values)
    return np.where(np.pad(known_values, (0, 1))[positions] == values, positions, len(known_values))


def _get_numeric_matrix(rows: ColumnBatch, sparse_indices: np.ndarray) -> np.ndarray:
    if "sparse_features" not in rows:
        return rows["dense_features"]
    matrix = rows["sparse_features"]
    positions = _find_indices(matrix.indices, sparse_indices)
    row_indices = get_entry_row_indices(matrix)
    dense = np.zeros((len(rows), len(sparse_indices) + 1))
    dense[row_indices, positions] = matrix.data
    dense[:, -1] = (
        np.bincount(row_indices, (positions == len(sparse_indices)) * matrix.data**2, len(rows))
        ** 0.5
    )
    return np.hstack([rows["dense_features"], dense])


@dataclass
class FeaturePreprocessor:
    """Centers and scales numeric features; encodes categories as one-hot or by log count.

    The field names are keys in saved models.
    """

    #: The sparse feature indices that have their own column, ascending.
    slots: np.ndarray
    origin: np.ndarray
    #: The inverse scale of each numeric column.
    factors: np.ndarray
    #: For each categorical feature, the hashes of its known values, ascending, and their counts.
    values: list[np.ndarray]
    counts: list[np.ndarray]
    #: The nonzero value of a one-hot column, or None for count encoding.
    hot: float | None

    @staticmethod
    def fit(
        sample: ColumnBatch, units: Sequence[float], scale: str, one_hot: bool
    ) -> "FeaturePreprocessor":
        nonzero_indices = (
            sample["sparse_features"].indices
            if "sparse_features" in sample
            else np.empty(0, np.int32)
        )
        sparse_indices = _find_most_frequent(nonzero_indices, MAX_SPARSE_FEATURES)[0]
        features = _get_numeric_matrix(sample, sparse_indices)
        metric = fit_metric(compute_moments(ColumnBatch(dense_features=features)), units, scale)
        # Outliers may differ in a column that is constant in the sample, so keep it.
        inverse_scales = np.where(
            metric.inverse_scales > 0,
            metric.inverse_scales,
            make_unscaled_metric(units, features.shape[1]).inverse_scales,
        )
        category_hashes = sample["category_hashes"].T if "category_hashes" in sample else []
        frequent_values = [
            _find_most_frequent(column, MAX_ONE_HOT_CATEGORIES if one_hot else len(features))
            for column in category_hashes
        ]
        return FeaturePreprocessor(
            sparse_indices,
            features[0] + (features - features[0]).mean(axis=0),
            inverse_scales,
            [values for values, _ in frequent_values],
            [counts for _, counts in frequent_values],
            (metric.categorical_penalty / 2) ** 0.5 if one_hot else None,
        )

    def with_robust_scaling(self, sample: ColumnBatch) -> "FeaturePreprocessor":
        """Return a copy that centers and scales by medians, so extreme values cannot dominate."""
        features = _get_numeric_matrix(sample, self.slots)
        origin = np.median(features, axis=0)
        median_deviations = np.ma.median(
            np.ma.masked_equal(np.abs(features - origin), 0), axis=0
        ).filled(1)
        return replace(
            self, origin=origin, factors=1 / median_deviations.clip(min=1 / MAX_MAGNITUDE)
        )

    @property
    def n_features(self) -> int:
        return len(self.origin) + sum(len(values) + 1 if self.hot else 1 for values in self.values)

    def transform(self, rows: ColumnBatch) -> np.ndarray:
        features = _get_numeric_matrix(rows, self.slots) - self.origin
        features *= self.factors
        blocks = [features]
        for column, (values, counts) in enumerate(zip(self.values, self.counts, strict=True)):
            category_indices = _find_indices(rows["category_hashes"][:, column], values)[:, None]
            if self.hot:
                blocks.append(self.hot * (category_indices == np.arange(len(values) + 1)))
            else:
                blocks.append(np.log1p(np.pad(counts, (0, 1)))[category_indices])
        return np.hstack(blocks) if self.values else features
