"""The labels, class counts and value sizes of a table, computed in one aggregation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.labels import MAX_CLASSES, Label, build_representative_label_sql, validate_labels
from sparkimb.data.value_sizes import build_row_size

#: For a row with a missing feature: "keep" excludes it from every scan; "impute" includes it.
OnMissing = Literal["error", "keep", "drop", "impute"]


@dataclass(frozen=True, eq=False)
class ClassSummary:
    """The NumPy arrays have one element per class, in the order of `labels`."""

    labels: list[Label]
    label_hashes: np.ndarray
    #: The number of input rows, and of those with a missing feature.
    counts: np.ndarray
    incomplete_counts: np.ndarray
    #: The JVM bytes of the `measured_fields` columns.
    measured_bytes: np.ndarray
    unlabelled_count: int
    #: The mean bytes of a row's string and binary passthrough columns.
    text_bytes: int
    #: For each array feature, the classes' minimum and maximum lengths, and its mean stored count.
    array_lengths: list[set[int]]
    mean_stored_counts: list[float]


def summarize_classes(
    frame: DataFrame,
    label: T.StructField | None,
    label_name: str,
    label_hash_sql: str,
    layout: FeatureLayout,
    on_missing: OnMissing,
    passthrough_columns: Sequence[T.StructField],
    measured_fields: Sequence[T.StructField],
) -> ClassSummary:
    # By default a missing feature is an error that the next scan detects, so skip the check.
    has_missing = "false" if on_missing == "error" else layout.missing_sql
    label_sql = build_representative_label_sql(label) if label else "first(0)"
    aggregates = [label_sql, "count(*)", f"count_if({has_missing})"]
    excluded = "false" if on_missing == "impute" else has_missing
    for array in layout.arrays:
        length = f"if({excluded}, NULL, {array.length_sql})"
        stored_sum = f"sum(if({excluded}, 0, {array.stored_count_sql}))"
        aggregates += [f"min({length})", f"max({length})", stored_sum, f"count({length})"]
    text_offset = 1 + len(aggregates)
    for field in passthrough_columns:
        if isinstance(field.dataType, T.StringType | T.BinaryType):
            aggregates.append(f"sum(octet_length({field.name}))")
    grouped = frame.groupBy(F.expr(f"{label_hash_sql} AS label_hash"))
    byte_count = F.sum(build_row_size(measured_fields)) if measured_fields else F.lit(0.0)
    all_rows = grouped.agg(*map(F.expr, aggregates), byte_count).limit(MAX_CLASSES + 2).collect()

    # Each row has: label hash, label, row count, incomplete count, four values per array, one per
    # string or binary passthrough column, and the bytes of the `measured_fields` columns.
    rows = sorted((row for row in all_rows if row[0] is not None), key=lambda row: row[1])
    array_offsets = range(4, text_offset, 4)
    counts = np.array([row[2] for row in rows], np.int64)
    text_bytes = sum(size or 0 for row in rows for size in row[text_offset:-1])
    return ClassSummary(
        labels=validate_labels([row[1] for row in rows], label_name, label),
        label_hashes=np.array([row[0] for row in rows], np.int64),
        counts=counts,
        incomplete_counts=np.array([row[3] for row in rows], np.int64),
        measured_bytes=np.array([row[-1] for row in rows]),
        unlabelled_count=sum(row[2] for row in all_rows if row[0] is None),
        text_bytes=text_bytes // max(1, int(counts.sum())),
        array_lengths=[
            {length for row in rows for length in row[offset : offset + 2] if length is not None}
            for offset in array_offsets
        ],
        mean_stored_counts=[
            sum(row[offset + 2] or 0 for row in rows) / max(1, sum(row[offset + 3] for row in rows))
            for offset in array_offsets
        ],
    )
