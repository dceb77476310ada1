"""`kneighbors`: speed against Spark's `nearestByJoin`, and correctness on each kind of table."""

from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks.baselines import get_feature_columns
from benchmarks.case import Baseline, Case, Workload
from benchmarks.checks.neighbors import RECALL, K, check_neighbors
from benchmarks.context import BenchmarkContext, write_noop
from sparkimb.neighbors.kneighbors import Neighbors, NeighborSearch


def _read_with_ids(context: BenchmarkContext, table: str) -> DataFrame:
    """Read the table with an `id` column: the row index in pandas' read order."""
    file_offsets, row_count = [], 0
    for file in sorted(context.get_table_directory(table).glob("*.parquet")):
        file_offsets += [F.lit(file.name), F.lit(row_count)]
        row_count += pq.read_metadata(file).num_rows
    file_offset = F.create_map(*file_offsets)[F.col("_metadata.file_name")]
    return context.read(table).withColumn("id", file_offset + F.col("_metadata.row_index"))


def make_search_workload(name: str, *, across_classes: bool, **fixed_params: Any) -> Workload:
    """Search all rows among themselves or, if `across_classes`, the minority in the majority."""

    def run(context: BenchmarkContext, table: str, **params: Any) -> Neighbors:
        df = _read_with_ids(context, table)
        neighbor_search = NeighborSearch(
            feature_cols=get_feature_columns(df), k=K, recall=RECALL, **fixed_params, **params
        )
        return (
            neighbor_search.run(df.where("label = 1"), df.where("label = 0"))
            if across_classes
            else neighbor_search.run(df)
        )

    return Workload(name, run)


def _run_nearest_by_join(context: BenchmarkContext, table: str) -> None:
    """Requires Spark 4.2. A query matches itself, so this requests K + 1 neighbors."""
    df = _read_with_ids(context, table)
    reference_df = df.toDF(*(f"other_{name}" for name in df.columns))
    differences = [F.col(name) - F.col(f"other_{name}") for name in get_feature_columns(df)]
    squared_distance = sum((difference * difference for difference in differences), F.lit(0.0))
    write_noop(
        df.nearestByJoin(reference_df, squared_distance, K + 1, "exact", "distance").select(
            "id", "other_id"
        )
    )


KNEIGHBORS = make_search_workload("kneighbors", across_classes=False, search="exact")
NEAREST_BY_JOIN = Baseline("Spark nearestByJoin", _run_nearest_by_join)
EXACT_SEARCH = make_search_workload("search-exact", across_classes=True, search="exact")
CELLS_SEARCH = make_search_workload("search-cells", across_classes=True, search="lsh")
PROJECTIONS_SEARCH = make_search_workload(
    "search-projections", across_classes=True, search="lsh", hash_family="projections"
)


def _make_search_cases(workloads: list[Workload], *tables: str) -> list[Case]:
    return [
        Case(workload, table, checks=[check_neighbors], is_timed_once=True)
        for table in tables
        for workload in workloads
    ]


_DEFAULT_FAMILY_SEARCHES = [EXACT_SEARCH, CELLS_SEARCH]
_ALL_SEARCHES = [*_DEFAULT_FAMILY_SEARCHES, PROJECTIONS_SEARCH]
_TABLES = ("m1m", "noise", "flights", "wide", "ties", "categories100k", "topics100k")

HASH_FAMILY_CASES = _make_search_cases(_ALL_SEARCHES, *_TABLES)
ACCURACY_CASES = _make_search_cases(_DEFAULT_FAMILY_SEARCHES, *_TABLES)
CASES = [
    Case(KNEIGHBORS, "small-minority", NEAREST_BY_JOIN, checks=[check_neighbors]),
    Case(KNEIGHBORS, "m200k-minority", NEAREST_BY_JOIN, min_speedup=20, checks=[check_neighbors]),
    *_make_search_cases(_ALL_SEARCHES, "small", "m200k", "m1m-ir4"),
    *HASH_FAMILY_CASES,
    *_make_search_cases(_DEFAULT_FAMILY_SEARCHES, "categories1m", "topics1m", "m10m"),
]
