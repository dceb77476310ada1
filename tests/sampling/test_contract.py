"""The contract that every sampler satisfies."""

import random
from collections import Counter

import pytest
from pyspark.ml import Pipeline, Transformer
from pyspark.sql import functions as F

from sparkimb import (
    SMOTE,
    SMOTEENN,
    KMeansSMOTE,
    RandomOverSampler,
    SMOTETomek,
    SparkimbError,
    TomekLinks,
)
from sparkimb.sampling.base import BaseOverSampler
from sparkimb.sampling.registry import get_sampler_classes
from tests.sampling.contract_tables import CONTRACT_TABLES
from tests.sampling.support import TIED, make_1d_dataframe, run_sampler, to_multiset

COMBINED = (SMOTETomek, SMOTEENN)
OVERSAMPLERS = (BaseOverSampler, *COMBINED)


def get_params(sampler, table):
    """Return the sampler's parameters. Classes are mixed randomly, so none dominates a cluster."""
    return table.params | ({"cluster_balance_threshold": 0.0} if sampler is KMeansSMOTE else {})


@pytest.fixture(scope="module", params=sorted(get_sampler_classes()))
def sampler(request):
    return get_sampler_classes()[request.param]


@pytest.fixture(scope="module", params=CONTRACT_TABLES)
def table(request):
    return CONTRACT_TABLES[request.param]


@pytest.fixture(scope="module")
def input_df(spark, table):
    return spark.createDataFrame(table.make_rows(), table.schema)


@pytest.fixture(scope="module")
def input_rows(input_df):
    return input_df.collect()


@pytest.fixture(scope="module")
def outcome(sampler, table, input_df):
    return run_sampler(sampler, input_df, **get_params(sampler, table))


def test_columns_keep_their_order_types_and_metadata(table, outcome):
    def describe_fields(schema):
        return [(field.name, field.dataType, field.metadata) for field in schema]

    assert describe_fields(outcome.data.schema) == describe_fields(table.schema)


@pytest.mark.portable
def test_kept_rows_are_unchanged(sampler, table, input_df, outcome, input_rows):
    before, after = to_multiset(input_rows), to_multiset(outcome.rows)
    if sampler in COMBINED:
        assert before & after and after - before
        assert after < to_multiset(run_sampler(SMOTE, input_df, **table.params).rows)
    else:
        assert before < after if issubclass(sampler, OVERSAMPLERS) else after < before


def test_other_columns_are_copied_together_from_a_row_of_the_same_class(table, outcome, input_rows):
    names = [name for name in table.schema.names if name not in table.params["feature_cols"]]

    def select_other_columns(rows):
        return set(to_multiset([row[name] for name in names] for row in rows))

    assert select_other_columns(outcome.rows) <= select_other_columns(input_rows)


def test_report_matches_the_output(sampler, table, outcome, input_rows):
    label_col, feature_cols = table.params["label_col"], table.params["feature_cols"]
    report, before = outcome.report, Counter(row[label_col] for row in input_rows)
    majority_label, *_, minority_label = (label for label, _ in before.most_common())
    assert report.before == before
    assert report.adjustments == []
    expected_search = ("exact", 1.0) if sampler.reads_features else (None, None)
    assert (report.search, report.recall) == expected_search
    if sampler in COMBINED:
        assert report.steps[0].after == dict.fromkeys(before, before[majority_label])
        assert report.steps[1].after == report.after != report.steps[0].after
    elif issubclass(sampler, OVERSAMPLERS):
        assert report.after == dict.fromkeys(before, before[majority_label])
    else:
        assert report.after[minority_label] == before[minority_label]
        assert report.copied_cols == []
    if issubclass(sampler, OVERSAMPLERS) and sampler.reads_features:
        generated = (label_col, *feature_cols)
        assert report.copied_cols == [c for c in table.schema.names if c not in generated]


def test_a_second_action_gives_the_same_rows(outcome):
    assert to_multiset(outcome.data.collect()) == to_multiset(outcome.rows)


def test_row_order_and_partitioning_do_not_change_the_rows(spark, sampler, table, outcome):
    rows = table.make_rows()
    random.Random(0).shuffle(rows)
    shuffled = spark.createDataFrame(rows, table.schema).repartition(5, table.schema.names[4])
    spark_conf = spark.sql("SET").collect()

    resampled = sampler(**get_params(sampler, table), stable_input=True).transform(shuffled)

    assert to_multiset(resampled.collect()) == to_multiset(outcome.rows)
    assert spark.sql("SET").collect() == spark_conf


