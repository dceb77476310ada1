"""Scoring with exported tree arrays matches MLlib's scoring of the same members."""

import json

import numpy as np
import pytest
from pyspark.ml.classification import (
    DecisionTreeClassifier,
    GBTClassifier,
    RandomForestClassifier,
)
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors

from sparkimb import BalancedBaggingClassifier, BalancedEnsembleModel
from sparkimb.ml.feature_assembler import build_nominal_metadata

FEATURES = ["number", "word", "pair", "text", "coded"]


@pytest.fixture(scope="module")
def mixed_df(spark):
    """Every feature type, each with missing values. Labels are noise, so trees use them all."""
    generator = np.random.default_rng(0)

    def make_row(row_id):
        values = [
            float(generator.normal() * 1e-5),
            f"w{generator.integers(4)}",
            generator.normal(size=2).tolist(),
            Vectors.sparse(1000, {int(generator.integers(4)) * 300: float(generator.normal())}),
        ]
        values = [None if generator.random() < 0.1 else value for value in values]
        return row_id, int(generator.integers(3)), float(generator.integers(7)), *values

    df = spark.createDataFrame(
        [make_row(row_id) for row_id in range(600)], ["id", "y", "code", *FEATURES[:4]]
    )
    df = df.coalesce(1).withMetadata("code", build_nominal_metadata(7))
    return VectorAssembler(inputCols=["code"], outputCol="coded").transform(df)


def fit_bagging(df, estimator, member_count=2, **params):
    bagging = BalancedBaggingClassifier(
        estimator=estimator, n_estimators=member_count, feature_cols=FEATURES, on_missing="keep"
    )
    return bagging.setParams(**params).fit(df.where("id % 2 = 0"))


def collect_scores(model, df):
    rows = sorted(model.transform(df).collect())
    return np.array([[*row.rawPrediction, *row.probability, row.prediction] for row in rows])


def copy_without_tree_arrays(model):
    mllib_model = model.copy()
    mllib_model.trees = []
    return mllib_model


@pytest.mark.portable
def test_a_forest_scores_as_mllib_does_also_after_saving(mixed_df, tmp_path):
    df = mixed_df.selectExpr("*", "y + int(y = 2) AS label")  # No row has the label 2.
    model = fit_bagging(
        df, RandomForestClassifier(numTrees=3, maxDepth=6, featureSubsetStrategy="all")
    )
    model.save(str(tmp_path / "model"))
    loaded = BalancedEnsembleModel.load(tmp_path / "model")

    split_indices = {index for trees in loaded.trees for index, _ in trees.inputs}
    assert set(np.searchsorted([1, 7, 9, 1009], list(split_indices), "right")) == set(
        range(len(FEATURES))
    )
    assert np.array_equal(
        collect_scores(loaded, df), collect_scores(copy_without_tree_arrays(model), df)
    )


@pytest.mark.parametrize(
    "estimator",
    [
        lambda: DecisionTreeClassifier(maxDepth=20),
        lambda: RandomForestClassifier(numTrees=27, maxDepth=2),
        lambda: GBTClassifier(maxIter=3, maxDepth=3),
    ],
    ids=["deep", "many", "boosted"],
)
def test_other_trees_score_as_mllib_does(mixed_df, estimator):
    df = mixed_df.selectExpr("*", "int(y = 0) AS label")
    model = fit_bagging(df, estimator(), 1)

    assert len(model.trees) == 1
    assert collect_scores(model, df) == pytest.approx(
        collect_scores(copy_without_tree_arrays(model), df), abs=1e-14
    )


def test_trees_too_large_for_a_closure_are_scored_by_mllib(mixed_df):
    df = mixed_df.selectExpr("*", "y AS label")
    forest = RandomForestClassifier(numTrees=60, maxDepth=20, featureSubsetStrategy="all")
    exported, too_large = (
        fit_bagging(df, forest, 1),
        fit_bagging(df, forest, 1, max_broadcast_bytes=500_000),
    )

    # A node has two children, a feature, a threshold and three class probabilities.
    assert too_large.members[0].totalNumNodes * 7 * 8 > 500_000
    assert exported.trees and not too_large.trees
    assert collect_scores(too_large, df) == pytest.approx(collect_scores(exported, df), abs=1e-14)


def test_a_model_saved_without_arrays_still_scores(mixed_df, tmp_path):
    df = mixed_df.selectExpr("*", "y AS label")
    model = fit_bagging(df, DecisionTreeClassifier(maxDepth=2), 1)
    copy_without_tree_arrays(model).save(str(tmp_path / "model"))
    (file,) = (tmp_path / "model" / "metadata").glob("part-*")
    metadata = json.loads(file.read_text())
    del metadata["state"]["trees"]
    file.rename(file.with_name("edited.txt")).write_text(json.dumps(metadata))  # No checksum.

    loaded = BalancedEnsembleModel.load(tmp_path / "model")
    assert collect_scores(loaded, df) == pytest.approx(collect_scores(model, df), abs=1e-14)


def test_a_missing_feature_fails_the_query_even_if_no_split_reads_it(spark):
    df = spark.range(20, numPartitions=1).selectExpr("int(id < 5) label", "id a", "1 AS b")
    model = BalancedBaggingClassifier(n_estimators=1, feature_cols=["a", "b"]).fit(df)

    assert model.trees[0].inputs == [(0, None)]
    with pytest.raises(Exception, match="A value is missing"):
        model.transform(df.selectExpr("a", "nullif(a, 3) AS b")).collect()
    assert model.transform(df.limit(0)).collect() == []
