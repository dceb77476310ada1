"""Minimal Spark operations on a table, whose times bound any implementation from below."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import pyarrow as pa

from benchmarks.case import Baseline
from benchmarks.context import MASTER, BenchmarkContext, write_noop
from benchmarks.processes import run_process

#: Tables with the same rows in few files. Synthetic rows need not have the input's partitioning.
_COMPACT_TABLES = {"many-partitions": "plain"}


def _transfer_to_python(context: BenchmarkContext, table: str) -> None:
    # Nested so that it is pickled by value, and workers need not import this package.
    def count_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_pydict({"rows": [sum(batch.num_rows for batch in batches)]})

    write_noop(context.read(table).mapInArrow(count_rows, "rows long"))


def _write_parquet(context: BenchmarkContext, table: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        context.read(table).write.parquet(f"{directory}/rows")


def _run_one_row_job(context: BenchmarkContext, table: str) -> None:
    write_noop(context.spark.range(1, numPartitions=1))


@cache
def list_extra_files(context: BenchmarkContext, table: str) -> list[str]:
    """Return input files with as many rows as oversampling adds, rounded down to a whole file."""
    class_counts = context.read_pandas(table, ["label"])["label"].value_counts()
    added_fraction = (class_counts.max() - class_counts).sum() / class_counts.sum()
    files = sorted(context.get_table_directory(_COMPACT_TABLES.get(table, table)).iterdir())
    return [str(files[index % len(files)]) for index in range(int(added_fraction * len(files)))]


def _run_floor(context: BenchmarkContext, table: str) -> None:
    """Scan the input, then send an oversampler's number of rows to the sink that sparkimb uses."""
    df = context.read(table)
    write_noop(df)
    extra_df = context.spark.read.schema(df.schema).parquet(*list_extra_files(context, table))
    write_noop(df.union(extra_df))


def _run_bare_script(context: BenchmarkContext, table: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        run_process(
            *(sys.executable, "-m", "benchmarks.jobs.bare_script", MASTER, Path(directory, "rows")),
            context.get_table_directory(table),
            *list_extra_files(context, table),
        )


SCAN = Baseline("scan", lambda context, table: write_noop(context.read(table)))
ONE_ROW_JOB = Baseline("one-row job", _run_one_row_job)
FLOOR = Baseline("floor", _run_floor)
BARE_SCRIPT = Baseline("bare PySpark script", _run_bare_script)
#: By the field of a table's record.
LOWER_BOUNDS = {
    "scan_seconds": SCAN,
    "transfer_seconds": Baseline("transfer to Python", _transfer_to_python),
    "write_seconds": Baseline("write", _write_parquet),
}
