"""Locating the k-th row of a sorted sequence from its histogram."""

import numpy as np
from numpy.typing import ArrayLike


def locate_ranks(counts: np.ndarray, ranks: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the bin that contains each rank, and the rank within that bin.

    Ranks start at 1, and one above the total is in the last bin. The last axis of `counts` has the
    bins, and its other axes broadcast with `ranks`.
    """
    leading_counts = counts[..., :-1]
    is_before = leading_counts.cumsum(axis=-1) < np.expand_dims(ranks, -1)
    return is_before.sum(axis=-1), ranks - (leading_counts * is_before).sum(axis=-1)
