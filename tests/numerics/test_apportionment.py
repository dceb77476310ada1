"""Largest-remainder apportionment."""

import numpy as np

from sparkimb.numerics.apportionment import (
    apportion_by_histogram,
    apportion_by_log_weight,
    round_by_largest_remainder,
)


def test_only_a_tie_follows_the_tie_order():
    floors, remainders, tie_order = np.array([[1, 1, 1, 1], [5, 5, 7, 2], [3, 1, 0, 2]])

    assert round_by_largest_remainder(6, floors, remainders, tie_order).tolist() == [1, 2, 2, 1]


def test_every_quota_may_be_rounded_up():
    # In floating point, 1 / 49 * 49 is below 1.
    assert apportion_by_log_weight(49, np.zeros(49)).tolist() == [1] * 49


def test_log_weights_do_not_overflow():
    assert apportion_by_log_weight(10, 5_000 + np.log([1.0, 2.0, 4.0])).tolist() == [1, 3, 6]


def test_a_histogram_leaves_the_rows_at_the_cutoff_to_the_caller():
    # Three rows have the exact quota 1.2, and one has 2.4. One extra row goes to the latter.
    quotas, is_at_cutoff, extra_count = apportion_by_histogram(6, np.array([0, 3, 1]))
    assert (quotas.tolist(), extra_count) == ([0, 1, 3], 0)

    # The quotas are 1.4 and 2.8, so one of the three rows gets the second extra row.
    quotas, is_at_cutoff, extra_count = apportion_by_histogram(7, np.array([0, 3, 1]))
    assert (quotas.tolist(), extra_count) == ([0, 1, 3], 1)
    assert is_at_cutoff.tolist() == [False, True, False]
