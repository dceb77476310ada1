"""The two phases of a search, as functions of a batch and the index of one process."""

from collections.abc import Iterator

from sparkimb.data.row_keys import expand_duplicates
from sparkimb.distributed.serialization import TASK_BYTES
from sparkimb.neighbors.local_index import LocalIndex
from sparkimb.neighbors.queries import (
    KnnOptions,
    Scope,
    get_unique_queries,
    make_empty_result,
    select_updates,
)
from sparkimb.numerics.column_batch import ColumnBatch

BYTES_PER_NEIGHBOR = 12


def chunk_queries(queries: ColumnBatch, k: int) -> Iterator[ColumnBatch]:
    """Split `queries` so that the results of each chunk fit in `TASK_BYTES`, for any `k`."""
    return filter(len, queries.split_rows(TASK_BYTES // (k * BYTES_PER_NEIGHBOR)))


def start_search(
    queries: ColumnBatch, index: LocalIndex | None, options: KnnOptions, scope: Scope
) -> Iterator[ColumnBatch]:
    """Yield the partial results of `queries`, which have a `segment_id`."""
    for chunk in chunk_queries(queries, options.k):
        if index is None:
            yield make_empty_result(chunk, options)
            continue
        unique_queries, inverse = get_unique_queries(chunk)
        results = index.kneighbors(unique_queries, options, scope)
        yield chunk.with_columns(
            **results.select("squared_distance", "neighbors").take(inverse).columns
        )


def find_updates(
    unresolved: ColumnBatch, index: LocalIndex | None, options: KnnOptions, scope: Scope
) -> Iterator[ColumnBatch]:
    """Yield the neighbors that `index` has within the remaining radius of each query."""
    if index is not None:
        for chunk in chunk_queries(unresolved, options.k):
            yield select_updates(index.kneighbors(chunk, options, scope))


def find_rows_within_radius(
    unique_queries: ColumnBatch, index: LocalIndex | None
) -> Iterator[ColumnBatch]:
    if index is not None and len(rows := index.find_other_class_within_radius(unique_queries)):
        yield from expand_duplicates(rows)
