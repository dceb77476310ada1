"""Which inputs are read in place, and that they then give the same rows or fail."""

import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

from sparkimb import SMOTE, RandomOverSampler, RandomUnderSampler, stratified_split
from sparkimb.distributed.snapshots import take_snapshot
from tests.sampling.support import to_multiset
from tests.sampling.test_checkpointing import get_cached_block_ids, require_jvm

pytestmark = pytest.mark.portable


def write_rows(file, first_id=0, row_count=12):
    ids = range(first_id, first_id + row_count)
    columns = {"id": ids, "x": [i * 1.5 for i in ids], "label": [int(i % 4 == 0) for i in ids]}
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), file, compression="none")


@pytest.fixture
def directory(tmp_path):
    for day in (1, 2):
        write_rows(tmp_path / "input" / f"day={day}" / "rows.parquet", 100 * day)
    return tmp_path / "input"


@pytest.fixture
def df(spark, directory):
    return spark.read.parquet(str(directory))


@pytest.fixture
def create_table(spark, df):
    name = f"snapshots_{uuid.uuid4().hex}"

    def create(*partition_cols):
        df.write.partitionBy(*partition_cols).saveAsTable(name)
        return name

    yield create
    spark.sql(f"DROP TABLE IF EXISTS {name}")


def select_through_view(df):
    df.createOrReplaceTempView("snapshot_view")
    result = df.sparkSession.sql("SELECT id, label FROM snapshot_view WHERE x > 160")
    df.sparkSession.catalog.dropTempView("snapshot_view")
    return result


DETERMINISTIC_PLANS = {
    "filter": lambda df: df.where("day = 2 AND x BETWEEN 0 AND 310").dropna(),
    "expressions": lambda df: df.selectExpr("if(x > 160, log(x), 0)", "array(id, day)[1] % 2"),
    "union": lambda df: df.where("day = 1").union(df.where("day = 2 AND label = 1")),
    "view": select_through_view,
}
OTHER_PLANS = {
    "limit": lambda df: df.limit(5),
    "sample": lambda df: df.sample(0.5, seed=1),
    "random": lambda df: df.withColumn("u", F.rand(1)),
    "clock": lambda df: df.where("current_date() > date'2000-01-01'"),
    "clock in a cast": lambda df: df.selectExpr("*", "CAST('today' AS date)"),
    "row number": lambda df: df.withColumn("n", F.monotonically_increasing_id()),
    "udf": lambda df: df.withColumn("y", F.udf(lambda x: x, "double")("x")),
    "aggregate": lambda df: df.groupBy("label").agg(F.first("x")),
    "duplicates": lambda df: df.dropDuplicates(["label"]),
    "window": lambda df: df.select(F.lag("x").over(Window.partitionBy("day").orderBy("label"))),
    "join": lambda df: df.join(df.select("id"), "id"),
    "subquery": lambda df: df.where("id IN (SELECT id FROM range(200) LIMIT 1)"),
    "rdd": lambda df: df.sparkSession.createDataFrame(df.rdd, df.schema),
    "union with an rdd": lambda df: df.union(df.localCheckpoint(eager=False)),
}


@require_jvm
@pytest.mark.parametrize("plan", DETERMINISTIC_PLANS)
def test_a_row_by_row_plan_over_files_has_a_snapshot(df, plan):
    derived = DETERMINISTIC_PLANS[plan](df)

    snapshot = take_snapshot(derived)

    assert snapshot.schema == derived.schema
    assert to_multiset(snapshot.collect()) == to_multiset(derived.collect())


@pytest.mark.parametrize("plan", OTHER_PLANS)
@require_jvm
def test_any_other_plan_has_no_snapshot(df, plan):
    assert take_snapshot(OTHER_PLANS[plan](df)) is None


@require_jvm
def test_text_files_lenient_reads_and_cached_rows_have_no_snapshot(spark, df, directory, tmp_path):
    (tmp_path / "rows.csv").write_text("1,2\n")
    lenient = spark.read.option("ignoreMissingFiles", "true").parquet(str(directory))

    assert take_snapshot(spark.read.schema("a int, b int").csv(str(tmp_path / "rows.csv"))) is None
    assert take_snapshot(lenient) is None
    try:
        assert take_snapshot(df.cache().select("x")) is None
    finally:
        df.unpersist()


