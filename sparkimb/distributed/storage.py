"""Storage for the input and intermediate results of one call.

`IntermediateStorage` stores a DataFrame in one of three ways:

- `persist` is for a deterministic result that is read more than once. It uses the executors' disks,
  and Spark may recompute it after the loss of an executor.
- `copy` is for a DataFrame that may be nondeterministic. It is computed exactly once, into a
  checkpoint that survives the loss of an executor (`checkpoints.py`).
- `checkpoint_input` is for the user's input. It reads a fixed list of files or a fixed table
  version in place if it can (`snapshots.py`), and otherwise calls `copy`.

If `scratch` is set, all three write to that path or schema instead (`scratch.py`). A session that
allows no caching or checkpoints, such as Databricks serverless, requires it.

Each stored DataFrame has a `StorageHandle`. Leaving a `with` block frees the handles that were not
detached, or every handle after an exception. A handle is detached if the DataFrame returned to the
user still reads it; every copy is. `release` frees every handle. The block also displays
the progress of the call (`job_progress.py`).
"""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

from sparkimb.distributed.arrow_batches import get_batch_row_limit, prefer_small_batches
from sparkimb.distributed.checkpoints import (
    CachingUnsupportedError,
    create_checkpoint,
    is_local_mode,
)
from sparkimb.distributed.cleanup import register_cleanup
from sparkimb.distributed.job_progress import track_call
from sparkimb.distributed.nullability import with_nullability
from sparkimb.distributed.overwrite_guard import guard_input_files
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.scratch import open_scratch
from sparkimb.distributed.size_limits import SizeLimits
from sparkimb.distributed.snapshots import take_snapshot
from sparkimb.distributed.spark_compat import jvm, plans, rdds

#: A deeper lineage overflows the JVM stack, so later results are checkpointed. Each stored result
#: adds at most one level, so the number of handles bounds the depth.
_MAX_LINEAGE_DEPTH = 30

#: Instances with data in `scratch`. Spark does not report when no DataFrame reads that data.
_SCRATCH_USERS: set["IntermediateStorage"] = set()


def release_scratch() -> None:
    """Delete all temporary data that this process has written to `scratch`.

    Results that read this data become unreadable. Use it after `transform`, whose DataFrame has no
    `release` method. Otherwise the data is deleted when the session stops or Python exits.

    Examples
    --------
    >>> import os, tempfile
    >>> directory = tempfile.mkdtemp()
    >>> df = spark.createDataFrame([(i, int(i < 3)) for i in range(10)], "id int, label int")
    >>> RandomUnderSampler(scratch=directory).transform(df).count()
    6
    >>> release_scratch()
    >>> os.listdir(directory)
    []
    >>> os.rmdir(directory)
    """
    for storage in list(_SCRATCH_USERS):
        storage.release()


@dataclass(eq=False)
class StorageHandle:
    """Ownership of one stored DataFrame."""

    #: None if the data is freed, or if Spark frees it with the last DataFrame that reads it.
    delete: Callable[[], object] | None
    is_detached: bool = False

    def detach(self) -> None:
        """Keep the data after the storage's `with` block, because the output reads it."""
        self.is_detached = True

    def free(self) -> None:
        delete, self.delete = self.delete, None
        if delete:
            delete()


