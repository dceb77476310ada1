"""The steps common to SMOTE variants: weight the base samples, find neighbors, interpolate."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparkimb.data.points import PointSet, filter_classes
from sparkimb.data.synthetic_rows import build_synthetic_dataframe
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.errors import SparkimbError
from sparkimb.neighbors.index import KnnIndex
from sparkimb.neighbors.result import KnnResult
from sparkimb.neighbors.search import KnnSearch
from sparkimb.numerics.batch_schema import FEATURE_COLUMNS, MISSING_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.params.typed import TypedParam, TypedParams
from sparkimb.progress import log_phase
from sparkimb.sampling.allocation import allocate_by_weight, allocate_uniformly
from sparkimb.sampling.base import BaseOverSampler
from sparkimb.sampling.category_vote import CategoricalStrategy, make_vote_groups
from sparkimb.sampling.context import ResampleContext, SampledRows
from sparkimb.sampling.synthesis import Interpolation


@dataclass
class BorderWeighting:
    """How a sampler weights base samples by their proximity to other classes."""

    #: The name and value of the parameter for the number of neighbors, of any class, to count.
    param_name: str
    n_neighbors: int
    #: Maps the counts of other-class neighbors, and `n_neighbors`, to integer weights.
    weight_function: Callable[[np.ndarray, int], np.ndarray]
    #: Whether synthetic rows may be interpolated toward neighbors of any class.
    include_other_classes: bool = False


class HasCategoricalStrategy(TypedParams):
    categorical_strategy: TypedParam[CategoricalStrategy] = TypedParam(
        default="joint",
        doc="'joint' takes all categorical values of a synthetic row from one existing row; "
        "'per_column' votes on each column separately, as SMOTE-NC does.",
    )


class InterpolatingSampler(HasCategoricalStrategy, BaseOverSampler):
    """Base class of the oversamplers that interpolate between a base sample and a neighbor."""

    @abstractmethod
    def _get_neighbor_param(self) -> tuple[str, int]:
        """Return the name and value of the parameter for the number of candidate neighbors."""

    def _get_border_weighting(self) -> BorderWeighting | None:
        return None

    def _reads_all_classes(self) -> bool:
        return self._get_border_weighting() is not None

    def _oversample(self, context: ResampleContext, n_to_generate: np.ndarray) -> SampledRows:
        table = context.table
        targets = np.flatnonzero(n_to_generate).tolist()
        undersized_classes = [target for target in targets if table.complete_counts[target] < 2]
        if undersized_classes:
            raise SparkimbError(
                f"{type(self).__name__} requires at least 2 rows to interpolate between, but "
                f"{context.classes.format_classes(undersized_classes)} has fewer. Use "
                "RandomOverSampler."
            )
        required_classes = None if self._reads_all_classes() and targets else targets
        points, search = self._create_points_and_search(context, required_classes)
        if not targets:
            return SampledRows(table.frame)
        id_field, categorical = context.id_field, points.find_categorical_columns()
        strategy = self.get_value(self.categorical_strategy)
        vote_groups = make_vote_groups(table.feature_layout, categorical, strategy)
        base_samples = self._select_base_samples(context, points, search, n_to_generate)
        id_alias = context.provenance_id_alias
        synthetic_rows, provenance = build_synthetic_dataframe(
            table,
            base_samples.map(_drop_search_columns),
            Interpolation(table.feature_layout, categorical, vote_groups, id_alias),
            classes=targets,
            row_count=int(n_to_generate.sum()),
            id_field=id_field,
        )
        return SampledRows(None, n_to_generate, search, synthetic_rows, provenance)

    def _select_base_samples(
        self,
        context: ResampleContext,
        points: PointSet,
        search: KnnSearch,
        n_to_generate: np.ndarray,
    ) -> BatchDataset:
        """Return the base samples, each with its `repeat_count` and candidate `neighbors`."""
        table, targets = context.table, np.flatnonzero(n_to_generate).tolist()
        weighting = self._get_border_weighting()
        rows, full_index = points.get_rows(targets), search.build_index(points)
        if weighting:
            base_samples, border_classes = _allocate_by_border_weight(
                context, search, full_index, rows, weighting, n_to_generate
            )
        else:
            base_samples = allocate_uniformly(rows, table.complete_counts, n_to_generate)
            border_classes = []
        log_phase("Finding neighbors for interpolation")
        cross_class_targets = (
            border_classes if weighting and weighting.include_other_classes else []
        )
        return self._find_neighbors(
            context, search, full_index, base_samples, targets, cross_class_targets
        )

    def _report_reduced_k(
        self, context: ResampleContext, target: int, available_count: int
    ) -> None:
        param_name, k = self._get_neighbor_param()
        if available_count < k:
            context.add_adjustment(
                f"Rows of {context.classes.format_classes([target])} have only "
                f"{available_count} neighbors, so {param_name} becomes {available_count} "
                f"instead of {k} for them."
            )

    def _find_neighbors(
        self,
        context: ResampleContext,
        search: KnnSearch,
        full_index: KnnIndex,
        base_samples: BatchDataset,
        targets: Sequence[int],
        cross_class_targets: Sequence[int],
    ) -> BatchDataset:
        complete_counts = context.table.complete_counts
        _, k = self._get_neighbor_param()
        neighbor_columns = get_neighbor_columns(context.table)
        all_queries = skip_unused_base_samples(base_samples)
        same_class_targets = [target for target in targets if target not in cross_class_targets]
        for target in targets:
            is_same_class = target in same_class_targets
            searched_count = complete_counts[target] if is_same_class else complete_counts.sum()
            self._report_reduced_k(context, target, int(searched_count) - 1)
        results: list[BatchDataset] = []
        if same_class_targets:
            rows = filter_classes(all_queries, same_class_targets).materialize()
            counts = complete_counts * np.isin(range(len(complete_counts)), same_class_targets)
            results.append(
                search.kneighbors_within_class(
                    PointSet(rows, counts), k, neighbor_columns=neighbor_columns
                )
            )
        if cross_class_targets:
            queries = (
                filter_classes(all_queries, cross_class_targets)
                .filter(lambda batch: batch["repeat_count"] > 0)
                .materialize()
            )
            results.append(
                search.kneighbors(
                    queries, full_index, k, exclude_self=True, neighbor_columns=neighbor_columns
                )
            )
        return BatchDataset.union(*results)


def get_neighbor_columns(table: LabeledTable) -> list[str]:
    """Return the batch columns that interpolation reads from a neighbor."""
    aliases = [field.name for field in table.passthrough_columns]
    return [*FEATURE_COLUMNS, *MISSING_COLUMNS, *aliases]


def skip_unused_base_samples(base_samples: BatchDataset) -> BatchDataset:
    """Give rows with a `repeat_count` of 0 a negative radius, so that the search skips them."""
    return base_samples.map(
        lambda batch: batch.with_columns(
            squared_radius=np.where(batch["repeat_count"] > 0, np.inf, -1.0)
        )
    )


def _drop_search_columns(base_samples: ColumnBatch) -> ColumnBatch:
    return base_samples.drop("squared_distance", "squared_radius", "point_hash", "weight")


def _allocate_by_border_weight(
    context: ResampleContext,
    search: KnnSearch,
    full_index: KnnIndex,
    rows: MaterializedDataset,
    weighting: BorderWeighting,
    n_to_generate: np.ndarray,
) -> tuple[BatchDataset, list[int]]:
    """Return `rows` with their `repeat_count`, and the classes that have borderline rows."""
    log_phase("Finding borderline rows")
    n_neighbors = context.clip_n_neighbors(
        weighting.n_neighbors, context.table.complete_counts, weighting.param_name
    )

    def count_other_class_neighbors(batch: ColumnBatch) -> ColumnBatch:
        result = KnnResult.from_batch(batch)
        is_other_class = result.neighbors["class_index"] != batch["class_index"][:, None]
        return result.queries.with_columns(other_class_count=is_other_class.sum(axis=1))

    nearest = search.kneighbors(rows, full_index, n_neighbors, exclude_self=True)
    counted_rows = nearest.map(count_other_class_neighbors).materialize()
    n_bins = n_neighbors + 1
    histogram = counted_rows.count_by_group(
        lambda batch: batch["class_index"].astype(np.int64) * n_bins + batch["other_class_count"],
        len(n_to_generate) * n_bins,
    ).reshape(-1, n_bins)
    weight_by_count = weighting.weight_function(np.arange(n_bins), n_neighbors)
    weights = np.tile(weight_by_count, (len(n_to_generate), 1))
    has_border = (histogram * weights).any(axis=1) & histogram[:, :n_neighbors].any(axis=1)
    if fallback_classes := np.flatnonzero((n_to_generate > 0) & ~has_border).tolist():
        weights[fallback_classes] = 1
        context.add_adjustment(
            f"No row of {context.classes.format_classes(fallback_classes)} is borderline "
            "(each is safe or noise), so its synthetic rows come from plain SMOTE."
        )
    counts = np.zeros_like(histogram)
    np.add.at(counts, (np.arange(len(n_to_generate))[:, None], weights), histogram)

    def add_weight(batch: ColumnBatch) -> ColumnBatch:
        row_weights = weights[batch["class_index"], batch["other_class_count"]]
        return batch.drop("other_class_count").with_columns(weight=row_weights)

    base_samples = allocate_by_weight(counted_rows.map(add_weight), counts, n_to_generate)
    return base_samples, np.flatnonzero(has_border).tolist()
