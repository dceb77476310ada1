import shutil
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from sparkimb.io import paths
from sparkimb.io.locations import Location
from sparkimb.io.output import Output
from sparkimb.io.writers.base import override_conf
from sparkimb.io.writers.selection import select_writer
from tests.job_fixtures import read_file_tree
from tests.sampling.test_checkpointing import require_jvm

pytestmark = pytest.mark.usefixtures("old_output")


@pytest.fixture(params=["local", "remote"])
def file_system(request, monkeypatch, working_directory):
    """Return a function from name to path. "remote" uses Hadoop's API, as an object store does."""
    if request.param == "remote":
        monkeypatch.setattr(paths, "_get_default_scheme", lambda spark: "hdfs")
    return lambda name: str(working_directory / name)


def test_output_is_replaced_only_with_overwrite(resample, file_system):
    path_flags = {"input": file_system("in.parquet"), "output": file_system("old")}
    before = read_file_tree()

    assert "Add --overwrite" in resample(**path_flags).error
    assert read_file_tree() == before

    assert resample("--overwrite", **path_flags).status == 0
    assert pq.read_table("old").num_rows == 6
    assert not list(Path().glob(".*"))


def test_failed_write_leaves_the_old_output_intact(spark, file_system):
    failing = spark.range(2).select(F.raise_error("no more").cast("int").alias("x"))
    before = read_file_tree()

    with pytest.raises(Exception, match="no more"):
        Output(Location(file_system("old"), "parquet"), [], overwrite=True).write(failing)

    assert read_file_tree() == before


@require_jvm
def test_task_that_outlives_a_failed_write_leaves_no_staging_directory(spark):
    # Task 0 fails while task 1, which has not yet created its file, is in a JVM call.
    delayed = spark.range(0, 2, 1, 2).where(
        "reflect('java.lang.Thread', 'sleep', 300 + 1700 * id) IS NOT NULL"
    )
    failing = delayed.selectExpr("if(id = 0, raise_error('injected failure'), id) AS id")
    writer = select_writer(spark, Location("new", "parquet"))

    with (
        override_conf(spark, {"spark.sql.execution.interruptOnCancel": "false"}),
        pytest.raises(Exception, match="injected failure"),
    ):
        writer.write(failing, "error", [])

    # A barrier stage needs both task slots, so it starts only after task 1 has exited.
    spark.sparkContext.parallelize([0, 1], 2).barrier().mapPartitions(list).collect()
    assert not list(Path().glob(".sparkimb-*"))


def test_failed_rename_restores_the_old_output(resample, monkeypatch):
    rename = Path.rename

    def fail_for_staged_path(path, target):
        if path.parent.name.startswith(".sparkimb-new"):
            raise OSError("disk failure")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_for_staged_path)
    before = read_file_tree()

    assert "disk failure" in resample("--overwrite", output="old").error
    assert read_file_tree() == before


def test_output_symlink_is_preserved(resample):
    assert resample("--overwrite", output="link").status == 0

    assert Path("link").is_symlink()
    assert pq.read_table("data").num_rows == 6


@pytest.mark.parametrize(
    "other_file",
    [
        *["thesis.docx", "part-1.docx", "drafts/part-1.txt", "day=1/notes.txt"],
        *["_README.md", "_checkpoints/offsets/0", ".git/HEAD"],
    ],
)
def test_directory_with_other_files_is_never_replaced(resample, file_system, other_file):
    Path("old", other_file).parent.mkdir(exist_ok=True, parents=True)
    Path("old", other_file).write_text("user data")
    before = read_file_tree()

    run = resample("--overwrite", input=file_system("in.parquet"), output=file_system("old"))

    assert other_file in run.error
    assert read_file_tree() == before


def test_file_is_replaced_only_by_a_table_of_its_own_format(resample, file_system):
    resample = partial(resample, input=file_system("in.parquet"))
    Path("notes.md").write_text("user data")
    shutil.copy("in.parquet", "old.parquet")

    assert "is a file" in resample("--overwrite", output=file_system("notes.md")).error
    assert resample("--overwrite", output=file_system("old.parquet")).status == 0

    assert Path("notes.md").read_text() == "user data"
    assert pq.read_table("old.parquet").num_rows == 6


@pytest.mark.parametrize(
    ("log_file", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_lake_table_is_never_treated_as_plain_files(resample, file_system, log_file, name):
    resample = partial(resample, input=file_system("in.parquet"))
    Path("old", log_file).parent.mkdir()
    Path("old", log_file).write_text("{}")
    Path("old/data").mkdir()
    shutil.copy("in.parquet", "old/data/part-00001.parquet")
    before = read_file_tree()

    assert f"{name} connector" in resample(input=file_system("old")).error
    assert name.lower() in resample("--overwrite", output=file_system("old")).error.lower()
    for pattern in ("old/data", "old/data/*.parquet", "ol?"):
        assert f"{name} table" in resample(input=file_system(pattern)).error
    assert f"{name} table" in resample(output=file_system("old/data/new")).error
    assert read_file_tree() == before


def test_working_directory_is_never_replaced(resample, monkeypatch):
    monkeypatch.chdir("old")

    assert "working directory" in resample("--overwrite", input="../in.parquet", output=".").error
