"""Real connectors and servers. `scripts/test --lake` installs them.

The `spark` fixture has Delta (as the session catalog), Iceberg (the Hadoop catalog `iceberg`, and
tables by path), S3A and PostgreSQL's JDBC driver. A server starts with the first test that uses it.
"""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import pyspark
import pytest

from tests.job_fixtures import resample, sparkimb, working_directory  # noqa: F401
from tests.lake import servers

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="session", autouse=True)
def lake_environment():
    """Select a Java that Spark 4.1 supports, and disable the AWS SDKs' metadata look-ups."""
    java_home = subprocess.check_output([REPOSITORY / "scripts/find-java", "17", "21"], text=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_HOME", java_home.strip())
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def connector_class_path():
    """Spark's JARs come first, since Delta depends on older versions of some of them."""
    jar_directory = Path(sys.prefix, "jars")
    assert jar_directory.is_dir(), "The connectors are not installed. Run scripts/test --lake."
    spark_jar_directory = Path(pyspark.__file__).with_name("jars")
    return f"{spark_jar_directory}/*{os.pathsep}{jar_directory}/*"


@pytest.fixture(scope="session")
def s3_port():
    return servers.find_free_ports(1)[0]


@pytest.fixture(scope="session")
def s3a_settings(s3_port):
    """Spark settings that send every s3a:// request to the test server, with static credentials."""
    hadoop_settings = {
        "endpoint": f"http://{servers.LOOPBACK}:{s3_port}",
        "endpoint.region": servers.S3_REGION,
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": servers.S3_ACCESS_KEY,
        "secret.key": servers.S3_SECRET_KEY,
        "attempts.maximum": "1",
        "retry.limit": "1",
    }
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in hadoop_settings.items()}


@pytest.fixture(scope="session")
def iceberg_warehouse(tmp_path_factory):
    """The table `iceberg.db.name` is in the subdirectory db/name."""
    return tmp_path_factory.mktemp("iceberg")


@pytest.fixture(scope="session")
def extra_spark_settings(connector_class_path, s3a_settings, iceberg_warehouse, tmp_path_factory):
    return {
        "spark.driver.extraClassPath": connector_class_path,
        "spark.driver.memory": "2g",
        "spark.sql.extensions": (
            "io.delta.sql.DeltaSparkSessionExtension,"
            "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
        ),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
        "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.iceberg.type": "hadoop",
        "spark.sql.catalog.iceberg.warehouse": str(iceberg_warehouse),
        # Iceberg loads tables by path through this catalog, which by default is a Hive catalog.
        "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.default_iceberg.type": "hadoop",
        "spark.sql.catalog.default_iceberg.warehouse": str(tmp_path_factory.mktemp("unused")),
        "spark.sql.catalog.default_iceberg.cache-enabled": "false",
        **s3a_settings,
    }


@pytest.fixture(scope="session")
def s3_filesystem(s3_port, tmp_path_factory):
    """PyArrow's client. Its paths are URIs without the `s3a://`."""
    with servers.run_s3_server(s3_port, tmp_path_factory.mktemp("s3")):
        yield servers.create_s3_filesystem(s3_port)


@pytest.fixture
def s3_directory(s3_filesystem):
    """The URI of a prefix that has no objects yet."""
    return f"s3a://{servers.S3_BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def postgres_port():
    (port,) = servers.find_free_ports(1)
    with servers.run_postgres(port):
        yield port


@pytest.fixture
def postgres_schema():
    return f"test_{uuid.uuid4().hex}"


@pytest.fixture
def postgres(postgres_port, postgres_schema):
    """A pg8000 connection to a new, empty schema: `postgres.run(sql)` returns a list of rows."""
    with servers.connect_to_postgres(postgres_port) as connection:
        connection.run(f"CREATE SCHEMA {postgres_schema}")
        connection.run(f"SET search_path TO {postgres_schema}")
        yield connection


@pytest.fixture
def jdbc_options(postgres, postgres_port, postgres_schema):
    """Spark's options, without `dbtable`, for the schema of the `postgres` fixture."""
    address = f"{servers.LOOPBACK}:{postgres_port}"
    return {
        "url": f"jdbc:postgresql://{address}/postgres?currentSchema={postgres_schema}",
        "driver": "org.postgresql.Driver",
        "user": servers.POSTGRES_USER,
        "password": servers.POSTGRES_PASSWORD,
    }
