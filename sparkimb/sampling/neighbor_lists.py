"""A cache of the neighbor lists of the targeted rows, kept valid as rows are removed."""

from functools import cached_property, partial

import numpy as np

from sparkimb.data.points import PointSet, anti_join, count_by_class, isin_rows, semi_join
from sparkimb.data.row_keys import get_unique_row_ids
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.shuffle import hash_join
from sparkimb.neighbors.result import KnnResult
from sparkimb.numerics.batch_schema import IDENTITY_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch, NeighborRefs
from sparkimb.numerics.runs import find_hash_indices
from sparkimb.sampling.cleaning import CleaningContext

#: An exhausted list is refilled with this multiple of its length, because the index still contains
#: the removed rows.
_REFILL_FACTOR = 8


class NeighborListCache:
    """Up to `list_length` neighbors for each row of the targeted classes, from one search.

    A list is unanimous if it is full and every neighbor has the row's class. Such a row wins any
    vote, so its list is not updated until the removal of a neighbor invalidates it. All other lists
    are mixed.
    """

    def __init__(self, cleaning: CleaningContext, points: PointSet, list_length: int) -> None:
        self._search, self._point_set = cleaning.search, points
        self.index = self._search.build_index(points)
        self._list_length = min(list_length, len(self.index) - 1)
        #: The remaining row count of each class.
        self.counts = points.counts.copy()
        self._rows = points.get_rows(cleaning.targets)
        empty = BatchDataset.from_batch(self._rows.storage, ColumnBatch())
        self.removed_rows = self._pending_removals = self._invalidated = empty
        self._initial_lists, unresolved = self._find_cheap_lists(cleaning)
        lists = self._search_lists(unresolved, self._list_length)
        self._initial_lists.append(lists)
        self._mixed = (
            lists.filter(lambda rows: ~_is_unanimous(rows)).materialize().collect_if_small()
        )

    def get_mixed_lists(self, k: int) -> MaterializedDataset:
        """Return the rows that may lose a vote, each with at least its k nearest `neighbors`."""
        if len(self._pending_removals):
            self._apply_removals()
        # Refill exhausted lists from the current index, and then, if needed, from a rebuilt one.
        for rebuilds_index in (False, True) if len(self.removed_rows) else ():
            exhausted = self._mixed.filter(
                lambda rows: ~rows.neighbors.valid_mask[:, k - 1]
            ).materialize()
            if not len(exhausted):
                break
            if rebuilds_index:
                all_rows = self._point_set.get_rows(range(len(self.counts)))
                self.index = self._search.build_index(
                    PointSet(anti_join(all_rows, self.removed_rows), self.counts.copy())
                )
            long_lists = self._search_lists(
                semi_join(self._rows, exhausted), _REFILL_FACTOR * self._list_length
            )
            refilled = self._remove_from_lists(long_lists, self.removed_rows)
            self._mixed = anti_join(self._mixed, exhausted).union(refilled)
        return self._mixed

    def remove(self, rows_to_remove: MaterializedDataset) -> None:
        """Remove rows, which must come from the last `get_mixed_lists` result."""
        self._pending_removals = rows_to_remove.collect_if_small()
        self.removed_rows = self._pending_removals.union(self.removed_rows)
        self.counts -= count_by_class(self._pending_removals, len(self.counts))

    def _find_cheap_lists(
        self, cleaning: CleaningContext
    ) -> tuple[list[MaterializedDataset], MaterializedDataset]:
        """Return the lists that a bounded search finds, and the rows that remain unresolved.

        Any rows closer than the nearest other-class row vote as the k nearest would. If one class
        far outnumbers the others, most of its rows find such a list in their own row block.
        """
        search, rows, counts = self._search, self._rows, self.counts
        majority_class = int(counts.argmax())
        other_class_counts = np.where(np.arange(len(counts)) == majority_class, 0, counts)
        is_worthwhile = (
            majority_class in cleaning.targets
            and 0 < 2 * other_class_counts.sum() <= counts[majority_class]
        )
        if not is_worthwhile or search.may_approximate(len(rows), len(self.index)):
            return [], rows

        def set_radius_below_nearest(batch: ColumnBatch) -> ColumnBatch:
            # A non-majority row finds itself, so its radius is negative and the search skips it.
            result = KnnResult.from_batch(batch)
            squared_radius = np.nextafter(result.squared_distances[:, 0], -np.inf)
            return result.queries.with_columns(squared_radius=squared_radius)

        other_class_rows = self._point_set.get_rows(np.flatnonzero(other_class_counts).tolist())
        other_class_index = search.build_index(PointSet(other_class_rows, other_class_counts))
        nearest_other = search.kneighbors(rows, other_class_index, k=1)
        queries = nearest_other.map(set_radius_below_nearest).materialize()
        lists = search.kneighbors(
            queries, self.index, self._list_length, exclude_self=True, stop_at_k=True
        )
        lists = lists.materialize()
        unresolved = lists.filter(lambda batch: ~_is_unanimous(batch))
        unresolved = unresolved.map(
            lambda batch: KnnResult.from_batch(batch).queries.drop("squared_radius")
        )
        return [lists], unresolved.materialize()

    def _search_lists(self, rows: MaterializedDataset, list_length: int) -> MaterializedDataset:
        list_length = min(list_length, len(self.index) - 1)
        lists = self._search.kneighbors(rows, self.index, list_length, exclude_self=True)
        return lists.map(_drop_features).materialize().collect_if_small()

    @cached_property
    def _unanimous(self) -> MaterializedDataset:
        unanimous = (
            lists.filter(_is_unanimous).map(_drop_features) for lists in self._initial_lists
        )
        return BatchDataset.union(*unanimous).collect_if_small()

    def _apply_removals(self) -> None:
        """Apply the pending removals. The many unanimous lists are read but never rewritten."""
        removed_rows, lists = self._pending_removals, self._mixed
        if len(removed_references := _find_references(self._unanimous, removed_rows)):
            invalidated = anti_join(
                semi_join(self._unanimous, removed_references), self._invalidated
            )
            invalidated_keys = invalidated.map(lambda rows: rows.select("row_hash", "row_key"))
            self._invalidated = invalidated_keys.union(self._invalidated)
            lists = lists.union(invalidated)
        self._mixed = self._remove_from_lists(anti_join(lists, removed_rows), removed_rows)
        self._pending_removals = BatchDataset.from_batch(removed_rows.storage, ColumnBatch())

    def _remove_from_lists(
        self, lists: MaterializedDataset, removed_rows: MaterializedDataset
    ) -> MaterializedDataset:
        remove_neighbors = partial(_remove_neighbors, list_length=self._list_length)
        updated = hash_join(
            lists, _find_references(lists, removed_rows), "row_key", remove_neighbors
        )
        return updated.materialize().collect_if_small()


