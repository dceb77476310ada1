"""Modes, definitions and failures of directories and catalog tables."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import DataFrameWriter
from pyspark.sql.utils import is_remote

from sparkimb import SparkimbError
from sparkimb.io.locations import Location
from sparkimb.io.output import Output
from sparkimb.io.overlap import InputPaths
from sparkimb.io.paths import LocalPath
from sparkimb.io.writers import directory
from sparkimb.io.writers.base import override_conf
from tests.io.write_support import (
    DYNAMIC_OVERWRITE,
    EXPECTED_ROWS,
    OLD_ROWS,
    make_failing_rows,
    make_new_rows,
    make_old_rows,
    to_sorted_rows,
    write_output,
)


def read_directory(path):
    return to_sorted_rows(pq.read_table(path))


def read_table(spark, name):
    return sorted(map(tuple, spark.table(name).select("id", "month").collect()))


@pytest.fixture
def old_directory(spark, tmp_path):
    path = tmp_path / "out"
    make_old_rows(spark).write.partitionBy("month").parquet(str(path))
    return Location(str(path), "parquet")


@pytest.fixture
def old_table(spark, tmp_path):
    """An external, partitioned ORC table with a property."""
    spark.sql(
        "CREATE TABLE monthly (id long, month int) USING orc OPTIONS (compression 'zlib') "
        f"PARTITIONED BY (month) LOCATION '{tmp_path}/external' TBLPROPERTIES ('owner_team' 'risk')"
    )
    make_old_rows(spark).write.insertInto("monthly")
    yield Location("monthly", None, is_table=True)
    spark.sql("DROP TABLE monthly")


def get_definition(spark):
    return spark.sql("SHOW CREATE TABLE monthly").collect()[0][0]


def list_backup_tables(spark):
    return [row.tableName for row in spark.sql("SHOW TABLES LIKE '*sparkimb_old*'").collect()]


@pytest.mark.portable
@pytest.mark.parametrize("mode", EXPECTED_ROWS)
def test_each_mode_on_a_directory(spark, tmp_path, old_directory, mode):
    summary = write_output(make_new_rows(spark), old_directory, mode, ["month"])

    assert read_directory(old_directory.name) == EXPECTED_ROWS[mode]
    assert summary["mode"] == mode
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.portable
@pytest.mark.parametrize("mode", EXPECTED_ROWS)
def test_each_mode_keeps_the_definition_of_a_catalog_table(spark, tmp_path, old_table, mode):
    definition = get_definition(spark)

    write_output(make_new_rows(spark).select("month", "id"), old_table, mode)

    assert read_table(spark, "monthly") == EXPECTED_ROWS[mode]
    assert spark.read.orc(f"{tmp_path}/external").count() == len(EXPECTED_ROWS[mode])
    assert get_definition(spark) == definition
    assert list_backup_tables(spark) == []


def test_dynamic_session_replaces_only_the_new_partitions(spark, resample, old_table):
    make_old_rows(spark).write.partitionBy("month").parquet(str(Path("out").absolute()))
    pq.write_table(pa.table({"id": [0, 1], "month": pa.array([4, 4], pa.int32())}), "new.parquet")
    arguments = ["--label-col", "id", "--overwrite", "--report", "r.json"]

    with override_conf(spark, DYNAMIC_OVERWRITE):
        to_table = resample(*arguments, "--output-table", "monthly", input="new.parquet", output="")
        to_path = resample(*arguments, input="new.parquet")

    expected = sorted([*OLD_ROWS, (0, 4), (1, 4)])
    assert read_directory("out") == read_table(spark, "monthly") == expected
    assert "month=4" in to_table.out and "month=4" in to_path.out
    assert '"replaced_partitions": ["month=4"]' in json.dumps(
        json.loads(Path("r.json").read_text())
    )


def test_explicit_overwrite_mode_replaces_all_in_a_dynamic_session(spark, old_table):
    with override_conf(spark, DYNAMIC_OVERWRITE):
        write_output(make_new_rows(spark), old_table, "overwrite")

    assert read_table(spark, "monthly") == EXPECTED_ROWS["overwrite"]


@pytest.mark.parametrize("mode", EXPECTED_ROWS)
def test_failed_write_leaves_the_old_rows(spark, tmp_path, old_directory, old_table, mode):
    for location in (old_directory, old_table):
        with pytest.raises(Exception, match="injected failure"):
            Output(location, [], False, mode=mode).write(make_failing_rows(spark))

    assert read_directory(old_directory.name) == read_table(spark, "monthly") == OLD_ROWS
    assert sorted(path.name for path in tmp_path.iterdir()) == ["external", "out"]
    assert list_backup_tables(spark) == []


@pytest.mark.parametrize("mode", EXPECTED_ROWS)
def test_interrupted_commit_is_rolled_back(spark, tmp_path, old_directory, monkeypatch, mode):
    rename, targets = LocalPath.rename, []

    def interrupt_second_rename(path, target):
        rename(path, target)
        targets.append(target)
        if len(targets) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(LocalPath, "rename", interrupt_second_rename)

    with pytest.raises(KeyboardInterrupt):
        write_output(make_new_rows(spark), old_directory, mode)

    assert read_directory(old_directory.name) == OLD_ROWS
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_failed_restore_names_the_table_with_the_old_rows(spark, old_table, monkeypatch):
    def fail_insert(*_, **__):
        raise OSError("cluster failure")

    monkeypatch.setattr(DataFrameWriter, "insertInto", fail_insert)

    with pytest.raises(SparkimbError, match="old rows are in") as error:
        write_output(make_new_rows(spark), old_table, "overwrite")

    (backup,) = list_backup_tables(spark)
    rows = read_table(spark, backup)
    spark.sql(f"DROP TABLE {backup}")
    assert backup in str(error.value)
    assert rows == OLD_ROWS


@pytest.mark.parametrize(
    ("columns", "changes", "message"),
    [
        (["id", "month", "1 AS extra"], {}, "has no column 'extra'"),
        (["month", "id + 0.5D AS id"], {}, "'id' is double in the result, but bigint"),
        (["month"], {}, "lacks column 'id'"),
        (["id", "month"], {"format": "csv"}, "format"),
    ],
)
def test_rows_that_do_not_fit_are_rejected(
    spark, old_directory, old_table, columns, changes, message
):
    df = make_new_rows(spark).selectExpr(*columns)

    for location, mode in ((old_table, "overwrite"), (old_directory, "append")):
        with pytest.raises(SparkimbError, match=message):
            write_output(df, Location(**vars(location) | changes), mode)

    assert read_directory(old_directory.name) == read_table(spark, "monthly") == OLD_ROWS


def test_table_takes_only_the_options_and_partitioning_it_has(spark, resample, old_table):
    pq.write_table(pa.table({"id": [0, 1], "month": pa.array([4, 4], pa.int32())}), "new.parquet")

    def overwrite_table(*arguments):
        table = ["--label-col", "id", "--output-table", "monthly", "--overwrite"]
        return resample(*table, *arguments, input="new.parquet", output=None)

    assert "compression=nope" in overwrite_table("--output-options", "compression=nope").error
    assert "partitioned by 'month'" in overwrite_table("--partition-by", "id").error
    assert read_table(spark, "monthly") == OLD_ROWS
    assert overwrite_table("--output-options", "compression=zlib").status == 0
    assert read_table(spark, "monthly") == [(0, 4), (1, 4)]


def test_overwriting_partitions_needs_partitions(resample):
    assert "--partition-by" in resample("--mode", "overwrite-partitions").error


def test_catalog_stores_no_secret(spark, resample):
    options = "fs.s3a.secret.key=hunter2hunter2,compression=zstd"
    run = resample("--output-table", "guarded", "--output-options", options, output=None)
    catalog = spark._jsparkSession.sessionState().catalog()
    identifier = spark._jvm.org.apache.spark.sql.catalyst.TableIdentifier("guarded")
    stored = catalog.getTableMetadata(identifier).storage().properties().toString()
    spark.sql("DROP TABLE guarded")

    assert run.status == 0, run.err
    assert "zstd" in stored and "hunter2" not in stored
    assert spark.conf.get("fs.s3a.secret.key", None) is None


def test_files_on_an_executors_own_disk_do_not_replace_the_output(
    spark, old_directory, monkeypatch
):
    save = DataFrameWriter.save

    def save_on_another_machine(writer, path):
        save(writer, path)
        next(Path(path.removeprefix("file:")).rglob("part-*")).unlink()

    monkeypatch.setattr(directory.DirectoryWriter, "_may_lack_shared_mount", True)
    monkeypatch.setattr(directory, "_PROBE_TASK_COUNT", 2)
    write_output(make_old_rows(spark), old_directory, "overwrite", ["month"])
    monkeypatch.setattr(DataFrameWriter, "save", save_on_another_machine)
    output, df = Output(old_directory, ["month"], True), make_new_rows(spark)

    with pytest.raises(SparkimbError, match="do not share"):
        output.check(df, InputPaths(Location("", "range"), df))
    with pytest.raises(SparkimbError, match="do not share"):
        output.write(df)

    assert read_directory(old_directory.name) == OLD_ROWS


@pytest.mark.portable
def test_connect_does_not_replace_a_directory_that_it_cannot_rename(
    spark, old_directory, monkeypatch
):
    if not is_remote():
        pytest.skip("needs Spark Connect")
    monkeypatch.setattr(directory, "_find_mounted_path", lambda path: None)

    with pytest.raises(SparkimbError, match="Spark Connect would delete"):
        write_output(make_new_rows(spark), old_directory, "overwrite")
    write_output(make_new_rows(spark), old_directory, "append")

    assert read_directory(old_directory.name) == EXPECTED_ROWS["append"]
