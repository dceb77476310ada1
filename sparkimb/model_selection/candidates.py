"""The candidates of `compare`, and how each is fitted and scored on one fold."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pyspark.ml import Estimator, Transformer
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.labels import find_label_index
from sparkimb.errors import SparkimbError
from sparkimb.metrics.catalog import METRICS
from sparkimb.metrics.evaluation import Evaluation
from sparkimb.ml.prior import PriorCorrection
from sparkimb.ml.stages import get_training_counts
from sparkimb.model_selection.comparison import FoldResult
from sparkimb.model_selection.folds import FoldData, FoldedTable
from sparkimb.params.propagation import copy_with_defaults, copy_with_params
from sparkimb.sampling.base import Sampler

PROBABILITY_METRICS = ("brier", "brier_skill", "log_loss")
_MLLIB_COLUMNS = {
    "featuresCol": "features",
    "labelCol": "label",
    "predictionCol": "prediction",
    "probabilityCol": "probability",
    "rawPredictionCol": "rawPrediction",
}
_OUTPUT_COLUMNS = {
    "score_col": "outlier_score",
    "outlier_col": "is_outlier",
    "prediction_col": "prediction",
    "probability_col": "probability",
    "raw_prediction_col": "rawPrediction",
}


class MetricNotApplicableError(SparkimbError):
    """A candidate's output lacks what the metric requires."""


def set_default_columns(estimator: Any, seed: int) -> Any:
    """Return a copy that uses MLlib's default column names, and `seed` unless it has its own."""
    return copy_with_params(copy_with_defaults(estimator, seed=seed), **_MLLIB_COLUMNS)


def configure_raw_column_stage(stage: Any, folded: FoldedTable) -> Any:
    """Return a copy of an ensemble or detector that reads class indices and scores every row."""
    values: dict[str, object] = {**_OUTPUT_COLUMNS, "label_col": folded.label_col}
    if stage.hasParam("normal_label"):
        if (normal_label := stage.getOrDefault("normal_label")) is not None:
            values["normal_label"] = find_label_index(normal_label, folded.labels, "normal_label")
        if stage.getOrDefault("on_missing") == "drop":
            values["on_missing"] = "keep"
    return copy_with_params(stage, **values)


@dataclass
class CandidateRows:
    """The rows of one fold for one candidate. `counts` has the training rows of each class."""

    train: DataFrame
    validation: DataFrame
    counts: np.ndarray
    label_col: str = "label"
    notes: list[str] = field(default_factory=list)


@dataclass
class Candidate:
    """An estimator that reads the columns `features` and `label`."""

    name: str
    estimator: Estimator[Any]

    @contextmanager
    def prepare_rows(self, fold_data: FoldData) -> Iterator[CandidateRows]:
        yield CandidateRows(fold_data.train, fold_data.validation, fold_data.counts)

    def get_class_totals(self, rows: CandidateRows, model: Transformer) -> np.ndarray | None:
        """Return each class's total training weight, or None if this candidate leaves it as is."""
        totals = get_training_counts(model)
        return np.array(list(totals.values())) if totals else None

    def evaluate_fold(self, fold_data: FoldData, metric: str) -> FoldResult:
        start = time.perf_counter()
        with self.prepare_rows(fold_data) as rows:
            model: Transformer = self.estimator.fit(rows.train)
            seconds = time.perf_counter() - start
            scored = model.transform(rows.validation)
            score, brier = _compute_scores(scored, rows, fold_data, metric)
            corrected_brier = brier
            training_totals = self.get_class_totals(rows, model)
            if training_totals is not None and not math.isnan(brier):
                # Undo the prior shift of training, so that probability metrics are comparable.
                priors: list[Any] = [
                    dict(enumerate(counts.tolist()))
                    for counts in (fold_data.counts, training_totals)
                ]
                scored = PriorCorrection().fit_shift(*priors).transform(scored)
                corrected_score, corrected_brier = _compute_scores(scored, rows, fold_data, metric)
                score = corrected_score if metric in PROBABILITY_METRICS else score
        return FoldResult(
            score, brier, corrected_brier, int(rows.counts.sum()), seconds, rows.notes
        )


class WeightedCandidate(Candidate):
    def get_class_totals(self, rows: CandidateRows, model: Transformer) -> np.ndarray:
        return np.ones(len(rows.counts))


@dataclass
class ResampledCandidate(Candidate):
    sampler: Sampler

    @contextmanager
    def prepare_rows(self, fold_data: FoldData) -> Iterator[CandidateRows]:
        with fold_data.resample(self.sampler) as (train, counts, adjustments):
            yield CandidateRows(train, fold_data.validation, counts, notes=adjustments)

    def get_class_totals(self, rows: CandidateRows, model: Transformer) -> np.ndarray:
        return rows.counts


class RawColumnCandidate(Candidate):
    """An estimator that reads the user's original columns instead of an assembled vector."""

    @contextmanager
    def prepare_rows(self, fold_data: FoldData) -> Iterator[CandidateRows]:
        yield CandidateRows(*fold_data.get_raw_rows(), fold_data.counts, fold_data.folded.label_col)


def _compute_scores(
    scored: DataFrame, rows: CandidateRows, fold_data: FoldData, metric: str
) -> tuple[float, float]:
    """Return `metric` and the Brier score, from the columns that the model added."""
    added_columns = set(scored.columns) - set(rows.validation.columns)
    is_binary = len(fold_data.folded.labels) == 2
    has_probabilities = False
    selected = {"label": F.col("`" + rows.label_col.replace("`", "``") + "`")}
    if {"outlier_score", "is_outlier"} <= added_columns:
        if not is_binary:
            raise MetricNotApplicableError("an outlier detector needs two classes")
        # A row that could not be scored is predicted negative.
        selected["prediction"] = F.coalesce(F.col("is_outlier").cast("int"), F.lit(0))
        selected["score"] = F.coalesce("outlier_score", F.lit(-1e100))
    elif "prediction" in added_columns:
        selected["prediction"] = F.col("prediction")
        if has_probabilities := "probability" in added_columns:
            selected["score"] = F.col("probability")
        elif "rawPrediction" in added_columns:
            margins = vector_to_array(F.col("rawPrediction"))
            selected["score"] = margins[1] if is_binary else margins
    else:
        raise SparkimbError("Its model must add 'prediction', or 'outlier_score' and 'is_outlier'.")
    if metric in PROBABILITY_METRICS and not has_probabilities:
        raise MetricNotApplicableError(f"it outputs no probabilities, which {metric} requires")
    if METRICS[metric].needs_scores and "score" not in selected:
        raise MetricNotApplicableError(f"it outputs no scores, which {metric} requires")

    aliased = [column.alias(name) for name, column in selected.items()]
    frame, handle = fold_data.storage.persist(scored.select(*aliased))
    scores = Evaluation(
        prediction_col="prediction",
        score_col="score" if "score" in selected else None,
        positive_label=fold_data.folded.positive,
        stable_input=True,
        scratch=fold_data.storage.scratch,
        max_broadcast_bytes=fold_data.storage.limits.max_broadcast_bytes,
    ).run(frame)
    scores.release()
    handle.free()
    return scores[metric], scores["brier"] if has_probabilities else math.nan
