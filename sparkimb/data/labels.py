"""Validation of class labels, and the SQL that identifies a row's class."""

import math
from collections.abc import Sequence
from decimal import Decimal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.collation import (
    attach_collation,
    build_collated_array_sql,
    get_collation,
    has_exact_key,
)
from sparkimb.data.group_hashes import build_representative_value_sql
from sparkimb.data.label_matching import LabelMatcher
from sparkimb.data.row_hash import FLOATING_POINT_TYPES, build_equality_key_sql
from sparkimb.errors import SparkimbError, format_items

Label = bool | int | float | str
MAX_CLASSES = 10_000


def require_label_type(data_type: T.DataType, column_name: str) -> None:
    if not isinstance(data_type, T.NumericType | T.BooleanType | T.StringType):
        raise SparkimbError(
            f"Column {column_name!r} is {data_type.simpleString()}, which is not a class label. "
            "Use an integer, boolean or string column."
        )


def validate_labels(
    values: Sequence[Label | Decimal], column_name: str, field: T.StructField | None = None
) -> list[Label]:
    """Return a column's distinct `values` as Python labels, or raise if they are not classes.

    The labels of a collated `field` have its collation attached, for `LabelMatcher`.
    """
    advice = "this is not a class label. Specify another column, or bin this one first."
    for value in values:
        if isinstance(value, float | Decimal) and (math.isinf(value) or value != int(value)):
            raise SparkimbError(f"Column {column_name!r} holds {value}: {advice}")
    if len(values) > MAX_CLASSES:
        raise SparkimbError(f"Column {column_name!r} has over {MAX_CLASSES:,} values: {advice}")
    if field and (collation := get_collation(field.dataType)):
        return [attach_collation(str(value), collation) for value in values]
    labels = [int(value) if isinstance(value, Decimal) else value for value in values]
    # Adding 0.0 turns -0.0, which is in the same class, into 0.0.
    return [label + 0.0 if isinstance(label, float) else label for label in labels]


def require_two_classes(labels: Sequence[Label], column_name: str, operation: str) -> None:
    if len(labels) < 2:
        raise SparkimbError(
            f"{operation} needs rows of at least two classes in column {column_name!r}. "
            f"Classes found: {format_items(labels)}."
        )


def get_unknown_index(field: T.StructField) -> int | None:
    """Return the index that `StringIndexer(handleInvalid="keep")` gives null and unseen labels.

    It is not a class, although MLlib's probability vectors end in an element for it.
    """
    values = field.metadata.get("ml_attr", {}).get("vals", [])
    is_indexed = isinstance(field.dataType, T.NumericType) and values[-1:] == ["__unknown"]
    return len(values) - 1 if is_indexed else None


def build_missing_value_sql(field: T.StructField) -> str:
    if isinstance(field.dataType, FLOATING_POINT_TYPES):
        return f"({field.name} IS NULL OR isnan({field.name}))"
    return f"({field.name} IS NULL)"


def build_missing_label_sql(field: T.StructField) -> str:
    """Return SQL that is true for null, NaN and the index of `get_unknown_index`."""
    missing = build_missing_value_sql(field)
    unknown_index = get_unknown_index(field)
    return missing if unknown_index is None else f"({missing} OR {field.name} = {unknown_index})"


def build_label_hash_sql(field: T.StructField, frame: DataFrame) -> str:
    """Return SQL for the 64-bit hash that identifies a row's class; null if the label is missing.

    Under an ICU collation, which SQL can compare but not hash, this collects the classes of
    `frame`.
    """
    collation = get_collation(field.dataType)
    key = build_equality_key_sql(field)
    if collation and not has_exact_key(collation):
        classes = frame.filter(f"{field.name} IS NOT NULL").groupBy(field.name)
        rows = (
            classes.agg(F.expr(build_representative_label_sql(field)))
            .limit(MAX_CLASSES + 1)
            .collect()
        )
        if len(rows) <= MAX_CLASSES:  # Otherwise `validate_labels` rejects the column.
            labels = build_collated_array_sql(sorted(row[1] for row in rows), collation)
            key = f"array_position({labels}, {field.name})"
    return f"if({build_missing_label_sql(field)}, NULL, xxhash64({key}))"


def build_representative_label_sql(field: T.StructField) -> str:
    """Return an SQL aggregate for a class's label: if collated, its bytewise minimum spelling."""
    return build_representative_value_sql(field)


def find_label_index(label: Label, labels: Sequence[Label], param_name: str) -> int:
    """Return the index of `label` in `labels`, or raise an error that cites `param_name`."""
    return LabelMatcher(labels).require_index(label, param_name)
