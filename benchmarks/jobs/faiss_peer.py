"""The faiss peer: imbalanced-learn with a faiss IVF index as its neighbors estimator."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from imblearn import over_sampling, under_sampling
from sklearn.base import BaseEstimator

from benchmarks import brute_force
from benchmarks.baselines import CORE_COUNT, get_numeric_matrix
from benchmarks.timing import Timing, TimingPolicy, run_job_main

#: faiss's default of 256 makes training as slow as adding ten million rows.
_TRAINING_ROWS_PER_LIST = 64


@dataclass(frozen=True)
class Search:
    """One `kneighbors` call. Every query is a row of `x`."""

    x: np.ndarray
    queries: np.ndarray
    neighbor_indices: np.ndarray

    def compute_recall(self) -> float:
        """Return the recall of a sample of the queries, not counting a query's own row."""
        sample = brute_force.sample_queries(np.arange(len(self.queries)), len(self.x))
        queries, neighbor_indices = self.queries[sample], self.neighbor_indices[sample]
        ground_truth = brute_force.compute_nearest_distances(
            self.x, queries, neighbor_indices.shape[1]
        )
        distances = brute_force.compute_distances(self.x, queries, neighbor_indices[:, 1:])
        return brute_force.compute_recall(distances, ground_truth)


class FaissNeighbors(BaseEstimator):
    """An IVF-Flat index with sqrt(n) lists, and the interface that imbalanced-learn requires."""

    def __init__(
        self,
        n_neighbors: int,
        n_probes: int,
        on_search: Callable[[Search], None],
        n_jobs: int | None = None,  # EditedNearestNeighbours sets it.
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_probes = n_probes
        self.on_search = on_search
        self.n_jobs = n_jobs

    def fit(self, x: np.ndarray, y: object = None) -> Self:
        row_count, n_features = x.shape
        vectors = np.ascontiguousarray(x, "float32")
        self.x_ = x
        self.index_ = faiss.index_factory(n_features, f"IVF{math.isqrt(row_count)},Flat")
        self.index_.cp.max_points_per_centroid = _TRAINING_ROWS_PER_LIST
        self.index_.nprobe = self.n_probes
        self.index_.train(vectors)
        self.index_.add(vectors)
        return self

    def kneighbors(self, queries: np.ndarray, return_distance: bool = True) -> Any:
        squared_distances, indices = self.index_.search(
            np.ascontiguousarray(queries, "float32"), self.n_neighbors
        )
        self.on_search(Search(self.x_, queries, indices))
        return (np.sqrt(squared_distances), indices) if return_distance else indices

    def kneighbors_graph(self, queries: np.ndarray) -> Any:
        raise NotImplementedError("imbalanced-learn requires this method, but does not call it.")


def get_probe_count(row_count: int) -> int:
    """Return `nprobe` for a recall of 0.99: 17 on a million rows, and 3 more per factor of 10."""
    return round(17 + 3 * math.log10(row_count / 1e6))


def resample(sampler_name: str, table_directory: str) -> list[Search]:
    """Compute every output row from the Parquet files, and return the searches that ran."""
    table = pq.read_table(table_directory)
    x, y = get_numeric_matrix(table), table["label"].to_numpy()
    del table
    pa.default_memory_pool().release_unused()
    searches: list[Search] = []

    def make_knn(k: int) -> FaissNeighbors:
        # `clone` would copy the list of a bound `searches.append`.
        return FaissNeighbors(k + 1, get_probe_count(len(y)), lambda item: searches.append(item))

    sampler = {
        "SMOTE": over_sampling.SMOTE(k_neighbors=make_knn(5), random_state=0),
        "ADASYN": over_sampling.ADASYN(n_neighbors=make_knn(5), random_state=0),
        "BorderlineSMOTE": over_sampling.BorderlineSMOTE(
            k_neighbors=make_knn(5), m_neighbors=make_knn(10), random_state=0
        ),
        "EditedNearestNeighbours": under_sampling.EditedNearestNeighbours(n_neighbors=make_knn(3)),
    }[sampler_name]
    sampler.fit_resample(x, y)
    return searches


def measure(policy: TimingPolicy, table_directory: str, sampler_name: str) -> Timing:
    """Return the timing, with the lowest recall of the sampler's searches."""
    faiss.omp_set_num_threads(CORE_COUNT)
    timing, searches = policy.measure(lambda: resample(sampler_name, table_directory))
    return replace(timing, recall=min(search.compute_recall() for search in searches))


if __name__ == "__main__":
    run_job_main(measure)
