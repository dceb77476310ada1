"""Vectorized UDFs that compute a column from a few others; the rest of a row stays in the JVM."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.features import ArrayFeature, VectorFeature
from sparkimb.distributed.serialization import limit_blas_threads

#: Arrow batches are concatenated or split to about this size, which amortizes NumPy's overhead.
_MAX_BATCH_ROWS = 40_000
_MAX_BATCH_VALUES = 1 << 22
_VECTOR_FIELD_TYPES = {
    "type": pa.int8(),
    "indices": pa.list_(pa.int32()),
    "values": pa.list_(pa.float64()),
}


def get_batch_row_count(n_features: int) -> int:
    return max(1, min(_MAX_BATCH_ROWS, _MAX_BATCH_VALUES // max(1, n_features)))


def make_vectorized_udf(
    compute: Callable[[list[np.ndarray]], np.ndarray],
    arguments: Iterable[Column],
    return_type: T.DataType,
    batch_row_count: int,
) -> Column:
    """Return a column that applies `compute` to about `batch_row_count` rows at a time.

    `compute` receives one array for each of `arguments`. If `return_type` is a struct, it returns a
    matrix.
    """

    def compute_batches(batches: Iterator[Any]) -> Iterator[Any]:
        for _, *columns in _concatenate_batches(batches, batch_row_count):
            starts = range(0, len(columns[0]), 2 * batch_row_count)
            chunks = (
                [column[start : start + 2 * batch_row_count] for column in columns]
                for start in starts
            )
            result = np.concatenate([compute(chunk) for chunk in chunks])
            is_struct = isinstance(return_type, T.StructType)
            yield pd.DataFrame(result) if is_struct else pd.Series(result)

    def compute_with_thread_limit(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.Series]:
        yield from limit_blas_threads(compute_batches)(batches)

    udf: Any = F.pandas_udf
    # The dummy argument ensures a tuple: Spark passes a single argument as a bare Series.
    return udf(compute_with_thread_limit, return_type)(F.lit(True), *arguments)


def get_array_arguments(array: ArrayFeature) -> list[str]:
    """Return the SQL of the UDF arguments that `decode_array_arguments` reads."""
    value = array.value_sql
    if isinstance(array, VectorFeature):
        return [f"coalesce({value}.type, 1Y)", f"{value}.indices", f"{value}.values"]
    return [value]


def decode_array_arguments(array: ArrayFeature, arguments: list[np.ndarray]) -> Any:
    if not isinstance(array, VectorFeature):
        return array.from_arrow(pa.array(arguments[0], _VECTOR_FIELD_TYPES["values"]))
    fields = [
        pa.array(values, arrow_type)
        for values, arrow_type in zip(arguments, _VECTOR_FIELD_TYPES.values(), strict=True)
    ]
    return array.from_arrow(pa.StructArray.from_arrays(fields, list(_VECTOR_FIELD_TYPES)))


def _concatenate_batches(
    batches: Iterator[Sequence[pd.Series]], min_rows: int
) -> Iterator[list[np.ndarray]]:
    """Yield the columns of consecutive batches, concatenated until they have `min_rows` rows."""
    pending: list[list[np.ndarray]] = []
    for batch in batches:
        pending.append([series.to_numpy() for series in batch])
        if sum(len(columns[0]) for columns in pending) >= min_rows:
            yield [np.concatenate(chunks) for chunks in zip(*pending, strict=True)]
            pending = []
    if pending:
        yield [np.concatenate(chunks) for chunks in zip(*pending, strict=True)]
