"""The feature column types: their missing-value checks, and conversion to and from Arrow."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type
from scipy import sparse

from sparkimb.data.missing import MAX_MAGNITUDE, NULL_ARRAY, NULL_VALUE
from sparkimb.data.row_hash import FLOATING_POINT_TYPES, build_value_sql, is_vector
from sparkimb.errors import SparkimbError

_MAX_MAGNITUDE_SQL = f"{MAX_MAGNITUDE}D"
_TIMESTAMP_TYPES = (T.TimestampType, T.TimestampNTZType)


def _cast_to_arrow(values: np.ndarray, data_type: T.DataType) -> pa.Array:
    """Convert floats to the nearest values of `data_type`, and `NULL_VALUE` to null."""
    null_mask = values == NULL_VALUE
    null_mask = null_mask if null_mask.any() else None
    if isinstance(data_type, T.FractionalType):
        return pa.array(values, mask=null_mask).cast(to_arrow_type(data_type), safe=False)
    integers = np.rint(np.where(values > -MAX_MAGNITUDE, values, 0)).astype(np.int32)
    return pa.array(integers, mask=null_mask).cast(to_arrow_type(data_type))


def _get_null_array_mask(values: Any) -> pa.Array | None:
    """Return which rows of a dense or CSR matrix represent a null array, or None if none does."""
    first_values = values[:, :1].toarray() if sparse.issparse(values) else values[:, :1]
    null_mask = (first_values == NULL_ARRAY).any(axis=1)
    return pa.array(null_mask) if null_mask.any() else None


def build_not_finite_sql(magnitude: str) -> str:
    return f"NOT ({magnitude} < {_MAX_MAGNITUDE_SQL} <=> true)"


def _build_invalid_array_sql(values: str) -> str:
    # NaN sorts above every number. `array_contains` is null if it finds a null but no NaN.
    return (
        f"NOT (array_contains({values}, double('NaN')) <=> false) OR "
        f"coalesce(array_max({values}) >= {_MAX_MAGNITUDE_SQL} OR "
        f"array_min({values}) <= -{_MAX_MAGNITUDE_SQL}, false)"
    )


@dataclass
class Feature(ABC):
    """A feature column: `n_features` columns of the dense or sparse matrix, from index `start`."""

    field: T.StructField
    column_name: str
    n_features: int = 1
    start: int = 0
    is_sparse: bool = False

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.n_features)

    @property
    def value_sql(self) -> str:
        return self.name

    @property
    def missing_sql(self) -> str:
        if isinstance(self.field.dataType, FLOATING_POINT_TYPES):
            return build_not_finite_sql(f"abs({self.name})")
        return f"{self.name} IS NULL"

    @property
    @abstractmethod
    def kind(self) -> str:
        """Features of the same kind have the same numeric encoding, so they are comparable.

        These strings are frozen: saved models contain them.
        """

    @property
    def sentinel_sql(self) -> str:
        """`value_sql` with sentinels in place of nulls."""
        return f"coalesce({self.value_sql}, {NULL_VALUE}D)"

    @property
    def value_type(self) -> T.DataType:
        """The type of each of its `n_features` values."""
        return self.field.dataType

    @property
    def exceeds_float64_precision(self) -> bool:
        return isinstance(self.value_type, (T.LongType, T.DecimalType, *_TIMESTAMP_TYPES))

    @property
    def transfer_type(self) -> T.DataType:
        """The type in which Python returns synthetic values."""
        return self.field.dataType


class NumericFeature(Feature):
    """A single number, date or timestamp."""

    @property
    def value_sql(self) -> str:
        data_type = self.field.dataType
        if isinstance(data_type, T.DateType):
            return f"double(unix_date({self.name}))"
        if isinstance(data_type, T.TimestampType):
            return f"double(unix_micros({self.name}))"
        if isinstance(data_type, T.TimestampNTZType):
            since_epoch = f"{self.name} - TIMESTAMP_NTZ '1970-01-01 00:00:00'"
            return f"double(cast({since_epoch} AS decimal(20, 6)) * 1000000)"
        return self.name if isinstance(data_type, T.DoubleType) else f"double({self.name})"

    @property
    def kind(self) -> str:
        data_type = self.field.dataType
        is_number = isinstance(data_type, T.NumericType)
        return "numbers" if is_number else f"{data_type.simpleString()} values"

    @property
    def unit(self) -> float:
        """Timestamps are encoded as exact microseconds, but unscaled distances are in seconds."""
        return 1e6 if isinstance(self.field.dataType, _TIMESTAMP_TYPES) else 1.0

    def to_arrow(self, base: np.ndarray, displacement: np.ndarray) -> pa.Array:
        """Return `base + displacement` in the column's type."""
        data_type = self.field.dataType
        if not isinstance(data_type, T.FractionalType):
            displacement = np.rint(displacement)
        return _cast_to_arrow(base + displacement, data_type)


