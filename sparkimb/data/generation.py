"""Distributed generation of synthetic rows, and their join to the columns of the base samples."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkimb.data.table import ROW_HASH_COLUMNS, LabeledTable
from sparkimb.data.write_back import drop_duplicate_rows
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.joins import with_join_strategy
from sparkimb.distributed.parallelism import get_scan_task_count, get_task_count
from sparkimb.distributed.serialization import MAX_TASKS, TASK_BYTES
from sparkimb.numerics.column_batch import ColumnBatch


def estimate_row_bytes(table: LabeledTable, classes: Sequence[int]) -> int:
    """Return the mean size of a synthetic row of `classes`, including its copied columns."""
    class_indices = list(classes)
    copied_bytes = table.measured_bytes[class_indices].sum() / table.counts[class_indices].sum()
    return table.row_bytes + (int(copied_bytes) if np.isfinite(copied_bytes) else 0)


def generate_rows(
    base_samples: BatchDataset,
    generate: Callable[[ColumnBatch], Iterable[pa.RecordBatch]],
    schema: T.StructType,
    nbytes: int,
) -> DataFrame:
    """Apply `generate` to `base_samples`. `nbytes` is the estimated size of the result.

    A base sample has `repeat_count` draws, which `generate` may receive in several ranges.
    `repeat_count` is then the length of a range, and `draw_offset` is its start.
    """
    task_count = get_task_count(base_samples.storage.spark, nbytes, 2 * TASK_BYTES)
    draws = _partition_draws(base_samples, min(task_count, MAX_TASKS))
    return draws.to_output_dataframe(generate, schema, nbytes)


def _partition_draws(base_samples: BatchDataset, task_count: int) -> BatchDataset:
    """Add `draw_offset`. Draws on the driver are divided evenly among `task_count` tasks."""
    batch = base_samples.batch
    storage = base_samples.storage
    if batch is None or batch.nbytes > storage.limits.max_message_bytes:
        return base_samples.parallelize().map(
            lambda rows: rows.with_columns(draw_offset=np.zeros(len(rows), np.int64))
        )

    def select_draws(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
        ends = np.cumsum(batch["repeat_count"])
        starts = ends - batch["repeat_count"]
        draw_count = int(ends[-1])
        for task_index in (
            task_index for record in records for task_index in record["id"].to_pylist()
        ):
            first_draws = np.maximum(starts, task_index * draw_count // task_count)
            repeat_counts = (
                np.minimum(ends, (task_index + 1) * draw_count // task_count) - first_draws
            )
            draws = batch.with_columns(repeat_count=repeat_counts, draw_offset=first_draws - starts)
            yield draws.filter(repeat_counts > 0)

    task_indices = storage.spark.range(0, task_count, 1, task_count)
    return BatchDataset(storage, frame=task_indices, read=select_draws)


def join_base_columns(
    synthetic_rows: DataFrame,
    table: LabeledTable,
    base_samples: BatchDataset,
    classes: Sequence[int],
    aliases: Sequence[str],
) -> DataFrame:
    """Add to `synthetic_rows` the columns `aliases` of the row of `classes` with the same row hash.

    The base rows are the side that may be broadcast: the synthetic rows usually far outnumber them,
    and then stay in the task that generated them.
    """
    base_rows = table.frame.filter(table.build_class_filter_sql(classes)).select(
        *ROW_HASH_COLUMNS, *aliases
    )
    if table.bare_scan is not None:
        base_rows = base_rows.coalesce(get_scan_task_count(table.bare_scan))
    if base_samples.batch is None or (base_samples.batch["duplicate_count"] > 1).any():
        base_rows = drop_duplicate_rows(base_rows)
    row_count = int(table.counts[list(classes)].sum())
    payload_bytes = float(table.measured_bytes[list(classes)].sum())
    if any(feature.name in aliases for feature in table.feature_layout.features):
        payload_bytes += row_count * table.feature_layout.row_bytes
    base_rows = with_join_strategy(base_rows, table.storage, row_count, payload_bytes)
    return synthetic_rows.join(base_rows, ROW_HASH_COLUMNS, how="inner")
