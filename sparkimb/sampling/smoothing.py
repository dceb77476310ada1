"""The smoothed bootstrap: a duplicate row plus Gaussian noise scaled to its class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type
from scipy.special import ndtri

from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.synthetic_rows import SyntheticRows
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.shuffle import map_groups
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.counter_rng import RandomStream, hash_to_uniform, splitmix64
from sparkimb.numerics.distance import compute_moments, compute_standard_deviations
from sparkimb.numerics.exact_arithmetic import add_exact
from sparkimb.numerics.runs import iter_repeat_indices
from sparkimb.sampling.synthesis import get_rows_per_batch

#: 0001-01-03 and 9999-12-30, as days since 1970: Python can read these in any time zone.
_EPOCH_DAY_RANGE = (-719_160, 2_932_895)


def compute_bandwidths(table: LabeledTable, rows: BatchDataset) -> np.ndarray:
    """Return Silverman's bandwidth (the noise at shrinkage=1) by class and dense feature."""

    def compute_class_moments(batch: ColumnBatch) -> Iterator[ColumnBatch]:
        return (
            compute_moments(class_rows).with_columns(class_index=class_rows["class_index"][:1])
            for class_rows in batch.group_by_class()
        )

    def merge_class_moments(moments: ColumnBatch) -> Iterator[ColumnBatch]:
        for class_rows in moments.group_by_class():
            yield ColumnBatch(
                class_index=class_rows["class_index"][:1],
                standard_deviations=compute_standard_deviations(class_rows)[None],
            )

    moments = rows.map(compute_class_moments).materialize()
    merged = map_groups(moments, "class_index", moments.nbytes, merge_class_moments).collect_batch()
    standard_deviations = merged["standard_deviations"][np.argsort(merged["class_index"])]
    n_features, row_count = table.feature_layout.n_dense_features, int(table.complete_counts.sum())
    return standard_deviations * (4 / ((n_features + 2) * row_count)) ** (1 / (n_features + 4))


def _get_value_range(data_type: T.DataType) -> tuple[float, float]:
    """Return bounds slightly inside the range of `data_type`, so that rounding stays in range."""
    if isinstance(data_type, T.DateType | T.TimestampType | T.TimestampNTZType):
        units_per_day = 1 if isinstance(data_type, T.DateType) else 86_400e6
        return _EPOCH_DAY_RANGE[0] * units_per_day, _EPOCH_DAY_RANGE[1] * units_per_day
    if isinstance(data_type, T.DecimalType):
        max_value = (10**data_type.precision - 1) / 10**data_type.scale * (1 - 1e-12)
    elif isinstance(data_type, T.IntegralType):
        max_value = (2 ** (to_arrow_type(data_type).bit_width - 1) - 1) * (1 - 1e-12)
    else:
        max_value = (
            float(np.finfo(np.float32).max) if isinstance(data_type, T.FloatType) else np.inf
        )
    return -max_value, max_value


@dataclass
class SmoothedBootstrap:
    """Generates `repeat_count` rows per base sample, with draw indices from `draw_offset`."""

    feature_layout: FeatureLayout
    #: The oversampled classes, ascending, and the noise's standard deviations for each.
    classes: Sequence[int]
    noise_scales: np.ndarray
    #: The alias of the id column, if provenance needs it.
    provenance_id_alias: str | None

    def __call__(self, batch: ColumnBatch) -> Iterator[SyntheticRows]:
        max_rows = get_rows_per_batch(self.feature_layout)
        for row_indices, draw_indices in iter_repeat_indices(batch["repeat_count"], max_rows):
            base_rows = batch.take(row_indices)
            step = self._compute_step(base_rows, draw_indices + base_rows["draw_offset"])
            values = {
                feature.name: add_exact(base_rows[feature.name], step[:, feature.span])
                for feature in self.feature_layout.exact_value_features
            }
            id_alias = self.provenance_id_alias
            null_neighbor_ids = (
                pa.nulls(len(base_rows), base_rows[id_alias].type) if id_alias else None
            )
            yield SyntheticRows(
                base_rows,
                ColumnBatch(dense_features=step),
                values,
                null_neighbor_ids,
                np.zeros(len(base_rows)),
            )

    def _compute_step(self, base_rows: ColumnBatch, draw_indices: np.ndarray) -> np.ndarray:
        features = base_rows["dense_features"]
        draw_keys = splitmix64(base_rows["row_key"], draw_indices + RandomStream.FIRST_DRAW)
        uniforms = hash_to_uniform(draw_keys[:, None], np.arange(features.shape[1]))
        step = ndtri(uniforms.clip(min=2.0**-53))
        step *= self.noise_scales[np.searchsorted(self.classes, base_rows["class_index"])]
        for feature in (*self.feature_layout.numbers, *self.feature_layout.arrays):
            min_value, max_value = _get_value_range(feature.value_type)
            if max_value < np.inf:
                start, feature_step = features[:, feature.span], step[:, feature.span]
                # The step itself must also fit the data type.
                max_step = max(max_value, -min_value)
                lower = (min_value - start).clip(-max_step, 0)
                upper = (max_value - start).clip(0, max_step)
                feature_step.clip(lower, upper, out=feature_step)
        return step
