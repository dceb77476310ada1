"""PR, ROC and reliability curves, and threshold search, from the positive class's histogram."""

from numbers import Integral

import numpy as np
import pandas as pd

from sparkimb.distributed.dataset import BatchDataset
from sparkimb.errors import SparkimbError
from sparkimb.metrics.confusion import (
    ConfusionCounts,
    NamedArrays,
    compute_confusion_scores,
    safe_divide,
)
from sparkimb.metrics.score_histogram import (
    BIN_EDGES,
    MAX_BINS,
    find_gaps,
    find_run_positions,
    merge_bins,
)
from sparkimb.metrics.thresholds import BestThreshold, ThresholdCriterion
from sparkimb.numerics.column_batch import ColumnBatch

#: A histogram that stays in Spark is downsampled to about this many points per axis.
_DOWNSAMPLED_POINTS = 2000


class Curves:
    def __init__(
        self, histogram: BatchDataset, class_index: int, class_weights: tuple[float, float]
    ) -> None:
        """`class_weights` is the approximate total weight of the positives and the negatives."""
        self._histogram = histogram.filter(lambda batch: batch["curve_id"][:, 0] == class_index)
        # The curves are drawn from bins on the driver. Threshold search reads every bin.
        local_bins = self._histogram.batch
        if local_bins is None:
            local_bins = self._histogram.map(
                lambda batch: _downsample_curve(batch, class_weights)
            ).collect_batch()
            local_bins = local_bins.take(np.argsort(-local_bins["score"]))
        self._local_bins = local_bins
        self._totals = float(local_bins["tp"][-1]), float(local_bins["fp"][-1])

    def _compute_rates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the true positive rate, false positive rate and precision at each bin."""
        tp, fp = self._local_bins["tp"], self._local_bins["fp"]
        return safe_divide(tp, self._totals[0]), safe_divide(fp, self._totals[1]), tp / (tp + fp)

    def compute_pr(self, points: int) -> pd.DataFrame:
        recall, _, precision = self._compute_rates()
        threshold = self._local_bins["score"]
        return _build_curve_table(points, threshold, recall=recall, precision=precision)

    def compute_roc(self, points: int) -> pd.DataFrame:
        tpr, fpr = (np.r_[0, rate] for rate in self._compute_rates()[:2])
        threshold = np.r_[np.inf, self._local_bins["score"]]
        return _build_curve_table(points, threshold, fpr=fpr, tpr=tpr)

    def compute_threshold_table(self, points: int) -> pd.DataFrame:
        score = self._local_bins["score"]
        scaled_score = safe_divide(score, score[0] - score[-1])
        indices = _select_curve_points(points, scaled_score, *self._compute_rates()[:2])
        return pd.DataFrame(_score_thresholds(self._local_bins.take(indices), self._totals))

    def compute_reliability(self, bins: int) -> pd.DataFrame:
        if not isinstance(bins, Integral) or not 1 <= bins <= MAX_BINS:
            raise SparkimbError(f"bins must be an integer from 1 to {MAX_BINS}, not {bins!r}.")
        histogram = self._local_bins
        if histogram["out_of_range_weight"].any():
            histogram = histogram.take(np.arange(0))
        bin_indices = np.searchsorted(np.arange(1, bins) / bins, histogram["score"])
        score_sum, positive_weight, negative_weight = (
            np.bincount(bin_indices, histogram[name], bins)
            for name in ("score_sum", "positive_weight", "negative_weight")
        )
        weight = positive_weight + negative_weight
        table = {
            "mean_score": safe_divide(score_sum, weight),
            "positive_rate": safe_divide(positive_weight, weight),
            "weight": weight,
        }
        return pd.DataFrame(table)[weight > 0].reset_index(drop=True)

    def find_best_threshold(self, criterion: ThresholdCriterion) -> BestThreshold:
        totals = self._totals

        def select_best_bin(bins: ColumnBatch) -> ColumnBatch:
            row = criterion.find_best_index(_score_thresholds(bins, totals))
            return bins.select("score", "tp", "fp").take(np.array([row]))

        all_negative = ColumnBatch(score=np.array([np.inf]), tp=np.zeros(1), fp=np.zeros(1))
        best_bins = self._histogram.map(select_best_bin).collect_batch()
        candidates = ColumnBatch.concat([all_negative, best_bins])
        return criterion.select_threshold(_score_thresholds(candidates, totals))


def _score_thresholds(bins: ColumnBatch, totals: tuple[float, float]) -> NamedArrays:
    """Return counts and confusion metrics. `totals` is the positive and the negative weight."""
    tp, fp = bins["tp"], bins["fp"]
    counts = ConfusionCounts(tp, np.maximum(totals[0] - tp, 0), fp, np.maximum(totals[1] - fp, 0))
    return {"threshold": bins["score"], **counts._asdict(), **compute_confusion_scores(counts)}


def _build_curve_table(points: int, threshold: np.ndarray, **axes: np.ndarray) -> pd.DataFrame:
    indices = _select_curve_points(points, *axes.values())
    return pd.DataFrame({"threshold": threshold, **axes}).iloc[indices].reset_index(drop=True)


def _downsample_curve(bins: ColumnBatch, class_weights: tuple[float, float]) -> ColumnBatch:
    """Merge bins that a plot could not distinguish. The remaining points are exact."""
    tp, fp = bins["tp"], bins["fp"]
    grid_keys = np.column_stack(
        [
            np.floor(np.nan_to_num(safe_divide(tp, class_weights[0])) * _DOWNSAMPLED_POINTS),
            np.floor(np.nan_to_num(safe_divide(fp, class_weights[1])) * _DOWNSAMPLED_POINTS),
            np.floor(np.log(tp + fp) * 100),  # Precision varies most at the highest scores.
            np.searchsorted(BIN_EDGES, bins["score"]),
            np.cumsum(np.r_[False, find_gaps(bins)]),
        ]
    )
    starts = find_run_positions(grid_keys)
    last_indices = np.r_[starts[1:], len(bins)] - 1
    return merge_bins(bins, starts).with_columns(tp=tp[last_indices], fp=fp[last_indices])


def _select_curve_points(points: int, *axes: np.ndarray) -> np.ndarray:
    """Return at most `points` indices, evenly spaced by arc length and including both ends."""
    if not isinstance(points, Integral) or points < 2:
        raise SparkimbError(f"points must be an integer of at least 2, not {points!r}.")
    row_count = len(axes[0])
    if row_count <= points:
        return np.arange(row_count)
    arc_length = np.r_[0, np.cumsum(np.nansum(np.abs(np.diff(axes)), axis=0))]
    targets = np.linspace(0, arc_length[-1], points)[:-1]
    return np.unique(np.r_[np.searchsorted(arc_length, targets), row_count - 1])
