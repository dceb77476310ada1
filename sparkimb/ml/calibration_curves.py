"""Platt and isotonic curves: fitted to one class's score histogram, applied as Spark SQL.

The field names of both curve classes are keys in saved models.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from sparkimb.distributed.dataset import BatchDataset
from sparkimb.errors import SparkimbError
from sparkimb.metrics.score_histogram import find_gaps, find_run_positions
from sparkimb.ml.probabilities import build_array_sql, build_double_sql
from sparkimb.numerics.column_batch import ColumnBatch

MAX_ISOTONIC_BLOCKS = 1000
_MAX_NEWTON_ITERATIONS = 100
_TINY, _EPSILON = float(np.finfo(float).tiny), float(np.finfo(float).epsneg)


@dataclass(frozen=True)
class PlattCurve:
    """expit(slope * x + intercept), where x is the score or, given `bounds`, its log-odds."""

    slope: float
    intercept: float
    #: The range to which the score is clipped first, since 0 and 1 have no finite log-odds.
    bounds: list[float] | None

    def transform_score(self, score: np.ndarray) -> np.ndarray:
        return logit(np.clip(score, self.bounds[0], self.bounds[1])) if self.bounds else score

    def build_sql(self, score: str) -> str:
        if self.bounds:
            low, high = map(build_double_sql, self.bounds)
            clipped = f"least(greatest({score}, {low}), {high})"
            score = f"ln({clipped} / (1 - {clipped}))"
        slope, intercept = build_double_sql(self.slope), build_double_sql(self.intercept)
        return f"1 / (1 + exp(-({slope} * {score} + {intercept})))"


def fit_platt_curve(score_bins: BatchDataset, log_odds: bool) -> PlattCurve:
    """Run Newton's method on Platt's smoothed targets. Each pass collects only a few sums."""
    summary = score_bins.map(_summarize_bins).collect_batch()
    low, high = summary["low"].min(), summary["high"].max()
    positive_total = summary["positive_weight"].sum()
    negative_total = summary["negative_weight"].sum()
    bounds = None
    if log_odds and low >= 0 and high <= 1:
        # Clip a forest's exact 0 near the next score: as an outlier it would flatten the curve.
        floor = summary["above_zero"].min() / 2 if low == 0 else 0
        ceiling = (1 + summary["below_one"].max()) / 2 if high == 1 else 1
        bounds = [float(max(floor, _TINY)), float(min(ceiling, 1 - _EPSILON))]
    curve = PlattCurve(0.0, 0.0, bounds)
    x_min, x_max = curve.transform_score(np.array([low, high]))
    center, half_range = x_min / 2 + x_max / 2, (x_max / 2 - x_min / 2) or 1.0

    def compute_newton_sums(coefficients: np.ndarray, batch: ColumnBatch) -> ColumnBatch:
        x = (curve.transform_score(batch["score"]) - center) / half_range
        design, logits = np.array([x, np.ones_like(x)]), coefficients[0] * x + coefficients[1]
        weight, probability = batch["positive_weight"] + batch["negative_weight"], expit(logits)
        targets = batch["positive_weight"] * (positive_total + 1) / (positive_total + 2)
        targets = targets + batch["negative_weight"] / (negative_total + 2)
        loss = weight @ np.logaddexp(0, logits) - targets @ logits
        hessian = (design * weight * probability * (1 - probability)) @ design.T
        gradient = design @ (weight * probability - targets)
        return ColumnBatch(sums=np.r_[loss, gradient, hessian.ravel()][None])

    coefficients = np.array([0, np.log((positive_total + 1) / (negative_total + 1))])
    newton_step, min_loss = np.zeros(2), np.inf
    for _ in range(_MAX_NEWTON_ITERATIONS):
        compute_sums = partial(compute_newton_sums, coefficients - newton_step)
        sums = score_bins.map(compute_sums).collect_batch()["sums"].sum(0)
        loss, gradient, hessian = sums[0], sums[1:3], sums[3:].reshape(2, 2)
        if loss > min_loss:
            newton_step = newton_step / 2
            continue
        coefficients, min_loss = coefficients - newton_step, loss
        newton_step = np.linalg.lstsq(hessian, gradient, rcond=None)[0]
        if newton_step @ gradient <= 1e-11 * min_loss:
            coefficients = coefficients - newton_step
            break
    slope = coefficients[0] / half_range
    return replace(curve, slope=float(slope), intercept=float(coefficients[1] - slope * center))


def _summarize_bins(score_bins: ColumnBatch) -> ColumnBatch:
    score = score_bins["score"]
    summary = {
        "low": score.min(),
        "high": score.max(),
        "above_zero": score.min(where=score > 0, initial=0.5),
        "below_one": score.max(where=score < 1, initial=0.5),
        "positive_weight": score_bins["positive_weight"].sum(),
        "negative_weight": score_bins["negative_weight"].sum(),
    }
    return ColumnBatch(**{name: np.array([value]) for name, value in summary.items()})


@dataclass(frozen=True)
class IsotonicCurve:
    """Linear interpolation between the points (`scores`, `rates`), constant beyond both ends."""

    scores: list[float]
    rates: list[float]

    def build_sql(self, score: str) -> str:
        """Return SQL that finds the last point at or below `score`, then interpolates from it."""
        scores, rates = build_array_sql(self.scores), build_array_sql(self.rates)
        rate_increments = build_array_sql(np.r_[np.diff(self.rates), 0])
        widths = build_array_sql(np.r_[np.diff(self.scores), 1])

        # Binary search with decreasing powers of two.
        strides = ", ".join(str(1 << bit) for bit in reversed(range(len(self.scores).bit_length())))
        search = f"(k, stride) -> if(get({scores}, k + stride) <= {score}, k + stride, k)"
        fraction = f"least(greatest(({score} - {scores}[k]) / {widths}[k], 0D), 1D)"
        interpolation = f"k -> {rates}[k] + {rate_increments}[k] * {fraction}"
        return f"aggregate(array({strides}), 0, {search}, {interpolation})"


def fit_isotonic_curve(score_bins: BatchDataset) -> IsotonicCurve:
    """Pool adjacent violators within each task, then on the driver. The order does not matter."""
    task_blocks = score_bins.map(_pool_contiguous_bins).materialize().collect_if_small()
    if task_blocks.batch is None:
        raise SparkimbError(
            f"The isotonic curve has {len(task_blocks):,} segments, which exceed "
            f"max_broadcast_bytes. Raise it to {task_blocks.nbytes:,}, or use method='platt'."
        )
    blocks = _pool_adjacent_violators(task_blocks.batch.take(np.argsort(-task_blocks.batch["low"])))
    if len(blocks) > MAX_ISOTONIC_BLOCKS:
        # The arcsine transform stabilizes variance: its equal intervals are equally hard to
        # distinguish, and are narrowest at extreme rates.
        angle = np.arcsin(np.sqrt(_compute_positive_rates(blocks))) / (np.pi / 2)
        interval = np.ceil(angle * (MAX_ISOTONIC_BLOCKS - 1))
        blocks = _merge_blocks(blocks, find_run_positions(interval))
    scores, first_indices = np.unique(np.r_[blocks["low"], blocks["high"]], return_index=True)
    rates = np.tile(_compute_positive_rates(blocks), 2)[first_indices]
    return IsotonicCurve(scores.tolist(), rates.tolist())


def _pool_contiguous_bins(score_bins: ColumnBatch) -> list[ColumnBatch]:
    blocks = score_bins.select("positive_weight", "negative_weight").with_columns(
        low=score_bins["score"], high=score_bins["score"]
    )
    runs = np.split(np.arange(len(score_bins)), np.flatnonzero(find_gaps(score_bins)) + 1)
    return [_pool_adjacent_violators(blocks.take(run)) for run in runs]


def _compute_positive_rates(blocks: ColumnBatch) -> np.ndarray:
    return blocks["positive_weight"] / (blocks["positive_weight"] + blocks["negative_weight"])


def _pool_adjacent_violators(blocks: ColumnBatch) -> ColumnBatch:
    """Merge `blocks`, sorted by descending score, until a higher score has a higher rate."""
    from sklearn.isotonic import isotonic_regression  # Slow to import, and seldom needed.

    weight = blocks["positive_weight"] + blocks["negative_weight"]
    fitted = isotonic_regression(
        _compute_positive_rates(blocks), sample_weight=weight, increasing=False
    )
    return _merge_blocks(blocks, find_run_positions(fitted))


def _merge_blocks(blocks: ColumnBatch, starts: np.ndarray) -> ColumnBatch:
    reducers = {
        "positive_weight": np.add,
        "negative_weight": np.add,
        "low": np.minimum,
        "high": np.maximum,
    }
    return ColumnBatch(
        **{name: reducer.reduceat(blocks[name], starts) for name, reducer in reducers.items()}
    )
