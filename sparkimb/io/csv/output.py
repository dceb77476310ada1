"""CSV output: supported column types, and protection against formula injection."""

import re

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, BinaryType, NullType, StringType

from sparkimb.data.columns import ColumnResolver
from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError, format_items
from sparkimb.io.messages import quote_value

WRITE_OPTIONS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
}
#: After + or -, a spreadsheet evaluates anything but these. Python and Java both read the patterns.
_SIGNED_TEXT = [
    r"[\s+-]*",  # A dash that stands for no value.
    r"\s*[$€£¥]?\s*[.,]?\d[\d.,:'’ \xa0\u202f]*(?:[eE][+-]?\d+)?[^\d=+*^&<>(!|-]*",  # noqa: RUF001
    r"(?i:inf|infinity)",
    r"(?<=\+)(?=(?:\D*\d){7})[\d ()./-]+(?:(?:x|ext\.?) ?\d+)?",  # A phone number.
]
# After @ it takes a call or a link to make a formula, so @ann is only text.
_FORMULA = (
    r"(?s)^(?=\s*(?:=\s*[^\s=]|@.*(?:[A-Za-z][\w.]*\(|[|\]'].*!)"
    rf"|[+-](?!(?:{'|'.join(_SIGNED_TEXT)})$)))"
)


def check_writable(template: DataFrame, formulas: str) -> None:
    """Reject nested and binary columns, and formulas if `formulas` is "check"."""
    if unsupported := [
        field.name
        for field in template.schema
        if not isinstance(field.dataType, AtomicType | NullType)
        or isinstance(field.dataType, BinaryType)
    ]:
        raise SparkimbError(
            f"CSV cannot hold the nested or binary column {format_items(unsupported)}. "
            "Write Parquet, ORC or JSON Lines instead."
        )
    if formulas == "check" and (formula := _find_formula(template)):
        name, cell = map(quote_value, formula)
        raise SparkimbError(
            f"Column {name} contains {cell}, which a spreadsheet would run as a formula. Give "
            "--formulas keep to write such text as it is, or --formulas escape to put ' before it."
        )


def escape_formulas(df: DataFrame) -> DataFrame:
    """Prefix an apostrophe to each cell or column name that a spreadsheet would evaluate."""
    columns = ColumnResolver(df)
    escaped = {name: F.regexp_replace(name, _FORMULA, "'") for name in _get_string_aliases(columns)}
    names = [re.sub(_FORMULA, "'", name) for name in df.columns]
    return columns.frame.withColumns(escaped).transform(rename_columns, *names)


def _get_string_aliases(columns: ColumnResolver) -> list[str]:
    return [field.name for field in columns.fields if isinstance(field.dataType, StringType)]


def _find_formula(df: DataFrame) -> tuple[str, str] | None:
    """Return the name of a column that contains a formula, and that formula."""
    for name in df.columns:
        if re.match(_FORMULA, name):
            return name, name
    columns = ColumnResolver(df)
    if not (aliases := _get_string_aliases(columns)):
        return None
    cells = columns.frame.select(F.posexplode(F.array(*aliases)).alias("column", "cell"))
    result = cells.where(F.col("cell").rlike(_FORMULA)).agg(F.min(F.struct("column", "cell")))
    ((first,),) = result.collect()
    return (columns.column_names[aliases[first[0]]], first[1]) if first else None
