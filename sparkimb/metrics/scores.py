"""The result of `evaluate`."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sparkimb.display import Displayable
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics import intervals
from sparkimb.metrics.catalog import METRIC_ALIASES
from sparkimb.metrics.confusion import compute_f_beta, weighted_nanmean
from sparkimb.metrics.curves import Curves
from sparkimb.metrics.predictions import Predictions
from sparkimb.metrics.summary import ClassStatistics
from sparkimb.metrics.thresholds import BestThreshold, ThresholdObjective, to_json_value

_MAX_DISPLAYED_CLASSES = 20
_DISPLAYED_CLASS_METRICS = ["sensitivity", "specificity", "precision", "f1"]


def _format_weight(weight: float) -> str:
    return f"{round(float(weight), 4):,.12g}" if weight >= 1 else f"{weight:.4g}"


class Scores(Displayable, Mapping[str, float]):
    """The result of `evaluate`: a mapping from metric key to value. Undefined metrics are NaN.

    It also has the confusion matrix, per-class metrics, confidence intervals and curves. It is not
    constructed directly.

    Attributes
    ----------
    labels : list
        The classes, in the order of the rows and columns of `confusion`.
    positive_label : bool, int, float, str or None
        The positive class. None for multiclass data, unless `positive_label` was set.
    label_col : str
        The name of the label column.
    rows : int
        The number of rows, excluding those of weight zero.
    threshold : float or None
        The threshold, if the predictions were derived from scores.
    confidence : float
        The confidence level of `intervals`.
    notes : list of str
        Explanations of undefined metrics and of averaging.

    Examples
    --------
    >>> rows = [(1, 1), (1, 0), (0, 0), (0, 0)]
    >>> scores = evaluate(spark.createDataFrame(rows, "label int, prediction int"))
    >>> scores["precision"], scores["sensitivity"]
    (1.0, 0.5)
    >>> scores.confusion.tolist()
    [[2.0, 0.0], [1.0, 1.0]]
    """

    def __init__(
        self,
        predictions: Predictions,
        summary: ClassStatistics,
        curves: Curves | None,
        storage: IntermediateStorage,
        confidence: float,
        seed: int,
    ) -> None:
        self._confusion_matrix = predictions.confusion_matrix
        self._summary = summary
        self._curves = curves
        self._storage = storage
        self._scores = summary.get_table_scores()
        self.labels = predictions.labels
        self.positive_label = (
            None if predictions.positive is None else predictions.labels[predictions.positive]
        )
        self.label_col = predictions.source.label_col
        self.rows = predictions.rows
        self.threshold = predictions.threshold
        self.confidence, self._seed = confidence, seed
        self.notes = [*predictions.notes, *self._generate_notes()]

    def __getitem__(self, key: str) -> float:
        key = METRIC_ALIASES.get(key, key)
        if key not in self._scores:
            raise KeyError(
                f"{key!r} is not available for these columns. Available: {format_items(self)}"
            )
        return self._scores[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def f_beta(self, beta: float) -> float:
        """Return the F-score that weights recall `beta` times as much as precision."""
        if not 0 <= beta < math.inf:
            raise SparkimbError(f"beta must be finite and at least 0, not {beta!r}.")
        if beta == 0:
            return self["precision"]
        class_values = compute_f_beta(self._summary.counts, beta)
        return float(self._summary.select_positive_or_macro(class_values)[0])

    @property
    def positive_rate(self) -> float:
        """The positive class's weighted prior, which is the precision of a random classifier."""
        support, positive = self._summary.counts.support[0], self._summary.positive
        return math.nan if positive is None else float(support[positive] / support.sum())

    @cached_property
    def confusion(self) -> np.ndarray:
        """The weighted confusion matrix, true class by predicted class, in `labels` order."""
        matrix = np.zeros((len(self.labels),) * 2)
        np.add.at(
            matrix,
            (self._confusion_matrix.true, self._confusion_matrix.predicted),
            self._confusion_matrix.weight,
        )
        return matrix

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """The support, one-vs-rest counts and metrics of each class."""
        counts = self._summary.counts
        columns = {
            "support": counts.support,
            **counts._asdict(),
            **self._summary.compute_class_scores(),
        }
        index = pd.Index(self.labels, name="label")
        return pd.DataFrame({key: values[0] for key, values in columns.items()}, index)

    @cached_property
    def averages(self) -> pd.DataFrame:
        """The macro and support-weighted means of the per-class metrics."""
        summary = self._summary
        means = {
            key: [
                summary.compute_macro_mean(values)[0],
                weighted_nanmean(values, summary.counts.support)[0],
            ]
            for key, values in summary.fill_undefined_for_means(
                summary.compute_class_scores()
            ).items()
        }
        table = pd.DataFrame(means, ["macro", "weighted"])
        # A metric of only one class has no mean.
        if 0 < len(summary.ranked_classes) < summary.n_classes:
            unranked = self.per_class.drop(index=[self.positive_label]).isna().all()
            table[[key for key in table if unranked[key]]] = np.nan
        return table

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The (low, high) confidence interval of each metric, at the level `confidence`."""
        return intervals.compute_intervals(
            self._confusion_matrix, self._summary, self.confidence, self._seed
        )

    @property
    def has_curves(self) -> bool:
        """Whether the precision-recall, ROC and reliability curves are available."""
        return self._curves is not None

    def _require_curves(self) -> Curves:
        if self._curves is None:
            raise SparkimbError(
                "Curves and thresholds require score_col and, if multiclass, positive_label."
            )
        return self._curves

    def pr_curve(self, points: int = 200) -> pd.DataFrame:
        """Return at most `points` exact points, as the columns threshold, recall and precision."""
        return self._require_curves().compute_pr(points)

    def roc_curve(self, points: int = 200) -> pd.DataFrame:
        """Return at most `points` exact points, as the columns threshold, fpr and tpr."""
        return self._require_curves().compute_roc(points)

    def reliability(self, bins: int = 10) -> pd.DataFrame:
        """Return mean_score, positive_rate and weight for each nonempty bin.

        The result is empty if any score is outside [0, 1].
        """
        return self._require_curves().compute_reliability(bins)

    def by_threshold(self, points: int = 50) -> pd.DataFrame:
        """Return the counts and confusion metrics at up to `points` thresholds, highest first."""
        return self._require_curves().compute_threshold_table(points)

    def best_threshold(
        self,
        *,
        metric: str | None = None,
        miss_cost: float | None = None,
        false_alarm_cost: float | None = None,
        min_precision: float | None = None,
    ) -> BestThreshold:
        """Return the optimal threshold for a metric, error costs, or a minimum precision.

        The parameters are those of `sparkimb.best_threshold`.
        """
        objective = ThresholdObjective(
            metric=metric,
            miss_cost=miss_cost,
            false_alarm_cost=false_alarm_cost,
            min_precision=min_precision,
        )
        return self._require_curves().find_best_threshold(objective.build_criterion())

    def release(self) -> None:
        """Free the score histogram that a very large table keeps in Spark for `best_threshold`."""
        self._storage.release()

    def _generate_notes(self) -> Iterator[str]:
        summary = self._summary
        counts, sums = summary.counts, summary.sums
        causes = []
        for class_weights, predicate in (
            (counts.support, "has the label"),
            (counts.tp + counts.fp, "is predicted as"),
        ):
            if missing := [self.labels[index] for index in np.flatnonzero(class_weights[0] == 0)]:
                causes.append(f"no row {predicate} {format_items(missing)}")
        if summary.positive is None:
            yield "With no positive_label, scores that belong to one class are macro means."
            if causes:
                yield (
                    "In means, a class that is never predicted has precision 0, and one with no "
                    f"rows has no sensitivity: {'; '.join(causes)}."
                )
        undefined = [key for key, value in self.items() if math.isnan(value)]
        if sums is not None and "brier" in undefined:
            yield "brier, brier_skill and log_loss are undefined: some scores lie outside [0, 1]."
            undefined = [
                key for key in undefined if key not in ("brier", "brier_skill", "log_loss")
            ]
        if undefined:
            verb = "is" if len(undefined) == 1 else "are"
            yield f"{', '.join(undefined)} {verb} undefined: {' and '.join(causes)}."
        if summary.n_classes > intervals.MAX_CLASSES:
            yield f"There are no intervals for more than {intervals.MAX_CLASSES} classes."

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serializable values, with None for NaN."""
        per_class = zip(self.labels, self.per_class.to_dict("records"), strict=True)
        return to_json_value(
            {
                "label_col": self.label_col,
                "labels": self.labels,
                "positive_label": self.positive_label,
                "rows": self.rows,
                "positive_rate": self.positive_rate,
                "threshold": self.threshold,
                "scores": self._scores,
                "confidence": self.confidence,
                "intervals": self.intervals,
                "confusion": self.confusion.tolist(),
                "per_class": [{"label": label, **row} for label, row in per_class],
                "averages": self.averages.to_dict("index"),
                "notes": self.notes,
            }
        )

    def _format_heading(self) -> str:
        parts = [f"{self.rows:,} rows", f"{len(self.labels)} classes in {self.label_col!r}"]
        if self.positive_label is not None:
            parts.append(f"positive class {self.positive_label!r} ({self.positive_rate:.2%})")
        if self.threshold is not None:
            parts.append(f"threshold {self.threshold:g}")
        return ", ".join(parts)

    def _build_sections(self) -> list[list[str] | pd.DataFrame]:
        interval_texts = {
            key: f"{low:.4f} to {high:.4f}" for key, (low, high) in self.intervals.items()
        }
        scores = {
            "score": [
                "undefined" if math.isnan(value) else f"{value:.4f}" for value in self.values()
            ],
            f"{100 * self.confidence:g}% interval": [interval_texts.get(key, "") for key in self],
        }
        tables = [pd.DataFrame(scores, list(self))]
        if len(self.labels) <= _MAX_DISPLAYED_CLASSES:
            names = [repr(label) for label in self.labels]
            weights = [list(map(_format_weight, row)) for row in self.confusion]
            true = [f"true {name}" for name in names]
            predicted = [f"predicted {name}" for name in names]
            class_table = self.per_class[_DISPLAYED_CLASS_METRICS].round(4).set_axis(names)
            class_table.insert(0, "support", list(map(_format_weight, self.per_class["support"])))
            tables += [pd.DataFrame(weights, true, predicted), class_table]
        return [[self._format_heading()], *tables, self.notes]
