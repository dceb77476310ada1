"""Ranking and probability metrics as sums over a score histogram. This module imports no Spark.

A histogram is a `ColumnBatch` with one row per bin. A bin holds the `positive_weight` and
`negative_weight` at one `score`. Negatives with no positive between them may share a bin, at their
lowest score, which changes no metric. The column `curve_id` identifies the curve: the ranking of
one class in one group. The bins of a curve are contiguous and in descending order of score.
"""

import numpy as np
import pandas as pd

from sparkimb.metrics.confusion import NamedArrays, safe_divide
from sparkimb.numerics.column_batch import ColumnBatch

MAX_BINS = 100
#: The union of the edges of all reliability tables. No histogram bin spans one of them.
BIN_EDGES = np.unique(np.concatenate([np.arange(n + 1) / n for n in range(1, MAX_BINS + 1)]))

_LOSS_COLUMNS = [
    "out_of_range_weight",
    "squared_error",
    "quartic_error",
    "positive_loss",
    "negative_loss",
]
#: The columns that are summed when bins are merged.
ADDITIVE_COLUMNS = ["positive_weight", "negative_weight", "score_sum", *_LOSS_COLUMNS]
#: The sufficient statistics of a curve's metrics. They are additive over parts of the curve.
SUM_COLUMNS = [
    "positive_weight",
    "negative_weight",
    *_LOSS_COLUMNS,
    "precision_sum",
    "trapezoid_area",
    "concordant_pairs",
    "positive_placement_squares",
    "negative_placement_squares",
]
#: The degree of each sum as a polynomial in the weights.
_NONLINEAR_DEGREES = {
    "concordant_pairs": 2,
    "positive_placement_squares": 3,
    "negative_placement_squares": 3,
}
_DEGREES = np.array([_NONLINEAR_DEGREES.get(name, 1) for name in SUM_COLUMNS])
#: A row of sums uses weights divided by a power of two, and ends with that exponent.
SUMS_WIDTH = len(SUM_COLUMNS) + 1
BIN_BYTES = 8 * (len(ADDITIVE_COLUMNS) + 2)

_EPSILON = np.finfo(float).eps


def make_bins(
    score: np.ndarray, positive_weight: np.ndarray, negative_weight: np.ndarray
) -> ColumnBatch:
    """Return one bin per score, with its Brier and log loss terms."""
    probability = np.clip(score, 0, 1)
    complement = 1 - probability
    weight = positive_weight + negative_weight
    error_if_positive = complement * complement
    error_if_negative = probability * probability
    positive_error = positive_weight * error_if_positive
    negative_error = negative_weight * error_if_negative
    return ColumnBatch(
        score=score,
        positive_weight=positive_weight,
        negative_weight=negative_weight,
        score_sum=weight * probability,
        out_of_range_weight=weight * (probability != score),
        squared_error=positive_error + negative_error,
        quartic_error=positive_error * error_if_positive + negative_error * error_if_negative,
        positive_loss=_compute_log_loss(positive_weight, probability),
        negative_loss=_compute_log_loss(negative_weight, complement),
    )


def make_bins_from_rows(rows: ColumnBatch) -> ColumnBatch:
    return make_bins(rows["score"], rows["positive_weight"], rows["negative_weight"])


def _compute_log_loss(weight: np.ndarray, probability: np.ndarray) -> np.ndarray:
    if not weight.any():
        return weight
    return -weight * np.log(np.clip(probability, _EPSILON, 1 - _EPSILON))


def find_run_positions(keys: np.ndarray) -> np.ndarray:
    """Return the start index of each run of equal keys, or of equal rows of keys."""
    starts_run = (keys[1:] != keys[:-1]).any(axis=tuple(range(1, keys.ndim)))
    return np.flatnonzero(np.r_[True, starts_run])


def merge_bins(bins: ColumnBatch, starts: np.ndarray) -> ColumnBatch:
    """Merge each run of bins into one. `starts` has the first index of each run."""
    sums = {name: np.add.reduceat(bins[name], starts) for name in ADDITIVE_COLUMNS}
    return ColumnBatch(score=np.minimum.reduceat(bins["score"], starts), **sums)


def merge_bins_by(bins: ColumnBatch, key: str) -> ColumnBatch:
    """Merge bins with equal values of column `key`, and sort by it in descending order."""
    bins = bins.take(np.argsort(bins[key])[::-1])
    starts = find_run_positions(bins[key])
    return merge_bins(bins, starts).with_columns(**{key: bins[key][starts]})


def add_cumulative_counts(
    bins: ColumnBatch, prefix_offsets: tuple[float, float] = (0, 0)
) -> ColumnBatch:
    """Add the cumulative weights: inclusive `tp` and `fp`, exclusive `tp_above` and `fp_above`.

    `prefix_offsets` is the positive and negative weight of the first curve that precedes these
    bins.
    """
    starts = find_run_positions(bins["curve_id"])
    curve_index = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(bins)))
    cumulative: NamedArrays = {}
    for name, weight_column, offset in zip(
        ("tp", "fp"), ("positive_weight", "negative_weight"), prefix_offsets, strict=True
    ):
        # Each curve restarts at zero, so a heavy group does not cost a light one precision.
        inclusive = pd.Series(bins[weight_column]).groupby(curve_index).cumsum().to_numpy()
        inclusive = inclusive + offset * (curve_index == 0)
        exclusive = np.roll(inclusive, 1)
        exclusive[starts], exclusive[0] = 0, offset
        cumulative |= {name: inclusive, f"{name}_above": exclusive}
    return bins.with_columns(**cumulative)


