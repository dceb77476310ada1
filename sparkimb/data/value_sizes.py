"""Expressions for the bytes that a row's values take in the JVM."""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

#: The fixed-length part of every value in an UnsafeRow: the value itself, or an offset to it.
_WORD_BYTES = 8
#: Allowance for the null flags, length and alignment of a variable-length value.
_HEADER_BYTES = 16
_MAX_COMPACT_DECIMAL_DIGITS = 18
_FIXED_LENGTH_TYPES = (
    T.NumericType,
    T.BooleanType,
    T.NullType,
    T.DateType,
    T.TimestampType,
    T.TimestampNTZType,
    T.DayTimeIntervalType,
    T.YearMonthIntervalType,
)


def build_row_size(fields: Sequence[T.StructField]) -> Column:
    """Return the bytes of `fields` in one row, as a double; infinite if a size is unknown."""
    return _add_sizes([_build_size(field.name, field.dataType) for field in fields])


def _build_size(value: Column | str, data_type: T.DataType) -> Column | int:
    """Return the size of `value`: an integer if every value of `data_type` has that size."""
    if isinstance(data_type, T.DecimalType) and data_type.precision > _MAX_COMPACT_DECIMAL_DIGITS:
        return _WORD_BYTES + _HEADER_BYTES
    if isinstance(data_type, _FIXED_LENGTH_TYPES):
        return _WORD_BYTES
    column = F.col(value) if isinstance(value, str) else value
    if isinstance(data_type, T.UserDefinedType):
        return _build_size(F.unwrap_udt(column), data_type.sqlType())
    content = _build_content_size(column, data_type) + (_WORD_BYTES + _HEADER_BYTES)
    return F.when(column.isNotNull(), content).otherwise(_WORD_BYTES)


def _build_content_size(value: Column, data_type: T.DataType) -> Column:
    if isinstance(data_type, T.StringType | T.CharType | T.VarcharType | T.BinaryType):
        return F.octet_length(value).cast("double")
    if isinstance(data_type, T.StructType) and _has_unique_names(data_type):
        return _add_sizes([_build_size(value[field.name], field.dataType) for field in data_type])
    if isinstance(data_type, T.MapType):
        keys = _build_elements_size(F.map_keys(value), data_type.keyType)
        return keys + _build_elements_size(F.map_values(value), data_type.valueType)
    if isinstance(data_type, T.ArrayType):
        return _build_elements_size(value, data_type.elementType)
    return F.lit(float("inf"))


def _has_unique_names(struct_type: T.StructType) -> bool:
    """Spark cannot select a field whose name is ambiguous."""
    return len({name.lower() for name in struct_type.names}) == len(struct_type)


def _build_elements_size(array: Column, element_type: T.DataType) -> Column:
    if isinstance(fixed_size := _build_size(array[0], element_type), int):
        return F.size(array).cast("double") * fixed_size
    return F.aggregate(
        array, F.lit(0.0), lambda total, item: total + _build_size(item, element_type)
    )


def _add_sizes(sizes: Sequence[Column | int]) -> Column:
    """Sum `sizes` pairwise: a chain of hundreds of terms overflows Spark's stack."""
    terms = [F.lit(float(sum(size for size in sizes if isinstance(size, int))))]
    terms += [size for size in sizes if not isinstance(size, int)]
    while len(terms) > 1:
        pairs = [terms[start : start + 2] for start in range(0, len(terms), 2)]
        terms = [sum(pair[1:], pair[0]) for pair in pairs]
    return terms[0]
