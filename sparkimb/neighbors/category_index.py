"""An inverted index for rows whose features are all categorical.

The columns are numbered from the most selective. Pass j compares a query with the rows that have
its value in column j. A row that no earlier pass has compared differs in columns 0 to j - 1, so:

- The search of a query ends at the first pass j for which j mismatches exceed its radius.
- Pass j counts those j mismatches without reading their columns. That overestimates only the
  distances of rows that an earlier pass has compared.

Once the passes would compare more pairs than a scan, a last pass compares every row.

Error bound
-----------
The counts are integers. A radius becomes a count by comparison with the same float64 products,
count * penalty, that the collector computes, so there is no margin.
"""

import numpy as np

from sparkimb.neighbors.collectors import Collector
from sparkimb.neighbors.row_block import BlockSearch, RowGroup, bound_kth_smallest
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.runs import argsort_ids, find_run_starts

#: Rare values share an inverted list of about this many rows, to amortize NumPy's call overhead.
_MIN_LIST_ROWS = 1024
_BLOCK_ROWS = 8192
_BLOCK_VALUES = 1 << 18


class _Column:
    """The integer codes of one column's hashes, and its inverted lists."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._values, codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        self.codes = codes.astype(np.min_scalar_type(len(counts)))
        #: The probability that two rows have the same value.
        self.selectivity = float(((counts / len(hashes)) ** 2).sum())
        self._order = argsort_ids(codes, len(counts)).astype(np.int32)
        offsets = np.cumsum(counts) - counts
        is_start = find_run_starts(offsets // _MIN_LIST_ROWS) | (counts >= _MIN_LIST_ROWS)
        self._first_codes = np.append(np.flatnonzero(is_start), len(counts))
        self._offsets = np.append(offsets[is_start], len(hashes))
        #: The probability that two rows are in the same list.
        self.pair_fraction = float(((np.diff(self._offsets) / len(hashes)) ** 2).sum())

    def encode(self, hashes: np.ndarray) -> np.ndarray:
        """Return the codes of `hashes`. Values that no row has get the number of values."""
        codes = np.searchsorted(self._values, hashes)
        codes[self._values.take(codes, mode="clip") != hashes] = len(self._values)
        return codes.astype(self.codes.dtype)

    def join(self, codes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each list that has some of `codes`, their indices and the list's rows."""
        order = np.argsort(codes, kind="stable")
        starts = np.searchsorted(codes[order], self._first_codes)
        return [
            (order[starts[i] : starts[i + 1]], self._order[self._offsets[i] : self._offsets[i + 1]])
            for i in np.flatnonzero(np.diff(starts)).tolist()
        ]


class CategoryIndex(RowGroup):
    """The inverted lists of the rows at the indices `members`."""

    def __init__(self, rows: ColumnBatch, members: np.ndarray) -> None:
        super().__init__(members)
        columns = [_Column(hashes[members]) for hashes in rows["category_hashes"].T]
        self._column_order = np.argsort([column.selectivity for column in columns])
        self._columns = [columns[index] for index in self._column_order]
        pair_fractions = np.cumsum([column.pair_fraction for column in self._columns])
        self._scan_pass = int(np.searchsorted(pair_fractions, 1))

    def probe(self, search: BlockSearch, query_indices: np.ndarray) -> None:
        collector = search.collector
        hashes = collector.queries["category_hashes"].take(query_indices, axis=0)
        codes = [
            column.encode(hashes[:, index])
            for column, index in zip(self._columns, self._column_order, strict=True)
        ]
        for pass_index in range(self._scan_pass + 1):
            active = np.flatnonzero(self._get_limits(collector, query_indices) > pass_index)
            if not len(active):
                return
            if pass_index < self._scan_pass:
                lists = self._columns[pass_index].join(codes[pass_index][active])
            else:
                lists = [(np.arange(len(active)), np.arange(len(self.members)))]
            for positions, row_offsets in lists:
                selected = active[positions]
                query_codes = [column_codes[selected, None] for column_codes in codes[pass_index:]]
                for start in range(0, len(row_offsets), _BLOCK_ROWS):
                    block = row_offsets[start : start + _BLOCK_ROWS].astype(np.intp)
                    self._compare(collector, query_indices[selected], query_codes, block)
            collector.flush()

    def _get_limits(self, collector: Collector, query_indices: np.ndarray) -> np.ndarray:
        """Return, for each query, the lowest mismatch count that is beyond its radius."""
        distances = collector.metric.categorical_penalty * np.arange(len(self._columns) + 1)
        limits = np.searchsorted(distances, collector.squared_radii[query_indices], side="right")
        return limits.astype(np.min_scalar_type(len(distances)))

    def _compare(
        self,
        collector: Collector,
        query_indices: np.ndarray,
        query_codes: list[np.ndarray],
        row_offsets: np.ndarray,
    ) -> None:
        """`query_codes` has the last columns. The columns before them count as mismatches."""
        skipped_count, k = len(self._columns) - len(query_codes), collector.k
        row_codes = [column.codes.take(row_offsets) for column in self._columns[skipped_count:]]
        all_limits = self._get_limits(collector, query_indices)
        chunk_size = _BLOCK_VALUES // len(row_offsets)
        for start in range(0, len(query_indices), chunk_size):
            chunk = slice(start, start + chunk_size)
            limits = all_limits[chunk]
            counts = np.full((len(limits), len(row_offsets)), skipped_count, limits.dtype)
            for query_column, row_column in zip(query_codes, row_codes, strict=True):
                counts += (query_column[chunk] != row_column).view(np.uint8)
            is_candidate = counts < limits[:, None]
            if k and np.count_nonzero(is_candidate) > 2 * k * len(limits):
                # No row beyond the block's own k-th nearest can be among the k nearest.
                limits = np.minimum(limits, bound_kth_smallest(counts.T, k) + 1)
                is_candidate = counts < limits[:, None]
            positions, columns = np.divmod(np.flatnonzero(is_candidate), len(row_offsets))
            if len(positions):
                collector.add_candidates(
                    query_indices[start + positions], self.members[row_offsets[columns]]
                )
