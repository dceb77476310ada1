"""Arithmetic on Arrow values that float64 cannot represent: longs, decimals, timestamps and arrays.

Only the increment is computed in floating point. A result is null wherever `start` is null.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: Holds the difference of any two decimals of Spark's largest precision, 38.
_WIDE_PRECISION = 40


def interpolate_exact(
    start: pa.Array, end: pa.Array, u: np.ndarray, values_per_row: int
) -> pa.Array:
    """Return `start + u * (end - start)`, or `start` where `end` is null."""
    start_values = _flatten(start, values_per_row)
    end_values = pc.coalesce(_flatten(end, values_per_row), start_values)
    u = np.repeat(u, values_per_row)
    if pa.types.is_decimal(start_values.type):
        difference = pc.subtract(_widen_decimals(end_values), _widen_decimals(start_values))
        step = difference.cast(pa.float64()).fill_null(0).to_numpy() * u
        return _reshape(_add_to_decimals(start_values, step), start)
    origin, target = _to_int64(start_values), _to_int64(end_values)
    # The subtraction may wrap around, and is exact when read as unsigned.
    distance = (np.maximum(origin, target) - np.minimum(origin, target)).view(np.uint64)
    step = np.minimum(np.rint(distance * u).astype(np.uint64), distance).view(np.int64)
    result = np.where(target > origin, origin + step, origin - step)
    return _reshape(_from_int64(result, start_values), start)


def add_exact(start: pa.Array, step: np.ndarray) -> pa.Array:
    """Return start + step, rounded to nearest. `step` has a column for each value of a row."""
    start_values = _flatten(start, step.shape[1])
    if pa.types.is_decimal(start_values.type):
        return _reshape(_add_to_decimals(start_values, step.ravel()), start)
    result = _to_int64(start_values) + np.rint(step.ravel()).astype(np.int64)
    return _reshape(_from_int64(result, start_values), start)


def _get_null_mask(values: pa.Array) -> np.ndarray:
    return values.is_null().to_numpy(zero_copy_only=False)


def _flatten(column: pa.Array, values_per_row: int) -> pa.Array:
    """Concatenate the values of all rows. A null array gives `values_per_row` nulls."""
    if not pa.types.is_list(column.type):
        return column
    indices = column.offsets.to_numpy()[:-1, None] + np.arange(values_per_row)
    null_mask = np.repeat(_get_null_mask(column), values_per_row)
    return column.values.take(pa.array(indices.ravel(), mask=null_mask))


def _reshape(values: pa.Array, template: pa.Array) -> pa.Array:
    """Invert `_flatten`, for as many rows as `template` has."""
    if not pa.types.is_list(template.type):
        return values
    offsets = np.arange(len(template) + 1, dtype=np.int32) * (len(values) // len(template))
    return pa.ListArray.from_arrays(offsets, values, mask=template.is_null()).cast(template.type)


def _widen_decimals(values: pa.Array) -> pa.Array:
    return values.cast(pa.decimal256(_WIDE_PRECISION, values.type.scale))


def _add_to_decimals(values: pa.Array, step: np.ndarray) -> pa.Array:
    widened = _widen_decimals(values)
    return pc.add(widened, pa.array(step).cast(widened.type, safe=False)).cast(values.type)


def _to_int64(values: pa.Array) -> np.ndarray:
    return values.cast(pa.int64()).fill_null(0).to_numpy()


def _from_int64(values: np.ndarray, template: pa.Array) -> pa.Array:
    return pa.array(values, template.type, mask=_get_null_mask(template))
