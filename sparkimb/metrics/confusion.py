"""Confusion metrics, vectorized over any number of matrices, thresholds or groups."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

NamedArrays = dict[str, np.ndarray]


def safe_divide(numerator: Any, denominator: Any) -> np.ndarray:
    """Divide elementwise. The result is NaN where `denominator` is zero."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def weighted_nanmean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted mean along the last axis, ignoring NaN."""
    weights = np.where(np.isnan(values), 0, weights)
    return safe_divide((np.nan_to_num(values) * weights).sum(-1), weights.sum(-1))


@dataclass(frozen=True)
class SparseConfusionMatrix:
    """The nonzero cells of a confusion matrix in coordinate format: one array element per cell."""

    true: np.ndarray
    predicted: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    #: `weight / unit_weight` is the effective sample size. It is 1 for frequency weights.
    unit_weight: np.ndarray


class ConfusionCounts(NamedTuple):
    """Weighted one-vs-rest confusion counts."""

    tp: np.ndarray
    fn: np.ndarray
    fp: np.ndarray
    tn: np.ndarray

    @property
    def support(self) -> np.ndarray:
        return self.tp + self.fn

    @property
    def is_observed(self) -> np.ndarray:
        return self.support + self.fp > 0

    def normalize(self, total: np.ndarray) -> "ConfusionCounts":
        """Divide by a power of two near `total`, which is exact and keeps products finite."""
        shift = -np.frexp(total)[1]
        return ConfusionCounts(*(np.ldexp(count, shift) for count in self))

    def swap_classes(self) -> "ConfusionCounts":
        return ConfusionCounts(tp=self.tn, fn=self.fp, fp=self.fn, tn=self.tp)


def compute_class_counts(
    matrix_index: np.ndarray,
    true: np.ndarray,
    predicted: np.ndarray,
    weight: np.ndarray,
    shape: tuple[int, int],
) -> ConfusionCounts:
    """Return counts of shape (matrices, classes) from the cells of several confusion matrices."""

    def sum_by_class(class_index: np.ndarray, mask: np.ndarray) -> np.ndarray:
        flat_index = matrix_index * shape[1] + class_index
        return np.bincount(flat_index, weight * mask, shape[0] * shape[1]).reshape(shape)

    is_correct = true == predicted
    tp = sum_by_class(true, is_correct)
    fn = sum_by_class(true, ~is_correct)
    fp = sum_by_class(predicted, ~is_correct)
    if shape[1] == 2:
        return ConfusionCounts(tp, fn, fp, tp[:, ::-1])
    total_weight = (tp + fn).sum(-1, keepdims=True)
    tn = total_weight - tp - fn - fp
    # Rounding residue in place of a zero would give an undefined metric a value.
    return ConfusionCounts(tp, fn, fp, np.where(tn < 1e-14 * total_weight, 0, tn))


def compute_f_beta(counts: ConfusionCounts, beta: float) -> np.ndarray:
    counts = counts.normalize(counts.support + counts.fp)
    weighted_tp = (1 + beta**2) * counts.tp
    return safe_divide(weighted_tp, weighted_tp + beta**2 * counts.fn + counts.fp)


def compute_matrix_scores(counts: ConfusionCounts) -> NamedArrays:
    """Return the metrics of a whole confusion matrix. Classes are on the last axis."""
    counts = counts.normalize(counts.support.sum(-1, keepdims=True))
    tp, fn, fp, tn = counts
    recalls, is_present = safe_divide(tp, counts.support), counts.support > 0
    n_classes = np.where(is_present.sum(-1) > 1, is_present.sum(-1), np.nan)
    recall_roots = np.where(is_present, recalls, 1) ** (1 / n_classes[..., None])
    covariance = (tp * tn - fp * fn).sum(-1)
    predicted_variance = ((tp + fp) * (tn + fn)).sum(-1)
    true_variance = ((tp + fn) * (tn + fp)).sum(-1)
    return {
        "accuracy": safe_divide(tp.sum(-1), counts.support.sum(-1)),
        "balanced_accuracy": np.nansum(recalls, -1) / n_classes,
        "g_mean": np.where(np.isnan(n_classes), np.nan, recall_roots.prod(-1)),
        "mcc": safe_divide(covariance, np.sqrt(predicted_variance * true_variance)),
        "kappa": safe_divide(covariance, ((tp + fp) * (tn + fp)).sum(-1)),
    }


def compute_confusion_scores(counts: ConfusionCounts) -> NamedArrays:
    """Return every one-vs-rest confusion metric."""
    tp, fn, fp, tn = counts
    pairs = zip(counts, counts.swap_classes(), strict=True)
    binary_counts = ConfusionCounts(*(np.stack(pair, -1) for pair in pairs))
    sensitivity, specificity = safe_divide(tp, tp + fn), safe_divide(tn, tn + fp)
    return compute_matrix_scores(binary_counts) | {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": safe_divide(tp, tp + fp),
        "npv": safe_divide(tn, tn + fn),
        "iba": (1 + 0.1 * (sensitivity - specificity)) * sensitivity * specificity,
        "f1": compute_f_beta(counts, 1),
        "f2": compute_f_beta(counts, 2),
        "f0_5": compute_f_beta(counts, 0.5),
        "inverse_f0_5": compute_f_beta(counts.swap_classes(), 2),
    }
