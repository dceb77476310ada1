"""Serialization of column batches into payloads."""

import numpy as np

from sparkimb.distributed.serialization import deserialize_batches, serialize_in_chunks
from sparkimb.numerics.column_batch import ColumnBatch, NeighborRefs


def test_a_large_batch_with_neighbors_is_split_into_small_payloads():
    row_count, neighbor_count = 40_000, 5
    neighbor_rows = ColumnBatch(
        dense_features=np.arange(row_count * neighbor_count * 28.0).reshape(-1, 28)
    )
    indices = (
        np.random.default_rng(0).permutation(len(neighbor_rows)).reshape(row_count, neighbor_count)
    )
    batch = ColumnBatch(
        row_key=np.arange(row_count), neighbors=NeighborRefs(neighbor_rows, indices)
    )

    records = list(serialize_in_chunks(batch))

    assert batch.nbytes > 40 << 20
    assert max(record["nbytes"][0].as_py() for record in records) < 9 << 20
    restored = ColumnBatch.concat(deserialize_batches(iter(records)))
    np.testing.assert_array_equal(restored["row_key"], batch["row_key"])
    np.testing.assert_array_equal(
        restored["neighbors"]["dense_features"], batch["neighbors"]["dense_features"]
    )
