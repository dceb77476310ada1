"""A `BatchDataset` gives the same rows on the driver and in Spark."""

import numpy as np
import pytest

from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.numerics.column_batch import ColumnBatch

pytestmark = pytest.mark.portable

VALUES = list(range(100))


@pytest.fixture(params=["local", "spark"])
def dataset(request, spark):
    """The rows of `VALUES`. In Spark they are lazy, and too large to be collected."""
    is_local = request.param == "local"
    with IntermediateStorage(spark, None, 1 << 20 if is_local else 1) as storage:
        yield make_local(storage, VALUES) if is_local else make_lazy(storage)


def make_local(storage, values):
    return BatchDataset.from_batch(storage, ColumnBatch(value=np.array(values)))


def make_lazy(storage):
    def read(records):
        for record in records:
            yield ColumnBatch(value=record["id"].to_numpy())

    return BatchDataset(storage, frame=storage.spark.range(0, len(VALUES), 1, 2), read=read)


def collect_values(dataset):
    return sorted(dataset.collect_batch()["value"].tolist())


def test_map_and_filter_compose(dataset):
    doubled = dataset.map(lambda batch: ColumnBatch(value=2 * batch["value"]))

    assert collect_values(doubled.filter(lambda batch: batch["value"] < 7)) == [0, 2, 4, 6]


def test_a_function_may_return_several_batches(dataset):
    assert collect_values(dataset.map(lambda batch: [batch, batch])) == sorted(2 * VALUES)


def test_a_function_never_receives_an_empty_batch(dataset):
    empty = dataset.filter(lambda batch: batch["value"] < 0)

    result = empty.map(lambda batch: batch.select("unknown")).materialize()

    assert len(result) == 0
    assert result.is_known_empty


def test_union_keeps_duplicates_and_is_materialized(dataset):
    result = dataset.union(make_local(dataset.storage, [0, 500]))

    assert len(result) == len(VALUES) + 2
    assert collect_values(result) == [0, *VALUES, 500]


def test_materialize_measures_the_rows_once(dataset):
    materialized = dataset.materialize()

    assert len(materialized) == len(VALUES)
    assert materialized.nbytes >= 8 * len(VALUES)
    assert (materialized.batch is None) == (dataset.batch is None)
    assert materialized.materialize() is materialized
    assert collect_values(materialized) == VALUES


@pytest.mark.parametrize("group_count", [3, 1_000], ids=["summed on the driver", "many groups"])
def test_count_by_group_skips_rows_in_no_group(dataset, group_count):
    counts = dataset.count_by_group(lambda batch: batch["value"] % 3 - 1, group_count)

    assert counts.tolist() == [33, 33] + [0] * (group_count - 2)


def test_a_lazy_dataset_has_no_size_and_becomes_local_if_it_fits(spark):
    with IntermediateStorage(spark, None, 1 << 20) as storage:
        lazy = make_lazy(storage)

        assert not isinstance(lazy, MaterializedDataset)
        with pytest.raises(TypeError, match="has no len"):
            len(lazy)
        assert sorted(lazy.materialize().batch["value"].tolist()) == VALUES
