"""The result of a k-NN search, and its conversion to and from batch columns."""

from dataclasses import dataclass

import numpy as np

from sparkimb.numerics.column_batch import ColumnBatch, NeighborRefs


@dataclass(frozen=True)
class KnnResult:
    """The k nearest neighbors of n queries, nearest first. No conversion copies an array."""

    queries: ColumnBatch
    #: Shape (n, k). A query with fewer than k neighbors is padded with -1.
    neighbors: NeighborRefs
    #: Shape (n, k), padded with inf.
    squared_distances: np.ndarray

    @staticmethod
    def from_batch(batch: ColumnBatch) -> "KnnResult":
        queries = batch.drop("neighbors", "squared_distance")
        return KnnResult(queries, batch.neighbors, batch["squared_distance"])

    def to_batch(self) -> ColumnBatch:
        return self.queries.with_columns(
            squared_distance=self.squared_distances, neighbors=self.neighbors
        )