def test_a_table_too_large_to_broadcast_gives_the_same_rows(sampler, table, input_df, outcome):
    distributed = run_sampler(
        sampler, input_df, **get_params(sampler, table), max_broadcast_bytes=1
    )
    assert to_multiset(distributed.rows) == to_multiset(outcome.rows)


@pytest.mark.parametrize("table", ["edge_cases"], indirect=True)  # Only its distances tie.
def test_seed_changes_the_output_of_every_randomized_sampler(sampler, table, input_df, outcome):
    reseeded = run_sampler(sampler, input_df, **get_params(sampler, table) | {"seed": 8})
    assert (to_multiset(reseeded.rows) == to_multiset(outcome.rows)) == (sampler is TomekLinks)


def test_nondeterministic_input_gives_a_consistent_output(spark, sampler):
    random_value = F.udf(lambda: random.SystemRandom().random(), "double").asNondeterministic()
    df = spark.range(0, 200, 1, 2).select(
        random_value().alias("x"),
        (random_value() < 0.25).alias("label"),
        F.current_timestamp().alias("read_at"),
    )

    outcome = run_sampler(sampler, df, feature_cols=["x"])

    assert sum(outcome.report.before.values()) == 200
    assert len({row.read_at for row in outcome.rows}) == 1
    assert to_multiset(outcome.data.collect()) == to_multiset(outcome.rows)


def test_provenance_marks_exactly_the_synthetic_rows(spark, sampler):
    df = TIED.to_dataframe(spark)
    outcome = run_sampler(sampler, df, id_col="id", provenance_col="origin")

    assert outcome.data.columns == [*df.columns, "origin"]
    assert outcome.data.schema["origin"].dataType.simpleString() == (
        "struct<is_new:boolean,source_id:bigint,neighbor_id:bigint,u:double>"
    )
    synthetic_count = 74 if issubclass(sampler, OVERSAMPLERS) else 0
    assert (
        0 < len(outcome.synthetic_rows) <= synthetic_count
        if sampler in COMBINED
        else len(outcome.synthetic_rows) == synthetic_count
    )
    assert "id" not in outcome.report.copied_cols
    for row in outcome.rows:
        assert row.origin.is_new is (row.id is None)
        if row.origin.is_new:
            assert TIED.labels[row.origin.source_id] == row.label
            assert (row.origin.neighbor_id is None) == (sampler is RandomOverSampler)


def test_missing_features_count_in_their_class_and_missing_labels_pass_through(spark, sampler):
    missing_values = [None, float("nan"), float("inf")]
    df = make_1d_dataframe(
        spark,
        {0: [*range(0, 40, 2), None], 1: [1, 3.5, 9, 11, 13, 16.5, *missing_values], None: [5]},
    )

    outcome = run_sampler(sampler, df, feature_cols=["x"], on_missing="keep")

    assert outcome.report.before == {0: 21, 1: 9}
    ids = Counter(row.id for row in outcome.rows)
    assert ids[30] == 1
    # Each of the 9 minority rows is a base sample once or twice.
    if sampler in (SMOTE, RandomOverSampler):
        assert {ids[i] for i in (27, 28, 29)} <= {2, 3}
    if issubclass(sampler, OVERSAMPLERS):
        oversampled = outcome.report.steps[0] if sampler in COMBINED else outcome.report
        assert oversampled.after == {0: 21, 1: 21}


def test_one_class_is_an_error_that_lists_it(spark, sampler):
    df = spark.range(9).select("id", F.lit("only_class").alias("label"))
    with pytest.raises(SparkimbError, match="only_class"):
        sampler(feature_cols=["id"]).resample(df)


def test_a_stream_is_an_error_that_names_foreach_batch(spark, sampler):
    stream = spark.readStream.format("rate").load()
    with pytest.raises(SparkimbError, match="foreachBatch"):
        sampler(label_col="value", feature_cols=["timestamp"]).transform(stream)


def test_id_columns_are_not_inferred_as_features(spark, sampler):
    df = spark.range(9).select(F.col("id").alias("customer"), (F.col("id") < 3).alias("label"))
    if sampler.reads_features:
        with pytest.raises(SparkimbError, match="customer"):
            sampler().resample(df)
    else:
        assert sampler().transform(df).count() == (12 if issubclass(sampler, OVERSAMPLERS) else 6)


def test_pyspark_pipeline_raises_for_a_sampler(spark, sampler):
    assert not issubclass(sampler, Transformer)
    with pytest.raises(SparkimbError, match=r"sparkimb\.Pipeline"):
        Pipeline(stages=[sampler()]).fit(TIED.to_dataframe(spark))
