"""The arithmetic of a synthetic row: x + u (n - x), with categories from an existing row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.indicators import CategoricalColumns
from sparkimb.data.missing import NULL_ARRAY, get_missing_mask, select_entries
from sparkimb.data.synthetic_rows import SyntheticRows
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import RandomStream, hash_to_uniform
from sparkimb.numerics.exact_arithmetic import interpolate_exact
from sparkimb.numerics.runs import get_entry_row_indices, iter_repeat_indices
from sparkimb.sampling.category_vote import VoteGroup

_BATCH_BYTES = 2 << 20


def get_rows_per_batch(layout: FeatureLayout) -> int:
    return max(16, _BATCH_BYTES // (layout.row_bytes + 8))


@dataclass
class Interpolation:
    """Generates `repeat_count` rows per base sample, with draw indices from `draw_offset`."""

    feature_layout: FeatureLayout
    categorical: CategoricalColumns
    vote_groups: Sequence[VoteGroup]
    #: The alias of the id column, if provenance needs it.
    provenance_id_alias: str | None

    def __call__(self, batch: ColumnBatch) -> Iterator[SyntheticRows]:
        max_rows = get_rows_per_batch(self.feature_layout)
        for base_samples in batch.split_rows(max_rows):
            modes = [group.find_mode_neighbors(base_samples) for group in self.vote_groups]
            for indices, draw_indices in iter_repeat_indices(
                base_samples["repeat_count"], max_rows
            ):
                base_rows = base_samples.take(indices)
                yield self._make_rows(
                    base_rows,
                    draw_indices + base_rows["draw_offset"],
                    [mode[indices] for mode in modes],
                )

    def _make_rows(
        self, base_rows: ColumnBatch, draw_indices: np.ndarray, modes: list[np.ndarray]
    ) -> SyntheticRows:
        neighbors = base_rows.neighbors
        neighbor_counts = neighbors.valid_mask.sum(axis=1)
        stream_ids = 2 * draw_indices + RandomStream.FIRST_DRAW
        uniforms = hash_to_uniform(base_rows["row_key"], stream_ids)
        ranks = (uniforms * neighbor_counts).astype(np.int64)
        neighbor = neighbors.rows.take(neighbors.index[np.arange(len(base_rows)), ranks])
        is_other_class = neighbor["class_index"] != base_rows["class_index"]
        u = hash_to_uniform(base_rows["row_key"], stream_ids + 1) / (1 + is_other_class)

        step = ColumnBatch(dense_features=self._compute_dense_step(base_rows, neighbor, u))
        if "sparse_features" in base_rows:
            step = step.with_columns(
                sparse_features=self._compute_sparse_step(base_rows, neighbor, u)
            )
        for group, mode_indices in zip(self.vote_groups, modes, strict=True):
            base_rows = _copy_group(group, base_rows, np.where(is_other_class, -1, mode_indices))
        values = {
            feature.name: interpolate_exact(
                base_rows[feature.name], neighbor[feature.name], u, feature.n_features
            )
            for feature in self.feature_layout.exact_value_features
        }
        neighbor_id = neighbor[self.provenance_id_alias] if self.provenance_id_alias else None
        return SyntheticRows(base_rows, step, values, neighbor_id, u)

    def _compute_dense_step(
        self, base_rows: ColumnBatch, neighbor: ColumnBatch, u: np.ndarray
    ) -> np.ndarray:
        step = (neighbor["dense_features"] - base_rows["dense_features"]) * u[:, None]
        step[:, self.categorical.dense] = 0
        for missing_mask in map(get_missing_mask, (base_rows, neighbor)):
            if missing_mask is not None:
                step[missing_mask] = 0
        return step

    def _compute_sparse_step(
        self, base_rows: ColumnBatch, neighbor: ColumnBatch, u: np.ndarray
    ) -> Any:
        step = neighbor["sparse_features"] - base_rows["sparse_features"]
        row_indices = get_entry_row_indices(step)
        step.data *= u[row_indices]
        step.data[np.isin(step.indices, self.categorical.sparse)] = 0
        if "missing_sparse" not in neighbor:
            return step
        missing = neighbor["missing_sparse"]
        for array in (array for array in self.feature_layout.arrays if array.is_sparse):
            is_null = missing[:, [array.start]].toarray()[:, 0] == NULL_ARRAY
            in_array = (step.indices >= array.span.start) & (step.indices < array.span.stop)
            step.data[in_array & is_null[row_indices]] = 0
        return step - step.multiply(missing != 0)


def _copy_group(group: VoteGroup, base_rows: ColumnBatch, mode_indices: np.ndarray) -> ColumnBatch:
    """Return `base_rows` with the group's values from the mode neighbor, where it is not -1."""
    neighbor_rows, has_mode = base_rows.neighbors.rows, mode_indices >= 0
    neighbor_indices = mode_indices[has_mode]
    # Indices into the base rows followed by their mode neighbors.
    selection = np.where(
        has_mode, len(base_rows) + np.cumsum(has_mode) - 1, np.arange(len(base_rows))
    )
    columns = {}
    for name in (category.name for category in group.categories):
        candidates = pa.concat_arrays([base_rows[name], neighbor_rows[name].take(neighbor_indices)])
        columns[name] = candidates.take(selection)
    if len(group.dense):
        columns["dense_features"] = dense_features = base_rows["dense_features"].copy()
        dense_features[np.ix_(has_mode, group.dense)] = neighbor_rows["dense_features"][
            np.ix_(neighbor_indices, group.dense)
        ]
    if len(group.sparse):
        original = base_rows["sparse_features"]
        mode_rows = neighbor_rows["sparse_features"][neighbor_indices]
        selected = sparse.vstack([original, mode_rows], format="csr")[selection]
        numeric = select_entries(original, ~np.isin(original.indices, group.sparse))
        categorical = select_entries(selected, np.isin(selected.indices, group.sparse))
        columns["sparse_features"] = numeric + categorical
    return base_rows.with_columns(**columns)
