import shutil
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql.utils import is_remote

from sparkimb.cli.main import main


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The single error line of a failed run."""
        assert self.status != 0
        (line,) = [line for line in self.err.splitlines() if not line.startswith("[")]
        assert line.startswith("sparkimb: error: ")
        return line


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The working directory. in.parquet has 9 rows of label 0 and 3 of label 1."""
    monkeypatch.chdir(tmp_path)
    rows = {
        "name": [f"row {i}" for i in range(12)],
        "x": [float(i) for i in range(9)] + [100.0, 101.0, 103.0],
        "label": [0] * 9 + [1] * 3,
    }
    pq.write_table(pa.table(rows), tmp_path / "in.parquet")
    return tmp_path


@pytest.fixture
def sparkimb(capsys):
    """Run the command in this process."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            status = system_exit.code
        return CommandResult(status, *capsys.readouterr())

    return run


@pytest.fixture
def resample(spark, working_directory, sparkimb):
    """Run the job on the shared session, by default with the cheapest method."""
    if is_remote():
        pytest.skip("under Spark Connect, relative paths are the server's")

    def run(*arguments, input="in.parquet", output="out", method="random_under_sampler"):
        path_flags = ["--input", input] * bool(input) + ["--output", output] * bool(output)
        return sparkimb("resample", *path_flags, "--method", method, *arguments)

    return run


@pytest.fixture
def old_output(spark, working_directory):
    """`old` is an earlier result; `data` is an input directory, with links to it and from it."""
    if is_remote():
        pytest.skip("under Spark Connect, paths are the server's")
    for name in ("old", "data"):
        Path(name).mkdir()
        shutil.copy("in.parquet", f"{name}/part-00000.parquet")
    Path("link").symlink_to("data")
    Path("links").mkdir()
    Path("links/a.parquet").symlink_to("../data/part-00000.parquet")


def read_file_tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
