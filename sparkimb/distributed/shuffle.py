"""Shuffles of a `BatchDataset`: sharding, cogroup, group-by and hash join.

A shard is a numbered set of rows that fits in the memory of one task. A `Partitioner` assigns each
row of a batch to any number of shards. The rows for one shard are serialized as one payload, so
Spark shuffles a few binary values instead of single rows (`exchange.py`).

`ShardedDataset.cogroup` has the two sides of a hash join. The shard is the build side, and its task
loads all of it. The probe side follows it and is streamed in batches, so its size is unlimited. A
probe side that fits in a closure is sent to every task instead of being shuffled.

`map_groups`, `hash_join` and `collect_chunked` shard by the hash of a column. They skip the shuffle
for a local dataset that is small enough.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from sparkimb.distributed.dataset import BatchDataset, BatchFunction, MaterializedDataset
from sparkimb.distributed.exchange import create_exchange
from sparkimb.distributed.parallelism import get_task_count
from sparkimb.distributed.serialization import (
    PAYLOAD_SCHEMA,
    TASK_BYTES,
    TaggedBatch,
    coalesce_batches,
    deserialize_tagged,
    serialize_tagged,
    to_batch_iterable,
)
from sparkimb.distributed.size_limits import MIN_MESSAGE_BYTES
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import RandomStream, splitmix64
from sparkimb.numerics.runs import group_indices

#: A batch, possibly with more columns, and parallel arrays of row indices and shard ids.
Routing = tuple[ColumnBatch, np.ndarray, np.ndarray]
Partitioner = Callable[[ColumnBatch], Routing]
#: Receives a shard id, all rows of that shard, and its nonempty probe batches.
ShardFunction = Callable[[int, ColumnBatch, Iterator[ColumnBatch]], Iterable[ColumnBatch]]


def get_shard_count(nbytes: int, storage: IntermediateStorage, core_seconds: float = 0) -> int:
    """Return enough shards for the size limit and, given the estimated work, for the cluster."""
    shard_bytes = max(min(storage.limits.max_broadcast_bytes, TASK_BYTES), MIN_MESSAGE_BYTES)
    return get_task_count(storage.spark, nbytes, shard_bytes, core_seconds)


def _serialize_by_shard(
    dataset: BatchDataset, shard_count: int, partitioner: Partitioner, is_probe_side: bool
) -> DataFrame:
    def write(input_batch: ColumnBatch) -> Iterator[pa.RecordBatch]:
        batch, row_indices, shard_ids = partitioner(input_batch)
        # Empty build-side payloads make every shard exist, so that each handles its probe rows.
        return serialize_tagged(
            (2 * shard_id + is_probe_side, batch.take(row_indices[positions]))
            for shard_id, positions in enumerate(group_indices(shard_ids, shard_count))
            if len(positions) or not is_probe_side
        )

    # The identity `map` coalesces small batches, which gives fewer and larger payloads.
    return dataset.parallelize().map(lambda batch: batch).map_to_dataframe(write, PAYLOAD_SCHEMA)


class ShardedDataset:
    """Rows in numbered shards. With `is_reused`, several operations compute them only once."""

    def __init__(
        self,
        dataset: BatchDataset,
        shard_count: int,
        partitioner: Partitioner,
        *,
        is_reused: bool = False,
    ) -> None:
        self._storage, self._shard_count = dataset.storage, shard_count
        payloads = _serialize_by_shard(dataset, shard_count, partitioner, is_probe_side=False)
        self._exchange = create_exchange(self._storage, payloads, shard_count, is_reused=is_reused)

    def cogroup(
        self, probe_rows: BatchDataset, partitioner: Partitioner, function: ShardFunction
    ) -> BatchDataset:
        """Send `probe_rows` to their shards, and return the output of `function` for each shard.

        A small local `probe_rows` goes to every shard in the closure, which saves a shuffle.
        `function` must therefore ignore the rows that `partitioner` does not assign to its shard.
        """
        local_batch, limits = probe_rows.batch, self._storage.limits
        if (
            local_batch is not None
            and local_batch.nbytes <= limits.max_driver_bytes
            and limits.fits_in_closure(local_batch, function)
        ):
            return self.map_shards(
                lambda shard_id, rows, _: function(shard_id, rows, filter(len, [local_batch]))
            )
        probes = _serialize_by_shard(probe_rows, self._shard_count, partitioner, is_probe_side=True)
        return self.map_shards(function, probes)

    def map_shards(self, function: ShardFunction, probes: DataFrame | None = None) -> BatchDataset:
        def read(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
            for shard_id, items in groupby(deserialize_tagged(records), lambda item: item[0] // 2):
                yield from function(shard_id, *_split_sides(items))

        return BatchDataset(self._storage, frame=self._exchange.read(probes), read=read)


def _split_sides(
    items: Iterator[TaggedBatch],
) -> tuple[ColumnBatch, Iterator[ColumnBatch]]:
    """Load the build side of one shard's tagged batches, and stream the probe side."""
    build_batches, probe_batches = [], []
    for tag, batch in items:
        if tag % 2:
            probe_batches.append(batch)
            break
        build_batches.append(batch)
    probes = chain(probe_batches, (batch for _, batch in items))
    return ColumnBatch.concat(build_batches), coalesce_batches(probes)


