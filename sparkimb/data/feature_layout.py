"""The mapping of feature columns to the `FEATURE_COLUMNS` of a batch."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.features import (
    ArrayFeature,
    CategoricalFeature,
    Feature,
    NumericFeature,
    VectorFeature,
    build_not_finite_sql,
    create_feature,
)
from sparkimb.errors import SparkimbError

MAX_DENSE_FEATURES = 20_000

FeatureType = TypeVar("FeatureType", bound=Feature)


def _join_balanced(operator: str, terms: list[str]) -> str:
    """Join `terms` as a balanced tree: a chain of hundreds of terms overflows Spark's stack."""
    while len(terms) > 1:
        terms = [f"({operator.join(terms[i : i + 4])})" for i in range(0, len(terms), 4)]
    return terms[0]


class FeatureLayout:
    """The features of a table, and the offset of each once `assign_offsets` has been called."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = list(features)
        self.numbers = self.get_features_of_type(NumericFeature)
        self.categories = self.get_features_of_type(CategoricalFeature)
        self.arrays = self.get_features_of_type(ArrayFeature)
        self.n_dense_features = self.n_sparse_features = self.row_bytes = 0
        #: Whether rows with a missing feature are decoded too, with sentinels for their nulls.
        self.has_missing = False

    @staticmethod
    def find(
        columns: ColumnResolver, feature_cols: Sequence[str], categorical_cols: Sequence[str]
    ) -> "FeatureLayout":
        if not feature_cols:
            raise SparkimbError("feature_cols is empty. Specify at least one feature column.")
        resolved = [columns.find(name, "feature_cols") for name in feature_cols]
        fields = {field.name: field for field in resolved}
        categorical_aliases = {
            columns.find(name, "categorical_cols").name for name in categorical_cols
        }
        for alias in sorted(categorical_aliases - set(fields)):
            raise SparkimbError(
                f"Column {columns.column_names[alias]!r} is in categorical_cols but not in "
                "feature_cols. Add it to feature_cols."
            )
        features = [
            create_feature(field, columns.get_column_name(field), alias in categorical_aliases)
            for alias, field in fields.items()
        ]
        return FeatureLayout(features)

    @property
    def exact_value_features(self) -> list[Feature]:
        """The numeric features whose synthetic values cannot be computed in float64."""
        return [f for f in (*self.numbers, *self.arrays) if f.exceeds_float64_precision]

    def get_features_of_type(self, feature_type: type[FeatureType]) -> list[FeatureType]:
        return [feature for feature in self.features if isinstance(feature, feature_type)]

    def unwrap_vectors(self, frame: DataFrame) -> DataFrame:
        """Add the underlying struct of each vector feature as a column."""
        structs = {
            vector.value_sql: F.unwrap_udt(vector.name)
            for vector in self.get_features_of_type(VectorFeature)
        }
        return frame.withColumns(structs) if structs else frame

    @property
    def missing_sql(self) -> str:
        conditions = [f"({feature.missing_sql})" for feature in (*self.categories, *self.arrays)]
        if self.numbers:  # A null or NaN propagates through a sum, so one check covers all.
            magnitudes = [f"abs({number.value_sql})" for number in self.numbers]
            conditions.append(build_not_finite_sql(_join_balanced(" + ", magnitudes)))
        return _join_balanced(" OR ", conditions or ["false"])

    def assign_offsets(self, lengths: Sequence[int], mean_stored_counts: Sequence[float]) -> None:
        """Set each feature's `start`, given each array's length and mean count of stored values."""
        for features in (self.numbers, self.categories):
            for index, feature in enumerate(features):
                feature.start = index
        self.n_dense_features = len(self.numbers)
        self.n_sparse_features = 0
        self.row_bytes = 8 * len(self.numbers) + 24 * len(self.categories)
        for array, length, stored_count in zip(
            self.arrays, lengths, mean_stored_counts, strict=True
        ):
            array.n_features = length
            array.is_sparse = length > 64 and stored_count < length / (8 if length <= 2048 else 1.5)
            if array.is_sparse:
                array.start = self.n_sparse_features
                self.n_sparse_features += length
                self.row_bytes += int(12 * stored_count) + 8
            else:
                array.start = self.n_dense_features
                self.n_dense_features += length
                self.row_bytes += 8 * length
        if self.n_dense_features > MAX_DENSE_FEATURES:
            raise SparkimbError(
                f"The features hold {self.n_dense_features:,} dense numbers a row; the limit is "
                f"{MAX_DENSE_FEATURES:,}. Use sparse vectors, or reduce them first, as with PCA."
            )

    @property
    def kinds(self) -> list[str]:
        return [feature.kind for feature in self.features]

    def require_kinds(self, expected_kinds: Sequence[str], other_description: str) -> None:
        """Raise unless the features are comparable with those of another table."""
        if len(self.features) != len(expected_kinds):
            raise SparkimbError(
                f"feature_cols names {len(self.features)} columns, and {len(expected_kinds)} "
                f"{other_description}. Specify the same number of columns, in the same order."
            )
        for feature, expected_kind in zip(self.features, expected_kinds, strict=True):
            if feature.kind != expected_kind:
                raise SparkimbError(
                    f"Column {feature.column_name!r} holds {feature.kind} here, "
                    f"but {expected_kind} {other_description}. Cast it to that type."
                )

    def copy_offsets(self, other: "FeatureLayout") -> None:
        """Copy the offsets of the same features in another table, to make rows comparable."""
        for array, other_array in zip(self.arrays, other.arrays, strict=True):
            if array.n_features != other_array.n_features:
                raise SparkimbError(
                    f"Column {array.column_name!r} has length {array.n_features} in one table and "
                    f"{other_array.n_features} in the other. The lengths must be equal."
                )
            array.start = other_array.start
            array.is_sparse = other_array.is_sparse
        self.n_dense_features = other.n_dense_features
        self.n_sparse_features = other.n_sparse_features
        self.row_bytes = max(self.row_bytes, other.row_bytes)

    def get_value_sql(self, feature: Feature) -> str:
        return feature.sentinel_sql if self.has_missing else feature.value_sql

    def build_select_sql(self) -> list[str]:
        """Return the expressions that `decode` reads.

        Scalar features are sent as one array, which is faster than a column for each.
        """
        expressions = [
            f"{self.get_value_sql(array)} AS {array.name}_values" for array in self.arrays
        ]
        for name, features in (
            ("numeric_values", self.numbers),
            ("category_hashes", self.categories),
        ):
            if features:
                expressions.append(
                    f"array({', '.join(map(self.get_value_sql, features))}) AS {name}"
                )
        return expressions

    def decode(self, record: pa.RecordBatch) -> dict[str, Any]:
        """Convert the Arrow columns of `build_select_sql` to batch columns."""

        def read_matrix(name: str) -> np.ndarray:
            return record[name].flatten().to_numpy().reshape(record.num_rows, -1)

        columns: dict[str, Any] = {}
        if self.categories:
            columns["category_hashes"] = read_matrix("category_hashes")
        dense_blocks = [read_matrix("numeric_values")] if self.numbers else []
        sparse_blocks: list[Any] = []
        for array in self.arrays:
            column = record[f"{array.name}_values"]
            (sparse_blocks if array.is_sparse else dense_blocks).append(array.from_arrow(column))
            if isinstance(array, VectorFeature):
                columns[f"{array.name}_was_dense"] = array.get_dense_mask(column)
        if sparse_blocks:
            columns["sparse_features"] = sparse.hstack(sparse_blocks, format="csr")
        empty = np.empty((record.num_rows, 0))
        columns["dense_features"] = (
            dense_blocks[0] if len(dense_blocks) == 1 else np.hstack([empty, *dense_blocks])
        )
        return columns
