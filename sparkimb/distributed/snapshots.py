"""Snapshots of an input: the same plan over a fixed list of files or a fixed table version."""

import logging

from pyspark.sql import DataFrame

from sparkimb.distributed.determinism import has_deterministic_operators
from sparkimb.distributed.spark_compat import jvm, plans, sources

_LOGGER = logging.getLogger(__name__)


def take_snapshot(df: DataFrame, allow_files: bool = True) -> DataFrame | None:
    """Return a DataFrame that reads the current rows of `df` in place, or None if impossible.

    Without `allow_files`, only Delta and Iceberg tables are read in place.
    A Spark Connect server resolves the plan and lists its files again at each action.
    """
    if not jvm.has_jvm(df):
        return None
    try:
        return _freeze_sources(df, allow_files) if has_deterministic_operators(df) else None
    except jvm.JVM_ERRORS:
        # A copy needs no private API, and raises the error again if the input is the cause.
        _LOGGER.debug("The input is copied, because taking a snapshot failed.", exc_info=True)
        return None


def _freeze_sources(df: DataFrame, allow_files: bool) -> DataFrame | None:
    spark, leaves, scans = df.sparkSession, plans.list_leaves(df), plans.list_scans(df)
    if len(leaves) != len(scans):  # The optimizer removed a branch.
        return None
    if not allow_files and any(map(sources.list_root_paths, leaves)):
        return None
    frozen = []
    for leaf, scan in zip(leaves, scans, strict=True):
        if (source := sources.freeze_source(spark, leaf, scan)) is None:
            return None
        frozen.append(source)
    plan = plans.replace_leaves(spark, plans.get_analyzed_plan(df), iter(frozen))
    return plans.to_dataframe(spark, plan)
