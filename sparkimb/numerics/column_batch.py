"""In-memory batches of named columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse


class ColumnBatch:
    """Columns of equal length: NumPy arrays, Arrow arrays, CSR matrices or `NeighborRefs`.

    `batch_schema` lists the columns.
    """

    def __init__(self, **columns: Any) -> None:
        self.columns = columns

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        for column in self.columns.values():
            return column.shape[0] if sparse.issparse(column) else len(column)
        return 0

    @property
    def neighbors(self) -> "NeighborRefs":
        return self.columns["neighbors"]

    @property
    def nbytes(self) -> int:
        return sum(_get_array_sizes(self).values())

    def with_columns(self, **columns: Any) -> "ColumnBatch":
        return ColumnBatch(**{**self.columns, **columns})

    def select(self, *names: str, optional: Sequence[str] = ()) -> "ColumnBatch":
        """Return the columns `names`, which must exist, and those of `optional` that exist."""
        present_names = [*names, *(name for name in optional if name in self)]
        return ColumnBatch(**{name: self[name] for name in present_names})

    def drop(self, *names: str) -> "ColumnBatch":
        """Return the other columns. Names that do not exist are ignored."""
        return self.select(*(name for name in self.columns if name not in names))

    def take(self, indices: np.ndarray) -> "ColumnBatch":
        columns = {name: _take_rows(column, indices) for name, column in self.columns.items()}
        return ColumnBatch(**columns)

    def filter(self, mask: np.ndarray) -> "ColumnBatch":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def compact_neighbors(self) -> "ColumnBatch":
        """Drop the shared rows that no neighbor refers to, if there is a `neighbors` column."""
        if "neighbors" not in self:
            return self
        return self.with_columns(neighbors=self.neighbors.compact())

    def group_by_class(self) -> Iterator["ColumnBatch"]:
        """Yield one batch for each `class_index`, preserving the row order within it."""
        order = np.argsort(self["class_index"], kind="stable")
        boundaries = np.flatnonzero(np.diff(self["class_index"][order])) + 1
        return map(self.take, np.split(order, boundaries))

    def split_rows(self, max_rows: int) -> Iterator["ColumnBatch"]:
        if len(self) <= max_rows:
            yield self
            return
        for indices in np.array_split(np.arange(len(self)), -(-len(self) // max_rows)):
            yield self.take(indices)

    @staticmethod
    def concat(batches: Iterable["ColumnBatch"]) -> "ColumnBatch":
        batches = list(batches)
        nonempty = [batch for batch in batches if len(batch)]
        if len(nonempty) <= 1:
            return (nonempty or batches or [ColumnBatch()])[0]
        names = nonempty[0].columns
        columns = {name: _concat_columns([batch[name] for batch in nonempty]) for name in names}
        return ColumnBatch(**columns)


@dataclass
class NeighborRefs:
    """A column of (n, k) indices into the shared batch `rows`. An index of -1 is no neighbor."""

    rows: ColumnBatch
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    @property
    def valid_mask(self) -> np.ndarray:
        return self.index >= 0

    def __getitem__(self, name: str) -> np.ndarray:
        """Return a NumPy column of the neighbors. Values outside `valid_mask` are undefined."""
        column = self.rows[name]
        if not len(column):
            return np.zeros(self.index.shape + column.shape[1:], column.dtype)
        return column[self.index]

    def explode(self, *names: str) -> tuple[np.ndarray, np.ndarray, ColumnBatch]:
        """Return, for each valid neighbor, its row index, its rank and its columns `names`."""
        row_indices, ranks = np.nonzero(self.valid_mask)
        return row_indices, ranks, self.rows.select(*names).take(self.index[row_indices, ranks])

    def compact(self) -> "NeighborRefs":
        """Return the same neighbors, without the rows that no index refers to."""
        if 16 * self.index.size < len(self.rows):  # Sorting is then cheaper than a full mask.
            used, new_index = np.unique(np.append(self.index, np.int32(-1)), return_inverse=True)
            new_index = (new_index[:-1] - 1).astype(np.int32).reshape(self.index.shape)
            return NeighborRefs(self.rows.take(used[1:]), new_index)
        is_used = np.zeros(len(self.rows) + 1, bool)
        is_used[self.index] = True
        new_indices = np.cumsum(is_used, dtype=np.int32) - 1
        new_indices[-1] = -1
        return NeighborRefs(self.rows.filter(is_used[:-1]), new_indices[self.index])


def get_class_indices(batch: ColumnBatch) -> np.ndarray:
    return batch["class_index"]


def _take_rows(column: Any, indices: np.ndarray) -> Any:
    if isinstance(column, np.ndarray):
        return column.take(indices, axis=0)
    if isinstance(column, NeighborRefs):
        return NeighborRefs(column.rows, column.index[indices])
    return column[indices] if sparse.issparse(column) else column.take(indices)


def _concat_columns(columns: Sequence[Any]) -> Any:
    first = columns[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(columns)
    if sparse.issparse(first):
        return sparse.vstack(columns, format="csr")
    if not isinstance(first, NeighborRefs):
        return pa.concat_arrays(columns)
    targets = {id(refs.rows): refs.rows for refs in columns}
    starts = np.cumsum([0, *map(len, targets.values())]).tolist()
    offsets = dict(zip(targets, starts, strict=False))
    indices = [
        np.where(refs.valid_mask, refs.index + offsets[id(refs.rows)], -1) for refs in columns
    ]
    return NeighborRefs(ColumnBatch.concat(targets.values()), np.concatenate(indices))


def _get_array_sizes(batch: ColumnBatch) -> dict[int, int]:
    """Return the bytes of each array by its `id`, so that a shared array counts once."""
    sizes: dict[int, int] = {}
    for column in batch.columns.values():
        if isinstance(column, NeighborRefs):
            sizes |= _get_array_sizes(column.rows) | {id(column): column.index.nbytes}
        elif sparse.issparse(column):
            sizes[id(column)] = column.data.nbytes + column.indices.nbytes + column.indptr.nbytes
        else:
            sizes[id(column)] = column.nbytes
    return sizes
