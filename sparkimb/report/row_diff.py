"""A bounded sample of two tables, with each point classified as kept, new or removed."""

import uuid
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams, HasFeatureParams, HasLabelCol
from sparkimb.data.labels import Label
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.joins import with_join_strategy
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError
from sparkimb.params.typed import TypedParam
from sparkimb.report.drawing import COLORS, select_extreme_classes
from sparkimb.report.projection import Projection2D, project_rows

CHANGE_TYPES = ("kept", "new", "removed")
# Rows with equal label and features share a point hash, so only their counts show the change. The
# array is in the order of CHANGE_TYPES.
_CHANGE_COUNTS_SQL = (
    "array(least(n_before, n_after), "
    "greatest(n_after - n_before, 0), greatest(n_before - n_after, 0))"
)


@dataclass(eq=False)
class ChangeGroup:
    """The rows with one class and one change type."""

    label: Label
    #: Index of the class among the drawn classes.
    color_index: int
    change_type: str
    #: Number of rows in the whole table.
    row_count: int
    #: Projected coordinates of the sampled rows.
    xy: np.ndarray


@dataclass
class RowDiff:
    label_col: str
    projection: Projection2D
    groups: list[ChangeGroup]
    #: Descriptions of what the plot omits.
    notes: list[str]


