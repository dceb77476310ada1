"""The location of a table: a path and a format, or a catalog name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sparkimb.errors import SparkimbError
from sparkimb.io.credentials import mask_credentials
from sparkimb.io.formats import FORMATS, get_format, get_write_options

_GLOB_CHARACTER = re.compile(r"[*?\[\]{}\\]")
URI = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*):(?=/)(?://(?P<host>[^/]*))?(?P<path>.*)")
#: Any other JDBC option may be a property of the driver, whose names are case-sensitive.
_JDBC_LOCATION_KEYS = {"url", "dbtable", "query", "preparequery", "path", "paths"}


@dataclass(frozen=True)
class Location:
    """`name` is a path as the user gave it or, if `is_table`, a name in the catalog.

    It is empty if the options identify the table, as with JDBC.
    """

    name: str
    #: None leaves a catalog table's format to Spark.
    format: str | None
    is_table: bool = False
    #: For Spark's reader or writer. The keys are in lower case, except a JDBC driver's.
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: A SQL condition on the rows of an input.
    where: str | None = None
    #: Whether neither a flag nor an extension names the format, so that a reader may detect it.
    has_default_format: bool = False

    @classmethod
    def from_flags(
        cls,
        role: str,
        path: str | None,
        table: str | None,
        format: str | None,
        options: Mapping[str, object] | None = None,
    ) -> "Location":
        """Build from the flags --ROLE, --ROLE-table, --ROLE-format and --ROLE-options."""
        is_jdbc = (format or "").lower() == "jdbc"
        normalized = {
            key if is_jdbc and key.lower() not in _JDBC_LOCATION_KEYS else key.lower(): str(value)
            for key, value in (options or {}).items()
        }
        if path and not table and role == "output":
            implied_options = get_write_options(path, format)
            if "delimiter" in normalized:  # Spark's alias of sep.
                implied_options.pop("sep", None)
            normalized = implied_options | normalized
        if format:
            format = FORMATS.get(format.lower(), format)
        if table:
            return cls(table, format, is_table=True, options=normalized)
        if normalized.keys() & {"path", "paths"}:  # It would bypass the path checks.
            raise SparkimbError(f"Give the path as --{role} PATH, not in --{role}-options.")
        if not path:
            if normalized and format and format not in FORMATS.values():
                return cls("", format, options=normalized)
            raise SparkimbError(f"No {role} is named. Give --{role} PATH or --{role}-table NAME.")
        format = format or get_format(path)
        return cls(path, format or "parquet", options=normalized, has_default_format=not format)

    @property
    def is_path(self) -> bool:
        return bool(self.name) and not self.is_table

    @property
    def is_plain_files(self) -> bool:
        return not self.is_table and self.format in FORMATS.values()

    @property
    def is_csv(self) -> bool:
        """Whether every column is read as text."""
        return not self.is_table and self.format == "csv"

    @property
    def is_text(self) -> bool:
        """Whether string columns may hold numbers and dates that need parsing."""
        return not self.is_table and self.format in ("csv", "json")

    def __str__(self) -> str:
        if self.is_table:
            return f"table {self.name}"
        return mask_credentials(self.name) or f"{self.format} table"


def get_uri_path(name: str) -> str:
    """Return `name` without its scheme and host, if it has them."""
    uri = URI.match(name)
    return uri["path"] if uri else name


def is_glob(path: str) -> bool:
    """Whether Spark would read `path` as a pattern."""
    return bool(_GLOB_CHARACTER.search(path))


def escape_glob(path: str) -> str:
    """Escape the glob characters in `path`, so that Spark reads it literally."""
    return _GLOB_CHARACTER.sub(r"\\\g<0>", path)
