"""The neighbourhood cleaning rule."""

from typing import Literal

import numpy as np

from sparkimb.data.points import PointSet, drop_duplicate_keys
from sparkimb.neighbors.search import N_NEIGHBORS_RANGE
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase
from sparkimb.sampling.cleaning import CleaningContext, CleaningSampler, RowSelection
from sparkimb.sampling.edited import compute_row_mode, find_misclassified
from sparkimb.sampling.neighbor_lists import NeighborListCache


class NeighbourhoodCleaningRule(CleaningSampler):
    """Apply edited nearest neighbors, and remove the neighbors that misclassify a minority row.

    As in imbalanced-learn, the minority row itself casts one of its `n_neighbors` votes.

    {parameters}

    References
    ----------
    Laurikkala (2001). Improving identification of difficult small classes by balancing class
    distribution.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3, 11)] + [(x, 1) for x in (10, 12, 13)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> cleaned = NeighbourhoodCleaningRule(feature_cols=["x"]).transform(df)
    >>> sorted(row.x for row in cleaned.collect())
    [0, 1, 2, 3, 10, 12, 13]
    """

    method = "neighbourhood_cleaning_rule"
    aliases = ("ncr",)

    n_neighbors: TypedParam[int] = TypedParam(
        default=3,
        doc="Number of nearest neighbors that vote on a row's class.",
        constraint=N_NEIGHBORS_RANGE,
    )
    kind_sel: TypedParam[Literal["all", "mode"]] = TypedParam(
        default="mode",
        doc="Keep a row if 'all' its neighbors have its label, or if their 'mode' is its label.",
    )
    threshold_cleaning: TypedParam[float] = TypedParam(
        default=0.5,
        doc="The neighbors of a misclassified minority row are removed only from classes larger "
        "than this multiple of the minority class.",
        constraint=("at least 0", lambda ratio: ratio >= 0),
    )

    def _clean(self, cleaning: CleaningContext, points: PointSet) -> RowSelection:
        log_phase("Cleaning neighborhoods")
        counts, minority_class = points.counts, cleaning.context.classes.minority_class
        k = cleaning.context.clip_n_neighbors(self.get_value(self.n_neighbors), counts)
        size_threshold = int(counts[minority_class]) * self.get_value(self.threshold_cleaning)
        removable_classes = [
            target for target in cleaning.targets if counts[target] > size_threshold
        ]

        def select_misclassifying_neighbors(rows: ColumnBatch) -> ColumnBatch:
            neighbors = rows.neighbors
            votes = np.column_stack([rows["class_index"], neighbors["class_index"][:, :-1]])
            is_misclassified = compute_row_mode(votes) != rows["class_index"]
            is_removable = np.isin(neighbors["class_index"], removable_classes)
            return neighbors.rows.take(neighbors.index[is_misclassified[:, None] & is_removable])

        cache = NeighborListCache(cleaning, points, k)
        misclassified = find_misclassified(cache, k, self.get_value(self.kind_sel))
        minority_neighbors = cleaning.search.kneighbors(
            points.get_rows([minority_class]), cache.index, k, exclude_self=True
        )
        rows_to_remove = drop_duplicate_keys(
            misclassified.union(minority_neighbors.map(select_misclassifying_neighbors))
        )
        return RowSelection(cleaning.exclude_emptied_classes(rows_to_remove, points), keep=False)
