"""Spark writes to each component, and an independent reader gets the rows back."""

import pyarrow.parquet as pq
import pytest

from tests.lake.readers import read_delta, read_iceberg, read_s3_parquet


def get_ids(table):
    return sorted(table["id"].to_pylist())


@pytest.fixture
def df(spark):
    return spark.range(0, 3, numPartitions=1)


def test_delta_table_by_path(df, tmp_path):
    df.write.format("delta").save(str(tmp_path / "table"))
    assert get_ids(read_delta(tmp_path / "table")) == [0, 1, 2]


def test_iceberg_table_by_name_and_by_path(spark, df, iceberg_warehouse):
    df.writeTo("iceberg.components.ids").create()
    directory = iceberg_warehouse / "components" / "ids"
    assert get_ids(read_iceberg(directory)) == [0, 1, 2]
    assert get_ids(spark.read.format("iceberg").load(str(directory)).toArrow()) == [0, 1, 2]


def test_s3_directory(df, s3_directory, s3_filesystem):
    df.write.parquet(s3_directory)
    assert get_ids(read_s3_parquet(s3_filesystem, s3_directory)) == [0, 1, 2]


def test_jdbc_table(df, jdbc_options, postgres):
    df.write.format("jdbc").options(**jdbc_options, dbtable="ids").save()
    assert postgres.run("SELECT id FROM ids ORDER BY id") == [[0], [1], [2]]


def test_command_runs_on_the_lake_session(resample):
    outcome = resample()
    assert outcome.status == 0, outcome.err
    assert sorted(pq.read_table("out")["label"].to_pylist()) == [0, 0, 0, 1, 1, 1]
