"""Random row keys that distinguish duplicate rows. This module does not use Spark.

`row_hash` is a 128-bit hash of all the values of a row, so duplicates share it. They are
represented by one row with a `duplicate_count` until `expand_duplicates` gives each its own 64-bit
`row_key`. Rows that have a `row_key` are called keyed rows.
"""

from collections.abc import Iterator

import numpy as np

from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import splitmix64
from sparkimb.numerics.runs import factorize_hashes, iter_repeat_indices

_CHUNK_BYTES = 32 << 20


def deduplicate_rows(rows: ColumnBatch) -> ColumnBatch:
    """Return one row for each `row_hash`, with the sum of its `duplicate_count`."""
    first_indices, group_indices = factorize_hashes(rows["row_hash"])
    if len(first_indices) == len(rows):
        return rows
    duplicate_counts = np.bincount(group_indices, rows["duplicate_count"]).astype(np.int64)
    return rows.take(first_indices).with_columns(duplicate_count=duplicate_counts)


def expand_duplicates(
    rows: ColumnBatch, max_duplicates: int | None = None
) -> Iterator[ColumnBatch]:
    """Yield each duplicate as a separate row with a `row_key`.

    `rows` must contain all duplicates of each of its row hashes. Duplicate j of m draws its key
    from the j-th of m equal ranges. Keys are therefore uniform and distinct, and the smallest
    `max_duplicates` are found without generating the rest.
    """
    if "row_key" in rows:
        yield rows
        return
    rows = deduplicate_rows(rows)
    duplicate_counts = rows["duplicate_count"]
    if (duplicate_counts == 1).all():
        yield rows.with_columns(row_key=np.ascontiguousarray(rows["row_hash"][:, 0]))
        return
    counts = (
        duplicate_counts if max_duplicates is None else np.minimum(duplicate_counts, max_duplicates)
    )
    chunk_rows = max(1, _CHUNK_BYTES * len(rows) // rows.nbytes)
    for row_indices, duplicate_indices in iter_repeat_indices(counts, chunk_rows):
        chunk = rows.take(row_indices)
        hashes = chunk["row_hash"][:, 0]
        range_size = np.uint64(2**64 - 1) // chunk["duplicate_count"].astype(np.uint64)
        duplicate_keys = (
            duplicate_indices.astype(np.uint64) * range_size
            + splitmix64(hashes, duplicate_indices) % range_size
        )
        keys = np.where(chunk["duplicate_count"] == 1, hashes, duplicate_keys)
        yield chunk.with_columns(row_key=keys)


def get_unique_row_ids(rows: ColumnBatch) -> np.ndarray:
    """Return 128 bits that differ for every keyed row, including duplicates."""
    return np.column_stack([rows["row_key"], rows["row_hash"][:, 1]])
