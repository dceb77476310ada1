"""Writing a DataFrame to `scratch`, a path or a schema, and deleting it again."""

import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from sparkimb.distributed.cancellation import run_cancellable
from sparkimb.distributed.spark_compat import jvm
from sparkimb.errors import SparkimbError

_SCHEMA_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`))*")

#: Parquet otherwise buffers 100 rows before it checks their size, and a row may be a whole batch.
_WRITE_OPTIONS = {"parquet.page.size.row.check.min": "1"}


class ScratchSchema:
    def __init__(self, spark: SparkSession, schema: str) -> None:
        if not spark.catalog.databaseExists(schema):
            raise SparkimbError(
                f"scratch={schema!r} is not an existing schema. Create it, or give a path "
                f"such as './{schema}'."
            )
        self._spark, self._schema = spark, schema

    def write(self, df: DataFrame, name: str) -> DataFrame:
        table, writer = f"{self._schema}.{name}", df.write.options(**_WRITE_OPTIONS)
        run_cancellable(self._spark, lambda: writer.saveAsTable(table))
        return self._spark.table(table)

    def make_deleter(self, name: str) -> Callable[[], object]:
        return partial(self._drop_table, f"{self._schema}.{name}")

    def _drop_table(self, table: str) -> None:
        try:  # Without PURGE, Iceberg keeps the files and Hive moves them to the trash.
            self._spark.sql(f"DROP TABLE IF EXISTS {table} PURGE")
        except jvm.JVM_ERRORS:  # Not every catalog supports it.
            self._spark.sql(f"DROP TABLE IF EXISTS {table}")


class ScratchDirectory:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self._spark, self._path = spark, path.rstrip("/")

    def write(self, df: DataFrame, name: str) -> DataFrame:
        path, writer = f"{self._path}/{name}", df.write.options(**_WRITE_OPTIONS)
        run_cancellable(self._spark, lambda: writer.parquet(path))
        return self._spark.read.schema(df.schema).parquet(path)

    def make_deleter(self, name: str) -> Callable[[], object]:
        path = f"{self._path}/{name}"
        if jvm.get_context(self._spark):
            return partial(self._delete, path, jvm.make_path_deleter(self._spark, path))
        return partial(self._delete, path, partial(self._overwrite_with_no_rows, path))

    @staticmethod
    def _delete(path: str, delete_remote: Callable[[], object]) -> None:
        local_path = Path(path.removeprefix("file:"))
        if local_path.is_dir():  # This also works after the JVM has exited.
            shutil.rmtree(local_path)
        else:
            delete_remote()

    def _overwrite_with_no_rows(self, path: str) -> None:
        """The DataFrame API cannot delete a path."""
        self._spark.range(0).write.mode("overwrite").parquet(path)


def open_scratch(spark: SparkSession, scratch: str) -> ScratchSchema | ScratchDirectory:
    return (ScratchSchema if _SCHEMA_NAME.fullmatch(scratch) else ScratchDirectory)(spark, scratch)
