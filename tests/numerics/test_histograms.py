"""Locating ranks in a histogram."""

import numpy as np

from sparkimb.numerics.histograms import locate_ranks


def test_a_rank_is_never_in_an_empty_bin():
    bin_indices, ranks_in_bin = locate_ranks(np.array([0, 2, 0, 3, 0]), [1, 2, 3, 5])

    assert bin_indices.tolist() == [1, 1, 3, 3]
    assert ranks_in_bin.tolist() == [1, 2, 1, 3]


def test_each_histogram_has_its_own_rank():
    bin_indices, ranks_in_bin = locate_ranks(np.array([[4, 1], [1, 4], [0, 0]]), [3, 3, 3])

    assert bin_indices.tolist() == [0, 1, 1]
    assert ranks_in_bin.tolist() == [3, 2, 3]