class IntermediateStorage:
    """Stores DataFrames in `scratch` if it is set, and otherwise on the executors."""

    def __init__(self, spark: SparkSession, scratch: str | None, max_broadcast_bytes: int) -> None:
        self.spark = spark
        self.scratch = scratch
        self.limits = SizeLimits(max_broadcast_bytes)
        #: Whether `checkpoint_input` may read files in place, other than a versioned table's.
        self.allows_file_snapshots = True
        self._name_prefix = f"sparkimb_{uuid.uuid4().hex}"
        self._scratch_space = open_scratch(spark, scratch) if scratch else None
        self._handles: list[StorageHandle] = []
        self._contexts = ExitStack()

    @cached_property
    def batch_row_limit(self) -> int | None:
        """The maximum rows in an Arrow batch, or None if Spark limits its bytes instead."""
        return get_batch_row_limit(self.spark)

    def checkpoint_input(self, df: DataFrame) -> DataFrame:
        """Return a DataFrame whose every read gives the current rows of `df` or fails."""
        snapshot = self._take_snapshot(df)
        return self.copy(df) if snapshot is None else snapshot

    def snapshot_bare_scan(self, df: DataFrame) -> DataFrame | None:
        """Return a snapshot of `df` if it only reads a table, and so has no constraints."""
        scan = plans.copy_bare_scan(df) if jvm.has_jvm(df) else None
        return None if scan is None else self._take_snapshot(scan)

    def checkpoint_with_aliases(self, df: DataFrame) -> DataFrame:
        """Like `checkpoint_input`, for a DataFrame with arbitrary column names."""
        snapshot = self._take_snapshot(df)
        return self.copy_with_aliases(df) if snapshot is None else snapshot

    def copy(self, df: DataFrame) -> DataFrame:
        """Compute `df` exactly once, into storage that survives the loss of an executor."""
        if self.scratch:
            stored, handle = self._write_to_scratch(df)
            handle.detach()
            return with_nullability(stored, df.schema)
        checkpoint = create_checkpoint(df)
        self._register(checkpoint.release).detach()
        return checkpoint.df

    def copy_with_aliases(self, df: DataFrame) -> DataFrame:
        """Like `copy`, for a DataFrame with arbitrary column names."""
        # Spark logs a warning for a checkpoint that renames a column to its old name.
        aliases = [f"checkpointed_{index}" for index in range(len(df.columns))]
        aliased = rename_columns(df, *aliases)
        return rename_columns(self.copy(aliased), *df.columns)

    def persist(self, df: DataFrame) -> tuple[DataFrame, StorageHandle]:
        """Store a deterministic `df`. Return it with a truncated plan, and its handle.

        It may be recomputed after an executor is lost, so its input must not be released.
        """
        if self.scratch:
            return self._write_to_scratch(df)
        is_deep = len(self._handles) >= _MAX_LINEAGE_DEPTH
        if not jvm.has_jvm(df) or (is_deep and not is_local_mode(self.spark)):
            checkpoint = create_checkpoint(df, allow_heap=False)
            return checkpoint.df, self._register(checkpoint.release)
        # Unlike a checkpoint, a cached RDD is rebuilt when an executor is lost. Unlike a cached
        # DataFrame, it truncates the plan, and is freed with the last DataFrame that reads it.
        persisted, release = rdds.persist_rows(df, StorageLevel.DISK_ONLY, truncate_lineage=is_deep)
        return persisted, self._register(release)

    def try_persist(self, df: DataFrame) -> tuple[DataFrame, StorageHandle]:
        """Like `persist`, but return `df` itself, to be recomputed, if caching is unsupported."""
        try:
            return self.persist(df)
        except CachingUnsupportedError:
            return df, self._register(None)

    def try_persist_detached(self, df: DataFrame) -> DataFrame:
        """Like `try_persist`, for a result that the output reads."""
        persisted, handle = self.try_persist(df)
        handle.detach()
        return persisted

    def release(self, *, keep_detached: bool = False) -> None:
        """Free every handle. Without `keep_detached`, the output may become unreadable."""
        for handle in self._handles:
            if not (keep_detached and handle.is_detached):
                handle.free()
        if not any(handle.delete for handle in self._handles):
            _SCRATCH_USERS.discard(self)

    def __enter__(self) -> "IntermediateStorage":
        self._contexts.enter_context(track_call(self.spark))
        self._contexts.enter_context(prefer_small_batches(self.spark))
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        with self._contexts:
            self.release(keep_detached=error_type is None)

    def _register(self, delete: Callable[[], object] | None) -> StorageHandle:
        self._handles.append(StorageHandle(delete))
        return self._handles[-1]

    def _take_snapshot(self, df: DataFrame) -> DataFrame | None:
        snapshot = None if self.scratch else take_snapshot(df, self.allows_file_snapshots)
        if snapshot is not None:
            # The output reads the input's files, so it is copied before it may overwrite them.
            guard_input_files(snapshot)
        return snapshot

    def _write_to_scratch(self, df: DataFrame) -> tuple[DataFrame, StorageHandle]:
        assert self._scratch_space is not None
        _SCRATCH_USERS.add(self)
        name = f"{self._name_prefix}_{len(self._handles)}"
        # Registered first, so that a partial write is deleted too.
        delete = self._scratch_space.make_deleter(name)
        handle = self._register(register_cleanup(self.spark, delete))
        return self._scratch_space.write(df, name), handle
