"""The formats and codecs that file extensions name."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from sparkimb.errors import SparkimbError, format_items
from sparkimb.io.credentials import mask_credentials
from sparkimb.io.messages import get_file_name

#: Spark's format for each extension.
FORMATS = {
    "parquet": "parquet",
    "orc": "orc",
    "json": "json",
    "jsonl": "json",
    "ndjson": "json",
    "csv": "csv",
    "tsv": "csv",
    "avro": "avro",
}
_CODECS = {
    "gz": "gzip",
    "bz2": "bzip2",
    "deflate": "deflate",
    "lz4": "lz4",
    "snappy": "snappy",
    "zst": "zstd",
}
#: Parquet files under one of these names would mislead whoever opens them.
_UNWRITABLE_EXTENSIONS = {"xlsx", "xls", "ods", "txt", "xml", "feather", "arrow", "zip", "xz", "7z"}


def split_extension(path: str) -> tuple[str, str | None]:
    """Return the extension and the codec: ("csv", "gzip") for a.csv.gz."""
    name = PurePosixPath(path.lower())
    codec = _CODECS.get(name.suffix[1:])
    return (PurePosixPath(name.stem) if codec else name).suffix[1:], codec


def get_format(path: str) -> str | None:
    return FORMATS.get(split_extension(path)[0])


def detect_format(file_paths: Iterable[str]) -> str | None:
    """Return the one format that the extensions of `file_paths` name, if they name any."""
    examples = {get_format(path): get_file_name(path) for path in file_paths}
    examples.pop(None, None)
    if len(examples) > 1:
        raise SparkimbError(
            f"The input has files of several formats, such as {format_items(examples.values())}. "
            "Select one with a glob, or with --input-options pathGlobFilter=*.csv or the like."
        )
    return next(iter(examples), None)


def get_write_options(path: str, format_name: str | None) -> dict[str, str]:
    """Return the writer options that `path` and --output-format (`format_name`) imply."""
    extension, codec = split_extension(path)
    if not format_name and extension in _UNWRITABLE_EXTENSIONS:
        raise SparkimbError(
            f"The output {mask_credentials(path)} ends in .{extension}, which the jobs do not "
            "write. End it in .parquet, .orc, .jsonl, .csv or .tsv, or give --output-format."
        )
    name = (format_name or extension).lower()
    options = {"sep": "\t"} if "tsv" in (name, extension) and FORMATS.get(name) == "csv" else {}
    if codec and (name in FORMATS or not format_name):
        options["compression"] = codec
    return options
