"""A per-user cache of Spark's parsed and verified classes, which shortens the JVM's start-up.

The first job records the classes that its JVM loads. A detached `java -Xshare:dump` then builds a
class data sharing (CDS) archive of them, which later JVMs map. The JVM's own dynamic archives are
not used: their options abort a JVM that has no base archive, and they are not written atomically.
"""

import hashlib
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from sparkimb.cli.installation import SparkInstallation, find_java
from sparkimb.distributed.spark_compat.startup import find_spark_home, get_jvm_property

CACHE_DIRECTORY_VARIABLE = "SPARKIMB_CACHE_DIR"
_FILE_PREFIX = "spark-classes-"
#: Each archive takes about 200 MB.
_MAX_ARCHIVE_COUNT = 3
#: A build may fail on every attempt, as with a non-empty directory on the class path.
_BUILD_INTERVAL_SECONDS = 24 * 3600
_JVM_OPTION_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "SPARK_SUBMIT_OPTS")
_CONFLICTING_OPTION = re.compile(r"-Xshare|-XX:\S*(AOT|Archive|ClassList)")
#: $0 is the archive's path, and the other arguments are the command that writes $0.partial.
_BUILD_SCRIPT = '{ nice "$@" && mv -f "$0.partial" "$0" || rm -f "$0.partial"; } &'


@dataclass(frozen=True)
class ClassArchive:
    """The archive for one Java, Spark, class path and heap size. It may not exist yet."""

    path: Path
    heap_size: str
    #: Where the JVM lists the classes that it loads, if a build is due.
    recording_path: Path | None

    def get_jvm_options(self) -> str:
        if self.recording_path:
            return shlex.quote(f"-XX:DumpLoadedClassList={self.recording_path}")
        if self.path.exists():
            # Java 25 logs Spark's module options as an error, although it uses the archive.
            options = ["-XX:+VerifySharedSpaces", "-Xlog:cds=off"]
            return shlex.join([f"-XX:SharedArchiveFile={self.path}", *options])
        return ""

    def update(self, spark: SparkSession) -> None:
        """Start a build from the classes loaded so far, or delete an archive the JVM rejected."""
        with suppress(OSError):
            if self.recording_path:
                self.start_build(get_jvm_property(spark, "java.class.path"))
            elif "sharing" in get_jvm_property(spark, "java.vm.info"):
                os.utime(self.path)  # For the eviction order.
            else:  # The file is corrupt, or Java or Spark was upgraded in place.
                self.path.unlink()

    def start_build(self, class_path: str) -> None:
        """Raise `FileExistsError` if a concurrent job has started the same build."""
        assert self.recording_path is not None
        recorded = self.recording_path.read_bytes()
        class_list_path = _get_class_list_path(self.path)
        with class_list_path.open("xb") as class_list:
            class_list.write(recorded[: recorded.rfind(b"\n") + 1])  # The JVM is still appending.
        _evict_archives(self.path.parent)
        command = [
            str(find_java()),
            "-Xshare:dump",
            f"-Xmx{self.heap_size}",  # It determines whether pointers are compressed.
            f"-XX:SharedClassListFile={class_list_path}",
            f"-XX:SharedArchiveFile={self.path}.partial",
            f"--class-path={class_path}",
        ]
        subprocess.run(
            ["/bin/sh", "-c", _BUILD_SCRIPT, self.path, *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            check=False,
        )


@contextmanager
def open_class_archive(installation: SparkInstallation) -> Iterator[ClassArchive | None]:
    """Yield the archive for a JVM that is about to start, or None if it must not use one."""
    user_options = " ".join(os.environ.get(name, "") for name in _JVM_OPTION_VARIABLES)
    user_options += installation.settings.get("spark.driver.defaultJavaOptions", "")
    directory = None if _CONFLICTING_OPTION.search(user_options) else _create_cache_directory()
    if directory is None:
        yield None
        return
    heap_size = installation.settings.get("spark.driver.memory", "1g")
    class_path = installation.settings.get("spark.driver.extraClassPath")
    java_path = os.path.realpath(find_java() or "")
    key = [java_path, str(find_spark_home()), installation.spark_version, class_path, heap_size]
    digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    path = directory / f"{_FILE_PREFIX}{digest}.jsa"
    if path.exists() or not _is_build_due(path):
        yield ClassArchive(path, heap_size, None)
        return
    with tempfile.NamedTemporaryFile() as recording:
        yield ClassArchive(path, heap_size, Path(recording.name))


def _create_cache_directory() -> Path | None:
    """Return None if caching is disabled or unsafe. The JVM executes an archive's content."""
    with suppress(OSError, RuntimeError):  # The home directory is read-only or unknown.
        name = os.environ.get(CACHE_DIRECTORY_VARIABLE)
        if name is None:
            name = f"{os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache'}/sparkimb"
        directory = Path(name).resolve()
        # In an archive's path, the JVM parses ":" as a separator and "%" as a placeholder.
        if name and not re.search("[:%]", str(directory)):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = directory.stat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:
                return directory
    return None


def _get_class_list_path(archive_path: Path) -> Path:
    """The file is also the build's lock, and its modification time is that of the last attempt."""
    return archive_path.with_suffix(".classlist")


def _is_build_due(archive_path: Path) -> bool:
    class_list_path = _get_class_list_path(archive_path)
    with suppress(OSError):
        if time.time() - class_list_path.stat().st_mtime > _BUILD_INTERVAL_SECONDS:
            class_list_path.unlink()
    return not class_list_path.exists()


def _evict_archives(directory: Path) -> None:
    """Delete the least recently used archives, to make room for one more."""
    archive_paths = sorted(directory.glob(f"{_FILE_PREFIX}*.jsa"), key=os.path.getmtime)
    for archive_path in archive_paths[: 1 - _MAX_ARCHIVE_COUNT]:
        for path in directory.glob(f"{archive_path.stem}.*"):
            path.unlink(missing_ok=True)
