"""A bounded sample that weights duplicate rows by their count, on any partitioning."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.table import ROW_HASH_COLUMNS, LabeledTable
from sparkimb.data.write_back import drop_duplicate_rows
from sparkimb.distributed.joins import with_join_strategy
from sparkimb.distributed.shuffle import collect_chunked
from sparkimb.numerics.batch_schema import FEATURE_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.runs import iter_repeat_indices


def sample_features(table: LabeledTable, classes: Sequence[int], size: int) -> ColumnBatch:
    """Return the features of `size` complete rows of `classes`, in random order.

    Duplicates share a uniform random number u. Duplicate j of m has the sort key (j + u) / m, and
    the smallest keys are selected. A row that makes up half of the table therefore makes up half of
    the sample, and is collected once.
    """
    rows = table.frame.filter(f"NOT has_missing AND {table.build_class_filter_sql(classes)}")
    distinct_rows = rows.groupBy(*ROW_HASH_COLUMNS).agg(F.count("*").alias("multiplicity"))
    distinct_rows = distinct_rows.selectExpr(
        "*", f"shiftrightunsigned(row_hash0, 11) / {2**53}D AS u"
    )
    candidates = distinct_rows.orderBy(F.col("u") / F.col("multiplicity"), "row_hash1").limit(size)
    candidates = with_join_strategy(candidates, table.storage, size)
    frame = drop_duplicate_rows(rows.join(candidates, ROW_HASH_COLUMNS, how="inner"))
    fields = [T.StructField("multiplicity", T.LongType()), T.StructField("u", T.DoubleType())]
    scan = replace(table, passthrough_columns=fields).scan("true", size, subset=frame)
    collected = collect_chunked(scan, "row_hash", scan.nbytes)
    multiplicities = collected["multiplicity"].to_numpy()
    u = collected["u"].to_numpy()
    # At least `size` sort keys are below this bound, so no later duplicate can be selected.
    sort_key_bound = (size + len(collected)) / multiplicities.sum()
    candidate_counts = np.minimum(
        multiplicities, (multiplicities * sort_key_bound).astype(np.int64) + 1
    )
    row_indices, duplicate_indices = next(
        iter_repeat_indices(candidate_counts, int(candidate_counts.sum()))
    )
    sort_keys = (duplicate_indices + u[row_indices]) / multiplicities[row_indices]
    order = np.lexsort((collected["row_hash"][row_indices, 1], sort_keys))
    return collected.select(optional=FEATURE_COLUMNS).take(row_indices[order[:size]])
