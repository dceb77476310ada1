"""Shuffles, through an RDD and through a DataFrame as in Spark Connect."""

import numpy as np
import pyarrow as pa
import pytest

from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.exchange import DataFrameExchange
from sparkimb.distributed.serialization import PAYLOAD_SCHEMA, deserialize_batches, serialize_tagged
from sparkimb.distributed.shuffle import ShardedDataset
from sparkimb.distributed.spark_compat import jvm
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.numerics.column_batch import ColumnBatch

SHARD_COUNT = 3


def make_range(storage, row_count, on_read=lambda: None):
    def read(records):
        on_read()
        for record in records:
            yield ColumnBatch(value=record["id"].to_numpy())

    return BatchDataset(storage, frame=storage.spark.range(0, row_count, 1, 2), read=read)


def partition_by_remainder(batch):
    return batch, np.arange(len(batch)), batch["value"] % SHARD_COUNT


def sum_both_sides(shard_id, rows, probe_batches):
    probe_sum = sum(batch["value"].sum() for batch in probe_batches)
    yield ColumnBatch(sums=np.array([[shard_id, rows["value"].sum(), probe_sum]]))


@pytest.mark.portable
@pytest.mark.parametrize("uses_rdds", [True, False])
def test_cogroups_see_both_sides_and_read_the_build_side_once(
    spark, monkeypatch, tmp_path, uses_rdds
):
    if not uses_rdds:
        monkeypatch.setattr(jvm, "has_jvm", lambda _: False)
    log_path = tmp_path / "reads"

    def log_read():
        with log_path.open("a") as log:
            log.write("r")

    with IntermediateStorage(spark, None if uses_rdds else str(tmp_path), 1) as storage:
        rows = make_range(storage, 2, log_read)
        shards = ShardedDataset(rows, SHARD_COUNT, partition_by_remainder, is_reused=True)
        results = [
            shards.cogroup(make_range(storage, count), partition_by_remainder, sum_both_sides)
            for count in (6, 9)
        ]
        sums = [sorted(result.collect_batch()["sums"].tolist()) for result in results]

    assert sums == [[[0, 0, 3], [1, 1, 5], [2, 0, 7]], [[0, 0, 9], [1, 1, 12], [2, 0, 15]]]
    assert log_path.read_text() == "rr"


def test_a_dataframe_shuffle_does_not_depend_on_payload_arrival_order(spark):
    """Spark fails a job if a task that is rerun after executor loss produces other bytes."""
    records = serialize_tagged((0, ColumnBatch(value=np.array([value]))) for value in range(6))
    payload_rows = pa.Table.from_batches(records).to_pylist()

    def collect_values(input_rows):
        frame = DataFrameExchange(spark.createDataFrame(input_rows, PAYLOAD_SCHEMA), 2).read()
        dataset = BatchDataset(
            IntermediateStorage(spark, None, 1), None, frame, deserialize_batches
        )
        return dataset.collect_batch()["value"].tolist()

    expected = collect_values(payload_rows)

    assert sorted(expected) == [0, 1, 2, 3, 4, 5]
    assert collect_values(payload_rows[::-1]) == expected