def _is_unanimous(rows: ColumnBatch) -> np.ndarray:
    neighbors = rows.neighbors
    is_same_class = neighbors["class_index"] == rows["class_index"][:, None]
    return (neighbors.valid_mask & is_same_class).all(axis=1)


def _drop_features(rows: ColumnBatch) -> ColumnBatch:
    return rows.select(*IDENTITY_COLUMNS, "neighbors").compact_neighbors()


def _find_references(lists: BatchDataset, removed: MaterializedDataset) -> MaterializedDataset:
    """For each list entry that is in `removed`, return the list's row and the entry's `rank`."""

    def list_references(rows: ColumnBatch) -> ColumnBatch:
        row_indices, ranks, references = rows.neighbors.explode("row_hash", "row_key")
        query_hashes, query_keys = rows["row_hash"][row_indices], rows["row_key"][row_indices]
        return references.with_columns(query_hash=query_hashes, query_key=query_keys, rank=ranks)

    def select_removed(references: ColumnBatch, removed_rows: ColumnBatch) -> ColumnBatch:
        matches = references.filter(isin_rows(references, removed_rows))
        return ColumnBatch(
            row_hash=matches["query_hash"], row_key=matches["query_key"], rank=matches["rank"]
        )

    return hash_join(lists.map(list_references), removed, "row_key", select_removed).materialize()


def _remove_neighbors(
    rows: ColumnBatch, removed_references: ColumnBatch, list_length: int
) -> ColumnBatch:
    """Delete `removed_references`, compact the lists, and truncate or pad to `list_length`."""
    index = rows.neighbors.index
    index = np.pad(index, ((0, 0), (0, max(0, list_length - index.shape[1]))), constant_values=-1)
    if len(removed_references):
        row_indices = find_hash_indices(
            get_unique_row_ids(removed_references), get_unique_row_ids(rows)
        )
        index[row_indices[row_indices >= 0], removed_references["rank"][row_indices >= 0]] = -1
    order = np.argsort(index < 0, axis=1, kind="stable")[:, :list_length]
    neighbors = NeighborRefs(rows.neighbors.rows, np.take_along_axis(index, order, axis=1))
    return rows.with_columns(neighbors=neighbors.compact())
