"""NearMiss."""

import numpy as np

from sparkimb.data.points import PointSet, count_by_class, drop_duplicate_keys
from sparkimb.data.write_back import select_rows
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.order_statistics import select_smallest_per_class
from sparkimb.neighbors.result import KnnResult
from sparkimb.neighbors.search import N_NEIGHBORS_RANGE, KnnSearch
from sparkimb.numerics.batch_schema import FEATURE_COLUMNS, IDENTITY_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.params.typed import Constraint, TypedParam
from sparkimb.progress import log_phase
from sparkimb.sampling.base import BaseUnderSampler
from sparkimb.sampling.context import ResampleContext, SampledRows

_SUPPORTED_VERSIONS: Constraint = (
    "1 or 3 (version 2 needs each row's farthest neighbors, which sparkimb does not search for)",
    lambda version: version in (1, 3),
)


class NearMiss(BaseUnderSampler):
    """Undersample by each row's mean distance to its nearest minority rows.

    Version 1 keeps the rows with the smallest mean distance. Version 3 takes the nearest neighbors
    of the minority rows as candidates and keeps those with the largest mean distance, so it may
    keep fewer rows than requested.

    {parameters}

    References
    ----------
    Mani and Zhang (2003). kNN approach to unbalanced data distributions.

    Examples
    --------
    >>> rows = [(x, 0) for x in (10, 20, 30, 40)] + [(x, 1) for x in (0, 1)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> undersampled = NearMiss(feature_cols=["x"], n_neighbors=2).transform(df)
    >>> sorted(row.x for row in undersampled.collect())
    [0, 1, 10, 20]
    """

    method = "near_miss"

    version: TypedParam[int] = TypedParam(
        default=1,
        doc="1 keeps the rows nearest to the minority class; 3 keeps the farthest of the "
        "minority rows' neighbors.",
        constraint=_SUPPORTED_VERSIONS,
    )
    n_neighbors: TypedParam[int] = TypedParam(
        default=3,
        doc="Number of nearest minority rows over which a row's distance is averaged.",
        constraint=N_NEIGHBORS_RANGE,
    )
    n_neighbors_ver3: TypedParam[int] = TypedParam(
        default=3,
        doc="Number of candidates that version 3 takes from each class for each minority row.",
        constraint=N_NEIGHBORS_RANGE,
    )

    def may_miss_target_size(self) -> bool:
        return self.get_value(self.version) == 3

    def _undersample(self, context: ResampleContext, n_to_remove: np.ndarray) -> SampledRows:
        table = context.table
        minority_class = context.classes.minority_class
        complete_counts = table.complete_counts
        targets = np.flatnonzero(n_to_remove).tolist()
        required_classes = sorted({minority_class, *targets}) if targets else []
        points, search = self._create_points_and_search(context, required_classes)
        if not targets:
            return SampledRows(table.frame)
        log_phase("Measuring distances to the minority class")
        minority_rows = points.get_rows([minority_class])
        is_version_3 = self.get_value(self.version) == 3
        if is_version_3:
            candidates = (
                self._find_candidates(context, search, points, minority_rows, target)
                for target in targets
            )
            rows = drop_duplicate_keys(BatchDataset.union(*candidates))
        else:
            rows = points.get_rows(targets)
        k = _clip_to_class_size(
            context, "n_neighbors", self.get_value(self.n_neighbors), minority_class
        )

        def add_sort_key(batch: ColumnBatch) -> ColumnBatch:
            # Non-negative floats sort in the same order as their bit patterns.
            distances = np.sqrt(KnnResult.from_batch(batch).squared_distances)
            bits = distances.sum(axis=1).view(np.uint64)
            sort_keys = ~bits if is_version_3 else bits
            return batch.select(*IDENTITY_COLUMNS).with_columns(sort_key=sort_keys)

        index = search.build_index(PointSet(minority_rows, complete_counts[[minority_class]]))
        rows = search.kneighbors(rows, index, k).map(add_sort_key).materialize()
        candidate_counts = count_by_class(rows, len(complete_counts))
        target_counts = complete_counts - n_to_remove
        for target in targets:
            if candidate_counts[target] < target_counts[target]:
                context.add_adjustment(
                    f"version=3 selects only {candidate_counts[target]:,} rows of "
                    f"{context.classes.format_classes([target])}, not the "
                    f"{target_counts[target]:,} requested. Increase n_neighbors_ver3 to keep "
                    "more."
                )
        kept_counts = np.minimum(target_counts, candidate_counts)
        count_changes = np.where(n_to_remove > 0, kept_counts - complete_counts, 0)
        selected_rows = select_smallest_per_class(rows, candidate_counts, kept_counts)
        retained_rows = select_rows(table, selected_rows, reduced_classes=targets)
        return SampledRows(retained_rows, count_changes, search)

    def _find_candidates(
        self,
        context: ResampleContext,
        search: KnnSearch,
        points: PointSet,
        minority_rows: MaterializedDataset,
        target: int,
    ) -> BatchDataset:
        """Return the minority rows' nearest neighbors in class `target`. A row may repeat."""
        k = _clip_to_class_size(
            context, "n_neighbors_ver3", self.get_value(self.n_neighbors_ver3), target
        )
        index = search.build_index(PointSet(points.get_rows([target]), points.counts[[target]]))
        nearest = search.kneighbors(
            minority_rows, index, k, neighbor_columns=[*FEATURE_COLUMNS, "point_hash"]
        )
        return nearest.map(lambda batch: batch.neighbors.compact().rows)


def _clip_to_class_size(context: ResampleContext, param_name: str, k: int, class_index: int) -> int:
    available_count = int(context.table.complete_counts[class_index])
    if available_count < k:
        context.add_adjustment(
            f"{param_name} becomes {available_count} instead of {k}, the row count of "
            f"{context.classes.format_classes([class_index])}."
        )
    return min(k, available_count)
