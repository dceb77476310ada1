"""The input columns of an evaluation: type checks, and projection to fixed names."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.collation import get_collation
from sparkimb.data.columns import ColumnResolver
from sparkimb.data.labels import (
    get_unknown_index,
    require_label_type,
)
from sparkimb.errors import SparkimbError


def is_vector_type(data_type: T.DataType) -> bool:
    is_array = isinstance(data_type, T.ArrayType) and isinstance(
        data_type.elementType, T.NumericType
    )
    return is_array or isinstance(data_type, VectorUDT)


def cast_score(field: T.StructField) -> Column:
    """Return a score column as a double or, if it holds vectors, as an array of doubles."""
    score = F.col(field.name)
    if isinstance(field.dataType, VectorUDT):
        score = F.when(score.isNotNull(), vector_to_array(score))
    return score.cast("array<double>" if is_vector_type(field.dataType) else "double")


def _drop_collation(field: T.StructField) -> Column:
    """Compare strings bytewise. Spellings that the collation equates are merged on the driver."""
    column = F.col(field.name)
    return column.cast("string COLLATE UTF8_BINARY") if get_collation(field.dataType) else column


@dataclass(frozen=True)
class EvaluationColumns:
    """The resolved input columns of an evaluation."""

    columns: ColumnResolver
    label: T.StructField
    prediction: T.StructField | None
    score: T.StructField | None
    weight: T.StructField | None
    groups: Sequence[T.StructField]

    def __post_init__(self) -> None:
        for field in filter(None, (self.label, self.prediction)):
            require_label_type(field.dataType, self.get_column_name(field))
        for field in filter(None, (None if self.has_vectors else self.score, self.weight)):
            if not isinstance(field.dataType, T.NumericType):
                expected = "a probability vector or a number" if field is self.score else "a number"
                raise SparkimbError(
                    f"Column {self.get_column_name(field)!r} is {field.dataType.simpleString()}, "
                    f"not {expected}. Cast it, or choose another column."
                )

    def get_column_name(self, field: T.StructField | None) -> str:
        return self.columns.get_column_name(field) if field else ""

    @property
    def label_col(self) -> str:
        return self.get_column_name(self.label)

    @property
    def prediction_col(self) -> str:
        return self.get_column_name(self.prediction)

    @property
    def score_col(self) -> str:
        return self.get_column_name(self.score)

    @property
    def has_vectors(self) -> bool:
        return self.score is not None and is_vector_type(self.score.dataType)

    @property
    def has_frequency_weights(self) -> bool:
        """Whether weights are row counts. The type decides, since the values have no scale."""
        data_type = self.weight.dataType if self.weight else T.LongType()
        is_whole_decimal = isinstance(data_type, T.DecimalType) and data_type.scale == 0
        return is_whole_decimal or isinstance(data_type, T.IntegralType)

    def select(self) -> DataFrame:
        """Return `label`, any of `predicted`, `weight` and `score`, and the group columns."""
        selected = {"label": _drop_collation(self.label)}
        unknown_index = get_unknown_index(self.label)
        if unknown_index is not None:
            selected["label"] = F.when(selected["label"] != unknown_index, selected["label"])
        if self.prediction:
            selected["predicted"] = _drop_collation(self.prediction)
        if self.weight:
            selected["weight"] = F.col(self.weight.name).cast("double")
        if self.score:
            selected["score"] = cast_score(self.score)
            if self.has_vectors and unknown_index is not None:
                selected["score"] = F.slice(selected["score"], 1, unknown_index)
        aliased = [column.alias(name) for name, column in selected.items()]
        return self.columns.frame.select(*aliased, *(field.name for field in self.groups))
