"""Largest-remainder apportionment: integer quotas that are proportional and sum to a total."""

import numpy as np

from sparkimb.numerics.histograms import locate_ranks


def _round_up_above_cutoff(
    total: int, floors: np.ndarray, remainders: np.ndarray, row_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the result of `apportion_by_histogram`. Entry i represents `row_counts[i]` rows.

    The cutoff is the largest remainder of a row that is not rounded up.
    """
    order = np.argsort(-remainders)
    shortfall = total - int(row_counts.dot(floors))
    cutoff_index, _ = locate_ranks(row_counts[order], shortfall + 1)
    cutoff = remainders[order[cutoff_index]]
    quotas = floors + (remainders > cutoff)
    return quotas, remainders == cutoff, total - int(row_counts.dot(quotas))


def round_by_largest_remainder(
    total: int, floors: np.ndarray, remainders: np.ndarray, tie_order: np.ndarray
) -> np.ndarray:
    """Add 1 to the `floors` with the largest `remainders` until they sum to `total`.

    The index that is first in the permutation `tie_order` wins a tie.
    """
    quotas, is_tied, extra_count = _round_up_above_cutoff(
        total, floors, remainders, np.ones_like(floors)
    )
    # mypy takes minutes to check nested array indexing, so each step has a name.
    is_tied_in_order = is_tied[tie_order]
    tied_indices = tie_order[is_tied_in_order]
    winners = tied_indices[:extra_count]
    quotas[winners] += 1
    return quotas


def apportion_by_log_weight(total: int, log_weights: np.ndarray) -> np.ndarray:
    """Return quotas that are proportional to exp(`log_weights`), which may overflow."""
    weights = np.exp(log_weights - log_weights.max())
    floors, remainders = np.divmod(weights / weights.sum() * total, 1)
    return round_by_largest_remainder(
        total, floors.astype(np.int64), remainders, np.arange(len(weights))
    )


def apportion_by_histogram(
    total: int, row_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Apportion among rows that are given only as a histogram: `row_counts[w]` have the weight w.

    Return the quota of a row of each weight, a mask of the weights whose remainder ties at the
    cutoff, and how many rows of those weights get one more. The caller selects these rows.
    """
    weights = np.arange(len(row_counts))
    weight_sum = int(row_counts.dot(weights))
    floors, remainders = np.divmod(weights * total, weight_sum)
    return _round_up_above_cutoff(total, floors, remainders, row_counts)
