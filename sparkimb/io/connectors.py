"""The connectors that Spark does not bundle: their Maven coordinates and their settings."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Connector:
    """The connector of a table format."""

    display_name: str
    #: Maven coordinates by Spark's minor version, for the Scala version that PySpark bundles.
    coordinates: Mapping[str, str]
    #: The class to list in spark.sql.extensions.
    extension: str

    def get_coordinate(self, spark_version: str) -> str | None:
        return self.coordinates.get(".".join(spark_version.split(".")[:2]))

    @property
    def latest_spark_version(self) -> str:
        return max(self.coordinates, key=lambda version: tuple(map(int, version.split("."))))


CONNECTORS = {
    "delta": Connector(
        display_name="Delta Lake",
        coordinates={
            "3.5": "io.delta:delta-spark_2.12:3.3.3",
            "4.0": "io.delta:delta-spark_4.0_2.13:4.4.1",
            "4.1": "io.delta:delta-spark_4.1_2.13:4.4.1",
            "4.2": "io.delta:delta-spark_4.2_2.13:4.4.1",
            "4.3": "io.delta:delta-spark_4.3_2.13:4.5.0",
        },
        extension="io.delta.sql.DeltaSparkSessionExtension",
    ),
    "iceberg": Connector(
        display_name="Iceberg",
        coordinates={
            "3.5": "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0",
            "4.0": "org.apache.iceberg:iceberg-spark-runtime-4.0_2.13:1.12.0",
            "4.1": "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
        },
        extension="org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    ),
}
#: The value of spark.sql.catalog.spark_catalog that Delta Lake requires.
DELTA_CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
#: S3A's coordinate without the version, which must equal that of Spark's Hadoop.
S3A_ARTIFACT = "org.apache.hadoop:hadoop-aws"


def describe_missing_connector(format_name: str, spark_version: str) -> str:
    """Return the remedy for a Spark without the connector of `format_name`, a format or "s3a"."""
    format_name = format_name.lower()
    if format_name in CONNECTORS:
        return _describe_missing_table_connector(format_name, spark_version)
    if format_name == "s3a":
        package = f"{S3A_ARTIFACT}, at the version of Spark's hadoop-client-api JAR,"
    elif format_name == "avro":
        scala_version = "2.12" if spark_version.startswith("3.") else "2.13"
        package = f"org.apache.spark:spark-avro_{scala_version}:{spark_version}"
    else:
        package = f"the {format_name} connector for Spark {spark_version}"
    return f"Start Spark with {package} in spark.jars.packages."


def _describe_missing_table_connector(format_name: str, spark_version: str) -> str:
    connector = CONNECTORS[format_name]
    coordinate = connector.get_coordinate(spark_version)
    if coordinate is None:
        latest = connector.latest_spark_version
        return (
            f"No {connector.display_name} connector is known for Spark {spark_version}. "
            f"Install Spark {latest} (pip install 'pyspark=={latest}.*'), whose connector is "
            f"{connector.coordinates[latest]}, or name a newer connector in spark.jars.packages."
        )
    settings = [f"spark.jars.packages={coordinate}", f"spark.sql.extensions={connector.extension}"]
    if format_name == "delta":
        settings.append(f"spark.sql.catalog.spark_catalog={DELTA_CATALOG}")
    return (
        f"Start Spark with {', '.join(settings[:-1])} and {settings[-1]}. If the sparkimb command "
        f"starts Spark itself, --input-format or --output-format {format_name} adds these."
    )
