"""The cache of Spark's classes, built by the real `java` from a short class list."""

import os
import shlex
import subprocess
import time

import pytest

from sparkimb.cli import class_archive
from sparkimb.cli.class_archive import CACHE_DIRECTORY_VARIABLE, open_class_archive
from sparkimb.cli.installation import SparkInstallation, find_java
from sparkimb.distributed.spark_compat.startup import find_spark_home


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    directory = tmp_path / "it's a cache"
    monkeypatch.setenv(CACHE_DIRECTORY_VARIABLE, str(directory))
    monkeypatch.delenv("SPARK_SUBMIT_OPTS", raising=False)
    return directory


@pytest.fixture
def build_commands(monkeypatch):
    commands = []
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command))
    return commands


def open_archive(heap_size="1g"):
    return open_class_archive(SparkInstallation({"spark.driver.memory": heap_size}))


def run_launcher(archive, monkeypatch):
    """Run a small Java program with the archive's options, update it, and return the class log."""
    jar_path = next(find_spark_home().glob("jars/spark-launcher_*.jar"))
    options = [*shlex.split(archive.get_jvm_options()), "-Xmx1g", "-Xlog:class+load"]
    command = [find_java(), *options, "-XshowSettings:properties", "-cp", jar_path]
    run = subprocess.run(
        [*command, "org.apache.spark.launcher.Main"], capture_output=True, text=True
    )
    properties = dict(line.strip().partition(" = ")[::2] for line in run.stderr.splitlines())
    monkeypatch.setattr(class_archive, "get_jvm_property", lambda _, name: properties[name])
    archive.update(None)
    return run.stdout


def wait_until_exists(path, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not path.exists():
        assert time.monotonic() < deadline, f"{path} was not created"
        time.sleep(0.1)


def test_second_jvm_loads_the_archive_and_a_corrupt_one_is_deleted(cache_directory, monkeypatch):
    with open_archive() as archive:
        assert "launcher.Main source: file:" in run_launcher(archive, monkeypatch)
    wait_until_exists(archive.path)
    assert cache_directory.stat().st_mode & 0o777 == 0o700

    with open_archive() as archive:
        assert "launcher.Main source: shared" in run_launcher(archive, monkeypatch)
    content = archive.path.read_bytes()
    archive.path.unlink()
    archive.path.write_bytes(content[:50_000] + b"corrupt" * 1000 + content[57_000:])

    with open_archive() as archive:
        assert "launcher.Main source: file:" in run_launcher(archive, monkeypatch)
    assert not archive.path.exists()


def test_concurrent_jobs_start_one_build_which_is_retried_after_a_day(build_commands):
    with open_archive() as first, open_archive() as second:
        first.recording_path.write_text("java/lang/Object id: 0\njava/lang/Str")
        first.start_build("spark.jar")
        with pytest.raises(FileExistsError):
            second.start_build("spark.jar")
    class_list_path = first.path.with_suffix(".classlist")
    assert class_list_path.read_text() == "java/lang/Object id: 0\n"
    assert len(build_commands) == 1

    with open_archive() as archive:
        assert archive.get_jvm_options() == ""
    os.utime(class_list_path, (0, time.time() - 25 * 3600))
    with open_archive() as archive:
        assert "DumpLoadedClassList" in archive.get_jvm_options()


def test_a_build_evicts_the_least_recently_used_archive(cache_directory, build_commands):
    paths = []
    for index, last_use_time in enumerate([20, 10, 30, 40]):
        with open_archive(f"{index + 1}g") as archive:
            archive.start_build("spark.jar")
        archive.path.touch()
        os.utime(archive.path, (0, last_use_time))
        paths.append(archive.path)

    assert {path.with_suffix(".jsa") for path in cache_directory.iterdir()} == {*paths} - {paths[1]}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (CACHE_DIRECTORY_VARIABLE, ""),
        (CACHE_DIRECTORY_VARIABLE, "a:b"),
        (CACHE_DIRECTORY_VARIABLE, "file/cache"),
        ("JAVA_TOOL_OPTIONS", "-XX:AOTCache=app.aot"),
        ("SPARK_SUBMIT_OPTS", "-Xshare:off"),
    ],
)
def test_disabled_or_unusable_cache_gives_no_archive(tmp_path, monkeypatch, name, value):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    monkeypatch.setenv(name, value)

    with open_archive() as archive:
        assert archive is None


def test_directory_that_other_users_can_write_gives_no_archive(cache_directory):
    cache_directory.mkdir()
    cache_directory.chmod(0o777)

    with open_archive() as archive:
        assert archive is None
