from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from sparkimb.io.locations import Location
from sparkimb.io.output import Output


def list_part_files(directory):
    return list(Path(directory).rglob("part-*"))


@pytest.mark.portable
@pytest.mark.parametrize("keys", [[], ["a.b `c`"]])
def test_many_small_tasks_write_one_file_per_directory(spark, tmp_path, keys):
    rows = spark.range(0, 60, 1, 12).select("id", (F.col("id") % 3).alias("a.b `c`"))

    Output(Location(str(tmp_path / "out"), "orc"), keys, overwrite=False).write(rows)

    assert len(list_part_files(tmp_path / "out")) == (3 if keys else 1)
    assert sorted(spark.read.orc(str(tmp_path / "out")).collect()) == sorted(rows.collect())


@pytest.mark.portable
def test_large_directory_is_written_by_several_tasks(spark, tmp_path):
    rows = spark.range(0, 40_000, 1, 4).selectExpr("xxhash64(id) AS hash", "0 AS day")
    setting = "spark.sql.adaptive.advisoryPartitionSizeInBytes"
    spark.conf.set(setting, "64k")
    try:
        Output(Location(str(tmp_path / "out"), "parquet"), ["day"], overwrite=False).write(rows)
    finally:
        spark.conf.unset(setting)

    assert [pq.read_metadata(file).num_rows for file in list_part_files(tmp_path / "out")] == [
        10_000
    ] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output out --output-options path=in.parquet", "--output PATH"),
        ("--output out --output-options partitionOverwriteMode=dynamic", "--mode overwrite-"),
        ("--output out --output-options compression=squeeze --label-col absent", "squeeze"),
        ("--output-table t --output-options path=in.parquet", "overlaps"),
    ],
)
def test_options_cannot_bypass_the_checks(resample, arguments, message):
    assert message in resample(*arguments.split(), "--overwrite", output=None).error
    assert pq.read_table("in.parquet").num_rows == 12
