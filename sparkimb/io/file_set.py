"""The files of an input, listed once, so that every load reads the same ones."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sparkimb.distributed.spark_compat.jvm import JVM_ERRORS
from sparkimb.errors import SparkimbError, format_items
from sparkimb.io.credentials import mask_credentials
from sparkimb.io.formats import get_format, split_extension
from sparkimb.io.locations import Location, escape_glob, is_glob
from sparkimb.io.messages import get_file_name
from sparkimb.io.paths import ConnectPath, StoragePath

#: Hadoop's default local file system cannot name the checksum file of a file with a colon.
_WITHOUT_CHECKSUMS = {
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}
_COLON_PROBLEM = (
    "has a colon in a file name, which Hadoop cannot list when a path has any of * ? [ ] { }."
)
#: Spark skips such a path. `_a=1` is a partition directory.
_HIDDEN_PATH = re.compile(r"(^|/)(\.|_[^=/]*(/|$))")
#: Hidden paths that hold no rows of the table.
_METADATA_PATH = re.compile(
    r"(^|/)(\._|\.[^/]*/|_(temporary|spark_metadata|delta_log|checkpoints?|schemas)/)"
)


@dataclass(frozen=True)
class FileSet:
    spark: SparkSession
    #: The file, directory or glob, as Spark's reader takes it.
    pattern: str
    #: Sorted URIs, neither URL-encoded nor escaped.
    paths: list[str]
    partition_columns: list[str]
    #: Reader options that apply to every format.
    options: Mapping[str, str]

    def load(
        self, format_name: str, schema: StructType | str | None = None, **options: str
    ) -> DataFrame:
        """Load exactly `paths`. `options` override the reader options of the input."""
        base = {}
        if self.partition_columns:
            base["basepath"] = self.paths[0].rsplit("/", len(self.partition_columns) + 1)[0] + "/"
        paths = [escape_glob(path) for path in self.paths]
        return self.spark.read.load(paths, format_name, schema, **base | {**self.options} | options)

    def get_partition_values(self, column: str) -> set[str]:
        """Return the values of a partition column as the directory names spell them."""
        index = self.partition_columns.index(column) - len(self.partition_columns) - 1
        return {unquote(path.split("/")[index].partition("=")[2]) for path in self.paths}


def describe_files(paths: list[str]) -> dict[str, object]:
    """Return JSON values that identify a sorted list of files."""
    digest = hashlib.sha256("\n".join(paths).encode()).hexdigest()
    return {"file_count": len(paths), "file_names_sha256": digest}


def get_input_files(df: DataFrame) -> list[str]:
    """Return the data files of `df`, sorted. Spark also lists Parquet's `_metadata` summaries."""
    paths = map(unquote, df.inputFiles())
    return sorted(path for path in paths if not re.search(r"/_(common_)?metadata[^/]*$", path))


def list_files(spark: SparkSession, source: Location, path: StoragePath) -> FileSet:
    """List the file, directory or glob `path`, and reject it if Spark would skip data files."""
    is_pattern = is_glob(source.name) and not path.exists()
    pattern = path.uri if is_pattern else escape_glob(path.uri)
    options = dict(source.options)
    paths, partition_columns = _list_readable_files(spark, source, pattern, options)
    relative_paths = _list_relative_paths(path, paths, is_pattern=is_pattern)
    visible_count = sum(not _HIDDEN_PATH.search(relative_path) for relative_path in relative_paths)
    if is_pattern or isinstance(path, ConnectPath) or visible_count > len(paths):
        recursive = options | {"recursivefilelookup": "true"}
        extra_paths = {*_list_readable_files(spark, source, pattern, recursive)[0]} - {*paths}
        if extra_paths:  # They may have arrived since the first listing.
            paths, partition_columns = _list_readable_files(spark, source, pattern, options)
        if skipped := sorted(extra_paths - {*paths}):
            raise SparkimbError(
                f"Spark would skip {_format_paths(skipped, path)} in {source}, whose files are "
                "at different depths. Give --input-options recursiveFileLookup=true to read all "
                "of them without partition columns, or a glob that matches only the input."
            )
    if "pathglobfilter" not in options:
        _reject_hidden_data(relative_paths, paths, source)
    if not paths:
        raise SparkimbError(f"The input {source} is empty.")
    with_colon = [path for path in paths if ":" in get_file_name(path)]
    if any(map(is_glob, with_colon)):
        raise SparkimbError(f"The input {source} {_COLON_PROBLEM} Rename those files.")
    if with_colon and with_colon[0].startswith("file:"):
        options = _WITHOUT_CHECKSUMS | options
    return FileSet(spark, pattern, paths, partition_columns, options)


