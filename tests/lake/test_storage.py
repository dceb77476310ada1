"""Snapshots of Delta, Iceberg and S3 inputs, and deleting what `scratch` contains there."""

import json
import subprocess
import sys
import uuid

import pytest
from pyarrow.fs import FileSelector

from sparkimb import RandomOverSampler, RandomUnderSampler
from tests.sampling.support import to_multiset
from tests.sampling.test_checkpointing import get_cached_block_ids

QUERY = "SELECT id, int(id % 4 = 0) AS label FROM range(0, 12, 1, 1)"


def list_files(s3_filesystem, uri):
    selector = FileSelector(uri.removeprefix("s3a://"), allow_not_found=True, recursive=True)
    return [info.path for info in s3_filesystem.get_file_info(selector) if info.is_file]


def get_checkpoint_ids(spark):
    return {rdd_id for rdd_id, rdd in get_cached_block_ids(spark).items() if rdd.isCheckpointed()}


@pytest.fixture(params=["delta", "iceberg"])
def table_format(request):
    return request.param


@pytest.fixture
def table(spark, table_format):
    name = f"{'iceberg.db' if table_format == 'iceberg' else 'default'}.t{uuid.uuid4().hex}"
    properties = "'delta.enableDeletionVectors' = 'true'" if table_format == "delta" else "a = 'b'"
    spark.sql(f"CREATE TABLE {name} USING {table_format} TBLPROPERTIES ({properties}) AS {QUERY}")
    return name


def test_table_is_read_in_place_at_its_version_when_the_call_starts(spark, table):
    df = spark.table(table).where("id > 0")
    df.collect()
    spark.sql(f"DELETE FROM {table} WHERE id = 1")
    expected = to_multiset(RandomOverSampler().transform(df.limit(100)).collect())
    before = get_checkpoint_ids(spark)

    result = RandomOverSampler().transform(df)
    spark.sql(f"INSERT OVERWRITE {table} VALUES (100, 0), (101, 1)")
    spark.catalog.refreshTable(table)

    assert get_checkpoint_ids(spark) <= before
    assert sum(expected.values()) == 16
    assert to_multiset(result.collect()) == expected


def test_result_can_overwrite_its_input_table(spark, table):
    result = RandomUnderSampler().transform(spark.table(table))

    result.write.insertInto(table, overwrite=True)

    assert result.count() == 6
    assert to_multiset(spark.table(table).collect()) == to_multiset(result.collect())


def test_table_by_path_keeps_its_version(spark, table, table_format):
    details = spark.sql(f"DESCRIBE EXTENDED {table}").where("col_name = 'Location'")
    df = spark.read.format(table_format).load(details.first().data_type)
    before = get_checkpoint_ids(spark)

    result = RandomOverSampler().transform(df)
    spark.sql(f"INSERT INTO {table} VALUES (100, 0)")

    assert get_checkpoint_ids(spark) <= before
    assert result.count() == 18


def test_result_reads_s3_in_place_and_can_overwrite_it(spark, s3_directory):
    spark.sql(QUERY).write.parquet(s3_directory)
    before = get_checkpoint_ids(spark)
    result = RandomUnderSampler().transform(spark.read.parquet(s3_directory))
    expected = to_multiset(result.collect())
    assert get_checkpoint_ids(spark) <= before

    result.write.mode("overwrite").parquet(s3_directory)

    assert to_multiset(spark.read.parquet(s3_directory).collect()) == expected


def test_releasing_an_iceberg_scratch_table_deletes_its_files(spark, iceberg_warehouse):
    spark.sql("CREATE NAMESPACE iceberg.scratch")
    result = RandomUnderSampler(scratch="iceberg.scratch").resample(spark.sql(QUERY))
    assert result.data.count() == 6
    assert any((iceberg_warehouse / "scratch").rglob("*.parquet"))

    result.release()

    assert not any((iceberg_warehouse / "scratch").rglob("*.parquet"))


PROGRAM = """
import json, sys
from pyspark.sql import SparkSession
from sparkimb import RandomUnderSampler

settings, query, scratch = json.loads(sys.argv[1]), sys.argv[2], sys.argv[3]
for ending in ("stop", "exit"):
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    result = RandomUnderSampler(scratch=f"{scratch}/{ending}").transform(spark.sql(query))
    print(len(result.inputFiles()), flush=True)
    if ending == "stop":
        spark.stop()
        print("stopped", flush=True)
        input()
"""


def test_s3_scratch_is_deleted_when_the_session_stops_and_at_exit(
    s3_filesystem, s3_directory, s3a_settings, connector_class_path
):
    settings = s3a_settings | {
        "spark.driver.extraClassPath": connector_class_path,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    command = [sys.executable, "-c", PROGRAM, json.dumps(settings), QUERY, s3_directory]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        assert [run.stdout.readline().strip() for _ in range(2)] == ["1", "stopped"]
        assert list_files(s3_filesystem, s3_directory) == []
        assert run.communicate("\n")[0].split() == ["1"]

    assert run.returncode == 0
    assert list_files(s3_filesystem, s3_directory) == []
