"""Validating and writing the --report file."""

import json
import os
import threading
from pathlib import Path

import pytest

from tests.job_fixtures import read_file_tree


def test_report_may_be_a_named_pipe(resample):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)
    reader.start()

    run = resample("--report", "pipe")

    assert run.status == 0, run.err
    reader.join(10)
    assert json.loads(received[0])["after"] == {"0": 3, "1": 3}
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--report link/r.json --overwrite", "overlaps the input"),
        ("--report out/r.json", "overlaps the output"),
        ("--report in.parquet", "already exists"),
        ("--report old --overwrite", "must be a local file"),
        ("--report in.parquet/r.json", "not a writable directory"),
    ],
)
@pytest.mark.usefixtures("old_output")
def test_report_path_is_validated(resample, arguments, message):
    before = read_file_tree()

    assert message in resample(*arguments.split(), input="data").error
    assert read_file_tree() == before
