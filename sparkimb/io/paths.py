"""Paths on the driver's disk, on any Hadoop file system, or on a Spark Connect server.

Unlike Spark's own listings, these include names that begin with `_` or `.`, where they can.
"""

import glob
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from sparkimb.distributed.spark_compat import jvm
from sparkimb.io.credentials import mask_credentials
from sparkimb.io.locations import URI, Location, escape_glob, get_uri_path


class StoragePath(ABC):
    """A file or directory, which need not exist. `uri` is neither URL-encoded nor a glob."""

    def __init__(self, uri: str) -> None:
        self.uri = uri.rstrip("/") if uri.rstrip("/")[-1:] not in ("", ":") else uri

    def __str__(self) -> str:
        return mask_credentials(self.uri.removeprefix("file:"))

    def __truediv__(self, relative_path: str) -> Self:
        return self._with_uri(f"{self.uri}/{relative_path}") if relative_path else self

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return self._with_uri(self.uri.rpartition("/")[0])

    def has_data(self) -> bool:
        """Whether it is a file, or a directory with a file at any depth."""
        return self.exists() and (not self.is_directory() or any(self.list_files()))

    def _with_uri(self, uri: str) -> Self:
        path = copy(self)
        path.uri = uri
        return path

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_directory(self) -> bool: ...

    @abstractmethod
    def list_files(self) -> Iterator[str]:
        """Yield the relative path of each file at any depth under this directory."""

    @abstractmethod
    def expand_glob(self) -> list[Self]:
        """Return the paths that `uri` matches when it is read as a glob."""


class WritablePath(StoragePath):
    """A path that the driver can modify without a Spark job."""

    @abstractmethod
    def make_directory(self) -> None:
        """Create it and its parents, unless they exist."""

    @abstractmethod
    def rename(self, target: Self) -> None:
        """Move it to `target`, which does not exist. On an object store this is not atomic."""

    @abstractmethod
    def delete(self) -> None:
        """Remove it recursively, if it exists."""


class LocalPath(WritablePath):
    def __init__(self, path: Path) -> None:
        super().__init__(f"file:{path}")

    @property
    def local(self) -> Path:
        return Path(self.uri.removeprefix("file:") or "/")

    def exists(self) -> bool:
        return self.local.exists()

    def is_directory(self) -> bool:
        return self.local.is_dir()

    def list_files(self) -> Iterator[str]:
        for entry in sorted(self.local.iterdir()):
            if entry.is_dir():
                yield from (f"{entry.name}/{file}" for file in (self / entry.name).list_files())
            else:
                yield entry.name

    def expand_glob(self) -> list[Self]:
        # Python has no {a,b}; `*` matches a superset.
        matches = glob.glob(re.sub(r"\{[^}]*\}", "*", str(self.local)))  # noqa: PTH207
        return [self._with_uri(f"file:{match}") for match in matches]

    def make_directory(self) -> None:
        self.local.mkdir(parents=True, exist_ok=True)

    def rename(self, target: Self) -> None:
        self.local.rename(target.local)

    def delete(self) -> None:
        if self.local.is_dir() and not self.local.is_symlink():
            shutil.rmtree(self.local)
        else:
            self.local.unlink(missing_ok=True)


class HadoopPath(WritablePath):
    """`options` may hold Hadoop settings such as credentials, as those of Spark's reader may."""

    def __init__(self, spark: SparkSession, path: str, options: Mapping[str, str]) -> None:
        self._path_class = jvm.get_jvm_class(spark, "hadoop.fs.Path")
        self._file_system, qualified = jvm.resolve_hadoop_path(spark, path, options)
        super().__init__(qualified.toString())

    @property
    def _hadoop_path(self) -> Any:
        return self._path_class(f"{self.uri}/")  # Without the slash, a bucket's root is relative.

    def exists(self) -> bool:
        return self._file_system.exists(self._hadoop_path)

    def is_directory(self) -> bool:
        return self._file_system.isDirectory(self._hadoop_path)

    def list_files(self) -> Iterator[str]:
        statuses = self._file_system.listFiles(self._hadoop_path, True)
        while statuses.hasNext():
            yield statuses.next().getPath().toString()[len(self.uri) + 1 :]

    def expand_glob(self) -> list[Self]:
        statuses = self._file_system.globStatus(self._hadoop_path) or []
        return [self._with_uri(status.getPath().toString()) for status in statuses]

    def make_directory(self) -> None:
        if not self._file_system.mkdirs(self._hadoop_path):
            raise OSError(f"Cannot create the directory {self}.")

    def rename(self, target: Self) -> None:
        if not self._file_system.rename(self._hadoop_path, target._hadoop_path):
            raise OSError(f"Cannot rename {self} to {target}.")

    def delete(self) -> None:
        if not self._file_system.delete(self._hadoop_path, True) and self.exists():
            raise OSError(f"Cannot delete {self}.")


class ConnectPath(StoragePath):
    """Read-only, through Spark's file listing. `list_files` omits hidden names."""

    def __init__(self, spark: SparkSession, path: str, options: Mapping[str, str]) -> None:
        super().__init__(path)
        self._spark, self._options = spark, options

    def _list_uris(self, pattern: str | None = None) -> list[str] | None:
        """Return the files at or under this path or a glob, or None if nothing is there."""
        reader = self._spark.read.format("binaryFile").options(**self._options)
        try:
            pattern = pattern or escape_glob(self.uri)
            files = reader.load(pattern, recursiveFileLookup=True).inputFiles()
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return None
            raise
        return sorted(map(unquote, files))

    def _find_relative_path(self, file_uri: str) -> str:
        """The server qualifies URIs, so only the path component is common to both."""
        directory = "/" + get_uri_path(self.uri).removeprefix("./").strip("/") + "/"
        return file_uri.partition(directory)[2]

    def exists(self) -> bool:
        return self._list_uris() is not None

    def is_directory(self) -> bool:
        uris = self._list_uris()
        return uris is not None and all(map(self._find_relative_path, uris))

    def list_files(self) -> Iterator[str]:
        return map(self._find_relative_path, self._list_uris() or [])

    def has_match(self, relative_glob: str) -> bool:
        """Whether a glob under this directory matches anything, even a hidden file."""
        return self._list_uris(f"{escape_glob(self.uri)}/{relative_glob}") is not None

    def expand_glob(self) -> list[Self]:
        """Return the matches that are or hold a visible file."""
        pattern = get_uri_path(self.uri).strip("/")
        prefix = re.split(r"[^/]*[*?\[{]", pattern)[0]
        depth = pattern.removeprefix(prefix).count("/") + 1
        matches = set()
        for file_uri in self._list_uris(self.uri) or []:
            root, separator, relative_path = file_uri.partition(f"/{prefix}")
            matches.add(root + separator + "/".join(relative_path.split("/")[:depth]))
        return [self._with_uri(match) for match in sorted(matches)]


def resolve_path(spark: SparkSession, location: Location) -> StoragePath:
    """Return the path of `location` on the file system where Spark looks for it."""
    # Other options, such as pathGlobFilter, would change a listing.
    options = {key: value for key, value in location.options.items() if key.startswith("fs.")}
    if is_remote():
        return ConnectPath(spark, location.name, options)
    uri = URI.match(location.name)
    if (uri["scheme"] if uri else _get_default_scheme(spark)) == "file":
        return LocalPath(Path(get_uri_path(location.name)).expanduser().absolute())
    return HadoopPath(spark, location.name, options)


def _get_default_scheme(spark: SparkSession) -> str:
    return jvm.get_default_filesystem_uri(spark).partition(":")[0]
