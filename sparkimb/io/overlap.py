"""Detecting an output location that overlaps the input."""

import os
import posixpath
import re
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import DataFrame

from sparkimb.io.catalog import describe_table, split_table_name
from sparkimb.io.locations import URI, Location, get_uri_path, is_glob
from sparkimb.io.paths import resolve_path

PathParts = tuple[str, ...]

_TABLE_KEYS = ("dbtable", "table", "collection")
_QUERY_KEYS = ("query", "preparequery")


def paths_overlap(first: str, second: str) -> bool:
    """Return whether the paths are equal or one contains the other, under any alias."""
    return any(_is_nested(a, b) for a in _normalize_path(first) for b in _normalize_path(second))


class InputPaths:
    """The paths and tables that an input reads, or would read if the job ran again."""

    def __init__(self, source: Location, df: DataFrame) -> None:
        self.location, self.column_names = source, df.columns
        self._df, self._spark = df, df.sparkSession
        self._files = set(df.inputFiles())
        paths = [unquote(file) for file in self._files]
        self._patterns: set[PathParts] = set()
        self._view_text = ""
        if source.is_table:
            paths += {re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", path) for path in paths}
            definition = describe_table(self._spark, source.name)
            self._view_text = definition.view_text
            # Iceberg lists no input files.
            paths += [definition.location] if definition.location else []
        elif source.is_path:
            path = resolve_path(self._spark, source)
            paths.append(path.uri)
            if is_glob(source.name):
                # Python has no {a,b}; `*` matches a superset.
                self._patterns = _normalize_path(re.sub(r"\{[^}]*\}", "*", path.uri))
                paths += [match.uri for match in path.expand_glob()]
        self._paths = {parts for path in paths for parts in _normalize_path(path)}

    def overlaps_path(self, path: str) -> bool:
        """Return whether `path` equals, contains or is inside a path that the input reads."""
        return any(
            any(_is_nested(parts, other) for other in self._paths)
            or any(all(map(fnmatchcase, parts, pattern)) for pattern in self._patterns)
            for parts in _normalize_path(path)
        )

    def overlaps_location(self, output: Location) -> bool:
        """Whether writing `output` could change the input."""
        if output.is_path:
            return self.overlaps_path(resolve_path(self._spark, output).uri)
        if not output.is_table:
            return self._overlaps_connector_table(output)
        if (path := output.options.get("path")) and self.overlaps_location(Location(path, None)):
            return True
        if not self._spark.catalog.tableExists(output.name):
            return False
        table = self._spark.table(output.name)
        location = describe_table(self._spark, output.name).location
        return (
            table.sameSemantics(self._df)
            or not self._files.isdisjoint(table.inputFiles())
            or bool(location and self.overlaps_path(location))
            or _mentions_table(self._view_text, split_table_name(output.name)[-1])
        )

    def _overlaps_connector_table(self, output: Location) -> bool:
        """Whether the input's options name or query the table that those of `output` name."""
        source = self.location
        databases = {
            _normalize_url(location.options.get("url", "")) for location in (source, output)
        }
        if source.format != output.format or len(databases) > 1:
            return False
        input_text = " ".join(source.options.get(key, "") for key in (*_TABLE_KEYS, *_QUERY_KEYS))
        names = (output.options[key] for key in _TABLE_KEYS if key in output.options)
        return any(_mentions_table(input_text, name) for name in names)


def _mentions_table(sql: str, name: str) -> bool:
    """Whether `sql` has `name` as an identifier. A missing schema may stand for any schema."""
    sql, name = (re.sub(r'["`\[\]]', "", text).casefold().strip() for text in (sql, name))
    schema, _, table = name.rpartition(".")
    mentions = re.finditer(rf"(?<![\w.$])((?:[\w$]+\.)*){re.escape(table)}(?![\w$])", sql)
    return any(
        not mention[1] or not schema or mention[1].split(".")[-2] == schema.split(".")[-1]
        for mention in mentions
    )


def _normalize_url(url: str) -> str:
    """Return a database URL without its properties and port, and with one name for loopback."""
    database = re.sub(r"(//[^/]*):\d+", r"\1", re.split("[;?]", url)[0])
    return database.casefold().replace("127.0.0.1", "localhost").rstrip("/")


def _normalize_path(path: str) -> set[PathParts]:
    """Return the components of `path`, both as written and with symbolic links resolved."""
    uri = URI.match(path)
    if uri and uri["scheme"] == "dbfs":  # Databricks mounts it at /dbfs, and a volume at its path.
        plain_path = posixpath.normpath("/" + f"{uri['host'] or ''}{uri['path']}".lstrip("/"))
        names = [plain_path, f"/dbfs{plain_path}"]
    elif uri and uri["scheme"] != "file":
        # Several schemes, ports and Azure endpoints, such as s3 and s3a, can name one store.
        host = re.sub(r":\d+$|\.(blob|dfs)(?=\.core\.)", "", uri["host"] or uri["scheme"])
        names = [f"{host}:{posixpath.normpath(uri['path'] or '/')}"]
    else:
        local = Path(get_uri_path(path)).expanduser().absolute()
        names = [os.path.normpath(local), os.path.realpath(local)]
        names.append(os.path.normpath(Path(os.path.realpath(local.parent), local.name)))
    # Some file systems ignore case, and a false positive is safer than an overwritten input.
    return {tuple(name.casefold().rstrip("/").split("/")) for name in names}


def _is_nested(first: PathParts, second: PathParts) -> bool:
    return first[: len(second)] == second[: len(first)]
