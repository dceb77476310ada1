"""The input and output of a sampling method, and assembly of the final DataFrame and report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.class_lookup import map_class_to_value
from sparkimb.data.labels import Label, require_two_classes
from sparkimb.data.synthetic_rows import get_copied_fields
from sparkimb.data.table import LabeledTable
from sparkimb.data.write_back import build_provenance
from sparkimb.distributed.renaming import add_optimizer_barrier, rename_columns
from sparkimb.errors import SparkimbError
from sparkimb.neighbors.search import KnnSearch
from sparkimb.sampling.result import ResampleReport
from sparkimb.sampling.strategy import ClassDistribution, SamplingStrategy, SamplingType


@dataclass(frozen=True)
class SampledRows:
    """The result of a sampling method. The DataFrames have the table's column aliases."""

    #: None for every row of the table.
    retained_rows: DataFrame | None
    #: The rows added to each class; negative for rows removed.
    count_changes: np.ndarray | int = 0
    #: The search to report, if any.
    search: KnnSearch | None = None
    synthetic: DataFrame | None = None
    #: The provenance fields of `synthetic`.
    provenance: Mapping[str, Column] = field(default_factory=dict)


class ResampleContext:
    """The input of one sampler call. A method only reads it, and adds adjustments and notes."""

    def __init__(
        self,
        table: LabeledTable,
        method: str,
        id_field: T.StructField | None,
        provenance_col: str | None,
        weight_col: str | None,
        previous_counts: Mapping[Label, int],
    ) -> None:
        assert table.label is not None
        self.table, self.id_field, self._provenance_col = table, id_field, provenance_col
        self._weight_col = weight_col
        label_col = table.columns.get_column_name(table.label)
        counts = table.complete_counts if table.on_missing == "drop" else table.counts
        present_labels = [label for label, count in zip(table.labels, counts, strict=True) if count]
        require_two_classes(present_labels, label_col, "Resampling")
        self.classes = ClassDistribution(table.labels, counts, previous_counts)
        before = table.class_counts
        #: The report up to now. `build_output` returns a completed copy.
        self.report = ResampleReport(method, label_col, before, {})
        self._report_missing_values()
        if emptied_classes := np.flatnonzero(counts == 0).tolist():
            raise SparkimbError(
                f"Every row of {self.classes.format_classes(emptied_classes)} has a missing "
                "feature, so on_missing='drop' removes the class. Impute the values, or "
                "filter out the class."
            )

    def _report_missing_values(self) -> None:
        unlabelled_count = self.table.unlabelled_count
        incomplete_count = int(self.table.incomplete_counts.sum())
        if self.table.on_missing == "drop":
            if dropped_count := unlabelled_count + incomplete_count:
                self.add_adjustment(
                    f"Dropped {dropped_count:,} rows with a missing label or feature."
                )
            return
        if unlabelled_count:
            self.add_note(f"Passed through {unlabelled_count:,} rows with a missing label.")
        if incomplete_count:
            self.add_note(
                f"Imputed missing features of {incomplete_count:,} rows for distances only."
            )

    @property
    def provenance_id_alias(self) -> str | None:
        """The alias of the id column, if it is passed to Python for provenance."""
        if self.id_field and self.id_field in self.table.passthrough_columns:
            return self.id_field.name
        return None

    def add_adjustment(self, message: str) -> None:
        self.report.adjustments.append(message)

    def add_note(self, message: str) -> None:
        self.report.notes.append(message)

    def clip_n_neighbors(self, k: int, counts: np.ndarray, param_name: str = "n_neighbors") -> int:
        """Return `k`, limited to the number of other rows. A reduction is an adjustment.

        For the class counts of the input it is at least 1, because the input has two classes.
        """
        available_count = int(counts.sum()) - 1
        if available_count < k:
            self.add_adjustment(
                f"The input has too few rows, so {param_name} becomes {available_count} instead "
                f"of {k}."
            )
        return min(k, available_count)

    def compute_target_gaps(
        self, strategy: SamplingStrategy, sampling_type: SamplingType
    ) -> np.ndarray:
        """Return the number of rows to add to, or remove from, each class to meet its target."""
        target_counts = self.classes.get_target_counts(strategy, sampling_type)
        sign = 1 if sampling_type is SamplingType.OVER else -1
        gaps = np.zeros(len(self.classes), np.int64)
        for target, target_count in target_counts.items():
            gaps[target] = max(0, sign * (target_count - self.classes.counts[target]))
        if unchanged_classes := [index for index in target_counts if not gaps[index]]:
            class_names = self.classes.format_classes(unchanged_classes)
            self.add_note(f"The target count is already met for {class_names}.")
        elif not target_counts:
            self.add_note("sampling_strategy targets no class.")
        return gaps

    def build_output(self, rows: SampledRows) -> tuple[DataFrame, ResampleReport]:
        """Return `rows` with the user's column names, provenance and weights, and the report."""
        output_counts = (self.classes.counts + rows.count_changes).tolist()
        table, id_field = self.table, self.id_field
        output_names = list(table.columns.column_names.values())
        id_type = id_field.dataType if id_field else T.LongType()
        retained_columns: Sequence[Column | str] = list(table.columns.column_names)
        synthetic_columns = [
            F.lit(None).cast(id_type) if id_field and name == id_field.name else name
            for name in retained_columns
        ]
        if self._provenance_col:
            output_names.append(self._provenance_col)
            retained_columns = [*retained_columns, build_provenance(id_type)]
            synthetic_columns.append(build_provenance(id_type, **rows.provenance))
        report = replace(self.report, after=dict(zip(table.labels, output_counts, strict=True)))
        if search := rows.search:
            report.search, report.recall = search.used, search.recall
            if search.used == "lsh" and not search.is_approximated:
                note = "search='lsh' offered no speedup, so every search was exact."
                report.notes = [*report.notes, note]
        synthetic = None
        if rows.synthetic is not None:
            synthetic = rows.synthetic.select(*synthetic_columns)
            copied_fields = get_copied_fields(table, id_field)
            report.copied_cols = list(map(table.columns.get_column_name, copied_fields))
            only_appends = rows.retained_rows is None and not self._provenance_col
            if only_appends and not self._weight_col and table.bare_scan is not None:
                # A union has the names of its first input, so the input rows need no renaming.
                return table.bare_scan.union(add_optimizer_barrier(synthetic)), report
        result = table.frame if rows.retained_rows is None else rows.retained_rows
        result = result.select(*retained_columns)
        if synthetic is not None:
            result = result.union(synthetic)
        if self._weight_col:
            output_names.append(self._weight_col)
            result = self.add_weight_column(result, output_counts)
        return rename_columns(result, *output_names), report

    def add_weight_column(self, result: DataFrame, output_counts: Sequence[int]) -> DataFrame:
        """Add weights that sum to each class's input count. An unlabelled row has weight 1."""
        table = self.table
        weights = (self.classes.counts / np.maximum(output_counts, 1)).tolist()
        label_hashes = table.label_hashes.tolist()
        weighted = map_class_to_value(
            result, label_hashes, "weight", "double", weights, table.label_hash_sql
        )
        return weighted.withColumn("weight", F.coalesce("weight", F.lit(1.0)))
