"""Delta tables as input and output, read back with delta-rs."""

import json
import uuid
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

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
from tests.lake.readers import read_delta


@pytest.fixture(params=["path", "name"])
def old_table(request, spark, tmp_path):
    """The location of a table at `tmp_path`/table, which is partitioned by month."""
    directory, name = str(tmp_path / "table"), f"t_{uuid.uuid4().hex}"
    writer = make_old_rows(spark).write.format("delta").partitionBy("month")
    if request.param == "path":
        writer.save(directory)
        return Location.from_flags("output", directory, None, None)
    writer.option("path", directory).saveAsTable(name)
    return Location.from_flags("output", None, name, None)


def test_deletion_vectors_and_column_mapping_survive_two_overwrites(
    spark, working_directory, resample
):
    directory = working_directory / "table"
    table = f"delta.`{directory}`"
    spark.sql(
        f"CREATE TABLE {table} USING delta TBLPROPERTIES (delta.enableDeletionVectors = true, "
        "delta.columnMapping.mode = 'name') AS SELECT string(id) AS name, double(id) AS y, "
        "id % 2 AS label FROM range(0, 200, 1, 1)"
    )
    spark.sql(f"DELETE FROM {table} WHERE y >= 50")
    spark.sql(f"UPDATE {table} SET name = 'updated' WHERE y = 7")
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN y TO x")
    assert list(directory.rglob("deletion_vector_*"))

    run = resample("--report", "report.json", input="table")

    assert run.status == 0, run.err
    names = dict(
        zip(*pq.read_table("out", columns=["x", "name"]).to_pydict().values(), strict=True)
    )
    assert names == {float(i): "updated" if i == 7 else str(i) for i in range(50)}
    assert '"version": 3' in json.dumps(json.loads(Path("report.json").read_text()))
    assert "Checkpointing" not in run.err

    assert "already exists" in resample(output="table").error
    assert resample("--overwrite", output="table").status == 0
    assert resample("--overwrite", output="table", method="random_over_sampler").status == 0

    assert [read_delta(directory, version).num_rows for version in (0, 3, 4, 5)] == [200, 50, 6, 18]
    assert DeltaTable(directory).metadata().configuration["delta.columnMapping.mode"] == "name"
    assert "overlaps" in resample("--overwrite", input="table", output="table").error


def test_each_mode_is_one_commit_and_a_failure_is_none(spark, tmp_path, old_table):
    directory = tmp_path / "table"
    for mode in EXPECTED_ROWS:
        with pytest.raises(Exception, match="injected failure"):
            Output(old_table, [], False, mode=mode).write(make_failing_rows(spark))
    assert DeltaTable(directory).version() == 0

    with override_conf(spark, DYNAMIC_OVERWRITE):
        partial = write_output(make_new_rows(spark), old_table, overwrite=True)
        write_output(make_old_rows(spark), old_table, "overwrite")
    appended = write_output(make_new_rows(spark), old_table, "append")

    assert partial == {
        "mode": "overwrite-partitions",
        "version": 1,
        "replaced_partitions": ["month=3", "month=4"],
    }
    assert appended == {"mode": "append", "version": 3}
    assert [to_sorted_rows(read_delta(directory, version)) for version in range(4)] == [
        OLD_ROWS,
        EXPECTED_ROWS["overwrite-partitions"],
        OLD_ROWS,
        EXPECTED_ROWS["append"],
    ]
    assert DeltaTable(directory).metadata().partition_columns == ["month"]


def test_input_is_one_version_and_takes_time_travel_options(spark, tmp_path, old_table):
    def read_version(**options):
        return read_location(spark, replace(old_table, options=options))

    first = read_version()
    first_time = spark.sql(f"DESCRIBE HISTORY delta.`{tmp_path}/table`").first().timestamp
    write_output(make_new_rows(spark), old_table, "overwrite")

    assert read_version().snapshot == {"format": "delta", "version": 1}
    for data in (first, read_version(versionasof="0"), read_version(timestampasof=str(first_time))):
        assert (data.snapshot["version"], data.is_deterministic) == (0, True)
        assert to_sorted_rows(data.df.toArrow()) == OLD_ROWS


def test_failed_creation_leaves_a_path_that_can_be_written_again(spark, tmp_path):
    location = Location(str(tmp_path / "new"), "delta")

    with pytest.raises(Exception, match="injected failure"):
        Output(location, [], False).write(make_failing_rows(spark), skip_rebalance=True)
    summary = write_output(make_old_rows(spark), location, partition_by=["month"])

    assert summary == {"mode": "create", "version": 0}
    assert to_sorted_rows(read_delta(location.name)) == OLD_ROWS
