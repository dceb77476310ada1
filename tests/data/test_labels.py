"""Label matching in every parameter, and classes and groups under collations."""

from collections import Counter

import pyspark
import pytest
from pyspark.ml.classification import LogisticRegression

from sparkimb import (
    SMOTE,
    ClassWeighter,
    IsolationForest,
    RandomUnderSampler,
    SamplerChain,
    SparkimbError,
    StratifiedFolds,
    compare,
    evaluate,
)
from sparkimb.data.label_matching import index_by_class
from sparkimb.data.labels import find_label_index
from sparkimb.data.row_hash import build_equality_key_sql

pytestmark = pytest.mark.portable
requires_collations = pytest.mark.skipif(
    pyspark.__version__ < "4", reason="Collations need Spark 4."
)

#: For each collation, three spellings of one class. The first is the bytewise minimum.
SPELLINGS = {
    "UTF8_LCASE": ("FRAUD", "Fraud", "fraud"),
    "UNICODE_CI_AI": ("FRAUD", "fraud", "fräud"),
}


@pytest.mark.parametrize(
    ("label", "labels", "expected_index"),
    [
        ("true", [0, 1], 1),
        ("0", [False, True], 0),
        (1, ["false", "true"], 1),
        ("1.0", ["0", "1"], 1),
        (True, [0.0, 1.0], 1),
        ("01", ["01", "1"], 0),
    ],
)
def test_a_label_matches_by_value(label, labels, expected_index):
    assert find_label_index(label, labels, "positive_label") == expected_index


def test_an_ambiguous_or_repeated_label_is_an_error():
    with pytest.raises(SparkimbError, match="could be any of"):
        find_label_index(1, ["01", "1"], "positive_label")
    with pytest.raises(SparkimbError, match="keys 1 and 'true', which name the same class"):
        index_by_class({1: 5, "true": 7}, [0, 1], "weights")


def test_every_label_parameter_accepts_the_same_spelling(spark):
    df = spark.range(0, 8, 1, 1).selectExpr("int(id < 3) AS label", "double(id) AS probability")
    assert evaluate(df, positive_label="true", stable_input=True).positive_label == 1
    assert ClassWeighter(weights={"true": 5}).fit(df).class_weights == {0: 1, 1: 5}
    assert ClassWeighter(miss_cost=5, positive_label="false").fit(df).class_weights == {0: 5, 1: 1}
    sampler = RandomUnderSampler(sampling_strategy={"false": 4}, stable_input=True)
    assert sampler.resample(df).report.after == {0: 4, 1: 3}
    forest = IsolationForest(feature_cols=["probability"], normal_label="false", n_estimators=2)
    assert forest.fit(df).sample_rows == 5


@pytest.fixture(scope="module", params=SPELLINGS)
def collated_df(request, spark):
    """Six rows of one class, of which one has its minimum spelling, and twelve of "ok"."""
    min_spelling, *other_spellings = SPELLINGS[request.param]
    labels = [
        *other_spellings,
        *other_spellings,
        other_spellings[0],
        min_spelling,
        *["ok", "OK"] * 6,
    ]
    rows = [(float(index), label) for index, label in enumerate(labels)]
    df = spark.createDataFrame(rows, "x double, label string").coalesce(1)
    return df.selectExpr("x", f"label COLLATE {request.param} AS label")


@requires_collations
def test_samplers_treat_equal_spellings_as_one_class(collated_df):
    smote = SMOTE(feature_cols=["x"], sampling_strategy={"fRaUd": 10}, stable_input=True)
    result = smote.resample(collated_df)
    assert result.report.before == {"FRAUD": 6, "OK": 12}
    assert result.data.schema == collated_df.schema
    assert sorted(row[1] for row in result.data.groupBy("label").count().collect()) == [10, 12]


@requires_collations
def test_a_chain_tracks_a_class_whose_minimum_spelling_is_removed(spark):
    labels = ["A", *["a"] * 40, *["b"] * 4]
    df = spark.createDataFrame([(label,) for label in labels], "label string COLLATE UTF8_LCASE")
    samplers = [RandomUnderSampler(sampling_strategy={"a": count}) for count in (3, 2)]
    result = SamplerChain(steps=samplers, stable_input=True).resample(df.coalesce(1))
    assert Counter(row.label for row in result.data.collect()) == {"a": 2, "b": 4}
    assert result.report.after == {"A": 2, "b": 4}


