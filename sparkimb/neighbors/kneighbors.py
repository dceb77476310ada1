"""The public k-NN API: each row's nearest neighbors, in the same table or in another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams, HasFeatureParams
from sparkimb.data.points import TablePointSet
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, warn_user
from sparkimb.neighbors.result import KnnResult
from sparkimb.neighbors.search import N_NEIGHBORS_RANGE, HasSearchParams
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.params.functions import public_function
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase

#: Size of a result row in the JVM, excluding the contents of string or binary ids.
_PAIR_BYTES = 40


@dataclass
class Neighbors:
    """A search result. `data` has the columns id, neighbor_id, rank and distance.

    `search` is the mode used. `recall` is measured, and is 1.0 for an exact search. `release` frees
    the temporary storage behind `data`.
    """

    data: DataFrame
    search: str
    recall: float
    release: Callable[[], None] = field(repr=False)


class NeighborSearch(HasSearchParams, HasExecutionParams, HasFeatureParams):
    """Find nearest neighbors, and report the search mode and its measured recall.

    The result of `run` has `data` (as returned by `kneighbors`), `search`, `recall`, and
    `release()`, which frees its temporary storage.

    {parameters}

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0.0), (2, 1.0), (3, 5.0)], "id int, x double")
    >>> result = NeighborSearch(feature_cols=["x"], k=1).run(df)
    >>> result.search, result.recall, result.data.count()
    ('exact', 1.0, 3)
    """

    id_col: TypedParam[str] = TypedParam(
        default="id", doc="Column that identifies a row in the result."
    )
    k: TypedParam[int] = TypedParam(
        default=5, doc="Number of neighbors per row.", constraint=N_NEIGHBORS_RANGE
    )

    def run(self, df: DataFrame, among: DataFrame | None = None) -> Neighbors:
        """Find the neighbors of each row of `df` in `among`, or by default in `df` itself."""
        with self._create_storage(df) as storage:
            item_table = self._load_table(df if among is None else among, storage)
            query_table = (
                item_table if among is None else self._load_table(df, storage, reference=item_table)
            )
            candidate_count = int(item_table.complete_counts.sum()) - (among is None)
            k = min(self.get_value(self.k), candidate_count)
            if k < 1:
                raise SparkimbError(
                    "The searched table has no other complete row to use as a neighbor."
                )
            if k < self.get_value(self.k):
                message = f"Only {candidate_count:,} rows are candidate neighbors; using k={k}."
                warn_user(message)
            points = TablePointSet(item_table, self.get_value(self.scale))
            query_points = (
                points
                if among is None
                else TablePointSet(query_table, None, [0] * len(query_table.labels))
            )
            search = self._create_search(points, self.get_value(self.seed))
            log_phase("Searching for neighbors")
            queries = query_points.get_rows(range(len(query_table.labels)))
            index = search.build_index(points)
            results = search.kneighbors(
                queries, index, k, exclude_self=among is None, neighbor_columns=["c0"]
            )
            schema = T.StructType().add("id", query_table.passthrough_columns[0].dataType)
            schema.add("neighbor_id", item_table.passthrough_columns[0].dataType)
            schema.add("rank", T.IntegerType()).add("distance", T.DoubleType())
            results = results.map(lambda rows: rows.select("c0", "neighbors", "squared_distance"))
            pair_bytes = _PAIR_BYTES + query_table.text_bytes + item_table.text_bytes
            data = results.materialize().to_output_dataframe(
                _to_pair_batches, schema, len(queries) * k * pair_bytes
            )
        return Neighbors(data, search.used, search.recall, storage.release)

    def _load_table(
        self, df: DataFrame, storage: IntermediateStorage, reference: LabeledTable | None = None
    ) -> LabeledTable:
        """Load the id (as c0) and the features; no other column is checkpointed or hashed."""
        input_columns = ColumnResolver(df)
        fields = [input_columns.find(self.get_value(self.id_col), "id_col")]
        fields += [field for field in self._get_feature_fields(input_columns) if field != fields[0]]
        columns = input_columns.select(fields)
        layout = self._get_point_layout(columns)
        if reference:
            layout.require_kinds(reference.feature_layout.kinds, "in `among`")
        table = LabeledTable.load(
            columns,
            storage,
            label=None,
            feature_layout=layout,
            salt=str(self.get_value(self.seed)),
            on_missing=self.get_value(self.on_missing),
            stable_input=self.get_value(self.stable_input),
            passthrough_columns=columns.fields[:1],
        )
        table.warn_of_incomplete_rows()
        if reference and table.complete_counts.sum():
            table.feature_layout.copy_offsets(reference.feature_layout)
        return table


def _to_pair_batches(rows: ColumnBatch) -> list[pa.RecordBatch]:
    result = KnnResult.from_batch(rows)
    query_indices, ranks, neighbors = result.neighbors.explode("c0")
    arrays = [
        rows["c0"].take(query_indices),
        neighbors["c0"],
        pa.array(ranks.astype(np.int32) + 1),
        pa.array(np.sqrt(result.squared_distances[query_indices, ranks])),
    ]
    return [pa.record_batch(arrays, ["id", "neighbor_id", "rank", "distance"])]


@public_function
def kneighbors(
    df: DataFrame,
    *,
    id_col: str = "id",
    feature_cols: str | Sequence[str] = ("features",),
    k: int = 5,
    among: DataFrame | None = None,
    categorical_cols: str | Sequence[str] | None = None,
    scale: Literal["auto", "standard", "none"] = "auto",
    search: Literal["auto", "exact", "lsh"] = "auto",
    recall: float = 0.99,
    hash_family: Literal["cells", "projections"] = "cells",
    on_missing: Literal["error", "keep", "drop"] = "error",
    seed: int = 0,
    stable_input: bool = False,
    max_broadcast_bytes: int = 64 << 20,
    scratch: str | None = None,
) -> DataFrame:
    """Find the k nearest neighbors of each row.

    Feature scales are computed from the searched table. `NeighborSearch` takes the same parameters,
    and also reports the search mode and its measured recall.

    Parameters
    ----------
    df : DataFrame
        The query rows.
    among : DataFrame, optional
        The reference table to search. By default, each row searches the other rows of `df`.
    {parameters:NeighborSearch}

    Returns
    -------
    DataFrame
        Columns `id`, `neighbor_id`, `rank` (from 1) and `distance` (Euclidean, after scaling).

    Examples
    --------
    >>> df = spark.createDataFrame([(1, 0.0), (2, 1.0), (3, 5.0)], "id int, x double")
    >>> pairs = kneighbors(df, feature_cols=["x"], k=1, scale="none")
    >>> sorted((row.id, row.neighbor_id, row.distance) for row in pairs.collect())
    [(1, 2, 1.0), (2, 1, 1.0), (3, 2, 4.0)]
    """
    params = {name: value for name, value in locals().items() if name not in ("df", "among")}
    return NeighborSearch(**params).run(df, among).data
