"""Small test inputs, and a sampler runner that verifies the report of every call."""

import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from sparkimb import SparkimbWarning
from sparkimb.sampling.cleaning import CleaningSampler, RowSelection

LARGE_OFFSET = 1_700_000_000_000
PROVENANCE_PARAMS = {"id_col": "id", "provenance_col": "origin"}


def make_1d_dataframe(spark, classes, x_type="double", label_type="int"):
    """Return rows (id, x, label) from {label: values of x}."""
    convert = float if x_type == "double" else lambda x: x
    pairs = [(x, label) for label, values in classes.items() for x in values]
    rows = [(i, x if x is None else convert(x), label) for i, (x, label) in enumerate(pairs)]
    return spark.createDataFrame(rows, f"id long, x {x_type}, label {label_type}")


def make_dataframe(spark, points, labels):
    """Return rows (id, features, label), where id is the index in `points`."""
    rows = zip(range(len(labels)), points.tolist(), labels.tolist(), strict=True)
    return spark.createDataFrame(list(rows), "id long, features array<double>, label int")


@dataclass(frozen=True)
class SyntheticDataset:
    """Overlapping classes on an integer grid, on which float64 distances are exact.

    A small `levels` produces ties and duplicates. `offset` shifts every row, and `gap` shifts half
    of them, so that centering alone cannot make float32 precise enough.
    """

    seed: int = 0
    n_features: int = 2
    levels: int = 1_000_000
    offset: int = 0
    gap: int = 0
    sizes: tuple = (70, 24)

    @property
    def labels(self):
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def points(self):
        rng = np.random.default_rng(self.seed)
        grid = rng.integers(self.levels, size=(sum(self.sizes), self.n_features))
        grid[:, 0] += self.labels * (self.levels // 4)
        grid[::2, -1] += self.gap
        return (grid + self.offset).astype(float)

    def to_dataframe(self, spark):
        return make_dataframe(spark, self.points, self.labels)

    def to_dataframe_with_empty_partitions(self, spark):
        return self.to_dataframe(spark).repartition(4, "label")


TIED = SyntheticDataset(seed=1, n_features=2, levels=6, offset=LARGE_OFFSET, sizes=(60, 30, 16))
BIMODAL = SyntheticDataset(seed=2, n_features=24, levels=4, offset=-LARGE_OFFSET, gap=10**7)
TIE_FREE = SyntheticDataset(seed=3, n_features=3, sizes=(90, 40, 25))

synthetic_datasets = st.builds(
    SyntheticDataset,
    seed=st.integers(0, 2**32),
    n_features=st.sampled_from([1, 2, 5, 24]),
    levels=st.sampled_from([12, 2, 5, 1_000_000]),
    offset=st.sampled_from([LARGE_OFFSET, 0, -(10**9)]),
    gap=st.sampled_from([0, 10**7]),
    sizes=st.sampled_from([(70, 24), (60, 30, 14)]),
)


def to_multiset(rows):
    """Return a multiset of row reprs, which compare NaN, maps and sparse vectors as stored."""
    return Counter(repr(tuple(row)) for row in rows)


@dataclass
class SamplerOutcome:
    data: object
    report: object
    rows: list

    @property
    def synthetic_rows(self):
        return [row for row in self.rows if row["origin"] and row["origin"]["is_new"]]

    @property
    def base_sample_counts(self):
        return Counter(row["origin"]["source_id"] for row in self.synthetic_rows)

    def get_kept_mask(self, row_count):
        """Return which of the ids 0 to `row_count` - 1 are in the output."""
        ids = [row["id"] for row in self.rows]
        assert len(set(ids)) == len(ids)
        return np.isin(np.arange(row_count), ids)

    def get_x_values(self, label):
        return sorted(row["x"] for row in self.rows if row["label"] == label)


def run_sampler(sampler, df, **params):
    """Resample and collect. The report must match both the rows and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SparkimbWarning)
        result = sampler(**params).resample(df)
    warning_messages = [
        str(warning.message) for warning in caught if warning.category is SparkimbWarning
    ]
    assert warning_messages == result.report.adjustments
    rows = result.data.collect()
    labels = (row[params.get("label_col", "label")] for row in rows)
    assert Counter(label for label in labels if label is not None) == Counter(result.report.after)
    return SamplerOutcome(result.data, result.report, rows)


def get_rows_in_key_order(df):
    """Return the features and class indices, sorted by the seeded row keys that break ties."""
    batches = []

    class RowCollector(CleaningSampler):
        def _clean(self, cleaning, points):
            batches.append(points.get_rows(range(len(points.counts))).collect_batch())
            return RowSelection(points.get_rows([]), keep=False)

    RowCollector().resample(df)
    rows = batches[0].take(np.argsort(batches[0]["row_key"]))
    return rows["dense_features"], rows["class_index"]


def assert_kept_rows(outcome, points, labels, kept):
    """Compare rows by value, because duplicates have no id to distinguish them."""
    expected = zip(points[kept].tolist(), labels[kept].tolist(), strict=True)
    assert to_multiset((row.features, row.label) for row in outcome.rows) == to_multiset(expected)