@require_jvm
def test_a_sampler_reads_files_in_place_and_only_the_columns_needed(spark, df, capsys):
    initial_blocks = set(get_cached_block_ids(spark))

    result = SMOTE(feature_cols=["x"]).transform(df)

    assert set(get_cached_block_ids(spark)) <= initial_blocks
    copied = SMOTE(feature_cols=["x"]).transform(df.limit(100))
    assert result.schema == copied.schema
    assert to_multiset(result.collect()) == to_multiset(copied.collect())
    take_snapshot(df).select("x").explain()
    assert "ReadSchema: struct<x:double>" in capsys.readouterr().out


def test_a_new_file_does_not_affect_a_result_even_through_a_cache(spark, df, directory):
    result = RandomOverSampler().transform(df)
    expected = to_multiset(result.collect())

    write_rows(directory / "day=1" / "late.parquet", 300)
    cached = spark.read.parquet(str(directory)).cache()
    try:
        assert cached.count() == 36
        assert to_multiset(result.select("*").collect()) == expected
    finally:
        cached.unpersist()


@pytest.mark.parametrize("partition_cols", [[], ["day"]])
def test_an_insert_and_a_refresh_do_not_affect_a_result(spark, df, create_table, partition_cols):
    table = create_table(*partition_cols)
    assert (take_snapshot(spark.table(table)) is not None) == hasattr(df, "_jdf")
    result = RandomOverSampler().transform(spark.table(table))
    expected = to_multiset(result.collect())

    df.withColumn("day", F.expr("day + 1")).write.insertInto(table)
    spark.catalog.refreshTable(table)

    assert to_multiset(result.select("*").collect()) == expected


@require_jvm
@pytest.mark.parametrize("change", ["replace", "delete"])
def test_a_changed_file_fails_the_result(spark, df, directory, change):
    result = RandomOverSampler().transform(df)
    file = directory / "day=1" / "rows.parquet"

    if change == "replace":
        write_rows(file, 500)  # The same size, so the Parquet reader detects no change.
    else:
        file.unlink()

    spark.conf.set("spark.sql.files.ignoreMissingFiles", "true")
    try:
        with pytest.raises(Exception, match=r"changed after sparkimb read them|does not exist"):
            result.collect()
    finally:
        spark.conf.unset("spark.sql.files.ignoreMissingFiles")


def test_a_change_to_an_unread_partition_does_not_affect_a_result(df, directory):
    result = RandomUnderSampler().transform(df.where("day = 2"))

    (directory / "day=1" / "rows.parquet").unlink()

    assert [row.day for row in result.collect()] == [2] * 6


OVERWRITES = {
    "parquet": lambda df, path: df.write.mode("overwrite").parquet(path),
    "derived, with options": lambda df, path: (
        df.coalesce(1).write.partitionBy("day").option("path", path).save(mode="overwrite")
    ),
}


@pytest.mark.parametrize("overwrite", OVERWRITES)
def test_a_result_can_overwrite_its_input_directory(spark, df, directory, overwrite):
    result = SMOTE(feature_cols=["x"]).transform(df)
    expected = to_multiset(result.collect())

    OVERWRITES[overwrite](result, str(directory))

    assert to_multiset(spark.read.parquet(str(directory)).collect()) == expected
    assert (directory / "day=1").exists() == (overwrite != "parquet")


@require_jvm
def test_a_result_of_a_stable_input_can_overwrite_it_and_stays_readable(spark, df, directory):
    result = RandomUnderSampler(stable_input=True).transform(df)

    result.write.parquet(str(directory), mode="overwrite")

    assert result.count() == 12
    written = spark.read.parquet(str(directory))
    assert to_multiset(written.collect()) == to_multiset(result.collect())


@pytest.mark.parametrize("method", ["saveAsTable", "insertInto"])
def test_a_result_can_overwrite_its_input_table(spark, create_table, method):
    table = create_table()
    result = RandomUnderSampler().transform(spark.table(table))
    expected = to_multiset(result.collect())

    getattr(result.write.mode("overwrite"), method)(table)

    assert to_multiset(spark.table(table).collect()) == expected


@require_jvm
def test_an_overwrite_of_the_input_table_in_sql_raises(spark, create_table):
    table = create_table("day")
    result = RandomUnderSampler().transform(spark.table(table))

    with pytest.raises(Exception, match=r"UNSUPPORTED_OVERWRITE|also being read"):
        spark.sql(f"INSERT OVERWRITE {table} SELECT * FROM {{result}}", result=result)

    assert spark.table(table).count() == 24


def test_one_split_can_overwrite_the_input_of_both_splits(spark, df, directory):
    expected = to_multiset(df.collect())
    train, test = stratified_split(df, [2, 1])

    train.write.mode("overwrite").parquet(str(directory))

    assert to_multiset(spark.read.parquet(str(directory)).collect() + test.collect()) == expected
