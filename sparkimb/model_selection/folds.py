"""Cross-validation folds of a raw table, with training and validation rows assembled for MLlib."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkimb.data.label_matching import align_counts
from sparkimb.data.labels import Label, require_two_classes
from sparkimb.data.row_hash import build_hash_sql
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.storage import IntermediateStorage, StorageHandle
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.label_index import LabelIndex
from sparkimb.ml.feature_assembler import FeatureAssembler, build_nominal_metadata, sort_by_hash
from sparkimb.model_selection.splits import StratifiedFolds
from sparkimb.params.propagation import copy_with_params
from sparkimb.sampling.base import Sampler


class FoldedTable:
    """A table whose rows are assigned to folds.

    `frame` has the columns in use, `label`, `fold`, `has_missing` and `row_hash0`. `label` is the
    index of the class in `labels`. For binary labels, 1 is the positive class.
    """

    def __init__(
        self,
        table: LabeledTable,
        folds: StratifiedFolds,
        positive_label: Label | None,
        drop_missing: bool,
    ) -> None:
        assert table.label is not None
        self.table = table
        self.label = table.label
        columns, layout = table.columns, table.feature_layout
        self.label_col = columns.get_column_name(table.label)
        self.is_trainable = ~F.col("has_missing") if drop_missing else F.lit(True)
        self._index_classes(positive_label)
        n_folds = folds.get_value(folds.n_folds)
        self._require_rows(n_folds)
        group_col = folds.get_value(folds.group_col)
        self.group = None if group_col is None else columns.find(group_col, "group_col")
        fields = [*(feature.field for feature in layout.features), self.label, self.group]
        self.aliases = list(dict.fromkeys(field.name for field in fields if field))
        self.column_names = [columns.column_names[alias] for alias in self.aliases]

        label_hashes = dict(zip(table.labels, table.label_hashes.tolist(), strict=True))
        hash_literals = ", ".join(f"{label_hashes[label]}L" for label in self.labels)
        derived_columns = (
            f"double(array_position(array({hash_literals}), {table.label_hash_sql}) - 1) AS label",
            f"{layout.missing_sql} AS has_missing",
            f"{build_hash_sql(columns.fields, 'compare')} AS row_hash0",
        )
        labelled = table.frame.filter("label_hash IS NOT NULL").select(*columns.column_names)
        folds = copy_with_params(folds, fold_col=uuid.uuid4().hex, stable_input=True)
        split = folds.run(labelled.transform(rename_columns, *columns.column_names.values()))
        try:
            folded = layout.unwrap_vectors(
                split.data.transform(rename_columns, *columns.column_names, "fold")
            )
            self.frame = table.storage.copy(
                folded.selectExpr(*self.aliases, "fold", *derived_columns)
            )
        finally:
            split.release()
        self._count_rows(n_folds)

    def _index_classes(self, positive_label: Label | None) -> None:
        require_two_classes(self.table.labels, self.label_col, "Comparing")
        label_index = LabelIndex(self.table.labels, self.label_col)
        self.positive = label_index.choose_positive(positive_label)
        self.labels = label_index.labels
        if len(self.labels) == 2 and self.positive == 0:
            self.labels, self.positive = self.labels[::-1], 1

    def _require_rows(self, n_folds: int) -> None:
        if rare_labels := [
            label for label, count in self.table.class_counts.items() if count < n_folds
        ]:
            raise SparkimbError(
                f"Column {self.label_col!r} has fewer than {n_folds} rows of "
                f"{format_items(rare_labels)}, and each fold needs one. Lower n_folds, or merge or "
                "filter out those classes."
            )

    def _count_rows(self, n_folds: int) -> None:
        counts = np.zeros((n_folds, len(self.labels)), np.int64)
        trainable_counts = counts.copy()
        aggregates = F.count("*"), F.count_if(self.is_trainable)
        for fold, label, *rows in self.frame.groupBy("fold", "label").agg(*aggregates).collect():
            counts[fold, int(label)], trainable_counts[fold, int(label)] = rows
        #: By validation fold and class, the number of training rows.
        self.training_counts = trainable_counts.sum(0) - trainable_counts
        for fold_counts, cause in (
            (counts, "are in too few groups to appear in every fold. Lower n_folds"),
            (self.training_counts, "nearly all have a missing feature. Impute it"),
        ):
            absent_labels = [
                self.labels[index] for index in np.flatnonzero(fold_counts.min(0) == 0)
            ]
            if absent_labels:
                raise SparkimbError(
                    f"The rows of {format_items(absent_labels)} in {self.label_col!r} {cause}."
                )


class FoldData:
    """The data of one cross-validation iteration. Nothing is fitted on its validation rows."""

    def __init__(self, folded: FoldedTable, fold: int, storage: IntermediateStorage) -> None:
        self.folded, self.storage = folded, storage
        is_validation = F.col("fold") == fold
        self._train = folded.frame.filter(~is_validation & folded.is_trainable)
        self._validation = folded.frame.filter(is_validation)
        #: The training row count of each class.
        self.counts = folded.training_counts[fold]
        self._assembler = FeatureAssembler.fit(folded.table.feature_layout, self._train)
        self._label = F.col("label").alias(
            "label", metadata=build_nominal_metadata(len(folded.labels))
        )

    @cached_property
    def train(self) -> DataFrame:
        """The training rows, with the columns `features`, `label` and, if grouped, `group`."""
        group = [F.col(self.folded.group.name).alias("group")] if self.folded.group else []
        return self._assemble_features(self._train, self.counts, *group)[0]

    @cached_property
    def validation(self) -> DataFrame:
        return self.storage.persist(self._assembler.transform(self._validation, self._label))[0]

    def get_raw_rows(self) -> tuple[DataFrame, DataFrame]:
        """Return the training and validation rows with original column names and class indices."""
        folded = self.folded
        selected = [self._label if name == folded.label.name else name for name in folded.aliases]
        train, validation = (
            rows.select(*selected).transform(rename_columns, *folded.column_names)
            for rows in (self._train, self._validation)
        )
        return train, validation

    @contextmanager
    def resample(self, sampler: Sampler) -> Iterator[tuple[DataFrame, np.ndarray, list[str]]]:
        """Yield the resampled training rows, their class counts, and the sampler's warnings."""
        folded = self.folded
        names = [*folded.aliases, "label", "row_hash0"]
        unique_suffix = uuid.uuid4().hex
        sampler_input = self._train.select(*names).transform(
            rename_columns, *folded.column_names, f"label_{unique_suffix}", f"id_{unique_suffix}"
        )
        result = sampler.resample(sampler_input)
        try:
            counts = np.array(list(align_counts(result.report.after, folded.labels).values()))
            train, handle = self._assemble_features(
                result.data.transform(rename_columns, *names), counts
            )
            yield train, counts, result.report.adjustments
            handle.free()
        finally:
            result.release()

    def _assemble_features(
        self, frame: DataFrame, counts: np.ndarray, *extra_columns: Column
    ) -> tuple[DataFrame, StorageHandle]:
        rows = self._assembler.transform(frame, self._label, "row_hash0", *extra_columns)
        ordered = sort_by_hash(rows, int(counts.sum()), "row_hash0", "label", "features")
        return self.storage.persist(ordered.drop("row_hash0"))
