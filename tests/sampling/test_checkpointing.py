"""Where a sampler checkpoints its input, and that all storage is released."""

import gc
import os
import time

import pyarrow.parquet as pq
import pytest
from pyspark.sql import Observation
from pyspark.sql import functions as F

from sparkimb import ADASYN, RandomUnderSampler, TomekLinks, evaluate, release_scratch
from tests.sampling.support import TIED, run_sampler, to_multiset

require_jvm = pytest.mark.skipif(
    os.environ.get("SPARKIMB_TEST_SPARK") == "connect", reason="inspects the executors' blocks"
)


def count_stored_rows(directory):
    return sum(pq.read_metadata(file).num_rows for file in directory.rglob("*.parquet"))


def get_cached_block_ids(spark):
    return dict(spark.sparkContext._jsc.getPersistentRDDs())


@pytest.fixture(scope="module")
def df(spark):
    """Include a column name that a DataFrame allows but Parquet and the catalog restrict."""
    return TIED.to_dataframe(spark).selectExpr("*", "id AS `a b,c;{d}=(e).f`")


@pytest.fixture(scope="module")
def expected(df):
    return to_multiset(run_sampler(ADASYN, df).rows)


def test_a_scratch_path_is_used_and_then_emptied(df, expected, tmp_path):
    (tmp_path / "user_owned.txt").write_text("not sparkimb's")

    result = ADASYN(scratch=str(tmp_path)).resample(df)

    assert to_multiset(result.data.collect()) == expected
    assert count_stored_rows(tmp_path) >= len(TIED.labels)
    result.release()
    assert count_stored_rows(tmp_path) == 0
    assert (tmp_path / "user_owned.txt").read_text() == "not sparkimb's"


@pytest.mark.usefixtures("compiled_queries")
def test_a_scratch_schema_is_used_and_then_emptied(spark, df, expected):
    def list_tables():
        return {t.name for t in spark.catalog.listTables("scratch_space") if not t.isTemporary}

    spark.sql("CREATE SCHEMA scratch_space")
    spark.range(1).write.saveAsTable("scratch_space.user_owned")

    result = ADASYN(scratch="scratch_space").resample(df)

    assert to_multiset(result.data.collect()) == expected
    assert list_tables() > {"user_owned"}
    result.release()
    assert list_tables() == {"user_owned"}


def test_results_that_share_a_scratch_path_are_released_independently(df, tmp_path):
    sampler = RandomUnderSampler(scratch=str(tmp_path))
    first, second = sampler.resample(df), sampler.resample(df)

    first.release()
    first.release()

    assert second.data.count() == 48


def test_scratch_is_empty_after_invalid_input_raises(df, tmp_path):
    with pytest.raises(ValueError, match="class"):
        TomekLinks(scratch=str(tmp_path)).resample(df.where("label = 0"))
    assert count_stored_rows(tmp_path) == 0


@require_jvm
@pytest.mark.parametrize("param_name", ["scratch", "stable_input"])
def test_scratch_or_stable_input_result_survives_the_loss_of_every_block(
    spark, df, expected, tmp_path, param_name
):
    before = get_cached_block_ids(spark)
    value = str(tmp_path) if param_name == "scratch" else True
    data = ADASYN(**{param_name: value}).transform(df)

    for rdd_id, rdd in get_cached_block_ids(spark).items():
        if rdd_id not in before:
            rdd.unpersist(True)

    assert to_multiset(data.collect()) == expected


@require_jvm
def test_checkpoint_is_freed_when_its_result_is_garbage_collected(spark, df):
    before = set(get_cached_block_ids(spark))
    data = TomekLinks().transform(df)
    checkpoint_ids = set(get_cached_block_ids(spark)) - before
    assert checkpoint_ids

    del data
    # Spark frees a checkpoint some time after the Python and JVM garbage collectors have run.
    for _ in range(100):
        gc.collect()
        spark.sparkContext._jvm.System.gc()
        stored = {info.id() for info in spark.sparkContext._jsc.sc().getRDDStorageInfo()}
        if not checkpoint_ids & stored:
            break
        time.sleep(0.1)

    assert not checkpoint_ids & stored


