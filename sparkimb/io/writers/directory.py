"""A directory of plain files: written to a staging directory, then moved into place."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.utils import is_remote

from sparkimb.distributed.cancellation import run_cancellable
from sparkimb.errors import SparkimbError
from sparkimb.io.formats import get_format
from sparkimb.io.local_checks import check_writable
from sparkimb.io.locations import URI, Location, escape_glob
from sparkimb.io.paths import LocalPath, StoragePath, WritablePath
from sparkimb.io.writers.base import (
    Mode,
    Writer,
    WriteSummary,
    configure_writer,
    get_write_options,
)
from sparkimb.io.writers.staging import commit_staged_paths, create_staging_path

_PARTITIONS = r"(?:[^/=]+=[^/]*/)*"
#: Spark's own names hold a UUID. Other tools' count only with the extension of a data format.
_DATA_FILE = re.compile(
    rf"{_PARTITIONS}part-\d+(?:-(?:tid-\d+-)?[\da-f]{{8}}(?:-[\da-f]{{4}}){{3}}-[^/]*"
    r"|[^/]*\.(?:parquet|orc|avro|json|csv)(?:\.\w{2,7})?)"
)
_MARKER_FILE = re.compile(
    rf"{_PARTITIONS}(?:_SUCCESS|_(?:common_)?metadata|_(?:started|committed)_[^/]*|\.[^/]*\.crc"
    r"|\.DS_Store)"
)
_PROBE_TASK_COUNT = 64


class DirectoryWriter(Writer):
    keeps_definition = False
    requires_equal_types = True

    def __init__(self, spark: SparkSession, location: Location, path: StoragePath) -> None:
        super().__init__(spark, location)
        self._path = _find_mounted_path(path) or path if is_remote() else path
        if isinstance(self._path, LocalPath):  # Write to a symbolic link's target.
            self._path = LocalPath(self._path.local.resolve())

    def exists(self) -> bool:
        return self._path.exists()

    @cached_property
    def _files(self) -> list[str]:
        return list(self._path.list_files()) if self._path.is_directory() else []

    @property
    def _data_files(self) -> list[str]:
        return list(filter(_DATA_FILE.fullmatch, self._files))

    def get_partitioning(self) -> list[str]:
        directories = self._data_files[0].split("/")[:-1] if self._data_files else []
        return [unquote(directory.partition("=")[0]) for directory in directories]

    def get_schema(self) -> T.StructType | None:
        if not self._data_files or self.location.format == "json":  # Its records name their keys.
            return None
        file = escape_glob(_get_spark_uri(self._path / self._data_files[0]))
        options = get_write_options(self.location)
        stored = self.spark.read.load(file, self.location.format, **options).schema
        is_typed = self.location.format != "csv"
        fields = [T.StructField(f.name, f.dataType if is_typed else T.NullType()) for f in stored]
        partition_fields = [T.StructField(name, T.NullType()) for name in self.get_partitioning()]
        return T.StructType(fields + partition_fields)

    def check(self, template: DataFrame, mode: Mode, partition_by: Sequence[str]) -> None:
        path, location = self._path, self.location
        if isinstance(path, LocalPath):
            check_writable(f"output {location}", path.local)
            if Path.cwd().is_relative_to(path.local):
                raise SparkimbError(
                    f"The output {location} is or contains the working directory. "
                    "Name a new directory for it."
                )
        elif (uri := URI.match(path.uri)) and not uri["path"].strip("/"):
            raise SparkimbError(f"The output {location} is a root. Name a directory under it.")
        if mode != "error":
            self._check_existing_files(mode)
        if isinstance(path, WritablePath):
            self._probe_write(path, template, partition_by)
        elif mode not in ("error", "append"):
            raise SparkimbError(
                f"The output {location} exists, and Spark Connect would delete it first. "
                "Write a Delta or Iceberg table, a catalog table or a new directory, or use a "
                "path that is also mounted on this machine."
            )

    def _check_existing_files(self, mode: Mode) -> None:
        location = self.location
        is_replaceable = mode == "overwrite" and get_format(self._path.name) == location.format
        if not self._path.is_directory() and not is_replaceable:
            raise SparkimbError(
                f"The output {location} is a file, not a directory of {location.format} files, "
                "so it will not be changed. Name a new directory, or remove it yourself."
            )
        for file in self._files:
            if not _DATA_FILE.fullmatch(file) and not _MARKER_FILE.fullmatch(file):
                raise SparkimbError(
                    f"The output {location} contains {file!r}, which is not part of a table that "
                    "Spark wrote, so it will not be changed. Name a new directory, or remove this "
                    "one yourself."
                )
        extension = ".txt" if location.format == "text" else f".{location.format}"
        for file in self._data_files if mode != "overwrite" else []:
            if extension not in file.rpartition("/")[2]:
                raise SparkimbError(
                    f"The output {location} contains {file!r}, so --mode {mode} cannot add "
                    f"{location.format} files to it. Give its format in --output-format."
                )

    def _probe_write(
        self, path: WritablePath, template: DataFrame, partition_by: Sequence[str]
    ) -> None:
        """Test whether the format, the options, the permissions and the mount work."""
        needs_format_probe = bool(self.location.options) or not self.location.is_plain_files
        while isinstance(path, LocalPath) and not path.parent.exists():
            path = path.parent  # The check must leave no new directory.
        if needs_format_probe or not isinstance(path, LocalPath):
            with create_staging_path(path) as staged:
                if needs_format_probe:
                    _save(template.limit(0), self.location, _get_spark_uri(staged), partition_by)
        if self._may_lack_shared_mount:
            with create_staging_path(path) as staged:
                probe = self.spark.range(0, _PROBE_TASK_COUNT, 1, _PROBE_TASK_COUNT).toDF("probe")
                self._stage(probe, replace(self.location, format="json", options={}), staged, [])

    @property
    def _may_lack_shared_mount(self) -> bool:
        """Whether executors on other machines write to a path on the driver's file system."""
        master = self.spark.conf.get("spark.master", None) or ""
        return isinstance(self._path, LocalPath) and not re.fullmatch(r"local(\[.*\])?", master)

    def _stage(
        self, df: DataFrame, location: Location, staged: WritablePath, partition_by: Sequence[str]
    ) -> None:
        uri = _get_spark_uri(staged)
        if not self._may_lack_shared_mount:
            _save(df, location, uri, partition_by)
            return
        observation = Observation()
        observed = df.observe(observation, F.count(F.lit(1)).alias("row_count"))
        _save(observed, location, uri, partition_by)
        options = get_write_options(location) | {"multiline": str(location.format == "csv")}
        reader = self.spark.read.options(**options).option("ignoreMissingFiles", True)
        visible_count = reader.load(escape_glob(uri), location.format, df.schema).count()
        if visible_count != observation.get["row_count"]:
            raise SparkimbError(
                f"The executors wrote {observation.get['row_count']:,} rows for the output "
                f"{location}, but only {visible_count:,} can be read back: the machines do not "
                "share that path. Write to a shared mount, HDFS or an object store."
            )

    def write(self, df: DataFrame, mode: Mode, partition_by: Sequence[str]) -> WriteSummary:
        path = self._path
        if not isinstance(path, WritablePath):  # Spark's own commit adds files and removes none.
            configure_writer(df, self.location, partition_by).mode(mode).save(path.uri)
            return {}
        with create_staging_path(path) as staged:
            self._stage(df, self.location, staged, partition_by)
            self.__dict__.pop("_files", None)  # The directory may have changed during the write.
            if mode == "error" and path.exists():
                raise SparkimbError(f"The output {self.location} was created during the run.")
            if mode != "error":
                self._check_existing_files(mode)
            if mode != "overwrite-partitions":
                relative_paths = list(staged.list_files()) if mode == "append" else [""]
                commit_staged_paths(staged, path, relative_paths)
                return {}
            partitions = sorted({file.rpartition("/")[0] for file in staged.list_files()} - {""})
            commit_staged_paths(staged, path, partitions)
            return {"replaced_partitions": list(map(unquote, partitions))}


def _save(df: DataFrame, location: Location, uri: str, partition_by: Sequence[str]) -> None:
    """Write to a staging path, which no task can recreate after this has raised."""
    run_cancellable(df.sparkSession, lambda: configure_writer(df, location, partition_by).save(uri))


def _get_spark_uri(path: StoragePath) -> str:
    """A Connect server may serve a mount such as /Volumes by its plain path only."""
    return path.uri.removeprefix("file:") if is_remote() else path.uri


def _find_mounted_path(path: StoragePath) -> LocalPath | None:
    """Return the local form of an existing server path, if both list the same files."""
    local = Path(re.sub(r"^(file|dbfs):(//)?(?=/)", "", path.uri))
    if not local.is_absolute() or not local.is_dir() or not path.exists():
        return None
    mounted = LocalPath(local)
    visible = (
        file for file in mounted.list_files() if not re.search(r"(^|/)[_.][^=/]*(/|$)", file)
    )
    return mounted if sorted(visible) == sorted(path.list_files()) else None
