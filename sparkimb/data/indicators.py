"""Detection of the floating-point features that encode a category, such as dummy columns.

A dense column is an indicator if it has exactly two distinct values in the table, and a sparse one
if its only values are 0 and 1. This module runs no Spark jobs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.missing import get_missing_mask
from sparkimb.data.row_hash import FLOATING_POINT_TYPES
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.runs import make_empty_indices

#: A prefix of this many rows rules out most columns, so that they are not scanned.
_PREFIX_ROWS = 64


@dataclass(frozen=True)
class CategoricalColumns:
    """Ascending indices of the dense and sparse matrix columns that must not be interpolated."""

    dense: np.ndarray
    sparse: np.ndarray


def _summarize_dense(values: np.ndarray, present: np.ndarray | bool) -> tuple[np.ndarray, ...]:
    """Return each column's minimum and maximum, and whether any value lies between them."""
    minimum = values.min(axis=0, where=present, initial=np.inf)
    maximum = values.max(axis=0, where=present, initial=-np.inf)
    return minimum, maximum, ((values > minimum) & (values < maximum) & present).any(axis=0)


def summarize_distinct_values(batch: ColumnBatch) -> ColumnBatch:
    """Return a one-row summary of each column's distinct values, for `find_indicators`."""
    values = batch["dense_features"]
    missing_mask = get_missing_mask(batch)
    prefix_present = True if missing_mask is None else ~missing_mask[:_PREFIX_ROWS]
    minimum, maximum, has_third_value = _summarize_dense(values[:_PREFIX_ROWS], prefix_present)
    undecided = np.flatnonzero(~has_third_value)
    present = True if missing_mask is None else ~missing_mask[:, undecided]
    minimum[undecided], maximum[undecided], has_third_value[undecided] = _summarize_dense(
        values[:, undecided], present
    )
    summary = ColumnBatch(
        minimum=minimum[None], maximum=maximum[None], has_third_value=has_third_value[None]
    )
    if "sparse_features" not in batch:
        return summary
    matrix = batch["sparse_features"]
    feature_indices, inverse = np.unique(matrix.indices, return_inverse=True)
    is_not_binary = np.bincount(inverse, matrix.data != 1, len(feature_indices)) > 0
    flags = (
        np.where(is_not_binary, -1, 1).astype(np.int8),
        feature_indices,
        [0, len(feature_indices)],
    )
    return summary.with_columns(binary_flags=sparse.csr_matrix(flags, shape=(1, matrix.shape[1])))


def _count_distinct_values(summaries: ColumnBatch, layout: FeatureLayout) -> np.ndarray:
    """Return each dense column's distinct count, capped at 3. A non-floating-point one gets 3."""
    extremes = np.concatenate([summaries["minimum"], summaries["maximum"]])
    minimum, maximum, has_third_value = _summarize_dense(extremes, np.isfinite(extremes))
    has_third_value |= summaries["has_third_value"].any(axis=0)
    for feature in (*layout.numbers, *layout.arrays):
        if not feature.is_sparse and not isinstance(feature.value_type, FLOATING_POINT_TYPES):
            has_third_value[feature.span] = True
    return np.where(has_third_value, 3, 1 + (minimum < maximum))


def may_have_indicators(summaries: ColumnBatch, layout: FeatureLayout) -> bool:
    """Return whether the table may have an indicator, given the `summaries` of some rows."""
    return bool(layout.n_sparse_features or (_count_distinct_values(summaries, layout) < 3).any())


def find_indicators(summaries: ColumnBatch, layout: FeatureLayout) -> CategoricalColumns:
    """Combine the results of `summarize_distinct_values` for all rows of a table."""
    dense = np.flatnonzero(_count_distinct_values(summaries, layout) == 2)
    if "binary_flags" not in summaries:
        return CategoricalColumns(dense, make_empty_indices())
    flags = summaries["binary_flags"]
    return CategoricalColumns(dense, np.setdiff1d(flags.indices, flags.indices[flags.data < 0]))
