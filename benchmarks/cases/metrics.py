"""`evaluate` with all metrics, against one MLlib metric and scikit-learn's equivalents."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from sklearn import metrics

from benchmarks import baselines
from benchmarks.case import Baseline, Case, CheckResult, Workload, WorkloadResult
from benchmarks.cases.samplers import make_growth_case
from benchmarks.context import BenchmarkContext, collect_pandas
from sparkimb import Scores, evaluate

_GROUP_COUNT = 100


@dataclass(frozen=True)
class EvaluationResult:
    scores: Scores
    #: There are no output rows to compute.
    data = None

    def release(self) -> None:
        self.scores.release()


def _run_evaluate(context: BenchmarkContext, table: str, **_: Any) -> EvaluationResult:
    scores = evaluate(context.read(table), score_col="x0")
    scores.to_dict()  # Intervals and tables are computed lazily.
    return EvaluationResult(scores)


def _run_mllib(context: BenchmarkContext, table: str) -> float:
    evaluator = BinaryClassificationEvaluator(rawPredictionCol="x0", metricName="areaUnderPR")
    return evaluator.evaluate(context.read(table))


def _build_cli_arguments(
    context: BenchmarkContext, table: str, **_: Any
) -> tuple[str, dict[str, Any]]:
    return "evaluate", {"score_col": "x0"}


def _evaluate_by_group(context: BenchmarkContext, table: str, **_: Any) -> WorkloadResult:
    """Derive the group from the least significant digits of the score."""
    df = context.read(table).selectExpr("*", f"floor(x0 * 1e15) % {_GROUP_COUNT} AS group")
    return WorkloadResult(data=evaluate(df, score_col="x0", group_by="group"))


def _evaluate_baseline_by_group(
    context: BenchmarkContext, table: str
) -> dict[int, dict[str, float]]:
    df = context.read_pandas(table)
    groups = df.groupby((df["x0"] * 1e15).astype("int64") % _GROUP_COUNT)
    return {
        key: baselines.compute_scores(rows) for key, rows in groups if rows["label"].nunique() == 2
    }


def _check_group_scores(
    context: BenchmarkContext, table: str, result: WorkloadResult, baseline_result: Any
) -> CheckResult | None:
    if baseline_result is None:
        return None
    expected = pd.DataFrame(baseline_result).T
    actual = collect_pandas(result.data).set_index("group").reindex_like(expected)
    actual = actual.fillna({"mcc": 0})  # scikit-learn returns 0 for an undefined MCC.
    difference = (actual - expected).abs().to_numpy().max()
    return CheckResult(
        bool(difference < 1e-9), f"{len(expected)} groups within {difference:.0e} of scikit-learn"
    )


def _check_scores(
    context: BenchmarkContext, table: str, result: EvaluationResult, baseline_result: Any
) -> CheckResult | None:
    if baseline_result is None:
        return None
    difference = max(abs(result.scores[key] - value) for key, value in baseline_result.items())
    return CheckResult(bool(difference < 1e-9), f"within {difference:.0e} of scikit-learn")


def _check_pr_auc(
    context: BenchmarkContext, table: str, result: EvaluationResult, baseline_result: Any
) -> CheckResult | None:
    """Check the PR AUC against scikit-learn's curve, and report MLlib's value with it."""
    if baseline_result is None:
        return None
    df = context.read_pandas(table)
    precision, recall, _ = metrics.precision_recall_curve(df["label"], df["x0"])
    precision[-1] = precision[-2]
    pr_auc = result.scores["pr_auc"]
    is_exact = abs(pr_auc - metrics.auc(recall, precision)) < 1e-9
    return CheckResult(bool(is_exact), f"PR area {pr_auc:.4f}; MLlib gives {baseline_result:.4f}")


EVALUATE = Workload("evaluate", _run_evaluate, _build_cli_arguments)
MLLIB = Baseline("MLlib areaUnderPR", _run_mllib)
SCIKIT_LEARN = Baseline(
    "scikit-learn",
    lambda context, table: baselines.compute_scores(context.read_pandas(table)),
    process_name="scores",
)

CASES = [
    Case(
        Workload("evaluate-groups", _evaluate_by_group),
        "scores1m",
        Baseline("scikit-learn by group", _evaluate_baseline_by_group),
        checks=[_check_group_scores],
    ),
    Case(EVALUATE, "scores1m", SCIKIT_LEARN, checks=[_check_scores]),
    Case(EVALUATE, "scores1m", MLLIB, checks=[_check_pr_auc], label="mllib"),
    Case(EVALUATE, "scores10m", SCIKIT_LEARN, min_speedup=2, checks=[_check_scores]),
    Case(EVALUATE, "scores10m", MLLIB, min_speedup=25, checks=[_check_pr_auc], label="mllib"),
    make_growth_case(EVALUATE, "scores10m", "scores1m", 13),
]
