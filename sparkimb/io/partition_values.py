"""Partition columns whose inferred type would change the values in the directory names."""

import re

from pyspark.sql import types as T

from sparkimb.io.file_set import FileSet
from sparkimb.progress import log_phase

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = r"0|-?[1-9]\d*"
_DATE = r"\d{4}-\d\d-\d\d"
_TIMESTAMP = rf"{_DATE} \d\d:\d\d:\d\d(\.\d)?"
#: The spellings that Spark itself writes for each type.
_CANONICAL_FORMS = {
    "date": _DATE,
    "timestamp": _TIMESTAMP,
    "timestamp_ntz": _TIMESTAMP,
    "time": r"\d\d:\d\d:\d\d(\.\d+)?",
}


def preserve_partition_values(schema: T.StructType, files: FileSet) -> T.StructType:
    """Return `schema` with the string type for columns such as zip=0042 and version=1.10."""
    fields = []
    for field in schema:
        if field.name in files.partition_columns and not isinstance(field.dataType, T.StringType):
            values = files.get_partition_values(field.name) - {_NULL_VALUE}
            if not _is_lossless(values, field.dataType):
                log_phase(
                    f"Reading the partition column {field.name!r} as text, to keep its values"
                )
                field = T.StructField(field.name, T.StringType())
        fields.append(field)
    return T.StructType(fields)


def _is_lossless(values: set[str], data_type: T.DataType) -> bool:
    if isinstance(data_type, T.DoubleType):
        is_distinct = len({value.removesuffix(".0") for value in values}) == len(values)
        return is_distinct and all(map(_is_canonical_double, values))
    pattern = _CANONICAL_FORMS.get(data_type.typeName(), _INTEGER)
    return all(re.fullmatch(pattern, value) for value in values)


def _is_canonical_double(value: str) -> bool:
    if re.fullmatch(r"-?([1-9]\.(0|\d*[1-9])E-?[1-9]\d*|Infinity)|NaN", value):
        return True
    is_decimal = re.fullmatch(r"-?\d+(\.\d+)?", value)
    return bool(is_decimal) and repr(float(value)) in (value, f"{value}.0")
