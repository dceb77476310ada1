"""A batch survives encoding bit for bit."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from sparkimb.numerics.batch_encoding import decode_batch, encode_batch
from sparkimb.numerics.column_batch import ColumnBatch


@pytest.mark.parametrize("row_count", [0, 1, 7])
def test_every_type_of_column_is_restored(row_count):
    rng = np.random.default_rng(row_count)
    arrays = {
        "flags": rng.random(row_count) < 0.5,
        "strided": rng.integers(0, 2**64, (row_count, 6), np.uint64)[:, ::2],
        "no_columns": np.empty((row_count, 0)),
        "transposed": rng.random((3, row_count)).T,
    }
    strings = pa.array([None, *"abcdefgh"])[1 : row_count + 1]
    matrix = sparse.csr_matrix(rng.poisson(0.3, (row_count, 5)).astype(float))

    batch = decode_batch(b"".join(encode_batch(ColumnBatch(s=strings, m=matrix, **arrays))))

    assert batch["s"].equals(strings)
    np.testing.assert_array_equal(batch["m"].toarray(), matrix.toarray())
    for name, expected in arrays.items():
        assert (batch[name].dtype, batch[name].shape) == (expected.dtype, expected.shape)
        np.testing.assert_array_equal(batch[name], expected)


@pytest.mark.parametrize(
    ("last_value", "bytes_per_value"),
    [(-0.0, 4), (np.inf, 4), (2**24 + 1, 8), (1e300, 8), (1e-300, 8), (np.nan, 8)],
)
def test_doubles_are_narrowed_only_without_loss(last_value, bytes_per_value):
    values = np.arange(4000.0).reshape(-1, 4)
    values[-1, -1] = last_value

    encoded = b"".join(encode_batch(ColumnBatch(values=values)))

    assert len(encoded) // values.size == bytes_per_value
    assert decode_batch(encoded)["values"].tobytes() == values.tobytes()
