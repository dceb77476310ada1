"""The Param mixins shared by every class that reads a table."""

from typing import Literal

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver, require_batch_dataframe
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.point_layout import PointLayout
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError
from sparkimb.params.typed import AT_LEAST_ONE, ColumnListParam, TypedParam, TypedParams


class HasLabelCol(TypedParams):
    label_col: TypedParam[str] = TypedParam(
        default="label",
        doc="Column of true labels: integer, integer-valued float, boolean or string.",
    )


class HasExecutionParams(TypedParams):
    seed: TypedParam[int] = TypedParam(
        default=0, doc="Seed for all random choices and tie-breaking."
    )
    stable_input: TypedParam[bool] = TypedParam(
        default=False, doc="Whether the input is deterministic, so that it needs no checkpoint."
    )
    max_broadcast_bytes: TypedParam[int] = TypedParam(
        default=64 << 20,
        doc="Maximum size in bytes of data that is collected to the driver or broadcast.",
        constraint=AT_LEAST_ONE,
    )
    scratch: TypedParam[str | None] = TypedParam(
        default=None,
        doc="Path or schema for temporary storage of intermediate results, instead of caching.",
    )

    def _create_storage(self, df: DataFrame) -> IntermediateStorage:
        require_batch_dataframe(df)
        max_bytes = self.get_value(self.max_broadcast_bytes)
        return IntermediateStorage(df.sparkSession, self.get_value(self.scratch), max_bytes)


class HasFeatureParams(TypedParams):
    feature_cols: ColumnListParam[list[str]] = ColumnListParam(
        default=["features"],
        doc="Feature columns: numeric, date, timestamp, boolean, string, array or ML vector.",
    )
    categorical_cols: ColumnListParam[list[str] | None] = ColumnListParam(
        default=None, doc="Numeric feature columns to treat as categorical."
    )
    scale: TypedParam[Literal["auto", "standard", "none"]] = TypedParam(
        default="auto",
        doc="Feature scaling, for distances only: 'auto' standardizes scalar features, and "
        "'standard' also the elements of arrays and vectors.",
    )
    on_missing: TypedParam[Literal["error", "keep", "drop"]] = TypedParam(
        default="error", doc="How to handle rows with a null label or a missing feature."
    )

    def _get_layout(self, columns: ColumnResolver) -> FeatureLayout:
        categorical_cols = self.get_value(self.categorical_cols) or []
        return FeatureLayout.find(columns, self.get_value(self.feature_cols), categorical_cols)

    def _get_point_layout(self, columns: ColumnResolver) -> PointLayout:
        return PointLayout(self._get_layout(columns).features)

    def _get_feature_fields(self, columns: ColumnResolver) -> list[T.StructField]:
        return [feature.field for feature in self._get_layout(columns).features]

    def _get_label_field(self, columns: ColumnResolver, label_col: str) -> T.StructField:
        label = columns.find(label_col, "label_col")
        if label in self._get_feature_fields(columns):
            raise SparkimbError(
                f"Column {columns.get_column_name(label)!r} is in both feature_cols and label_col. "
                "Remove it from one of them."
            )
        return label
