"""A Spark Connect session on the running application."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch


@contextmanager
def open_connect_session(spark: Any) -> Iterator[Any]:
    """Start a server in the driver, on the loopback address that `submit_checks` configures."""
    from pyspark.sql.connect.session import SparkSession

    package = spark.sparkContext._jvm.org.apache.spark.sql.connect.service
    server = getattr(getattr(package, "SparkConnectService$"), "MODULE$")
    server.start(spark.sparkContext._jsc.sc())
    # With this variable, pyspark.sql.functions builds Connect expressions.
    with patch.dict(os.environ, SPARK_CONNECT_MODE_ENABLED="1"):
        session = SparkSession.builder.remote(f"sc://127.0.0.1:{server.localPort()}").create()
        session.addArtifact("sparkimb.zip", pyfile=True)
        try:
            yield session
        finally:
            session.stop()
            # The server's threads would keep the JVM from exiting.
            no_timeout = spark.sparkContext._jvm.scala.Option.empty()
            server.stop(no_timeout, no_timeout)