@requires_collations
def test_weights_follow_the_collation(collated_df):
    model = ClassWeighter(weights={"fRaUd": 5}).fit(collated_df)
    assert model.class_weights == {"FRAUD": 5, "OK": 1}
    assert [row.weight for row in model.transform(collated_df).collect()] == [5] * 6 + [1] * 12


@requires_collations
def test_weighting_classes_that_a_collation_merges_raises(spark):
    df = spark.createDataFrame([("a",), ("A",)], "label string")
    with pytest.raises(SparkimbError, match="UTF8_LCASE, under which 'a' equals another"):
        ClassWeighter().fit(df).transform(df.selectExpr("label COLLATE UTF8_LCASE AS label"))


@requires_collations
def test_scores_follow_the_collation(collated_df):
    df = collated_df.selectExpr("label", "-x AS s", "if(x < 4, 'frAUD', 'Ok') AS prediction")
    scores = evaluate(df, score_col="s", positive_label="fRaUd", stable_input=True)
    assert scores.labels == ["FRAUD", "OK"]
    assert scores.confusion.tolist() == [[4, 2], [0, 12]]
    assert scores["roc_auc"] == 1


@requires_collations
@pytest.mark.parametrize("collated_df", ["UNICODE_CI_AI"], indirect=True)
def test_compare_follows_the_collation(collated_df):
    result = compare(
        collated_df,
        LogisticRegression(maxIter=1),
        feature_cols=["x"],
        positive_label="fRaUd",
        metric="roc_auc",
        samplers=["random_under_sampler"],
        n_folds=2,
    )
    assert result["random_under_sampler"].training_rows == 6
    assert result["random_under_sampler"].mean == 1


MIXED_CASE_SQL = "concat(if(id % 2 = 0, 'É', 'é'), id % 5)"
GROUP_SQL = {
    "UTF8_LCASE": f"{MIXED_CASE_SQL} COLLATE UTF8_LCASE",
    "ICU": "concat(if(id % 2 = 0, 'é', 'e'), id % 5) COLLATE UNICODE_AI",
    "nested": f"struct({MIXED_CASE_SQL} COLLATE UTF8_LCASE AS name)",
    "map": "if(id % 2 = 0, map(1, id % 5, 2, 0), map(2, 0, 1, id % 5))",
}


@requires_collations
@pytest.mark.parametrize("group_sql", GROUP_SQL.values(), ids=GROUP_SQL)
def test_equal_groups_stay_in_one_fold(spark, group_sql):
    df = spark.range(0, 20, 1, 2).selectExpr("id", "id % 2 AS label", f"{group_sql} AS customer")
    df_with_folds = StratifiedFolds(n_folds=5, group_col="customer", stable_input=True).run(df).data
    pairs = {(row.id % 5, row.fold) for row in df_with_folds.select("id", "fold").collect()}
    assert len(pairs) == len({fold for _, fold in pairs}) == 5


@requires_collations
@pytest.mark.usefixtures("compiled_queries")
def test_equal_groups_are_scored_together(spark):
    df = spark.range(0, 12, 1, 2).selectExpr(
        "id % 2 AS label",
        "id % 2 AS prediction",
        "collate(array('é', 'E', NULL)[int(id % 3)], 'UNICODE_CI_AI') AS city",
        "if(id < 6, 'a ', 'A') COLLATE UTF8_LCASE_RTRIM AS shop",
    )
    groups = evaluate(df, group_by=["city", "shop"]).select("city", "shop", "rows", "tp")
    assert set(map(tuple, groups.collect())) == {("E", "A", 8, 4), (None, "A", 4, 2)}


@requires_collations
@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UTF8_LCASE_RTRIM", "UTF8_BINARY_RTRIM"])
def test_equality_keys_agree_with_spark(spark, collation):
    words = ["ΟΔΟΣ", "οδος", "οδοσ", "İ", "i\u0307", "i", "I", "\u0131", "ß", "ẞ", "ss", "i ", " i"]
    df = spark.createDataFrame([(word,) for word in words], f"word string COLLATE {collation}")
    df_with_keys = df.coalesce(1).selectExpr(
        "word", f"{build_equality_key_sql(df.schema[0])} AS key"
    )
    pairs = df_with_keys.crossJoin(df_with_keys.toDF("other_word", "other_key"))
    assert pairs.where("(word = other_word) != (key = other_key)").collect() == []
