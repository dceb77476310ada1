"""The spark-submit application. It runs the checks listed in calls.json in one session."""

import json
import time
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from pyspark.sql import SparkSession

if __name__ == "__main__":
    spark = SparkSession.builder.appName("sparkimb cluster checks").getOrCreate()
    results = {}
    for name, (check_name, arguments) in json.loads(Path("calls.json").read_text()).items():
        start = time.monotonic()
        result = import_module(f"benchmarks.cluster.{check_name}").run_check(spark, **arguments)
        result.metrics["seconds"] = round(time.monotonic() - start, 1)
        results[name] = asdict(result)
        Path("results.json").write_text(json.dumps(results))
    spark.stop()
