"""Balanced ensembles against imbalanced-learn: ROC AUC on real tables, and scoring time."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from imblearn import ensemble
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import sparkimb
from benchmarks.baselines import CORE_COUNT, get_feature_columns
from benchmarks.case import Baseline, Case, CheckResult, Workload, WorkloadResult
from benchmarks.context import BenchmarkContext, collect_pandas

_CLASS_NAMES = {
    "balanced-bagging": "BalancedBaggingClassifier",
    "balanced-forest": "BalancedRandomForestClassifier",
    "easy-ensemble": "EasyEnsembleClassifier",
}
_AUC_TOLERANCE = 0.02
#: For the scoring case, both forests are fitted on this many leading rows, to the same depth.
_TRAINING_ROWS = 100_000
_MAX_DEPTH = sparkimb.BalancedRandomForestClassifier.max_depth.default


def _fit_sparkimb(context: BenchmarkContext, class_name: str, train: pd.DataFrame) -> Any:
    estimator = getattr(sparkimb, class_name)(feature_cols=get_feature_columns(train))
    return estimator.fit(context.spark.createDataFrame(train))


def _fit_baseline(class_name: str, train: pd.DataFrame, **params: Any) -> Any:
    estimator = getattr(ensemble, class_name)(random_state=0, **params)
    return estimator.fit(train[get_feature_columns(train)], train["label"])


def _compute_auc(scored: DataFrame) -> float:
    rows = collect_pandas(
        scored.select("label", vector_to_array(scored.probability)[1].alias("score"))
    )
    return float(roc_auc_score(rows["label"], rows["score"]))


def _predict_baseline(model: Any, rows: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(rows[get_feature_columns(rows)])[:, 1]


def _compare_auc(auc: float, baseline_auc: float) -> CheckResult:
    return CheckResult(
        auc >= baseline_auc - _AUC_TOLERANCE,
        f"ROC AUC {auc:.4f}, the baseline's {baseline_auc:.4f}",
    )


def _split_in_half(context: BenchmarkContext, table: str) -> list[pd.DataFrame]:
    rows = context.read_pandas(table)
    return train_test_split(rows, test_size=0.5, stratify=rows["label"], random_state=0)


def _make_ranking_case(name: str, class_name: str, table: str) -> Case:
    """Return a case in which each library fits one half with its defaults and scores the other."""

    def run_sparkimb(context: BenchmarkContext, table: str, **_: Any) -> WorkloadResult:
        train, test = _split_in_half(context, table)
        scored = _fit_sparkimb(context, class_name, train).transform(
            context.spark.createDataFrame(test)
        )
        return WorkloadResult(_compute_auc(scored))

    def run_baseline(context: BenchmarkContext, table: str) -> float:
        train, test = _split_in_half(context, table)
        return float(
            roc_auc_score(test["label"], _predict_baseline(_fit_baseline(class_name, train), test))
        )

    def check(
        context: BenchmarkContext, table: str, result: WorkloadResult, baseline_result: float | None
    ) -> CheckResult | None:
        return None if baseline_result is None else _compare_auc(result.value, baseline_result)

    return Case(
        Workload(name, run_sparkimb),
        table,
        Baseline(f"imbalanced-learn {class_name}", run_baseline),
        checks=[check],
    )


@cache
def _fit_sparkimb_forest(context: BenchmarkContext, table: str) -> Any:
    return _fit_sparkimb(
        context, _CLASS_NAMES["balanced-forest"], context.read_pandas(table)[:_TRAINING_ROWS]
    )


@cache
def _fit_baseline_forest(context: BenchmarkContext, table: str) -> Any:
    train = context.read_pandas(table)[:_TRAINING_ROWS]
    return _fit_baseline(
        _CLASS_NAMES["balanced-forest"], train, max_depth=_MAX_DEPTH, n_jobs=CORE_COUNT
    )


def _score_sparkimb(context: BenchmarkContext, table: str, **_: Any) -> WorkloadResult:
    return WorkloadResult(data=_fit_sparkimb_forest(context, table).transform(context.read(table)))


def _score_baseline(context: BenchmarkContext, table: str) -> np.ndarray:
    return _predict_baseline(_fit_baseline_forest(context, table), context.read_pandas(table))


def _check_auc(
    context: BenchmarkContext, table: str, result: WorkloadResult, baseline_result: Any
) -> CheckResult | None:
    if baseline_result is None:
        return None
    labels = context.read_pandas(table, ["label"])["label"]
    return _compare_auc(_compute_auc(result.data), float(roc_auc_score(labels, baseline_result)))


CASES = [
    *(
        _make_ranking_case(name, class_name, table)
        for table in ("breast-cancer", "digit-8", "flights-20k")
        for name, class_name in _CLASS_NAMES.items()
    ),
    Case(
        Workload("balanced-forest-scoring", _score_sparkimb, needs_warmup=True),
        "m1m",
        Baseline("imbalanced-learn predict_proba", _score_baseline, needs_warmup=True),
        max_time_ratio=1.5,
        checks=[_check_auc],
    ),
]
