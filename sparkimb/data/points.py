"""A table's rows as points, collected to the driver if they fit, and their distance metric."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa

from sparkimb.data.indicators import (
    CategoricalColumns,
    find_indicators,
    may_have_indicators,
    summarize_distinct_values,
)
from sparkimb.data.point_layout import PointLayout
from sparkimb.data.point_sample import SampleSelector
from sparkimb.data.row_keys import deduplicate_rows, expand_duplicates, get_unique_row_ids
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset, collect_tagged
from sparkimb.distributed.serialization import TaggedBatch, coalesce_batches
from sparkimb.distributed.shuffle import collect_chunked, hash_join, map_groups
from sparkimb.numerics.batch_schema import IDENTITY_BYTES
from sparkimb.numerics.column_batch import ColumnBatch, get_class_indices
from sparkimb.numerics.distance import (
    ScaledEuclidean,
    compute_moments,
    fit_metric,
    make_unscaled_metric,
)
from sparkimb.numerics.runs import factorize_hashes, find_hash_indices
from sparkimb.progress import log_phase

_HEAD_ROWS = 64
#: Spark generates no code for a wider table, which makes each scan several times slower.
_MAX_RESCANNED_COLUMNS = 100


class _ScanTag(IntEnum):
    """The types of batch that the first scan produces."""

    #: These two stay in storage. The first has the classes that are likely to be queries.
    STORED_ROWS = 0
    STORED_MAJORITY_ROWS = 1
    COLLECTED_ROWS = 2
    SAMPLE = 3
    MOMENTS = 4
    DISTINCT_VALUES = 5
    MISSING_VALUE = 6


def filter_classes(rows: BatchDataset, classes: Sequence[int]) -> BatchDataset:
    class_indices = np.array(classes, np.int32)
    return rows.filter(lambda batch: np.isin(batch["class_index"], class_indices))


def count_by_class(rows: BatchDataset, n_classes: int) -> np.ndarray:
    return rows.count_by_group(get_class_indices, n_classes)


def drop_duplicate_keys(rows: MaterializedDataset) -> MaterializedDataset:
    """Return each of the keyed `rows` once."""

    def take_first_rows(batch: ColumnBatch) -> ColumnBatch:
        return batch.take(factorize_hashes(get_unique_row_ids(batch))[0])

    return map_groups(rows, "row_key", rows.nbytes, take_first_rows).materialize()


def isin_rows(rows: ColumnBatch, others: ColumnBatch) -> np.ndarray:
    """Return a mask of the keyed `rows` that are also in `others`."""
    if not len(others):
        return np.zeros(len(rows), bool)
    keys = np.sort(others["row_key"])
    is_member = keys[np.searchsorted(keys[:-1], rows["row_key"])] == rows["row_key"]
    candidate_ids = get_unique_row_ids(rows.select("row_hash", "row_key").filter(is_member))
    is_member[is_member.copy()] = find_hash_indices(candidate_ids, get_unique_row_ids(others)) >= 0
    return is_member


def semi_join(rows: BatchDataset, included_rows: MaterializedDataset) -> MaterializedDataset:
    return hash_join(
        rows, included_rows, "row_key", lambda batch, others: batch.filter(isin_rows(batch, others))
    ).materialize()


def anti_join(rows: BatchDataset, excluded_rows: MaterializedDataset) -> MaterializedDataset:
    return hash_join(
        rows,
        excluded_rows,
        "row_key",
        lambda batch, others: batch.filter(~isin_rows(batch, others)),
    ).materialize()


@dataclass
class PointSet:
    """Rows to search or select from. `counts` has the row count of each class."""

    #: All rows. They may not have a `row_key` yet.
    dataset: MaterializedDataset
    counts: np.ndarray
    #: The column that partitions the rows of an oversized cluster. Duplicates share a partition
    #: only if they may have no `row_key` yet.
    split_key: ClassVar[str] = "row_key"

    @staticmethod
    def from_dataset(rows: BatchDataset, n_classes: int) -> "PointSet":
        rows = rows.materialize()
        return PointSet(rows, count_by_class(rows, n_classes))

    def get_rows(self, classes: Sequence[int]) -> MaterializedDataset:
        """Return the keyed rows of `classes`."""
        return filter_classes(self.dataset, classes).materialize()

    def get_sample(self, row_counts: np.ndarray, value_bytes: int) -> ColumnBatch:
        """Return the rows that `SampleSelector` selects."""
        select = SampleSelector(row_counts, value_bytes)
        return select(collect_chunked(self.dataset.map(select), "row_hash", select.nbytes))


class TablePointSet(PointSet):
    """One scan validates the features, computes their moments and collects the classes that fit.

    If `requested_classes` is given, no other class will be read. `scale` is None if no metric is
    needed. The same scan stores the rows of the other classes that are likely to be queries.
    """

    split_key = "row_hash"

    def __init__(
        self, table: LabeledTable, scale: str | None, requested_classes: Sequence[int] | None = None
    ) -> None:
        assert isinstance(table.feature_layout, PointLayout)
        self._table = table
        self._layout = layout = table.feature_layout
        self._scale = scale
        self.counts = table.complete_counts
        row_count = int(self.counts.sum())
        storage = table.storage

        candidates = range(len(self.counts)) if requested_classes is None else requested_classes
        classes_by_size = sorted(candidates, key=lambda class_index: self.counts[class_index])
        fits_on_driver = (
            np.cumsum(self.counts[classes_by_size]) * table.row_bytes
            <= storage.limits.max_driver_bytes
        )
        self._collected_classes = classes_by_size[: fits_on_driver.sum()]
        collects_all = len(self._collected_classes) == len(self.counts)

        #: The classes whose rows the scan outputs under each tag.
        self._classes_by_tag = {_ScanTag.COLLECTED_ROWS: self._collected_classes}
        searches_all = requested_classes is None and not collects_all and bool(layout.features)
        # Reading the stored rows is faster than a second scan, unless the first can skip them.
        stores_all = searches_all and (
            self._needs_moments or len(table.columns.fields) > _MAX_RESCANNED_COLUMNS
        )
        query_classes = classes_by_size[:-1] if requested_classes is None else classes_by_size
        if stores_all or (layout.features and len(query_classes) > len(self._collected_classes)):
            self._classes_by_tag[_ScanTag.STORED_ROWS] = query_classes
        if stores_all:
            self._classes_by_tag[_ScanTag.STORED_MAJORITY_ROWS] = classes_by_size[-1:]

        self.value_bytes = table.row_bytes - IDENTITY_BYTES
        selector = SampleSelector(np.array([row_count]), self.value_bytes)
        collected_bytes = int(self.counts[self._collected_classes].sum()) * table.row_bytes
        fits_in_result = collected_bytes + selector.nbytes <= storage.limits.max_message_bytes
        self._sample_selector = selector if searches_all and fits_in_result else None

        log_phase("Reading features" if layout.features else "Reading row keys")
        self._scan_features()
        if collects_all:
            self.dataset = BatchDataset.from_batch(storage, self._collected_rows)
        else:
            rows = self._read_classes(classes_by_size) if stores_all else table.scan("true", 0)
            self.dataset = rows.with_size(row_count, row_count * table.row_bytes)

    @property
    def _needs_moments(self) -> bool:
        layout = self._layout
        is_scaled = self._scale == "standard" or (self._scale == "auto" and bool(layout.numbers))
        has_categories = bool(layout.categories or len(layout.categorical_features.indices))
        return self._scale is not None and (is_scaled or has_categories)

    def _scan_features(self) -> None:
        table, needs_moments, selector = self._table, self._needs_moments, self._sample_selector
        classes_by_tag = self._classes_by_tag
        classes = sorted(set().union(*classes_by_tag.values()))
        self._scanned_all_rows = needs_moments or len(classes) == len(self.counts)
        conditions = [
            "true" if self._scanned_all_rows else "has_missing",
            table.build_class_filter_sql(classes),
        ]
        if selector:
            conditions.append(f"shiftrightunsigned(row_hash0, 1) <= {selector.thresholds[0]}L")
        scan = table.scan(" OR ".join(conditions), 0, check=True)
        read = scan.read

        def summarize_partition(records: Iterator[pa.RecordBatch]) -> Iterator[TaggedBatch]:
            error_markers: list[ColumnBatch] = []

            def iter_complete_batches() -> Iterator[ColumnBatch]:
                for batch in read(records):
                    if "has_missing" in batch:
                        error_markers[:] = [batch]
                    else:
                        yield batch

            for batch in coalesce_batches(iter_complete_batches()):
                for tag, class_indices in classes_by_tag.items():
                    rows = batch.filter(np.isin(batch["class_index"], class_indices))
                    yield tag, deduplicate_rows(rows) if tag is _ScanTag.COLLECTED_ROWS else rows
                if needs_moments:
                    yield _ScanTag.MOMENTS, compute_moments(batch)
                if "dense_features" in batch:
                    yield _ScanTag.DISTINCT_VALUES, summarize_distinct_values(batch)
                if selector:
                    yield _ScanTag.SAMPLE, selector(batch)
            yield from ((_ScanTag.MISSING_VALUE, marker) for marker in error_markers)

        results: dict[int, list[ColumnBatch]] = defaultdict(list)
        if classes or table.feature_layout.features:
            payloads = scan.to_tagged_payloads(summarize_partition)
            if _ScanTag.STORED_ROWS in classes_by_tag:
                self._stored_payloads, self._handle = table.storage.persist(payloads)
                payloads = self._stored_payloads.filter(f"tag >= {_ScanTag.COLLECTED_ROWS:d}")
            for tag, batch in collect_tagged(payloads):
                results[tag].append(batch)
        if results[_ScanTag.MISSING_VALUE]:
            raise table.build_missing_error()
        self._moments = ColumnBatch.concat(results[_ScanTag.MOMENTS])
        self._distinct_values = ColumnBatch.concat(results[_ScanTag.DISTINCT_VALUES])
        self._sample = ColumnBatch.concat(results[_ScanTag.SAMPLE])
        rows = ColumnBatch.concat(results[_ScanTag.COLLECTED_ROWS])
        self._collected_rows = ColumnBatch.concat(expand_duplicates(rows)) if len(rows) else rows

    def get_sample(self, row_counts: np.ndarray, value_bytes: int) -> ColumnBatch:
        select, scanned = SampleSelector(row_counts, value_bytes), self._sample_selector
        if scanned and select.thresholds == scanned.thresholds:
            return select(self._sample)
        return super().get_sample(row_counts, value_bytes)

    @cached_property
    def metric(self) -> ScaledEuclidean:
        layout = self._layout
        units = [number.unit for number in layout.numbers]
        if self._scale and len(self._moments):
            return fit_metric(self._moments, units, self._scale, layout.categorical_features)
        return make_unscaled_metric(units, layout.n_dense_features)

    def find_categorical_columns(self) -> CategoricalColumns:
        """Return the matrix columns that are categorical by their ML metadata or their values."""
        table = self._table
        layout = self._layout
        summaries = self._distinct_values
        if not len(summaries):
            head = table.scan("true", 0, max_rows=_HEAD_ROWS)
            summaries = head.map(summarize_distinct_values).collect_batch()
        # Any subset of rows can prove that a column has three values, which saves a full scan.
        if not self._scanned_all_rows and may_have_indicators(summaries, layout):
            summaries = table.scan("true", 0).map(summarize_distinct_values).collect_batch()
        indicators = find_indicators(summaries, layout)
        dense_indices, sparse_indices = layout.split_feature_indices(
            layout.categorical_features.indices
        )
        return CategoricalColumns(
            np.union1d(indicators.dense, dense_indices),
            np.union1d(indicators.sparse, sparse_indices),
        )

    def get_rows(self, classes: Sequence[int]) -> MaterializedDataset:
        table = self._table
        if set(classes) <= set(self._collected_classes):
            collected = BatchDataset.from_batch(table.storage, self._collected_rows)
            return filter_classes(collected, classes).materialize()
        rows = self._read_classes(classes).map(deduplicate_rows)
        nbytes = int(self.counts[list(classes)].sum()) * table.row_bytes
        return map_groups(rows, "row_hash", nbytes, expand_duplicates).materialize()

    def _read_classes(self, classes: Sequence[int]) -> BatchDataset:
        """Return the rows of `classes`, without keys, from storage if the scan has stored them."""
        table, requested = self._table, set(classes)
        tags = {
            tag: stored
            for tag, stored in self._classes_by_tag.items()
            if tag is not _ScanTag.COLLECTED_ROWS and requested.intersection(stored)
        }
        stored_classes = set().union(*tags.values())
        if not requested <= stored_classes:
            return table.scan(table.build_class_filter_sql(classes), 0)
        frame = self._stored_payloads.filter(f"tag IN ({', '.join(f'{tag:d}' for tag in tags)})")
        rows = BatchDataset(table.storage, frame=frame, handles=frozenset([self._handle]))
        return rows if requested == stored_classes else filter_classes(rows, classes)
