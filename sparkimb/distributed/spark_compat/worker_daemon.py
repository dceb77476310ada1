"""A `spark.python.daemon.module` whose Python workers start without importing any library.

Spark's own daemon imports PySpark from a zip file that has no bytecode, and each worker that it
forks then imports NumPy, pandas and PyArrow again. Together these take seconds for each core.

Use it only if the workers' interpreter has the PySpark package that started the JVM. This module
must not import PySpark before `run_daemon` has changed `sys.path`.
"""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

#: These import most of what sparkimb's tasks use.
_PRELOADED_MODULES = ("pyspark.worker", "pandas", "sparkimb.data.table")


def _preload_modules() -> None:
    gc.disable()
    for name in _PRELOADED_MODULES:
        import_module(name)
    gc.freeze()  # Spark collects garbage after each task.
    gc.enable()
    # Otherwise every worker would inherit the same state of NumPy's global generator.
    os.register_at_fork(after_in_child=import_module("numpy.random").seed)


def run_daemon() -> None:
    sys.path.sort(key=lambda entry: Path(entry).name == "pyspark.zip")
    # On macOS, system libraries that NumPy loads are not safe to use after a fork. The argument
    # is the workers' main module; those of Spark's query planner need none of these libraries.
    if sys.platform == "linux" and sys.argv[1:] in ([], ["pyspark.worker"]):
        _preload_modules()
    import_module("pyspark.daemon").manager()


if __name__ == "__main__":
    run_daemon()
