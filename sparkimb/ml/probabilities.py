"""Params, validation and column rewriting shared by the stages that post-process scores."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams
from sparkimb.data.labels import Label, get_unknown_index
from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError
from sparkimb.metrics.evaluation import Evaluation
from sparkimb.metrics.evaluation_columns import cast_score, is_vector_type
from sparkimb.ml.leak_guard import require_held_out_rows_in_running_pipelines
from sparkimb.ml.stages import HoldoutStage
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import create_with_shared_params
from sparkimb.params.typed import TypedParam, TypedParams

#: The score vector divided by its sum, or uniform probabilities if the sum is zero.
NORMALIZED_SCORE_SQL = (
    "aggregate(score, 0D, (a, b) -> a + b, "
    "total -> transform(score, part -> if(total > 0, part / total, 1D / size(score))))"
)


class HasScoreCol(TypedParams):
    score_col: TypedParam[str] = TypedParam(
        default="probability",
        doc="Score column: an ML probability vector, or the positive class's score.",
    )
    prediction_col: TypedParam[str] = TypedParam(
        default="prediction", doc="Column of predicted classes."
    )


class ProbabilityRewriter(HasScoreCol):
    output_col: TypedParam[str | None] = TypedParam(
        default=None,
        doc="Output column for the new probabilities. By default they replace score_col.",
    )
    raw_prediction_col: TypedParam[str | None] = TypedParam(
        default="rawPrediction",
        doc="Vector column that is overwritten with the new probabilities, because MLlib's "
        "evaluators rank by it.",
    )
    thresholds: TypedParam[list[float] | None] = TypedParam(
        default=None,
        doc="One for each class, as in MLlib: the class with the largest probability / threshold "
        "is predicted. In a sparkimb.Pipeline it defaults to the classifier's.",
        constraint=(
            "two or more finite numbers of at least 0, of which at most one is 0",
            lambda values: (
                len(values) > 1 and values.count(0) < 2 and all(0 <= v < math.inf for v in values)
            ),
        ),
    )

    def _write_probabilities(self, rows: "ScoredRows", labels: Sequence[Label]) -> DataFrame:
        """Return the DataFrame with the new probabilities and the columns derived from them.

        For a scalar score, `labels` are the negative and the positive class.
        """
        prediction = self._predict_classes(rows, labels)
        probability = rows.score
        if rows.has_column(self.get_value(self.prediction_col)):
            rows.set_column(self.get_value(self.prediction_col), prediction)
        output_col = self.get_value(self.output_col)
        raw_prediction_col = self.get_value(self.raw_prediction_col)
        if rows.is_ml_vector:
            probability = F.when(probability.isNotNull(), array_to_vector(probability))
            if raw_prediction_col and not output_col and rows.has_column(raw_prediction_col):
                rows.set_column(raw_prediction_col, probability)
        rows.set_column(output_col or self.get_value(self.score_col), probability)
        return rows.to_dataframe()

    def _predict_classes(self, rows: "ScoredRows", labels: Sequence[Label]) -> Column:
        thresholds = self.get_value(self.thresholds)
        if not rows.has_vectors:
            if thresholds and len(thresholds) != 2:
                raise SparkimbError(
                    f"Column {rows.column_name!r} is a scalar score, so thresholds must have two "
                    f"values, for the negative and the positive class; got {thresholds}."
                )
            return rows.select_label(thresholds[1] / sum(thresholds) if thresholds else 0.5, labels)
        if not thresholds:
            return rows.build_expression(build_argmax_sql("score"))
        message = (
            f"must contain vectors of length {len(thresholds)}, to match thresholds={thresholds}."
        )
        rows.require(f"size(score) = {len(thresholds)}", message)
        ratio = "CASE WHEN s = 0 THEN 0D WHEN t = 0 THEN double('inf') ELSE s / t END"
        ratios = f"zip_with(score, {build_array_sql(thresholds)}, (s, t) -> {ratio})"
        return rows.build_expression(build_argmax_sql(ratios))


class ScoreEstimator(HasScoreCol, HoldoutStage, HasExecutionParams):
    positive_label: TypedParam[bool | int | float | str | None] = TypedParam(
        default=None, doc="The positive class. With two classes it defaults to 1 or true."
    )
    weight_col: TypedParam[str | None] = TypedParam(
        default=None,
        doc="Column of row weights. In a sparkimb.Pipeline it defaults to the classifier's input "
        "weights.",
    )

    def _create_evaluation(self) -> Evaluation:
        require_held_out_rows_in_running_pipelines(self)
        return create_with_shared_params(Evaluation, self).setParams(
            prediction_col=None, threshold=0.5
        )

    def _drop_unknown_element(self, df: DataFrame) -> tuple[DataFrame, bool]:
        """Remove the vector element for an indexer's `__unknown`; return whether it existed."""
        columns, rows = ColumnResolver(df), ScoredRows(df, self)
        unknown_index = get_unknown_index(columns.find(self.get_value(self.label_col), "label_col"))
        if unknown_index is None or not rows.has_vectors:
            return df, False
        if rows.fetch_vector_length() != unknown_index + 1:
            return df, False
        rows.require_as_fitted(True, unknown_index, has_unknown_element=True)
        rows.set_column(self.get_value(self.score_col), rows.score)
        return rows.to_dataframe(), True

    def _require_no_absent_classes(self, absent: Sequence[Label]) -> None:
        if absent:
            raise SparkimbError(
                f"{type(self).__name__} has no row of class {absent[0]!r} in column "
                f"{self.get_value(self.label_col)!r}. Fit it on rows of every class; in a "
                "sparkimb.Pipeline, increase holdout."
            )


