"""Class weights, and the weights that samplers add."""

from collections import Counter

import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

from sparkimb import (
    ClassWeighter,
    ClassWeighterModel,
    RandomOverSampler,
    RandomUnderSampler,
    SparkimbError,
    TomekLinks,
)


@pytest.fixture
def labeled_df(spark):
    return spark.range(0, 10, 1, 1).selectExpr(
        "int(id >= 8) AS label", "id AS x", "if(id = 9, 3, 1) AS size", "id - 1 AS signed"
    )


def collect_label_weights(df):
    return {(row.label, row.weight) for row in df.collect()}


@pytest.mark.parametrize(
    "label",
    [
        "id < 7",
        "double(id div 150)",
        "cast(id div 150 AS decimal(9, 2))",
        "int(sqrt(id))",
        "concat('it\\'s \"', int(sqrt(id)))",
        "concat('\\'', id div 150)",
    ],
)
def test_balanced_weights_match_scikit_learn(spark, label):
    df = spark.range(0, 400, 1, 2).selectExpr("id AS weight", f"{label} AS `a.b`")
    weighted = ClassWeighter(label_col="a.b", weight_col="w w").fit(df).transform(df)
    _, labels, weights = zip(*weighted.collect(), strict=True)

    classes, class_indices = np.unique(labels, return_inverse=True)
    expected = compute_class_weight("balanced", classes=np.arange(len(classes)), y=class_indices)
    assert weights == pytest.approx(expected[class_indices], rel=1e-12)
    assert len(weights) == 400
    assert weighted.schema[:-1] == df.schema


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"weights": {"1": 7}}, {0: 1, 1: 7}),
        ({"miss_cost": 20}, {0: 1, 1: 20}),
        ({"miss_cost": 20, "false_alarm_cost": 2, "positive_label": 0}, {0: 20, 1: 2}),
    ],
)
def test_explicit_weights_and_costs_set_the_class_weights(labeled_df, params, expected):
    assert ClassWeighter(**params).fit(labeled_df).class_weights == expected


def test_costs_treat_the_string_true_as_the_positive_class(labeled_df):
    string_label_df = labeled_df.selectExpr("string(label = 1) AS label")
    assert ClassWeighter(miss_cost=9).fit(string_label_df).class_weights == {"false": 1, "true": 9}


def test_multiply_balances_existing_weights(labeled_df):
    weighted = ClassWeighter(weight_col="size", multiply=True).fit(labeled_df).transform(labeled_df)
    assert weighted.columns == labeled_df.columns
    assert [row.size for row in weighted.collect()] == [0.75] * 8 + [1.5, 4.5]


@pytest.mark.portable
def test_a_saved_model_adds_weights_to_other_dataframes(spark, labeled_df, tmp_path):
    ClassWeighter(weights={1: 4}).save(str(tmp_path / "weighter"))
    ClassWeighter.load(tmp_path / "weighter").fit(labeled_df).save(str(tmp_path / "model"))
    model = ClassWeighterModel.load(tmp_path / "model")

    other_df = spark.sql("SELECT explode(array(1D, 0.5D, NULL)) AS label")
    assert collect_label_weights(model.transform(other_df)) == {(1, 4), (0.5, 1), (None, 1)}
    assert model.transform(labeled_df.drop("label")).columns == ["x", "size", "signed"]
    with pytest.raises(SparkimbError, match="type it had at fit"):
        model.transform(spark.sql("SELECT 'yes' AS label"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"weight_col": "size"}, "multiply=True"),
        ({"multiply": True}, "no column 'weight'"),
        ({"weight_col": "signed", "multiply": True}, "negative in 1 of"),
        ({"weights": {2: 1}}, "not a class"),
        ({"weights": {1: -1}}, "at least 0"),
        ({"weights": {0: 0, 1: 0}}, "0 for every class"),
        ({"weights": "balanced", "miss_cost": 2}, "not both"),
        ({"label_col": "x", "miss_cost": 2}, "Set positive_label"),
        ({"label_col": "nullable"}, "null or NaN in 2 of"),
    ],
)
def test_invalid_params_raise(labeled_df, params, message):
    with pytest.raises(SparkimbError, match=message):
        ClassWeighter(**params).fit(labeled_df.selectExpr("*", "nullif(label, 1) AS nullable"))


def test_undersampling_weights_compensate_for_removed_rows(spark, labeled_df):
    df = labeled_df.union(spark.sql("SELECT NULL, 10, 1, 1"))
    data = RandomUnderSampler(weight_col="weight", on_missing="keep").transform(df)
    assert collect_label_weights(data) == {(0, 4), (1, 1), (None, 1)}


@pytest.mark.parametrize("sampler", [TomekLinks, RandomOverSampler])
def test_any_sampler_restores_the_class_totals(labeled_df, sampler):
    rows = sampler(feature_cols=["x"], weight_col="weight").transform(labeled_df).collect()
    totals = Counter()
    for row in rows:
        totals[row.label] += row.weight
    assert len(rows) != 10
    assert totals == pytest.approx({0: 8, 1: 2})


@pytest.mark.parametrize("name", ["size", "origin"])
def test_a_sampler_raises_if_weight_col_is_already_used(labeled_df, name):
    with pytest.raises(SparkimbError, match="weight_col"):
        RandomUnderSampler(weight_col=name, provenance_col="origin").transform(labeled_df)
