"""Batches in Spark: each is one row with a binary payload, which the JVM does not parse."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.pandas.types import from_arrow_schema

from sparkimb.distributed.worker_setup import freeze_imports
from sparkimb.numerics.batch_encoding import decode_batch, encode_batch
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.thread_limits import limit_threads

#: The approximate size of the batches that a task processes.
TASK_BYTES = 32 << 20
#: The maximum number of tasks that generate rows. Each streams its output, so it has no row limit.
MAX_TASKS = 10_000
#: Each operator of a JVM task copies a payload into a buffer of up to twice its size.
_MAX_PAYLOAD_BYTES = 8 << 20

#: One row for each batch. `tag` is a small integer that tells the reader what the batch is.
_ARROW_SCHEMA = pa.schema(
    {"tag": pa.int64(), "row_count": pa.int64(), "nbytes": pa.int64(), "payload": pa.binary()}
)
PAYLOAD_SCHEMA = from_arrow_schema(_ARROW_SCHEMA)
#: A payload starts with its tag, big-endian, so that it can be shuffled without other columns.
_TAG_BYTES = 8

TaggedBatch = tuple[int, ColumnBatch]
TaskFunction = Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]


def serialize_tagged(batches: Iterable[TaggedBatch]) -> Iterator[pa.RecordBatch]:
    """Serialize each `(tag, batch)` into payloads of at most about `_MAX_PAYLOAD_BYTES` each."""
    metadata: list[tuple[int, int, int]] = []
    buffers: list[Any] = []
    pending_bytes = 0
    for tag, batch in batches:
        for chunk in _split_payload_chunks(batch):
            chunk_buffers = [int(tag).to_bytes(_TAG_BYTES), *encode_batch(chunk)]
            nbytes = sum(map(len, chunk_buffers))
            if metadata and pending_bytes + nbytes > _MAX_PAYLOAD_BYTES:
                yield _build_record(metadata, buffers)
                metadata, buffers, pending_bytes = [], [], 0
            metadata.append((tag, len(chunk), nbytes))
            buffers += chunk_buffers
            pending_bytes += nbytes
    if metadata:
        yield _build_record(metadata, buffers)


def _split_payload_chunks(batch: ColumnBatch) -> Iterator[ColumnBatch]:
    batch = batch.compact_neighbors()
    return batch.split_rows(max(1, len(batch) * _MAX_PAYLOAD_BYTES // max(1, batch.nbytes)))


def _build_record(metadata: list[tuple[int, int, int]], buffers: list[Any]) -> pa.RecordBatch:
    """Copy `buffers` once, into the payloads whose tags, rows and bytes are in `metadata`."""
    tags, row_counts, sizes = np.array(metadata, np.int64).T.copy()
    offsets = pa.array([0, *sizes.cumsum().tolist()], pa.int32()).buffers()[1]
    payloads = pa.Array.from_buffers(
        pa.binary(), len(tags), [None, offsets, pa.py_buffer(b"".join(buffers))]
    )
    return pa.record_batch([tags, row_counts, sizes, payloads], schema=_ARROW_SCHEMA)


def serialize_in_chunks(batch: ColumnBatch) -> Iterator[pa.RecordBatch]:
    return serialize_tagged([(0, batch)])


def deserialize_payload(payload: Any) -> TaggedBatch:
    """Return the tag and the batch of one payload."""
    view = memoryview(payload)
    return int.from_bytes(view[:_TAG_BYTES]), decode_batch(view[_TAG_BYTES:])


def deserialize_tagged(records: Iterable[pa.RecordBatch]) -> Iterator[TaggedBatch]:
    for record in records:
        for payload in record["payload"]:
            yield deserialize_payload(payload.as_buffer())


def deserialize_batches(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
    return (batch for _, batch in deserialize_tagged(records))


def to_batch_iterable(result: ColumnBatch | Iterable[ColumnBatch]) -> Iterable[ColumnBatch]:
    return [result] if isinstance(result, ColumnBatch) else result


def coalesce_batches(batches: Iterable[ColumnBatch]) -> Iterator[ColumnBatch]:
    """Concatenate small batches up to `TASK_BYTES`. The kernels are fast only on large ones."""
    pending: list[ColumnBatch] = []
    nbytes = 0
    for batch in filter(len, batches):
        pending.append(batch)
        nbytes += batch.nbytes
        if nbytes >= TASK_BYTES:
            coalesced = ColumnBatch.concat(pending)
            pending, nbytes = [], 0
            yield coalesced
    if pending:
        yield ColumnBatch.concat(pending)


def limit_blas_threads(task: TaskFunction) -> TaskFunction:
    """Wrap `task` so that BLAS uses only the cores that Spark allocated to it."""

    def run_limited(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if context := TaskContext.get():
            freeze_imports()
        with limit_threads(context.cpus() if context else 1):
            yield from task(records)

    return run_limited
