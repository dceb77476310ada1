import pytest

from sparkimb.io.csv.params import CsvParams
from sparkimb.io.locations import Location
from sparkimb.io.reading import read_input
from sparkimb.io.text_input import TextInput
from tests.job_fixtures import old_output, resample, sparkimb, working_directory  # noqa: F401


@pytest.fixture
def write_files(tmp_path):
    """Write text or bytes under the temporary directory, by relative path."""

    def write(contents):
        for name, content in contents.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture
def read_path(spark, tmp_path):
    """Read a path under the temporary directory as a job does."""

    def read(name="", *, options=None, text=None):
        source = Location.from_flags("input", str(tmp_path / name), None, None, options)
        return read_input(spark, source, text or TextInput(CsvParams()))

    return read
