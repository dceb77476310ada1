"""Edited nearest neighbors: single pass, repeated, and with an increasing k."""

from collections.abc import Iterable
from itertools import repeat
from typing import ClassVar, Literal

import numpy as np

from sparkimb.data.points import PointSet
from sparkimb.distributed.dataset import MaterializedDataset
from sparkimb.neighbors.search import N_NEIGHBORS_RANGE
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.runs import rank_within_row_runs
from sparkimb.params.typed import AT_LEAST_ONE, TypedParam
from sparkimb.progress import log_phase
from sparkimb.sampling.cleaning import CleaningContext, CleaningSampler, RowSelection
from sparkimb.sampling.neighbor_lists import NeighborListCache

#: Neighbors fetched in addition to the k that vote, to replace those that later iterations remove.
_EXTRA_NEIGHBORS = 5


class EditedNearestNeighbours(CleaningSampler):
    """Remove rows whose nearest neighbors disagree with their label.

    {parameters}

    References
    ----------
    Wilson (1972). Asymptotic properties of nearest neighbor rules using edited data.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3, 11)] + [(x, 1) for x in (10, 12, 13)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> cleaned = EditedNearestNeighbours(feature_cols=["x"]).transform(df)
    >>> sorted(row.x for row in cleaned.collect())
    [0, 1, 2, 3, 10, 12, 13]
    """

    method = "edited_nearest_neighbours"
    aliases: ClassVar[tuple[str, ...]] = ("enn",)

    n_neighbors: TypedParam[int] = TypedParam(
        default=3,
        doc="Number of nearest neighbors that vote on a row's class.",
        constraint=N_NEIGHBORS_RANGE,
    )
    kind_sel: TypedParam[Literal["all", "mode"]] = TypedParam(
        default="all",
        doc="Keep a row if 'all' its neighbors have its label, or if their 'mode' is its label.",
    )

    def _clean(self, cleaning: CleaningContext, points: PointSet) -> RowSelection:
        log_phase("Editing")
        k = cleaning.context.clip_n_neighbors(self.get_value(self.n_neighbors), points.counts)
        cache = NeighborListCache(cleaning, points, k)
        rows_to_remove = find_misclassified(cache, k, self.get_value(self.kind_sel))
        return RowSelection(cleaning.exclude_emptied_classes(rows_to_remove, points), keep=False)

    def _edit_iteratively(
        self,
        cleaning: CleaningContext,
        points: PointSet,
        k_values: Iterable[int],
        *,
        allow_minority: bool = False,
    ) -> RowSelection:
        """Edit the remaining rows with each of `k_values`, until a stopping condition holds."""
        max_k = cleaning.context.clip_n_neighbors(self.get_value(self.n_neighbors), points.counts)
        cache = NeighborListCache(cleaning, points, max_k + _EXTRA_NEIGHBORS)
        minority_class = cleaning.context.classes.minority_class
        is_non_minority = (points.counts > 0) & (np.arange(len(points.counts)) != minority_class)
        for iteration, requested_k in enumerate(k_values, 1):
            log_phase(f"Editing: iteration {iteration}")
            k = cleaning.context.clip_n_neighbors(min(requested_k, max_k), cache.counts)
            misclassified = find_misclassified(cache, k, self.get_value(self.kind_sel))
            remaining = PointSet(points.dataset, cache.counts)
            rows_to_remove = cleaning.exclude_emptied_classes(misclassified, remaining)
            cache.remove(rows_to_remove)
            has_new_minority = (cache.counts[is_non_minority] < points.counts[minority_class]).any()
            has_converged = not len(rows_to_remove) and k >= min(max_k, cache.counts.sum() - 1)
            would_empty_class = len(rows_to_remove) < len(misclassified)
            if has_converged or would_empty_class or (has_new_minority and not allow_minority):
                break
        return RowSelection(cache.removed_rows, keep=False)


class RepeatedEditedNearestNeighbours(EditedNearestNeighbours):
    """Apply edited nearest neighbors repeatedly.

    Iteration stops when no row is removed, or when a class has become smaller than the minority
    class.

    {parameters}

    References
    ----------
    Tomek (1976). An experiment with the edited nearest-neighbor rule.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3, 11)] + [(x, 1) for x in (10, 12, 13)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> RepeatedEditedNearestNeighbours(feature_cols=["x"]).resample(df).report.after
    {0: 4, 1: 3}
    """

    method = "repeated_edited_nearest_neighbours"
    aliases = ("renn",)

    max_iter: TypedParam[int] = TypedParam(
        default=100, doc="Maximum number of editing iterations.", constraint=AT_LEAST_ONE
    )

    def _clean(self, cleaning: CleaningContext, points: PointSet) -> RowSelection:
        k_values = repeat(self.get_value(self.n_neighbors), self.get_value(self.max_iter))
        return self._edit_iteratively(cleaning, points, k_values)


class AllKNN(EditedNearestNeighbours):
    """Apply edited nearest neighbors to the remaining rows with k = 1, 2, ..., `n_neighbors`.

    {parameters}

    References
    ----------
    Tomek (1976). An experiment with the edited nearest-neighbor rule.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3, 11)] + [(x, 1) for x in (10, 12, 13)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> AllKNN(feature_cols=["x"]).resample(df).report.after
    {0: 4, 1: 3}
    """

    method = "all_knn"
    aliases = ()

    allow_minority: TypedParam[bool] = TypedParam(
        default=False, doc="Continue even if a class has become smaller than the minority class."
    )

    def _clean(self, cleaning: CleaningContext, points: PointSet) -> RowSelection:
        k_values = range(1, self.get_value(self.n_neighbors) + 1)
        allow_minority = self.get_value(self.allow_minority)
        return self._edit_iteratively(cleaning, points, k_values, allow_minority=allow_minority)


def compute_row_mode(labels: np.ndarray) -> np.ndarray:
    """Return the most frequent label of each row. As in scikit-learn, the lowest wins a tie."""
    sorted_labels = np.sort(labels, axis=1)
    mode_positions = rank_within_row_runs(sorted_labels).argmax(axis=1)
    return sorted_labels[np.arange(len(labels)), mode_positions]


def find_misclassified(cache: NeighborListCache, k: int, kind_sel: str) -> MaterializedDataset:
    """Return the rows whose k nearest neighbors vote against their label."""

    def filter_misclassified(rows: ColumnBatch) -> ColumnBatch:
        votes = rows.neighbors["class_index"][:, :k]
        if kind_sel == "mode":
            votes = compute_row_mode(votes)[:, None]
        return rows.drop("neighbors").filter((votes != rows["class_index"][:, None]).any(axis=1))

    return cache.get_mixed_lists(k).map(filter_misclassified).materialize()
