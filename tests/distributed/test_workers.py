"""The state that a task leaves in a Python worker, which Spark reuses."""

import gc
import sys
from types import ModuleType

import pyarrow as pa
import pytest

from sparkimb.distributed.serialization import limit_blas_threads


def test_gc_freeze_runs_only_in_a_task_that_follows_an_import(spark):
    def run_tasks(records):
        list(records)
        empty_task = limit_blas_threads(lambda _: iter([]))
        list(empty_task(iter([])))  # The first task may import modules.
        earlier_object = [records]
        sys.modules["newly_imported_module"] = ModuleType("newly_imported_module")
        list(empty_task(iter([])))
        later_object = [records]
        list(empty_task(iter([])))
        collectable_ids = set(map(id, gc.get_objects()))
        is_frozen = [id(item) not in collectable_ids for item in (earlier_object, later_object)]
        yield pa.record_batch([is_frozen], ["is_frozen"])

    rows = spark.range(1, numPartitions=1).mapInArrow(run_tasks, "is_frozen boolean")
    assert rows.collect() == [(True,), (False,)]


@pytest.mark.portable
def test_workers_import_pyspark_from_its_directory_and_not_from_the_zip_file(spark):
    def get_pyspark_path(_):
        yield pa.record_batch([[sys.modules["pyspark"].__file__]], ["path"])

    paths = spark.range(0, 1, 1, 1).mapInArrow(get_pyspark_path, "path string").collect()

    assert paths == [(sys.modules["pyspark"].__file__,)]
