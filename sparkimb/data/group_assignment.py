"""Assignment of whole groups to splits, so that each class is close to its target counts.

Groups are mapped to a bounded number of buckets: a dedicated bucket for each of the groups with the
largest fraction of a class, and hash buckets for the rest. The driver collects only the class
counts of the buckets, and assigns the buckets to splits by greedy bin packing.
"""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.class_lookup import build_literal_dataframe, map_class_to_value
from sparkimb.data.group_hashes import add_group_hashes
from sparkimb.data.labels import build_missing_value_sql
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.joins import with_join_strategy
from sparkimb.errors import SparkimbError
from sparkimb.numerics.bin_packing import pack_groups

#: The number of groups that get their own bucket, and about the number of shared hash buckets.
_BUCKET_COUNT = 2048
_MIN_BUCKETS_PER_SPLIT = 4
_COUNT_ROW_BYTES = 24


def assign_group_splits(
    table: LabeledTable, group_field: T.StructField, target_counts: np.ndarray, salt: str
) -> tuple[DataFrame, np.ndarray]:
    """Return `table.frame` with the split index `split_index`, and the actual row counts.

    Like `target_counts`, the actual counts have the shape (classes, splits).
    """
    storage = table.storage
    column_name = table.columns.get_column_name(group_field)
    # The salt " group " is frozen. The row count in it gives a nested split independent hashes.
    group_salt = f"{salt} group {target_counts.sum()}"
    frame = add_group_hashes(table.frame, [group_field], {"group_hash": group_salt})
    is_missing = build_missing_value_sql(group_field)
    frame = frame.withColumn("group_hash", F.expr(f"if({is_missing}, NULL, group_hash)"))
    groups, _ = storage.try_persist(_summarize_groups(table, frame))
    missing_count, group_count = groups.selectExpr(
        "sum(if(group_hash IS NULL, group_size, 0))", "count(*)"
    ).collect()[0]
    if missing_count:
        raise SparkimbError(
            f"Column {column_name!r} is null or NaN in {missing_count:,} of the rows, so their "
            "group is unknown. Fill in the missing values, or filter out those rows."
        )

    bucketed_groups = _assign_buckets(groups, *target_counts.shape)
    counts = (
        bucketed_groups.selectExpr("group_bucket", "inline(class_counts)")
        .groupBy("group_bucket", "class_index")
        .sum("row_count")
    )
    max_count_rows = max(storage.limits.max_broadcast_bytes // _COUNT_ROW_BYTES, 16 * _BUCKET_COUNT)
    count_rows = np.array(counts.limit(min(max_count_rows + 1, 2**31 - 1)).collect(), np.int64)
    if len(count_rows) > max_count_rows:
        raise SparkimbError(
            f"The groups of column {column_name!r} mix too many classes to be balanced within "
            "max_broadcast_bytes. Raise it, or stratify by a coarser label."
        )

    bucket_ids, class_indices, row_counts = count_rows.T
    unique_buckets, bucket_indices = np.unique(bucket_ids, return_inverse=True)
    # The format of this seed is frozen.
    rng = np.random.default_rng(list(f"{salt} {target_counts.sum()}".encode()))
    split_indices, actual_counts = pack_groups(
        bucket_indices, class_indices, row_counts, target_counts, rng
    )
    bucket_splits = build_literal_dataframe(
        storage.spark,
        group_bucket=("long", unique_buckets.tolist()),
        split_index=("int", split_indices.tolist()),
    )
    group_splits = bucketed_groups.join(bucket_splits, "group_bucket", how="inner")
    group_splits = storage.try_persist_detached(group_splits.select("group_hash", "split_index"))
    group_splits = with_join_strategy(group_splits, storage, group_count)
    return frame.join(group_splits, "group_hash", how="inner"), actual_counts


def _summarize_groups(table: LabeledTable, frame: DataFrame) -> DataFrame:
    """Return a row per group: its class counts, rarest class and largest fraction of any class."""
    counts = frame.groupBy("group_hash", "label_hash").agg(F.expr("count(*) AS row_count"))
    size_and_index = [[size, index] for index, size in enumerate(table.counts.tolist())]
    counts = map_class_to_value(
        counts, table.label_hashes.tolist(), "size_and_index", "array<long>", size_and_index
    )
    aggregates = (
        "collect_list(struct(size_and_index[1] AS class_index, row_count)) AS class_counts",
        "min(size_and_index)[1] AS rarest_class",
        "max(row_count / size_and_index[0]) AS max_class_fraction",
        "sum(row_count) AS group_size",
    )
    return counts.groupBy("group_hash").agg(*map(F.expr, aggregates))


def _assign_buckets(groups: DataFrame, n_classes: int, n_splits: int) -> DataFrame:
    """Add the column `group_bucket`, which is negative for a group with a dedicated bucket."""
    largest_groups = (
        groups.orderBy(F.desc("max_class_fraction"), "group_hash")
        .limit(_BUCKET_COUNT)
        .select("group_hash")
        .collect()
    )
    dedicated_buckets = build_literal_dataframe(
        groups.sparkSession,
        group_hash=("long", [row[0] for row in largest_groups]),
        dedicated_bucket=("long", list(range(-len(largest_groups), 0))),
    )
    buckets_per_class = max(_MIN_BUCKETS_PER_SPLIT * n_splits, _BUCKET_COUNT // n_classes)
    shared_bucket = f"rarest_class * {buckets_per_class} + pmod(group_hash, {buckets_per_class})"
    return groups.join(dedicated_buckets, "group_hash", how="left").selectExpr(
        "*", f"coalesce(dedicated_bucket, {shared_bucket}) AS group_bucket"
    )
