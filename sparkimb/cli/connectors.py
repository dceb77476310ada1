"""Configuring Delta Lake, Iceberg and S3A for a Spark that the command starts itself."""

import atexit
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import quoteattr

from sparkimb.cli.installation import PACKAGES, SparkInstallation, split_list
from sparkimb.distributed.spark_compat.startup import get_gateway
from sparkimb.errors import SparkimbError
from sparkimb.io.connectors import (
    CONNECTORS,
    DELTA_CATALOG,
    S3A_ARTIFACT,
    describe_missing_connector,
)
from sparkimb.io.locations import URI, Location, get_uri_path
from sparkimb.io.paths import LocalPath
from sparkimb.io.table_formats import detect_table_format
from sparkimb.ml.stages import get_first_param
from sparkimb.params.typed import TypedParams
from sparkimb.progress import log_phase

_EXTENSIONS = "spark.sql.extensions"
_IVY_SETTINGS = "spark.jars.ivySettings"
_CATALOG_PREFIX = "spark.sql.catalog."
_ICEBERG_CATALOG = "org.apache.iceberg.spark.SparkCatalog"
#: For each connector, the start of its artifact's name and one of its classes.
_LIBRARIES = {
    "delta": ("delta-spark", DELTA_CATALOG),
    "iceberg": ("iceberg-spark", _ICEBERG_CATALOG),
    "s3a": ("hadoop-aws", "org.apache.hadoop.fs.s3a.S3AFileSystem"),
}
_IVY_FAILURE = re.compile(
    r"(?:unresolved dependency|download failed): ([\w.-]+)#([\w.-]+);([\w.-]+)"
)


def list_locations(
    source: Location, target: Location | None, component: TypedParams
) -> list[Location]:
    """Return every location that a job reads or writes through Spark."""
    locations = [source, target] if target else [source]
    if scratch := get_first_param(component, "scratch"):
        is_schema = "/" not in scratch
        name = f"{scratch}.table" if is_schema else scratch
        locations.append(Location(name, None, is_table=is_schema))
    return locations


def configure_connectors(conf: Mapping[str, str], locations: Sequence[Location]) -> dict[str, str]:
    """Return `conf` with the packages and settings that `locations` need and `conf` lacks."""
    result = dict(conf)
    if get_gateway() is not None:  # A running JVM takes no more packages.
        return result
    installation = SparkInstallation(conf)
    settings = installation.settings
    required = {name for location in locations for name in _find_connectors(location, settings)}
    coordinates = [
        _get_coordinate(name, installation)
        for name in sorted(required)
        if not installation.has_library(*_LIBRARIES[name])
    ]
    extensions = [CONNECTORS[name].extension for name in sorted(required & CONNECTORS.keys())]
    for key, items in [(PACKAGES, coordinates), (_EXTENSIONS, extensions)]:
        if items:
            result[key] = ",".join(dict.fromkeys([*split_list(settings.get(key, "")), *items]))
    if "delta" in required and f"{_CATALOG_PREFIX}spark_catalog" not in settings:
        result[f"{_CATALOG_PREFIX}spark_catalog"] = DELTA_CATALOG
    if coordinates:
        log_phase(f"Adding {', '.join(coordinates)}, which Spark downloads on first use")
        # The user's own packages may be in any of Spark's default repositories.
        if not settings.get(PACKAGES) and _IVY_SETTINGS not in settings:
            result[_IVY_SETTINGS] = _write_ivy_settings()
    return result


def _write_ivy_settings() -> str:
    """Return the path of Ivy settings that resolve from Maven Central, or from its mirror.

    Spark's own settings search Maven's local repository first, and fail on any dependency that has
    a POM but no JAR there. Maven leaves such a POM for each version that loses a conflict.
    """
    mirror = os.environ.get("DEFAULT_ARTIFACT_REPOSITORY")  # Spark's variable.
    root = f" root={quoteattr(mirror)}" if mirror else ""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".xml", delete=False) as file:
        file.write(
            '<ivysettings><settings defaultResolver="central"/><resolvers>'
            f'<ibiblio name="central" m2compatible="true"{root}/></resolvers></ivysettings>'
        )
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return file.name


def check_package_resolution(startup_log: str) -> None:
    """Raise if the log of a JVM that did not start shows that a package could not be fetched."""
    if failures := dict.fromkeys(map(":".join, _IVY_FAILURE.findall(startup_log))):
        raise SparkimbError(
            f"Spark could not download {', '.join(failures)}. Name a Maven repository that has it "
            "with --spark-conf spark.jars.repositories=URL, or install the connector's JARs and "
            "list them with --spark-conf spark.jars=A.jar,B.jar. Add --verbose for the details."
        )


def _find_connectors(location: Location, settings: Mapping[str, str]) -> Iterator[str]:
    """Yield the names of the connectors that `location` needs, as far as is known without Spark."""
    format_name = (location.format or "").lower()
    if format_name in CONNECTORS:
        yield format_name
    if location.is_table:
        yield from _find_catalog_connectors(location, settings)
    elif location.is_path:
        uri = URI.match(location.name)
        if uri and uri["scheme"] == "s3a":
            yield "s3a"
        elif not uri or uri["scheme"] == "file":
            path = Path(get_uri_path(location.name))
            with suppress(OSError):  # The reader or writer reports a path that is not accessible.
                table_format = detect_table_format(LocalPath(path.expanduser().absolute()))
                if table_format in CONNECTORS:
                    yield table_format


def _find_catalog_connectors(table: Location, settings: Mapping[str, str]) -> Iterator[str]:
    key = _CATALOG_PREFIX + table.name.partition(".")[0].strip("`")
    if key not in settings or "." not in table.name:
        key = _CATALOG_PREFIX + settings.get("spark.sql.defaultCatalog", "spark_catalog")
    catalog_class = settings.get(key, "")
    if catalog_class == DELTA_CATALOG:
        yield "delta"
    elif catalog_class.startswith("org.apache.iceberg."):
        yield "iceberg"
    elif not catalog_class and (table.format or "").lower() == "iceberg":
        raise SparkimbError(
            f"The {table} is not in an Iceberg catalog. Name it CATALOG.SCHEMA.TABLE, and define "
            f"the catalog with --spark-conf: {_CATALOG_PREFIX}CATALOG={_ICEBERG_CATALOG}, and "
            f"its {_CATALOG_PREFIX}CATALOG.type and {_CATALOG_PREFIX}CATALOG.warehouse."
        )
    if settings.get(f"{key}.warehouse", "").startswith("s3a:"):
        yield "s3a"


def _get_coordinate(name: str, installation: SparkInstallation) -> str:
    if name == "s3a":
        hadoop_version = installation.hadoop_version
        coordinate = hadoop_version and f"{S3A_ARTIFACT}:{hadoop_version}"
    else:
        coordinate = CONNECTORS[name].get_coordinate(installation.spark_version)
    if not coordinate:
        raise SparkimbError(describe_missing_connector(name, installation.spark_version))
    if installation.scala_version == "2.13":  # Spark 3.5 has a build for each Scala version.
        coordinate = coordinate.replace("_2.12:", "_2.13:")
    if not installation.accepts_packages:
        raise SparkimbError(f"Add {coordinate} to the packages in PYSPARK_SUBMIT_ARGS.")
    return coordinate
