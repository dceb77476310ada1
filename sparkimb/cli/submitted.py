"""The settings and files that spark-submit passes to a job."""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sparkimb.distributed.spark_compat.startup import read_jvm_conf


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def get_submitted_settings() -> dict[str, str]:
    """Return the settings from its command line and properties file, before Spark starts."""
    return read_jvm_conf() if is_submitted() and "SPARK_REMOTE" not in os.environ else {}


def resolve_submitted_file(name: str) -> str:
    """Return the path of the file `name`. In client mode, --files makes no copy for the driver."""
    if Path(name).exists():
        return name
    settings = get_submitted_settings()
    for key in ("spark.files", "spark.yarn.dist.files"):
        for uri in map(urlsplit, settings.get(key, "").split(",")):
            path = Path(unquote(uri.path))
            if uri.scheme in ("", "file", "local") and name == (uri.fragment or path.name):
                return str(path)
    return name
