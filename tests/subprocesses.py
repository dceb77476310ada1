"""The environment of a subprocess that starts its own Spark."""

import os

from sparkimb.cli.class_archive import CACHE_DIRECTORY_VARIABLE

#: Short jobs finish before the optimizing JIT compiler or class verification recovers its cost.
FAST_STARTUP_JVM_OPTIONS = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:MetaspaceSize=256m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)


def get_clean_environment():
    """Return the environment without the variables of the test session's Spark.

    The JVM options and the cache directory that conftest.py sets are kept.
    """
    kept_names = ("SPARK_SUBMIT_OPTS", CACHE_DIRECTORY_VARIABLE)
    return {
        name: value
        for name, value in os.environ.items()
        if "SPARK" not in name or name in kept_names
    }