class RowDiffSampler(HasLabelCol, HasExecutionParams, HasFeatureParams):
    """Compares a table with its resampled version, without ids or provenance columns."""

    max_points: TypedParam[int] = TypedParam(
        default=3000,
        doc="Maximum number of points to draw.",
        constraint=("from 100 to 50,000", lambda value: 100 <= value <= 50_000),
    )

    def run(self, before: DataFrame, after: DataFrame) -> RowDiff:
        storage = self._create_storage(before)
        try:
            return self._sample_diff(self._load_union(before, after, storage))
        finally:
            storage.release()

    def _load_union(
        self, before: DataFrame, after: DataFrame, storage: IntermediateStorage
    ) -> LabeledTable:
        """Load the label and features of both tables. The last column is true for `after`."""
        is_after_col = uuid.uuid4().hex

        def select_columns(df: DataFrame, is_after: bool) -> DataFrame:
            columns = ColumnResolver(df)
            fields = [columns.find(self.get_value(self.label_col), "label_col")]
            fields += self._get_feature_fields(columns)
            aliased_columns = {
                field.name: F.col(field.name).alias(columns.get_column_name(field))
                for field in fields
            }
            return columns.frame.select(
                *aliased_columns.values(), F.lit(is_after).alias(is_after_col)
            )

        columns = ColumnResolver(select_columns(before, False).union(select_columns(after, True)))
        layout = self._get_layout(columns)
        return LabeledTable.load(
            columns,
            storage,
            label=columns.fields[0],
            feature_layout=layout,
            salt=str(self.get_value(self.seed)),
            on_missing="drop",
            stable_input=self.get_value(self.stable_input),
            passthrough_columns=[category.field for category in layout.categories]
            if len(layout.features) <= 2
            else [],
        )

    def _sample_diff(self, table: LabeledTable) -> RowDiff:
        present_classes = np.flatnonzero(table.complete_counts)
        if not len(present_classes):
            raise SparkimbError(
                "There are no complete rows to plot: each lacks a label or feature."
            )
        class_counts = table.complete_counts[present_classes].tolist()
        shown_classes = present_classes[select_extreme_classes(class_counts, len(COLORS))].tolist()
        # `persist` would convert each of these many small rows to a Java object.
        change_counts = table.storage.copy(_count_changes(table, shown_classes))
        group_counts = (
            change_counts.groupBy("label_hash", "change_type")
            .agg(F.count("*"), F.sum("row_count"))
            .collect()
        )
        group_counts.sort()
        # Wide rows get fewer points, but at least 100.
        max_points = min(
            self.get_value(self.max_points),
            max(100, table.storage.limits.max_broadcast_bytes // table.row_bytes),
        )
        point_counts = np.array([row[2] for row in group_counts])
        sampled_hashes = _sample_point_hashes(
            change_counts,
            [row[:2] for row in group_counts],
            point_counts,
            _allocate_points(point_counts, max_points),
        )

        point_hashes = np.unique(np.concatenate(sampled_hashes))
        keys = table.storage.spark.range(1).select(
            F.explode(F.split(F.lit(",".join(map(str, point_hashes))), ",").cast("array<long>"))
        )
        keys = with_join_strategy(keys.toDF("point_hash0"), table.storage, len(point_hashes))
        frame = table.frame.join(keys, "point_hash0", how="left_semi")
        frame = frame.dropDuplicates(["point_hash0"])
        rows = table.scan("true", len(point_hashes), subset=frame).collect_batch()
        rows = rows.take(np.argsort(rows["point_hash"][:, 0].astype(np.int64)))
        projection = project_rows(
            rows, table.feature_layout, self.get_value(self.scale), self.get_value(self.seed)
        )

        label_hashes, groups = table.label_hashes[shown_classes].tolist(), []
        for (label_hash, change_type, _, count), group_hashes in zip(
            group_counts, sampled_hashes, strict=True
        ):
            color_index = label_hashes.index(label_hash)
            xy = projection.xy[np.searchsorted(point_hashes, group_hashes)]
            label = table.labels[shown_classes[color_index]]
            groups.append(ChangeGroup(label, color_index, CHANGE_TYPES[change_type], count, xy))
        groups.sort(key=lambda group: group.color_index)  # Change types are already in order.
        notes = []
        if (drawn_count := sum(map(len, sampled_hashes))) < point_counts.sum():
            notes.append(
                f"A sample of {drawn_count:,} points, in which small groups are overrepresented. "
                "The legend counts the whole table."
            )
        if len(shown_classes) < len(present_classes):
            notes.append(
                f"Only the rarest and largest of {len(present_classes):,} classes are drawn."
            )
        if table.unlabelled_count or (table.complete_counts < table.counts).any():
            notes.append("Rows with a missing value are neither drawn nor counted.")
        return RowDiff(table.columns.column_names["c0"], projection, groups, notes)


def _count_changes(table: LabeledTable, classes: list[int]) -> DataFrame:
    """Return label_hash, point_hash0, change_type and row_count, where row_count is positive."""
    is_after = F.col(table.columns.fields[-1].name)
    return (
        table.frame.filter(table.build_class_filter_sql(classes))
        .groupBy("label_hash", "point_hash0")
        .agg(F.count_if(~is_after).alias("n_before"), F.count_if(is_after).alias("n_after"))
        .selectExpr(
            "label_hash",
            "point_hash0",
            f"posexplode({_CHANGE_COUNTS_SQL}) AS (change_type, row_count)",
        )
        .filter("row_count > 0")
    )


def _allocate_points(point_counts: np.ndarray, max_points: int) -> np.ndarray:
    """Allocate a third of `max_points` equally, so every group appears, and the rest by size."""
    if point_counts.sum() <= max_points:
        return point_counts
    minimums = np.minimum(point_counts, max_points // (3 * len(point_counts)))
    remaining = point_counts - minimums
    return minimums + remaining * (max_points - minimums.sum()) // remaining.sum()


def _sample_point_hashes(
    change_counts: DataFrame,
    groups: list[tuple[int, ...]],
    point_counts: np.ndarray,
    quotas: np.ndarray,
) -> list[np.ndarray]:
    """Return each group's lowest point hashes. A Spark filter first selects a small surplus."""
    fractions = (quotas + 6 * np.sqrt(quotas) + 20) / point_counts
    conditions = [
        f"(label_hash = {label_hash}L AND change_type = {change_type} "
        f"AND point_hash0 / {2.0**64}D + 0.5D <= {fraction}D)"
        for (label_hash, change_type), fraction in zip(groups, fractions.tolist(), strict=True)
    ]
    candidate_rows = (
        change_counts.filter(" OR ".join(conditions))
        .select("label_hash", "change_type", "point_hash0")
        .collect()
    )
    candidates = np.array(candidate_rows, np.int64)
    return [
        np.sort(candidates[(candidates[:, :2] == group).all(axis=1), 2])[:quota]
        for group, quota in zip(groups, quotas, strict=True)
    ]
