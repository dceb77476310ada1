"""Score histograms too large to collect: range-partitioned, sorted and linked by prefix sums."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.serialization import TASK_BYTES, deserialize_batches
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.metrics.score_histogram import BIN_BYTES, add_cumulative_counts, make_bins_from_rows
from sparkimb.numerics.column_batch import ColumnBatch

#: For each chunk ID, the positive and negative weight of its first curve in earlier chunks.
PrefixOffsets = dict[tuple[int, ...], tuple[float, float]]


def build_sorted_histogram(
    rows: DataFrame, curve_keys: list[str], row_count: int, storage: IntermediateStorage
) -> BatchDataset:
    """Return a cumulative histogram of about `row_count` rows from `build_curve_rows`."""
    # Merging ties first keeps a frequent score from filling a range or spanning two chunks.
    distinct_scores = rows.groupBy(*curve_keys, "score").agg(
        *(F.sum(name).alias(name) for name in ("positive_weight", "negative_weight"))
    )
    order = [*map(F.col, curve_keys), F.desc("score")]
    ranges = distinct_scores.repartitionByRange(2 + row_count * 32 // TASK_BYTES, *order)
    ranges = ranges.sortWithinPartitions(*order).withColumn("partition_id", F.spark_partition_id())

    def split_into_chunks(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
        for chunk_index, table in enumerate(iter_arrow_tables(records, TASK_BYTES // BIN_BYTES)):
            chunk_id = np.array([table["partition_id"][0].as_py(), chunk_index], np.int32)
            yield ColumnBatch(
                curve_id=np.column_stack([table[name].to_numpy() for name in curve_keys]),
                chunk_id=np.tile(chunk_id, (table.num_rows, 1)),
                **{
                    name: table[name].to_numpy()
                    for name in ("score", "positive_weight", "negative_weight")
                },
            )

    # Spark resamples the range boundaries in every job, so the chunks are persisted.
    payloads = BatchDataset(storage, frame=ranges, read=split_into_chunks).to_payload_dataframe()
    chunks, _ = storage.persist(payloads)
    prefix_offsets = _compute_prefix_offsets(
        BatchDataset(storage, frame=chunks, read=_read_last_bins).collect_batch()
    )

    def read_bins(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
        for chunk in deserialize_batches(records):
            bins = make_bins_from_rows(chunk)
            offsets = prefix_offsets[tuple(chunk["chunk_id"][0])]
            yield add_cumulative_counts(bins.with_columns(curve_id=chunk["curve_id"]), offsets)

    return BatchDataset(storage, frame=chunks, read=read_bins)


def iter_arrow_tables(records: Iterator[pa.RecordBatch], target_rows: int) -> Iterator[pa.Table]:
    """Concatenate `records`, in order, into tables of about `target_rows` rows."""
    buffer: list[pa.RecordBatch] = []
    buffered_rows = 0
    for record in records:
        buffer.append(record)
        buffered_rows += record.num_rows
        if buffered_rows >= target_rows:
            yield pa.Table.from_batches(buffer)
            buffer, buffered_rows = [], 0
    if buffered_rows:
        yield pa.Table.from_batches(buffer)


def _read_last_bins(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
    """Yield the last cumulative bin of each chunk, with the ID of its first curve."""
    for chunk in deserialize_batches(records):
        yield (
            add_cumulative_counts(chunk)
            .take(np.array([-1]))
            .with_columns(first_curve=chunk["curve_id"][:1])
        )


def _compute_prefix_offsets(last_bins: ColumnBatch) -> PrefixOffsets:
    """Return, for each chunk, the weight that its first curve has in earlier chunks."""
    prefix_offsets: PrefixOffsets = {}
    previous_curve, weights = None, (0.0, 0.0)
    for row in np.lexsort(last_bins["chunk_id"].T[::-1]):
        first_curve = last_bins["first_curve"][row].tolist()
        last_curve = last_bins["curve_id"][row].tolist()
        offsets = weights if first_curve == previous_curve else (0.0, 0.0)
        prefix_offsets[tuple(last_bins["chunk_id"][row].tolist())] = offsets
        tp, fp = offsets if first_curve == last_curve else (0.0, 0.0)
        previous_curve = last_curve
        weights = float(last_bins["tp"][row] + tp), float(last_bins["fp"][row] + fp)
    return prefix_offsets
