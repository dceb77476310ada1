"""Simulated Databricks serverless limits: no caching, and no large closure or message."""

import pickle
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import cloudpickle, ml
from pyspark.errors import AnalysisException, PySparkNotImplementedError
from pyspark.sql import functions as F

import sparkimb
from sparkimb import SMOTE, Pipeline, RandomUnderSampler, SparkimbError, ThresholdTuner
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.order_statistics import find_group_cutoffs
from sparkimb.distributed.shuffle import ShardedDataset, hash_join
from sparkimb.distributed.spark_compat import jvm
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.sampling.registry import get_sampler_classes

MEGABYTE = 1_000_000
ANSI_KEY = "spark.sql.ansi.enabled"
SERVERLESS_ERROR = partial(
    AnalysisException,
    "[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported on serverless compute. "
    "SQLSTATE: 0A000",
)
OLD_CONNECT_CLIENT_ERROR = partial(
    PySparkNotImplementedError, "localCheckpoint() is not implemented."
)


@contextmanager
def disable_caching(spark, error=SERVERLESS_ERROR):
    def raise_error(*_, **__):
        raise error()

    with pytest.MonkeyPatch.context() as patch:
        for method in ("cache", "persist", "checkpoint", "localCheckpoint"):
            patch.setattr(type(spark.range(0)), method, raise_error)
        patch.setattr(jvm, "has_jvm", lambda _: False)
        yield
    sparkimb.release_scratch()


@contextmanager
def toggle_ansi_mode(spark):
    mode = spark.conf.get(ANSI_KEY)
    spark.conf.set(ANSI_KEY, mode != "true")
    try:
        yield
    finally:
        spark.conf.set(ANSI_KEY, mode)


@contextmanager
def assert_messages_within_megabyte(spark):
    """Assert that results are collected, and that no result or closure exceeds 1 MB."""
    dataframe_class = type(spark.range(0))
    map_in_arrow, collect = dataframe_class.mapInArrow, dataframe_class.collect
    closure_sizes = [0]
    result_sizes = []

    def measured_map(df, function, schema):
        closure_sizes.append(len(cloudpickle.dumps(function)))
        return map_in_arrow(df, function, schema)

    def measured_collect(df):
        rows = collect(df)
        result_sizes.append(len(pickle.dumps(list(map(tuple, rows)))))
        return rows

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataframe_class, "mapInArrow", measured_map)
        patch.setattr(dataframe_class, "collect", measured_collect)
        patch.setattr(jvm, "has_jvm", lambda _: False)
        yield
    assert max(closure_sizes) <= MEGABYTE
    assert max(result_sizes) <= MEGABYTE


def hash_rows(df):
    return sorted(row[0] for row in df.select(F.xxhash64(*df.columns)).collect())


def run_sampler(sampler, df, **storage_params):
    return hash_rows(sampler(**storage_params).transform(df))


def run_evaluate(df, **storage_params):
    expanded_df = df.selectExpr("label", "probability", "explode(sequence(1, 10)) AS step")
    expanded_df = expanded_df.selectExpr("label", "probability + step / 1e8 AS probability")
    result = sparkimb.evaluate(expanded_df, **storage_params)
    return {key: f"{result[key]:.9f}" for key in sparkimb.METRICS}


def run_grouped_evaluate(df, **storage_params):
    result = sparkimb.evaluate(
        df.withColumn("shop", F.expr("id % 3")), group_by="shop", **storage_params
    )
    return [[f"{value:.9f}" for value in row] for row in sorted(result.collect())]


class RecordingEstimator(ml.Estimator):
    def _fit(self, df):
        self.row_hashes = hash_rows(df)
        return ml.PipelineModel([])


def run_pipeline(df, **storage_params):
    recorder = RecordingEstimator()
    Pipeline(stages=[SMOTE(**storage_params), recorder]).fit(df)
    return recorder.row_hashes


def run_tuned_pipeline(df, **storage_params):
    stages = [RandomUnderSampler(**storage_params), ThresholdTuner(**storage_params)]
    return hash_rows(Pipeline(stages=stages).fit(df).transform(df))


JOBS = {
    **{method: partial(run_sampler, sampler) for method, sampler in get_sampler_classes().items()},
    "kneighbors": lambda df, **storage_params: hash_rows(
        sparkimb.kneighbors(df, id_col="id", k=2, **storage_params)
    ),
    "scores": run_evaluate,
    "group_scores": run_grouped_evaluate,
    "split": lambda df, **storage_params: hash_rows(
        sparkimb.stratified_split(df, [3, 1], **storage_params)[1]
    ),
    "group_folds": lambda df, **storage_params: hash_rows(
        sparkimb.stratified_folds(df, group_col="group", **storage_params)
    ),
    "pipeline": run_pipeline,
    "tuned_pipeline": run_tuned_pipeline,
}
JOBS_REQUIRING_STORAGE = ["group_scores", "tuned_pipeline"]


def make_job_params(*portable_jobs):
    return [
        pytest.param(job, marks=[pytest.mark.portable] * (job in portable_jobs)) for job in JOBS
    ]


def write_table(spark, directory, majority_count, minority_count, n_features, duplicate_count):
    """Write two classes that overlap slightly in a plane, with `duplicate_count` repeated rows."""
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], [majority_count, minority_count])
    points = np.zeros((len(labels), n_features))
    points[:, :2] = rng.random((len(labels), 2))
    points[:, 0] += labels * (1 - 5 / majority_count**0.75)
    ids = np.arange(len(labels))
    columns = {"id": ids, "group": ids % 40, "label": labels, "features": points.tolist()}
    table = pa.table(columns | {"probability": points[:, 0] / 2})
    pq.write_table(pa.concat_tables([table, table[:duplicate_count]]), directory / "rows.parquet")
    return spark.read.parquet(str(directory / "rows.parquet"))


