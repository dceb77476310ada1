"""How a scheduler starts a job and gets its exit status."""

import runpy
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from sparkimb import __version__
from sparkimb.cli.main import JOBS, main
from sparkimb.errors import SparkimbError

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
ARGUMENTS = ["--input", "in.parquet"]


def run_wheel_task(command, arguments):
    """Databricks calls the entry point with no arguments, and ignores its return value."""
    sys.argv[1:] = [command, *arguments]
    EntryPoint("sparkimb", PROJECT["project"]["scripts"]["sparkimb"], "console_scripts").load()()


def run_module(command, arguments):
    sys.argv[1:] = [command, *arguments]
    runpy.run_module("sparkimb", run_name="__main__")


def run_script(command, arguments):
    sys.argv[1:] = arguments
    runpy.run_path(str(ROOT / "jobs" / f"{command}.py"), run_name="__main__")


@pytest.mark.parametrize("command", [job.command for job in JOBS])
@pytest.mark.parametrize("run", [run_wheel_task, run_module, run_script])
def test_entry_point_returns_on_success_and_raises_on_failure(run, command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["sparkimb"])
    commands_run, errors = [], []

    def run_job(job, _):
        commands_run.append(job.command)
        if errors:
            raise errors.pop()

    monkeypatch.setattr("sparkimb.cli.main.run_job", run_job)

    run(command, ARGUMENTS)
    run(command, ["--help"])
    assert commands_run == [command]

    for error, status in [(SparkimbError("no rows"), 1), (KeyboardInterrupt(), 130)]:
        errors.append(error)
        with pytest.raises(SystemExit) as raised:
            run(command, ARGUMENTS)
        assert raised.value.code == status
    with pytest.raises(SystemExit) as raised:
        run(command, ["--no-such-flag"])
    assert raised.value.code == 2


def test_main_returns_the_status(working_directory):
    assert main(["evaluate", "--config", "missing.toml"]) == 1


def test_version_is_known_in_a_zip_without_metadata(tmp_path):
    archive = tmp_path / "sparkimb.zip"
    subprocess.run([sys.executable, "-m", "zipfile", "-c", archive, ROOT / "sparkimb"], check=True)
    program = "import sparkimb; print(sparkimb.__file__, sparkimb.__version__)"

    # Without site-packages, no installed distribution is visible.
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", program],
        env={"PYTHONPATH": str(archive)},
        cwd=tmp_path,
        text=True,
    )

    assert output.split() == [f"{archive}/sparkimb/__init__.py", __version__]


def test_version_flag_prints_the_version_that_the_build_reads(sparkimb):
    run = sparkimb("--version")

    assert (run.status, run.out) == (0, f"sparkimb {__version__}\n")
    version_file = ROOT / PROJECT["tool"]["hatch"]["version"]["path"]
    assert f'__version__ = "{__version__}"' in version_file.read_text().splitlines()
