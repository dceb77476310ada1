"""JSON numbers that Spark's inferred schema would round to a double or turn into text."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.errors import SparkimbError
from sparkimb.io.values.cells import CellStats, aggregate_cells
from sparkimb.io.values.column_types import ColumnProfile

#: The keys that lead to a primitive value, with "[]" for the elements of an array.
LeafPath = tuple[str, ...]

_ELEMENT = "[]"
#: A private-use character, which distinguishes a quoted number from a string.
_NUMBER_MARKER = "\ue000"
#: Group 1 is everything before the next number outside a string, and group 2 is that number.
_NEXT_NUMBER = (
    r"""\G((?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[^"'\d-]++|-(?!\d))*+)(-?\d[\d.eE+-]*+)"""
)
_LONG_NUMBER = r"-?(?:\d{15}|[0.]*+(?:\d\.?){18})"


def build_candidate_pattern(schema: T.StructType) -> str:
    """Return a fast regular expression that matches each document with such a number, and more."""
    # The prefixes after which any number, or only a long one, may be lossy. (?!) never matches.
    any_number, long_number = {"(?!)"}, {"(?!)"}
    for path, leaf_type in _list_leaves(schema):
        # Other characters of a key may be escaped in the file.
        key_end = re.escape(re.split("[^A-Za-z0-9_ .-]", path[-1])[-1])
        prefix = r"[\[,]" if path[-1] == _ELEMENT else rf"{key_end}[\"']\s*:"
        if isinstance(leaf_type, T.StringType) and len(path) == 1:
            any_number.add(prefix)
        elif isinstance(leaf_type, T.DoubleType | T.StringType):
            long_number.add(prefix)
    # The lookahead skips the per-key search in most documents.
    return (
        rf"(?s)(?:{'|'.join(sorted(any_number))})\s*-?\d"
        rf"|^(?=.*?[:\[,]\s*{_LONG_NUMBER}).*?(?:{'|'.join(sorted(long_number))})\s*{_LONG_NUMBER}"
    )


def infer_exact_schema(
    documents: DataFrame, schema: T.StructType, options: Mapping[str, str]
) -> tuple[T.StructType, list[str]]:
    """Return `schema` with decimals where doubles round, and the string columns with numbers."""
    leaves = [
        (path, leaf_type)
        for path, leaf_type in _list_leaves(schema)
        if isinstance(leaf_type, T.DoubleType | T.StringType)
    ]
    # Spark returns the exact digits of a number only if it is in quotes.
    quoted = F.regexp_replace("text", _NEXT_NUMBER, f'$1"{_NUMBER_MARKER}$2"')
    text_schema = T.ArrayType(_replace_leaves(schema, lambda *_: T.StringType()))
    parsed = F.from_json(quoted, text_schema, dict(options) or None)
    records = documents.select(parsed.alias("records"))
    arrays = F.array(*(_select_values(F.col("records"), path) for path, _ in leaves))
    cells = (
        records.select(F.posexplode(arrays).alias("leaf", "values"))
        .select("leaf", F.explode("values").alias("value"))
        .where(F.col("value").startswith(_NUMBER_MARKER))
        .select("leaf", F.expr("substring(value, 2)").alias("cell"))
    )
    decimals: dict[LeafPath, T.DataType] = {}
    mixed_columns = []
    for index, *aggregates in sorted(cells.groupBy("leaf").agg(*aggregate_cells("cell")).collect()):
        (path, leaf_type), stats = leaves[index], CellStats(*aggregates)
        name = ".".join(key for key in path if key != _ELEMENT)
        if isinstance(leaf_type, T.DoubleType):
            if ColumnProfile(name, "exact", {".": stats}).infer_number_type() != "double":
                decimals[path] = T.DecimalType(38, stats.max_fraction_digits)
        elif stats.precision_loss_example and stats.max_fraction_digits:
            # Spark 3.5 converts such a number to text by way of a double.
            raise SparkimbError(
                f"Column {name!r} mixes numbers, such as {stats.precision_loss_example}, with "
                "other values. Give it one type, with null for a missing value."
            )
        elif len(path) == 1:
            mixed_columns.append(name)
    return _replace_leaves(schema, lambda path, type_: decimals.get(path, type_)), mixed_columns


def _list_leaves(
    data_type: T.DataType, path: LeafPath = ()
) -> Iterator[tuple[LeafPath, T.DataType]]:
    if isinstance(data_type, T.StructType):
        for field in data_type:
            yield from _list_leaves(field.dataType, (*path, field.name))
    elif isinstance(data_type, T.ArrayType):
        yield from _list_leaves(data_type.elementType, (*path, _ELEMENT))
    else:
        yield path, data_type


def _replace_leaves(
    data_type: T.DataType,
    replace: Callable[[LeafPath, T.DataType], T.DataType],
    path: LeafPath = (),
) -> Any:
    if isinstance(data_type, T.StructType):
        types = {f.name: _replace_leaves(f.dataType, replace, (*path, f.name)) for f in data_type}
        return T.StructType([T.StructField(name, type_) for name, type_ in types.items()])
    if isinstance(data_type, T.ArrayType):
        return T.ArrayType(_replace_leaves(data_type.elementType, replace, (*path, _ELEMENT)))
    return replace(path, data_type)


def _select_values(records: Column, path: LeafPath) -> Column:
    """Return one flat array of the values at `path` in an array of records."""
    values = records
    for key in path:
        values = F.flatten(F.array_compact(values)) if key == _ELEMENT else values.getField(key)
    return values
