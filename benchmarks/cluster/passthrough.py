"""Check that passthrough columns add little oversampling time, in `local[2]` with a 1 GiB heap."""

from time import perf_counter

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from benchmarks.cluster.cluster_check import ClusterCheckResult, get_feature_columns
from sparkimb.sampling.registry import get_sampler_class

_MAX_TIME_RATIO = 1.3


def _time_resampling(df: DataFrame, method: str) -> tuple[float, bool]:
    """Return the seconds to compute all rows with defaults, and whether the count is correct."""
    start = perf_counter()
    observation = Observation()
    result = get_sampler_class(method)(feature_cols=get_feature_columns(df)).resample(df)
    observed_df = result.data.observe(observation, F.count(F.lit(1)).alias("rows"))
    observed_df.write.format("noop").mode("overwrite").save()
    seconds = perf_counter() - start
    result.release()
    return seconds, observation.get["rows"] == sum(result.report.after.values())


def run_check(spark: SparkSession, table: str, method: str) -> ClusterCheckResult:
    df = spark.read.parquet(table)
    features_df = df.select(*get_feature_columns(df), "label")
    # Take the faster of two alternating runs, so that neither time includes the warm-up.
    runs = [_time_resampling(input_df, method) for input_df in (df, features_df, df, features_df)]
    seconds, features_only_seconds = min(runs[0::2])[0], min(runs[1::2])[0]
    is_complete = all(has_all_rows for _, has_all_rows in runs)
    ratio = seconds / features_only_seconds
    return ClusterCheckResult(
        {"seconds with the columns": round(seconds, 1), "without": round(features_only_seconds, 1)},
        {"the row counts match the report": is_complete},
        {f"the columns take at most {_MAX_TIME_RATIO}x the time": ratio <= _MAX_TIME_RATIO},
    )
