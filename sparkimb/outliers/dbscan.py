"""DBSCAN's classification of rows as core, border or noise, without cluster labels."""

import math

import numpy as np
from pyspark.ml import Transformer
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams, HasFeatureParams
from sparkimb.data.points import TablePointSet, anti_join
from sparkimb.data.table import LabeledTable
from sparkimb.data.write_back import join_repeat_counts
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.job_progress import show_progress
from sparkimb.distributed.order_statistics import find_group_cutoffs
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError
from sparkimb.neighbors.index import KnnIndex
from sparkimb.neighbors.result import KnnResult
from sparkimb.neighbors.search import N_NEIGHBORS_RANGE, KnnSearch
from sparkimb.numerics.column_batch import ColumnBatch, get_class_indices
from sparkimb.outliers.columns import HasOutlierCol
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase

_K_DISTANCE_ROWS = 2_000
_ROLE_SQL = (
    "CASE WHEN has_missing THEN NULL WHEN repeat_count IS NULL THEN 'core' "
    "WHEN repeat_count > 0 THEN 'border' ELSE 'noise' END"
)


class DBSCANOutliers(
    HasOutlierCol, HasExecutionParams, HasFeatureParams, PersistableParams, Transformer
):
    """Classify each row as core, border or noise, and flag noise as outliers (Ester et al., 1996).

    A core row has at least `min_samples` rows of the same table within `eps`, including itself. A
    border row is not core, but has a core row within `eps`. Every other row is noise.

    {parameters}

    References
    ----------
    Ester, Kriegel, Sander and Xu (1996). A density-based algorithm for discovering clusters.

    Examples
    --------
    >>> df = spark.createDataFrame([(0.0,), (1.0,), (2.0,), (9.0,)], "x double")
    >>> dbscan = DBSCANOutliers(feature_cols=["x"], scale="none", eps=1.0, min_samples=3)
    >>> [row.dbscan_role for row in sorted(dbscan.transform(df).collect())]
    ['border', 'core', 'border', 'noise']
    """

    eps: TypedParam[float] = TypedParam(
        default=0.5,
        doc="Maximum distance between two neighbors, after scaling.",
        constraint=("above 0 and finite", lambda eps: eps > 0 and eps * eps < math.inf),
    )
    min_samples: TypedParam[int] = TypedParam(
        default=5,
        doc="Minimum number of rows within eps of a core row, including the row itself.",
        constraint=N_NEIGHBORS_RANGE,
    )
    role_col: TypedParam[str] = TypedParam(
        default="dbscan_role",
        doc="Name of the output column that holds 'core', 'border' or 'noise'.",
    )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        with self._create_storage(dataset) as storage:
            columns = ColumnResolver(dataset)
            self._require_unused_output_cols(columns, self.role_col)
            table = self._load_table(columns, storage)
            frame = join_repeat_counts(table, self._find_non_core_rows(table))
        role = F.expr(_ROLE_SQL)
        return self._append_output_cols(frame, columns, self.role_col, role, role == "noise")

    @show_progress
    def k_distances(self, df: DataFrame) -> np.ndarray:
        """Return the minimum `eps` at which each of up to 2,000 random rows is core, ascending."""
        storage = self._create_storage(df)
        n_neighbors = self.get_value(self.min_samples) - 1
        try:
            table = self._load_table(ColumnResolver(df), storage)
            if (complete_count := int(table.complete_counts.sum())) <= n_neighbors:
                raise SparkimbError(
                    f"min_samples={n_neighbors + 1} exceeds the {complete_count} rows that have "
                    "no missing feature. Lower min_samples."
                )
            rows, search, index = self._prepare_search(table)
            class_counts = np.array([complete_count])
            sample_counts = class_counts.clip(max=_K_DISTANCE_ROWS)
            if not n_neighbors:
                return np.zeros(sample_counts.item())
            queries = rows.filter(
                find_group_cutoffs(rows, get_class_indices, class_counts, sample_counts)
            ).materialize()
            results = search.kneighbors(queries, index, n_neighbors, exclude_self=True)
            kth_distances = results.map(_select_kth_distance).collect_batch()
            return np.sort(np.sqrt(kth_distances["kth_squared_distance"]))
        finally:
            storage.release()

    def _load_table(self, columns: ColumnResolver, storage: IntermediateStorage) -> LabeledTable:
        table = LabeledTable.load(
            columns,
            storage,
            label=None,
            feature_layout=self._get_point_layout(columns),
            salt=str(self.get_value(self.seed)),
            on_missing=self.get_value(self.on_missing),
            stable_input=self.get_value(self.stable_input),
        )
        table.warn_of_incomplete_rows()
        return table

    def _prepare_search(
        self, table: LabeledTable
    ) -> tuple[MaterializedDataset, KnnSearch, KnnIndex]:
        points = TablePointSet(table, self.get_value(self.scale))
        search = KnnSearch(points.metric, points.value_bytes)
        log_phase("Searching for neighbors")
        return points.get_rows([0]), search, search.build_index(points)

    def _find_non_core_rows(self, table: LabeledTable) -> MaterializedDataset:
        """Return the non-core rows. The sum of `repeat_count` is positive for a border row."""
        empty = BatchDataset.from_batch(table.storage, ColumnBatch())
        n_neighbors = self.get_value(self.min_samples) - 1
        if not table.complete_counts.sum():
            return empty
        rows, search, index = self._prepare_search(table)
        if not n_neighbors:
            return empty
        squared_radius = self.get_value(self.eps) * self.get_value(self.eps)
        queries = rows.map(
            lambda batch: batch.with_columns(squared_radius=np.full(len(batch), squared_radius))
        )
        queries = queries.with_size(len(rows), rows.nbytes + 8 * len(rows))
        results = search.kneighbors(queries, index, n_neighbors, exclude_self=True, stop_at_k=True)
        non_core_rows = results.map(_select_non_core).materialize()
        # A non-core row's search returned all its neighbors, so no second search is needed.
        non_core_keys = non_core_rows.map(
            lambda batch: batch.select("row_hash", "row_key")
        ).materialize()
        if not len(non_core_keys):
            return empty
        core_neighbors = anti_join(non_core_rows.map(_explode_neighbors), non_core_keys)
        return non_core_keys.map(lambda batch: _make_repeat_counts(batch["row_hash"], 0)).union(
            core_neighbors.map(lambda batch: _make_repeat_counts(batch["query_hash"], 1))
        )


def _select_kth_distance(rows: ColumnBatch) -> ColumnBatch:
    return ColumnBatch(kth_squared_distance=KnnResult.from_batch(rows).squared_distances[:, -1])


def _select_non_core(rows: ColumnBatch) -> ColumnBatch:
    is_core = rows.neighbors.valid_mask[:, -1]
    return rows.select("row_hash", "row_key", "neighbors").filter(~is_core)


def _explode_neighbors(rows: ColumnBatch) -> ColumnBatch:
    query_indices, _, neighbors = rows.neighbors.explode("row_hash", "row_key")
    return neighbors.with_columns(query_hash=rows["row_hash"][query_indices])


def _make_repeat_counts(row_hashes: np.ndarray, repeat_count: int) -> ColumnBatch:
    return ColumnBatch(row_hash=row_hashes, repeat_count=np.full(len(row_hashes), repeat_count))
