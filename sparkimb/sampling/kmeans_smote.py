"""K-means SMOTE."""

import math
from typing import Literal

import numpy as np

from sparkimb.data.point_sample import get_sample_size
from sparkimb.data.points import PointSet
from sparkimb.data.sample import sample_features
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.errors import SparkimbError
from sparkimb.neighbors.search import N_NEIGHBORS_RANGE, KnnSearch
from sparkimb.numerics.apportionment import apportion_by_log_weight
from sparkimb.numerics.column_batch import ColumnBatch, NeighborRefs
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase
from sparkimb.sampling.allocation import allocate_uniformly
from sparkimb.sampling.clusters import KMeansClusters, compute_mean_distances
from sparkimb.sampling.context import ResampleContext
from sparkimb.sampling.interpolating import get_neighbor_columns, skip_unused_base_samples
from sparkimb.sampling.smote import SMOTE

MAX_CLUSTERS = 1_000
#: The index's existing sample is reused if it has at least this fraction of the expected size.
_MIN_SAMPLE_FRACTION = 0.9


class KMeansSMOTE(SMOTE):
    """Apply SMOTE within the k-means clusters that a class dominates, favoring sparse ones.

    A cluster's fraction of the synthetic rows is proportional to ``d**e / n``, where ``n`` is its
    number of rows of the class, ``d`` is their mean pairwise distance, and ``e`` is
    `density_exponent`.

    {parameters}

    References
    ----------
    Douzas, Bacao and Last (2018). Improving imbalanced learning through a heuristic oversampling
    method based on k-means and SMOTE.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3, 4)] + [(x, 1) for x in (90, 92, 94)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> KMeansSMOTE(feature_cols=["x"], kmeans_estimator=2).resample(df).report.after
    {0: 5, 1: 5}
    """

    method = "kmeans_smote"

    k_neighbors: TypedParam[int] = TypedParam(
        default=2, doc=SMOTE.k_neighbors.doc, constraint=N_NEIGHBORS_RANGE
    )
    kmeans_estimator: TypedParam[int] = TypedParam(
        default=8,
        doc="Number of k-means clusters.",
        constraint=(f"from 1 to {MAX_CLUSTERS:,}", lambda count: 1 <= count <= MAX_CLUSTERS),
    )
    cluster_balance_threshold: TypedParam[Literal["auto"] | float] = TypedParam(
        default="auto",
        doc="Minimum fraction of a cluster's rows that a class needs to be oversampled in it. "
        "'auto' is half of the class's fraction of all synthetic rows.",
        constraint=(
            "'auto', or from 0 to 1",
            lambda fraction: fraction == "auto" or 0 <= fraction <= 1,
        ),
    )
    density_exponent: TypedParam[Literal["auto"] | float] = TypedParam(
        default="auto",
        doc="Exponent of the mean distance; higher values favor sparse clusters. 'auto' "
        "increases with the class's row count in the cluster.",
        constraint=(
            "'auto', or from 0 to 1e6",
            lambda exponent: exponent == "auto" or 0 <= exponent <= 1e6,
        ),
    )

    def _reads_all_classes(self) -> bool:
        return True

    def _select_base_samples(
        self,
        context: ResampleContext,
        points: PointSet,
        search: KnnSearch,
        n_to_generate: np.ndarray,
    ) -> BatchDataset:
        log_phase("Finding clusters")
        targets = np.flatnonzero(n_to_generate).tolist()
        clusters = self._fit_clusters(context, points, search)
        n_clusters = len(clusters)

        def get_pair_ids(batch: ColumnBatch) -> np.ndarray:
            """Return an id for each row's (class, cluster) pair."""
            return batch["class_index"].astype(np.int64) * n_clusters + clusters(batch)

        cluster_counts = points.dataset.count_by_group(
            get_pair_ids, len(n_to_generate) * n_clusters
        ).reshape(-1, n_clusters)
        is_eligible = self._find_eligible_clusters(cluster_counts, n_to_generate)
        is_fallback = (n_to_generate > 0) & ~is_eligible.any(axis=1)
        if fallback_classes := np.flatnonzero(is_fallback).tolist():
            context.add_adjustment(
                "No cluster has enough rows of "
                f"{context.classes.format_classes(fallback_classes)}, so its synthetic rows "
                "come from plain SMOTE. Increase kmeans_estimator, or decrease "
                "cluster_balance_threshold."
            )
        if not is_eligible.any():
            return super()._select_base_samples(context, points, search, n_to_generate)
        for target in fallback_classes:
            self._report_reduced_k(context, target, int(context.table.complete_counts[target]) - 1)
        # A group is an eligible (class, cluster) pair, or a whole fallback class under cluster 0.
        cluster_counts[fallback_classes, 0] = context.table.complete_counts[fallback_classes]
        is_eligible[fallback_classes, 0] = True
        group_pair_ids = np.flatnonzero(is_eligible)
        group_classes = (group_pair_ids // n_clusters).astype(np.int32)
        group_sizes = cluster_counts.ravel()[group_pair_ids]

        def replace_class_with_group(batch: ColumnBatch) -> ColumnBatch:
            pair_ids = get_pair_ids(batch)
            pair_ids -= pair_ids % n_clusters * is_fallback[batch["class_index"]]
            group_indices = np.searchsorted(group_pair_ids, pair_ids).astype(np.int32)
            return batch.with_columns(class_index=group_indices).filter(
                np.isin(pair_ids, group_pair_ids)
            )

        def restore_classes(batch: ColumnBatch) -> ColumnBatch:
            neighbor_rows = batch.neighbors.rows
            neighbors = NeighborRefs(
                neighbor_rows.with_columns(class_index=group_classes[neighbor_rows["class_index"]]),
                batch.neighbors.index,
            )
            return batch.with_columns(
                class_index=group_classes[batch["class_index"]], neighbors=neighbors
            )

        rows = points.get_rows(targets).map(replace_class_with_group).materialize()
        mean_distances = compute_mean_distances(rows, group_sizes, search.metric)
        log_sparsities = self._compute_log_sparsities(group_sizes, mean_distances)
        group_totals = np.zeros(len(group_pair_ids), np.int64)
        for target in targets:
            is_target_group = group_classes == target
            group_totals[is_target_group] = apportion_by_log_weight(
                int(n_to_generate[target]), log_sparsities[is_target_group]
            )
            if not is_fallback[target]:
                used_cluster_count = np.count_nonzero(group_totals[is_target_group])
                base_sample_count = group_sizes[is_target_group & (group_totals > 0)].sum()
                context.add_note(
                    f"Synthetic rows of {context.classes.format_classes([target])} were generated "
                    f"in {used_cluster_count} of {n_clusters} clusters, "
                    f"which contain {base_sample_count:,} of its rows."
                )
        log_phase("Finding neighbors for interpolation")
        base_samples = allocate_uniformly(rows, group_sizes, group_totals)
        groups = PointSet(skip_unused_base_samples(base_samples).materialize(), group_sizes)
        k = self.get_value(self.k_neighbors)
        with_neighbors = search.kneighbors_within_class(
            groups, k, neighbor_columns=get_neighbor_columns(context.table)
        )
        return with_neighbors.filter(lambda batch: batch["repeat_count"] > 0).map(restore_classes)

    def _fit_clusters(
        self, context: ResampleContext, points: PointSet, search: KnnSearch
    ) -> KMeansClusters:
        n_clusters, table = self.get_value(self.kmeans_estimator), context.table
        n_features = table.feature_layout.n_dense_features
        if 8 * n_clusters * n_features > table.storage.limits.max_message_bytes:
            raise SparkimbError(
                f"{n_clusters:,} centroids of {n_features:,} features exceed max_broadcast_bytes. "
                "Increase it, or decrease kmeans_estimator."
            )
        row_count, dense_bytes = points.counts.sum(keepdims=True), 8 * n_features
        sample = points.get_sample(row_count, dense_bytes)
        sample_size = int(get_sample_size(row_count.item(), dense_bytes))
        # Identical rows are sampled all together or not at all, so the sample may be small.
        if len(sample) < _MIN_SAMPLE_FRACTION * sample_size:
            sample = sample_features(table, range(len(table.labels)), sample_size)
        clusters = KMeansClusters.fit(sample, search.metric, n_clusters)
        if len(clusters) < n_clusters:
            context.add_adjustment(
                "Too few rows differ in their dense numeric features, so kmeans_estimator "
                f"becomes {len(clusters)} instead of {n_clusters}."
            )
        return clusters

    def _find_eligible_clusters(
        self, cluster_counts: np.ndarray, n_to_generate: np.ndarray
    ) -> np.ndarray:
        """Return the (n_classes, n_clusters) mask of where each class is oversampled."""
        threshold = self.get_value(self.cluster_balance_threshold)
        min_fraction = (
            n_to_generate[:, None] / n_to_generate.sum() / 2 if threshold == "auto" else threshold
        )
        fractions = cluster_counts / cluster_counts.sum(axis=0).clip(min=1)
        is_dominant = (fractions >= min_fraction) | (cluster_counts.shape[1] == 1)
        has_enough_rows = cluster_counts > self.get_value(self.k_neighbors)
        return is_dominant & has_enough_rows & (n_to_generate > 0)[:, None]

    def _compute_log_sparsities(self, sizes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Return log(d**e / n), since d**e overflows. The "auto" exponent is imbalanced-learn's."""
        requested = self.get_value(self.density_exponent)
        exponent = (
            0.16 * (np.log(sizes) / math.log(1.6)) ** 1.8 if requested == "auto" else requested
        )
        return exponent * np.log(distances.clip(min=1e-300)) - np.log(sizes)