def find_gaps(bins: ColumnBatch) -> np.ndarray:
    """Return, for each cumulative bin after the first, whether bins are missing just before it.

    A task may hold chunks that are not adjacent in score order.
    """
    return (bins["tp_above"][1:] != bins["tp"][:-1]) | (bins["fp_above"][1:] != bins["fp"][:-1])


def compute_curve_sums(bins: ColumnBatch) -> ColumnBatch:
    """Return one row per curve of a cumulative histogram, with `SUMS_WIDTH` columns in `sums`."""
    starts = find_run_positions(bins["curve_id"])
    # Products of weights below 1 cannot overflow, and scaling by a power of two is exact.
    exponents = np.frexp(np.maximum.reduceat(bins["tp"] + bins["fp"], starts))[1]
    shifts = np.repeat(-exponents, np.diff(starts, append=len(bins)))
    weighted_columns = (
        "positive_weight",
        "negative_weight",
        *_LOSS_COLUMNS,
        "tp",
        "fp",
        "tp_above",
        "fp_above",
    )
    bins = bins.with_columns(**{name: np.ldexp(bins[name], shifts) for name in weighted_columns})
    positive_weight, negative_weight = bins["positive_weight"], bins["negative_weight"]
    tp_above, fp_above = bins["tp_above"], bins["fp_above"]
    precision = bins["tp"] / (bins["tp"] + bins["fp"])
    previous_precision = safe_divide(tp_above, tp_above + fp_above)
    previous_precision = np.where(np.isnan(previous_precision), precision, previous_precision)
    # DeLong's placement values, unnormalized: the weight ranked higher, with ties counted as half.
    positives_above = tp_above + positive_weight / 2
    negatives_above = fp_above + negative_weight / 2
    terms = bins.with_columns(
        precision_sum=positive_weight * precision,
        trapezoid_area=positive_weight * (precision + previous_precision) / 2,
        concordant_pairs=negative_weight * positives_above,
        positive_placement_squares=positive_weight * negatives_above**2,
        negative_placement_squares=negative_weight * positives_above**2,
    )
    sums = np.column_stack(
        [*(np.add.reduceat(terms[name], starts) for name in SUM_COLUMNS), exponents]
    )
    return ColumnBatch(curve_id=bins["curve_id"][starts], sums=sums)


def combine_curve_sums(
    group_index: np.ndarray,
    class_index: np.ndarray,
    partial_sums: np.ndarray,
    shape: tuple[int, int],
) -> NamedArrays:
    """Add rows of `compute_curve_sums` into arrays of shape (groups, classes).

    Each curve has its own unit of weight, so only ratios within a curve are meaningful.
    """
    exponents = partial_sums[:, -1].astype(np.int32)
    max_exponents = np.full(shape, np.iinfo(np.int32).min, np.int32)
    np.maximum.at(max_exponents, (group_index, class_index), exponents)
    relative_exponents = exponents - max_exponents[group_index, class_index]
    shifts = np.outer(relative_exponents, _DEGREES).astype(np.int32)
    totals = np.zeros((*shape, len(SUM_COLUMNS)))
    np.add.at(totals, (group_index, class_index), np.ldexp(partial_sums[:, :-1], shifts))
    return {name: totals[..., column] for column, name in enumerate(SUM_COLUMNS)}


def compute_ranking_scores(sums: NamedArrays) -> NamedArrays:
    return {
        "average_precision": safe_divide(sums["precision_sum"], sums["positive_weight"]),
        "pr_auc": safe_divide(sums["trapezoid_area"], sums["positive_weight"]),
        "roc_auc": safe_divide(
            sums["concordant_pairs"], sums["positive_weight"] * sums["negative_weight"]
        ),
    }


def compute_probability_scores(sums: NamedArrays, *, joint: bool = False) -> NamedArrays:
    """Return one-vs-rest metrics or, if `joint`, multiclass metrics over the last axis."""
    weight = np.where(
        sums["out_of_range_weight"] > 0, np.nan, sums["positive_weight"] + sums["negative_weight"]
    )
    loss = sums["positive_loss"] if joint else sums["positive_loss"] + sums["negative_loss"]
    terms = (
        safe_divide(sums["squared_error"], weight),
        safe_divide(sums["positive_weight"] * sums["negative_weight"], weight**2),
        safe_divide(loss, weight),
    )
    brier, baseline_brier, log_loss = (term.sum(-1) if joint else term for term in terms)
    return {
        "brier": brier,
        "brier_skill": 1 - safe_divide(brier, baseline_brier),
        "log_loss": log_loss,
    }
