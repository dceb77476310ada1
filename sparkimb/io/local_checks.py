"""Checks of a local output or report path."""

import os
from pathlib import Path

from sparkimb.errors import SparkimbError


def check_writable(description: str, path: Path) -> None:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise SparkimbError(
            f"The {description} is neither a file nor a directory. Choose another path."
        )
    real_path = Path(os.path.realpath(path))
    parent = next(directory for directory in (*real_path.parents, real_path) if directory.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise SparkimbError(
            f"The {description} cannot be written: {parent} is not a writable directory."
        )
