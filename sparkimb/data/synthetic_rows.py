"""Conversion of synthetic rows from NumPy arrays to the columns and types of the table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from sparkimb.data.collation import restore_collations, strip_collations
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.features import ArrayFeature, Feature, NumericFeature, VectorFeature
from sparkimb.data.generation import estimate_row_bytes, generate_rows, join_base_columns
from sparkimb.data.missing import restore_missing_values
from sparkimb.data.table import LabeledTable
from sparkimb.data.write_back import get_row_hash_arrays
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.numerics.column_batch import ColumnBatch


@dataclass
class SyntheticRows:
    """Each row is its base sample `base` plus `displacement`, except categories and `values`."""

    base: ColumnBatch
    #: The columns `dense_features` and, if the table has it, `sparse_features`.
    displacement: ColumnBatch
    #: The values of the `exact_value_features`, by alias.
    values: dict[str, pa.Array]
    #: The neighbor's `id_col` value, and the interpolation fraction toward it.
    neighbor_id: pa.Array | None
    u: np.ndarray


def get_copied_fields(table: LabeledTable, id_field: T.StructField | None) -> list[T.StructField]:
    """Return the fields that a synthetic row copies from its base sample."""
    generated_aliases = {feature.name for feature in table.feature_layout.features}
    generated_aliases |= {field.name for field in (table.label, id_field) if field}
    return [field for field in table.columns.fields if field.name not in generated_aliases]


def _is_non_nullable_vector(feature: Feature) -> bool:
    """Spark marks a vector that it builds as nullable, unless coalesced with a non-nullable one."""
    return isinstance(feature, VectorFeature) and not feature.field.nullable


def _iter_feature_arrays(layout: FeatureLayout, rows: SyntheticRows) -> Iterator[pa.Array]:
    base = restore_missing_values(rows.base)
    displacement = rows.displacement
    for feature in layout.features:
        if feature.name in rows.values:
            yield rows.values[feature.name]
        elif isinstance(feature, NumericFeature):
            yield feature.to_arrow(
                base["dense_features"][:, feature.start],
                displacement["dense_features"][:, feature.start],
            )
        elif isinstance(feature, ArrayFeature):
            matrix_name = "sparse_features" if feature.is_sparse else "dense_features"
            values = base[matrix_name][:, feature.span] + displacement[matrix_name][:, feature.span]
            yield feature.to_arrow(values, base.columns.get(f"{feature.name}_was_dense"))
        else:
            yield base[feature.name]


def _build_feature_sql(feature: Feature) -> str:
    name = feature.name
    value = f"coalesce(new_{name}, {name})" if _is_non_nullable_vector(feature) else f"new_{name}"
    return f"{value} AS {name}"


def build_synthetic_dataframe(
    table: LabeledTable,
    base_samples: BatchDataset,
    generate: Callable[[ColumnBatch], Iterable[SyntheticRows]],
    *,
    classes: Sequence[int],
    row_count: int,
    id_field: T.StructField | None,
) -> tuple[DataFrame, dict[str, Column]]:
    """Return the `row_count` rows generated from `base_samples`, and their provenance columns."""
    layout = table.feature_layout
    label = table.label
    assert label is not None
    copied_aliases = [field.name for field in get_copied_fields(table, id_field)]
    # The columns that are joined from the base sample's row.
    base_aliases = copied_aliases + [
        feature.name for feature in layout.features if _is_non_nullable_vector(feature)
    ]
    provenance_id = id_field if id_field in table.passthrough_columns else None
    schema = T.StructType().add(f"new_{label.name}", label.dataType, label.nullable)
    for feature in layout.features:
        schema.add(f"new_{feature.name}", feature.transfer_type, feature.field.nullable)
    schema.add("u", T.DoubleType())
    if base_aliases:
        schema.add("row_hash0", T.LongType()).add("row_hash1", T.LongType())
    if provenance_id:
        schema.add("source_id", provenance_id.dataType).add("neighbor_id", provenance_id.dataType)
    labels = pa.array(table.labels, to_arrow_type(label.dataType))

    def generate_records(batch: ColumnBatch) -> Iterator[pa.RecordBatch]:
        for rows in generate(batch):
            arrays: list[Any] = [labels.take(rows.base["class_index"])]
            arrays += [*_iter_feature_arrays(layout, rows), pa.array(rows.u)]
            arrays += get_row_hash_arrays(rows.base) if base_aliases else []
            arrays += [rows.base[provenance_id.name], rows.neighbor_id] if provenance_id else []
            # Spark's schema check rejects a nullable Arrow field for a non-nullable column.
            field_arrays = zip(schema.fields, arrays, strict=True)
            arrow_schema = pa.schema(
                pa.field(field.name, array.type, field.nullable) for field, array in field_arrays
            )
            yield pa.record_batch(arrays, schema=arrow_schema)

    nbytes = row_count * estimate_row_bytes(table, classes)
    frame = generate_rows(base_samples, generate_records, strip_collations(schema), nbytes)
    frame = restore_collations(frame, schema)
    for vector in layout.get_features_of_type(VectorFeature):
        name = f"new_{vector.name}"
        frame = frame.withColumn(name, vector.struct_to_vector(F.col(name)))
    if base_aliases:
        frame = join_base_columns(frame, table, base_samples, classes, base_aliases)
    provenance_names = ["u", "source_id", "neighbor_id"] if provenance_id else ["u"]
    frame = frame.selectExpr(
        f"new_{label.name} AS {label.name}",
        *map(_build_feature_sql, layout.features),
        *copied_aliases,
        *provenance_names,
    )
    return frame, {name: F.col(name) for name in provenance_names}
