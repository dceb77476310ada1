"""Scoring of rows by a pandas UDF that receives only the feature columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T
from scipy import sparse

from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.missing import MAX_MAGNITUDE
from sparkimb.data.vectorized_udf import (
    decode_array_arguments,
    get_array_arguments,
    get_batch_row_count,
    make_vectorized_udf,
)
from sparkimb.errors import SparkimbError
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.outliers.preprocessing import FeaturePreprocessor


@dataclass
class ScoringUdf:
    """Scores rows. A missing feature gives a null score or, if `strict`, fails the job."""

    feature_layout: FeatureLayout
    preprocessor: FeaturePreprocessor
    score: Callable[[np.ndarray], np.ndarray]
    strict: bool

    def to_column(self) -> Column:
        """Return the score column, for a DataFrame from `FeatureLayout.unwrap_vectors`."""
        max_batch_rows = get_batch_row_count(self.preprocessor.n_features)
        return make_vectorized_udf(
            self._compute_scores,
            map(F.expr, self._iter_argument_sql()),
            T.DoubleType(),
            max_batch_rows,
        )

    def _iter_argument_sql(self) -> Iterator[str]:
        """Yield the SQL of the arguments that `_decode_rows` reads.

        Numeric features are separate arguments, because pandas creates an object per array.
        """
        layout = self.feature_layout
        yield from (numeric.value_sql for numeric in layout.numbers)
        for category in layout.categories:
            yield from (category.missing_sql, category.value_sql)
        for array in layout.arrays:
            yield f"if({array.missing_sql}, -1, {array.length_sql})"
            yield from get_array_arguments(array)

    def _compute_scores(self, arguments: list[np.ndarray]) -> np.ndarray:
        rows, is_complete = self._decode_rows(arguments)
        scores = np.full(len(is_complete), np.nan)
        if is_complete.any():
            scores[is_complete] = self.score(self.preprocessor.transform(rows))
        return scores

    def _decode_rows(self, arguments: list[np.ndarray]) -> tuple[ColumnBatch, np.ndarray]:
        """Return the rows that have no missing feature, and their mask."""
        layout, remaining_arguments = self.feature_layout, iter(arguments)
        is_complete = np.ones(len(arguments[0]), bool)

        def check_present(column_name: str, is_present: np.ndarray) -> None:
            if self.strict and not is_present.all():
                raise SparkimbError(
                    f"Values are missing (null, NaN or infinite) in column {column_name!r}. "
                    "Impute them, or set on_missing to 'keep' or 'drop'."
                )
            np.logical_and(is_complete, is_present, out=is_complete)

        numbers, category_hashes, arrays = [], [], []
        for numeric in layout.numbers:
            numbers.append(next(remaining_arguments))
            check_present(numeric.column_name, np.abs(numbers[-1]) < MAX_MAGNITUDE)
        for category in layout.categories:
            check_present(category.column_name, ~next(remaining_arguments))
            category_hashes.append(next(remaining_arguments))
        for array in layout.arrays:
            lengths = next(remaining_arguments)
            check_present(array.column_name, lengths >= 0)
            for length in lengths[(lengths >= 0) & (lengths != array.n_features)][:1]:
                raise SparkimbError(
                    f"Column {array.column_name!r} holds an array of length {length}, but the "
                    f"model was fitted on length {array.n_features}. Pad or drop such rows."
                )
            arrays.append([next(remaining_arguments) for _ in get_array_arguments(array)])
        if not is_complete.any():
            return ColumnBatch(), is_complete
        selection = slice(None) if is_complete.all() else is_complete
        dense_blocks = [np.array(numbers).reshape(len(numbers), len(is_complete)).T[selection]]
        sparse_blocks: list[Any] = []
        for array, array_arguments in zip(layout.arrays, arrays, strict=True):
            matrix = decode_array_arguments(
                array, [argument[selection] for argument in array_arguments]
            )
            (sparse_blocks if array.is_sparse else dense_blocks).append(matrix)
        rows = ColumnBatch(dense_features=np.hstack(dense_blocks) if arrays else dense_blocks[0])
        if sparse_blocks:
            rows = rows.with_columns(sparse_features=sparse.hstack(sparse_blocks, format="csr"))
        if category_hashes:
            rows = rows.with_columns(category_hashes=np.array(category_hashes).T[selection])
        return rows, is_complete
