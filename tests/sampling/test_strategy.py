"""Every form of `sampling_strategy`, and every type of label."""

import pytest
from pyspark.sql import functions as F

from sparkimb import SMOTE, RandomOverSampler, RandomUnderSampler, SparkimbError, TomekLinks
from tests.sampling.support import make_1d_dataframe, run_sampler, to_multiset


def make_sized_dataframe(spark, **sizes):
    return make_1d_dataframe(
        spark, {label: range(count) for label, count in sizes.items()}, label_type="string"
    )


@pytest.mark.parametrize(
    ("sampler", "strategy", "expected"),
    [
        (RandomOverSampler, "auto", (20, 20, 20)),
        (RandomOverSampler, "minority", (10, 20, 20)),
        (RandomOverSampler, "not minority", (20, 20, 4)),
        (RandomOverSampler, "not majority", (20, 20, 20)),
        (RandomOverSampler, "all", (20, 20, 20)),
        (RandomOverSampler, 0.33, (10, 20, 7)),
        (RandomOverSampler, {"b": 25, "c": 5}, (10, 25, 5)),
        (RandomUnderSampler, "auto", (4, 4, 4)),
        (RandomUnderSampler, "majority", (10, 4, 4)),
        (RandomUnderSampler, "not minority", (4, 4, 4)),
        (RandomUnderSampler, "not majority", (4, 20, 4)),
        (RandomUnderSampler, "all", (4, 4, 4)),
        (RandomUnderSampler, 0.27, (10, 15, 4)),
        (RandomUnderSampler, {"b": 1, "c": 3}, (10, 1, 3)),
    ],
)
def test_a_strategy_gives_exact_sizes(spark, sampler, strategy, expected):
    outcome = run_sampler(
        sampler, make_sized_dataframe(spark, a=10, b=20, c=4), sampling_strategy=strategy
    )
    assert outcome.report.after == dict(zip("abc", expected, strict=True))


@pytest.mark.parametrize(
    ("strategy", "cleaned"),
    [
        ("auto", "ab"),
        ("majority", "b"),
        ("not minority", "ab"),
        ("not majority", "ac"),
        ("all", "abc"),
        (["b", "c"], "bc"),
    ],
)
def test_a_strategy_names_the_classes_that_a_cleaner_cleans(spark, strategy, cleaned):
    # The links are 0-1, 10-11 and 20-21, so each class has two linked rows.
    classes = {"a": [0, 10, 100, 101], "b": [1, 20, 200, 201, 202], "c": [11, 21, 400]}
    df = make_1d_dataframe(spark, classes, label_type="string")

    outcome = run_sampler(TomekLinks, df, feature_cols=["x"], sampling_strategy=strategy)

    for label, values in classes.items():
        assert outcome.get_x_values(label) == (values[2:] if label in cleaned else values)


def test_a_ratio_is_rounded_to_nearest(spark):
    df = make_sized_dataframe(spark, a=200, b=113)
    outcome = run_sampler(SMOTE, df, feature_cols=["x"], sampling_strategy=0.57)
    assert outcome.report.after == {"a": 200, "b": 114}


def test_equal_class_sizes_are_ordered_by_label(spark):
    outcome = run_sampler(
        RandomOverSampler, make_sized_dataframe(spark, z=3, m=8, b=3), sampling_strategy="minority"
    )
    assert outcome.report.after == {"b": 8, "m": 8, "z": 3}


@pytest.mark.parametrize(
    ("label_type", "minority", "majority"),
    [
        ("int", 0, 1),
        ("tinyint", -1, 1),
        ("bigint", 2**62 + 1, 2**62),
        ("double", 1.0, 0.0),
        ("string", "needs review", "ok"),
        ("boolean", False, True),
    ],
)
def test_minority_class_is_oversampled_and_label_type_is_preserved(
    spark, label_type, minority, majority
):
    df = make_1d_dataframe(spark, {minority: range(3), majority: range(9)}, label_type=label_type)

    outcome = run_sampler(SMOTE, df, feature_cols=["x"], k_neighbors=2)

    assert outcome.report.after == {minority: 9, majority: 9}
    assert outcome.data.dtypes == df.dtypes


def test_hundreds_of_classes_are_each_oversampled_from_their_own_rows(spark):
    classes = {label: range(100 * label, 100 * label + 3 + label % 4) for label in range(200)}

    outcome = run_sampler(
        SMOTE, make_1d_dataframe(spark, classes), feature_cols=["x"], k_neighbors=2
    )

    assert outcome.report.after == dict.fromkeys(classes, 6)
    assert all(row.x // 100 == row.label for row in outcome.rows)


@pytest.mark.parametrize(
    ("sampler", "strategy"),
    [(SMOTE, 0.5), (RandomOverSampler, {"b": 8}), (RandomUnderSampler, 0.5)],
)
def test_a_target_already_met_gives_the_input_and_a_note(spark, sampler, strategy):
    df = make_sized_dataframe(spark, a=10, b=8)

    outcome = run_sampler(sampler, df, feature_cols=["x"], sampling_strategy=strategy)

    assert to_multiset(outcome.rows) == to_multiset(df.collect())
    assert outcome.report.notes


def test_a_cleaner_still_cleans_a_balanced_table(spark):
    outcome = run_sampler(
        TomekLinks, make_1d_dataframe(spark, {0: [0, 50], 1: [1, 200]}), feature_cols=["x"]
    )
    assert (outcome.get_x_values(0), outcome.get_x_values(1)) == ([0, 50], [200])


@pytest.mark.parametrize(
    ("sampler", "strategy"),
    [(SMOTE, {"absent": 30}), (RandomUnderSampler, {"absent": 1}), (TomekLinks, ["absent"])],
)
def test_an_absent_label_is_an_error_that_lists_the_classes(spark, sampler, strategy):
    df = make_sized_dataframe(spark, common=9, scarce=6)
    with pytest.raises(SparkimbError) as error:
        sampler(feature_cols=["x"], sampling_strategy=strategy).resample(df)
    assert all(word in str(error.value) for word in ("absent", "common", "scarce"))


@pytest.mark.parametrize(
    ("sampler", "strategy"),
    [
        (SMOTE, "most"),
        (SMOTE, 0.0),
        (SMOTE, 1.5),
        (SMOTE, float("nan")),
        (SMOTE, [True]),
        (RandomUnderSampler, {False: -1}),
        (TomekLinks, 0.5),
        (TomekLinks, {False: 3}),
    ],
)
def test_invalid_strategy_raises(spark, sampler, strategy):
    df = spark.range(20).select("id", (F.col("id") < 7).alias("label"))
    with pytest.raises(SparkimbError, match="sampling_strategy"):
        sampler(feature_cols=["id"], sampling_strategy=strategy).resample(df)
