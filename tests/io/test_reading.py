"""Reading files, catalog tables, views and JDBC tables."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def test_nondeterministic_view_is_read_once(resample, spark):
    random_label = "CAST(reflect('java.lang.Math', 'random') < '0.3' AS INT) AS label"
    spark.range(400).selectExpr("id", random_label).createTempView("random_labels")
    try:
        run = resample("--input-table", "random_labels", "--report", "r.json", input=None)
    finally:
        spark.catalog.dropTempView("random_labels")

    assert run.status == 0, run.err
    labels = pq.read_table("out")["label"].to_pylist()
    minority_count = json.loads(Path("r.json").read_text())["before"]["1"]
    assert (labels.count(0), labels.count(1)) == (minority_count, minority_count)


def test_database_is_read_and_written_through_options(resample, spark, working_directory):
    spark._jvm.System.setProperty("derby.stream.error.file", str(working_directory / "derby.log"))
    options = "url=jdbc:derby:memory:lake;create=true,dbtable=balanced"
    output_flags = ["--output-format", "jdbc", "--output-options", options]
    input_flags = ["--input-format", "jdbc", "--input-options", options]

    assert resample(*output_flags, output=None).status == 0
    run = resample(*input_flags, input=None)

    assert "Checkpointing the input" in run.err
    assert sorted(pq.read_table("out")["label"].to_pylist()) == [0, 0, 0, 1, 1, 1]
    assert (
        "overlaps"
        in resample(*output_flags, *input_flags, "--overwrite", input=None, output=None).error
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("other.parquet", None, "does not exist"),
        ("*.orc", None, "does not exist"),
        ("in.txt", "x,label\n1,0\n", "--input-format"),
        ("in.csv", "", "is empty"),
        ("_in.csv", "x,label\n1,0\n", "Rename"),
        ("in.csv", ",label\n1,0\n2,1\n", "--col-names 1=NAME"),
        ("in.json", '{"label": 0}\n{"label": ', "not one JSON record"),
        ("in.csv", "x,label\n1,0\n2,1,extra\n", "2,1,extra"),
    ],
)
def test_unreadable_input_prints_one_error_line(resample, name, content, message):
    if content is not None:
        Path(name).write_text(content)

    assert message in resample(input=name).error
    assert not Path("out").exists()


def test_nanosecond_timestamps_get_a_remedy_that_works(resample, spark):
    timestamps = pa.array([1, 2], pa.timestamp("ns"))
    pq.write_table(pa.table({"label": [0, 1], "time": timestamps}), "in.parquet")
    setting = "spark.sql.legacy.parquet.nanosAsLong"

    assert f"--spark-conf {setting}=true" in resample().error
    try:
        assert resample("--spark-conf", f"{setting}=true").status == 0
    finally:
        spark.conf.unset(setting)
    assert sorted(pq.read_table("out")["time"].to_pylist()) == [1, 2]
