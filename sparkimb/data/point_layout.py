"""The feature layout for neighbor search, in which no category is treated as a number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkimb.data.feature_layout import MAX_DENSE_FEATURES, FeatureLayout
from sparkimb.data.features import CategoricalFeature, Feature, VectorFeature
from sparkimb.data.missing import MISSING_CATEGORY_HASH, is_missing
from sparkimb.data.row_hash import build_equality_key_sql
from sparkimb.errors import SparkimbError
from sparkimb.numerics.distance import CategoricalIndices


class PointLayout(FeatureLayout):
    """Compares strings by their collation, and reads the ML metadata of vector elements.

    A nominal element adds a column to `category_hashes`. A binary element does not, so that a wide
    one-hot vector stays sparse: the metric scales it to the categorical penalty.
    """

    categorical_features = CategoricalIndices()

    def assign_offsets(self, lengths: Sequence[int], mean_stored_counts: Sequence[float]) -> None:
        super().assign_offsets(lengths, mean_stored_counts)
        nominal: list[int] = []
        binary: list[int] = []
        for vector in self.get_features_of_type(VectorFeature):
            offset = vector.start + (self.n_dense_features if vector.is_sparse else 0)
            nominal += [offset + index for index in vector.get_feature_indices("nominal")]
            binary += [offset + index for index in vector.get_feature_indices("binary")]
        if len(nominal) > MAX_DENSE_FEATURES:
            raise SparkimbError(
                f"ML metadata marks {len(nominal):,} vector elements as nominal; the limit is "
                f"{MAX_DENSE_FEATURES:,}. Resample before the VectorIndexer stage."
            )
        self.categorical_features = CategoricalIndices(
            np.array(sorted(nominal), np.int64), np.array(sorted(binary), np.int64)
        )
        self.row_bytes += 8 * len(nominal)

    def copy_offsets(self, other: FeatureLayout) -> None:
        assert isinstance(other, PointLayout)
        super().copy_offsets(other)
        self.categorical_features = other.categorical_features

    def get_value_sql(self, feature: Feature) -> str:
        if not isinstance(feature, CategoricalFeature):
            return super().get_value_sql(feature)
        category_hash = f"xxhash64({build_equality_key_sql(feature.field)})"
        return (
            f"if({feature.missing_sql}, {MISSING_CATEGORY_HASH}L, {category_hash})"
            if self.has_missing
            else category_hash
        )

    def decode(self, record: pa.RecordBatch) -> dict[str, Any]:
        columns = super().decode(record)
        nominal = self.categorical_features.nominal
        if not len(nominal):
            return columns
        dense_indices, sparse_indices = self.split_feature_indices(nominal)
        values = columns["dense_features"][:, dense_indices]
        if len(sparse_indices):
            values = np.hstack([values, columns["sparse_features"][:, sparse_indices].toarray()])
        # Adding 0.0 turns -0.0 into 0.0, so that equal values have equal bits.
        category_hashes = np.where(
            is_missing(values), MISSING_CATEGORY_HASH, (values + 0.0).view(np.int64)
        )
        if self.categories:
            category_hashes = np.hstack([columns["category_hashes"], category_hashes])
        return columns | {"category_hashes": category_hashes}

    def split_feature_indices(self, feature_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert indices of `CategoricalIndices` to dense and sparse matrix column indices."""
        is_dense = feature_indices < self.n_dense_features
        return feature_indices[is_dense], feature_indices[~is_dense] - self.n_dense_features
