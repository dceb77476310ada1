"""Stratified splitting, shared by `model_selection` and a pipeline's holdout split."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import compress
from typing import Generic, TypeVar

import numpy as np
from pyspark.sql import DataFrame

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.group_assignment import assign_group_splits
from sparkimb.data.input_params import HasExecutionParams, HasLabelCol
from sparkimb.data.labels import Label
from sparkimb.data.stratified_assignment import assign_splits
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, format_items, warn_user
from sparkimb.numerics.apportionment import round_by_largest_remainder
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase

MAX_SPLITS = 100
Data = TypeVar("Data")


@dataclass
class Split(Generic[Data]):
    """The `data` of a split, and in `counts` each class's row count in each part.

    After `release()`, `data` may be unreadable.
    """

    data: Data
    counts: dict[Label, list[int]]
    release: Callable[[], None] = field(repr=False)


def allocate_split_sizes(totals: Sequence[int], weights: Sequence[float]) -> np.ndarray:
    """Apportion each total by largest remainder. Return an array of shape (totals, weights).

    A tie goes to the split with the largest cumulative deficit.
    """
    fractions = np.array(
        [Fraction(weight).limit_denominator(10**12) or Fraction(weight) for weight in weights]
    )
    # Python integers are exact at any size.
    integer_weights = fractions * math.lcm(*(weight.denominator for weight in fractions)) // 1
    weight_sum, deficits = integer_weights.sum(), np.zeros_like(integer_weights)
    sizes = []
    for total in totals:
        products, tie_order = total * integer_weights, np.argsort(-deficits, kind="stable")
        quotas = round_by_largest_remainder(
            total, products // weight_sum, products % weight_sum, tie_order
        )
        sizes.append(quotas)
        deficits += products - weight_sum * quotas
    return np.array(sizes, np.int64)


class BaseStratifiedSplitter(HasLabelCol, HasExecutionParams):
    group_col: TypedParam[str | None] = TypedParam(
        default=None, doc="Rows with the same value in this column are assigned to the same split."
    )

    def _assign_splits(
        self,
        columns: ColumnResolver,
        storage: IntermediateStorage,
        weights: Sequence[float],
        noun: str,
    ) -> tuple[DataFrame, dict[Label, list[int]]]:
        """Return the aliased table with a `split_index` column, and each class's split sizes."""
        label = columns.find(self.get_value(self.label_col), "label_col")
        group_col = self.get_value(self.group_col)
        label_col = columns.get_column_name(label)
        group = None if group_col is None else columns.find(group_col, "group_col")
        if group == label:
            raise SparkimbError(
                f"Column {label_col!r} is both label_col and group_col, so no class could be "
                "split. Choose another group_col."
            )
        salt = f"split {self.get_value(self.seed)}"
        table = LabeledTable.load(
            columns,
            storage,
            label=label,
            feature_layout=FeatureLayout([]),
            salt=salt,
            on_missing="keep",
            stable_input=self.get_value(self.stable_input),
        )
        if table.unlabelled_count:
            raise SparkimbError(
                f"Column {label_col!r} is null or NaN in {table.unlabelled_count:,} of the "
                "rows, so their class is unknown. Fill in the labels, or filter those rows out."
            )
        if not table.labels:
            raise SparkimbError("The table has no rows to split.")
        log_phase("Assigning rows to splits")
        sizes = allocate_split_sizes(table.counts.tolist(), weights)
        if group:
            frame, sizes = assign_group_splits(table, group, sizes, salt)
        else:
            frame = assign_splits(table, dict(enumerate(sizes.tolist())))
        _check_split_sizes(
            table.labels, sizes, noun, f"groups of {group_col!r}" if group else "rows"
        )
        return frame, dict(zip(table.labels, sizes.tolist(), strict=True))


def _check_split_sizes(labels: Sequence[Label], sizes: np.ndarray, noun: str, units: str) -> None:
    remedy = f"Use fewer or more even {noun}s, or more data."
    if empty_count := int((sizes.sum(axis=0) == 0).sum()):
        raise SparkimbError(
            f"There are too few {units}: {empty_count} of the {sizes.shape[1]} {noun}s "
            f"would be empty. {remedy}"
        )
    if rare_labels := list(compress(labels, (sizes == 0).any(axis=1))):
        warn_user(
            f"Some {noun}s have no row of class {format_items(rare_labels)}, "
            f"which has too few {units}. {remedy}"
        )


class StratifiedSplit(BaseStratifiedSplitter):
    """`stratified_split`, with the class counts of each split and a way to release storage.

    {parameters}

    Examples
    --------
    >>> rows = [(i, int(i < 4)) for i in range(12)]
    >>> df = spark.createDataFrame(rows, "id int, label int")
    >>> split = StratifiedSplit(weights=[3, 1]).run(df)
    >>> split.counts
    {0: [6, 2], 1: [3, 1]}
    >>> split.release()
    """

    weights: TypedParam[list[float]] = TypedParam(
        default=[0.8, 0.2],
        doc="The relative sizes of the splits.",
        constraint=(
            f"2 to {MAX_SPLITS} finite numbers above 0",
            lambda weights: (
                2 <= len(weights) <= MAX_SPLITS and all(0 < weight < math.inf for weight in weights)
            ),
        ),
    )

    def run(self, df: DataFrame) -> Split[list[DataFrame]]:
        """Split `df`. The result's `data` has one DataFrame for each of `weights`."""
        columns, weights = ColumnResolver(df), self.get_value(self.weights)
        with self._create_storage(df) as storage:
            # Writing one split over the input files would destroy the rows of the others.
            storage.allows_file_snapshots = False
            frame, counts = self._assign_splits(columns, storage, weights, "part")
        splits = [
            frame.filter(f"split_index = {split_index}")
            .select(*columns.column_names)
            .transform(rename_columns, *columns.column_names.values())
            for split_index in range(len(weights))
        ]
        return Split(splits, counts, storage.release)
