"""The lifetime of storage handles, observed as directories in `scratch`."""

import pytest

from sparkimb.distributed.storage import IntermediateStorage, StorageHandle

pytestmark = pytest.mark.portable


@pytest.fixture
def storage(spark, tmp_path):
    return IntermediateStorage(spark, str(tmp_path), 1 << 20)


def count_entries(directory):
    return len(list(directory.iterdir()))


def test_leaving_the_block_frees_the_handles_that_were_not_detached(spark, storage, tmp_path):
    with storage:
        storage.persist(spark.range(2))
        output, handle = storage.persist(spark.range(3))
        handle.detach()
        assert count_entries(tmp_path) == 2

    assert count_entries(tmp_path) == 1
    assert output.count() == 3
    storage.release()
    assert count_entries(tmp_path) == 0


def test_an_exception_frees_detached_handles_too(spark, storage, tmp_path):
    with pytest.raises(KeyError), storage:
        storage.persist(spark.range(2))
        storage.copy(spark.range(3))  # A copy is always detached.
        assert count_entries(tmp_path) == 2
        raise KeyError

    assert count_entries(tmp_path) == 0


def test_a_handle_deletes_its_data_once():
    calls = []
    handle = StorageHandle(lambda: calls.append("delete"))

    handle.free()
    handle.free()

    assert calls == ["delete"]
