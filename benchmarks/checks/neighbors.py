"""Checks of search results against float64 brute force, on a sample of the queries."""

from functools import lru_cache
from typing import Any

import numpy as np
from pyspark.sql import functions as F

from benchmarks import brute_force
from benchmarks.baselines import build_feature_matrix
from benchmarks.brute_force import TOLERANCES
from benchmarks.case import CheckResult
from benchmarks.context import BenchmarkContext, collect_pandas
from sparkimb.neighbors.kneighbors import Neighbors

K = 5
RECALL = 0.99
_RECALL_TOLERANCE = 0.01


@lru_cache(maxsize=1)
def _compute_ground_truth(
    context: BenchmarkContext, table: str
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return the features, sampled minority row indices and their nearest majority distances.

    If the table has no majority rows, the distances are to the nearest other rows.
    """
    rows = context.read_arrow(table)
    x, is_minority = build_feature_matrix(rows), rows["label"].to_numpy() == 1
    queries = brute_force.sample_queries(np.flatnonzero(is_minority), len(rows))
    self_count = int(is_minority.all())
    reference = x if self_count else x[~is_minority]
    distances = brute_force.compute_nearest_distances(reference, x[queries], self_count + K)
    return x, queries, distances[:, self_count:]


def check_neighbors(
    context: BenchmarkContext, table: str, result: Neighbors, baseline_result: object
) -> CheckResult:
    """Check exact distances or, for search="lsh", the achieved and the reported recall."""
    x, queries, ground_truth = _compute_ground_truth(context, table)
    neighbor_rows = collect_pandas(result.data.where(F.col("id").isin(queries.tolist())))
    if (
        len(neighbor_rows) != ground_truth.size
        or neighbor_rows.duplicated(["id", "neighbor_id"]).any()
    ):
        return CheckResult(False, f"not {K} distinct neighbours for each query")
    neighbor_rows = neighbor_rows.sort_values(["id", "rank"])
    neighbors, reported = (
        neighbor_rows[column].to_numpy().reshape(-1, K) for column in ("neighbor_id", "distance")
    )
    actual = brute_force.compute_distances(x, x[queries], neighbors)
    if not np.allclose(reported, actual, *TOLERANCES):
        return CheckResult(False, "distance does not match neighbor_id")
    if result.search == "exact":
        mismatch_count = int((~np.isclose(actual, ground_truth, *TOLERANCES)).any(axis=1).sum())
        return CheckResult(
            mismatch_count == 0, f"exact: {mismatch_count} of {len(queries):,} queries differ"
        )
    recall = brute_force.compute_recall(actual, ground_truth)
    passed = (
        recall >= RECALL - _RECALL_TOLERANCE and abs(result.recall - recall) <= _RECALL_TOLERANCE
    )
    message = f"recall {recall:.4f}, reported {result.recall:.4f}, requested {RECALL}"
    return CheckResult(bool(passed), message, {"recall": recall, "reported_recall": result.recall})
