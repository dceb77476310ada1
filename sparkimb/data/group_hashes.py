"""Hashes of group columns that are equal whenever Spark's GROUP BY finds the values equal."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import and_

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.collation import get_collation, has_exact_key
from sparkimb.data.row_hash import (
    FLOATING_POINT_TYPES,
    build_hash_sql,
    build_key_hash_sql,
    iter_nested_types,
)

_INCOMPARABLE_TYPE_NAMES = ("MapType", "VariantType", "GeometryType", "GeographyType")


def _is_comparable(data_type: T.DataType) -> bool:
    return not any(
        type(nested).__name__ in _INCOMPARABLE_TYPE_NAMES for nested in iter_nested_types(data_type)
    )


def _build_grouping_sql(field: T.StructField) -> str | None:
    """Return SQL to group by if equal values may differ in `build_key_hash_sql`, otherwise None."""
    data_type = field.dataType
    if collation := get_collation(data_type):
        return None if has_exact_key(collation) else field.name
    if isinstance(data_type, T.MapType):  # The order of the entries does not matter.
        is_sortable = _is_comparable(data_type.keyType) and _is_comparable(data_type.valueType)
        return f"sort_array(map_entries({field.name}))" if is_sortable else None
    nested_types = list(iter_nested_types(data_type))[1:]
    # A nested -0.0 equals 0.0, but its JSON differs.
    is_ambiguous = any(
        get_collation(nested) or isinstance(nested, FLOATING_POINT_TYPES) for nested in nested_types
    )
    return field.name if is_ambiguous and _is_comparable(data_type) else None


def _build_wide_hash_sql(field: T.StructField) -> str:
    """Return SQL for a 128-bit hash of `field`. The salts "0" and "1" are frozen."""
    hash0, hash1 = (build_key_hash_sql([field], salt) for salt in ("0", "1"))
    return f"struct({hash0} AS h0, {hash1} AS h1)"


def add_group_hashes(
    frame: DataFrame, fields: Sequence[T.StructField], salts: Mapping[str, str]
) -> DataFrame:
    """Add a hash of the group `fields` for each {column name: salt} in `salts`.

    Where only Spark can compare the values, a group gets the minimum hash of its rows.
    """
    hashes = [f"{build_key_hash_sql(fields, salt)} AS {name}" for name, salt in salts.items()]
    grouping_expressions = [_build_grouping_sql(field) for field in fields]
    if not any(grouping_expressions):
        return frame.selectExpr("*", *hashes)
    keys = [
        sql or _build_wide_hash_sql(field)
        for field, sql in zip(fields, grouping_expressions, strict=True)
    ]
    key_names = [f"group_key{index}" for index in range(len(keys))]
    key_columns = [F.expr(key).alias(name) for key, name in zip(keys, key_names, strict=True)]
    groups = (
        frame.groupBy(*key_columns)
        .agg(F.expr(f"min(struct({', '.join(hashes)})) AS min_hashes"))
        .select(*key_names, "min_hashes.*")
    )
    conditions = (F.expr(f"{key} <=> {name}") for key, name in zip(keys, key_names, strict=True))
    return frame.join(groups.hint("merge"), reduce(and_, conditions), how="inner").drop(*key_names)


def build_representative_value_sql(field: T.StructField) -> str:
    """Return an SQL aggregate that selects the same one of equal values on any partitioning."""
    if get_collation(field.dataType):
        return f"min_by({field.name}, binary({field.name}))"
    if _build_grouping_sql(field):
        return f"min_by({field.name}, {build_hash_sql([field], '')})"
    return f"first({field.name})"
