"""Decision threshold tuning on held-out rows."""

from typing import ClassVar

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from sparkimb.distributed.job_progress import show_progress
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.thresholds import ThresholdObjective
from sparkimb.ml.probabilities import (
    ScoredRows,
    ScoreEstimator,
    ScoreModel,
    build_argmax_sql,
    build_double_sql,
)
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import create_with_shared_params, get_param_values


class ThresholdTunerModel(ScoreModel, Model):
    """Predict the positive class where its score is at least `threshold`.

    Other rows get the most probable of the other classes. Returned by `ThresholdTuner.fit`.

    {parameters}

    Attributes
    ----------
    threshold : float
        The selected threshold. It is infinite if predicting no positives was optimal.
    labels : list
        The class labels.

    Examples
    --------
    >>> rows = [(0.1, 0), (0.2, 0), (0.3, 1), (0.9, 1)]
    >>> scored = spark.createDataFrame(rows, "probability double, label int")
    >>> model = ThresholdTuner().fit(scored)
    >>> [row.prediction for row in model.transform(scored).collect()]
    [0, 0, 1, 1]
    """

    threshold: float
    _positive_index: int
    _saved_attributes: ClassVar = ScoreModel._saved_attributes | {
        "threshold": "threshold",
        "positive": "_positive_index",
    }

    def _transform(self, dataset: DataFrame) -> DataFrame:
        rows, positive = self._read_scores(dataset), self._positive_index
        if rows.has_vectors:
            best_other_class = build_argmax_sql(
                f"transform(score, (s, i) -> if(i = {positive}, NULL, s))"
            )
            is_positive = f"score[{positive}] >= {build_double_sql(self.threshold)}"
            prediction = rows.build_expression(
                f"if({is_positive}, {positive}D, {best_other_class})"
            )
        else:
            labels = [self.labels[1 - positive], self.labels[positive]]
            prediction = rows.select_label(self.threshold, labels)
        rows.set_column(self.get_value(self.prediction_col), prediction)
        return rows.to_dataframe()


class ThresholdTuner(ScoreEstimator, ThresholdObjective, PersistableParams, Estimator):
    """Select a decision threshold by metric (F1 by default), error costs or minimum precision.

    Put this stage after the classifier in a `sparkimb.Pipeline`, which holds out rows for it, or
    fit it on scored rows that the classifier was not trained on.

    {parameters}

    Examples
    --------
    >>> rows = [(0.1, 0), (0.2, 0), (0.3, 1), (0.9, 1)]
    >>> scored = spark.createDataFrame(rows, "probability double, label int")
    >>> float(ThresholdTuner(metric="f2").fit(scored).threshold)
    0.3
    """

    @show_progress
    def _fit(self, dataset: DataFrame) -> ThresholdTunerModel:
        self.build_criterion()  # Validates the objective before any Spark job runs.
        model = create_with_shared_params(ThresholdTunerModel, self)
        model._has_vectors = ScoredRows(dataset, self).has_vectors
        evaluation = self._create_evaluation()
        dataset, model._has_unknown_element = self._drop_unknown_element(dataset)
        scores = evaluation.run(dataset)
        try:
            labels, positive = scores.labels, scores.positive_label
            if positive is None:
                raise SparkimbError(
                    "A threshold separates one class from the rest, but the classes are "
                    f"{format_items(labels)}. Set positive_label to one of them."
                )
            support = scores.per_class["support"]
            absent = [label for label, total in zip(labels, support, strict=True) if not total]
            if positive in absent or len(absent) == len(labels) - 1:
                self._require_no_absent_classes(absent)
            best = scores.best_threshold(
                **get_param_values(self, ThresholdObjective.get_typed_params())
            )
        finally:
            scores.release()
        model.threshold, model.labels = best.threshold, labels
        model._positive_index = labels.index(positive)
        return model
