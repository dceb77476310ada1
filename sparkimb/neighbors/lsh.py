"""Random-hyperplane LSH: a query scans its bucket in each of several hash tables."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sparkimb.neighbors.row_block import BlockSearch, RowGroup
from sparkimb.neighbors.segment_index import SegmentIndex
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.distance import ScaledEuclidean
from sparkimb.numerics.runs import group_indices

MAX_TABLES = 64
_MAX_BITS = 10
_MIN_BUCKET_ROWS = 800
_BLOCK_ROWS = 1024


@dataclass(frozen=True)
class HyperplaneLsh:
    """A bucket id has `bits` bits. Those of an LSH with fewer bits are its lowest ones."""

    metric: ScaledEuclidean
    origin: np.ndarray
    seed: int
    bits: int
    table_count: int = MAX_TABLES

    @staticmethod
    def get_max_bits(row_count: int) -> int:
        bucket_count = min(row_count**0.5 / 2, row_count / _MIN_BUCKET_ROWS)
        return int(np.clip(np.log2(bucket_count), 1, _MAX_BITS))

    @property
    def bit_options(self) -> range:
        """The values of `bits` that `count_required_tables` measures, most selective first."""
        return range(self.bits, 0, -2)

    @property
    def scan_fraction(self) -> float:
        """Estimate the fraction of the rows scanned. A query tends to be in a large bucket."""
        return min(1.0, 4 * self.table_count / 2**self.bits)

    def compute_bucket_ids(self, features: np.ndarray) -> np.ndarray:
        """Return each row's bucket in each table."""
        rng = np.random.default_rng(self.seed % 2**64)
        all_normals = rng.standard_normal((self.table_count, _MAX_BITS, features.shape[1]))
        normals = all_normals[:, : self.bits].reshape(-1, features.shape[1]).T
        bucket_ids = np.empty((len(features), self.table_count), np.uint16)
        for start in range(0, len(features), _BLOCK_ROWS):
            rows = self.metric.scaled_differences(
                features[start : start + _BLOCK_ROWS], self.origin
            )
            sides = (rows @ normals > 0).reshape(len(rows), self.table_count, self.bits)
            bucket_ids[start : start + len(rows)] = sides @ (1 << np.arange(self.bits, dtype="u2"))
        return bucket_ids

    def count_required_tables(
        self, a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray
    ) -> np.ndarray:
        """Return, for each pair (a[i], b[j]) and each of `bit_options`, the tables that find it."""
        distinct_indices, inverse = np.unique(j, return_inverse=True)
        differences = self.compute_bucket_ids(a)[i]
        differences ^= self.compute_bucket_ids(b[distinct_indices])[inverse]
        table_counts = np.empty((len(i), len(self.bit_options)), np.float32)
        for column, bits in enumerate(self.bit_options):
            collides = differences % 2**bits == 0
            table_counts[:, column] = np.where(
                collides.any(axis=1), collides.argmax(axis=1) + 1, np.inf
            )
        return table_counts


class HashTables:
    """The buckets of the rows of one process."""

    def __init__(
        self, lsh: HyperplaneLsh, rows: ColumnBatch, segments: Iterable[SegmentIndex]
    ) -> None:
        self.lsh = lsh
        self._members = np.concatenate([segment.members for segment in segments])
        self._bucket_ids = lsh.compute_bucket_ids(rows["dense_features"])[self._members]

    def probe(self, search: BlockSearch, query_indices: np.ndarray) -> None:
        query_features = search.collector.queries["dense_features"][query_indices]
        tables = zip(self._bucket_ids.T, self.lsh.compute_bucket_ids(query_features).T, strict=True)
        for table in tables:
            row_buckets, query_buckets = (group_indices(ids, 2**self.lsh.bits) for ids in table)
            for row_positions, query_positions in zip(row_buckets, query_buckets, strict=True):
                if len(query_positions):
                    bucket = RowGroup(self._members[row_positions])
                    search.compare(query_indices[query_positions], bucket)
            search.collector.flush()
