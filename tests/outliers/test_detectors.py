"""IsolationForest and OneClassSVM as stages."""

import datetime
from collections import Counter

import numpy as np
import pytest
from pyspark.errors import PythonException
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T
from sklearn import svm
from sklearn.metrics import recall_score, roc_auc_score

from sparkimb import (
    IsolationForest,
    OneClassSVM,
    SparkimbError,
    SparkimbWarning,
    compare,
    evaluate,
)
from sparkimb.data.columns import ColumnResolver
from sparkimb.data.sample import sample_features
from tests.sampling.support import LARGE_OFFSET

FEATURES = ["a.b `c`", "day", "shop", "list", "dense", "sparse"]
NUMBERS = np.random.default_rng(0).normal(size=(200, 6)) + 5 * (np.arange(200) < 10)[:, None]


@pytest.fixture(scope="module")
def mixed_df(spark):
    """The first ten rows lie far from the others."""
    rows = [
        (
            2**62 + i,
            LARGE_OFFSET + x[0],
            datetime.date(2020, 1, 1) + datetime.timedelta(int(10 * x[1])),
            "ABBC"[i % 4],
            x[2:4],
            Vectors.dense(x[4], 0) if i % 2 else Vectors.sparse(2, {0: x[4]}),
            Vectors.sparse(10**7, {9_000_000: x[5]}),
            {"k": i} if i % 3 else None,
            int(i < 10),
        )
        for i, x in enumerate(NUMBERS.tolist())
    ]
    data_types = [T.LongType(), T.DoubleType(), T.DateType(), T.StringType()]
    data_types += [T.ArrayType(T.DoubleType()), VectorUDT(), VectorUDT()]
    data_types += [T.MapType(T.StringType(), T.IntegerType()), T.IntegerType()]
    fields = map(T.StructField, ["id", *FEATURES, "score", "label"], data_types)
    return spark.createDataFrame(rows, T.StructType(list(fields)))


@pytest.fixture(scope="module")
def numeric_df(spark):
    rows = [
        (i, x, y, "odd" if i < 10 else "ok") for i, (x, y) in enumerate(NUMBERS[:, :2].tolist())
    ]
    return spark.createDataFrame(rows, "id long, x double, y double, kind string")


@pytest.fixture(scope="module")
def model(numeric_df):
    return OneClassSVM(feature_cols=["x", "y"], label_col="kind", normal_label="ok").fit(numeric_df)


@pytest.fixture(scope="module")
def mixed_model(mixed_df):
    return OneClassSVM(feature_cols=FEATURES, normal_label=0).fit(mixed_df)


def collect_scores(model, df):
    return [row.outlier_score for row in sorted(model.transform(df).collect())]


@pytest.mark.portable
@pytest.mark.parametrize("detector", [IsolationForest, OneClassSVM])
def test_mixed_features_are_scored_and_saved_and_input_columns_are_preserved(
    mixed_df, detector, tmp_path
):
    fitted = detector(feature_cols=FEATURES, normal_label=0, contamination=0.1).fit(mixed_df)
    fitted.save(str(tmp_path / "model"))
    loaded = type(fitted).load(tmp_path / "model")

    rows = sorted(fitted.transform(mixed_df.repartition(3)).collect())

    assert [row[:-2] for row in rows] == [tuple(row) for row in mixed_df.collect()]
    assert loaded.transform(mixed_df).schema[:-2] == mixed_df.schema
    assert sorted(loaded.transform(mixed_df).collect()) == rows
    assert all(row.is_outlier for row in rows[:10])
    assert sum(row.is_outlier for row in rows[10:]) == 19


def test_svm_of_the_normal_class_equals_scikit_learn(numeric_df, model):
    x = NUMBERS[:, :2]
    x = (x - x[10:].mean(axis=0)) / x[10:].std(axis=0)

    expected = -svm.OneClassSVM(nu=0.1).fit(x[10:]).score_samples(x)

    assert collect_scores(model, numeric_df) == pytest.approx(expected, abs=0.01)


