"""Text files as raw lines, and the start of one of them as decoded text."""

import codecs
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkimb.errors import SparkimbError
from sparkimb.io.file_set import FileSet
from sparkimb.io.messages import get_file_name

#: `read_first_lines` ends within a longer line.
MAX_LINE_BYTES = 1 << 20


def read_lines(files: FileSet, **options: str) -> DataFrame:
    """Return `_file`, `_offset` (of the split) and `_line`, whose bytes Spark does not validate."""
    return files.load("text", "_line string", **options).select(
        F.col("_metadata.file_path").alias("_file"),
        F.col("_metadata.file_block_start").alias("_offset"),
        "_line",
    )


def read_first_lines(
    files: FileSet, line_count: int, encoding: str, remedy: str
) -> tuple[str, str]:
    """Return the name of one non-empty file and its first lines. `remedy` ends a decoding error."""
    lines = read_lines(files, linesep="\n").where(F.col("_offset") == 0)
    line_bytes = F.substring(F.col("_line").cast("binary"), 1, MAX_LINE_BYTES)
    rows = lines.select("_file", line_bytes).take(line_count)
    name = get_file_name(unquote(rows[0][0]) if rows else files.paths[0])
    chunks = []
    for file, line in rows:
        if file == rows[0][0]:
            chunks.append(bytes(line))
        if len(line) == MAX_LINE_BYTES:
            break
    data = b"\n".join(chunks)
    try:
        # The incremental decoder accepts bytes that end within a character.
        text = codecs.getincrementaldecoder(encoding)().decode(data)
    except UnicodeError as error:
        excerpt = data[max(0, getattr(error, "start", 0) - 20) :][:40]
        problem = f"{name} is not {encoding} text: it contains {excerpt!r}"
        raise SparkimbError(f"{problem}. {remedy}") from None
    return name, text.removeprefix("\ufeff")


def has_invalid_utf8(line: Column) -> Column:
    """Evaluating a regular expression makes Spark put U+FFFD in place of invalid bytes."""
    return F.regexp_replace(line, "^", "") != line