class CategoricalFeature(Feature):
    """A value that is compared only for equality, and encoded as its hash."""

    @property
    def value_sql(self) -> str:
        return f"xxhash64({build_value_sql(self.field)})"

    @property
    def kind(self) -> str:
        return f"{self.field.dataType.simpleString()} categories"


class ArrayFeature(Feature):
    """A numeric array with the same length in every row."""

    @property
    def value_sql(self) -> str:
        return f"cast({self.name} AS array<double>)"

    @property
    def kind(self) -> str:
        return "arrays"

    @property
    def missing_sql(self) -> str:
        return _build_invalid_array_sql(self.value_sql)

    @property
    def sentinel_sql(self) -> str:
        elements = f"transform({self.value_sql}, element -> coalesce(element, {NULL_VALUE}D))"
        return f"coalesce({elements}, array_repeat({NULL_ARRAY}D, {self.n_features}))"

    @property
    def value_type(self) -> T.DataType:
        data_type: Any = self.field.dataType
        return data_type.elementType

    @property
    def length_sql(self) -> str:
        return f"if({self.name} IS NULL, NULL, size({self.name}))"

    @property
    def stored_count_sql(self) -> str:
        return self.length_sql

    def from_arrow(self, column: pa.Array) -> Any:
        values = column.flatten().to_numpy().reshape(len(column), self.n_features)
        return sparse.csr_matrix(values) if self.is_sparse else values

    def to_arrow(self, values: Any, was_dense: np.ndarray | None) -> pa.Array:
        offsets = np.arange(len(values) + 1, dtype=np.int32) * self.n_features
        items = _cast_to_arrow(values.reshape(-1), self.value_type)
        arrays = pa.ListArray.from_arrays(offsets, items, mask=_get_null_array_mask(values))
        return arrays.cast(to_arrow_type(self.field.dataType))