@contextmanager
def explain_listing_failure(source: Location) -> Iterator[None]:
    """Replace Spark's errors for a missing path and for a glob over names with a colon."""
    try:
        yield
    except JVM_ERRORS as error:
        if "Relative path in absolute URI" in str(error):
            raise SparkimbError(
                f"The input {source} {_COLON_PROBLEM} Rename those files, or give their "
                "directory and --input-options pathGlobFilter=PATTERN."
            ) from error
        if "PATH_NOT_FOUND" in str(error):
            raise SparkimbError(f"The input {source} does not exist. Check the path.") from error
        raise


def _list_readable_files(
    spark: SparkSession, source: Location, pattern: str, options: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """Return the files that Spark would read and the partition columns, without opening a file."""
    with explain_listing_failure(source):
        df = spark.read.load(pattern, "text", "_line string", **options)
        partition_columns = df.columns[1:]
    # Spark lists, but does not read, files that lack some of the partition directories.
    partitioned = re.compile(rf"(/[^/=]+=[^/]*){{{len(partition_columns)}}}/[^/]*$")
    return list(filter(partitioned.search, get_input_files(df))), partition_columns


def _list_relative_paths(
    path: StoragePath, readable_paths: list[str], *, is_pattern: bool
) -> list[str]:
    """Return relative paths, hidden ones included, where the driver can list them."""
    if isinstance(path, ConnectPath):
        return [] if is_pattern else _find_hidden_patterns(path, readable_paths)
    file_names = set(map(get_file_name, readable_paths))  # These need no request each.
    relative_paths: list[str] = []
    for match in path.expand_glob() if is_pattern else [path]:
        is_directory = match.name not in file_names and match.is_directory()
        relative_paths += match.list_files() if is_directory else [match.name]
    return relative_paths


def _find_hidden_patterns(directory: ConnectPath, readable_paths: list[str]) -> list[str]:
    """Return globs that match hidden files like the readable ones. Connect cannot list those."""
    patterns = set()
    for path in readable_paths:
        relative_path = path.partition(f"/{directory.name}/")[2]
        if ":" in relative_path:  # Hadoop cannot match a glob in such a directory.
            return []
        if suffix := PurePosixPath(relative_path).suffix:
            patterns.add("*/" * relative_path.count("/") + f"_*{suffix}")
    return list(filter(directory.has_match, sorted(patterns)))


def _reject_hidden_data(relative_paths: list[str], paths: list[str], source: Location) -> None:
    extensions = {split_extension(path)[0] for path in paths} - {""}
    if hidden := [
        relative_path
        for relative_path in relative_paths
        if _HIDDEN_PATH.search(relative_path)
        and not _METADATA_PATH.search(relative_path)
        and (
            split_extension(relative_path)[0] in extensions
            or (not paths and get_format(relative_path))
        )
    ]:
        raise SparkimbError(
            f"Spark skips names that begin with _ or a dot, so it would skip "
            f"{format_items(hidden, 5)} of the input {source}. Rename each, or give "
            "--input-options pathGlobFilter=* if they are not data."
        )


def _format_paths(paths: Iterable[str], root: StoragePath) -> str:
    return format_items(
        (path.split(f"/{root.name}/", 1)[-1] for path in map(mask_credentials, paths)), 5
    )
