"""The coverage of 95% intervals, on tables with about 40 positives."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

from sparkimb.metrics.confusion import SparseConfusionMatrix, compute_class_counts
from sparkimb.metrics.intervals import compute_intervals
from sparkimb.metrics.score_histogram import (
    add_cumulative_counts,
    combine_curve_sums,
    compute_curve_sums,
    make_bins,
)
from sparkimb.metrics.summary import ClassStatistics

POSITIVE_RATE = 0.02
MEAN_SHIFT = 2.0
THRESHOLD = 2.0
ROW_COUNT = 2000
SIMULATION_COUNT = 400


def compute_posterior(x):
    return expit(MEAN_SHIFT * x - MEAN_SHIFT**2 / 2 + logit(POSITIVE_RATE))


def compute_population_metrics():
    """Integrate the population metrics of two unit normal classes, `MEAN_SHIFT` apart."""
    x, dx = np.linspace(-8, 10, 20_001, retstep=True)
    pos, neg = POSITIVE_RATE * norm.pdf(x - MEAN_SHIFT) * dx, (1 - POSITIVE_RATE) * norm.pdf(x) * dx

    def precision(threshold):
        return 1 / (
            1
            + (1 - POSITIVE_RATE)
            * norm.sf(threshold)
            / (POSITIVE_RATE * norm.sf(threshold - MEAN_SHIFT))
        )

    recall, specificity, area = (
        norm.sf(THRESHOLD - MEAN_SHIFT),
        norm.cdf(THRESHOLD),
        pos @ precision(x) / POSITIVE_RATE,
    )
    return {
        "sensitivity": recall,
        "specificity": specificity,
        "precision": precision(THRESHOLD),
        "g_mean": np.sqrt(recall * specificity),
        "f1": 2 / (1 / recall + 1 / precision(THRESHOLD)),
        "average_precision": area,
        "pr_auc": area,
        "roc_auc": norm.cdf(MEAN_SHIFT / np.sqrt(2)),
        "brier": pos @ (1 - compute_posterior(x)) ** 2 + neg @ compute_posterior(x) ** 2,
    }


def simulate_intervals(rng, weighted):
    y = (rng.random(ROW_COUNT) < POSITIVE_RATE).astype(int)
    x = rng.normal(MEAN_SHIFT * y)
    weight = rng.uniform(0.001, 0.02, ROW_COUNT) if weighted else np.ones(ROW_COUNT)
    y, x = y[np.argsort(-x)], -np.sort(-x)
    predicted, zeros = (x >= THRESHOLD).astype(int), np.zeros(ROW_COUNT, int)
    bins = make_bins(compute_posterior(x), weight * y, weight * (1 - y)).with_columns(
        curve_id=zeros[:, None]
    )
    sums = combine_curve_sums(
        [0], [1], compute_curve_sums(add_cumulative_counts(bins))["sums"], (1, 2)
    )
    summary = ClassStatistics(
        compute_class_counts(zeros, y, predicted, weight, (1, 2)), 1, sums, (1,)
    )
    return compute_intervals(
        SparseConfusionMatrix(y, predicted, zeros + 1, weight, weight), summary, 0.95, seed=0
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_interval_coverage_is_close_to_nominal(weighted):
    rng = np.random.default_rng(0)
    simulations = [simulate_intervals(rng, weighted) for _ in range(SIMULATION_COUNT)]
    coverage = {
        key: float(
            np.mean([intervals[key][0] <= value <= intervals[key][1] for intervals in simulations])
        )
        for key, value in compute_population_metrics().items()
    }
    print(coverage)
    assert coverage == pytest.approx(dict.fromkeys(coverage, 0.95), abs=0.035)