def test_by_default_the_svm_flags_about_a_tenth_of_normal_rows(numeric_df, model):
    flags = [row.is_outlier for row in model.transform(numeric_df.where("kind = 'ok'")).collect()]

    assert np.mean(flags) == pytest.approx(0.1, abs=0.05)


def test_evaluate_accepts_both_output_columns(numeric_df, model):
    scored = model.transform(numeric_df).withColumn("label", F.expr("int(kind = 'odd')"))
    labels, flags, values = zip(
        *scored.select("label", "is_outlier", "outlier_score").collect(), strict=True
    )

    result = evaluate(scored, prediction_col="is_outlier", score_col="outlier_score")

    assert result["roc_auc"] == pytest.approx(roc_auc_score(labels, values))
    assert result["specificity"] == pytest.approx(recall_score(labels, flags, pos_label=0))


def test_one_seed_gives_one_model_on_any_partitioning(numeric_df):
    detector = IsolationForest(feature_cols=["x"], sample_size=50, n_estimators=5)

    first = collect_scores(detector.fit(numeric_df), numeric_df)

    assert (
        collect_scores(detector.fit(numeric_df.orderBy(F.desc("y")).repartition(5)), numeric_df)
        == first
    )
    assert collect_scores(detector.setParams(seed=-1).fit(numeric_df), numeric_df) != first


def test_duplicate_rows_are_sampled_proportionally(spark):
    df = spark.range(2000).selectExpr("if(id < 1200, -1, id) AS x")
    detector = IsolationForest(feature_cols=["x"], stable_input=True)

    sample = sample_features(
        detector._load_table(ColumnResolver(df), detector._create_storage(df)), [0], 400
    )

    counts = Counter(sample["dense_features"][:, 0])
    assert len(sample) == 400
    assert 210 < counts.pop(-1) < 270
    assert set(counts.values()) == {1}


def test_the_sample_and_the_model_stay_within_max_broadcast_bytes(spark):
    df = spark.range(20_000).selectExpr("id AS x")
    detector = IsolationForest(feature_cols=["x"], max_broadcast_bytes=600_000, n_estimators=5)

    with pytest.warns(SparkimbWarning, match="limits the sample"):
        assert 1000 < detector.fit(df).sample_rows < 10_000
    with pytest.raises(SparkimbError, match="model is larger"):
        detector.setParams(n_estimators=400).fit(df.limit(500))


def test_scores_stay_aligned_with_rows_across_batches(spark, model):
    df = spark.range(0, 95_000, 1, 1).selectExpr("id % 7 AS x", "0 AS y")

    groups = sorted(model.transform(df).groupBy("x", "outlier_score").count().collect())

    assert [row.outlier_score for row in groups] == collect_scores(model, df.limit(7))


def test_unseen_category_scores_higher(mixed_df, mixed_model):
    normal = mixed_df.where("label = 0 AND shop = 'B'")

    unseen = collect_scores(mixed_model, normal.withColumn("shop", F.lit("new")))

    assert np.all(np.greater(unseen, collect_scores(mixed_model, normal)))


@pytest.mark.portable
def test_missing_features_follow_on_missing(mixed_df, mixed_model):
    complete_scores, df_with_nulls = (
        collect_scores(mixed_model, mixed_df),
        mixed_df.toDF(*map("c{}".format, range(9))),
    )
    for index in range(1, 7):
        df_with_nulls = df_with_nulls.withColumn(
            f"c{index}", F.expr(f"if(c0 % 256 = {index}, NULL, c{index})")
        )
    df_with_nulls = df_with_nulls.toDF(*mixed_df.columns)
    keep_model, drop_model = (
        mixed_model.copy({mixed_model.on_missing: mode}) for mode in ("keep", "drop")
    )

    assert collect_scores(keep_model, df_with_nulls) == [
        complete_scores[0],
        *[None] * 6,
        *complete_scores[7:],
    ]
    assert collect_scores(drop_model, df_with_nulls) == [complete_scores[0], *complete_scores[7:]]
    with pytest.raises(PythonException, match=r"missing .* in column 'shop'"):
        collect_scores(mixed_model, df_with_nulls.where("id % 256 = 3"))
    with pytest.raises(SparkimbError, match="'shop' in 1 row"):
        OneClassSVM(feature_cols=FEATURES).fit(df_with_nulls)
    with pytest.warns(SparkimbWarning, match="6 rows"):
        assert (
            OneClassSVM(feature_cols=FEATURES, on_missing="keep").fit(df_with_nulls).sample_rows
            == 194
        )


