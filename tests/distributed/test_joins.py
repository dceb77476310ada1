"""Spark broadcasts nothing that grows with the table, in sparkimb's joins or in a user's."""

import io
import re
from contextlib import contextmanager, redirect_stdout
from functools import partial

import pytest
from pyspark.sql import functions as F

import sparkimb
from sparkimb.sampling.registry import get_sampler_classes

pytestmark = pytest.mark.filterwarnings("ignore::sparkimb.SparkimbWarning")

ROW_COUNT = 1_600
FEATURES = {"feature_cols": ["amount", "age"], "on_missing": "keep"}
THRESHOLD = "spark.sql.autoBroadcastJoinThreshold"
DEFAULT_LIMIT = 64 << 20
#: A lower bound for a row of a broadcast hash table.
HASHED_ROW_BYTES = 64


@pytest.fixture(scope="module")
def df(spark):
    """An id, strings, nulls in a feature and in a copied column, and 100 duplicate rows."""
    ids = spark.range(ROW_COUNT, numPartitions=2).selectExpr(f"id % {ROW_COUNT - 100} AS id")
    return ids.selectExpr(
        "id",
        "int(id % 10 = 0) AS label",
        "pmod(hash(id), 1000) + if(id % 10 = 0, 800D, 0D) AS amount",
        "if(id % 97 = 0, NULL, pmod(hash(id, 1), 60)) AS age",
        "if(id % 7 = 0, NULL, concat('merchant ', id % 300)) AS merchant",
    )


def get_join_operators(df, threshold):
    """Return the physical joins of `df`, outermost first, at the broadcast `threshold`."""
    conf = df.sparkSession.conf
    previous = conf.get(THRESHOLD)
    conf.set(THRESHOLD, threshold)
    try:
        with redirect_stdout(io.StringIO()) as plan:
            df.select("*").explain()
    finally:
        conf.set(THRESHOLD, previous)
    return re.findall(r"(\w+Join|CartesianProduct) ", plan.getvalue())


def assert_joins_ignore_estimates(df):
    operators = get_join_operators(df, -1)
    assert get_join_operators(df, 2**63 - 1) == operators
    return operators


@contextmanager
def check_joins(spark, limit=DEFAULT_LIMIT):
    """Check each join when it is created, including those that are stored or collected."""
    frame_class = type(spark.range(0))
    join, operators = frame_class.join, []

    def checked_join(left, right, *args, **kwargs):
        joined = join(left, right, *args, **kwargs)
        operators.append(assert_joins_ignore_estimates(joined)[0])
        if operators[-1].startswith("Broadcast"):
            assert right.count() * HASHED_ROW_BYTES <= limit
        return joined

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frame_class, "join", checked_join)
        yield operators


def is_broadcast_by_user_join(result, threshold):
    larger = result.sparkSession.range(10**15).toDF("key")
    joined = larger.join(result, larger["key"] == result[1], "left")  # A label, or a neighbor's id.
    return get_join_operators(joined, threshold)[0].startswith("Broadcast")


def resample(sampler, df, **params):
    return sampler(**FEATURES, **params).transform(df)


def get_first_split(df, **params):
    return sparkimb.stratified_split(df, [0.8, 0.2], **params)[0]


CALLS = {
    **{sampler.__name__: partial(resample, sampler) for sampler in get_sampler_classes().values()},
    "shrinkage": partial(resample, sparkimb.RandomOverSampler, shrinkage=1.0),
    "chain": partial(resample, sparkimb.SamplerChain, steps=["random_under", "tomek"]),
    "kneighbors": partial(sparkimb.kneighbors, **FEATURES),
    "dbscan": partial(resample, sparkimb.DBSCANOutliers, eps=0.1),
    "split": get_first_split,
    "folds": sparkimb.stratified_folds,
    "grouped folds": partial(sparkimb.stratified_folds, group_col="id"),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_join_depends_on_an_estimate_and_no_result_is_underestimated(spark, df, name):
    with check_joins(spark):
        result = CALLS[name](df)

    assert_joins_ignore_estimates(result)
    # The smallest of these results has 300 rows of 50 bytes.
    assert not is_broadcast_by_user_join(result, threshold=4096)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("SMOTE", marks=pytest.mark.portable),
        *["RandomOverSampler", "TomekLinks", "dbscan", "split"],
    ],
)
def test_nothing_is_broadcast_above_the_limit(spark, df, name):
    with check_joins(spark, limit=1) as operators:
        result = CALLS[name](df, max_broadcast_bytes=1)

    assert set(operators) == {"SortMergeJoin"}
    assert not is_broadcast_by_user_join(result, threshold=4096)


@pytest.mark.portable
@pytest.mark.parametrize(
    "note",
    [
        "repeat('x', 10000)",
        "map('key', array(named_struct('text', repeat('x', 10000)), NULL))",
        "sequence(id, id + 1250)",
    ],
)
def test_source_rows_are_broadcast_only_if_their_copied_values_fit(spark, df, note):
    # The 160 minority rows have 1.6 MB of notes. Those of the other class do not count.
    wide = df.withColumn("note", F.expr(note))
    for limit, expected in ((1 << 20, "SortMergeJoin"), (2 << 20, "BroadcastHashJoin")):
        result = resample(sparkimb.SMOTE, wide, max_broadcast_bytes=limit, stable_input=True)
        assert assert_joins_ignore_estimates(result) == [expected]


def test_source_rows_of_unknown_size_are_not_broadcast(df):
    ambiguous = df.withColumn("note", F.expr("named_struct('a', merchant, 'A', merchant)"))
    assert assert_joins_ignore_estimates(resample(sparkimb.SMOTE, ambiguous)) == ["SortMergeJoin"]


@pytest.mark.portable
def test_synthetic_rows_are_not_shuffled_if_source_rows_fit_a_broadcast(df):
    result = resample(sparkimb.SMOTE, df.where("id >= 100"), stable_input=True)

    with redirect_stdout(io.StringIO()) as plan:
        result.explain()

    assert re.findall(r"\w*Exchange", plan.getvalue()) == ["BroadcastExchange"]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [("SMOTE", 2_000, True), ("SMOTE", 2_000_000, False), ("RandomOverSampler", 2_000_000, False)],
)
def test_oversampled_size_estimate_scales_with_synthetic_row_count(df, name, target, expected):
    small = df.where("id < 100").select("id", "label", "amount", "age")
    result = CALLS[name](small, id_col="id", sampling_strategy={1: target})
    assert is_broadcast_by_user_join(result, threshold=10 << 20) is expected


@pytest.mark.portable
@pytest.mark.parametrize("uses_scratch", [False, True])
def test_kneighbors_size_estimate_scales_with_pair_count(df, tmp_path, uses_scratch):
    storage = {"scratch": str(tmp_path), "max_broadcast_bytes": 1 << 20} if uses_scratch else {}
    pairs = sparkimb.kneighbors(df, feature_cols=["amount"], k=300, **storage)

    assert not is_broadcast_by_user_join(pairs, threshold=10 << 20)
    assert pairs.count() == 300 * ROW_COUNT
