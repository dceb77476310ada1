"""Collectors rank candidate pairs by float64 squared distance, and break ties by row key."""

from abc import ABC, abstractmethod

import numpy as np

from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import ScaledEuclidean
from sparkimb.numerics.runs import argsort_ids, find_run_starts, rank_within_runs


def select_top_k(
    query_indices: np.ndarray,
    distances: np.ndarray,
    row_indices: np.ndarray,
    rows: ColumnBatch,
    shape: tuple[int, int],
    tie_break_class: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared distances and indices of each query's k nearest distinct `rows`.

    The first three arguments list the candidate pairs. Both results have `shape`, which is
    (n_queries, k), and are padded with inf and -1. `tie_break_class` gives, for each query, the
    class index that is ranked first among equal distances. Of two copies of a row in `rows`, the
    first is returned.
    """
    order = np.argsort(distances)
    order = order[argsort_ids(query_indices[order], shape[0])]
    query_indices, row_indices = query_indices[order], row_indices[order]
    distances = distances[order]
    starts = find_run_starts(query_indices)
    tie_starts = starts | find_run_starts(distances)
    if not tie_starts.all():
        ranks, tie_ids = rank_within_runs(tie_starts), np.cumsum(tie_starts)
        tied = np.flatnonzero((ranks > 0) | ~np.append(tie_starts[1:], True))
        row_hashes = rows["row_hash"][row_indices[tied], 1]
        row_keys = rows["row_key"][row_indices[tied]]
        priority = 2 * tie_ids[tied]
        if tie_break_class is not None:
            priority += (
                rows["class_index"][row_indices[tied]] != tie_break_class[query_indices[tied]]
            )
        tie_order = np.lexsort((row_indices[tied], row_hashes, row_keys, priority))
        row_indices[tied] = row_indices[tied[tie_order]]
        is_unique = np.ones(len(row_indices), bool)
        is_unique[tied] = (
            find_run_starts(priority[tie_order])
            | find_run_starts(row_keys[tie_order])
            | find_run_starts(row_hashes[tie_order])
        )
        query_indices, row_indices = query_indices[is_unique], row_indices[is_unique]
        distances, starts = distances[is_unique], starts[is_unique]
    ranks = rank_within_runs(starts)
    selected = np.flatnonzero(ranks < shape[1])
    top_distances, top_indices = np.full(shape, np.inf), np.full(shape, -1, np.int32)
    positions = query_indices[selected], ranks[selected]
    top_distances[positions], top_indices[positions] = distances[selected], row_indices[selected]
    return top_distances, top_indices


class Collector(ABC):
    """Buffers candidate (query, row) pairs and computes their exact distances in bulk."""

    #: Number of neighbors per query, or None for all rows within the radius.
    k: int | None = None

    def __init__(self, queries: ColumnBatch, rows: ColumnBatch, metric: ScaledEuclidean) -> None:
        self.queries, self.rows, self.metric = queries, rows, metric
        #: For each query, the squared distance beyond which rows are discarded.
        self.squared_radii: np.ndarray = queries["squared_radius"].copy()
        self._pending: list[tuple[np.ndarray, np.ndarray]] = []
        self._pending_count = 0

    def add_candidates(self, query_indices: np.ndarray, row_indices: np.ndarray) -> None:
        self._pending.append((query_indices, row_indices))
        self._pending_count += len(row_indices)
        if self._pending_count > min(
            1 << 21, max(1 << 15, 2 * len(self.squared_radii) * (self.k or 8))
        ):
            self.flush()

    def flush(self) -> None:
        if self._pending_count:
            query_indices, row_indices = (
                np.concatenate(indices) for indices in zip(*self._pending, strict=True)
            )
            distances = self.metric.paired_squared_distances(
                self.queries, query_indices, self.rows, row_indices
            )
            in_radius = distances <= self.squared_radii[query_indices]
            self._add_pairs(query_indices[in_radius], row_indices[in_radius], distances[in_radius])
        self._pending, self._pending_count = [], 0

    @abstractmethod
    def _add_pairs(
        self, query_indices: np.ndarray, row_indices: np.ndarray, distances: np.ndarray
    ) -> None: ...


class TopKCollector(Collector):
    """Collects each query's k nearest rows, or with `stop_at_k` any k within its radius."""

    k: int

    def __init__(
        self,
        queries: ColumnBatch,
        rows: ColumnBatch,
        metric: ScaledEuclidean,
        k: int,
        *,
        stop_at_k: bool,
        prefer_same_class: bool,
    ) -> None:
        super().__init__(queries, rows, metric)
        self.k, self._stop_at_k, self._prefer_same_class = k, stop_at_k, prefer_same_class
        self.distances = np.full((len(queries), k), np.inf)
        self.neighbor_indices = np.full((len(queries), k), -1, np.int32)

    def _add_pairs(
        self, query_indices: np.ndarray, row_indices: np.ndarray, distances: np.ndarray
    ) -> None:
        is_updated = np.zeros(len(self.squared_radii), bool)
        is_updated[query_indices] = True
        updated = np.flatnonzero(is_updated)
        positions, ranks = np.nonzero(self.neighbor_indices[updated] >= 0)
        existing = updated[positions], ranks
        self.distances[updated], self.neighbor_indices[updated] = select_top_k(
            np.concatenate([positions, np.cumsum(is_updated)[query_indices] - 1]),
            np.concatenate([self.distances[existing], distances]),
            np.concatenate([self.neighbor_indices[existing], row_indices]),
            self.rows,
            (len(updated), self.k),
            self.queries["class_index"][updated] if self._prefer_same_class else None,
        )
        self.squared_radii = shrink_radius(self.squared_radii, self.distances, self._stop_at_k)


def shrink_radius(squared_radii: np.ndarray, distances: np.ndarray, stop_at_k: bool) -> np.ndarray:
    """Return the squared radii that remain, given the (n_queries, k) `distances` found so far.

    With `stop_at_k`, a query that has k neighbors gets -1, which ends its search.
    """
    kth_distances = distances[:, -1]
    if stop_at_k:
        return np.where(kth_distances < np.inf, -1.0, squared_radii)
    return np.minimum(squared_radii, kth_distances)


class RadiusCollector(Collector):
    """Collects each row's minimum squared distance to an other-class query within its radius."""

    def __init__(self, queries: ColumnBatch, rows: ColumnBatch, metric: ScaledEuclidean) -> None:
        super().__init__(queries, rows, metric)
        self.distances = np.full(len(rows), np.inf)

    def _add_pairs(
        self, query_indices: np.ndarray, row_indices: np.ndarray, distances: np.ndarray
    ) -> None:
        is_other_class = (
            self.queries["class_index"][query_indices] != self.rows["class_index"][row_indices]
        )
        np.minimum.at(self.distances, row_indices[is_other_class], distances[is_other_class])
