"""Joins that apply a row selection to the table, so that its values never leave the JVM."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.table import ROW_HASH_COLUMNS, LabeledTable
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.joins import with_join_strategy
from sparkimb.distributed.serialization import MAX_TASKS
from sparkimb.distributed.shuffle import map_groups
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.runs import factorize_hashes

#: The longest array that is exploded to repeat a row. Larger counts take several levels.
_MAX_ARRAY_LENGTH = 10_000
_OUTPUT_ROWS_PER_TASK = 1 << 20
#: The assumed size of a repeated value, for Spark's estimate of the result.
_ESTIMATED_VALUE_BYTES = 32
_MULTIPLICITY_SCHEMA = T.StructType(
    [T.StructField(name, T.LongType()) for name in (*ROW_HASH_COLUMNS, "repeat_count")]
)


def get_row_hash_arrays(rows: ColumnBatch) -> list[pa.Array]:
    """Return the values of `ROW_HASH_COLUMNS` as Arrow arrays."""
    return [pa.array(rows["row_hash"][:, word].astype(np.int64)) for word in (0, 1)]


def _build_multiplicity_dataframe(
    multiplicities: BatchDataset, estimated_bytes: int = 0
) -> DataFrame:
    """Return the right side of a join. Spark estimates a join's size as at least either side's."""

    def to_records(rows: ColumnBatch) -> list[pa.RecordBatch]:
        arrays = [*get_row_hash_arrays(rows), pa.array(rows["repeat_count"])]
        return [pa.record_batch(arrays, _MULTIPLICITY_SCHEMA.names)]

    frame = multiplicities.to_output_dataframe(to_records, _MULTIPLICITY_SCHEMA, estimated_bytes)
    row_count = len(multiplicities) if isinstance(multiplicities, MaterializedDataset) else None
    return with_join_strategy(frame, multiplicities.storage, row_count)


def _compute_multiplicities(rows: MaterializedDataset) -> MaterializedDataset:
    """Return one row per `row_hash`, with the sum of `repeat_count`, which defaults to 1."""

    def sum_repeat_counts(batch: ColumnBatch) -> ColumnBatch:
        first_indices, group_indices = factorize_hashes(batch["row_hash"])
        repeat_counts = np.bincount(group_indices, batch.columns.get("repeat_count"))
        unique_rows = batch.select("row_hash", optional=["duplicate_count"]).take(first_indices)
        return unique_rows.with_columns(repeat_count=repeat_counts.astype(np.int64))

    partial_sums = rows.map(sum_repeat_counts)
    return map_groups(partial_sums, "row_hash", 32 * len(rows), sum_repeat_counts).materialize()


def join_repeat_counts(table: LabeledTable, rows: MaterializedDataset) -> DataFrame:
    """Return the table with `repeat_count`: the sum over `rows` of the same hash, or null."""
    multiplicities = _build_multiplicity_dataframe(_compute_multiplicities(rows))
    return table.frame.join(multiplicities, ROW_HASH_COLUMNS, how="left")


def drop_duplicate_rows(frame: DataFrame) -> DataFrame:
    return frame.dropDuplicates(ROW_HASH_COLUMNS)


def _apply_multiplicities(
    table: LabeledTable, multiplicities: MaterializedDataset, classes: Sequence[int]
) -> DataFrame:
    """Return the row of each hash `repeat_count` times. Any one duplicate represents them all."""
    rows = table.frame.filter(table.build_class_filter_sql(classes))
    # Row b counts the hashes whose `repeat_count` has b bits: [without, with] duplicates.
    histogram = multiplicities.count_by_group(
        lambda batch: 2 * np.frexp(batch["repeat_count"])[1] + (batch["duplicate_count"] > 1),
        2 * 64,
    ).reshape(64, 2)
    if histogram[:, 1].any():
        row_hashes = _build_multiplicity_dataframe(multiplicities).drop("repeat_count")
        rows = drop_duplicate_rows(rows.join(row_hashes, ROW_HASH_COLUMNS, how="left_semi"))
    # Maps an upper bound on `repeat_count` to its number of row hashes.
    counts = {2**bits - 1: count for bits, count in enumerate(histogram.sum(1).tolist()) if count}
    max_row_count = sum(upper_bound * count for upper_bound, count in counts.items())
    estimated_bytes = max_row_count * _ESTIMATED_VALUE_BYTES * len(table.columns.fields)
    repeat_counts = _build_multiplicity_dataframe(multiplicities, estimated_bytes)
    joined = rows.join(repeat_counts, ROW_HASH_COLUMNS, how="inner")
    task_count = min(max_row_count // _OUTPUT_ROWS_PER_TASK, MAX_TASKS)
    return _explode_repeat_counts(joined, max(counts), task_count)


def _explode_repeat_counts(frame: DataFrame, max_repeat_count: int, task_count: int) -> DataFrame:
    """Repeat each row `repeat_count` times. Large counts are split into chunks across tasks."""
    chunk_sizes = [
        size for size in (_MAX_ARRAY_LENGTH**2, _MAX_ARRAY_LENGTH) if size < max_repeat_count
    ]
    for chunk_size in chunk_sizes:
        frame = frame.withColumn(
            "start", F.expr(f"explode(sequence(0L, repeat_count - 1, {chunk_size}L))")
        )
        frame = frame.withColumn(
            "repeat_count", F.expr(f"least(repeat_count - start, {chunk_size}L)")
        )
        if chunk_size == chunk_sizes[0] and task_count > 1:
            frame = frame.repartition(task_count, "row_hash0", "start")
        else:
            # This merges no partitions, but ends the code generation stage. Within one, Spark
            # buffers all the rows that come from one input row.
            frame = frame.coalesce(2**31 - 1)
    repetitions = F.expr("explode(array_repeat(0, int(repeat_count)))")
    return frame.withColumn("repeat_count", repetitions).drop("start")


def repeat_rows(
    table: LabeledTable, rows: MaterializedDataset, classes: Sequence[int]
) -> DataFrame:
    """Repeat each of `rows`, which are of `classes`, `repeat_count` times."""
    return _apply_multiplicities(table, _compute_multiplicities(rows), classes)


def select_rows(
    table: LabeledTable, rows: MaterializedDataset, *, reduced_classes: Sequence[int] | None = None
) -> DataFrame:
    """Return the table without `rows`, or with `reduced_classes` reduced to `rows` if given."""
    is_removal = reduced_classes is None
    if is_removal and not len(rows):
        return table.frame
    multiplicities = _compute_multiplicities(rows)
    if reduced_classes is None:
        retained_rows = table.frame.join(
            _build_multiplicity_dataframe(multiplicities), ROW_HASH_COLUMNS, how="left_anti"
        )
    else:
        fully_selected = multiplicities.filter(
            lambda batch: batch["repeat_count"] == batch["duplicate_count"]
        )
        joined = table.frame.join(
            _build_multiplicity_dataframe(fully_selected), ROW_HASH_COLUMNS, how="left"
        )
        is_reduced = table.build_class_filter_sql(reduced_classes)
        retained_rows = joined.filter(
            f"repeat_count IS NOT NULL OR has_missing OR NOT {is_reduced}"
        )
    # A join cannot distinguish duplicates. If only some are kept, all are removed above, and the
    # kept number is appended here.
    partly_selected = multiplicities.filter(
        lambda batch: batch["repeat_count"] < batch["duplicate_count"]
    )
    if is_removal:
        partly_selected = partly_selected.map(
            lambda batch: batch.with_columns(
                repeat_count=batch["duplicate_count"] - batch["repeat_count"]
            )
        )
    partly_selected = partly_selected.materialize()
    aliases = list(table.columns.column_names)
    if not len(partly_selected):
        return retained_rows
    retained_duplicates = _apply_multiplicities(table, partly_selected, range(len(table.labels)))
    return retained_rows.select(aliases).union(retained_duplicates.select(aliases))


def build_provenance(id_type: T.DataType, **values: Column) -> Column:
    """Return struct<is_new, source_id, neighbor_id, u>; without `values`, for an original row."""
    field_types = {"source_id": id_type, "neighbor_id": id_type, "u": T.DoubleType()}
    fields = [
        values.get(name, F.lit(None).cast(data_type)).alias(name)
        for name, data_type in field_types.items()
    ]
    return F.struct(F.lit(bool(values)).alias("is_new"), *fields)
