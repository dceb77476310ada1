"""JDBC connections as Spark's writer opens them. They have its drivers and authentication."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from pyspark.sql import SparkSession

from sparkimb.distributed.spark_compat import jvm

_JDBC = "spark.sql.execution.datasources.jdbc"


@contextmanager
def open_connection(
    spark: SparkSession, options: Mapping[str, str]
) -> Iterator[tuple[Any, Any, Any]]:
    """Yield a JVM connection, its dialect and its parsed options."""
    scala_options = jvm.get_context(spark)._jvm.PythonUtils.toScalaMap(dict(options))
    parsed = jvm.get_jvm_class(spark, f"{_JDBC}.JdbcOptionsInWrite")(scala_options)
    dialect = jvm.get_jvm_class(spark, "spark.sql.jdbc.JdbcDialects").get(parsed.url())
    with closing(dialect.createConnectionFactory(parsed).apply(-1)) as connection:
        yield connection, dialect, parsed


def has_table(spark: SparkSession, options: Mapping[str, str]) -> bool:
    """Whether the table `options["dbtable"]` exists."""
    with open_connection(spark, options) as (connection, _, parsed):
        return jvm.get_jvm_class(spark, f"{_JDBC}.JdbcUtils").tableExists(connection, parsed)
