"""Probability calibration: maps scores to the class frequencies observed on held-out rows."""

from dataclasses import asdict
from typing import Any, Literal

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.job_progress import show_progress
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.ranking import get_ranked_classes
from sparkimb.ml.calibration_curves import (
    IsotonicCurve,
    PlattCurve,
    fit_isotonic_curve,
    fit_platt_curve,
)
from sparkimb.ml.probabilities import (
    NORMALIZED_SCORE_SQL,
    ProbabilityRewriter,
    ScoreEstimator,
    ScoreModel,
)
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import create_with_shared_params
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase

#: Each class adds a curve to the scoring query.
MAX_CALIBRATED_CLASSES = 100
#: The keys are the tags in saved models.
_CURVE_CLASSES: dict[str, Any] = {"Sigmoid": PlattCurve, "Staircase": IsotonicCurve}
_CURVE_TAGS = {curve_class: tag for tag, curve_class in _CURVE_CLASSES.items()}


class CalibratorModel(ProbabilityRewriter, ScoreModel, Model):
    """Apply each class's calibration curve to its score. Returned by `Calibrator.fit`.

    {parameters}

    Attributes
    ----------
    labels : list
        The class labels.
    curves : dict
        The fitted curves, by index in `labels`: one for the positive class of a binary problem,
        and otherwise one for each class.

    Examples
    --------
    >>> rows = [(0.2, 0), (0.2, 0), (0.9, 0), (0.9, 1)]
    >>> scored = spark.createDataFrame(rows, "probability double, label int")
    >>> model = Calibrator(method="isotonic").fit(scored)
    >>> new_scores = spark.createDataFrame([(0.9,)], "probability double")
    >>> model.transform(new_scores).first().probability
    0.5
    """

    curves: dict[int, PlattCurve | IsotonicCurve]

    def _transform(self, dataset: DataFrame) -> DataFrame:
        rows = self._read_scores(dataset)
        if len(self.curves) > 1:
            curves_sql = (
                curve.build_sql(f"score[{index}]") for index, curve in self.curves.items()
            )
            rows.apply(f"array({', '.join(curves_sql)})")
            rows.apply(NORMALIZED_SCORE_SQL)
        else:
            ((index, curve),) = self.curves.items()
            rows.apply(curve.build_sql(f"score[{index}]" if rows.has_vectors else "score"))
            if not rows.has_vectors:
                return self._write_probabilities(rows, [self.labels[1 - index], self.labels[index]])
            rows.apply("array(1 - score, score)" if index else "array(score, 1 - score)")
        if self._has_unknown_element:
            rows.apply("concat(score, array(0D))")
        return self._write_probabilities(rows, [])

    def _get_state(self) -> dict[str, Any]:
        curves = [
            [index, _CURVE_TAGS[type(curve)], asdict(curve)] for index, curve in self.curves.items()
        ]
        return super()._get_state() | {"curves": curves}

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(state)
        self.curves = {
            index: _CURVE_CLASSES[tag](**fields) for index, tag, fields in state["curves"]
        }


class Calibrator(ScoreEstimator, ProbabilityRewriter, PersistableParams, Estimator):
    """Calibrate scores with Platt scaling or isotonic regression.

    Multiclass scores are calibrated one-vs-rest, then normalized. Put this stage after the
    classifier in a `sparkimb.Pipeline`, which holds out rows for it, or fit it on scored rows that
    the classifier was not trained on.

    {parameters}

    Examples
    --------
    >>> rows = [(0.2, 0), (0.2, 0), (0.9, 0), (0.9, 1)]
    >>> scored = spark.createDataFrame(rows, "probability double, label int")
    >>> model = Calibrator(method="isotonic").fit(scored)
    >>> [row.probability for row in model.transform(scored).collect()]
    [0.0, 0.0, 0.5, 0.5]
    """

    method: TypedParam[Literal["platt", "isotonic"]] = TypedParam(
        default="platt",
        doc="'platt' fits a logistic curve, and 'isotonic' a non-decreasing piecewise linear one.",
    )
    log_odds: TypedParam[bool] = TypedParam(
        default=True,
        doc="Fit Platt's curve to the log-odds of scores that all lie between 0 and 1.",
    )

    @show_progress
    def _fit(self, dataset: DataFrame) -> CalibratorModel:
        model = create_with_shared_params(CalibratorModel, self)
        evaluation = self._create_evaluation()
        dataset, model._has_unknown_element = self._drop_unknown_element(dataset)
        with evaluation.compute_score_histogram(dataset) as (table, score_bins):
            labels = model.labels = table.labels
            model._has_vectors = table.source.has_vectors
            if len(labels) > MAX_CALIBRATED_CLASSES:
                raise SparkimbError(
                    f"Calibrator supports at most {MAX_CALIBRATED_CLASSES} classes; got "
                    f"{format_items(labels, max_items=5)}. Merge classes, or use PriorCorrection."
                )
            absent = [
                label
                for index, label in enumerate(labels)
                if index not in table.confusion_matrix.true
            ]
            self._require_no_absent_classes(absent)
            log_phase("Calibrating")
            class_indices = get_ranked_classes(table, each_class=False)
            model.curves = {index: self._fit_curve(score_bins, index) for index in class_indices}
        return model

    def _fit_curve(self, score_bins: BatchDataset, class_index: int) -> PlattCurve | IsotonicCurve:
        score_bins = score_bins.filter(lambda batch: batch["curve_id"][:, 0] == class_index)
        if self.get_value(self.method) == "isotonic":
            return fit_isotonic_curve(score_bins)
        return fit_platt_curve(score_bins, self.get_value(self.log_odds))
