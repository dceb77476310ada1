"""The bounded sample that clusters are trained on. It depends only on the row hashes."""

import numpy as np

from sparkimb.numerics.batch_schema import FEATURE_COLUMNS, IDENTITY_BYTES
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.numerics.runs import factorize_hashes

_SAMPLE_BYTES = 16 << 20


def get_sample_size(row_count: int, value_bytes: int, budget_fraction: float = 1) -> float:
    max_count = budget_fraction * _SAMPLE_BYTES / max(value_bytes, 64)
    return min(row_count, 32 * row_count**0.5, max_count)


class SampleSelector:
    """Selects a sample of each class or, if `row_counts` has one element, of all rows."""

    def __init__(self, row_counts: np.ndarray, value_bytes: int) -> None:
        counts, total_count = row_counts.tolist(), max(1, int(row_counts.sum()))
        sizes = [get_sample_size(count, value_bytes, count / total_count) for count in counts]
        #: The upper bounds on the first 63 bits of `row_hash`.
        self.thresholds = [
            min(int(size / max(count, 1) * 2**63), 2**63 - 1)
            for size, count in zip(sizes, counts, strict=True)
        ]
        self.nbytes = int(sum(sizes) * (IDENTITY_BYTES + value_bytes))

    def __call__(self, rows: ColumnBatch) -> ColumnBatch:
        """Return the distinct rows of the sample, ordered by `row_hash`."""
        if not len(rows):
            return rows
        rows = rows.select("row_hash", "point_hash", "class_index", optional=FEATURE_COLUMNS)
        thresholds = np.array(self.thresholds, np.uint64)
        if len(thresholds) > 1:
            thresholds = thresholds[rows["class_index"]]
        rows = rows.filter(rows["row_hash"][:, 0] >> np.uint64(1) <= thresholds)
        return rows.take(factorize_hashes(rows["row_hash"])[0])
