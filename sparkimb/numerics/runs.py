"""Runs of equal values, factorization and repetition, on NumPy arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def find_run_starts(sorted_values: np.ndarray) -> np.ndarray:
    """Return a mask of the first element of each run of equal values."""
    starts = np.ones(len(sorted_values), bool)
    starts[1:] = sorted_values[1:] != sorted_values[:-1]
    return starts


def rank_within_runs(starts: np.ndarray) -> np.ndarray:
    """Return 0, 1, 2, ... within each run, given the mask from `find_run_starts`."""
    positions = np.arange(len(starts))
    return positions - np.maximum.accumulate(np.where(starts, positions, 0))


def rank_within_row_runs(sorted_rows: np.ndarray) -> np.ndarray:
    """Return 0, 1, 2, ... within each run of equal values in each row of a matrix."""
    starts = find_run_starts(sorted_rows.ravel())
    starts[:: sorted_rows.shape[1]] = True
    return rank_within_runs(starts).reshape(sorted_rows.shape)


def argsort_ids(ids: np.ndarray, id_count: int) -> np.ndarray:
    """Return a stable order of `ids`, which are below `id_count`. 16 bits allow a radix sort."""
    return np.argsort(ids.astype(np.uint16) if id_count <= 1 << 16 else ids, kind="stable")


def group_indices(ids: np.ndarray, id_count: int) -> list[np.ndarray]:
    """Return, for each id from 0 to `id_count` - 1, its ascending indices in `ids`."""
    order = argsort_ids(ids, id_count)
    ends = np.cumsum(np.bincount(ids, minlength=id_count)).tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def factorize_hashes(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one row index for each distinct 128-bit hash, in hash order, and each row's group."""
    order = np.argsort(hashes[:, 0])
    starts = find_run_starts(hashes[order, 0])
    if not starts.all() and (find_run_starts(hashes[order, 1]) & ~starts).any():
        order = np.lexsort((hashes[:, 1], hashes[:, 0]))
        starts = find_run_starts(hashes[order, 0]) | find_run_starts(hashes[order, 1])
    groups = np.empty(len(order), np.int64)
    groups[order] = np.cumsum(starts) - 1
    return order[starts], groups


def find_hash_indices(hashes: np.ndarray, known_hashes: np.ndarray) -> np.ndarray:
    """Return each 128-bit hash's last index in `known_hashes`, or -1 if it is absent."""
    first_indices, groups = factorize_hashes(np.concatenate([known_hashes, hashes]))
    indices = np.full(len(first_indices), -1)
    indices[groups[: len(known_hashes)]] = np.arange(len(known_hashes))
    return indices[groups[len(known_hashes) :]]


def iter_repeat_indices(
    counts: np.ndarray, chunk_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the pairs (i, 0), ..., (i, counts[i] - 1) for every i, `chunk_size` at a time."""
    ends = np.cumsum(counts)
    total = int(counts.sum())
    for start in range(0, total, chunk_size):
        positions = np.arange(start, min(start + chunk_size, total))
        row_indices = np.searchsorted(ends, positions, side="right")
        yield row_indices, positions - (ends[row_indices] - counts[row_indices])


def get_entry_row_indices(matrix: Any) -> np.ndarray:
    """Return the row index of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def make_empty_indices() -> np.ndarray:
    return np.empty(0, np.int64)