class ScoreModel(HasScoreCol, PersistableParams):
    """The model of a `ScoreEstimator`. It takes only scores of the form that it was fitted on."""

    labels: list[Label]
    _has_vectors: bool
    #: Whether the last vector element is a label indexer's `__unknown`, which is not a class.
    _has_unknown_element: bool
    _saved_attributes: ClassVar = {
        "labels": "labels",
        "has_vectors": "_has_vectors",
        "has_unknown_slot": "_has_unknown_element",
    }

    def _read_scores(self, df: DataFrame) -> "ScoredRows":
        rows = ScoredRows(df, self)
        rows.require_as_fitted(self._has_vectors, len(self.labels), self._has_unknown_element)
        return rows

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state({"has_unknown_slot": False} | state)


class ScoredRows:
    """A builder for queries that rewrite a DataFrame's score column.

    Each `sql` argument refers to the current score as `score`, a double or an array of doubles. For
    a row whose score is null or NaN, `sql` is not evaluated and the result is null.
    """

    def __init__(self, df: DataFrame, params: HasScoreCol) -> None:
        self._columns = ColumnResolver(df, allow_stream=True)
        self._prediction_col = params.get_value(params.prediction_col)
        self._output_columns = {
            alias: F.col(alias).alias(name) for alias, name in self._columns.column_names.items()
        }
        field = self._columns.find(params.get_value(params.score_col), "score_col")
        self.column_name = self._columns.get_column_name(field)
        self.is_ml_vector = isinstance(field.dataType, VectorUDT)
        self.has_vectors = is_vector_type(field.dataType)
        if not self.has_vectors and not isinstance(field.dataType, T.NumericType):
            raise SparkimbError(
                f"Column {self.column_name!r} is {field.dataType.simpleString()}, not a "
                "probability vector or a number. Cast it, or set score_col to another column."
            )
        self._frame = self._columns.frame.withColumn("value", cast_score(field))
        is_missing = (
            "exists(score, s -> s IS NULL OR isnan(s))" if self.has_vectors else "isnan(score)"
        )
        self.apply(f"if({is_missing}, NULL, score)")

    @property
    def score(self) -> Column:
        return F.col("value")

    def build_expression(self, sql: str) -> Column:
        # Spark inlines a column's definition at each reference in a later filter, so references
        # multiply across stages. A lambda variable is one reference, however often it is used.
        return F.expr(f"transform(array(value), score -> if(score IS NULL, NULL, {sql}))[0]")

    def apply(self, sql: str) -> None:
        """Replace the score with the result of `sql`."""
        self._frame = self._frame.withColumn("value", self.build_expression(sql))

    def require(self, sql: str, message: str) -> None:
        """Fail the query with `message` at any row for which `sql` is not true."""
        self._frame = self._frame.withColumn(
            "error_message", F.lit(f"Column {self.column_name!r} {message}")
        )
        self.apply(f"if({sql}, score, raise_error(error_message))")

    def fetch_vector_length(self) -> int | None:
        """Return the length of one of the vectors, or None if every row's is null."""
        row = self._frame.filter(self.score.isNotNull()).select(F.size(self.score)).first()
        return row[0] if row else None

    def require_as_fitted(
        self, has_vectors: bool, n_classes: int, has_unknown_element: bool
    ) -> None:
        """Validate the score's type and length, and remove a trailing `__unknown` element."""
        length = n_classes + has_unknown_element
        expected = f"vectors of length {length}" if has_vectors else "scalar scores"
        message = f"must contain {expected}, as it did at fit. Score with the same classifier."
        if has_vectors != self.has_vectors:
            raise SparkimbError(f"Column {self.column_name!r} {message}")
        if has_vectors:
            self.require(f"size(score) = {length}", message)
        if has_unknown_element:
            self.apply(f"slice(score, 1, {n_classes})")

    def select_label(self, threshold: float, labels: Sequence[Label]) -> Column:
        """Return `labels[1]` where score >= `threshold`, and `labels[0]` elsewhere.

        Numeric labels are cast to the type of an existing numeric prediction column.
        """
        label = F.array(*map(F.lit, labels))[(self.score >= threshold).cast("int")]
        for field in self._columns.find_all(self._prediction_col):
            if isinstance(field.dataType, T.NumericType) and not isinstance(labels[1], str):
                return label.cast(field.dataType)
        return label

    def has_column(self, column_name: str) -> bool:
        return bool(self._columns.find_all(column_name))

    def set_column(self, column_name: str, column: Column) -> None:
        """Replace the column named `column_name` in place, or append it."""
        if self.has_column(column_name):
            field = self._columns.find(column_name, "the column to replace")
            existing_name = self._columns.get_column_name(field)
            self._output_columns[field.name] = column.alias(existing_name, metadata=field.metadata)
        else:
            self._output_columns[f"new {column_name}"] = column.alias(column_name)

    def to_dataframe(self) -> DataFrame:
        rows = self._frame.select(*self._output_columns.values())
        return rename_columns(rows, *rows.columns)


def build_argmax_sql(array: str) -> str:
    """Return SQL for the index of the first maximum, which is the class that MLlib predicts."""
    return f"double(array_position({array}, array_max({array})) - 1)"


def build_double_sql(value: Any) -> str:
    return f"{float(value)!r}D" if math.isfinite(value) else f"double('{value}')"


def build_array_sql(values: Iterable[Any]) -> str:
    return f"array({', '.join(map(build_double_sql, values))})"
