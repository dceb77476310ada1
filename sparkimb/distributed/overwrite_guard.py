"""Protection for a result that reads files in place and is then written over those files.

Spark deletes the destination of an overwrite before it reads the source, and does not check that
they differ. Such a result is therefore copied just before the write.
"""

from collections.abc import Iterable
from threading import Lock

from pyspark.sql import DataFrame

from sparkimb.distributed.checkpoints import create_checkpoint
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.spark_compat import jvm, plans, sources
from sparkimb.distributed.spark_compat.writers import install_overwrite_hook

#: Leaves that do not show which files they read. Cached intermediate results are among them.
_OPAQUE_LEAVES = ("LogicalRDD", "ExternalRDD")

_guarded_paths: set[str] = set()
_lock = Lock()


def guard_input_files(df: DataFrame) -> None:
    """Copy any DataFrame that is derived from the files of `df` before it overwrites them."""
    if not jvm.has_jvm(df):
        return
    paths = [path for leaf in plans.list_leaves(df) for path in sources.list_root_paths(leaf)]
    with _lock:
        if paths and not _guarded_paths:
            install_overwrite_hook(type(df), _copy_if_overwriting_input)
        _guarded_paths.update(paths)


def _has_overlap(paths: Iterable[str], other_paths: list[str]) -> bool:
    """Return whether a URI in `paths` equals, contains or is within one in `other_paths`."""
    other_prefixes = [f"{other.rstrip('/')}/" for other in other_paths]
    return any(
        other_prefix.startswith(prefix) or prefix.startswith(other_prefix)
        for prefix in (f"{path.rstrip('/')}/" for path in paths)
        for other_prefix in other_prefixes
    )


def _copy_if_overwriting_input(df: DataFrame, destinations: list[str]) -> DataFrame:
    with _lock:
        is_guarded = _has_overlap(_guarded_paths, destinations)
    if not is_guarded or not any(
        jvm.get_class_name(leaf) in _OPAQUE_LEAVES
        or _has_overlap(sources.list_root_paths(leaf), destinations)
        for leaf in plans.list_leaves(df)
    ):
        return df
    aliased = rename_columns(df, *(f"copied_{index}" for index in range(len(df.columns))))
    return rename_columns(create_checkpoint(aliased).df, *df.columns)
