"""Score five common mistakes against the correct method, and print the table of docs/pitfalls.md.

python examples/pitfalls.py
"""

import os
import sys

import numpy as np
from pyspark.ml.classification import LogisticRegression, RandomForestClassifier
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import Vectors
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkimb import (
    Pipeline,
    PriorCorrection,
    RandomOverSampler,
    RandomUnderSampler,
    ThresholdTuner,
    best_threshold,
    evaluate,
    stratified_split,
)


def generate_visits(spark: SparkSession, customer_count: int, visit_count: int) -> DataFrame:
    """Return one row per visit. One customer in 20 is positive; a customer's rows are similar."""
    rng = np.random.default_rng(0)
    labels = np.arange(customer_count) % 20 == 0
    customer_features = rng.standard_normal((customer_count, 6)) + 0.6 * labels[:, None]
    rows = [
        (customer, int(labels[customer]), Vectors.dense(customer_features[customer] + noise))
        for customer in range(customer_count)
        for noise in rng.normal(0, 0.05, (visit_count, 6))
    ]
    return spark.createDataFrame(rows, ["customer", "label", "features"]).coalesce(1)


def split_in_half(df: DataFrame, group_col: str | None = None) -> list[DataFrame]:
    # A random forest's sampling depends on row order, so the order is fixed too.
    splits = stratified_split(df, [1, 1], group_col=group_col)
    ordered = (
        split.repartition(1).sortWithinPartitions("customer", "features") for split in splits
    )
    return [split.localCheckpoint() for split in ordered]


def measure_pitfalls(spark: SparkSession) -> list[tuple[str, str, float, float]]:
    """Return (mistake, metric, incorrect value, correct value) for each mistake."""
    forest = RandomForestClassifier(numTrees=8, maxDepth=8, seed=0)
    df = generate_visits(spark, customer_count=4000, visit_count=1)
    train, test = split_in_half(df)
    results = []

    def fit_and_predict(*stages: object) -> DataFrame:
        return Pipeline(stages=list(stages)).fit(train).transform(test)

    def compute_auc(train: DataFrame, test: DataFrame) -> float:
        return evaluate(forest.fit(train).transform(test))["roc_auc"]

    incorrect = compute_auc(*split_in_half(RandomOverSampler().transform(df)))
    correct = evaluate(fit_and_predict(RandomOverSampler(), forest))["roc_auc"]
    results.append(("Resampling before the split", "ROC AUC", incorrect, correct))

    uncorrected = fit_and_predict(RandomUnderSampler(), LogisticRegression())
    incorrect = evaluate(RandomUnderSampler().transform(uncorrected))["precision"]
    results.append(
        ("Resampling the test set", "precision", incorrect, evaluate(uncorrected)["precision"])
    )

    corrected = fit_and_predict(RandomUnderSampler(), LogisticRegression(), PriorCorrection())
    mean = F.avg(vector_to_array("probability")[1])
    incorrect, correct = (rows.select(mean).collect()[0][0] for rows in (uncorrected, corrected))
    results.append(("Uncorrected probabilities", "mean probability", incorrect, correct))

    model = forest.fit(train)
    training_optimum = best_threshold(model.transform(train), metric="f1")
    incorrect = evaluate(
        model.transform(test), score_col="probability", threshold=training_optimum.threshold
    )
    correct = evaluate(fit_and_predict(forest, ThresholdTuner(metric="f1")))["f1"]
    results.append(
        ("Threshold tuned on training rows", "F1 reported", training_optimum.value, correct)
    )
    results.append(("The same threshold in use", "F1 on test rows", incorrect["f1"], correct))

    visits = generate_visits(spark, customer_count=800, visit_count=5)
    incorrect, correct = (
        compute_auc(*split_in_half(visits)),
        compute_auc(*split_in_half(visits, group_col="customer")),
    )
    results.append(("Groups across folds", "ROC AUC", incorrect, correct))
    return results


if __name__ == "__main__":
    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[2]").config("spark.sql.shuffle.partitions", 2)
    session = builder.config("spark.ui.showConsoleProgress", False).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    print("| Mistake | Figure | Wrong | Right |\n| --- | --- | --- | --- |")
    for mistake, metric, incorrect, correct in measure_pitfalls(session):
        print(f"| {mistake} | {metric} | {incorrect:.3f} | {correct:.3f} |")
    session.stop()
