"""Labels and predictions mapped to class indices, and their confusion matrix."""

import json
from decimal import Decimal
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from sparkimb.data.collation import attach_collation, find_equal_strings, get_collation
from sparkimb.data.label_matching import get_label_value
from sparkimb.data.labels import MAX_CLASSES, Label, validate_labels
from sparkimb.errors import SparkimbError, format_items, warn_user
from sparkimb.metrics.confusion import SparseConfusionMatrix
from sparkimb.metrics.confusion_aggregation import (
    aggregate_confusion_cells,
    compute_unit_weight,
    get_vector_size,
    predict_from_score,
    reject_unknown_predictions,
    require_valid_values,
)
from sparkimb.metrics.evaluation_columns import EvaluationColumns
from sparkimb.metrics.label_index import LabelIndex

#: Outside this range of the total weight, sums of losses overflow or lose precision.
_MIN_TOTAL_WEIGHT, _MAX_TOTAL_WEIGHT = 1e-300, 1e306
_SQL_TYPES = {
    bool: "boolean",
    int: "long",
    float: "double",
    Decimal: "decimal(38, 0)",
    str: "string",
}


def _map_to_class_index(name: str, indices: dict[Any, int]) -> Column:
    """Map column `name` to class indices. The mapping is a single literal, whatever its size."""
    key_type = _SQL_TYPES[type(next(iter(indices)))]
    keys = F.from_json(F.lit(json.dumps(list(indices), default=int)), f"array<{key_type}>")
    values = F.from_json(F.lit(json.dumps(list(indices.values()))), "array<int>")
    return F.map_from_arrays(keys, values)[F.col(name).cast(key_type)]


def _merge_spellings(
    labels: list[Any], predictions: list[Any], collation: str | None
) -> dict[Any, Any]:
    """Map each value to the smallest label that equals it under the label column's `collation`."""
    # Labels come last, so that a value that is both keeps the type of the label.
    representatives = {value: value for value in (*predictions, *labels)}
    if collation:
        strings = [
            *sorted(labels),
            *sorted(value for value in predictions if isinstance(value, str)),
        ]
        indices = find_equal_strings(strings, strings, collation)
        for string, index in zip(strings, indices, strict=True):
            representatives[string] = attach_collation(strings[index or 0], collation)
    return representatives


