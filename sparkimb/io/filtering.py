"""`--where`: filtering the rows of the input."""

import re
from contextlib import suppress

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError, format_items
from sparkimb.io.locations import Location
from sparkimb.io.text_input import TextInput

_TEXT_MATCH = r"[`)\s]*(is\s|(not\s+)?(==?|!=|<>|<=>|in\s*\(|[ir]?like)\s*['\"])"


def apply_where(df: DataFrame, source: Location, text: TextInput) -> DataFrame:
    """Return the rows of `df` that satisfy `source.where`."""
    if not source.where:
        return df
    if not source.is_text:
        return _filter_rows(df, source.where, df.columns)
    # As text, 5.5 > 5 would be false. The condition sees parsed copies, which are then dropped.
    columns = ColumnResolver(df)
    originals = {alias: f"_original_{alias}" for alias in columns.column_names}
    rows = columns.frame.select(
        *(F.col(alias).alias(name) for alias, name in columns.column_names.items()),
        *(F.col(alias).alias(original) for alias, original in originals.items()),
    )
    for name in df.columns:
        reference = rf"(?i)(?<!\w){re.escape(name.replace('`', '``'))}(?!\w)"
        if re.search(rf"{reference}(?!{_TEXT_MATCH})", source.where):
            rows = text.parser.parse(rows, {name: "score"})
        elif re.search(reference, source.where):
            # Codes such as 0042, and a mix of numbers and words, are matched as text.
            with suppress(SparkimbError):
                rows = text.parser.parse(rows, {name: "exact"})
    return (
        _filter_rows(rows, source.where, df.columns)
        .select(*originals.values())
        .transform(rename_columns, *df.columns)
    )


def _filter_rows(df: DataFrame, condition: str, column_names: list[str]) -> DataFrame:
    try:
        rows = df.where(condition)
        _ = rows.schema  # Spark Connect analyzes the plan lazily.
    except (AnalysisException, ParseException) as error:
        cause = re.split(r"\n| SQLSTATE|; line \d| Did you mean", str(error).strip())[0]
        raise SparkimbError(
            f"--where {condition!r} is not a valid condition: {cause.rstrip('.;')}. Write Spark "
            "SQL, with strings in single quotes, on the columns "
            f"{format_items(column_names, max_items=60)}."
        ) from error
    return rows
