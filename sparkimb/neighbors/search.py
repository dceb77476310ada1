"""The samplers' interface to the engine: chooses exact or approximate search, and tracks recall."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from sparkimb.data.point_sample import SampleSelector
from sparkimb.data.points import PointSet, TablePointSet
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.serialization import TASK_BYTES
from sparkimb.distributed.shuffle import map_groups
from sparkimb.neighbors.index import KnnIndex
from sparkimb.neighbors.local_index import LocalIndex
from sparkimb.neighbors.lsh import HyperplaneLsh
from sparkimb.neighbors.queries import KnnOptions
from sparkimb.neighbors.recall import get_tuning_sample_size, tune_for_recall
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.neighbors.unsharded_search import search_exactly
from sparkimb.numerics.batch_schema import IDENTITY_BYTES
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import ScaledEuclidean
from sparkimb.params.typed import FRACTION, Constraint, TypedParam, TypedParams

MAX_NEIGHBORS = 1_000
N_NEIGHBORS_RANGE: Constraint = (f"from 1 to {MAX_NEIGHBORS:,}", lambda k: 1 <= k <= MAX_NEIGHBORS)

#: search="auto" is exact below this many pairs, or below this estimated speedup.
_MIN_APPROXIMATE_PAIRS = 2e11
_MIN_SPEEDUP = 1.25
_MAX_SMALL_CLASS_ROWS = 20_000


def may_approximate(mode: str, recall: float, query_count: int, row_count: int) -> bool:
    if mode == "exact" or recall == 1 or query_count <= get_tuning_sample_size(recall):
        return False
    return mode == "lsh" or query_count * row_count >= _MIN_APPROXIMATE_PAIRS


class HasSearchParams(TypedParams):
    search: TypedParam[Literal["auto", "exact", "lsh"]] = TypedParam(
        default="auto",
        doc="Search mode: 'exact', 'lsh' (approximate), or 'auto', which is exact "
        "unless the search is large and approximation is faster.",
    )
    recall: TypedParam[float] = TypedParam(
        default=0.99,
        doc="Fraction of the true neighbors that an approximate search must find.",
        constraint=FRACTION,
    )
    hash_family: TypedParam[Literal["cells", "projections"]] = TypedParam(
        default="cells",
        doc="Index of the approximate search: 'cells' (k-means leaves) or "
        "'projections' (random-hyperplane LSH).",
    )

    def _create_search(self, points: TablePointSet, seed: int) -> "KnnSearch":
        return KnnSearch(
            points.metric,
            points.value_bytes,
            self.get_value(self.search),
            self.get_value(self.recall),
            self.get_value(self.hash_family),
            seed,
        )


@dataclass(eq=False)
class KnnSearch:
    """Runs the searches of one operation. `used` and `recall` describe the least exact of them."""

    metric: ScaledEuclidean
    #: The mean size of a row's features and passthrough columns.
    value_bytes: int
    mode: str = "exact"
    target_recall: float = 1.0
    hash_family: str = "cells"
    seed: int = 0
    recall: float = 1.0
    is_approximated: bool = False

    @property
    def used(self) -> str:
        return "lsh" if self.mode == "lsh" or self.is_approximated else "exact"

    def build_index(self, points: PointSet, *, by_class: bool = False) -> KnnIndex:
        return KnnIndex(points, self.metric, self.value_bytes, by_class=by_class)

    def kneighbors(
        self,
        queries: MaterializedDataset,
        index: KnnIndex,
        k: int,
        *,
        exclude_self: bool = False,
        neighbor_columns: Sequence[str] = (),
        stop_at_k: bool = False,
        prefer_same_class: bool = False,
    ) -> BatchDataset:
        """Add each query's k nearest rows to `queries`. The result may be lazy.

        Read its batches with `KnnResult.from_batch`. An optional input column `squared_radius`
        limits the distance. `KnnOptions` describes the options.
        """
        if not len(queries):
            return queries
        options = KnnOptions(
            k + exclude_self, exclude_self, tuple(neighbor_columns), stop_at_k, prefer_same_class
        )
        if self.may_approximate(len(queries), len(index)):
            return self._search_approximately(queries, index, options)
        return index.kneighbors(queries, options)

    def _search_approximately(
        self, queries: MaterializedDataset, index: KnnIndex, options: KnnOptions
    ) -> BatchDataset:
        lsh = None
        if self.hash_family == "projections":
            bits = HyperplaneLsh.get_max_bits(len(index))
            lsh = HyperplaneLsh(self.metric, index.center, self.seed, bits)
        if not index.layout.has_clusters or (lsh and not self.metric.inverse_scales.any()):
            return index.kneighbors(queries, options)
        partial = index.start_search(queries, options)
        tuning = tune_for_recall(index, partial, options, lsh, self.target_recall)
        if tuning and (self.mode == "lsh" or tuning.speedup >= _MIN_SPEEDUP):
            self.recall = min(self.recall, tuning.recall)
            self.is_approximated = True
            options = tuning.options
        return index.finish_search(partial, options)

    def may_approximate(self, query_count: int, row_count: int) -> bool:
        return may_approximate(self.mode, self.target_recall, query_count, row_count)

    def kneighbors_within_class(
        self, rows: PointSet, k: int, *, neighbor_columns: Sequence[str] = ()
    ) -> MaterializedDataset:
        """Like `kneighbors`, but each row searches the other rows of its class.

        The number of Spark jobs does not grow with the classes, except with hash tables.
        """
        options = KnnOptions(k + 1, exclude_self=True, neighbor_columns=tuple(neighbor_columns))
        counts = rows.counts
        is_approximate = np.array([self.may_approximate(count, count) for count in counts.tolist()])
        max_small_rows = TASK_BYTES // (self.value_bytes + IDENTITY_BYTES)
        is_small = ~is_approximate & (counts <= min(_MAX_SMALL_CLASS_ROWS, max_small_rows))
        is_small &= np.count_nonzero(counts * is_small) > 1

        def select_classes(mask: np.ndarray) -> Iterator[PointSet]:
            if classes := np.flatnonzero(counts * mask).tolist():
                has_all = len(classes) == np.count_nonzero(counts)
                yield PointSet(rows.dataset if has_all else rows.get_rows(classes), counts * mask)

        results = [
            self._search_small_classes(points, options) for points in select_classes(is_small)
        ]
        for points in select_classes(~is_approximate & ~is_small):
            index = self.build_index(points, by_class=True)
            results.append(index.kneighbors(points.dataset, options))
        masks = [is_approximate]
        if self.hash_family == "projections":  # A bucket would mix the classes.
            masks = [np.arange(len(counts)) == index for index in np.flatnonzero(is_approximate)]
        for points in chain.from_iterable(map(select_classes, masks)):
            index = self.build_index(points, by_class=True)
            results.append(self._search_approximately(points.dataset, index, options))
        return BatchDataset.union(*results)

    def _search_small_classes(self, points: PointSet, options: KnnOptions) -> BatchDataset:
        """Search each class exactly, in the one process that has all its rows."""
        metric, value_bytes = self.metric, self.value_bytes

        def search_each_class(batch: ColumnBatch) -> Iterator[ColumnBatch]:
            for rows in batch.group_by_class():
                counts = np.array([len(rows)])
                sample = SampleSelector(counts, value_bytes)(rows)
                layout = SegmentLayout(sample, counts, metric, value_bytes, "row_key")
                yield from search_exactly(
                    rows, LocalIndex(rows, layout, options.k), layout, options
                )

        dataset = points.dataset
        index = self.build_index(points, by_class=True)
        if index.needs_tasks(len(dataset)):
            dataset = dataset.parallelize()
        seconds = index.estimate_seconds(len(dataset))
        return map_groups(dataset, "class_index", dataset.nbytes, search_each_class, seconds)
