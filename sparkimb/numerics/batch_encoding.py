"""The binary format of a `ColumnBatch`: a JSON layout, followed by the buffers of its arrays.

A shuffle encodes one batch for each pair of input batch and shard, so the fixed cost matters, and
only Arrow columns use Arrow's IPC format. A pickle read back from `scratch` could execute code.
"""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from sparkimb.numerics.column_batch import ColumnBatch, NeighborRefs

#: Every buffer is padded to a multiple of this. The layout's length takes the first such word.
_ALIGNMENT = 8
#: Narrowing a smaller matrix saves less time than the test takes.
_MIN_NARROWED_VALUES = 1 << 10


def encode_batch(batch: ColumnBatch) -> list[Any]:
    """Return the buffers that form the encoding when concatenated. They are not copied."""
    buffers: list[Any] = []
    layout = json.dumps(_flatten(batch, buffers)).encode()
    padded = [len(layout).to_bytes(_ALIGNMENT)]
    for buffer in (layout, *buffers):
        padded += [buffer, bytes(-len(buffer) % _ALIGNMENT)]
    return padded


def decode_batch(data: Any) -> ColumnBatch:
    """Return the batch that the buffer `data` encodes. Its arrays may be read-only views."""
    view, offset = memoryview(data).cast("B"), 0

    def read_bytes(count: int) -> memoryview:
        nonlocal offset
        start, offset = offset, offset + count + -count % _ALIGNMENT
        return view[start : start + count]

    layout = json.loads(bytes(read_bytes(int.from_bytes(read_bytes(_ALIGNMENT)))))
    return _unflatten(layout, read_bytes)


def _narrow_losslessly(values: np.ndarray) -> np.ndarray:
    """Return a float64 matrix as float32 if that changes no value, as for counts and floats."""
    if values.dtype != np.float64 or values.ndim != 2 or values.size < _MIN_NARROWED_VALUES:
        return values
    with np.errstate(over="ignore"):
        if (values[0].astype(np.float32) != values[0]).any():
            return values
        narrowed = values.astype(np.float32)
    return narrowed if (narrowed == values).all() else values


def _flatten(value: Any, buffers: list[Any]) -> list[Any]:
    """Append the buffers of `value` to `buffers`, and return the layout for `_unflatten`."""
    if isinstance(value, np.ndarray):
        stored = _narrow_losslessly(value)
        buffers.append(stored.ravel().view(np.uint8).data)
        return ["numpy", [value.shape, stored.dtype.str, value.dtype.str]]
    if isinstance(value, ColumnBatch):
        return ["batch", {name: _flatten(item, buffers) for name, item in value.columns.items()}]
    if isinstance(value, NeighborRefs):
        refs = value.compact()
        return ["refs", [_flatten(refs.rows, buffers), _flatten(refs.index, buffers)]]
    if sparse.issparse(value):
        layouts = [_flatten(array, buffers) for array in (value.data, value.indices, value.indptr)]
        return ["csr", [layouts, [int(size) for size in value.shape]]]
    record, sink = pa.record_batch([value], names=["values"]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, record.schema) as writer:
        writer.write_batch(record)
    buffers.append(sink.getvalue())
    return ["arrow", len(buffers[-1])]


def _unflatten(layout: list[Any], read_bytes: Callable[[int], memoryview]) -> Any:
    type_name, details = layout
    if type_name == "numpy":
        shape, stored_dtype, dtype = details
        buffer = read_bytes(math.prod(shape) * np.dtype(stored_dtype).itemsize)
        return np.frombuffer(buffer, stored_dtype).reshape(shape).astype(dtype, copy=False)
    if type_name == "batch":
        return ColumnBatch(**{name: _unflatten(item, read_bytes) for name, item in details.items()})
    if type_name == "refs":
        return NeighborRefs(*[_unflatten(item, read_bytes) for item in details])
    if type_name == "csr":
        csr_arrays = tuple(_unflatten(array, read_bytes).copy() for array in details[0])
        return sparse.csr_matrix(csr_arrays, shape=tuple(details[1]))
    return pa.ipc.open_stream(pa.py_buffer(read_bytes(details))).read_next_batch().column(0)
