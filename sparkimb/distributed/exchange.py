"""The transport of a shuffle: it moves each tagged payload to the task of its shard.

A payload's tag is twice its shard id, plus 1 on the probe side of a cogroup. A task receives the
payloads of a shard consecutively, build side first.

With a JVM, the payloads go through an RDD shuffle. Its files are written once, and every later
cogroup reads them in place. Spark Connect has only DataFrames, which cannot be zipped, so there a
cogroup shuffles the build side again.
"""

from typing import Any, Protocol

import numpy as np
from pyspark.sql import DataFrame

from sparkimb.distributed.spark_compat import jvm, rdds
from sparkimb.distributed.storage import IntermediateStorage


class Exchange(Protocol):
    def read(self, probe_payloads: DataFrame | None = None) -> DataFrame:
        """Return the build side's payloads, and those of `probe_payloads`, arranged by shard."""


def create_exchange(
    storage: IntermediateStorage, payloads: DataFrame, shard_count: int, *, is_reused: bool
) -> Exchange:
    if jvm.has_jvm(payloads):
        return RddExchange(payloads, shard_count)
    if is_reused:
        payloads = storage.persist(payloads)[0]
    return DataFrameExchange(payloads, shard_count)


class RddExchange:
    def __init__(self, payloads: DataFrame, shard_count: int) -> None:
        self._spark, self._shard_count = payloads.sparkSession, shard_count
        self._build_side = self._shuffle(payloads)

    def _shuffle(self, payloads: DataFrame) -> Any:
        key_sql = "unhex(lpad(hex(tag div 2), 16, '0'))"
        pairs = payloads.selectExpr(f"stack(2, {key_sql}, payload)")
        return rdds.shuffle_pairs(pairs, self._shard_count)

    def read(self, probe_payloads: DataFrame | None = None) -> DataFrame:
        probe_side = None if probe_payloads is None else self._shuffle(probe_payloads)
        values = rdds.zip_shuffled_values(self._spark, self._build_side, probe_side)
        return values.selectExpr("bigint(octet_length(value)) AS nbytes", "value AS payload")


class DataFrameExchange:
    def __init__(self, payloads: DataFrame, shard_count: int) -> None:
        self._payloads, self._shard_count = payloads, shard_count

    def read(self, probe_payloads: DataFrame | None = None) -> DataFrame:
        """Sort by content too: Spark fails a job if a task that is rerun produces other bytes."""
        payloads = self._payloads
        if probe_payloads is not None:
            payloads = payloads.union(probe_payloads)
        keys = ", ".join(map(str, _find_partition_keys(self._shard_count)))
        keyed = payloads.selectExpr("*", f"array({keys})[int(tag div 2)] AS partition_key")
        repartitioned = keyed.repartition(self._shard_count, "partition_key")
        return repartitioned.sortWithinPartitions("tag", "nbytes", "payload")


def _find_partition_keys(shard_count: int) -> list[int]:
    """Return, for each shard id, an integer that Spark's Murmur3 hash maps to that partition.

    Hashing the shard ids themselves would give some tasks three shards and others none.
    Only load balance depends on this.
    """

    def rotate_left(bits: np.ndarray, shift: int) -> np.ndarray:
        return (bits << np.uint32(shift)) | (bits >> np.uint32(32 - shift))

    uint32 = np.uint32
    candidates = np.arange(40 * shard_count, dtype=uint32)
    bits = rotate_left(candidates * uint32(0xCC9E2D51), 15) * uint32(0x1B873593)
    bits = (rotate_left(bits ^ uint32(42), 13) * uint32(5) + uint32(0xE6546B64)) ^ uint32(4)
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ (bits >> uint32(shift))) * uint32(multiplier)
    keys = np.unique(bits.view(np.int32) % shard_count, return_index=True)[1]
    return np.resize(keys, shard_count).tolist()
