"""Recognising the directory of a Delta, Iceberg or Hudi table, which is not plain Parquet."""

from contextlib import suppress

from sparkimb.distributed.spark_compat.jvm import JVM_ERRORS
from sparkimb.io.locations import URI, is_glob
from sparkimb.io.paths import StoragePath

_LOG_DIRECTORIES = {"delta": "_delta_log", "hudi": ".hoodie"}


def _detect_log_format(path: StoragePath) -> str | None:
    return next((name for name, log in _LOG_DIRECTORIES.items() if (path / log).exists()), None)


def _is_iceberg_table(path: StoragePath) -> bool:
    metadata = path / "metadata"
    return metadata.is_directory() and any(".metadata.json" in f for f in metadata.list_files())


def detect_table_format(path: StoragePath) -> str | None:
    """Return "delta", "iceberg" or "hudi" if `path` is the root directory of such a table."""
    return _detect_log_format(path) or ("iceberg" if _is_iceberg_table(path) else None)


def find_enclosing_table(path: StoragePath) -> tuple[StoragePath, str] | None:
    """Return the root and format of the table that `path`, which may be a glob, lies inside."""
    while (uri := URI.match(path.uri)) is None or uri["path"].count("/") > 1:
        if "/" not in path.uri.strip("/"):
            break
        child_name, path = path.name, path.parent
        # Access to a directory does not imply access to its ancestors.
        with suppress(OSError, *JVM_ERRORS):
            if table_format := _detect_log_format(path):
                return path, table_format
            if (child_name == "data" or is_glob(child_name)) and _is_iceberg_table(path):
                return path, "iceberg"
    return None


def find_nested_table(path: StoragePath) -> tuple[StoragePath, str] | None:
    """Return the root and format of a table that the glob `path` matches."""
    matches = path.expand_glob() if is_glob(path.uri) else []
    for match in matches:
        if match.is_directory() and (table_format := detect_table_format(match)):
            return match, table_format
    return None
