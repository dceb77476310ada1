"""With 40 columns, a plan whose optimization time doubled with each column would never finish."""

import pytest
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.sql import functions as F

import sparkimb as si

FEATURE_NAMES = [f"x{index}" for index in range(40)]
FEATURE_PARAMS = {"feature_cols": FEATURE_NAMES}
STABLE_PARAMS = {**FEATURE_PARAMS, "stable_input": True}
DROP_PARAMS = {**STABLE_PARAMS, "on_missing": "drop"}
STUMP_PARAMS = {"n_estimators": 1, "max_depth": 1}
#: A transformation, and its output row count for 60 rows of class 0 and 20 of class 1.
CASES = {
    "checkpoint": (lambda df: si.SMOTE(**FEATURE_PARAMS).transform(df), 120),
    "smote": (lambda df: si.SMOTE(**DROP_PARAMS).transform(df), 120),
    "tomek": (lambda df: si.TomekLinks(**DROP_PARAMS).transform(df), 79),
    "near_miss": (lambda df: si.NearMiss(**STABLE_PARAMS).transform(df), 40),
    "random_over": (lambda df: si.RandomOverSampler(stable_input=True).transform(df), 120),
    "chain": (
        lambda df: si.SamplerChain(steps=["tomek", "smote"], **DROP_PARAMS).transform(df),
        118,
    ),
    "split": (lambda df: si.stratified_split(df.union(df), [1, 1], stable_input=True)[0], 80),
    "class_weighter": (lambda df: si.ClassWeighter().fit(df).transform(df), 80),
    "isolation_forest": (
        lambda df: si.IsolationForest(n_estimators=2, **DROP_PARAMS).fit(df).transform(df),
        80,
    ),
    "dbscan": (lambda df: si.DBSCANOutliers(**DROP_PARAMS).transform(df), 80),
    "balanced_forest": (
        lambda df: (
            si.BalancedRandomForestClassifier(**STUMP_PARAMS, **FEATURE_PARAMS)
            .fit(df)
            .transform(df)
        ),
        80,
    ),
}
PORTABLE_CASES = ("checkpoint", "tomek")


@pytest.fixture(scope="module")
def wide_df(spark, tmp_path_factory):
    """The rows lie on a line, and there is one Tomek link."""
    path = str(tmp_path_factory.mktemp("wide") / "rows")
    features = [f"(id * 10 - if(id < 60, 0, 9)) * 1D AS {name}" for name in FEATURE_NAMES]
    df = spark.range(0, 80, 1, 1).selectExpr("id", "int(id >= 60) AS label", *features)
    df.write.parquet(path)
    return spark.read.parquet(path).dropna()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.portable) if name in PORTABLE_CASES else name
        for name in CASES
    ],
)
def test_a_filtered_table_gives_a_result_that_can_be_filtered_and_joined(spark, wide_df, name):
    transform, expected_count = CASES[name]
    classes = spark.range(2).select(F.col("id").alias("label"))

    assert (
        transform(wide_df).dropna(subset=FEATURE_NAMES).join(classes, "label").count()
        == expected_count
    )


def test_scratch_supports_a_wide_table(wide_df, tmp_path):
    sampler = si.TomekLinks(**FEATURE_PARAMS, on_missing="drop", scratch=tmp_path)
    assert sampler.transform(wide_df).where("x0 >= 0").count() == 79


def test_compare_supports_a_wide_table(wide_df):
    others = {"forest": si.IsolationForest(n_estimators=2)}
    params = {"metric": "roc_auc", "samplers": ["tomek"], "n_folds": 2, "on_missing": "drop"}

    result = si.compare(
        wide_df, DecisionTreeClassifier(maxDepth=1), others=others, **params, **FEATURE_PARAMS
    )

    assert result["tomek_links"].mean > 0.9
