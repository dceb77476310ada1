"""Intercepting `DataFrame.write` before Spark deletes the destination of an overwrite.

Spark has no hook there that Python can implement: listeners run after the command.
"""

from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame

from sparkimb.distributed.spark_compat import jvm

_BUILDER_METHODS = ("mode", "format", "option", "partitionBy", "bucketBy", "sortBy", "clusterBy")
_PATH_METHODS = ("save", "parquet", "orc", "json", "csv", "text", "xml")
_TABLE_METHODS = ("saveAsTable", "insertInto")

#: Given a DataFrame and the URIs that its write replaces, returns the DataFrame to write.
OverwriteHook = Callable[[DataFrame, list[str]], DataFrame]


def install_overwrite_hook(dataframe_class: Any, hook: OverwriteHook) -> None:
    """Call `hook` before each overwrite by a `DataFrameWriter` of this process."""
    original = dataframe_class.write

    def get_writer(df: DataFrame) -> Any:
        writer = original.__get__(df)
        writer._jwrite = _RecordingWriter(df, writer._jwrite, hook)
        return writer

    dataframe_class.write = property(get_writer, doc=original.__doc__)


class _RecordingWriter:
    """A proxy of a JVM `DataFrameWriter` that can repeat its calls for another DataFrame."""

    def __init__(self, df: DataFrame, writer: Any, hook: OverwriteHook) -> None:
        self._df: Any = df
        self._writer, self._hook = writer, hook
        self._calls: list[tuple[str, tuple[Any, ...]]] = []

    def __getattr__(self, method: str) -> Any:
        if method not in (*_BUILDER_METHODS, *_PATH_METHODS, *_TABLE_METHODS):
            return getattr(self._writer, method)

        def call(*arguments: Any) -> Any:
            if method in _BUILDER_METHODS:
                getattr(self._writer, method)(*arguments)
                self._calls.append((method, arguments))
                return self
            modes = [values[0] for name, values in self._calls if name == "mode"]
            if modes and str(modes[-1]).lower() == "overwrite":
                self._apply_hook(self._list_destinations(method, arguments))
            return getattr(self._writer, method)(*arguments)

        return call

    def _apply_hook(self, destinations: list[str]) -> None:
        replacement: Any = self._hook(self._df, destinations)
        if replacement is not self._df:
            self._df._jdf = replacement._jdf  # The DataFrame stays readable after the write.
            self._writer = replacement._jdf.write()
            for method, arguments in self._calls:
                getattr(self._writer, method)(*arguments)

    def _list_destinations(self, method: str, arguments: tuple[Any, ...]) -> list[str]:
        spark = self._df.sparkSession
        options = [values for name, values in self._calls if name == "option"]
        paths = [value for name, value in options if name.lower() == "path"]
        paths += arguments if method in _PATH_METHODS else _list_locations(spark, arguments[0])
        return [uri for path in paths if path and (uri := _try_qualify_path(spark, path))]


def _try_qualify_path(spark: Any, path: str) -> str | None:
    """Return `path` as an absolute URI, or None if only its data source can resolve it."""
    try:
        return jvm.qualify_path(spark, path)
    except jvm.JVM_ERRORS:
        return None


def _list_locations(spark: Any, table: str) -> list[str]:
    """Return the location of `table`, if it exists in the session catalog."""
    state = spark._jsparkSession.sessionState()
    try:
        metadata = state.catalog().getTableMetadata(state.sqlParser().parseTableIdentifier(table))
        return [jvm.get_jvm_class(spark, "hadoop.fs.Path")(metadata.location()).toString()]
    except jvm.JVM_ERRORS:
        return []
