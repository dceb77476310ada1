"""Vectorized scoring of an ensemble whose members are tree models."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.features import CategoricalFeature, Feature, VectorFeature
from sparkimb.data.vectorized_udf import (
    decode_array_arguments,
    get_array_arguments,
    get_batch_row_count,
    make_vectorized_udf,
)
from sparkimb.distributed.spark_compat.trees import SplitInput
from sparkimb.numerics.tree_traversal import ForestEvaluator, TreeNodes

#: A longer vector is read as a sparse matrix, so that memory is proportional to its non-zeros.
_MAX_DENSE_FEATURES = 256


@dataclass
class TreeArrays(TreeNodes):
    """One member's trees. A node's `feature` is an index into `inputs`.

    The field names are keys in saved models.
    """

    inputs: list[SplitInput]
    #: For each node, its class probabilities or, for boosted trees, its term of the margin.
    values: np.ndarray

    @cached_property
    def _evaluator(self) -> ForestEvaluator:
        return ForestEvaluator(self, self.values)

    def predict_probabilities(self, columns: np.ndarray, feature_indices: np.ndarray) -> np.ndarray:
        """Return probabilities of shape (rows, classes).

        `columns` has shape (features, rows), in the order of the ascending `feature_indices`.
        """
        input_indices = [index for index, _ in self.inputs]
        split_values = columns[np.searchsorted(feature_indices, input_indices)]
        for column, (_, left_categories) in zip(split_values, self.inputs, strict=True):
            if left_categories is not None:
                column[:] = np.isin(column, left_categories, invert=True)
        total = self._evaluator.sum_leaf_values(split_values)
        if total.ndim == 2:
            return total / total.cumsum(axis=1)[:, -1:]  # Summed in MLlib's order.
        with np.errstate(over="ignore"):
            negative_probability = 1 / (1 + np.exp(2 * total))
        return np.column_stack([negative_probability, 1 - negative_probability])


@dataclass
class _FeatureReader:
    """Reads the elements of `feature` that splits use. `indices` are relative to its start."""

    feature: Feature
    indices: np.ndarray

    def get_udf_arguments(self) -> list[Column]:
        if isinstance(self.feature, VectorFeature):
            return list(map(F.expr, get_array_arguments(self.feature)))
        return [F.col(self.feature.name)]

    def read_columns(self, udf_inputs: Iterator[np.ndarray]) -> np.ndarray:
        feature = self.feature
        if isinstance(feature, VectorFeature):
            matrix = decode_array_arguments(
                feature, [next(udf_inputs) for _ in get_array_arguments(feature)]
            )
            selected = matrix[:, self.indices].T
            return selected.toarray() if feature.is_sparse else selected
        values = next(udf_inputs)[None]
        return (
            values == self.indices[:, None] if isinstance(feature, CategoricalFeature) else values
        )


def build_probability_sum(
    members: list[TreeArrays], features: list[Feature], n_classes: int, validation: Column
) -> Column:
    """Return a struct column with the members' summed probability of each class.

    `features` come from `FeatureAssembler.encode_features`. `validation` is evaluated for every row
    and may raise.
    """
    split_indices = [index for member in members for index, _ in member.inputs]
    feature_indices = np.unique(split_indices).astype(int)
    readers = []
    for feature in features:
        stop = feature.start + feature.n_features
        indices = feature_indices[(feature.start <= feature_indices) & (feature_indices < stop)]
        feature.is_sparse = feature.n_features > _MAX_DENSE_FEATURES
        if len(indices):
            readers.append(_FeatureReader(feature, indices - feature.start))
    batch_row_count = get_batch_row_count(len(feature_indices))

    def sum_probabilities(arguments: list[np.ndarray]) -> Any:
        udf_inputs = iter(arguments)
        no_columns = np.empty((0, len(next(udf_inputs))))
        columns = np.concatenate(
            [no_columns, *(reader.read_columns(udf_inputs) for reader in readers)]
        )
        return sum(member.predict_probabilities(columns, feature_indices) for member in members)

    result_type = T.StructType(
        [T.StructField(f"class{index}", T.DoubleType()) for index in range(n_classes)]
    )
    udf_arguments = [argument for reader in readers for argument in reader.get_udf_arguments()]
    return make_vectorized_udf(
        sum_probabilities, [validation, *udf_arguments], result_type, batch_row_count
    )
