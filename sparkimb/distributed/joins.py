"""Join strategies that depend on known sizes, not on Spark's estimates.

Spark estimates a `mapInArrow` result from its input and a stored table from its compressed files,
and broadcasts based on that. A hint overrides both the estimates and adaptive execution.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.distributed.spark_compat.jvm import count_in_plan
from sparkimb.distributed.storage import IntermediateStorage

#: The JVM bytes of one row of a broadcast hash table, with a 128-bit key and one 8-byte value.
_BROADCAST_ROW_BYTES = 128
#: Marks each join in a plan, so that a later call can count them.
_JOIN_ALIAS = "sparkimb_join_side"
#: An input with more joins of earlier calls than this is stored before it is read.
_MAX_INHERITED_JOINS = 1


def fits_broadcast(
    storage: IntermediateStorage, row_count: int | None, payload_bytes: float = 0
) -> bool:
    """Return whether `row_count` rows plus `payload_bytes` fit in `max_broadcast_bytes`."""
    return (
        row_count is not None
        and row_count * _BROADCAST_ROW_BYTES + payload_bytes <= storage.limits.max_broadcast_bytes
    )


def with_join_strategy(
    frame: DataFrame, storage: IntermediateStorage, row_count: int | None, payload_bytes: float = 0
) -> DataFrame:
    """Hint `frame` as the right side of a join: broadcast if known to fit, else sort-merge.

    `row_count` is an upper bound, or None if there is none.
    """
    frame = frame.alias(_JOIN_ALIAS)
    if fits_broadcast(storage, row_count, payload_bytes):
        return F.broadcast(frame)
    return frame.hint("merge")  # Unlike a shuffled hash join, it spills to disk.


def truncate_join_lineage(frame: DataFrame, storage: IntermediateStorage) -> DataFrame:
    """Store a deterministic `frame` if its plan has accumulated the joins of earlier calls.

    A result may read its input on both sides of a join, so the plan of a chain of calls would
    double with each one.
    """
    if count_in_plan(frame, _JOIN_ALIAS) <= _MAX_INHERITED_JOINS:
        return frame
    if storage.scratch:
        return storage.copy(frame)
    return storage.try_persist_detached(frame)
