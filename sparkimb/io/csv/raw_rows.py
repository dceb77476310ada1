"""Every row of some CSV files as Spark parses it, with the header, preamble and empty rows."""

import codecs
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.errors import SparkimbError
from sparkimb.io.csv.dialect import ENCODING_REMEDY, detect_dialect
from sparkimb.io.csv.params import SAMPLE_LINE_COUNT, CsvParams
from sparkimb.io.decoding import read_first_lines
from sparkimb.io.file_set import FileSet

#: Separates the cells in `join_cells`.
CELL_SEPARATOR = "\x1f"
_FIXED_OPTIONS = {
    "header": "false",  # Spark's header option supports no preamble or padded names.
    "inferschema": "false",
    "multiline": "true",
    "mode": "PERMISSIVE",  # A ragged row may be preamble or empty: `check_rows` decides.
    "columnnameofcorruptrecord": "_ragged",
    "unescapedquotehandling": "RAISE_ERROR",
}
#: Spark 4 takes only these, by the second name, unless a setting allows the rest of Java's.
_STANDARD_CHARSETS = {
    "utf-8": "utf-8",
    "iso8859-1": "iso-8859-1",
    "ascii": "us-ascii",
    "utf-16": "utf-16",
    "utf-16-le": "utf-16le",
    "utf-16-be": "utf-16be",
    "utf-32": "utf-32",
}
_JAVA_NAMES = {"mac-roman": "MacRoman", "cp932": "ms932", "cp949": "ms949"}


class RawRows:
    def __init__(self, files: FileSet, params: CsvParams, label_col: str | None) -> None:
        options, params = dict(files.options), params.copy()
        aliases = {"sep": "sep", "delimiter": "sep", "encoding": "encoding", "charset": "encoding"}
        for key in aliases.keys() & options.keys():
            params.setParams(**{aliases[key]: options.pop(key)})
        if options.get("header", "").lower() == "true":
            del options["header"]
        if fixed := sorted(options.keys() & _FIXED_OPTIONS.keys()):
            raise SparkimbError(
                f"The CSV option {fixed[0]} is fixed. Remove it from --input-options."
            )

        self.files = replace(files, options=options)
        codec = codecs.lookup(params.get_value(params.encoding))
        self.encoding = codec.name.removesuffix("-sig")
        self.first_file, text = read_first_lines(
            self.files, SAMPLE_LINE_COUNT, self.encoding, ENCODING_REMEDY
        )
        self.dialect = detect_dialect(text, self.first_file, params, label_col)
        self.cell_columns = [f"_cell{index}" for index in range(len(self.dialect.names))]

    def load(self, *, multiline: bool) -> DataFrame:
        """Return `cell_columns`, `_ragged` (a row of another width), partitions and `_file`."""
        if self.encoding not in _STANDARD_CHARSETS:
            self.files.spark.conf.set("spark.sql.legacy.javaCharsets", "true")
        options = {
            "sep": self.dialect.sep,
            "escape": '"',
            "encoding": (_STANDARD_CHARSETS | _JAVA_NAMES).get(self.encoding, self.encoding),
            "ignoreleadingwhitespace": str(self.dialect.has_space_after_sep),
        }
        if multiline and not self.dialect.has_cr_line_ends:
            options["linesep"] = "\n"  # Spark would take the first line's end for all of them.
        options |= {**self.files.options} | _FIXED_OPTIONS | {"multiline": str(multiline)}
        # Naming the partition columns keeps them text as well.
        names = [*self.cell_columns, "_ragged", *self.files.partition_columns]
        schema = T.StructType([T.StructField(name, T.StringType()) for name in names])
        rows = self.files.load("csv", schema, **options)
        rows = rows.select("*", F.col("_metadata.file_path").alias("_file"))
        last_column = self.cell_columns[-1]
        without_cr = F.regexp_replace(last_column, r"\r\z", "")
        return (
            rows.withColumn(last_column, F.when(without_cr != "", without_cr))
            if multiline
            else rows
        )

    def join_cells(self) -> Column:
        line = F.array_join(F.array(*map(F.trim, self.cell_columns)), CELL_SEPARATOR, "")
        trimmed = F.regexp_replace(
            line, rf" *\r(?={CELL_SEPARATOR}*\z)", ""
        )  # It may end in half a CRLF.
        return F.when(F.col("_ragged").isNull(), line).otherwise(trimmed)

    def is_empty(self) -> Column:
        return self.join_cells().rlike(rf"^[\s{CELL_SEPARATOR}]*$")

    def matches_any(self, rows: list[list[str]]) -> Column:
        column_count = len(self.cell_columns)
        padded_rows = [
            [cell.strip(" ") for cell in row + [""] * column_count][:column_count] for row in rows
        ]
        return self.join_cells().isin(list(map(CELL_SEPARATOR.join, padded_rows)))
