"""Missing values in a batch: imputed for distances, and restored in synthetic rows.

A null reaches Python as a sentinel, which like NaN and infinity is not below `MAX_MAGNITUDE` in
magnitude. `MeanImputer` replaces all of these in `dense_features` and `sparse_features`, and
records them in the CSR columns `missing_dense` and `missing_sparse`. This module does not use
Spark.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import round_to_six_digits

#: Larger magnitudes count as infinite: their squares overflow.
MAX_MAGNITUDE = 1e150
#: The sentinel for a null number or array element.
NULL_VALUE = -1.25e308
#: The sentinel for a null array or vector: in every element if dense, or in the first if sparse.
NULL_ARRAY = -1.5e308
#: The entry of `category_hashes` for a missing category: Spark's `xxhash64` of a null.
MISSING_CATEGORY_HASH = 42

_CSR_ENTRY_BYTES = 12


def is_missing(values: np.ndarray) -> np.ndarray:
    return ~(np.abs(values) < MAX_MAGNITUDE)


def select_entries(matrix: Any, mask: np.ndarray) -> Any:
    """Return the CSR `matrix` with only the stored entries that `mask` selects."""
    row_offsets = np.concatenate([[0], np.cumsum(mask)])[matrix.indptr]
    return sparse.csr_matrix((matrix.data[mask], matrix.indices[mask], row_offsets), matrix.shape)


def summarize_present_values(batch: ColumnBatch) -> ColumnBatch:
    """Return one row with each dense column's minimum, count and sum of offsets from it."""
    values = batch["dense_features"]
    present = ~is_missing(values)
    minimum = values.min(axis=0, keepdims=True, where=present, initial=MAX_MAGNITUDE)
    return ColumnBatch(
        minimum=minimum,
        present_count=present.sum(axis=0, keepdims=True),
        offset_sum=(np.where(present, values, minimum) - minimum).sum(axis=0, keepdims=True),
    )


@dataclass(frozen=True)
class MeanImputer:
    """Imputes a dense value with its column's mean, and a sparse one with 0, to keep it sparse."""

    means: np.ndarray
    #: The mean size of a row's entries in `MISSING_COLUMNS`.
    row_bytes: int

    @staticmethod
    def fit(summaries: Iterable[ColumnBatch], row_count: int) -> "MeanImputer":
        """Combine the results of `summarize_present_values`. A column with no value gets 0."""
        merged = ColumnBatch.concat(summaries)
        counts = merged["present_count"]
        minimum = merged["minimum"].min(axis=0)
        totals = counts.sum(axis=0)
        sums = (merged["offset_sum"] + counts * (merged["minimum"] - minimum)).sum(axis=0)
        # The minimum is exact on any partitioning, so rounding the offset hides summation order.
        means = minimum + round_to_six_digits(sums / totals.clip(min=1))
        missing_per_row = (row_count - totals).sum() / row_count
        row_bytes = int(_CSR_ENTRY_BYTES * missing_per_row) + 8
        return MeanImputer(np.where(totals > 0, means, 0.0), row_bytes)

    def transform(self, batch: ColumnBatch) -> ColumnBatch:
        values = batch["dense_features"]
        mask = is_missing(values)
        missing_dense = sparse.csr_matrix(np.where(mask, values, 0.0))
        batch = batch.with_columns(
            dense_features=np.where(mask, self.means, values), missing_dense=missing_dense
        )
        if "sparse_features" not in batch:
            return batch
        matrix = batch["sparse_features"]
        mask = is_missing(matrix.data)
        return batch.with_columns(
            sparse_features=select_entries(matrix, ~mask),
            missing_sparse=select_entries(matrix, mask),
        )


def get_missing_mask(batch: ColumnBatch) -> np.ndarray | None:
    """Return which `dense_features` were imputed, or None if the table has no missing value."""
    return batch["missing_dense"].toarray() != 0 if "missing_dense" in batch else None


def restore_missing_values(batch: ColumnBatch) -> ColumnBatch:
    """Return the batch with the sentinels, NaN and infinities that `MeanImputer` replaced."""
    if "missing_dense" not in batch:
        return batch
    original = batch["missing_dense"].toarray()
    batch = batch.with_columns(
        dense_features=np.where(original != 0, original, batch["dense_features"])
    )
    if "sparse_features" in batch:
        batch = batch.with_columns(
            sparse_features=batch["sparse_features"] + batch["missing_sparse"]
        )
    return batch
