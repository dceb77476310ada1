"""Readers that share no code with Spark. Each returns a PyArrow table."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder
from pyiceberg.table import StaticTable


def read_delta(directory, version=None):
    """Read through delta-rs's query engine, since its PyArrow reader rejects deletion vectors."""
    table = DeltaTable(str(directory), version=version)
    return pa.table(QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all())


def load_iceberg_table(directory):
    """The current metadata of a table in a Hadoop catalog, or of one that is named by its path."""
    metadata_directory = Path(directory, "metadata")
    version = (metadata_directory / "version-hint.text").read_text().strip()
    return StaticTable.from_metadata(str(metadata_directory / f"v{version}.metadata.json"))


def read_iceberg(directory, snapshot_id=None):
    return load_iceberg_table(directory).scan(snapshot_id=snapshot_id).to_arrow()


def read_s3_parquet(filesystem, uri):
    return pq.read_table(uri.removeprefix("s3a://"), filesystem=filesystem)
