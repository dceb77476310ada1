"""The two output columns that every detector appends."""

from pyspark.sql import Column, DataFrame

from sparkimb.data.columns import ColumnResolver
from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError
from sparkimb.params.typed import TypedParam, TypedParams


class HasOutlierCol(TypedParams):
    """Mixin for stages that append a primary output column (score or role) and `outlier_col`."""

    outlier_col: TypedParam[str] = TypedParam(
        default="is_outlier", doc="Name of the boolean output column that flags outliers."
    )

    def _require_unused_output_cols(
        self, columns: ColumnResolver, primary_output_col: TypedParam[str]
    ) -> None:
        for param in (primary_output_col, self.outlier_col):
            columns.require_unused_name(self.get_value(param), param.name)
        if self.get_value(primary_output_col).lower() == self.get_value(self.outlier_col).lower():
            raise SparkimbError(
                f"{primary_output_col.name} and outlier_col are both "
                f"{self.get_value(primary_output_col)!r}. They must differ."
            )

    def _append_output_cols(
        self,
        frame: DataFrame,
        columns: ColumnResolver,
        primary_output_col: TypedParam[str],
        *values: Column,
    ) -> DataFrame:
        """Restore the input column names, and append `values` as the two output columns."""
        column_names = [
            *columns.column_names.values(),
            self.get_value(primary_output_col),
            self.get_value(self.outlier_col),
        ]
        return frame.select(*columns.column_names, *values).transform(rename_columns, *column_names)
