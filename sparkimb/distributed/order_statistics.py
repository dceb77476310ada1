"""Exact bottom-k selection in each group, by radix selection on a 64-bit key instead of a sort."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.numerics.column_batch import ColumnBatch, get_class_indices
from sparkimb.numerics.counter_rng import RandomStream, splitmix64
from sparkimb.numerics.histograms import locate_ranks

#: Returns each row's group index from 0, or -1 for no group.
GroupFunction = Callable[[ColumnBatch], np.ndarray]
#: Returns each row's unsigned 64-bit sort key. The smallest keys are selected.
SortKeyFunction = Callable[[ColumnBatch], np.ndarray]

#: The maximum number of candidate keys to collect and sort on the driver.
_MAX_COLLECTED_KEYS = 1 << 16
_MAX_KEY = np.uint64(2**64 - 1)


def _get_random_sort_keys(batch: ColumnBatch) -> np.ndarray:
    """Rehash `row_key`, which has already broken ties and would bias the sample."""
    return splitmix64(batch["row_key"] ^ batch["row_hash"][:, 1], RandomStream.SAMPLE)


@dataclass
class CutoffPredicate:
    """Selects the rows whose sort key is at most the cutoff of their group."""

    get_groups: GroupFunction
    cutoffs: np.ndarray
    #: False for a group from which no row is selected.
    selects_any: np.ndarray
    get_sort_keys: SortKeyFunction

    def __call__(self, batch: ColumnBatch) -> np.ndarray:
        groups = self.get_groups(batch)
        is_within_cutoff = self.get_sort_keys(batch) <= self.cutoffs[groups]
        return (groups >= 0) & self.selects_any[groups] & is_within_cutoff


def find_group_cutoffs(
    dataset: BatchDataset,
    get_groups: GroupFunction,
    group_sizes: np.ndarray,
    target_counts: np.ndarray,
    get_sort_keys: SortKeyFunction = _get_random_sort_keys,
) -> CutoffPredicate:
    """Select `target_counts` of the `group_sizes` rows in each group, by default uniformly.

    All rows whose sort key equals the cutoff are selected.
    """
    group_count = len(group_sizes)
    selects_any = target_counts > 0
    needs_cutoff = selects_any & (target_counts < group_sizes)
    cutoffs = np.full(group_count, _MAX_KEY)  # Filled in place below.
    predicate = CutoffPredicate(get_groups, cutoffs, selects_any, get_sort_keys)
    if not needs_cutoff.any():
        return predicate
    # Each histogram pass appends `digit_bits` bits to the known prefix of each group's cutoff.
    prefixes, prefix_bits = np.zeros(group_count, np.uint64), 0
    digit_bits = max(4, 15 - group_count.bit_length())
    remaining_counts = target_counts
    candidate_count = int(group_sizes[needs_cutoff].sum())

    def select_candidates(batch: ColumnBatch) -> ColumnBatch:
        groups, sort_keys = get_groups(batch), get_sort_keys(batch)
        leading_bits = sort_keys >> np.uint64(64 - prefix_bits) if prefix_bits else 0
        is_candidate = (groups >= 0) & needs_cutoff[groups] & (leading_bits == prefixes[groups])
        return ColumnBatch(group=groups, sort_key=sort_keys).filter(is_candidate)

    def get_bins(batch: ColumnBatch) -> np.ndarray:
        digits = (batch["sort_key"] >> np.uint64(64 - prefix_bits - digit_bits)).astype(np.int64)
        return (batch["group"].astype(np.int64) << digit_bits) + digits % (1 << digit_bits)

    while candidate_count > min(
        _MAX_COLLECTED_KEYS, dataset.storage.limits.max_message_bytes // 16
    ):
        counts = dataset.map(select_candidates).count_by_group(get_bins, group_count << digit_bits)
        counts = counts.reshape(group_count, -1)
        cutoff_digits, remaining_counts = locate_ranks(counts, remaining_counts)
        candidate_count = int(counts[np.arange(group_count), cutoff_digits].sum())
        prefixes = prefixes << np.uint64(digit_bits) | cutoff_digits.astype(np.uint64)
        prefix_bits += digit_bits
        if prefix_bits == 64:
            cutoffs[needs_cutoff] = prefixes[needs_cutoff]
            return predicate
        digit_bits = min(digit_bits, 64 - prefix_bits)
    candidates = dataset.map(select_candidates).collect_batch()
    order = np.lexsort((candidates["sort_key"], candidates["group"]))
    starts = np.searchsorted(candidates["group"][order], np.flatnonzero(needs_cutoff))
    cutoff_indices = order[starts + remaining_counts[needs_cutoff] - 1]
    cutoffs[needs_cutoff] = candidates["sort_key"][cutoff_indices]
    return predicate


def select_smallest_per_class(
    dataset: MaterializedDataset, class_counts: np.ndarray, target_counts: np.ndarray
) -> MaterializedDataset:
    """Return the `target_counts` smallest rows of each class, by (`sort_key`, `row_key`).

    `dataset` has `class_counts` rows in each class.
    """
    is_within_cutoff = find_group_cutoffs(
        dataset,
        get_class_indices,
        class_counts,
        target_counts,
        lambda batch: batch["sort_key"],
    )

    def get_tied_classes(batch: ColumnBatch) -> np.ndarray:
        """Return the class index of each row at its class's cutoff, and -1 for other rows."""
        classes = batch["class_index"]
        return np.where(batch["sort_key"] == is_within_cutoff.cutoffs[classes], classes, -1)

    def get_class_tie_bins(batch: ColumnBatch) -> np.ndarray:
        is_tied = get_tied_classes(batch) >= 0
        return np.where(is_within_cutoff(batch), 2 * batch["class_index"] + is_tied, -1)

    counts = dataset.count_by_group(get_class_tie_bins, 2 * len(class_counts))
    below_counts, tied_counts = counts.reshape(-1, 2).T
    tied_targets = target_counts - below_counts
    is_selected_tie = find_group_cutoffs(
        dataset, get_tied_classes, tied_counts, tied_targets, lambda batch: batch["row_key"]
    )

    def is_selected(batch: ColumnBatch) -> np.ndarray:
        return is_within_cutoff(batch) & ((get_tied_classes(batch) < 0) | is_selected_tie(batch))

    return dataset.filter(is_selected).materialize()