def _make_hash_partitioner(column: str, shard_count: int) -> Partitioner:
    def partition_by_hash(batch: ColumnBatch) -> Routing:
        hashes = batch[column].reshape(len(batch), -1)[:, 0].astype(np.uint64)
        shard_ids = splitmix64(hashes, RandomStream.HASH) % np.uint64(shard_count)
        return batch, np.arange(len(batch)), shard_ids.astype(np.int64)

    return partition_by_hash


def map_groups(
    dataset: BatchDataset,
    column: str,
    nbytes: int,
    function: BatchFunction,
    core_seconds: float = 0,
) -> BatchDataset:
    """Apply `function` to batches such that all rows with equal `column` are in the same one."""
    if dataset.batch is not None:
        return dataset.map(function)
    shard_count = get_shard_count(nbytes, dataset.storage, core_seconds)
    shards = ShardedDataset(dataset, shard_count, _make_hash_partitioner(column, shard_count))
    return shards.map_shards(
        lambda _, rows, __: to_batch_iterable(function(rows)) if len(rows) else []
    )


def collect_chunked(dataset: BatchDataset, column: str, nbytes: int) -> ColumnBatch:
    """Collect about `nbytes` of rows, in any order, in chunks within `max_message_bytes`."""
    storage = dataset.storage
    if dataset.batch is not None or nbytes <= storage.limits.max_message_bytes:
        return dataset.collect_batch()
    shard_count = 1 + 5 * nbytes // (4 * storage.limits.max_message_bytes)
    partitioner = _make_hash_partitioner(column, shard_count)
    payloads, handle = storage.persist(
        _serialize_by_shard(dataset, shard_count, partitioner, is_probe_side=False)
    )
    chunks = [
        BatchDataset(storage, frame=payloads.filter(f"tag = {2 * shard_id}")).collect_batch()
        for shard_id in range(shard_count)
    ]
    handle.free()
    return ColumnBatch.concat(chunks)


def hash_join(
    left: BatchDataset,
    right: MaterializedDataset,
    column: str,
    combine: Callable[[ColumnBatch, ColumnBatch], ColumnBatch | Iterable[ColumnBatch]],
) -> BatchDataset:
    """Apply `combine` to each batch of `left` and a batch with all of its matches in `right`."""
    right_batch = right.batch
    if right_batch is not None and (
        left.batch is not None or left.storage.limits.fits_in_closure(right_batch, combine)
    ):
        return left.map(lambda batch: combine(batch, right_batch))
    shard_count = get_shard_count(right.nbytes, right.storage)
    partitioner = _make_hash_partitioner(column, shard_count)

    def join_shard(
        shard_id: int, build_rows: ColumnBatch, probe_batches: Iterator[ColumnBatch]
    ) -> Iterator[ColumnBatch]:
        for batch in probe_batches:
            if len(probe_rows := batch.filter(partitioner(batch)[2] == shard_id)):
                yield from to_batch_iterable(combine(probe_rows, build_rows))

    return ShardedDataset(right, shard_count, partitioner).cogroup(left, partitioner, join_shard)
