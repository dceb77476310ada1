"""The version, settings and JARs of the Spark installation that this process would start."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pyspark

from sparkimb.distributed.spark_compat.startup import find_spark_home

PACKAGES = "spark.jars.packages"
_SETTINGS_BY_SUBMIT_FLAG = {
    "--packages": PACKAGES,
    "--py-files": "spark.submit.pyFiles",
    "--jars": "spark.jars",
    "--driver-class-path": "spark.driver.extraClassPath",
}
_PROPERTY = re.compile(r"^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", re.MULTILINE)


def split_list(value: str) -> list[str]:
    """Return the items of a comma-separated Spark setting."""
    return [item.strip() for item in value.split(",") if item.strip()]


def find_java() -> Path | None:
    """Return the `java` executable that Spark would start."""
    java_home = os.environ.get("JAVA_HOME")
    path = shutil.which(Path(java_home, "bin", "java") if java_home else "java")
    return Path(path) if path else None


def _get_submit_flags() -> list[tuple[str, str]]:
    """Return each token of PYSPARK_SUBMIT_ARGS paired with the next token."""
    tokens = []
    for token in shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", "")):
        tokens += token.split("=", 1) if token.startswith("--") else [token]
    return list(pairwise(tokens))


class SparkInstallation:
    """`settings` is `conf` over those of spark-defaults.conf and PYSPARK_SUBMIT_ARGS."""

    def __init__(self, conf: Mapping[str, str]) -> None:
        self._spark_home = find_spark_home()
        self._jar_names = [jar.name for jar in self._spark_home.glob("jars/*.jar")]
        flags = _get_submit_flags()
        submit_settings = {
            **dict(value.partition("=")[::2] for flag, value in flags if flag == "--conf"),
            **{_SETTINGS_BY_SUBMIT_FLAG[f]: v for f, v in flags if f in _SETTINGS_BY_SUBMIT_FLAG},
        }
        #: False if PYSPARK_SUBMIT_ARGS lists packages, since Spark then ignores any others.
        self.accepts_packages = PACKAGES not in submit_settings
        defaults = self._read_defaults(dict(flags).get("--properties-file"))
        self.settings = {**defaults, **submit_settings, **conf}

    def _read_defaults(self, properties_file: str | None) -> dict[str, str]:
        directory = Path(os.environ.get("SPARK_CONF_DIR") or self._spark_home / "conf")
        path = Path(properties_file or directory / "spark-defaults.conf")
        if not path.is_file():
            return {}
        text = re.sub(r"\\\n[ \t]*", "", path.read_text(encoding="utf-8", errors="replace"))
        return {key: re.sub(r"\\(.)", r"\1", value) for key, value in _PROPERTY.findall(text)}

    def _match_jar_name(self, pattern: str) -> str | None:
        matches = (re.fullmatch(pattern, name) for name in self._jar_names)
        return next((match[1] for match in matches if match), None)

    @property
    def is_pyspark_package(self) -> bool:
        """Whether this is the Spark inside the imported `pyspark` package, as pip installs it."""
        return self._spark_home.resolve() == Path(pyspark.__file__).parent.resolve()

    @property
    def spark_version(self) -> str:
        return self._match_jar_name(r"spark-core_[\d.]+-(.+)\.jar") or pyspark.__version__

    @property
    def scala_version(self) -> str | None:
        return self._match_jar_name(r"spark-core_([\d.]+)-.+\.jar")

    @property
    def hadoop_version(self) -> str | None:
        """None for a Spark that was built without Hadoop."""
        return self._match_jar_name(r"hadoop-client-api-(.+)\.jar")

    def _list_user_jars(self) -> Iterator[Path]:
        entries = split_list(self.settings.get("spark.jars", ""))
        entries = [re.sub(r"^(file|local):/*(?=/)", "", entry) for entry in entries]
        entries += self.settings.get("spark.driver.extraClassPath", "").split(os.pathsep)
        entries += os.environ.get("SPARK_DIST_CLASSPATH", "").split(os.pathsep)
        for path in map(Path, filter(None, entries)):
            yield from path.parent.glob(path.name) if "*" in path.name else [path]

    def has_library(self, artifact_prefix: str, class_name: str) -> bool:
        """Return whether a package or JAR name has the prefix, or a user JAR has the class."""
        user_jars = list(self._list_user_jars())
        packages = split_list(self.settings.get(PACKAGES, ""))
        names = [*self._jar_names, *(jar.name for jar in user_jars), *packages]
        if any(artifact_prefix in name for name in names):
            return True
        for jar in user_jars:
            with suppress(OSError, BadZipFile, KeyError), ZipFile(jar) as archive:
                archive.getinfo(class_name.replace(".", "/") + ".class")
                return True
        return False
