"""Confidence intervals for the metrics of the population that the rows were sampled from."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from sparkimb.metrics.confusion import SparseConfusionMatrix, compute_class_counts, safe_divide
from sparkimb.metrics.summary import ClassStatistics

Interval = tuple[float, float]

MAX_CLASSES = 30
_N_DRAWS = 4000


def compute_intervals(
    matrix: SparseConfusionMatrix, summary: ClassStatistics, confidence: float, seed: int
) -> dict[str, Interval]:
    """Return an interval for each defined metric that has one. It always contains the estimate."""
    if summary.n_classes > MAX_CLASSES:
        return {}
    shift = -np.frexp(matrix.weight.sum())[1]  # Squares of the unscaled weights may overflow.
    matrix = replace(
        matrix,
        weight=np.ldexp(matrix.weight, shift),
        unit_weight=np.ldexp(matrix.unit_weight, shift),
    )
    scores = summary.get_table_scores()
    weight, squared_weight = (
        np.bincount(matrix.true, weights, summary.n_classes)
        for weights in (matrix.weight, matrix.weight * matrix.unit_weight)
    )
    unit_weights = np.divide(squared_weight, weight, np.zeros(len(weight)), where=weight > 0)
    intervals = _compute_posterior_intervals(matrix, summary, unit_weights, confidence, seed)
    if summary.sums is not None and summary.positive is not None and weight[summary.positive]:
        sums = {name: float(values[0, summary.positive]) for name, values in summary.sums.items()}
        is_positive = np.arange(summary.n_classes) == summary.positive
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        if sums["negative_weight"]:
            effective_sizes = [
                float(weight[mask].sum() ** 2 / squared_weight[mask].sum())
                for mask in (is_positive, ~is_positive)
            ]
            for key in ("average_precision", "pr_auc"):
                intervals[key] = _compute_wilson_interval(scores[key], min(effective_sizes), z)
            intervals["roc_auc"] = _compute_delong_interval(
                scores["roc_auc"], sums, effective_sizes, z
            )
        if summary.n_classes == 2 and scores["brier"] > 0:
            intervals["brier"] = _compute_brier_interval(
                scores["brier"], sums, weight.sum() / unit_weights.max(), z
            )
    return {
        key: (float(min(low, scores[key])), float(max(high, scores[key])))
        for key, (low, high) in intervals.items()
        if not np.isnan([scores[key], low, high]).any()
    }


def _compute_posterior_intervals(
    matrix: SparseConfusionMatrix,
    summary: ClassStatistics,
    unit_weights: np.ndarray,
    confidence: float,
    seed: int,
) -> dict[str, Interval]:
    """Return quantiles of each metric over matrices sampled from the Jeffreys posterior."""
    n_classes = summary.n_classes
    true, predicted = np.divmod(np.arange(n_classes**2), n_classes)
    weight, squared_weight = (
        np.bincount(matrix.true * n_classes + matrix.predicted, weights, n_classes**2)
        for weights in (matrix.weight, matrix.weight * matrix.unit_weight)
    )
    unit_weight = np.divide(squared_weight, weight, unit_weights[true], where=weight > 0)
    effective_rows = np.divide(weight, unit_weight, np.zeros(len(weight)), where=weight > 0)
    # The prior adds half a row to each class's diagonal cell, and half a row across its errors.
    prior = np.where(true == predicted, 0.5, 0.5 / (n_classes - 1))
    prior *= summary.counts.is_observed[0, predicted] | (n_classes == 2)
    rng = np.random.default_rng(seed % 2**64)
    samples = rng.gamma(effective_rows + prior, unit_weight, (_N_DRAWS, len(effective_rows)))
    matrix_index = np.repeat(np.arange(_N_DRAWS), len(effective_rows))
    counts = compute_class_counts(
        matrix_index,
        np.tile(true, _N_DRAWS),
        np.tile(predicted, _N_DRAWS),
        samples.ravel(),
        (_N_DRAWS, n_classes),
    )
    low, high = (1 - confidence) / 2, (1 + confidence) / 2
    posterior = ClassStatistics(counts, summary.positive)
    scores = posterior.get_overall_scores()
    if summary.positive is None:
        # A class that is never predicted must not get a precision from the prior.
        is_predicted = summary.counts.tp + summary.counts.fp > 0
        scores["precision"] = posterior.compute_macro_mean(
            safe_divide(counts.tp, counts.tp + counts.fp) * is_predicted
        )
    return {
        key: (float(np.quantile(values, low)), float(np.quantile(values, high)))
        for key, values in scores.items()
    }


def _compute_wilson_interval(proportion: float, sample_size: float, z: float) -> Interval:
    half_width = z * np.sqrt(
        max(proportion * (1 - proportion), 0) / sample_size + (z / sample_size / 2) ** 2
    )
    center, scale = proportion + z**2 / sample_size / 2, 1 + z**2 / sample_size
    return max((center - half_width) / scale, 0), min((center + half_width) / scale, 1)


def _compute_delong_interval(
    auc: float, sums: dict[str, float], sizes: list[float], z: float
) -> Interval:
    """Return a logit-scale interval from the larger of DeLong's and Newcombe's variances."""
    positive_weight, negative_weight = sums["positive_weight"], sums["negative_weight"]
    placement_variances = (
        sums["positive_placement_squares"] / (positive_weight * negative_weight**2)
        - (1 - auc) ** 2,
        sums["negative_placement_squares"] / (negative_weight * positive_weight**2) - auc**2,
    )
    if min(sizes) < 2 or max(placement_variances) < 1e-14 or not 0 < auc < 1:
        return _compute_wilson_interval(auc, min(sizes), z)
    terms = zip(placement_variances, sizes, strict=True)
    delong_variance = sum(max(component, 0) / (size - 1) for component, size in terms)
    # A small sample of positives often lacks its lower tail, so DeLong's variance is too low.
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    newcombe_variance = auc * (1 - auc) * (1 + (sum(sizes) / 2 - 1) * shape) / (sizes[0] * sizes[1])
    half_width = z * np.sqrt(max(delong_variance, newcombe_variance)) / (auc * (1 - auc))
    low, high = 1 / (1 + (1 - auc) / auc * np.exp([half_width, -half_width]))
    return low, high


def _compute_brier_interval(
    brier: float, sums: dict[str, float], sample_size: float, z: float
) -> Interval:
    """Return a normal interval for the mean squared error, on the log scale."""
    weight = sums["positive_weight"] + sums["negative_weight"]
    variance = max(sums["quartic_error"] / weight - brier**2, 0) / sample_size
    factor = np.exp(z * np.sqrt(variance) / brier)
    return brier / factor, min(brier * factor, 1)
