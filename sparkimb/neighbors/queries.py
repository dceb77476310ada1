"""Search options, deduplication of queries, and merging of partial results.

A partial result is a `KnnResult` batch from some of the segments. Its queries have `segment_id`,
and its neighbors still include the query itself.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from sparkimb.neighbors.collectors import select_top_k, shrink_radius
from sparkimb.neighbors.dense_quantizer import to_radius
from sparkimb.neighbors.lsh import HyperplaneLsh
from sparkimb.neighbors.result import KnnResult
from sparkimb.numerics.batch_schema import FEATURE_COLUMNS, IDENTITY_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch, NeighborRefs
from sparkimb.numerics.counter_rng import RandomStream, splitmix64
from sparkimb.numerics.runs import factorize_hashes, find_hash_indices


class Scope(Enum):
    """The leaves of a process that a query may probe."""

    ALL = auto()
    #: Those of its primary segment within `NEAR_FRACTION` of its radius.
    NEAREST = auto()
    #: Those that a search of `NEAREST` has left.
    REMAINING = auto()


@dataclass(frozen=True)
class KnnOptions:
    """Options that apply to every query of one search."""

    k: int
    #: The queries are indexed rows. `k` includes the query itself, which is then removed.
    exclude_self: bool = False
    #: Neighbor columns to return besides `IDENTITY_COLUMNS`. Those that the rows lack are omitted.
    neighbor_columns: tuple[str, ...] = ()
    #: Accept any k rows within the radius, not necessarily the nearest.
    stop_at_k: bool = False
    prefer_same_class: bool = False
    #: Among the remaining leaves, a query probes only those within this fraction of its radius.
    radius_fraction: float = 1.0
    #: If set, it probes these hash tables instead.
    lsh: HyperplaneLsh | None = None
    #: Search exactly, and give each neighbor the `required_effort`: the least `radius_fraction`,
    #: or number of hash tables, that would have found it.
    measures_effort: bool = False

    def get_cutoffs(self, squared_radii: np.ndarray) -> np.ndarray:
        """Return the largest lower bound that each query probes. One with no radius is exact."""
        radii = to_radius(squared_radii)
        is_scaled = (squared_radii >= 0) & (squared_radii < np.inf)
        return np.where(is_scaled, radii * np.float32(self.radius_fraction), radii)


def get_squared_radii(queries: ColumnBatch) -> np.ndarray:
    """Return each query's squared radius, by default inf. A negative value matches no row."""
    return (
        queries["squared_radius"] if "squared_radius" in queries else np.full(len(queries), np.inf)
    )


def _compute_query_ids(queries: ColumnBatch) -> np.ndarray:
    """Hash the features, class and radius. Queries that share the hash are searched once."""
    radius_bits = get_squared_radii(queries).view(np.uint64)
    return queries["point_hash"] + splitmix64(radius_bits, RandomStream.HASH)[:, None]


def _select_search_columns(queries: ColumnBatch, squared_radii: np.ndarray) -> ColumnBatch:
    points = queries.select("segment_id", "class_index", optional=FEATURE_COLUMNS)
    return points.with_columns(squared_radius=squared_radii)


def get_unique_queries(queries: ColumnBatch) -> tuple[ColumnBatch, np.ndarray]:
    """Return the distinct queries, and the index among them of each of `queries`."""
    first_indices, inverse = factorize_hashes(_compute_query_ids(queries))
    points = _select_search_columns(queries, get_squared_radii(queries))
    if len(first_indices) == len(queries):
        return points, np.arange(len(queries))
    return points.take(first_indices), inverse


def make_empty_result(queries: ColumnBatch, options: KnnOptions) -> ColumnBatch:
    """Return the partial result in which `queries` have no neighbor."""
    no_rows = queries.select(*IDENTITY_COLUMNS, optional=options.neighbor_columns)
    shape = len(queries), options.k
    neighbors = NeighborRefs(no_rows.take(np.arange(0)), np.full(shape, -1, np.int32))
    return KnnResult(queries, neighbors, np.full(shape, np.inf)).to_batch()


