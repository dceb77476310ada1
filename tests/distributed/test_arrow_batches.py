"""A partition of any size reaches Python in Arrow batches of a bounded size."""

from dataclasses import replace

import numpy as np
import pytest

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.serialization import deserialize_batches
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.numerics.column_batch import ColumnBatch

pytestmark = pytest.mark.portable

MIB = 1 << 20


def measure_batches(dataset, read):
    """Return the bytes of each Arrow batch, and the row count that `read` produces from it."""

    def measure(records):
        for record in records:
            row_count = sum(map(len, read(iter([record]))))
            yield ColumnBatch(nbytes=np.array([record.nbytes]), row_count=np.array([row_count]))

    return replace(dataset, read=measure).collect_batch()


@pytest.mark.parametrize("uses_scratch", [False, True])
def test_payloads_of_one_partition_arrive_in_bounded_batches(spark, tmp_path, uses_scratch):
    def make_batches(records):
        for record in records:
            for row_id in record["id"].to_pylist():
                yield ColumnBatch(value=np.full(MIB // 4, row_id))

    storage = IntermediateStorage(spark, str(tmp_path) if uses_scratch else None, MIB)
    stored = BatchDataset(storage, frame=spark.range(0, 48, 1, 1), read=make_batches).materialize()

    batches = measure_batches(stored, deserialize_batches)
    storage.release()

    assert batches["row_count"].sum() == 48 * MIB // 4
    assert batches["nbytes"].max() < 70 * MIB < 96 * MIB <= batches["nbytes"].sum()


def test_wide_rows_of_one_partition_arrive_in_bounded_batches(spark):
    df = spark.range(0, 1_200, 1, 1).selectExpr("array_repeat(double(id), 10000) AS features")
    columns = ColumnResolver(df)
    table = LabeledTable.load(
        columns,
        IntermediateStorage(spark, None, MIB),
        label=None,
        feature_layout=FeatureLayout.find(columns, ["features"], []),
        salt="0",
        on_missing="error",
        stable_input=True,
    )
    scan = table.scan("true", 1_200)

    batches = measure_batches(scan, scan.read)

    assert batches["row_count"].sum() == 1_200
    assert batches["nbytes"].max() < 70 * MIB < 90 * MIB <= batches["nbytes"].sum()
