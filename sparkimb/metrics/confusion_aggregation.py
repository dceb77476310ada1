"""The single aggregation that counts the confusion matrix's cells and detects invalid values."""

import pandas as pd
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from sparkimb.data.labels import (
    get_unknown_index,
)
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.evaluation_columns import EvaluationColumns

_MAX_CELLS = 250_000
#: Squared weights are summed at each scale, so that one sum is within a double's range.
_SQUARE_SCALES = {"squares": 1.0, "tiny_squares": 2.0**600, "huge_squares": 2.0**-600}


def _build_non_finite_sql(name: str) -> str:
    return f"({name} IS NULL OR NOT abs({name}) < double('inf'))"  # Spark orders NaN last.


def predict_from_score(source: EvaluationColumns, threshold: float, positive_index: int) -> Column:
    """Return whether a numeric score is positive, or the index that a vector predicts."""
    if not source.has_vectors:
        return F.col("score") >= threshold
    binary_prediction = F.when(
        F.col("score")[positive_index] >= threshold, positive_index
    ).otherwise(1 - positive_index)
    argmax = F.expr("array_position(score, array_max(score)) - 1")
    return F.when(F.size("score") == 2, binary_prediction).otherwise(argmax)


def aggregate_confusion_cells(
    source: EvaluationColumns, frame: DataFrame, positive_index: int
) -> list[Row]:
    """Return one row of counts and sums for each distinct (label, predicted) pair."""
    aggregates = {"total": "count(*)", "rows": "count(*)", "weight": "count(*)"}
    if source.weight:
        aggregates |= {
            "rows": "count_if(weight > 0)",
            "weight": "sum(weight)",
            "invalid_weights": f"count_if({_build_non_finite_sql('weight')})",
            "negative_weights": "count_if(weight < 0)",
        }
    if not source.has_frequency_weights:
        for name, scale in _SQUARE_SCALES.items():
            aggregates[name] = f"sum((weight * {scale!r}D) * (weight * {scale!r}D))"
    if source.has_vectors:
        has_non_finite = f"exists(score, s -> {_build_non_finite_sql('s')})"
        aggregates |= {
            "invalid_scores": f"count_if(score IS NULL OR {has_non_finite})",
            "min_size": "min(size(score))",
            "max_size": "max(size(score))",
        }
    elif source.score:
        aggregates["invalid_scores"] = f"count_if({_build_non_finite_sql('score')})"
    if source.score:
        score = f"get(score, {positive_index})" if source.has_vectors else "score"
        score = f"if(weight > 0, {score}, NULL)" if source.weight else score
        aggregates |= {"min_score": f"min({score})", "max_score": f"max({score})"}
    columns = [F.expr(sql).alias(name) for name, sql in aggregates.items()]
    cell_rows = frame.groupBy("label", "predicted").agg(*columns).limit(_MAX_CELLS + 1).collect()
    if len(cell_rows) > _MAX_CELLS:
        column_names = map(source.get_column_name, filter(None, (source.label, source.prediction)))
        raise SparkimbError(
            f"Over {_MAX_CELLS:,} pairs of label and prediction occur in "
            f"{format_items(column_names)}, which is too many for class columns. Pass a column of "
            "scores as score_col."
        )
    return cell_rows


def require_valid_values(source: EvaluationColumns, cell_rows: list[Row]) -> None:
    def count_missing(name: str) -> int:
        return sum(cell["total"] for cell in cell_rows if pd.isna(cell[name]))

    def sum_column(name: str) -> int:
        return sum(cell[name] for cell in cell_rows if name in cell)

    checks = [
        (source.label, "null or NaN", count_missing("label")),
        (source.prediction, "null or NaN", count_missing("predicted")),
        (source.score, "null, NaN or infinite", sum_column("invalid_scores")),
        (source.weight, "null, NaN or infinite", sum_column("invalid_weights")),
        (source.weight, "negative", sum_column("negative_weights")),
    ]
    errors = [
        f"Column {source.get_column_name(field)!r} is {problem} "
        f"in {count:,} row{'s' * (count > 1)}."
        for field, problem, count in checks
        if field and count
    ]
    if errors:
        raise SparkimbError(f"{' '.join(errors)} Correct those rows or filter them out.")


def reject_unknown_predictions(source: EvaluationColumns, cell_rows: list[Row]) -> None:
    unknown_index = get_unknown_index(source.label)
    if count := sum(cell["rows"] for cell in cell_rows if cell["predicted"] == unknown_index):
        raise SparkimbError(
            f"Column {source.prediction_col!r} is {unknown_index} in {count:,} "
            f"row{'s' * (count > 1)}, which is StringIndexer's index for a missing label, not "
            "a class. Filter out the rows with no label before fitting the classifier."
        )


def get_vector_size(source: EvaluationColumns, cell_rows: list[Row]) -> int:
    sizes = sorted({cell[name] for cell in cell_rows for name in ("min_size", "max_size")})
    if len(sizes) > 1:
        raise SparkimbError(
            f"Column {source.score_col!r} holds vectors of lengths "
            f"{format_items(sizes)}. Every row needs one probability per class."
        )
    return sizes[0]


def compute_unit_weight(cell: Row) -> float:
    """Return the sum of a cell's squared weights divided by the sum of its weights."""
    weight = cell["weight"]
    name = "tiny_squares" if weight < 1e-100 else "huge_squares" if weight > 1e100 else "squares"
    scale = _SQUARE_SCALES[name]
    return cell[name] / (weight * scale) / scale
