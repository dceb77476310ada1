"""`--dry-run`: the class counts and planned sizes of each job, computed without storing a row."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from pyspark.sql import DataFrame

from sparkimb.cli.work_estimate import describe_search_work
from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams
from sparkimb.data.labels import Label, require_two_classes
from sparkimb.display import format_text_table
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.evaluation import Evaluation
from sparkimb.metrics.groups import count_groups, require_unused_group_names
from sparkimb.metrics.label_index import LabelIndex
from sparkimb.model_selection.compare import Comparer
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.planning import PlannedSize, plan_class_sizes

R = TypeVar("R", bound=HasExecutionParams)


def describe_resampling(sampler: Sampler, df: DataFrame) -> str:
    """Return each class's size in the input and after each step, and the estimated work."""
    counter, on_missing = _copy_without_storage(sampler, df), sampler.get_value(sampler.on_missing)
    if on_missing == "error":  # Counting alone finds missing features only under "keep".
        counter.setParams(on_missing="keep")
    with counter._create_storage(df) as storage:
        context = counter._create_context(ColumnResolver(df), storage)
        if on_missing == "error" and context.table.has_missing:
            raise context.table.build_missing_error()
    labels, class_counts = context.table.labels, context.report.before
    usable_counts = dict(zip(labels, context.classes.counts.tolist(), strict=True))
    columns = [("rows", _to_sizes(class_counts))]
    columns += [
        (f"after {name}", sizes) for name, sizes in plan_class_sizes(sampler, usable_counts)
    ]
    notes = [*context.report.adjustments, *context.report.notes]
    size_table = _format_table(context.report.label_col, labels, columns)
    work_lines = describe_search_work(sampler, usable_counts, context.table)
    return "\n".join([size_table, *notes, *work_lines])


def describe_comparison(comparer: Comparer, df: DataFrame) -> str:
    """Return a table of each class's size in the input, in a fold, and after each sampler."""
    counter = _copy_without_storage(comparer, df)
    get_value, columns = comparer.get_value, ColumnResolver(df)
    if group_col := get_value(comparer.group_col):
        columns.find(group_col, "group_col")
    with counter._create_storage(df) as storage:
        table = counter._count_classes(columns, storage)
    label_col, n_folds = get_value(comparer.label_col), get_value(comparer.n_folds)
    require_two_classes(table.labels, label_col, "Comparing")
    LabelIndex(table.labels, label_col).choose_positive(get_value(comparer.positive_label))
    if rare_labels := [label for label, count in table.class_counts.items() if count < n_folds]:
        raise SparkimbError(
            f"Column {label_col!r} has fewer than n_folds={n_folds} rows of "
            f"{format_items(rare_labels)}. Lower n_folds, or merge or filter out those classes."
        )
    trainable_counts = (
        table.complete_counts if get_value(comparer.on_missing) == "drop" else table.counts
    )
    training_counts = {
        label: count - count // n_folds
        for label, count in zip(table.labels, trainable_counts.tolist(), strict=True)
    }
    sizes = [("rows", _to_sizes(table.class_counts)), ("training", _to_sizes(training_counts))]
    for name, sampler in comparer._build_samplers().items():
        sizes.append((f"after {name}", plan_class_sizes(sampler, training_counts)[-1][1]))
    note = f"Training sizes are approximate, and for each of {n_folds} folds."
    return f"{_format_table(label_col, table.labels, sizes)}\n{note}"


def describe_evaluation(evaluation: Evaluation, df: DataFrame) -> str:
    """Return a table of each class's size, and the number of groups if there are any."""
    counter = _copy_without_storage(evaluation, df)
    source = counter._resolve_source(df)
    require_unused_group_names(source)
    with counter._read_predictions(df, source, checkpoint=False) as predictions:
        labels, matrix = predictions.labels, predictions.confusion_matrix
        counts = np.bincount(matrix.true, matrix.rows, len(labels))
        sizes = [PlannedSize(int(count)) for count in counts]
        lines = [_format_table(source.label_col, labels, [("rows", sizes)])]
        if source.groups:
            lines.append(f"Groups to score: {count_groups(predictions):,}.")
    return "\n".join(lines)


def _copy_without_storage(component: R, df: DataFrame) -> R:
    component._create_storage(df)  # Raises if `scratch` names a missing schema.
    return component.copy().setParams(stable_input=True, scratch=None)


def _to_sizes(class_counts: Mapping[Label, int]) -> list[PlannedSize]:
    return [PlannedSize(count) for count in class_counts.values()]


def _sum_sizes(sizes: Sequence[PlannedSize]) -> PlannedSize:
    counts = [size.row_count for size in sizes if size.row_count is not None]
    is_upper_bound = any(size.is_upper_bound for size in sizes)
    return PlannedSize(sum(counts) if len(counts) == len(sizes) else None, is_upper_bound)


def _format_table(
    label_col: str, labels: Sequence[Label], columns: Sequence[tuple[str, Sequence[PlannedSize]]]
) -> str:
    cells = [[label_col, *map(str, labels), "total"]]
    cells += [[name, *map(str, sizes), str(_sum_sizes(sizes))] for name, sizes in columns]
    return format_text_table(list(zip(*cells, strict=True)))