def get_unresolved_queries(partial: ColumnBatch, options: KnnOptions) -> ColumnBatch:
    """Return the distinct queries that other segments may improve, with their remaining radii.

    Each has a `query_id`. Queries with different values of `merge_shard_id` remain distinct.
    """
    squared_radii = shrink_radius(
        get_squared_radii(partial), partial["squared_distance"], options.stop_at_k
    )
    ids = _compute_query_ids(partial)
    queries = _select_search_columns(partial, squared_radii).with_columns(query_id=ids)
    if "merge_shard_id" in partial:
        queries = queries.with_columns(merge_shard_id=partial["merge_shard_id"])
        ids = ids + partial["merge_shard_id"].astype(np.uint64)[:, None]
    is_selected = np.zeros(len(partial), bool)
    is_selected[factorize_hashes(ids)[0]] = True
    return queries.filter(is_selected & (squared_radii >= 0))


def select_updates(results: ColumnBatch) -> ColumnBatch:
    """Reduce the results of unresolved queries to what `merge_updates` reads."""
    updates = results.select(
        "query_id", "squared_distance", "neighbors", optional=["merge_shard_id"]
    )
    return updates.filter(results.neighbors.valid_mask[:, 0])


def merge_updates(partial: ColumnBatch, updates: ColumnBatch, options: KnnOptions) -> ColumnBatch:
    """Return `partial` with the nearest k of its own neighbors and those of `updates`."""
    if not len(updates):
        return partial
    query_ids = _compute_query_ids(partial)
    # One row stands for each id. The rows that no update refers to are not sorted again.
    representatives = find_hash_indices(np.concatenate([query_ids, updates["query_id"]]), query_ids)
    targets, representatives = representatives[len(partial) :], representatives[: len(partial)]
    updated, target_positions = np.unique(targets[targets >= 0], return_inverse=True)
    if not len(updated):
        return partial
    columns = "squared_distance", "neighbors"
    combined = ColumnBatch.concat(
        [partial.select(*columns), updates.select(*columns).filter(targets >= 0)]
    )
    distances, neighbors = combined["squared_distance"], combined.neighbors
    sources = np.concatenate([updated, np.arange(len(partial), len(combined))])
    positions = np.concatenate([np.arange(len(updated)), target_positions])
    indices, ranks = np.nonzero(neighbors.index[sources] >= 0)
    distances[updated], neighbors.index[updated] = select_top_k(
        positions[indices],
        distances[sources[indices], ranks],
        neighbors.index[sources[indices], ranks],
        neighbors.rows,
        (len(updated), options.k),
        partial["class_index"][updated] if options.prefer_same_class else None,
    )
    merged = NeighborRefs(neighbors.rows, neighbors.index[representatives])
    return partial.with_columns(squared_distance=distances[representatives], neighbors=merged)


def finish_result(partial: ColumnBatch, options: KnnOptions) -> ColumnBatch:
    """Drop the engine's columns and, with `exclude_self`, each query from its own neighbors."""
    batch = partial.drop("segment_id", "merge_shard_id")
    if not options.exclude_self:
        return batch
    neighbors, shape = batch.neighbors, (-1, options.k - 1)
    is_self = neighbors.valid_mask & (neighbors["row_key"] == batch["row_key"][:, None])
    is_self &= neighbors["row_hash"][..., 1] == batch["row_hash"][:, 1:]
    # If duplicates displaced the query from its own neighbors, drop the last neighbor.
    is_self[:, -1] |= ~is_self.any(axis=1)
    return batch.with_columns(
        squared_distance=batch["squared_distance"][~is_self].reshape(shape),
        neighbors=NeighborRefs(neighbors.rows, neighbors.index[~is_self].reshape(shape)),
    )
