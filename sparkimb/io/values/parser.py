"""Parsing the string columns that a job computes on, after one pass that profiles them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.labels import MAX_CLASSES
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.spark_compat.jvm import JVM_ERRORS
from sparkimb.errors import SparkimbError
from sparkimb.io.values.cells import (
    CellStats,
    aggregate_cells,
    classify_cells,
    normalize_cell,
    trim_cell,
)
from sparkimb.io.values.column_types import (
    ColumnProfile,
    ColumnRole,
    ColumnType,
    find_decimal_marks,
)
from sparkimb.io.values.date_patterns import has_year, parse_with_pattern
from sparkimb.io.values.labels import build_label_mapping, parse_integer
from sparkimb.io.values.params import ValueParams
from sparkimb.io.values.time_units import format_unit_count, parse_unit_count
from sparkimb.progress import log_phase

_MAX_KINDS = 24
_PATTERN_FAILURE = re.compile("DATETIME_PATTERN|PARSE_DATETIME|pattern (letter|character)", re.I)


class ValueParser:
    def __init__(
        self, params: ValueParams, *, allow_decimal_comma: bool, blank_is_null: bool
    ) -> None:
        """`blank_is_null` says whether a categorical value of only spaces is missing."""
        self.params = params
        self._allow_decimal_comma, self._blank_is_null = allow_decimal_comma, blank_is_null
        self._date_format = params.get_value(params.date_format) or ""
        self._feature_notations: dict[str, str] = {}

    def parse(
        self,
        df: DataFrame,
        roles: Mapping[str, ColumnRole],
        labels: Iterable[str] = (),
        *,
        labels_as_numbers: bool = False,
    ) -> DataFrame:
        """Type the columns in `roles` and check `labels`. Only string columns are changed."""
        columns = ColumnResolver(df)

        def find_aliases(name: str) -> list[str]:
            return [f.name for f in columns.find_all(name) if isinstance(f.dataType, StringType)]

        label_aliases = sorted({alias for name in labels for alias in find_aliases(name)})
        alias_roles = {
            alias: role
            for name, role in roles.items()
            for alias in find_aliases(name)
            if alias not in label_aliases
        }
        if not alias_roles and not label_aliases:
            return df
        log_phase("Inferring the types of the text columns")
        stats = self._profile_cells(columns.frame, list(alias_roles), label_aliases)
        marks = find_decimal_marks(
            (stats[alias] for alias in alias_roles),
            self.params,
            allow_comma=self._allow_decimal_comma,
        )
        texts = {alias: self._nullify_missing(alias) for alias in [*alias_roles, *label_aliases]}
        values = {}
        for alias, role in alias_roles.items():
            name = columns.column_names[alias]
            if type_ := ColumnProfile(name, role, stats[alias]).infer_type(marks, self.params):
                texts[alias] = normalize_cell(F.col(alias), self.params)
                values[alias] = self._convert(alias, type_)
                if role == "feature" and type_.notation:
                    self._feature_notations[name] = type_.notation

        label_counts = {
            columns.column_names[alias]: {
                label: cells.count for label, cells in stats[alias].items()
            }
            for alias in label_aliases
        }
        # Beyond the limit the counts are truncated, and the job rejects the column anyway.
        if sum(map(len, label_counts.values())) <= 2 * MAX_CLASSES:
            spelling = self.params.get_value(self.params.label_spelling)
            mapping = build_label_mapping(label_counts, spelling, as_numbers=labels_as_numbers)
            numbers = set(map(parse_integer, mapping))
            replacements = {label: text for label, text in mapping.items() if text != label}
            is_numeric = None not in numbers and len(numbers) == len(set(mapping.values()))
            for alias in label_aliases:
                if labels_as_numbers and is_numeric:
                    texts[alias] = trim_cell(F.col(alias), self.params)
                    values[alias] = self._convert(alias, ColumnType("decimal(18,0)")).cast("bigint")
                elif replacements:
                    lookup = F.create_map(*map(F.lit, chain(*replacements.items())))
                    values[alias] = F.coalesce(F.try_element_at(lookup, F.col(alias)), alias)
        return (
            columns.frame.withColumns(texts)
            .withColumns(values)
            .transform(rename_columns, *df.columns)
        )

    def format_values(self, df: DataFrame) -> DataFrame:
        """Convert parsed features that have no Spark type, such as months, back to text."""
        columns, texts = ColumnResolver(df), {}
        for name, notation in self._feature_notations.items():
            alias = columns.find(name, "--feature-cols").name
            if notation != "formatted":
                texts[alias] = format_unit_count(F.col(alias), notation)
            elif not has_year(self._date_format):  # Spark has filled in 1970.
                texts[alias] = F.date_format(alias, self._date_format)
        if not texts:
            return df
        return columns.frame.withColumns(texts).transform(rename_columns, *df.columns)

    def _profile_cells(
        self, frame: DataFrame, aliases: list[str], label_aliases: list[str]
    ) -> dict[str, dict[str, CellStats]]:
        """Return statistics by kind for each of `aliases`, and by label for `label_aliases`."""
        all_aliases = [*aliases, *label_aliases]
        # A row for each cell keeps the plan small, however wide the table is.
        cells = (
            frame.select(F.posexplode(F.array(*all_aliases)).alias("column", "original"))
            .withColumn("cell", normalize_cell(F.col("original"), self.params))
            .where(F.col("cell").isNotNull())
        )
        key = F.when(F.col("column") >= len(aliases), F.col("original"))
        key = key.otherwise(classify_cells("cell", self._date_format))
        try:
            groups = cells.groupBy("column", key.alias("key")).agg(*aggregate_cells("cell"))
            rows = groups.orderBy("column").take(_MAX_KINDS * len(aliases) + 2 * MAX_CLASSES + 1)
        except JVM_ERRORS as error:
            if not self._date_format or not _PATTERN_FAILURE.search(str(error)):
                raise
            value = re.search("Fail to parse ('.*') in the new parser", str(error))
            cause = f"does not match {value[1]}" if value else "is not a pattern that Spark parses"
            raise SparkimbError(
                f"--date-format {self._date_format!r} {cause}. Write it like d/M/yyyy H:mm, with "
                "any other letters in single quotes."
            ) from error
        stats: dict[str, dict[str, CellStats]] = defaultdict(dict)
        for index, group_key, *aggregates in rows:
            stats[all_aliases[index]][group_key] = CellStats(*aggregates)
        return stats

    def _nullify_missing(self, alias: str) -> Column:
        cell = F.col(alias)
        is_present = trim_cell(cell, self.params).isNotNull()
        if not self._blank_is_null:
            is_present |= trim_cell(cell, ValueParams()).isNull()
        return F.when(is_present, cell)

    def _convert(self, alias: str, column_type: ColumnType) -> Column:
        sql_type, notation = column_type.sql_type, column_type.notation
        if notation is None:
            return F.expr(f"try_cast(replace({alias}, ',', '.') AS {sql_type})")
        if notation != "formatted":
            return parse_unit_count(F.col(alias), notation).cast(sql_type)
        iso_value = F.expr(f"try_cast({alias} AS {sql_type})")
        return F.coalesce(parse_with_pattern(F.col(alias), self._date_format), iso_value)
