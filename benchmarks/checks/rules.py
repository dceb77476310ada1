"""Brute-force checks of a sample of output rows against the sampler's definition."""

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import functions as F
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import row_norms

from benchmarks.baselines import build_feature_matrix, get_feature_columns, get_numeric_matrix
from benchmarks.case import CheckResult
from benchmarks.context import BenchmarkContext, collect_arrow
from sparkimb.sampling.result import ResampleResult

_SAMPLE_SIZE = 300


def check_interpolation(
    context: BenchmarkContext, table: str, result: ResampleResult, baseline_result: object
) -> CheckResult:
    """Check that synthetic minority rows lie between a row and one of its 5 class neighbors."""
    rows = context.read_arrow(table)
    labels = rows["label"].to_numpy()
    minority_label = int(np.bincount(labels).argmin())
    minority_indices = np.flatnonzero(labels == minority_label)
    neighbors = (
        NearestNeighbors(n_neighbors=5)
        .fit(build_feature_matrix(rows)[minority_indices])
        .kneighbors()[1]
        .ravel()
    )
    base_samples = np.repeat(np.arange(len(minority_indices)), 5)
    x = get_numeric_matrix(rows)[minority_indices]
    segment_lengths = row_norms(x[base_samples] - x[neighbors])
    minority_df = result.data.where(F.col("label") == minority_label).select(
        get_feature_columns(rows)
    )
    distances = euclidean_distances(
        get_numeric_matrix(collect_arrow(minority_df.orderBy(F.rand(0)).limit(_SAMPLE_SIZE))), x
    )
    tolerances = 1e-7 * row_norms(x)
    excess_lengths = distances[:, base_samples] + distances[:, neighbors] - segment_lengths
    off_segment_count = int(
        (excess_lengths > tolerances[base_samples] + tolerances[neighbors]).all(axis=1).sum()
    )
    synthetic_count = int((distances > tolerances).all(axis=1).sum())
    return CheckResult(
        off_segment_count == 0 and synthetic_count > 0,
        f"{off_segment_count} of {synthetic_count} synthetic rows off their segments",
    )


def check_tomek_links(
    context: BenchmarkContext, table: str, result: ResampleResult, baseline_result: object
) -> CheckResult:
    """Check that removed rows and neighbors of minority rows are removed iff in a Tomek link."""
    rows = context.read_arrow(table)
    rng = np.random.default_rng(0)
    x, labels = build_feature_matrix(rows), rows["label"].to_numpy()
    minority_label = np.bincount(labels).argmin()
    is_removed = ~pc.is_in(rows["id"], collect_arrow(result.data.select("id"))["id"]).to_numpy()
    brute_force = NearestNeighbors(n_neighbors=2, algorithm="brute").fit(x)

    def find_nearest(indices: np.ndarray) -> np.ndarray:
        return brute_force.kneighbors(x[indices], return_distance=False)[:, 1]

    def sample_indices(mask: np.ndarray) -> np.ndarray:
        return rng.permutation(np.flatnonzero(mask))[:_SAMPLE_SIZE]

    queries = np.union1d(
        sample_indices(is_removed), find_nearest(sample_indices(labels == minority_label))
    )
    neighbors = find_nearest(queries)
    expected_removed = (
        (find_nearest(neighbors) == queries)
        & (labels[neighbors] != labels[queries])
        & (labels[queries] != minority_label)
    )
    mismatch_count = int((expected_removed != is_removed[queries]).sum())
    return CheckResult(
        mismatch_count == 0, f"{mismatch_count} of {len(queries)} decisions differ from brute force"
    )
