"""Overall metrics from per-class counts and sums, vectorized over groups."""

from dataclasses import dataclass

import numpy as np

from sparkimb.metrics.confusion import (
    ConfusionCounts,
    NamedArrays,
    compute_confusion_scores,
    compute_matrix_scores,
    weighted_nanmean,
)
from sparkimb.metrics.score_histogram import compute_probability_scores, compute_ranking_scores


@dataclass(frozen=True)
class ClassStatistics:
    """Per-class statistics. Every array has the shape (groups, classes)."""

    counts: ConfusionCounts
    positive: int | None
    sums: NamedArrays | None = None
    #: The classes for which `sums` is computed.
    ranked_classes: tuple[int, ...] = ()

    @property
    def n_classes(self) -> int:
        return self.counts.tp.shape[-1]

    def compute_class_scores(self) -> NamedArrays:
        scores = compute_confusion_scores(self.counts)
        if self.sums is None:
            return scores
        scores |= compute_ranking_scores(self.sums) | compute_probability_scores(self.sums)
        if self.n_classes == 2:
            # These metrics are equal for both classes.
            for key in ("roc_auc", "brier", "brier_skill", "log_loss"):
                scores[key] = np.stack([self.select_positive_or_macro(scores[key])] * 2, -1)
        return scores

    def fill_undefined_for_means(self, scores: NamedArrays) -> NamedArrays:
        """Return `scores` with 0 where a class's metric is undefined only due to the predictions.

        Otherwise a model would raise its mean precision by never predicting a difficult class.
        """
        has_positives = self.counts.support > 0
        has_negatives = self.counts.swap_classes().support > 0
        is_scored = {
            "precision": has_positives,
            "npv": has_negatives,
            "mcc": has_positives & has_negatives,
        }
        return scores | {
            key: np.where(mask & np.isnan(scores[key]), 0.0, scores[key])
            for key, mask in is_scored.items()
        }

    def compute_macro_mean(self, values: np.ndarray) -> np.ndarray:
        return weighted_nanmean(values, self.counts.is_observed)

    def select_positive_or_macro(self, values: np.ndarray) -> np.ndarray:
        """Return the positive class's value or, if there is no positive class, the macro mean."""
        return (
            self.compute_macro_mean(values) if self.positive is None else values[:, self.positive]
        )

    def get_overall_scores(self) -> NamedArrays:
        per_class = self.compute_class_scores()
        if self.positive is None:
            per_class = self.fill_undefined_for_means(per_class)
        scores = {key: self.select_positive_or_macro(values) for key, values in per_class.items()}
        scores |= compute_matrix_scores(self.counts)
        if self.sums is not None and len(self.ranked_classes) > 2:
            scores |= compute_probability_scores(self.sums, joint=True)
        return scores

    def get_table_scores(self) -> dict[str, float]:
        """Return the overall scores of an ungrouped table, which is a single group."""
        return {key: float(values[0]) for key, values in self.get_overall_scores().items()}
