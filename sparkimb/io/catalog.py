"""Names and definitions of catalog tables."""

import re
from collections import defaultdict
from dataclasses import dataclass

from pyspark.sql import SparkSession

_NAME_PART = re.compile(r"`((?:[^`]|``)+)`|([^.`\s]+)")


@dataclass(frozen=True)
class TableDefinition:
    #: The format in lower case, such as "parquet", "hive" or "delta"; empty if there is none.
    provider: str
    location: str | None
    #: Column names, or transforms such as days(created_at).
    partitioning: list[str]
    #: The stored options, as Spark prints them: [key=value, ...].
    options_text: str
    is_view: bool
    view_text: str


def quote_identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def split_table_name(name: str) -> list[str]:
    return [quoted.replace("``", "`") or unquoted for quoted, unquoted in _NAME_PART.findall(name)]


def quote_table_name(name: str) -> str:
    """Return `name` in a form that SQL can only read as an identifier."""
    return ".".join(map(quote_identifier, split_table_name(name)))


def describe_table(spark: SparkSession, name: str) -> TableDefinition:
    """Return the definition of an existing table or view."""
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    section = ""
    for key, value, _ in spark.sql(f"DESCRIBE TABLE EXTENDED {quote_table_name(name)}").collect():
        if key.startswith("# ") and not value:
            section = key
        elif key not in ("", "# col_name"):
            sections[section][key] = value
    details = sections["# Detailed Table Information"]
    partitioning = [*sections["# Partition Information"], *sections["# Partitioning"].values()]
    return TableDefinition(
        provider=details.get("Provider", "").lower(),
        location=details.get("Location"),
        partitioning=[".".join(split_table_name(c)) if "`" in c else c for c in partitioning if c],
        options_text=details.get("Storage Properties", ""),
        is_view=not details or "VIEW" in details.get("Type", ""),
        view_text=details.get("View Text", ""),
    )