@pytest.fixture(scope="module")
def small_df(spark, tmp_path_factory):
    return write_table(
        spark, tmp_path_factory.mktemp("small"), 90, 30, n_features=2, duplicate_count=5
    )


@pytest.fixture(scope="module")
def large_df(spark, tmp_path_factory):
    """3 MB of features. The minority barely fits in 1 MB; the quantizer's sample does not."""
    return write_table(
        spark, tmp_path_factory.mktemp("large"), 4400, 1500, n_features=64, duplicate_count=0
    )


@pytest.fixture(scope="module")
def get_expected(small_df):
    return cache(lambda job: JOBS[job](small_df))


@pytest.mark.parametrize("job", make_job_params("adasyn", "scores", "group_folds", "pipeline"))
def test_a_scratch_schema_and_the_other_ansi_mode_give_the_same_rows(
    spark, small_df, get_expected, job
):
    expected = get_expected(job)
    spark.sql("CREATE SCHEMA IF NOT EXISTS serverless")
    with disable_caching(spark), toggle_ansi_mode(spark):
        assert JOBS[job](small_df, scratch="serverless") == expected


@pytest.mark.parametrize("job", [job for job in JOBS if job not in JOBS_REQUIRING_STORAGE])
def test_a_small_stable_table_needs_no_scratch(spark, small_df, get_expected, job):
    expected = get_expected(job)
    with disable_caching(spark):
        assert JOBS[job](small_df, stable_input=True) == expected


@pytest.mark.parametrize("job", make_job_params("tomek_links"))
def test_a_scratch_path_and_a_megabyte_give_the_same_rows(spark, large_df, tmp_path, job):
    expected = JOBS[job](large_df)
    with disable_caching(spark), assert_messages_within_megabyte(spark):
        assert JOBS[job](large_df, scratch=str(tmp_path), max_broadcast_bytes=MEGABYTE) == expected


@pytest.mark.portable
@pytest.mark.parametrize("error", [SERVERLESS_ERROR, OLD_CONNECT_CLIENT_ERROR])
@pytest.mark.parametrize("job", JOBS)
def test_without_scratch_the_error_says_to_set_it(spark, small_df, job, error):
    with disable_caching(spark, error), pytest.raises(SparkimbError, match="Set scratch to a path"):
        JOBS[job](small_df)


def test_stable_input_above_the_limit_requires_scratch(spark, small_df):
    with disable_caching(spark), pytest.raises(SparkimbError, match="Set scratch to a path"):
        SMOTE(stable_input=True, max_broadcast_bytes=1).transform(small_df)


def test_input_error_is_not_reported_as_a_scratch_error(small_df):
    with pytest.raises(Exception, match="broken input") as caught:
        SMOTE().transform(small_df.filter("assert_true(id < 0, 'broken input') IS NULL"))
    assert not isinstance(caught.value, SparkimbError)


def test_arrays_that_fit_only_individually_use_separate_closures(spark):
    def partition_by_parity(batch):
        return batch, np.arange(len(batch)), batch["n"] % 2

    def process_shard(shard_id, _, batches):
        for batch in batches:
            yield ColumnBatch(n=batch["n"][batch["n"] % 2 == shard_id] + ones[0])

    storage = IntermediateStorage(spark, None, MEGABYTE)
    row_count = 75_000
    ones, twos = np.ones(row_count, np.int64), np.full(row_count, 2)
    first, second = (
        BatchDataset.from_batch(storage, ColumnBatch(n=np.arange(row_count))) for _ in range(2)
    )

    with assert_messages_within_megabyte(spark):
        mapped = first.parallelize().map(lambda batch: batch.with_columns(n=batch["n"] + ones[0]))
        mapped = mapped.map(
            lambda batch: batch.with_columns(n=batch["n"] + twos[0])
        ).collect_batch()
        cogrouped = (
            ShardedDataset(first, 2, partition_by_parity)
            .cogroup(second, partition_by_parity, process_shard)
            .collect_batch()
        )
        joined = hash_join(
            first.parallelize(),
            second,
            "n",
            lambda batch, _: batch.with_columns(n=batch["n"] + twos[0]),
        ).collect_batch()

    for result, increment in ((mapped, 3), (cogrouped, 1), (joined, 2)):
        np.testing.assert_array_equal(np.sort(result["n"]), np.arange(row_count) + increment)


def test_group_cutoffs_over_many_tasks_collect_under_a_megabyte(spark):
    row_count = 130_000
    keys = np.arange(row_count, dtype=np.uint64)

    def read(records):
        for record in records:
            for partition_index in record.column(0).to_pylist():
                partition_keys = np.arange(partition_index, row_count, 8, dtype=np.uint64)
                yield ColumnBatch(
                    row_key=partition_keys, row_hash=np.zeros((len(partition_keys), 2), np.uint64)
                )

    rows = BatchDataset(
        IntermediateStorage(spark, None, MEGABYTE), frame=spark.range(0, 8, 1, 8), read=read
    )
    with assert_messages_within_megabyte(spark):
        is_selected = find_group_cutoffs(
            rows,
            lambda batch: np.zeros(len(batch), np.int64),
            np.array([row_count]),
            np.array([777]),
        )

    assert (
        is_selected(ColumnBatch(row_key=keys, row_hash=np.zeros((row_count, 2), np.uint64))).sum()
        == 777
    )
