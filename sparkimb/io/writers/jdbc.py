"""A database table: rows go to a staging table, and from there into place in one transaction."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkimb.distributed.spark_compat import jdbc
from sparkimb.errors import SparkimbError
from sparkimb.io.writers.base import Mode, Writer, WriteSummary

#: The last part of a qualified table name, in any dialect's quotes.
_TABLE_NAME = re.compile(r'("[^"]*"|`[^`]*`|\[[^\]]*\]|[^."`\]]+)\s*$')


class JdbcWriter(Writer):
    @property
    def _table_name(self) -> str:
        return self.location.options["dbtable"]

    def exists(self) -> bool:
        return jdbc.has_table(self.spark, self.location.options)

    def get_schema(self) -> T.StructType:
        return self.spark.read.load(format="jdbc", **self.location.options).schema

    def check(self, template: DataFrame, mode: Mode, partition_by: Sequence[str]) -> None:
        if partition_by:
            raise SparkimbError("A JDBC table has no partition directories. Remove --partition-by.")

    def write(self, df: DataFrame, mode: Mode, partition_by: Sequence[str]) -> WriteSummary:
        if mode == "error":
            with self._create_table(df, self._table_name):
                return {}
        staging_name = _TABLE_NAME.sub(f"sparkimb_new_{uuid.uuid4().hex[:12]}", self._table_name)
        with self._create_table(df, staging_name):
            self._copy_rows(staging_name, df.columns, replaces_rows=mode == "overwrite")
        self._drop_table(staging_name)
        return {}

    @contextmanager
    def _create_table(self, df: DataFrame, name: str) -> Iterator[None]:
        """Create and fill a table, which is dropped if that or the block fails."""
        options = {**self.location.options, "dbtable": name}
        df.limit(0).write.options(**options).save(format="jdbc")
        try:
            df.write.options(**options).save(format="jdbc", mode="append")
            yield
        except BaseException:
            self._drop_table(name)
            raise

    def _copy_rows(self, staging_name: str, columns: Sequence[str], *, replaces_rows: bool) -> None:
        with jdbc.open_connection(self.spark, self.location.options) as (connection, dialect, _):
            names = ", ".join(map(dialect.quoteIdentifier, columns))
            connection.setAutoCommit(False)
            try:
                with closing(connection.createStatement()) as statement:
                    if replaces_rows:  # In some databases TRUNCATE would commit.
                        statement.executeUpdate(f"DELETE FROM {self._table_name}")
                    query = f"SELECT {names} FROM {staging_name}"
                    statement.executeUpdate(f"INSERT INTO {self._table_name} ({names}) {query}")
                connection.commit()
            except BaseException:
                connection.rollback()
                raise

    def _drop_table(self, name: str) -> None:
        with (
            jdbc.open_connection(self.spark, self.location.options) as (connection, _, _),
            closing(connection.createStatement()) as statement,
        ):
            statement.executeUpdate(f"DROP TABLE {name}")
