"""Choosing the existing row from which a synthetic row takes its categorical values."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.features import CategoricalFeature
from sparkimb.data.indicators import CategoricalColumns
from sparkimb.data.missing import (
    MISSING_CATEGORY_HASH,
    NULL_ARRAY,
    get_missing_mask,
    select_entries,
)
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import splitmix64
from sparkimb.numerics.runs import (
    make_empty_indices,
    rank_within_row_runs,
)

CategoricalStrategy = Literal["joint", "per_column"]


def _hash_dense_rows(words: np.ndarray) -> np.ndarray:
    return splitmix64(words.astype(np.uint64), np.arange(words.shape[1])).sum(axis=1)


def _hash_sparse_rows(matrix: Any, words: np.ndarray) -> np.ndarray:
    """Hash the (column index, word) pairs of each row of a CSR matrix. Sums wrap around."""
    hashes = splitmix64(words.astype(np.uint64), matrix.indices)
    running_sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])
    return np.diff(running_sums[matrix.indptr])


@dataclass
class VoteGroup:
    """Categorical values that a synthetic row copies together from one row."""

    categories: list[CategoricalFeature] = field(default_factory=list)
    #: Column indices of `dense_features` and of `sparse_features`.
    dense: np.ndarray = field(default_factory=make_empty_indices)
    sparse: np.ndarray = field(default_factory=make_empty_indices)

    def hash_rows(self, rows: ColumnBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return a hash of each row's values in this group, and a hash of its missing mask."""
        category_hashes = np.empty((len(rows), 0), np.int64)
        if self.categories:
            column_indices = [category.start for category in self.categories]
            category_hashes = rows["category_hashes"][:, column_indices]
        dense_bits = (rows["dense_features"][:, self.dense] + 0.0).view(np.int64)
        value_hashes = _hash_dense_rows(np.hstack([category_hashes, dense_bits]))
        if len(self.sparse):
            matrix = rows["sparse_features"]
            matrix = select_entries(matrix, np.isin(matrix.indices, self.sparse))
            value_hashes ^= _hash_sparse_rows(matrix, matrix.data.view(np.int64))
        missing_mask = get_missing_mask(rows)
        if missing_mask is None:
            return value_hashes, np.zeros(len(rows), np.uint64)
        missing_flags = np.hstack(
            [category_hashes == MISSING_CATEGORY_HASH, missing_mask[:, self.dense]]
        )
        missing_hashes = _hash_dense_rows(missing_flags)
        if len(self.sparse):
            matrix = rows["missing_sparse"]
            in_group = np.isin(matrix.indices, self.sparse) | (matrix.data == NULL_ARRAY)
            matrix = select_entries(matrix, in_group)
            missing_hashes ^= _hash_sparse_rows(matrix, matrix.data == NULL_ARRAY)
        return value_hashes, missing_hashes

    def find_mode_neighbors(self, base_samples: ColumnBatch) -> np.ndarray:
        """Return each base sample's neighbor with the most frequent values, or -1 on a tie.

        Only neighbors with the base sample's class and missing mask vote, so that the result is a
        combination that occurs in that class, and null rates are preserved.
        """
        neighbors = base_samples.neighbors
        neighbor_indices, inverse = np.unique(neighbors.index.clip(min=0), return_inverse=True)
        inverse = inverse.reshape(neighbors.index.shape)
        value_hashes, missing_hashes = self.hash_rows(neighbors.rows.take(neighbor_indices))
        is_same_class = neighbors["class_index"] == base_samples["class_index"][:, None]
        is_voter = neighbors.valid_mask & is_same_class
        if "missing_dense" in base_samples:
            is_voter &= missing_hashes[inverse] == self.hash_rows(base_samples)[1][:, None]
        ranks = _find_unique_modes(value_hashes[inverse], is_voter)
        return np.where(ranks >= 0, neighbors.index[np.arange(len(base_samples)), ranks], -1)


def _find_unique_modes(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a column index of each row's mode among its masked values, or -1 if not unique."""
    order = np.lexsort((values, ~mask), axis=1)
    ranks = rank_within_row_runs(np.take_along_axis(values, order, axis=1))
    sorted_mask = np.take_along_axis(mask, order, axis=1)
    counts = (ranks + 1) * sorted_mask
    max_counts = counts.max(axis=1, keepdims=True)
    is_unique = ((counts == max_counts).sum(axis=1) == 1) & (max_counts[:, 0] > 0)
    return np.where(is_unique, order[np.arange(len(values)), counts.argmax(axis=1)], -1)


def make_vote_groups(
    layout: FeatureLayout, categorical: CategoricalColumns, strategy: CategoricalStrategy
) -> list[VoteGroup]:
    """Return the vote groups. With "per_column", array and vector elements are in no group."""
    if strategy == "per_column":
        single_columns = categorical.dense[categorical.dense < len(layout.numbers)]
        groups = [VoteGroup(categories=[category]) for category in layout.categories]
        return groups + [VoteGroup(dense=index[None]) for index in single_columns]
    if layout.categories or len(categorical.dense) or len(categorical.sparse):
        return [VoteGroup(layout.categories, categorical.dense, categorical.sparse)]
    return []
