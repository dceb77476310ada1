"""One pass over CSV files that finds every row that Spark would drop or misread."""

import re
from urllib.parse import unquote

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from sparkimb.distributed.spark_compat.jvm import JVM_ERRORS
from sparkimb.errors import SparkimbError
from sparkimb.io.csv.dialect import ENCODING_REMEDY
from sparkimb.io.csv.raw_rows import CELL_SEPARATOR, RawRows
from sparkimb.io.decoding import has_invalid_utf8, read_lines
from sparkimb.io.messages import get_file_name, quote_value

TOTAL_CELL = r"(?i)^\s*(grand |sub)?(totals?|sum)\s*:?\s*$"
_STRAY_QUOTE = re.compile("Unescaped quote character|following quoted value")
_QUOTE_REMEDY = 'Close it, and write a quote inside quotes as "".'


def check_rows(rows: RawRows, *, reject_totals: bool) -> bool:
    """Raise an error for the first violation, or return whether some cell has a line break."""
    summaries = _summarize_files(rows, reject_totals=reject_totals)
    summary = _get_first_invalid_file(summaries, rows)
    if summary["undecodable"] or summary["unclosed_quote"]:
        summary = _get_first_invalid_file(_verify_against_bytes(summaries, rows), rows)
    if violation := _describe_violation(summary, rows):
        raise SparkimbError(f"{get_file_name(unquote(summary['_file']))} {violation}")
    return summary["line_break_count"] > 0


def _describe_violation(summary: Row, rows: RawRows) -> str | None:
    dialect = rows.dialect
    header = quote_value(dialect.sep.join(dialect.header))

    def quote_row(column: str) -> str:
        return quote_value(summary[column].replace(CELL_SEPARATOR, dialect.sep).strip())

    def quote_cell(column: str, pattern: str) -> str:
        return quote_value(
            [c for c in summary[column].split(CELL_SEPARATOR) if re.search(pattern, c)][-1]
        )

    if summary["undecodable"]:
        cell = quote_cell("undecodable", "\ufffd")
        return f"is not {rows.encoding} text: it contains {cell}. {ENCODING_REMEDY}"
    if summary["unclosed_quote"]:
        cell = quote_cell("unclosed_quote", "[\r\n]")
        return f"has an unclosed quote before {cell}. {_QUOTE_REMEDY}"
    if summary["header_count"] > 1:
        return f"repeats its header {header} as a row. Remove the repeat."
    if summary["header_count"] == 0 or summary["preamble_count"] != len(dialect.preamble_rows):
        return (
            f"begins with {quote_row('first_row')}, but every file must have the header of "
            f"{rows.first_file}, {header}, and the same rows above it. Make them match, "
            "narrow --input, or check --encoding."
        )
    if summary["ragged"]:
        return (
            f"has too many or too few cells for the {len(dialect.names)} names of its header "
            f"{header} in {summary['ragged_count']:,} of its rows, such as {quote_row('ragged')}. "
            f"Put quotes around cells that hold {dialect.sep!r}, or give the right --sep, or "
            "--skip-rows for a title."
        )
    if summary["total"]:
        return (
            f"ends with {quote_row('total')}, which may be a row of totals. Give --totals drop, "
            "or --totals keep if it is data."
        )
    if summary["unnamed"]:
        position, cell = summary["unnamed"]
        return (
            f"has no name for column {position} in the header {header}, but it contains "
            f"{quote_value(cell)}. Give --col-names {position}=NAME, or --skip-rows if that row "
            "is a title."
        )
    return None


def _get_first_invalid_file(summaries: DataFrame, rows: RawRows) -> Row:
    """If every file is valid, return the one with the most line breaks in cells."""
    example = F.coalesce("undecodable", "unclosed_quote", "ragged", "total", "unnamed.cell")
    is_invalid = example.isNotNull() | (F.col("header_count") != 1)
    is_invalid |= F.col("preamble_count") != len(rows.dialect.preamble_rows)
    try:
        return summaries.orderBy(is_invalid.desc(), F.desc("line_break_count"), "_file").take(1)[0]
    except JVM_ERRORS as error:
        if not _STRAY_QUOTE.search(str(error)):
            raise
        excerpt = re.search(r"content parsed=(.+)", str(error))
        context = f" near {quote_value(excerpt[1])}" if excerpt else ""
        name = get_file_name(rows.files.pattern)
        raise SparkimbError(
            f"{name} has an unclosed or stray quote{context}. {_QUOTE_REMEDY}"
        ) from error


