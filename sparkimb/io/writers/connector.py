"""A destination that only a connector's options name, written by that connector's save modes."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkimb.errors import SparkimbError
from sparkimb.io.writers.base import Mode, Writer, WriteSummary, configure_writer
from sparkimb.progress import log_phase


class ConnectorWriter(Writer):
    """Only the connector knows whether the destination exists, so it always gets the mode."""

    keeps_definition = False

    def exists(self) -> None:
        return None

    def get_schema(self) -> None:
        return None

    def check(self, template: DataFrame, mode: Mode, partition_by: Sequence[str]) -> None:
        if mode == "overwrite" and self.location.format == "jdbc":
            raise SparkimbError(
                "Through Spark Connect, a JDBC table would be dropped before it is written. Run "
                "the job without Connect, or write a new table without --overwrite."
            )

    def write(self, df: DataFrame, mode: Mode, partition_by: Sequence[str]) -> WriteSummary:
        if mode == "overwrite":
            log_phase("Computing the result before anything is replaced")
            df.write.format("noop").mode("overwrite").save()
        configure_writer(df, self.location, partition_by).mode(mode).save()
        return {}
