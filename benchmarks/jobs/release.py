"""Times a sampler of another checkout, through its public API only."""

from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import sparkimb
from benchmarks.baselines import get_feature_columns
from benchmarks.timing import Timing, TimingPolicy, run_job_main

_WARMUP_ROW_COUNT = 2000


def _get_package_directory(_: object = None) -> Path:
    return Path(sparkimb.__file__).resolve().parent


def measure(
    policy: TimingPolicy,
    table_directory: str,
    release_directory: str,
    spark_conf: dict[str, str],
    sampler_name: str,
    params: dict[str, Any],
) -> Timing:
    def resample(df: DataFrame) -> Any:
        sampler = getattr(sparkimb, sampler_name)(feature_cols=get_feature_columns(df), **params)
        result = sampler.resample(df)
        result.data.write.format("noop").mode("overwrite").save()
        return result

    with SparkSession.builder.config(map=spark_conf).getOrCreate() as spark:
        worker_directories = spark.sparkContext.range(1).map(_get_package_directory).collect()
        imported = {_get_package_directory(), *worker_directories}
        if imported != {Path(release_directory, "sparkimb").resolve()}:
            raise RuntimeError(f"Expected sparkimb from {release_directory}, got {imported}.")
        resample(spark.read.parquet(table_directory).limit(_WARMUP_ROW_COUNT)).release()
        timing, result = policy.measure(
            lambda: resample(spark.read.parquet(table_directory)), lambda result: result.release()
        )
        result.release()
    return timing


if __name__ == "__main__":
    run_job_main(measure)