class Predictions:
    """Validated predictions, with their classes and confusion matrix.

    `frame` has the rows of positive weight, with the columns `label`, `predicted`, `weight` and, if
    there are scores, `score`.
    """

    def __init__(
        self,
        source: EvaluationColumns,
        frame: DataFrame,
        threshold: float,
        positive_label: Label | None,
    ) -> None:
        self.source = source
        self.notes: list[str] = []
        # The aggregation needs the vector index of the positive class before it finds the classes.
        positive_value = get_label_value(positive_label)
        positive_index = int(positive_value) if positive_value in range(MAX_CLASSES) else 1
        if not source.prediction:
            predicted = predict_from_score(source, threshold, min(positive_index, 1))
            frame = frame.withColumn("predicted", predicted)
        cell_rows = aggregate_confusion_cells(source, frame, positive_index)
        require_valid_values(source, cell_rows)
        cell_rows = [cell for cell in cell_rows if cell["weight"] > 0]
        if not cell_rows:
            qualifier = " with a weight above zero" if source.weight else ""
            raise SparkimbError(f"The table has no rows{qualifier}, so no metric is defined.")
        total_weight = sum(cell["weight"] for cell in cell_rows)
        if not _MIN_TOTAL_WEIGHT <= total_weight <= _MAX_TOTAL_WEIGHT:
            raise SparkimbError(
                f"Column {source.get_column_name(source.weight)!r} sums to {total_weight:g}, "
                f"outside {_MIN_TOTAL_WEIGHT:g} to {_MAX_TOTAL_WEIGHT:g}. "
                "Multiply it by a constant."
            )
        self._find_classes(cell_rows, positive_label)
        self.frame = (
            frame.filter("weight > 0") if source.weight else frame.withColumn("weight", F.lit(1.0))
        )
        self.confusion_matrix = self._build_confusion_matrix(cell_rows)
        self.rows = int(self.confusion_matrix.rows.sum())
        #: The minimum and maximum score of the positive class in each cell.
        self.score_extremes = [
            cell[name] for cell in cell_rows for name in ("min_score", "max_score") if name in cell
        ]
        is_thresholded = not source.prediction and len(self.labels) == 2
        self.threshold = threshold if is_thresholded else None

    def _find_classes(self, cell_rows: list[Row], positive_label: Label | None) -> None:
        source = self.source
        labels = list({cell["label"] for cell in cell_rows})
        predictions = list({cell["predicted"] for cell in cell_rows})
        if collation := get_collation(source.label.dataType):  # Merging takes quadratic time.
            validate_labels(labels, source.label_col)
            validate_labels(
                [value for value in predictions if isinstance(value, str)],
                source.prediction_col,
            )
        representatives = _merge_spellings(labels, predictions, collation)
        distinct_labels = list({representatives[label] for label in labels})
        label_index = LabelIndex(distinct_labels, source.label_col)
        if source.has_vectors:
            vector_size = get_vector_size(source, cell_rows)
            label_index.align_with_vector(vector_size, source.score_col)
        if source.prediction:
            reject_unknown_predictions(source, cell_rows)
            predicted_labels = list({representatives[value] for value in predictions})
            unseen_labels = label_index.add_predicted_labels(
                predicted_labels, source.prediction_col
            )
            if unseen_labels:
                self.notes.append(
                    f"Column {source.prediction_col!r} predicts {format_items(unseen_labels)}, "
                    "which no row has as its label."
                )
                if len(distinct_labels) > 1:
                    warn_user(self.notes[-1])
            if source.has_vectors:
                label_index.align_with_vector(vector_size, source.score_col)
        self.positive = label_index.choose_positive(positive_label)
        self.labels = label_index.labels
        is_ambiguous = self.positive is None or not source.prediction
        if source.score and not source.has_vectors and len(self.labels) > 2 and is_ambiguous:
            raise SparkimbError(
                f"Column {source.score_col!r} has one score per row, but "
                f"there are {len(self.labels)} classes: {format_items(self.labels)}. Pass a "
                "probability vector, or set both prediction_col and the positive_label that the "
                "score is for."
            )
        self._label_indices = {
            label: label_index.get_index(representatives[label]) for label in labels
        }
        if source.prediction or source.has_vectors:
            self._prediction_indices = {
                value: label_index.get_index(representatives[value]) for value in predictions
            }
        else:
            assert self.positive is not None
            self._prediction_indices = {True: self.positive, False: 1 - self.positive}

    def _build_confusion_matrix(self, cell_rows: list[Row]) -> SparseConfusionMatrix:
        cell_rows = sorted(cell_rows, key=lambda cell: (cell["label"], cell["predicted"]))
        weight = np.array([cell["weight"] for cell in cell_rows], float)
        unit_weight = np.ones(len(cell_rows))
        if not self.source.has_frequency_weights:
            unit_weight = np.array([compute_unit_weight(cell) for cell in cell_rows])
        return SparseConfusionMatrix(
            true=np.array([self._label_indices[cell["label"]] for cell in cell_rows]),
            predicted=np.array([self._prediction_indices[cell["predicted"]] for cell in cell_rows]),
            rows=np.array([cell["rows"] for cell in cell_rows]),
            weight=weight,
            unit_weight=unit_weight,
        )

    def get_true_class(self) -> Column:
        return _map_to_class_index("label", self._label_indices)

    def get_predicted_class(self) -> Column:
        return _map_to_class_index("predicted", self._prediction_indices)

    def is_class(self, class_index: int) -> Column:
        labels = [label for label, index in self._label_indices.items() if index == class_index]
        return F.col("label").isin(labels)

    def get_class_score(self, class_index: int) -> Column:
        """Return the score that ranks a class. For the negative of two classes, it is negated."""
        if len(self.labels) == 2 and class_index != self.positive:
            return -self.get_class_score(1 - class_index)
        return F.col("score")[class_index] if self.source.has_vectors else F.col("score")
