"""Allocating the synthetic rows of each class among its rows, by largest remainder."""

import numpy as np

from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.order_statistics import find_group_cutoffs
from sparkimb.numerics.apportionment import apportion_by_histogram
from sparkimb.numerics.column_batch import ColumnBatch


def allocate_by_weight(rows: BatchDataset, counts: np.ndarray, totals: np.ndarray) -> BatchDataset:
    """Add `repeat_count`: each row's quota of its class's total, proportional to `weight`.

    Quotas are rounded by largest remainder. `counts[c, w]` is the number of rows of class c that
    have the weight w.
    """
    base_counts, is_at_cutoff = np.zeros_like(counts), np.zeros(counts.shape, bool)
    extra_counts = np.zeros(len(counts), np.int64)
    for index in np.flatnonzero(totals):
        apportioned = apportion_by_histogram(totals[index], counts[index])
        base_counts[index], is_at_cutoff[index], extra_counts[index] = apportioned

    def get_cutoff_group(batch: ColumnBatch) -> np.ndarray:
        class_indices = batch["class_index"]
        return np.where(is_at_cutoff[class_indices, batch["weight"]], class_indices, -1)

    # Only some rows at the cutoff get an extra row. Their keys decide which.
    tied_counts = (counts * is_at_cutoff).sum(axis=1)
    gets_extra = find_group_cutoffs(rows, get_cutoff_group, tied_counts, extra_counts)

    def add_repeat_count(batch: ColumnBatch) -> ColumnBatch:
        base_count = base_counts[batch["class_index"], batch["weight"]]
        return batch.with_columns(repeat_count=base_count + gets_extra(batch))

    return rows.map(add_repeat_count)


def allocate_uniformly(
    rows: BatchDataset, row_counts: np.ndarray, totals: np.ndarray
) -> BatchDataset:
    """Apply `allocate_by_weight` with equal weights. `row_counts` has each class's size."""
    weighted_rows = rows.map(lambda batch: batch.with_columns(weight=np.ones(len(batch), np.int32)))
    return allocate_by_weight(
        weighted_rows, np.column_stack([np.zeros_like(row_counts), row_counts]), totals
    )