class VectorFeature(ArrayFeature):
    """An ML vector. Its struct of (type, size, indices, values) is in the column `value_sql`."""

    @property
    def value_sql(self) -> str:
        return f"{self.name}_struct"

    @property
    def missing_sql(self) -> str:
        return _build_invalid_array_sql(f"{self.value_sql}.values")

    @property
    def length_sql(self) -> str:
        return f"if({self.value_sql}.type = 0, {self.value_sql}.size, {self.stored_count_sql})"

    @property
    def stored_count_sql(self) -> str:
        return f"if({self.name} IS NULL, NULL, size({self.value_sql}.values))"

    @property
    def sentinel_sql(self) -> str:
        if self.is_sparse:
            fields_sql = f"0Y, {self.n_features}, array(0), array({NULL_ARRAY}D)"
        else:
            fields_sql = f"1Y, NULL, NULL, array_repeat({NULL_ARRAY}D, {self.n_features})"
        null_vector = f"cast(struct({fields_sql}) AS {self.transfer_type.simpleString()})"
        return f"coalesce({self.value_sql}, {null_vector})"

    @property
    def value_type(self) -> T.DataType:
        return T.DoubleType()

    def get_feature_indices(self, attribute_type: Literal["nominal", "binary"]) -> list[int]:
        """Return the feature indices that ML metadata marks as `attribute_type`."""
        attributes = self.field.metadata.get("ml_attr", {}).get("attrs", {})
        indices = (attribute["idx"] for attribute in attributes.get(attribute_type, []))
        return [index for index in indices if index < self.n_features]

    @property
    def transfer_type(self) -> T.DataType:
        vector_type: Any = self.field.dataType
        return vector_type.sqlType()

    def struct_to_vector(self, struct: Column) -> Column:
        """Convert `struct` to a vector column.

        Spark cannot cast a struct to a vector, but it can parse JSON or wrap a dense array.
        """
        from pyspark.ml.functions import array_to_vector  # Slow to import; workers never need it.

        wrapper_type = T.StructType([T.StructField("v", self.field.dataType)])
        parsed = F.from_json(F.to_json(F.struct(struct.alias("v"))), wrapper_type)["v"]
        if "mllib" in type(self.field.dataType).__module__:
            return parsed
        return F.when(struct["type"] == 1, array_to_vector(struct["values"])).otherwise(parsed)

    @staticmethod
    def get_dense_mask(column: pa.Array) -> np.ndarray:
        return column.field("type").to_numpy() == 1

    def from_arrow(self, column: pa.Array) -> Any:
        is_dense, values = self.get_dense_mask(column), column.field("values")
        data = values.flatten().to_numpy()
        if is_dense.all() and not self.is_sparse:
            return data.reshape(len(column), self.n_features)
        lengths = values.value_lengths().to_numpy()
        is_dense_entry = np.repeat(is_dense, lengths)
        indices = np.empty(len(data), np.int32)
        indices[is_dense_entry] = np.arange(is_dense_entry.sum()) % max(self.n_features, 1)
        indices[~is_dense_entry] = column.field("indices").flatten().to_numpy()
        csr_arrays = (data.copy(), indices, np.concatenate([[0], np.cumsum(lengths)]))
        matrix = sparse.csr_matrix(csr_arrays, shape=(len(column), self.n_features))
        matrix.eliminate_zeros()
        return matrix if self.is_sparse else matrix.toarray()

    def to_arrow(self, values: Any, was_dense: np.ndarray | None) -> pa.Array:
        """Return vector structs, each dense or sparse like the vector of its base sample."""
        assert was_dense is not None
        struct_type = to_arrow_type(self.transfer_type)
        dense_values = values[was_dense]
        dense_values = dense_values.toarray() if self.is_sparse else dense_values
        sparse_values = sparse.csr_matrix(values[~was_dense])
        sparse_values.eliminate_zeros()
        sparse_values.sort_indices()
        sparse_offsets = pa.array(sparse_values.indptr, pa.int32())
        dense_count = len(dense_values)
        # Each has the lists of the dense rows and then of the sparse rows.
        index_lists = [
            pa.nulls(dense_count, pa.list_(pa.int32())),
            pa.ListArray.from_arrays(sparse_offsets, pa.array(sparse_values.indices, pa.int32())),
        ]
        value_lists = [
            pa.ListArray.from_arrays(
                np.arange(dense_count + 1) * self.n_features, dense_values.reshape(-1)
            ),
            pa.ListArray.from_arrays(sparse_offsets, sparse_values.data),
        ]
        order = np.argsort(np.argsort(~was_dense, kind="stable"))
        arrays = [
            pa.array(was_dense),
            pa.array(np.full(len(was_dense), self.n_features), mask=was_dense),
            pa.concat_arrays(index_lists).take(order),
            pa.concat_arrays(value_lists).take(order),
        ]
        children = [
            array.cast(field.type) for array, field in zip(arrays, struct_type, strict=True)
        ]
        null_mask = _get_null_array_mask(values)
        return pa.StructArray.from_arrays(children, fields=list(struct_type), mask=null_mask)


def create_feature(field: T.StructField, column_name: str, is_categorical: bool) -> Feature:
    """Return the feature for `field`. `is_categorical` is true if it is in categorical_cols."""
    data_type = field.dataType
    is_numeric = isinstance(data_type, (T.NumericType, T.DateType, *_TIMESTAMP_TYPES))
    is_indexed = field.metadata.get("ml_attr", {}).get("type") in ("nominal", "binary")
    if isinstance(data_type, T.StringType | T.BooleanType) or (
        is_numeric and (is_categorical or is_indexed)
    ):
        return CategoricalFeature(field, column_name)
    if is_categorical:
        raise SparkimbError(
            f"Column {column_name!r} is {data_type.simpleString()}, but categorical_cols takes "
            "columns of scalar category codes. Remove it from categorical_cols."
        )
    if is_numeric:
        return NumericFeature(field, column_name)
    if is_vector(data_type):
        return VectorFeature(field, column_name)
    if isinstance(data_type, T.ArrayType) and isinstance(data_type.elementType, T.NumericType):
        return ArrayFeature(field, column_name)
    raise SparkimbError(
        f"Column {column_name!r} is {data_type.simpleString()}, which cannot be a feature. "
        "Use numbers, dates, timestamps, booleans, strings, arrays of numbers or ML vectors."
    )
