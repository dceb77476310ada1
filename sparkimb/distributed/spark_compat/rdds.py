"""The RDDs and blocks behind cached and checkpointed DataFrames, in a session with a JVM."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

from sparkimb.distributed.spark_compat import jvm


def get_free_cache_bytes(spark: SparkSession) -> int:
    statuses = jvm.get_context(spark)._jsc.sc().getExecutorMemoryStatus().values()
    return sum(status._2() for status in jvm.from_seq(statuses))


def estimate_bytes(df: Any) -> int:
    return int(str(df._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))


def has_observation(df: Any) -> bool:
    return df._jdf.queryExecution().observedMetrics().nonEmpty()


def _make_unpersister(rdd: Any) -> Callable[[], object]:
    # `rdd.unpersist` would log a warning for each checkpoint.
    return lambda: rdd.context().unpersistRDD(rdd.id(), False)


def persist_rows(
    df: Any, level: StorageLevel, *, truncate_lineage: bool
) -> tuple[DataFrame, Callable[[], object]]:
    """Return `df` over a lazily cached RDD, and the function that frees it."""
    spark = df.sparkSession
    rdd = df._jdf.rdd().persist(spark.sparkContext._getJavaStorageLevel(level))
    if truncate_lineage:
        rdd.localCheckpoint()
    cached = DataFrame(spark._jsparkSession.createDataFrame(rdd, df._jdf.schema()), spark)
    return cached, _make_unpersister(rdd)


def shuffle_pairs(df: Any, partition_count: int) -> Any:
    """Return a pair RDD in which key i is in partition i. Later jobs reuse its shuffle files.

    The one column of `df` alternates between a key, as 8 big-endian bytes, and its binary value.
    PySpark's own `RDD.partitionBy` uses the same classes.
    """
    spark = df.sparkSession
    rdd = getattr(df._jdf, "as")(jvm.get_jvm_class(spark, "spark.sql.Encoders").BINARY()).rdd()
    pairs = jvm.get_jvm_class(spark, "spark.api.python.PairwiseRDD")(rdd).asJavaPairRDD()
    return pairs.partitionBy(jvm.get_jvm_class(spark, "spark.HashPartitioner")(partition_count))


def zip_shuffled_values(spark: Any, first: Any, second: Any = None) -> DataFrame:
    """Return the column `value` of results of `shuffle_pairs`, without another shuffle.

    Partition i has the values of partition i of `first`, followed by those of `second`.
    """
    pairs = first if second is None else first.union(second)
    assert pairs.getNumPartitions() == first.getNumPartitions()
    encoder = jvm.get_jvm_class(spark, "spark.sql.Encoders").BINARY()
    return DataFrame(
        spark._jsparkSession.createDataset(pairs.values().rdd(), encoder).toDF(), spark
    )


@dataclass(frozen=True)
class Block:
    block_id: Any
    nbytes: int
    replica_count: int


class CheckpointRdd:
    """The RDD of a DataFrame that `checkpoint` or `localCheckpoint` returned."""

    def __init__(self, checkpointed: Any) -> None:
        self._spark = checkpointed.sparkSession
        self._rdd = checkpointed._jdf.logicalPlan().rdd()
        self.unpersist = _make_unpersister(self._rdd)

    @cached_property
    def _block_manager(self) -> Any:
        # Py4J cannot list the methods of Spark 4.3's SparkEnv: one needs a class that is absent.
        environment_class = jvm.get_jvm_class(self._spark, "spark.SparkEnv")._java_lang_class
        field = environment_class.getDeclaredField("blockManager")
        field.setAccessible(True)
        return field.get(self._rdd.context().env())

    def set_storage_level(self, level: StorageLevel) -> None:
        self._rdd.persist(self._spark.sparkContext._getJavaStorageLevel(level))

    def get_directory(self) -> str:
        return f"{self._spark.sparkContext.getCheckpointDir()}/rdd-{self._rdd.id()}"

    def write_directory(self) -> None:
        """Compute a lazy reliable checkpoint. An action would compute its rows twice."""
        self._rdd.doCheckpoint()

    def delete_directory_when_unreferenced(self) -> None:
        cleaner = self._rdd.context().cleaner()
        if cleaner.isDefined():
            cleaner.get().registerRDDCheckpointDataForCleanup(self._rdd, self._rdd.id())

    def list_blocks(self) -> list[Block]:
        """Return the blocks that have a replica."""
        block_class = jvm.get_jvm_class(self._spark, "spark.storage.RDDBlockId")
        master, rdd_id, blocks = self._block_manager.master(), self._rdd.id(), []
        for index in range(self._rdd.getNumPartitions()):
            block_id = block_class(rdd_id, index)
            lookup = master.getLocationsAndStatus(block_id, "")
            if lookup.isDefined():
                status, locations = lookup.get().status(), lookup.get().locations()
                nbytes = max(status.diskSize(), status.memSize())
                blocks.append(Block(block_id, nbytes, locations.size()))
        return blocks

    def get_free_driver_disk_bytes(self) -> int:
        directories = self._block_manager.diskBlockManager().localDirs()
        return min(directory.getUsableSpace() for directory in directories)

    def replicate_to_driver(self, block: Block) -> None:
        """Copy `block` to the driver. Executors fetch from it, but never replicate to it."""
        data = self._block_manager.getRemoteBytes(block.block_id)
        if data.isDefined():
            level = self._spark.sparkContext._getJavaStorageLevel(StorageLevel.DISK_ONLY)
            defaults = jvm.list_default_arguments(self._block_manager, "putBytes")
            class_tag = self._rdd.elementClassTag()
            self._block_manager.putBytes(block.block_id, data.get(), level, *defaults, class_tag)
