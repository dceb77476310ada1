"""Helpers for the tests of the command."""

import re
import subprocess
import sys
from pathlib import Path

from tests.subprocesses import get_clean_environment

ROOT = Path(__file__).parents[2]


def run_python(*arguments, **variables):
    inherited = get_clean_environment()
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=inherited | {"PYTHONPATH": str(ROOT)} | variables,
        capture_output=True,
        text=True,
    )


def get_image_alt_texts(name):
    return re.findall('<img alt="([^"]+)" src="data:', Path(name).read_text())
