"""Metrics for every group, as a DataFrame, in a number of passes independent of the groups."""

from collections.abc import Iterator
from copy import copy

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.group_hashes import add_group_hashes, build_representative_value_sql
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError
from sparkimb.metrics.catalog import CONFUSION_KEYS, METRICS
from sparkimb.metrics.confusion import ConfusionCounts, compute_class_counts
from sparkimb.metrics.evaluation_columns import EvaluationColumns
from sparkimb.metrics.predictions import Predictions
from sparkimb.metrics.range_sort import build_sorted_histogram
from sparkimb.metrics.ranking import build_curve_rows
from sparkimb.metrics.score_histogram import SUMS_WIDTH, combine_curve_sums, compute_curve_sums
from sparkimb.metrics.summary import ClassStatistics
from sparkimb.numerics.column_batch import ColumnBatch

#: A group is identified by a 128-bit hash, so its columns, of any type, stay in the JVM.
_GROUP_KEYS = ["group0", "group1"]
_MAX_CLASSES_PER_BATCH = 200_000


def require_unused_group_names(source: EvaluationColumns) -> None:
    """Raise if a `group_by` column would collide with another column of the result."""
    used_names = {"rows", *ConfusionCounts._fields, *METRICS}
    for column_name in map(source.get_column_name, source.groups):
        if column_name.lower() in used_names:
            raise SparkimbError(
                f"group_by would give the result two columns named {column_name!r}. "
                "Rename that column, and list it only once."
            )
        used_names.add(column_name.lower())


def _add_group_keys(predictions: Predictions) -> DataFrame:
    keys = {key: key for key in _GROUP_KEYS}
    return add_group_hashes(predictions.frame, predictions.source.groups, keys)


def count_groups(predictions: Predictions) -> int:
    return _add_group_keys(predictions).select(*_GROUP_KEYS).distinct().count()


def score_groups(
    predictions: Predictions, ranked_classes: tuple[int, ...], storage: IntermediateStorage
) -> DataFrame:
    """Return the group columns under their aliases, `rows`, the counts and every metric."""
    fields = list(predictions.source.groups)
    aliases = [field.name for field in fields]
    predictions = copy(predictions)
    predictions.frame = _add_group_keys(predictions)
    group_values = [
        F.expr(build_representative_value_sql(field)).alias(field.name) for field in fields
    ]
    cells = predictions.frame.groupBy(*_GROUP_KEYS, "label", "predicted").agg(
        *group_values, F.count("*").alias("rows"), F.sum("weight").alias("weight")
    )
    cell = F.array(predictions.get_true_class(), predictions.get_predicted_class(), "weight")
    groups = cells.groupBy(*_GROUP_KEYS).agg(
        *group_values, F.sum("rows").alias("rows"), F.flatten(F.collect_list(cell)).alias("cells")
    )
    groups, _ = storage.persist(groups)
    aggregates = groups.select(*_GROUP_KEYS, "cells")
    if ranked_classes:
        aggregates = aggregates.join(
            _aggregate_ranking_sums(predictions, ranked_classes, storage).hint("merge"),
            _GROUP_KEYS,
            how="inner",
        )
    scores = _compute_group_scores(
        aggregates, len(predictions.labels), predictions.positive, ranked_classes
    )
    joined = groups.select(*_GROUP_KEYS, *aliases, "rows").join(
        scores.hint("merge"), _GROUP_KEYS, how="inner"
    )
    return joined.drop(*_GROUP_KEYS)


def _aggregate_ranking_sums(
    predictions: Predictions, ranked_classes: tuple[int, ...], storage: IntermediateStorage
) -> DataFrame:
    """Return `sums` for each group: flattened rows of a class index and its `SUM_COLUMNS`."""

    def encode_sums(bins: ColumnBatch) -> Iterator[pa.RecordBatch]:
        curve_sums = compute_curve_sums(bins)
        *keys, class_indices = curve_sums["curve_id"].T
        partial_sums = np.column_stack([class_indices, curve_sums["sums"]])
        offsets = np.arange(0, partial_sums.size + 1, partial_sums.shape[1], dtype=np.int32)
        lists = pa.ListArray.from_arrays(offsets, partial_sums.ravel())
        yield pa.record_batch([*map(pa.array, keys), lists], names=[*_GROUP_KEYS, "sums"])

    rows = build_curve_rows(predictions, ranked_classes, _GROUP_KEYS)
    bins = build_sorted_histogram(
        rows, [*_GROUP_KEYS, "class"], predictions.rows * len(ranked_classes), storage
    )
    partial_sums = bins.map_to_dataframe(
        encode_sums, "group0 long, group1 long, sums array<double>"
    )
    return partial_sums.groupBy(*_GROUP_KEYS).agg(F.flatten(F.collect_list("sums")).alias("sums"))


def _unflatten_lists(lists: pa.Array, column_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Decode lists of flattened rows. Return the list index of each row, and the rows."""
    list_indices = np.repeat(
        np.arange(len(lists)), lists.value_lengths().to_numpy() // column_count
    )
    return list_indices, lists.flatten().to_numpy().reshape(-1, column_count)


def _compute_group_scores(
    aggregates: DataFrame, n_classes: int, positive: int | None, ranked_classes: tuple[int, ...]
) -> DataFrame:
    output_columns = [*(ConfusionCounts._fields if positive is not None else ())]
    output_columns += METRICS if ranked_classes else CONFUSION_KEYS

    def score_batch(record: pa.RecordBatch) -> pa.RecordBatch:
        shape = (record.num_rows, n_classes)
        group_index, cells = _unflatten_lists(record["cells"], 3)
        true, predicted = cells[:, :2].astype(int).T
        counts = compute_class_counts(group_index, true, predicted, cells[:, 2], shape)
        sums = None
        if ranked_classes:
            group_index, partial_sums = _unflatten_lists(record["sums"], 1 + SUMS_WIDTH)
            sums = combine_curve_sums(
                group_index, partial_sums[:, 0].astype(int), partial_sums[:, 1:], shape
            )
        summary = ClassStatistics(counts, positive, sums, ranked_classes)
        values = summary.get_overall_scores()
        values |= {
            name: summary.select_positive_or_macro(count)
            for name, count in counts._asdict().items()
        }
        columns = [
            *(record[key] for key in _GROUP_KEYS),
            *(pa.array(values[name]) for name in output_columns),
        ]
        return pa.record_batch(columns, names=[*_GROUP_KEYS, *output_columns])

    def score_partition(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        max_groups = max(1, _MAX_CLASSES_PER_BATCH // n_classes)
        for record in records:
            for start in range(0, record.num_rows, max_groups):
                yield score_batch(record.slice(start, max_groups))

    schema = [
        *(f"{key} long" for key in _GROUP_KEYS),
        *(f"{name} double" for name in output_columns),
    ]
    return aggregates.mapInArrow(score_partition, ", ".join(schema))
