"""Checks of a sampler's output. Rows are counted, never taken from the report."""

from typing import Any

import pandas as pd
from pyspark.sql import Observation
from pyspark.sql import functions as F

from benchmarks.case import Check, CheckResult
from benchmarks.context import BenchmarkContext, collect_pandas
from sparkimb.sampling.result import ResampleResult


class ObservedResult:
    """A two-class result whose rows are counted in the timed write, to avoid a second pass."""

    def __init__(self, result: ResampleResult) -> None:
        self.observation = Observation()
        self.data = result.data.observe(
            self.observation, F.count(F.lit(1)).alias("total"), F.sum("label").alias("minority")
        )
        self.report = result.report
        self.release = result.release


def count_output_classes(result: ResampleResult | ObservedResult) -> dict[int, int]:
    if isinstance(result, ObservedResult):
        counts = result.observation.get
        return {0: counts["total"] - counts["minority"], 1: counts["minority"]}
    return dict(result.data.groupBy("label").count().collect())


def make_class_count_check(sampling_type: str) -> Check:
    """Return a check of the class counts for `sampling_type` "over", "under" or "clean"."""

    def check(
        context: BenchmarkContext, table: str, result: ResampleResult, baseline_result: object
    ) -> CheckResult:
        before = context.read_pandas(table, ["label"])["label"].value_counts()
        after = count_output_classes(result)
        sizes = pd.Series(after).reindex(before.index, fill_value=0)
        is_valid = {
            "over": (sizes == before.max()).all(),
            "under": (sizes == before.min()).all(),
            "clean": sizes.between(1, before).all()
            and (sizes == before)[before == before.min()].any(),
        }[sampling_type]
        message = f"{len(after)} classes of {sizes.min():,} to {sizes.max():,}"
        if result.report and after != result.report.after:
            return CheckResult(False, f"{message}, but reported {result.report.after}")
        if result.report and result.report.search == "lsh":
            message += f", reported recall {result.report.recall:.3f}"
        return CheckResult(bool(is_valid), message)

    return check


def check_same_rows(
    context: BenchmarkContext, table: str, result: ResampleResult, baseline_result: Any
) -> CheckResult:
    if baseline_result is None:
        return CheckResult(True, "rows not compared")
    # pandas cannot hash vectors. Tables with vectors have an id column.
    columns = [name for name, dtype in result.data.dtypes if dtype != "vector"]
    frames = (
        collect_pandas(result.data.select(columns)),
        context.read_pandas(table, columns).iloc[baseline_result["kept_indices"]],
    )
    actual, expected = (pd.util.hash_pandas_object(df, index=False).value_counts() for df in frames)
    mismatch_count = int(actual.sub(expected, fill_value=0).abs().sum())
    return CheckResult(mismatch_count == 0, f"{mismatch_count:,} rows differ from the baseline's")


def make_max_size_check(max_ratio: float) -> Check:
    def check(
        context: BenchmarkContext, table: str, result: ResampleResult, baseline_result: Any
    ) -> CheckResult:
        if baseline_result is None:
            return CheckResult(True, "size not compared")
        ratio = result.data.count() / baseline_result["row_count"]
        return CheckResult(
            bool(ratio <= max_ratio),
            f"keeps {ratio:.2f}x the baseline's rows (at most {max_ratio}x)",
        )

    return check
