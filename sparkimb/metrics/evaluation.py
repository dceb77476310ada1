"""The entry points of the metrics package: `Evaluation`, `evaluate` and `best_threshold`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams, HasLabelCol
from sparkimb.data.labels import Label
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.job_progress import show_progress
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.catalog import METRICS, resolve_metric_alias
from sparkimb.metrics.confusion import compute_class_counts
from sparkimb.metrics.curves import Curves
from sparkimb.metrics.evaluation_columns import EvaluationColumns
from sparkimb.metrics.groups import require_unused_group_names, score_groups
from sparkimb.metrics.predictions import Predictions
from sparkimb.metrics.ranking import build_histogram, get_ranked_classes
from sparkimb.metrics.score_histogram import combine_curve_sums, compute_curve_sums
from sparkimb.metrics.scores import Scores
from sparkimb.metrics.summary import ClassStatistics
from sparkimb.metrics.thresholds import BestThreshold, ThresholdObjective
from sparkimb.params.functions import public_function
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase


class Evaluation(HasLabelCol, HasExecutionParams):
    """A reusable evaluator with the parameters of `evaluate`.

    {parameters}

    Examples
    --------
    >>> rows = [(1, 0.9), (0, 0.8), (1, 0.6), (0, 0.2)]
    >>> df = spark.createDataFrame(rows, "label int, probability double")
    >>> Evaluation(threshold=0.85).score(df, "sensitivity")
    0.5
    """

    prediction_col: TypedParam[str | None] = TypedParam(
        default=None,
        doc="The column of predicted labels. By default 'prediction', if it exists and "
        "threshold is not set.",
    )
    score_col: TypedParam[str | None] = TypedParam(
        default=None,
        doc="The positive class's score, or an ML probability vector. By default "
        "'probability', if it exists and prediction_col is not set.",
    )
    threshold: TypedParam[float] = TypedParam(
        default=0.5,
        doc="The minimum score of a positive prediction. It applies if it is set, or if "
        "there is no prediction column.",
        constraint=("a number", lambda value: not math.isnan(value)),
    )
    positive_label: TypedParam[bool | int | float | str | None] = TypedParam(
        default=None, doc="The positive class. For binary labels, the default is 1 or true."
    )
    weight_col: TypedParam[str | None] = TypedParam(
        default=None, doc="The column of sample weights."
    )
    group_by: TypedParam[list[str] | str | None] = TypedParam(
        default=None, doc="Columns to group by. Each group is scored separately."
    )
    confidence: TypedParam[float] = TypedParam(
        default=0.95,
        doc="The level of the confidence intervals.",
        constraint=("above 0 and below 1", lambda value: 0 < value < 1),
    )
    rank_each_class: TypedParam[bool] = TypedParam(
        default=False,
        doc="For binary labels, also compute the negative class's average_precision and "
        "pr_auc, which sorts the whole table.",
    )

    @show_progress
    def run(self, df: DataFrame) -> Any:
        """Return `Scores` or, with `group_by`, a DataFrame with one row per group."""
        source = self._resolve_source(df)
        if source.groups:
            return self._compute_group_scores(df, source)
        return self._compute_scores(df, source, with_ranking=bool(source.score), with_curves=True)

    @show_progress
    def score(self, df: DataFrame, key: str) -> float:
        """Return one metric of the whole table, or NaN. A confusion metric is one aggregation."""
        key = resolve_metric_alias(key)
        if key not in METRICS:
            raise SparkimbError(f"Unknown metric {key!r}. Choose from {format_items(METRICS)}.")
        needs_scores = METRICS[key].needs_scores
        source = self._resolve_source(df, needs_predictions=not needs_scores)
        if needs_scores and not source.score:
            raise SparkimbError(f"{key} requires scores, not predictions. Set score_col.")
        scores = self._compute_scores(df, source, with_ranking=needs_scores, with_curves=False)
        scores.release()
        return scores[key]

    @contextmanager
    def compute_score_histogram(self, df: DataFrame) -> Iterator[tuple[Predictions, BatchDataset]]:
        """Yield one bin per distinct score: of the positive class, or if multiclass of each."""
        storage = self._create_storage(df)
        try:
            source = self._resolve_source(df, needs_predictions=False)
            with self._read_predictions(df, source, checkpoint=True) as predictions:
                log_phase("Ranking scores")
                ranked_classes = get_ranked_classes(predictions, each_class=False)
                yield (
                    predictions,
                    build_histogram(predictions, ranked_classes, storage, every_score=True),
                )
        finally:
            storage.release()

    def _check_exclusive_params(self) -> None:
        prediction_col = self.get_value(self.prediction_col)
        if prediction_col is not None and self.isSet("threshold"):
            raise SparkimbError(
                f"prediction_col={prediction_col!r} and "
                f"threshold={self.get_value(self.threshold)!r} are mutually exclusive: "
                "threshold derives the predictions from score_col."
            )

    def _get_group_cols(self) -> list[str]:
        group_by = self.get_value(self.group_by)
        return [group_by] if isinstance(group_by, str) else group_by or []

    def _resolve_columns(
        self, columns: ColumnResolver, needs_predictions: bool
    ) -> tuple[str | None, str | None]:
        """Return the names of the prediction column and the score column."""
        prediction_col = self.get_value(self.prediction_col)
        score_col = self.get_value(self.score_col)
        has_threshold = self.isSet("threshold")
        self._check_exclusive_params()
        if prediction_col is not None:
            return prediction_col, score_col
        if not has_threshold and (needs_predictions or score_col is None):
            prediction_col = "prediction" if columns.find_all("prediction") else None
        if score_col is None and columns.find_all("probability"):
            score_col = "probability"
        if prediction_col is None and score_col is None:
            cause = (
                "threshold needs scores, and there is no column 'probability'. Set"
                if has_threshold
                else "There is no column 'prediction' or 'probability'. Set prediction_col or"
            )
            raise SparkimbError(
                f"{cause} score_col from the table's columns: "
                f"{format_items(columns.column_names.values(), max_items=60)}."
            )
        return prediction_col, score_col

    def _resolve_source(
        self, df: DataFrame, *, needs_predictions: bool = True
    ) -> EvaluationColumns:
        columns = ColumnResolver(df)

        def find_field(column_name: str | None, param_name: str) -> T.StructField | None:
            return None if column_name is None else columns.find(column_name, param_name)

        label = columns.find(self.get_value(self.label_col), "label_col")
        prediction_col, score_col = self._resolve_columns(columns, needs_predictions)
        return EvaluationColumns(
            columns,
            label,
            find_field(prediction_col, "prediction_col"),
            find_field(score_col, "score_col"),
            find_field(self.get_value(self.weight_col), "weight_col"),
            [columns.find(column_name, "group_by") for column_name in self._get_group_cols()],
        )

    @contextmanager
    def _read_predictions(
        self,
        df: DataFrame,
        source: EvaluationColumns,
        *,
        checkpoint: bool,
        owner: IntermediateStorage | None = None,
    ) -> Iterator[Predictions]:
        """Yield the validated predictions, from a checkpoint if the caller reads them again.

        The checkpoint is released on exit, unless `owner` is given to hold it.
        """
        frame = source.select()
        storage = owner or self._create_storage(df)
        try:
            if checkpoint and not self.get_value(self.stable_input):
                log_phase("Checkpointing the input")
                frame = storage.checkpoint_with_aliases(frame)
            log_phase("Counting predictions")
            yield Predictions(
                source, frame, self.get_value(self.threshold), self.get_value(self.positive_label)
            )
        finally:
            if owner is None:
                storage.release()

    def _compute_scores(
        self, df: DataFrame, source: EvaluationColumns, *, with_ranking: bool, with_curves: bool
    ) -> Scores:
        storage = self._create_storage(df)
        # Histogram blocks that are lost with an executor are recomputed from the checkpoint.
        owner = storage if with_curves and not storage.scratch else None
        try:
            with self._read_predictions(
                df, source, checkpoint=with_ranking, owner=owner
            ) as predictions:
                matrix, shape = predictions.confusion_matrix, (1, len(predictions.labels))
                matrix_index = np.zeros_like(matrix.true)
                counts = compute_class_counts(
                    matrix_index, matrix.true, matrix.predicted, matrix.weight, shape
                )
                summary = ClassStatistics(counts, predictions.positive)
                curves = None
                if with_ranking:
                    log_phase("Ranking scores")
                    ranked_classes = get_ranked_classes(
                        predictions, self.get_value(self.rank_each_class)
                    )
                    histogram = build_histogram(predictions, ranked_classes, storage)
                    sums = _collect_ranking_sums(histogram, shape)
                    summary = ClassStatistics(counts, predictions.positive, sums, ranked_classes)
                    if with_curves and predictions.positive is not None:
                        tp, fn, fp, tn = (float(count[0, predictions.positive]) for count in counts)
                        curves = Curves(histogram, predictions.positive, (tp + fn, fp + tn))
        except BaseException:
            storage.release()
            raise
        if curves is None or histogram.batch is not None:
            storage.release()
        return Scores(
            predictions,
            summary,
            curves,
            storage,
            self.get_value(self.confidence),
            self.get_value(self.seed),
        )

    def _compute_group_scores(self, df: DataFrame, source: EvaluationColumns) -> DataFrame:
        require_unused_group_names(source)
        with (
            self._read_predictions(df, source, checkpoint=True) as predictions,
            self._create_storage(df) as storage,
        ):
            log_phase("Scoring groups")
            ranked_classes = get_ranked_classes(predictions, each_class=False)
            result = storage.copy_with_aliases(score_groups(predictions, ranked_classes, storage))
        group_cols = map(source.get_column_name, source.groups)
        metric_cols = result.columns[len(source.groups) :]
        return result.transform(rename_columns, *group_cols, *metric_cols)


def _collect_ranking_sums(histogram: BatchDataset, shape: tuple[int, int]) -> dict[str, np.ndarray]:
    curve_sums = histogram.map(compute_curve_sums).collect_batch()
    class_index = curve_sums["curve_id"][:, 0]
    return combine_curve_sums(np.zeros_like(class_index), class_index, curve_sums["sums"], shape)


class _CommonOptions(TypedDict, total=False):
    """The Params of `Evaluation` that `evaluate` and `best_threshold` forward if they are given."""

    label_col: str
    prediction_col: str | None
    threshold: float
    positive_label: Label | None
    weight_col: str | None
    confidence: float
    rank_each_class: bool
    seed: int
    stable_input: bool
    max_broadcast_bytes: int
    scratch: str | PathLike[str] | None


@overload
def evaluate(
    df: DataFrame,
    *,
    score_col: str | None = None,
    group_by: None = None,
    **params: Unpack[_CommonOptions],
) -> Scores: ...
@overload
def evaluate(
    df: DataFrame,
    *,
    score_col: str | None = None,
    group_by: str | Sequence[str],
    **params: Unpack[_CommonOptions],
) -> DataFrame: ...
@public_function
def evaluate(
    df: DataFrame,
    *,
    score_col: str | None = None,
    group_by: str | Sequence[str] | None = None,
    **params: Unpack[_CommonOptions],
) -> Scores | DataFrame:
    """Compute, exactly, every metric that the columns allow.

    Parameters
    ----------
    df : DataFrame
        The labels, with predictions, scores or both.
    {parameters:Evaluation}

    Returns
    -------
    Scores or DataFrame
        `Scores` or, with `group_by`, a Spark DataFrame with one row per group.

    Examples
    --------
    >>> rows = [(1, 0.9), (0, 0.8), (1, 0.6), (0, 0.2)]
    >>> df = spark.createDataFrame(rows, "label int, probability double")
    >>> scores = evaluate(df)
    >>> scores["accuracy"], scores["roc_auc"]
    (0.75, 0.75)
    """
    return Evaluation().setParams(score_col=score_col, group_by=group_by, **params).run(df)


@public_function
def best_threshold(
    df: DataFrame,
    *,
    score_col: str = "probability",
    metric: str | None = None,
    miss_cost: float | None = None,
    false_alarm_cost: float | None = None,
    min_precision: float | None = None,
    **params: Unpack[_CommonOptions],
) -> BestThreshold:
    """Search every threshold for the one that optimizes an objective.

    The objective is one of `metric`, the two costs, and `min_precision`. The default is F1.

    Parameters
    ----------
    df : DataFrame
        The labels and scores.
    score_col : str, default="probability"
        The positive class's score, or an ML probability vector.
    metric : str, optional
        The confusion metric to maximize.
    miss_cost, false_alarm_cost : float, optional
        The cost of a false negative and of a false positive. The total cost is minimized. If only
        one is set, the other is 1.
    min_precision : float, optional
        Maximize recall subject to at least this precision.
    {parameters:Evaluation}

    Returns
    -------
    BestThreshold
        The `threshold`, the objective's `value`, and by key the counts and confusion metrics.

    Examples
    --------
    >>> rows = [(1, 0.9), (0, 0.8), (1, 0.6), (0, 0.2)]
    >>> df = spark.createDataFrame(rows, "label int, probability double")
    >>> best = best_threshold(df, metric="f1")
    >>> best.threshold, best.value
    (0.6, 0.8)
    """
    objective: dict[str, Any] = {
        "metric": metric,
        "miss_cost": miss_cost,
        "false_alarm_cost": false_alarm_cost,
        "min_precision": min_precision,
    }
    ThresholdObjective(**objective).build_criterion()  # Validate the objective before reading.
    if params.get("prediction_col") is None:  # A 'prediction' column is irrelevant here.
        params.setdefault("threshold", Evaluation.threshold.default)
    scores = Evaluation().setParams(score_col=score_col, **params).run(df)
    try:
        return scores.best_threshold(**objective)
    finally:
        scores.release()
