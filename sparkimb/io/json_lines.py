"""JSON Lines and JSON arrays, checked for what Spark's reader would drop, round or reorder."""

import json
from contextlib import suppress
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver
from sparkimb.errors import SparkimbError, format_items
from sparkimb.io.decoding import MAX_LINE_BYTES, has_invalid_utf8, read_first_lines, read_lines
from sparkimb.io.file_set import FileSet
from sparkimb.io.json_numbers import build_candidate_pattern, infer_exact_schema
from sparkimb.io.messages import get_file_name, quote_value
from sparkimb.io.partition_values import preserve_partition_values
from sparkimb.io.values.parser import ValueParser
from sparkimb.progress import log_phase

#: With one of these the bytes are not UTF-8, or the user has chosen how to treat bad values.
_UNCHECKED_OPTIONS = {"encoding", "charset", "mode", "primitivesasstring"}
_ENCODING_REMEDY = "Save it as UTF-8, or give --input-options encoding=NAME,multiLine=true."
_SAMPLE_LINE_COUNT = 100
#: An indented record has a line for each value.
_MULTILINE_SAMPLE_LINE_COUNT = 10_000


def read_json(files: FileSet, parser: ValueParser) -> DataFrame:
    if _UNCHECKED_OPTIONS & files.options.keys():
        mode = files.options.get("mode", "FAILFAST")
        return files.load("json", _infer_schema(files, mode=mode), mode=mode)
    _, sample = read_first_lines(files, _SAMPLE_LINE_COUNT, "utf-8", _ENCODING_REMEDY)
    multiline = files.options.get("multiline", str(_starts_multiline_value(sample))).lower()
    if multiline == "true":
        _, sample = read_first_lines(files, _MULTILINE_SAMPLE_LINE_COUNT, "utf-8", _ENCODING_REMEDY)

    # A document is a line or, if multiline, a file. `_check_documents` reports malformed ones.
    documents = (
        read_lines(files, wholetext=multiline)
        .withColumn("is_invalid_utf8", has_invalid_utf8(F.col("_line")))
        .withColumn("text", F.regexp_replace("_line", "^\ufeff", ""))
        .where(F.col("text").rlike(r"\S"))
    )
    # With multiLine, inference treats file names as globs. JSON never contains this separator.
    whole_file = {"multiline": "false", "linesep": "\0"} if multiline == "true" else {}
    schema = _infer_schema(files, mode="DROPMALFORMED", **whole_file)
    mixed_columns: list[str] = []
    if _check_documents(documents, schema, files, is_multiline=multiline == "true"):
        schema, mixed_columns = infer_exact_schema(documents, schema, files.options)
    if not schema:
        raise SparkimbError(f"The input {get_file_name(files.paths[0])} is empty.")
    df = files.load("json", schema, mode="FAILFAST", multiline=multiline)
    return _restore_key_order(_parse_mixed_columns(df, mixed_columns, parser), sample)


def _infer_schema(files: FileSet, **options: str) -> T.StructType:
    return preserve_partition_values(files.load("json", **options).schema, files)


def _starts_multiline_value(sample: str) -> bool:
    """Whether the first line is valid JSON up to its end, but incomplete."""
    line = next(iter(sample.strip().splitlines()), "").rstrip()
    try:
        json.loads(line)
    except json.JSONDecodeError as error:
        is_truncated = len(line.encode()) > MAX_LINE_BYTES // 2
        return bool(line) and error.pos == len(line) and not is_truncated
    return False


def _check_documents(
    documents: DataFrame, schema: T.StructType, files: FileSet, *, is_multiline: bool
) -> bool:
    """Reject a malformed document, and return whether some number may not fit `schema`."""
    text = F.col("text")
    # Spark stops reading a document at the end of its first value.
    options = dict(files.options) or None  # Spark Connect rejects an empty map.
    values = F.from_json(F.concat(F.lit("["), text, F.lit("]")), "array<string>", options)
    is_malformed = F.get(values, 0).isNull() | (F.size(values) != 1)
    is_malformed |= text.rlike(r"^\s*+(?![{/]|\[\s*+[{\]/])")
    undecodable = F.struct("_file", F.regexp_extract(text, ".{0,30}\ufffd.{0,30}", 0))
    ((invalid, malformed, has_candidates),) = documents.select(
        F.min(F.when(F.col("is_invalid_utf8"), undecodable)),
        F.min(F.when(is_malformed, F.struct("_file", F.substring(text, 1, 100)))),
        F.max(text.rlike(build_candidate_pattern(schema))),
    ).collect()
    if violation := invalid or malformed:
        file, excerpt = get_file_name(unquote(violation[0])), quote_value(violation[1])
        if invalid:
            raise SparkimbError(
                f"{file} is not utf-8 text: it contains {excerpt}. {_ENCODING_REMEDY}"
            )
        if is_multiline:
            raise SparkimbError(
                f"{file} begins with {excerpt}, and is not one JSON record or one array of "
                "records. Repair it, or write each record on one line."
            )
        raise SparkimbError(
            f"{file} has a line that is not one JSON record: {excerpt}. Repair or remove it."
        )
    return bool(has_candidates)


def _parse_mixed_columns(df: DataFrame, names: list[str], parser: ValueParser) -> DataFrame:
    """Spark reads numbers as text if one value is quoted, as it quotes NaN itself."""
    if not names:
        return df
    params = parser.params
    if params.get_value(params.thousands) == ".":  # It would make 1.234 an integer.
        raise SparkimbError(
            f"Column {names[0]!r} mixes numbers with text, so --thousands '.' cannot apply to it. "
            "Give it one type."
        )
    log_phase(f"Reading the quoted values of {format_items(names)} as numbers, like the others")
    return parser.parse(df, dict.fromkeys(names, "exact"))


def _restore_key_order(df: DataFrame, sample: str) -> DataFrame:
    """Undo Spark's sorting of keys by name, using the key order of the first record."""
    keys: list[str] = []
    with suppress(ValueError):
        keys = list(json.JSONDecoder().raw_decode(sample, sample.index("{"))[0])
    indices = {key: index for index, key in enumerate(keys)}
    columns = ColumnResolver(df)
    ordered = sorted(columns.column_names.items(), key=lambda pair: indices.get(pair[1], len(keys)))
    return columns.frame.select(*(F.col(alias).alias(name) for alias, name in ordered))