def _verify_against_bytes(summaries: DataFrame, rows: RawRows) -> DataFrame:
    """A cell may really hold U+FFFD, or text that looks like a row."""
    line = F.col("_line")
    quote_count = F.octet_length(line) - F.octet_length(F.replace(line, F.lit('"')))
    is_invalid = has_invalid_utf8(line) | F.lit(rows.encoding != "utf-8")
    files = read_lines(rows.files, linesep="\n").groupBy("_file")
    counts = files.agg(F.sum(quote_count).alias("quote_count"), F.max(is_invalid).alias("invalid"))
    return summaries.join(counts.hint("shuffle_hash"), "_file").withColumns(
        {
            "undecodable": F.when(F.col("invalid"), F.col("undecodable")),
            "unclosed_quote": F.when(F.col("quote_count") % 2 == 1, F.col("unclosed_quote")),
        }
    )


def _summarize_files(rows: RawRows, *, reject_totals: bool) -> DataFrame:
    """Return a row for each file, with counts and an example of each kind of violation."""
    dialect, cells = rows.dialect, rows.cell_columns
    sep = rf"\x{{{ord(dialect.sep):x}}}"
    unnamed_cells = [
        F.when(F.trim(cell) != "", F.struct(F.lit(i).alias("position"), F.col(cell).alias("cell")))
        for i, (cell, name) in enumerate(zip(cells, dialect.names, strict=True), start=1)
        if not name
    ]
    unnamed = F.coalesce(*unnamed_cells, F.lit(None).cast("struct<position:int,cell:string>"))
    ragged, line = F.col("_ragged"), F.col("line")
    df = rows.load(multiline=True).select(
        "_file",
        ragged,
        rows.join_cells().alias("line"),
        F.monotonically_increasing_id().alias("index"),
        (rows.is_empty() & (ragged.isNull() | ragged.rlike(rf'^[\s"{sep}]*$'))).alias("is_empty"),
        (rows.matches_any([dialect.header]) & ragged.isNull()).alias("is_header"),
        rows.matches_any(dialect.preamble_rows).alias("is_preamble"),
        (F.col(cells[0]).rlike(TOTAL_CELL) & F.lit(reject_totals)).alias("is_total"),
        unnamed.alias("unnamed"),
    )
    is_data = ~F.col("is_preamble") & ~F.col("is_header")
    has_line_break = line.contains("\n") | line.contains("\r")
    # An unclosed quote consumes the file's last line ending, or text that looks like a row.
    unclosed_quote = rf"[\r\n](?:{CELL_SEPARATOR}*\z|(?:[^\r\n{sep}]*+{sep}){{{len(cells) - 1}}})"
    ends_in_total = (F.count_if(is_data & F.col("is_total")) == 1) & F.max_by("is_total", "index")
    files = df.where(~F.col("is_empty")).groupBy("_file")
    return files.agg(
        F.count_if("is_header").alias("header_count"),
        F.count_if("is_preamble").alias("preamble_count"),
        F.min_by(line, "index").alias("first_row"),
        F.count_if(is_data & ragged.isNotNull()).alias("ragged_count"),
        F.min(F.when(is_data, ragged)).alias("ragged"),
        F.min(F.when(is_data, F.col("unnamed"))).alias("unnamed"),
        F.when(ends_in_total, F.max_by(line, "index")).alias("total"),
        F.count_if(has_line_break).alias("line_break_count"),
        F.min(F.when(has_line_break & line.rlike(unclosed_quote), line)).alias("unclosed_quote"),
        F.min(F.when(line.contains("\ufffd"), line)).alias("undecodable"),
    )
