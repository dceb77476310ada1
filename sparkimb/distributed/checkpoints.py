"""Copying a DataFrame to storage that the loss of an executor does not destroy."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkimb.distributed.cancellation import run_cancellable
from sparkimb.distributed.cleanup import register_cleanup
from sparkimb.distributed.spark_compat import jvm, rdds
from sparkimb.errors import SparkimbError, warn_user

#: Spark estimates a table from its files, which may be this many times smaller than its rows.
_MAX_COMPRESSION_RATIO = 16
#: A copy up to this size has a replica on the driver's disk, and so outlives every executor.
_MAX_DRIVER_REPLICA_BYTES = 256 << 20


class CachingUnsupportedError(SparkimbError):
    """The session allows no caching or checkpoints, and `scratch` is not set."""


@dataclass(frozen=True)
class Checkpoint:
    df: DataFrame
    #: Frees the copy immediately. Without it, Spark frees it after the last reference to `df`.
    release: Callable[[], object] | None = None


def create_checkpoint(df: DataFrame, *, allow_heap: bool = True) -> Checkpoint:
    """Compute `df` once, into the session's checkpoint directory or else into replicated blocks."""
    try:
        if _has_checkpoint_directory(df):
            return _create_reliable_checkpoint(df)
        return _create_local_checkpoint(df, allow_heap)
    except PySparkException as error:
        # The first is a Spark 3.5 Connect client, the second Databricks.
        if isinstance(error, NotImplementedError) or "NOT_SUPPORTED_WITH_SERVERLESS" in str(error):
            raise CachingUnsupportedError(
                "Intermediate results must be stored, and this Spark session allows no caching "
                "or checkpoints. Set scratch to a path or a schema that you can write to, such "
                "as '/Volumes/main/default/tmp' or 'main.tmp'."
            ) from error
        raise


def is_local_mode(spark: SparkSession) -> bool:
    """Return whether the driver is the only executor, so that no executor can be lost."""
    return _get_setting(spark, "spark.master").partition("[")[0] == "local"


def _get_setting(spark: SparkSession, name: str) -> str:
    try:
        return spark.conf.get(name, None) or ""
    except PySparkException:  # Databricks serverless hides most settings.
        return ""


def _has_checkpoint_directory(df: DataFrame) -> bool:
    spark = df.sparkSession
    if jvm.has_jvm(df):
        return spark.sparkContext.getCheckpointDir() is not None
    # A Connect client cannot delete a checkpoint's files, so the server has to.
    is_cleaned = _get_setting(spark, "spark.cleaner.referenceTracking.cleanCheckpoints")
    return is_cleaned.lower() == "true" and bool(_get_setting(spark, "spark.checkpoint.dir"))


def _create_reliable_checkpoint(df: DataFrame) -> Checkpoint:
    if not jvm.has_jvm(df):
        return Checkpoint(df.checkpoint())
    spark = df.sparkSession
    # A lazy checkpoint has its directory before the write, but an Observation would miss it.
    checkpointed = df.checkpoint(eager=rdds.has_observation(df))
    rdd = rdds.CheckpointRdd(checkpointed)
    rdd.delete_directory_when_unreferenced()
    release = register_cleanup(spark, jvm.make_path_deleter(spark, rdd.get_directory()))
    try:
        run_cancellable(spark, rdd.write_directory)
    except BaseException:
        release()
        raise
    return Checkpoint(checkpointed, release)


def _create_local_checkpoint(df: DataFrame, allow_heap: bool) -> Checkpoint:
    is_local = is_local_mode(df.sparkSession)
    # A heap full of cached rows leaves a task no memory for batches of several megabytes.
    use_heap = allow_heap and jvm.has_jvm(df) and _fits_in_storage_memory(df)
    level = StorageLevel(True, use_heap, False, use_heap, 1 if is_local else 2)
    checkpointed = _checkpoint_at_level(df, level)
    if not jvm.has_jvm(df):
        return Checkpoint(checkpointed)
    rdd = rdds.CheckpointRdd(checkpointed)
    if not is_local:
        _add_driver_replicas(rdd)
    return Checkpoint(checkpointed, rdd.unpersist)


def _fits_in_storage_memory(df: DataFrame) -> bool:
    free_bytes = rdds.get_free_cache_bytes(df.sparkSession)
    return _MAX_COMPRESSION_RATIO * rdds.estimate_bytes(df) <= free_bytes


def _checkpoint_at_level(df: Any, level: StorageLevel) -> DataFrame:
    if "storageLevel" in inspect.signature(df.localCheckpoint).parameters:
        return df.localCheckpoint(storageLevel=level)
    # Spark 3.5 takes a level only on the RDD of a lazy checkpoint, which would make an
    # Observation of the input report no rows.
    is_default_level = level.useMemory and level.replication == 1
    if is_default_level or not jvm.has_jvm(df) or rdds.has_observation(df):
        return df.localCheckpoint()
    checkpointed = df.localCheckpoint(eager=False)
    rdds.CheckpointRdd(checkpointed).set_storage_level(level)
    checkpointed.count()
    return checkpointed


def _add_driver_replicas(rdd: rdds.CheckpointRdd) -> None:
    """Replicate all of a small copy, and those blocks of a large one that have one replica."""
    try:
        blocks = rdd.list_blocks()
        if sum(block.nbytes for block in blocks) > _MAX_DRIVER_REPLICA_BYTES:
            blocks = [block for block in blocks if block.replica_count < 2]
        if 2 * sum(block.nbytes for block in blocks) <= rdd.get_free_driver_disk_bytes():
            for block in blocks:
                rdd.replicate_to_driver(block)
            return
        cause = "its disk has too little space"
    except jvm.JVM_ERRORS as error:  # The copy itself is complete, so the call can continue.
        cause = str(error).partition("\n")[0]
    warn_user(
        f"The driver could not store a replica of a checkpoint ({cause}), so the result may fail "
        "if executors are lost. Set scratch, or a checkpoint directory."
    )
