"""The condensed nearest neighbor rule, in batch iterations. A prototype is a kept row."""

from functools import partial
from typing import Literal

import numpy as np

from sparkimb.data.points import PointSet, drop_duplicate_keys
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.order_statistics import find_group_cutoffs
from sparkimb.distributed.shuffle import map_groups
from sparkimb.neighbors.result import KnnResult
from sparkimb.neighbors.search import KnnSearch
from sparkimb.numerics.column_batch import ColumnBatch, get_class_indices
from sparkimb.numerics.runs import find_run_starts, rank_within_runs
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase
from sparkimb.sampling.cleaning import CleaningContext, CleaningSampler, RowSelection

#: Batch columns that describe a row's nearest prototype: its squared distance, its `row_key`, and
#: whether its class differs from the row's.
_PROTOTYPE_COLUMNS = ("squared_radius", "nearest_prototype", "is_misclassified")


class CondensedNearestNeighbour(CleaningSampler):
    """Keep only the rows that a 1-nearest-neighbor classifier needs to classify the others.

    The kept rows (prototypes) start as the untargeted classes and one random row of each targeted
    class. Each iteration adds, for every prototype, the nearest row that it misclassifies.

    {parameters}

    References
    ----------
    Hart (1968). The condensed nearest neighbor rule.

    Angiulli (2005). Fast condensed nearest neighbor rule.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3)] + [(x, 1) for x in (90, 92, 94)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> CondensedNearestNeighbour(feature_cols=["x"]).resample(df).report.after
    {0: 1, 1: 3}
    """

    method = "condensed_nearest_neighbour"
    aliases = ("cnn",)

    variant: TypedParam[Literal["consistent", "one_pass"]] = TypedParam(
        default="consistent",
        doc="'consistent' iterates until no removed row is misclassified; 'one_pass' classifies "
        "once against the initial prototypes and keeps every misclassified row.",
    )

    def _clean(self, cleaning: CleaningContext, points: PointSet) -> RowSelection:
        log_phase("Condensing")
        search, targets = cleaning.search, cleaning.targets
        classes = np.arange(len(points.counts))
        rows = points.get_rows(targets)
        is_target = np.isin(classes, targets)
        is_initial = find_group_cutoffs(
            rows, get_class_indices, points.counts, is_target.astype(np.int64)
        )
        prototypes = [rows.filter(is_initial).materialize()]
        new_prototypes = points.get_rows(classes[~is_target].tolist()).union(prototypes[0])
        if self.get_value(self.variant) == "one_pass":
            updated = _update_nearest_prototype(rows, new_prototypes, search)
            misclassified = _filter_misclassified(updated).map(
                lambda batch: batch.drop(*_PROTOTYPE_COLUMNS)
            )
            return RowSelection(drop_duplicate_keys(prototypes[0].union(misclassified)), keep=True)
        while True:
            updated = _update_nearest_prototype(rows, new_prototypes, search)
            if len(targets) > 1:
                updated = rows = updated.materialize()
            added = _add_prototypes(_filter_misclassified(updated), search)
            prototypes += added
            # A new prototype cannot misclassify its own class, so another pass is needed only if
            # several classes are targeted.
            if not added or len(targets) == 1:
                return RowSelection(BatchDataset.union(*prototypes), keep=True)
            new_prototypes = BatchDataset.union(*added)


def _update_nearest_prototype(
    rows: MaterializedDataset, new_prototypes: MaterializedDataset, search: KnnSearch
) -> BatchDataset:
    """Update `_PROTOTYPE_COLUMNS` of `rows`. On a tie, a prototype of the row's class wins."""

    def update_batch(batch: ColumnBatch) -> ColumnBatch:
        result = KnnResult.from_batch(batch)
        neighbors, squared_distance = result.neighbors, result.squared_distances[:, 0]
        is_other_class = neighbors["class_index"][:, 0] != batch["class_index"]
        values = [squared_distance, neighbors["row_key"][:, 0], is_other_class]
        columns = dict(zip(_PROTOTYPE_COLUMNS, values, strict=True))
        if "squared_radius" in batch:
            is_closer = squared_distance < batch["squared_radius"]
            is_better = neighbors.valid_mask[:, 0] & (is_closer | ~is_other_class)
            columns = {name: np.where(is_better, new, batch[name]) for name, new in columns.items()}
        return result.queries.with_columns(**columns)

    index = search.build_index(PointSet(new_prototypes, np.array([len(new_prototypes)])))
    return search.kneighbors(rows, index, k=1, prefer_same_class=True).map(update_batch)


def _filter_misclassified(rows: BatchDataset) -> MaterializedDataset:
    return rows.filter(lambda batch: batch["is_misclassified"]).materialize()


def _select_nearest_per_prototype(rows: ColumnBatch, max_per_prototype: int) -> ColumnBatch:
    order = np.lexsort((rows["row_key"], rows["squared_radius"], rows["nearest_prototype"]))
    ranks = rank_within_runs(find_run_starts(rows["nearest_prototype"][order]))
    return rows.take(order[ranks < max_per_prototype])


def _add_prototypes(
    misclassified: MaterializedDataset, search: KnnSearch
) -> list[MaterializedDataset]:
    """Add prototypes until no row is misclassified. Return those added in each iteration."""
    added: list[MaterializedDataset] = []
    max_per_prototype = 1
    while len(misclassified):
        log_phase(f"Condensing: {len(misclassified):,} rows are misclassified")
        # The many small final iterations are cheaper on the driver than as Spark jobs.
        misclassified = misclassified.collect_if_small()
        select_nearest = partial(_select_nearest_per_prototype, max_per_prototype=max_per_prototype)
        selected = map_groups(
            misclassified.map(select_nearest),
            "nearest_prototype",
            misclassified.nbytes,
            select_nearest,
        )
        added.append(selected.map(lambda batch: batch.drop(*_PROTOTYPE_COLUMNS)).materialize())
        previous_count = len(misclassified)
        misclassified = _filter_misclassified(
            _update_nearest_prototype(misclassified, added[-1], search)
        )
        # If new prototypes correct few rows but themselves, adding one per prototype would take one
        # iteration per row.
        if previous_count - len(misclassified) <= min(2 * len(added[-1]), previous_count / 8):
            max_per_prototype *= 2
    return added