@require_jvm
def test_release_frees_the_checkpoint_without_garbage_collection(spark, df):
    before = set(get_cached_block_ids(spark))
    result = RandomUnderSampler().resample(df)
    assert set(get_cached_block_ids(spark)) - before

    result.release()

    assert not set(get_cached_block_ids(spark)) - before


def test_scratch_of_a_transform_is_retained_until_release_scratch(df, tmp_path):
    derived = RandomUnderSampler(scratch=str(tmp_path)).transform(df).select("label")
    gc.collect()
    assert derived.count() == 48

    release_scratch()

    assert not list(tmp_path.iterdir())


def drop_size_estimate(df):
    return df.sparkSession.createDataFrame(df.rdd, df.schema)


@require_jvm
@pytest.mark.portable
@pytest.mark.parametrize("is_small", [True, False])
def test_only_input_known_to_be_small_is_checkpointed_in_memory(spark, is_small):
    rows = spark.range(10).selectExpr("id", "int(id < 3) AS label")
    df = rows if is_small else drop_size_estimate(rows)
    before = set(get_cached_block_ids(spark))
    result = RandomUnderSampler().resample(df)

    stored = spark.sparkContext._jsc.sc().getRDDStorageInfo()
    in_heap = [info.memSize() > 0 for info in stored if info.id() not in before]
    result.release()

    assert in_heap == [is_small]


@require_jvm
@pytest.mark.portable
def test_lost_disk_checkpoint_raises_instead_of_recomputing(spark):
    df = drop_size_estimate(spark.range(10).selectExpr("id", "int(id < 3) AS label"))
    result = RandomUnderSampler().resample(df)
    assert result.data.count() == 6

    result.release()

    with pytest.raises(Exception, match=r"Checkpoint block .* not found"):
        result.data.collect()


@require_jvm
@pytest.mark.portable
def test_an_observation_of_the_input_sees_every_row_once(spark):
    observation = Observation()
    df = drop_size_estimate(spark.range(10).selectExpr("id", "int(id < 3) AS label"))

    RandomUnderSampler().resample(df.observe(observation, F.count("id").alias("rows"))).release()

    assert observation.get == {"rows": 10}


@require_jvm
def test_intermediate_results_are_stored_on_disk_only(spark, df):
    before = set(get_cached_block_ids(spark))
    result = ADASYN(stable_input=True, max_broadcast_bytes=1).resample(df)
    result.data.count()

    stored = spark.sparkContext._jsc.sc().getRDDStorageInfo()
    sizes = [(info.memSize(), info.diskSize()) for info in stored if info.id() not in before]
    result.release()

    assert sizes
    assert all(in_heap == 0 < on_disk for in_heap, on_disk in sizes)


def drop_rebuildable_blocks(spark, before):
    """Simulate executor loss: a checkpoint has replicas, and a cached RDD has none."""
    for rdd_id, rdd in get_cached_block_ids(spark).items():
        if rdd_id not in before and not rdd.isCheckpointed():
            rdd.unpersist(True)


@require_jvm
def test_scores_do_not_depend_on_a_released_checkpoint(spark):
    df = spark.range(40).selectExpr("int(id % 3 = 0) AS label", "id / 40 AS s", "id % 2 AS shop")
    before = set(get_cached_block_ids(spark))
    scores = evaluate(df, score_col="s", max_broadcast_bytes=1)
    by_shop = evaluate(df, score_col="s", group_by="shop")
    expected = scores.best_threshold(metric="f2").value, to_multiset(by_shop.collect())

    drop_rebuildable_blocks(spark, before)

    assert (
        scores.best_threshold(metric="f2").value,
        to_multiset(by_shop.select("*").collect()),
    ) == expected
    scores.release()
