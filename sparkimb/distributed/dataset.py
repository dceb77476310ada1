"""`BatchDataset`: rows as `ColumnBatch` objects, on the driver or in Spark, with one interface.

A dataset is either local or in Spark:

- Local: `batch` has all rows. Operations run immediately on the driver, without a Spark job.
- In Spark: `read` converts the Arrow record batches of each partition of `frame` to column batches.
  `map` and `filter` only compose `read`, so a chain of them runs in one `mapInArrow`.

The type `BatchDataset` may be lazy: each action may recompute its rows, and it has no size.
`materialize` computes it once and returns a `MaterializedDataset`, which has `len` and `nbytes`.
That is local if it fits in `max_driver_bytes`. Otherwise its `frame` is in `IntermediateStorage`,
with one serialized batch in each row (`serialization.PAYLOAD_SCHEMA`).

`parallelize` moves a local dataset to Spark. `map_to_dataframe` and `to_output_dataframe` convert
any dataset to an ordinary DataFrame.

The same batch functions run in both cases, which is why the driver and Spark give the same rows.
A function must therefore not depend on how the rows are divided into batches.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.distributed.arrow_batches import MAX_BATCH_BYTES, drop_padding_rows, with_padding_rows
from sparkimb.distributed.serialization import (
    PAYLOAD_SCHEMA,
    TASK_BYTES,
    TaggedBatch,
    TaskFunction,
    coalesce_batches,
    deserialize_batches,
    deserialize_payload,
    limit_blas_threads,
    serialize_in_chunks,
    serialize_tagged,
    to_batch_iterable,
)
from sparkimb.distributed.size_estimates import with_size_estimate
from sparkimb.distributed.size_limits import SizeLimits
from sparkimb.distributed.spark_compat.jvm import collect_binary_column
from sparkimb.distributed.storage import IntermediateStorage, StorageHandle
from sparkimb.numerics.column_batch import ColumnBatch

BatchFunction = Callable[[ColumnBatch], ColumnBatch | Iterable[ColumnBatch]]
PartitionReader = Callable[[Iterator[pa.RecordBatch]], Iterator[ColumnBatch]]
BatchWriter = Callable[[ColumnBatch], Iterable[pa.RecordBatch]]

#: The size up to which `collect_if_small` collects a dataset.
_MAX_SMALL_BYTES = 64 << 10
#: The size of one group's partial counts, assuming 64 batches.
_COUNT_BYTES_PER_GROUP = 16 * 64


@dataclass(frozen=True)
class BatchDataset:
    """Either `batch` has the rows, or `read` produces them from the partitions of `frame`."""

    storage: IntermediateStorage
    batch: ColumnBatch | None = None
    frame: DataFrame | None = None
    read: PartitionReader = deserialize_batches
    #: The handles of the stored results that `frame` reads.
    handles: frozenset[StorageHandle] = frozenset()
    #: The mean bytes in a row of `frame`, if it has table rows instead of payloads.
    frame_row_bytes: int = 0

    @staticmethod
    def from_batch(storage: IntermediateStorage, batch: ColumnBatch) -> "MaterializedDataset":
        return MaterializedDataset(storage, batch, row_count=len(batch), nbytes=batch.nbytes)

    def with_size(self, row_count: int, nbytes: int) -> "MaterializedDataset":
        """Declare the size without computing the rows, for a source that is cheap to read again."""
        fields: dict[str, Any] = vars(self) | {"row_count": row_count, "nbytes": nbytes}
        return MaterializedDataset(**fields)

    @property
    def is_known_empty(self) -> bool:
        return isinstance(self, MaterializedDataset) and not self.row_count

    def map(self, function: BatchFunction) -> "BatchDataset":
        """Apply `function` to every nonempty batch. Consecutive calls share one `mapInArrow`."""
        if self.batch is not None:
            results = to_batch_iterable(function(self.batch)) if len(self.batch) else []
            return BatchDataset.from_batch(self.storage, ColumnBatch.concat(results))
        dataset = self._split_closure_if_needed(function)
        read = dataset.read

        def read_and_map(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
            for batch in coalesce_batches(read(records)):
                yield from to_batch_iterable(function(batch))

        return BatchDataset(
            self.storage, None, dataset.frame, read_and_map, self.handles, self.frame_row_bytes
        )

    def _split_closure_if_needed(self, function: object) -> "BatchDataset":
        """Move `read` to its own `mapInArrow` if it does not fit in a closure with `function`."""
        if self.read is deserialize_batches or self.storage.limits.fits_in_closure(
            self.read, function
        ):
            return self
        return replace(self, frame=self.to_payload_dataframe(), read=deserialize_batches)

    def filter(self, predicate: Callable[[ColumnBatch], np.ndarray]) -> "BatchDataset":
        return self.map(lambda batch: batch.filter(predicate(batch)))

    def union(self, *others: "BatchDataset") -> "MaterializedDataset":
        """Return the rows of all datasets, materialized."""
        datasets = [dataset for dataset in (self, *others) if not dataset.is_known_empty]
        if len(datasets) <= 1:
            return (datasets or [self])[0].materialize()
        batches = [dataset.batch for dataset in datasets if dataset.batch is not None]
        is_local = len(batches) == len(datasets)
        if (
            is_local
            and sum(batch.nbytes for batch in batches) <= self.storage.limits.max_driver_bytes
        ):
            return BatchDataset.from_batch(self.storage, ColumnBatch.concat(batches))
        datasets = [dataset.parallelize() for dataset in datasets]
        frames = [dataset.to_payload_dataframe() for dataset in datasets]
        handles = frozenset[StorageHandle]().union(*(dataset.handles for dataset in datasets))
        combined = BatchDataset(self.storage, frame=_union_frames(frames), handles=handles)
        sized = [dataset for dataset in datasets if isinstance(dataset, MaterializedDataset)]
        if len(sized) < len(datasets):
            return combined.materialize()
        return combined.with_size(sum(map(len, sized)), sum(dataset.nbytes for dataset in sized))

    def materialize(self) -> "MaterializedDataset":
        """Compute the rows once and measure them. Collect them if they fit on the driver."""
        if isinstance(self, MaterializedDataset) and self.read is deserialize_batches:
            return self
        frame, handle = self.storage.persist(self.to_payload_dataframe())
        sizes = frame.selectExpr("row_count", "nbytes").collect()
        row_count = sum(size[0] for size in sizes)
        nbytes = sum(size[1] for size in sizes)
        persisted = BatchDataset(self.storage, frame=frame, handles=frozenset([handle]))
        if nbytes > self.storage.limits.max_driver_bytes:
            return persisted.with_size(row_count, nbytes)
        batch = persisted.collect_batch() if row_count else ColumnBatch()
        handle.free()
        return BatchDataset.from_batch(self.storage, batch)

    def collect_batch(self) -> ColumnBatch:
        """Collect all rows as one batch. Use it only on a dataset of bounded size."""
        return ColumnBatch.concat(self.collect())

    def collect(self) -> list[ColumnBatch]:
        if self.batch is not None:
            return [self.batch]
        return [batch for _, batch in collect_tagged(self.to_payload_dataframe())]

    def count_by_group(
        self, get_groups: Callable[[ColumnBatch], np.ndarray], group_count: int
    ) -> np.ndarray:
        """Count the rows in each group. `get_groups` returns indices from 0, or -1 for no group."""

        def count_batch(batch: ColumnBatch) -> ColumnBatch:
            counts = np.bincount(get_groups(batch) + 1, minlength=1)[1:]
            return ColumnBatch(group=np.flatnonzero(counts), row_count=counts[counts > 0])

        partial_counts = self.map(count_batch)
        estimated_bytes = group_count * _COUNT_BYTES_PER_GROUP
        if partial_counts.batch is None and estimated_bytes > self.storage.limits.max_message_bytes:
            partial_counts = partial_counts._sum_counts()
        counts = partial_counts.collect_batch()
        if not len(counts):
            return np.zeros(group_count, np.int64)
        return np.bincount(counts["group"], counts["row_count"], group_count).astype(np.int64)

    def _sum_counts(self) -> "BatchDataset":
        """Sum `row_count` by `group` in Spark, leaving one row for each group."""
        names = ["group", "row_count"]

        def read(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
            for record in records:
                yield ColumnBatch(**{name: record[name].to_numpy() for name in names})

        frame = self.map_to_dataframe(
            lambda batch: [pa.record_batch([batch[name] for name in names], names=names)],
            "`group` long, row_count long",
        )
        sums = frame.groupBy("group").agg(F.sum("row_count").alias("row_count"))
        return BatchDataset(self.storage, frame=sums, read=read)

    def parallelize(self, min_task_count: int = 1) -> Self:
        """Move a local dataset to Spark, in closures within `max_message_bytes`."""
        if self.batch is None:
            return self
        batch, storage = self.batch, self.storage
        if batch.nbytes > storage.limits.max_message_bytes and len(batch) > 1:
            frames, handles = [], []
            for half in batch.split_rows(-(-len(batch) // 2)):
                dataset = BatchDataset.from_batch(storage, half.compact_neighbors())
                payloads = dataset.parallelize(-(-min_task_count // 2)).to_payload_dataframe()
                frame, handle = storage.persist(payloads)
                frames.append(frame)
                handles.append(handle)
            return replace(
                self, batch=None, frame=_union_frames(frames), handles=frozenset(handles)
            )
        task_count = max(min_task_count, -(-batch.nbytes * 8 // TASK_BYTES))
        task_count = max(1, min(len(batch), task_count))

        def read(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
            for record in records:
                for task_index in record.column(0).to_pylist():
                    yield batch.take(np.array_split(np.arange(len(batch)), task_count)[task_index])

        task_indices = storage.spark.range(0, task_count, 1, task_count)
        return replace(self, batch=None, frame=task_indices, read=read)

    def to_payload_dataframe(self) -> DataFrame:
        """Return a DataFrame with one serialized batch in each row."""
        if self.frame is not None and self.read is deserialize_batches:
            return self.frame
        return self.parallelize()._map_in_arrow(serialize_in_chunks, PAYLOAD_SCHEMA)

    def map_to_dataframe(self, write: BatchWriter, schema: Any) -> DataFrame:
        """Return a DataFrame of the record batches that `write` produces from each batch."""
        return self.parallelize()._split_closure_if_needed(write)._map_in_arrow(write, schema)

    def to_tagged_payloads(
        self, read_tagged: Callable[[Iterator[pa.RecordBatch]], Iterator[TaggedBatch]]
    ) -> DataFrame:
        """Return payloads of several types of batch, from `read_tagged` instead of `read`."""
        return self._map_partitions(
            lambda records: serialize_tagged(item for item in read_tagged(records) if len(item[1])),
            PAYLOAD_SCHEMA,
        )

    def _map_in_arrow(self, write: BatchWriter, schema: Any) -> DataFrame:
        read = self.read

        def write_partition(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in filter(len, read(records)):
                yield from write(batch)

        return self._map_partitions(write_partition, schema)

    def _map_partitions(self, task: TaskFunction, schema: Any) -> DataFrame:
        assert self.frame is not None
        frame = self.frame
        row_bytes_sql = None
        if row_limit := self.storage.batch_row_limit:
            if {"payload", "nbytes"} <= set(frame.columns):
                row_bytes_sql = "nbytes"
            elif self.frame_row_bytes * row_limit > MAX_BATCH_BYTES:
                row_bytes_sql = str(self.frame_row_bytes)
            if row_bytes_sql:
                frame = with_padding_rows(frame, row_bytes_sql, row_limit)

        def map_partition(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return task(drop_padding_rows(records) if row_bytes_sql else records)

        return frame.mapInArrow(limit_blas_threads(map_partition), schema)

    def to_output_dataframe(
        self, write: BatchWriter, schema: T.StructType, nbytes: int
    ) -> DataFrame:
        """Like `map_to_dataframe`, for an output of about `nbytes` that outlives the call."""
        dataset = self.parallelize()
        assert dataset.frame is not None
        for handle in dataset.handles:
            handle.detach()
        frame = with_size_estimate(dataset.frame, nbytes)
        return replace(dataset, frame=frame).map_to_dataframe(write, schema)


@dataclass(frozen=True, kw_only=True)
class MaterializedDataset(BatchDataset):
    """A dataset of known size, which can be read repeatedly at little cost."""

    row_count: int
    nbytes: int

    def __len__(self) -> int:
        return self.row_count

    def collect_if_small(self) -> "MaterializedDataset":
        """Make a dataset of a few kilobytes local, whatever `max_driver_bytes` is."""
        if self.batch is not None or self.nbytes > _MAX_SMALL_BYTES:
            return self
        storage = copy(self.storage)
        storage.limits = SizeLimits(max(storage.limits.max_broadcast_bytes, 8 * _MAX_SMALL_BYTES))
        return BatchDataset.from_batch(storage, self.collect_batch())


def collect_tagged(payloads: DataFrame) -> list[TaggedBatch]:
    return list(map(deserialize_payload, collect_binary_column(payloads.select("payload"))))


def _union_frames(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.union(right), frames)
