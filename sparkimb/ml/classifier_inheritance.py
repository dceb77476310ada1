"""What later stages inherit from a classifier: column names, thresholds and class totals."""

from collections.abc import Sequence
from typing import Any

from pyspark.ml import Estimator
from pyspark.ml.classification import LogisticRegressionModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.labels import Label
from sparkimb.ml.probabilities import HasScoreCol
from sparkimb.ml.stage_columns import get_stage_columns
from sparkimb.ml.stages import (
    get_best_model,
    get_first_param,
    get_label_col,
    get_training_counts,
    get_weight_col,
)
from sparkimb.ml.validation_rows import get_validation_cols, is_training_row
from sparkimb.params.propagation import copy_with_defaults

#: For each Param of a score stage, the classifier's Params that name the same column.
_COLUMN_PARAMS = {
    "score_col": ("probabilityCol", "probability_col"),
    "prediction_col": ("predictionCol", "prediction_col"),
    "raw_prediction_col": ("rawPredictionCol", "raw_prediction_col"),
}


def inherit_classifier_columns(stages: Sequence[Any]) -> list[Any]:
    """Return the stages, where a score stage defaults to the columns of the classifier."""
    classifiers = [
        i for i, other in enumerate(stages) if get_first_param(other, *_COLUMN_PARAMS["score_col"])
    ]
    result = list(stages)
    for index, stage in enumerate(stages):
        if not (classifiers and isinstance(stage, HasScoreCol) and isinstance(stage, Estimator)):
            continue
        source = max((i for i in classifiers if i < index), default=classifiers[0])
        columns = {
            name: column_name
            for name, params in _COLUMN_PARAMS.items()
            if (column_name := get_first_param(stages[source], *params))
        }
        intermediate_stages = (
            other for other in result[source + 1 : index] if not isinstance(other, HasScoreCol)
        )
        if any(
            get_first_param(stage, "score_col") in get_stage_columns(other).outputs
            for other in intermediate_stages
        ):
            del columns["score_col"]  # Another stage computes the score from the classifier's.
        result[index] = copy_with_defaults(stage, **columns)
    return result


def get_class_thresholds(model: Any, score_col: str) -> list[float] | None:
    """Return the `thresholds` that a classifier's model applies to `score_col`, if any."""
    model = get_best_model(model)
    if (get_first_param(model, "probabilityCol") or "").lower() != score_col.lower():
        return None
    if thresholds := get_first_param(model, "thresholds"):
        return list(thresholds)
    if isinstance(model, LogisticRegressionModel) and model.numClasses == 2:
        threshold = get_first_param(model, "threshold")
        return None if threshold == 0.5 else [1 - threshold, threshold]
    return None


def compute_class_totals(
    df: DataFrame, classifier: Any, weight_col: str | None
) -> dict[Label, float]:
    """Return the total weight of each of the classifier's labels, without validation rows."""
    columns = ColumnResolver(df)
    label = F.col(columns.find(get_label_col(classifier), "labelCol").name).cast("double")
    weight = F.col(columns.find(weight_col, "weightCol").name) if weight_col else F.lit(1)
    is_counted = is_training_row(columns, get_validation_cols([classifier])) & weight.isNotNull()
    rows = columns.frame.filter(is_counted & label.isNotNull() & ~F.isnan(label))
    totals = rows.groupBy(label).agg(F.sum(weight.cast("double"))).collect()
    return {int(key): total for key, total in totals}


def compute_training_totals(df: DataFrame, classifier: Any, model: Any) -> dict[Label, float]:
    """Return each class's weight in the loss of `model`, which was fitted on `df`."""
    if totals := get_training_counts(model):
        return totals
    totals = compute_class_totals(df, classifier, get_weight_col(classifier))
    # XGBoost multiplies the weights of class 1 by this, and ignores it on more classes.
    positive_weight = get_first_param(get_best_model(model), "scale_pos_weight")
    if positive_weight is not None and totals.keys() == {0, 1}:
        totals[1] *= positive_weight
    return totals
