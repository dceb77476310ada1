"""The report that a job saves, on the machine that runs its driver."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sparkimb.errors import SparkimbError
from sparkimb.io.local_checks import check_writable
from sparkimb.io.locations import URI, Location
from sparkimb.io.overlap import InputPaths, paths_overlap
from sparkimb.io.paths import LocalPath
from sparkimb.io.writers.staging import create_staging_path
from sparkimb.progress import pause_progress

_FILE_DESCRIPTOR_PATH = re.compile(r"/dev/std(out|err)|/(dev|proc/[^/]+)/fd/\d+")


@dataclass(frozen=True)
class ReportFile:
    """A JSON or HTML file, a pipe or a device."""

    name: str
    overwrite: bool

    @property
    def _path(self) -> Path:
        return Path(re.sub(r"^file:(//)?(?=/)", "", self.name)).expanduser().absolute()

    @property
    def is_html(self) -> bool:
        return self._path.suffix.lower() in (".html", ".htm")

    @property
    def is_stdout(self) -> bool:
        return str(self._path) in ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")

    @property
    def _is_stream(self) -> bool:
        """Whether to append instead of replacing. A descriptor may refer to a regular file."""
        path = self._path
        is_descriptor = bool(_FILE_DESCRIPTOR_PATH.fullmatch(str(path)))
        return is_descriptor or (path.exists() and not path.is_file())

    def check(self, input_paths: InputPaths, output: Location | None = None) -> None:
        """Raise if the report is not writable, or overlaps the input or `output`."""
        description, path = f"report {self.name}", self._path
        self._require_local_file()
        if input_paths.overlaps_path(str(path)):
            source = input_paths.location
            raise SparkimbError(f"The {description} overlaps the input {source}. Change --report.")
        if output and output.is_path and paths_overlap(str(path), output.name):
            raise SparkimbError(f"The {description} overlaps the output {output}. Change --report.")
        self.check_writable()

    def _require_local_file(self) -> None:
        uri = URI.match(self.name)
        if (uri and (uri["scheme"] != "file" or uri["host"])) or self._path.is_dir():
            raise SparkimbError(
                f"The report {self.name} must be a local file, such as report.json."
            )

    def check_writable(self) -> None:
        """The part of `check` that needs no Spark session."""
        description, path = f"report {self.name}", self._path
        self._require_local_file()
        if not (self._is_stream or path.exists()):
            check_writable(description, path)
        elif not (self.is_stdout or os.access(path, os.W_OK)):
            raise SparkimbError(f"The {description} cannot be opened for writing. Change --report.")
        elif not (self._is_stream or self.overwrite):
            raise SparkimbError(f"The {description} already exists. Add --overwrite to replace it.")

    def write(self, content: Mapping[str, object]) -> None:
        self.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n")

    def write_text(self, text: str) -> None:
        path, data = self._path, text.encode(errors="replace")
        if self.is_stdout:
            with pause_progress():
                sys.stdout.flush()
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
        elif self._is_stream:
            with path.open("ab") as stream:
                stream.write(data)
        elif path.exists() and not os.access(path.resolve().parent, os.W_OK):
            path.write_bytes(data)
        else:
            with create_staging_path(LocalPath(path.resolve())) as staged:
                staged.local.write_bytes(data)
                staged.local.replace(path.resolve())
