"""Private aliases for a user's columns, so that any legal name works and none appears in SQL."""

from collections.abc import Sequence
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError, format_items


def require_batch_dataframe(df: object) -> None:
    """Raise unless `df` is a non-streaming Spark DataFrame."""
    if not hasattr(df, "isStreaming"):
        package = type(df).__module__.partition(".")[0]
        raise SparkimbError(
            f"Expected a Spark DataFrame, not a {package}.{type(df).__name__}. Convert a pandas "
            "DataFrame with spark.createDataFrame(df), or read a table with spark.read."
        )
    if df.isStreaming:
        raise SparkimbError(
            "A streaming DataFrame has no class counts. Call sparkimb inside foreachBatch."
        )


class ColumnResolver:
    """Resolves a user's column names to the fields of `frame`, whose aliases are c0, c1, ..."""

    def __init__(self, df: DataFrame, *, allow_stream: bool = False) -> None:
        if not (allow_stream and hasattr(df, "isStreaming")):
            require_batch_dataframe(df)
        input_fields = df.schema.fields
        # The aliases c0, c1, ... are frozen: they are in the hashed JSON of nested columns.
        self.fields = [
            T.StructField(f"c{index}", field.dataType, field.nullable, field.metadata)
            for index, field in enumerate(input_fields)
        ]
        self.column_names = {f"c{index}": field.name for index, field in enumerate(input_fields)}
        self.input_df = df

    @cached_property
    def frame(self) -> DataFrame:
        return rename_columns(self.input_df, *self.column_names)

    def find_all(self, column_name: str) -> list[T.StructField]:
        """Return the exact matches or, failing that, the case-insensitive ones, as in Spark."""
        exact_matches = [
            field for field in self.fields if self.get_column_name(field) == column_name
        ]
        return exact_matches or [
            field
            for field in self.fields
            if self.get_column_name(field).lower() == column_name.lower()
        ]

    def find(self, column_name: str, param_name: str) -> T.StructField:
        """Return the only match. `param_name` is the parameter that an error message cites."""
        matches = self.find_all(column_name)
        if not matches:
            raise SparkimbError(
                f"There is no column {column_name!r}. Set {param_name} to an existing column: "
                f"{format_items(self.column_names.values(), max_items=60)}."
            )
        if len(matches) > 1:
            raise SparkimbError(
                f"{len(matches)} columns are named {column_name!r}, so {param_name} is ambiguous. "
                "Rename or drop all but one."
            )
        return matches[0]

    def require_unused_name(self, column_name: str, param_name: str) -> None:
        if self.find_all(column_name):
            raise SparkimbError(
                f"The table already has a column {column_name!r}. Drop it, or change {param_name}."
            )

    def select(self, fields: Sequence[T.StructField]) -> "ColumnResolver":
        """Return a resolver of only `fields`, in that order."""
        selected = self.frame.select(*(field.name for field in fields))
        return ColumnResolver(rename_columns(selected, *map(self.get_column_name, fields)))

    def get_column_name(self, field: T.StructField) -> str:
        return self.column_names[field.name]
