"""Tables that only the cluster checks use."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.generators import generate_manifold, to_arrow_table
from benchmarks.workloads import write_table

SKEW_TYPES = ("identical rows", "identical features", "tight cluster")


def write_skewed_table(
    skew: str, row_count: int, directory: Path, minority_fraction: float = 0.05
) -> Path:
    """Write a table with many rows at one point, and too many features for a tree search."""
    x, y = generate_manifold(row_count, 12, 3, minority_fraction)
    # Shrink half the table to a millionth of the range on each axis.
    if skew == "tight cluster":
        x[::2] = x[1] + 1e-6 * x[::2]
    else:
        x[:] = x[0]
    write_table((x, y), directory)
    if skew == "identical features":
        for index, file in enumerate(sorted(directory.iterdir())):
            file_table = pq.read_table(file)
            ids = pa.array(index * row_count + np.arange(len(file_table)))
            pq.write_table(file_table.append_column("id", ids), file)
    return directory


def write_passthrough_table(row_count: int, minority_fraction: float, directory: Path) -> Path:
    """28 features, with an id and a string column that are not features."""
    ids = np.arange(row_count)
    merchants = pa.array([f"merchant {index}" for index in range(50_000)]).take(ids % 50_000)
    table = to_arrow_table(generate_manifold(row_count, 28, 12, minority_fraction))
    write_table(table.append_column("id", [ids]).append_column("merchant", [merchants]), directory)
    return directory