def test_a_stream_is_scored(spark, numeric_df, model, tmp_path):
    numeric_df.write.parquet(str(tmp_path / "in"))
    scored = model.transform(
        spark.readStream.schema(numeric_df.schema).parquet(str(tmp_path / "in"))
    )

    writer = scored.writeStream.option("checkpointLocation", str(tmp_path / "progress"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()

    written = sorted(spark.read.parquet(str(tmp_path / "out")).collect())
    assert [row.outlier_score for row in written] == collect_scores(model, numeric_df)


def test_compare_takes_detectors_and_their_normal_label(numeric_df):
    # Unscaled, the noise would hide the other two features from the SVM.
    df = numeric_df.selectExpr(
        "x", "if(id = 50, NULL, y) AS y", "kind", "id * 37 % 100 * 1e3 AS noise"
    )
    others = {
        "forest": IsolationForest(normal_label="ok", n_estimators=30),
        "svm": OneClassSVM(feature_cols=["x", "y"], normal_label="ok", on_missing="drop"),
        "inherited": OneClassSVM(normal_label="ok", score_col="anomaly_score"),
    }
    params = {"label_col": "kind", "positive_label": "odd", "feature_cols": ["x", "y", "noise"]}
    params |= {"metric": "roc_auc", "samplers": [], "n_folds": 2, "on_missing": "keep"}

    result = compare(df, LogisticRegression(maxIter=1), others=others, **params)

    assert min(result[name].mean for name in others) > 0.95


@pytest.mark.parametrize("extreme", [2.0**31, -1e100])
def test_forest_detects_outliers_in_a_column_with_an_extreme_value(spark, extreme):
    x = np.random.default_rng(0).normal(0.2, 0.03, (2000, 2))
    x[:20, 0] += 0.5
    x[0, 0] = extreme
    df = spark.createDataFrame(list(enumerate(x.tolist())), "id long, features array<double>")

    scored = sorted(IsolationForest().fit(df).transform(df).collect())

    assert roc_auc_score(np.arange(2000) < 20, [row.outlier_score for row in scored]) > 0.99
    assert scored[0].is_outlier


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"feature_cols": ["z"]}, "no column 'z'"),
        ({"contamination": 0.6}, "contamination must be"),
        ({"max_samples": 1.5}, "max_samples must be"),
        ({"max_features": 2}, "only 1 features"),
        ({"score_col": "Y"}, "already has a column 'Y'"),
        ({"score_col": "is_outlier"}, "are both"),
        ({"normal_label": 0}, "no column 'label'"),
        ({"normal_label": 0, "label_col": "x"}, "both feature_cols and label_col"),
        ({"normal_label": "fine", "label_col": "kind"}, "Classes found: 'odd', 'ok'"),
    ],
    ids=str,
)
def test_error_names_the_invalid_parameter(numeric_df, params, message):
    with pytest.raises(SparkimbError, match=message):
        IsolationForest(**{"feature_cols": ["x"], "stable_input": True} | params).fit(numeric_df)


def test_invalid_tables_raise_at_fit_or_transform(numeric_df, model, mixed_df, mixed_model):
    with pytest.raises(SparkimbError, match="at least 2 rows"):
        OneClassSVM(feature_cols=["x"]).fit(numeric_df.limit(0))
    with pytest.raises(SparkimbError, match="'x' holds string categories"):
        model.transform(numeric_df.withColumn("x", F.col("kind")))
    with pytest.raises(PythonException, match="'list' holds an array of length 1"):
        collect_scores(mixed_model, mixed_df.withColumn("list", F.array(F.lit(1.0))))
