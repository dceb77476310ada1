"""Iceberg tables as input and output, read back with PyIceberg."""

import uuid
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sparkimb.io.locations import Location
from sparkimb.io.output import Output
from sparkimb.io.writers.base import override_conf
from tests.io.write_support import (
    DYNAMIC_OVERWRITE,
    EXPECTED_ROWS,
    OLD_ROWS,
    make_failing_rows,
    make_new_rows,
    make_old_rows,
    read_location,
    to_sorted_rows,
    write_output,
)
from tests.lake.readers import load_iceberg_table, read_iceberg


@pytest.fixture
def table_name():
    return f"iceberg.db.t_{uuid.uuid4().hex}"


@pytest.fixture
def directory(iceberg_warehouse, table_name):
    return iceberg_warehouse.joinpath(*table_name.split(".")[1:])


@pytest.fixture(params=["path", "name"])
def old_table(request, spark, directory, table_name):
    """The location of a table that the job created, partitioned by month."""
    path, name = (str(directory), None) if request.param == "path" else (None, table_name)
    created = Location.from_flags("output", path, name, "iceberg")
    write_output(make_old_rows(spark), created, partition_by=["month"])
    return Location.from_flags("output", path, name, None)


def test_deleted_rows_are_not_read(spark, resample, directory, table_name):
    spark.sql(
        f"CREATE TABLE {table_name} TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') "
        "AS SELECT id, int(id % 2) AS label FROM range(0, 200, 1, 1)"
    )
    spark.sql(f"DELETE FROM {table_name} WHERE id >= 50")

    run = resample(input=directory)

    assert run.status == 0, run.err
    assert sorted(pq.read_table("out")["id"].to_pylist()) == list(range(50))
    assert "Checkpointing" not in run.err
    assert "Iceberg table" in resample(input=directory / "data", output="other").error
    to_itself = ["--output-table", table_name, "--overwrite"]
    assert "overlaps" in resample(*to_itself, input=directory, output=None).error
    by_name = ["--input-table", table_name, "--overwrite"]
    assert "overlaps" in resample(*by_name, input=None, output=directory).error


def test_each_mode_is_one_snapshot_and_a_failure_is_none(spark, directory, old_table):
    for mode in EXPECTED_ROWS:
        with pytest.raises(Exception, match="injected failure"):
            Output(old_table, [], False, mode=mode).write(make_failing_rows(spark))
    assert len(load_iceberg_table(directory).history()) == 1

    with override_conf(spark, DYNAMIC_OVERWRITE):
        partial = write_output(make_new_rows(spark), old_table, overwrite=True)
        write_output(make_old_rows(spark), old_table, "overwrite")
    appended = write_output(make_new_rows(spark), old_table, "append")

    table = load_iceberg_table(directory)
    snapshot_ids = [entry.snapshot_id for entry in table.history()]
    assert partial["replaced_partitions"] == ["month=3", "month=4"]
    assert [partial["version"], appended["version"]] == snapshot_ids[1::2]
    assert [to_sorted_rows(read_iceberg(directory, snapshot)) for snapshot in snapshot_ids] == [
        OLD_ROWS,
        EXPECTED_ROWS["overwrite-partitions"],
        OLD_ROWS,
        EXPECTED_ROWS["append"],
    ]
    assert [field.name for field in table.spec().fields] == ["month"]


def test_input_is_one_snapshot_and_takes_time_travel_options(spark, directory, old_table):
    def read_version(**options):
        return read_location(spark, replace(old_table, options=options))

    first = read_version()
    (entry,) = load_iceberg_table(directory).history()
    first_time = spark.sql(f"SELECT string(timestamp_millis({entry.timestamp_ms}))").first()[0]
    write_output(make_new_rows(spark), old_table, "overwrite")

    assert read_version().snapshot["version"] != entry.snapshot_id
    by_id = read_version(versionasof=str(entry.snapshot_id))
    for data in (first, by_id, read_version(timestampasof=first_time)):
        assert (data.snapshot["version"], data.is_deterministic) == (entry.snapshot_id, True)
        assert to_sorted_rows(data.df.toArrow()) == OLD_ROWS


def test_column_renamed_after_the_last_commit_has_its_new_name(spark, table_name):
    make_old_rows(spark).writeTo(table_name).create()
    spark.sql(f"ALTER TABLE {table_name} RENAME COLUMN id TO key")

    data = read_location(spark, Location(table_name, None, is_table=True))

    assert data.df.columns == ["key", "month"]


def test_partitions_that_are_transforms_are_replaced(spark, directory, table_name):
    spark.sql(f"CREATE TABLE {table_name} (id long, month int) PARTITIONED BY (truncate(3, month))")
    make_old_rows(spark).writeTo(table_name).append()
    location = Location(table_name, None, is_table=True)

    summary = write_output(make_new_rows(spark), location, "overwrite-partitions")

    assert summary["replaced_partitions"] == ["month_trunc=3"]
    assert to_sorted_rows(read_iceberg(directory)) == EXPECTED_ROWS["overwrite-partitions"]


def test_directory_of_another_catalogs_table_is_rejected(spark, resample, directory, table_name):
    make_old_rows(spark).writeTo(table_name).create()
    Path(directory, "metadata/version-hint.text").unlink()

    assert "--input-table" in resample(input=directory).error
