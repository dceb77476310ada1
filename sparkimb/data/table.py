"""A user's DataFrame, validated, checkpointed, counted by class and hashed by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.class_summary import ClassSummary, OnMissing, summarize_classes
from sparkimb.data.columns import ColumnResolver
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.labels import (
    Label,
    build_label_hash_sql,
    build_missing_label_sql,
    require_label_type,
)
from sparkimb.data.missing import MeanImputer, summarize_present_values
from sparkimb.data.row_hash import build_complete_hash_sql, build_hash_sql
from sparkimb.distributed.dataset import BatchDataset, MaterializedDataset
from sparkimb.distributed.joins import truncate_join_lineage
from sparkimb.distributed.overwrite_guard import guard_input_files
from sparkimb.distributed.parallelism import get_scan_task_count, get_task_count
from sparkimb.distributed.renaming import add_optimizer_barrier
from sparkimb.distributed.serialization import TASK_BYTES
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, warn_user
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.progress import log_phase

#: The columns of `LabeledTable.frame` that hold the two 64-bit words of the row hash.
ROW_HASH_COLUMNS = ["row_hash0", "row_hash1"]


@dataclass(frozen=True, eq=False)
class LabeledTable(ClassSummary):
    """A table whose classes are indexed in the order of `labels`; with no label there is one class.

    `frame` has the user's columns under private aliases, and also: `label_hash`; `has_missing`,
    true where the label, or a feature that is not imputed, is missing; `point_hash0` and
    `point_hash1`, a hash of the label and the features; and `row_hash0` and `row_hash1`, a hash of
    the whole row.
    """

    columns: ColumnResolver
    storage: IntermediateStorage
    label: T.StructField | None
    feature_layout: FeatureLayout
    on_missing: OnMissing
    #: Columns that `scan` passes to Python unchanged.
    passthrough_columns: Sequence[T.StructField]
    label_hash_sql: str
    salt: str
    #: Every input row, without the hash columns. If `bare_scan` is set, it has no barrier yet.
    unhashed_frame: DataFrame
    #: The input with its own column names, if it only reads a table and no row is filtered out.
    #: Plans that start from it need fewer of the barriers of `distributed.renaming`.
    bare_scan: DataFrame | None
    imputer: MeanImputer | None = None

    @staticmethod
    def load(
        columns: ColumnResolver,
        storage: IntermediateStorage,
        *,
        label: T.StructField | None,
        feature_layout: FeatureLayout,
        salt: str,
        on_missing: OnMissing,
        stable_input: bool,
        passthrough_columns: Sequence[T.StructField] = (),
        measured_fields: Sequence[T.StructField] = (),
    ) -> "LabeledTable":
        """Checkpoint the input and count its classes. Offsets go to a copy of `feature_layout`."""
        label_name = columns.get_column_name(label) if label else ""
        if label:
            require_label_type(label.dataType, label_name)
        bare_scan = None
        if stable_input:
            guard_input_files(columns.frame)
            frame = truncate_join_lineage(columns.frame, storage)
        else:
            log_phase("Checkpointing the input")
            if on_missing == "error":
                bare_scan = storage.snapshot_bare_scan(columns.input_df)
            if bare_scan is None:
                frame = storage.checkpoint_input(columns.frame)
            else:
                frame = bare_scan.toDF(*columns.column_names)
        log_phase("Counting classes")
        layout = type(feature_layout)([replace(feature) for feature in feature_layout.features])
        label_hash_sql = build_label_hash_sql(label, frame) if label else "0L"
        frame = layout.unwrap_vectors(frame)
        summary = summarize_classes(
            frame if bare_scan is None else frame.coalesce(get_scan_task_count(bare_scan)),
            label,
            label_name,
            label_hash_sql,
            layout,
            on_missing,
            passthrough_columns,
            measured_fields,
        )
        layout.has_missing = on_missing == "impute" and bool(summary.incomplete_counts.any())
        table = LabeledTable(
            **vars(summary),
            columns=columns,
            storage=storage,
            label=label,
            feature_layout=layout,
            on_missing=on_missing,
            passthrough_columns=passthrough_columns,
            label_hash_sql=label_hash_sql,
            salt=salt,
            unhashed_frame=frame,
            bare_scan=bare_scan,
        )
        if table.unlabelled_count and on_missing == "error":
            raise table.build_missing_error()
        layout.assign_offsets(table._require_equal_lengths(), table.mean_stored_counts)
        if not layout.has_missing:
            return table
        log_phase("Computing column means")
        summaries = table.scan("true", 0).map(summarize_present_values).collect()
        imputer = MeanImputer.fit(summaries, int(table.counts.sum()))
        layout.row_bytes += imputer.row_bytes
        return replace(table, imputer=imputer)

    @cached_property
    def frame(self) -> DataFrame:
        if self.bare_scan is None:
            return self._scan_frame
        return self._add_hash_columns(add_optimizer_barrier(self.unhashed_frame))

    @cached_property
    def _scan_frame(self) -> DataFrame:
        return self._add_hash_columns(self.unhashed_frame)

    def _add_hash_columns(self, unhashed_frame: DataFrame) -> DataFrame:
        salt = self.salt
        point_fields = [feature.field for feature in self.feature_layout.features]
        point_fields += [self.label] if self.label else []
        point_aliases = {field.name for field in point_fields}
        other_fields = [field for field in self.columns.fields if field.name not in point_aliases]
        # The salts " row " and " place " are frozen.
        row_hashes = [
            build_hash_sql(other_fields, f"{salt} row {word}", f"point_hash{word}")
            for word in (0, 1)
        ]
        if self.on_missing in ("keep", "impute"):
            # Rows that pass through unchanged must not match any row selection in a join.
            row_hashes[0] = f"if(has_missing, NULL, {row_hashes[0]})"
        missing_sql = "false" if self.on_missing == "impute" else self.feature_layout.missing_sql
        build_sql = build_hash_sql if self.feature_layout.has_missing else build_complete_hash_sql
        point_hashes = [build_sql(point_fields, f"{salt} place {word}") for word in (0, 1)]
        frame = unhashed_frame.selectExpr(
            "*",
            f"{self.label_hash_sql} AS label_hash",
            f"({self.label_hash_sql} IS NULL OR {missing_sql}) AS has_missing",
            f"{point_hashes[0]} AS point_hash0",
            f"{point_hashes[1]} AS point_hash1",
        ).selectExpr("*", f"{row_hashes[0]} AS row_hash0", f"{row_hashes[1]} AS row_hash1")
        return frame.filter("NOT has_missing") if self.on_missing == "drop" else frame

    def _require_equal_lengths(self) -> list[int]:
        """Return the length of each array feature, or raise if it differs between rows."""
        for array, lengths in zip(self.feature_layout.arrays, self.array_lengths, strict=True):
            if len(lengths) > 1:
                raise self._build_unequal_length_error(array.column_name, array.length_sql)
        # An array that is always null needs one element for its sentinel.
        default_length = int(self.feature_layout.has_missing)
        return [min(lengths, default=default_length) for lengths in self.array_lengths]

    @cached_property
    def complete_counts(self) -> np.ndarray:
        """The number of rows that `scan` returns for each class."""
        return self.counts - (0 if self.feature_layout.has_missing else self.incomplete_counts)

    @property
    def class_counts(self) -> dict[Label, int]:
        """`counts`, keyed by label."""
        return dict(zip(self.labels, self.counts.tolist(), strict=True))

    @property
    def has_missing(self) -> bool:
        """Whether a row lacks its label or, unless `on_missing` is "error", a feature."""
        return bool(self.unlabelled_count or self.incomplete_counts.any())

    def warn_of_incomplete_rows(self) -> None:
        if skipped_count := int((self.counts - self.complete_counts).sum()):
            message = f"{skipped_count:,} rows with a missing feature are left out of the search."
            warn_user(message)

    def build_missing_error(self) -> SparkimbError:
        conditions = {
            feature.column_name: feature.missing_sql for feature in self.feature_layout.features
        }
        if self.label:
            label_name = self.columns.get_column_name(self.label)
            conditions = {label_name: build_missing_label_sql(self.label)} | conditions
        aggregates = [f"count_if({condition})" for condition in conditions.values()]
        counts = self.unhashed_frame.selectExpr(*aggregates).collect()[0]
        descriptions = [
            f"{column_name!r} in {count:,} row{'s' * (count > 1)}"
            for column_name, count in zip(conditions, counts, strict=True)
            if count
        ]
        return SparkimbError(
            "Values are missing (null, NaN or infinite) in column "
            f"{', column '.join(descriptions)}. "
            "Fill them in, or set on_missing to 'keep' or 'drop'."
        )

    def _build_unequal_length_error(self, column_name: str, length_sql: str) -> SparkimbError:
        lengths = self.unhashed_frame.selectExpr(f"{length_sql} AS length").dropna()
        length_counts = (
            lengths.groupBy("length").count().orderBy(F.desc("count"), "length").collect()
        )
        modal_length, modal_count = length_counts[0]
        other_count = sum(row[1] for row in length_counts[1:])
        return SparkimbError(
            f"Column {column_name!r} holds arrays of unequal length: "
            f"{modal_count:,} of length {modal_length}, and {other_count:,} of another, "
            f"such as {length_counts[1][0]}. Pad or drop those arrays."
        )

    @property
    def row_bytes(self) -> int:
        """A row's estimated size in Python: hashes, key, class, duplicate count and features."""
        point_hash_bytes = 16 if self.feature_layout.features else 0
        passthrough_arrays = [
            array for array in self.feature_layout.arrays if array.field in self.passthrough_columns
        ]
        passthrough_count = len(self.passthrough_columns) + sum(
            array.n_features for array in passthrough_arrays
        )
        passthrough_bytes = 16 * passthrough_count + self.text_bytes
        return 36 + point_hash_bytes + self.feature_layout.row_bytes + passthrough_bytes

    def build_class_filter_sql(self, classes: Sequence[int]) -> str:
        literals = ", ".join(f"{value}L" for value in self.label_hashes[list(classes)].tolist())
        return f"coalesce(label_hash IN ({literals}), false)" if literals else "false"

    def scan(
        self,
        condition: str,
        estimated_row_count: int,
        *,
        check: bool = False,
        max_rows: int | None = None,
        subset: DataFrame | None = None,
    ) -> MaterializedDataset:
        """Return the complete or imputed rows that satisfy the SQL `condition`.

        With `check` and on_missing="error", a batch that has a missing value is replaced by a
        marker batch with only the column `has_missing`. `subset` is derived from `frame`, and is
        read instead of it.
        """
        layout = self.feature_layout
        passthrough_aliases = [field.name for field in self.passthrough_columns]
        point_hash_columns = ["point_hash0", "point_hash1"] if layout.features else []
        if self.on_missing != "error":
            condition = f"NOT has_missing AND ({condition})"
        frame = (self._scan_frame if subset is None else subset).filter(condition)
        frame = frame if max_rows is None else frame.limit(max_rows)
        frame = frame.selectExpr(
            f"array({', '.join(ROW_HASH_COLUMNS + point_hash_columns)}, label_hash) AS hashes",
            "has_missing" if check else "false AS has_missing",
            *layout.build_select_sql(),
            *passthrough_aliases,
        )
        if self.bare_scan is not None:  # This frame is narrow, so the barrier is cheap here.
            frame = add_optimizer_barrier(frame)
        # `read` runs in tasks, so it must not capture `self`.
        label_hashes = self.label_hashes
        hash_order = np.argsort(label_hashes)
        imputer = self.imputer

        def read(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
            for record in filter(len, records):
                if record["has_missing"].true_count:
                    yield ColumnBatch(has_missing=np.ones(1, bool))
                    continue
                hash_words = record["hashes"].flatten().to_numpy().reshape(record.num_rows, -1)
                hash_ranks = np.searchsorted(label_hashes, hash_words[:, -1], sorter=hash_order)
                class_indices = hash_order[hash_ranks]
                columns: dict[str, Any] = {name: record[name] for name in passthrough_aliases}
                if layout.features:
                    columns |= layout.decode(record)
                    columns["point_hash"] = hash_words[:, 2:4].astype(np.uint64)
                batch = ColumnBatch(
                    row_hash=hash_words[:, :2].astype(np.uint64),
                    class_index=class_indices.astype(np.int32),
                    duplicate_count=np.ones(record.num_rows, np.int64),
                    **columns,
                )
                yield imputer.transform(batch) if imputer else batch

        # Each of thousands of small partitions would cost a Python task and a payload per shard.
        nbytes = int(self.counts.sum()) * max(self.row_bytes, 256)
        task_count = max(4, 2 * get_task_count(self.storage.spark, nbytes, TASK_BYTES))
        dataset = BatchDataset(
            self.storage,
            frame=frame.coalesce(task_count),
            read=read,
            frame_row_bytes=self.row_bytes,
        )
        return dataset.with_size(estimated_row_count, estimated_row_count * self.row_bytes)
