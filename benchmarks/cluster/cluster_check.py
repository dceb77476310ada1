"""The result type and helper functions that the cluster checks share."""

from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkimb.sampling.registry import get_sampler_class


@dataclass
class ClusterCheckResult:
    metrics: dict[str, Any]
    #: Whether each assertion passed, by description.
    assertions: dict[str, bool]
    #: Assertions that depend on timing, and are meaningful only on an idle machine.
    timing_assertions: dict[str, bool] = field(default_factory=dict)
    #: Whether each cost target is met. A missed target does not fail the check.
    targets: dict[str, bool] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"  {name}: {value}" for name, value in self.metrics.items()]
        assertions = (self.assertions | self.timing_assertions).items()
        lines += [
            f"  {'ok' if passed else 'FAILED'}: {description}" for description, passed in assertions
        ]
        lines += [
            f"  {'met' if is_met else 'missed'}: {description}"
            for description, is_met in self.targets.items()
        ]
        return "\n".join(lines)


def get_feature_columns(df: DataFrame) -> list[str]:
    return [name for name in df.columns if name.startswith("x")]


def count_complete_rows(df: DataFrame) -> dict[int, int]:
    """Count rows without nulls per class, which forces Spark to compute every column."""
    return dict(df.dropna().groupBy("label").count().collect())


def compute_digest(df: DataFrame) -> tuple[int, int]:
    """Return the row count and an order-independent hash of the rows."""
    row = df.selectExpr("count(*)", "sum(CAST(xxhash64(*) AS decimal(38)))").collect()[0]
    return row[0], int(row[1])


def run_sampler(spark: SparkSession, table: str, method: str, **params: Any) -> ClusterCheckResult:
    """Resample a Parquet table and compute every row of the result."""
    df = spark.read.parquet(table)
    params = {"feature_cols": get_feature_columns(df), "scale": "none"} | params
    result = get_sampler_class(method)(**params).resample(df)
    report = result.report
    after = count_complete_rows(result.data)
    result.release()
    return ClusterCheckResult(
        {"run": report.summary_line, "before": report.before, "after": after},
        {"the row counts match the report": after == report.after},
    )
