"""The command, in its own process, fetches and configures connectors for the Spark it starts."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from sparkimb.io.connectors import CONNECTORS
from tests.lake.readers import read_iceberg
from tests.subprocesses import get_clean_environment

JAR_DIRECTORY = Path(sys.prefix, "jars")
DELTA_PACKAGE = CONNECTORS["delta"].coordinates["4.1"]


def publish_package(repository, coordinate, dependencies=()):
    """Add an installed JAR to a Maven repository, with a POM that lists `dependencies`."""

    def format_coordinate(text):
        tags = zip(("groupId", "artifactId", "version"), text.split(":"), strict=True)
        return "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)

    group, artifact, version = coordinate.split(":")
    directory = repository.joinpath(*group.split("."), artifact, version)
    directory.mkdir(parents=True)
    stem = f"{artifact}-{version}"
    (directory / f"{stem}.jar").symlink_to(JAR_DIRECTORY / f"{stem}.jar")
    items = "".join(f"<dependency>{format_coordinate(item)}</dependency>" for item in dependencies)
    (directory / f"{stem}.pom").write_text(
        f"<project>{format_coordinate(coordinate)}<dependencies>{items}</dependencies></project>"
    )


def list_installed_packages(group, pattern):
    stems = (jar.stem.rpartition("-") for jar in JAR_DIRECTORY.glob(pattern))
    return [f"{group}:{artifact}:{version}" for artifact, _, version in stems]


@pytest.fixture
def repository(tmp_path):
    """An empty directory that takes the place of Maven Central."""
    (tmp_path / "repository").mkdir()
    return tmp_path / "repository"


@pytest.fixture
def run_resample(working_directory, repository):
    def run(*arguments):
        environment = get_clean_environment()
        environment["DEFAULT_ARTIFACT_REPOSITORY"] = repository.as_uri()
        environment["PYTHONPATH"] = str(Path(__file__).parents[2])
        command = [sys.executable, "-m", "sparkimb", "resample", "--method", "rus", *arguments]
        for setting in (
            f"spark.jars.ivy={working_directory / 'ivy'}",
            "spark.ui.enabled=false",
            "spark.driver.memory=1g",
            "spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1",
            "spark.databricks.delta.snapshotPartitions=1",
        ):
            command += ["--spark-conf", setting]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def test_delta_input_and_iceberg_output_need_no_settings(
    working_directory, repository, run_resample
):
    dependencies = [
        *list_installed_packages("io.delta", "delta-storage-*"),
        *list_installed_packages("io.delta", "delta-kernel-*"),
        *list_installed_packages("io.unitycatalog", "unitycatalog-*"),
    ]
    for dependency in dependencies:
        publish_package(repository, dependency)
    publish_package(repository, DELTA_PACKAGE, dependencies)
    publish_package(repository, CONNECTORS["iceberg"].coordinates["4.1"])
    write_deltalake("input", pq.read_table("in.parquet"))
    DeltaTable("input").delete("x = 103")

    result = run_resample("--input", "input", "--output", "out", "--output-format", "iceberg")

    assert result.returncode == 0, result.stderr
    assert Counter(read_iceberg(working_directory / "out")["label"].to_pylist()) == {0: 2, 1: 2}
    assert not Path("metastore_db").exists()


def test_package_that_cannot_be_fetched_is_named(run_resample):
    result = run_resample("--input", "in.parquet", "--output", "out", "--output-format", "delta")

    assert result.returncode == 1
    error_line = result.stderr.splitlines()[-1]
    assert error_line.startswith(f"sparkimb: error: Spark could not download {DELTA_PACKAGE}.")
    assert not Path("out").exists()
