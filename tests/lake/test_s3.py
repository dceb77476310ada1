"""Directories on an S3 server, through Hadoop's S3A, read back with PyArrow."""

import pytest
from pyarrow.fs import FileSelector

from sparkimb.io.locations import Location
from sparkimb.io.output import Output
from sparkimb.io.paths import HadoopPath
from tests.io.write_support import (
    EXPECTED_ROWS,
    OLD_ROWS,
    make_failing_rows,
    make_new_rows,
    make_old_rows,
    to_sorted_rows,
    write_output,
)
from tests.lake.readers import read_s3_parquet


@pytest.fixture
def old_directory(spark, s3_directory):
    location = Location(f"{s3_directory}/out", "parquet")
    write_output(make_old_rows(spark), location, partition_by=["month"])
    return location


def list_objects(filesystem, uri):
    selector = FileSelector(uri.removeprefix("s3a://"), recursive=True)
    return sorted(info.path for info in filesystem.get_file_info(selector) if info.is_file)


@pytest.mark.parametrize("mode", EXPECTED_ROWS)
def test_each_mode_and_its_failure(spark, s3_filesystem, s3_directory, old_directory, mode):
    objects = list_objects(s3_filesystem, s3_directory)

    with pytest.raises(Exception, match="injected failure"):
        Output(old_directory, [], False, mode=mode).write(
            make_failing_rows(spark), skip_rebalance=True
        )
    assert list_objects(s3_filesystem, s3_directory) == objects

    write_output(make_new_rows(spark), old_directory, mode, ["month"])
    assert to_sorted_rows(read_s3_parquet(s3_filesystem, old_directory.name)) == EXPECTED_ROWS[mode]
    assert not [path for path in list_objects(s3_filesystem, s3_directory) if ".sparkimb" in path]


@pytest.mark.parametrize("failing_source", ["/out", ".sparkimb-new"])
def test_rename_that_moved_some_objects_is_undone(
    spark, s3_filesystem, s3_directory, old_directory, monkeypatch, failing_source
):
    objects, rename = list_objects(s3_filesystem, s3_directory), HadoopPath.rename

    def move_one_object_and_fail(source, target):
        if failing_source not in source.uri:
            return rename(source, target)
        monkeypatch.undo()
        file = max(source.list_files())
        (target / file).parent.make_directory()
        rename(source / file, target / file)
        raise OSError("connection reset")

    monkeypatch.setattr(HadoopPath, "rename", move_one_object_and_fail)

    with pytest.raises(OSError, match="connection reset"):
        write_output(make_new_rows(spark), old_directory, "overwrite", ["month"])

    assert list_objects(s3_filesystem, s3_directory) == objects
    assert to_sorted_rows(read_s3_parquet(s3_filesystem, old_directory.name)) == OLD_ROWS


@pytest.mark.parametrize("hidden_file", ["_README.md", "_checkpoints/0"])
def test_hidden_objects_are_never_deleted(resample, s3_filesystem, old_directory, hidden_file):
    path = f"{old_directory.name}/{hidden_file}".removeprefix("s3a://")
    with s3_filesystem.open_output_stream(path) as stream:
        stream.write(b"user data")
    objects = list_objects(s3_filesystem, old_directory.name)

    assert hidden_file in resample("--overwrite", output=old_directory.name).error
    assert list_objects(s3_filesystem, old_directory.name) == objects


def test_delta_table_keeps_its_log(spark, resample, s3_directory):
    assert resample("--output-format", "delta", output=s3_directory).status == 0
    assert resample("--overwrite", output=s3_directory, method="random_over_sampler").status == 0

    reader = spark.read.format("delta")
    assert [reader.load(s3_directory, versionAsOf=v).count() for v in (0, 1)] == [6, 18]
