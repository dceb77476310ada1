"""Stratified splits and folds with exact class proportions."""

from collections.abc import Sequence
from os import PathLike

from pyspark.sql import DataFrame

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.splitter import MAX_SPLITS, BaseStratifiedSplitter, Split, StratifiedSplit
from sparkimb.distributed.renaming import rename_columns
from sparkimb.params.functions import public_function
from sparkimb.params.typed import TypedParam


class StratifiedFolds(BaseStratifiedSplitter):
    """`stratified_folds`, with the class counts of each fold and a way to release storage.

    {parameters}

    Examples
    --------
    >>> rows = [(i, int(i < 4)) for i in range(12)]
    >>> df = spark.createDataFrame(rows, "id int, label int")
    >>> folds = StratifiedFolds(n_folds=2).run(df)
    >>> folds.counts
    {0: [4, 4], 1: [2, 2]}
    >>> folds.release()
    """

    n_folds: TypedParam[int] = TypedParam(
        default=5,
        doc="The number of folds.",
        constraint=(f"from 2 to {MAX_SPLITS}", lambda folds: 2 <= folds <= MAX_SPLITS),
    )
    fold_col: TypedParam[str] = TypedParam(
        default="fold", doc="The output column for the zero-based fold index."
    )

    def run(self, df: DataFrame) -> Split[DataFrame]:
        """Assign folds. The result's `data` is `df` with the column `fold_col`."""
        columns, fold_col = ColumnResolver(df), self.get_value(self.fold_col)
        columns.require_unused_name(fold_col, "fold_col")
        with self._create_storage(df) as storage:
            frame, counts = self._assign_splits(
                columns, storage, [1] * self.get_value(self.n_folds), "fold"
            )
        data = frame.select(*columns.column_names, "split_index").transform(
            rename_columns, *columns.column_names.values(), fold_col
        )
        return Split(data, counts, storage.release)


@public_function
def stratified_split(
    df: DataFrame,
    weights: Sequence[float],
    *,
    label_col: str = "label",
    group_col: str | None = None,
    seed: int = 0,
    stable_input: bool = False,
    max_broadcast_bytes: int = 64 << 20,
    scratch: str | PathLike[str] | None = None,
) -> list[DataFrame]:
    """Split `df` into disjoint DataFrames, dividing every class in proportion to `weights`.

    With `group_col`, a group's rows stay together, and the proportions are as close as that allows.

    Parameters
    ----------
    df : DataFrame
        The labeled rows.
    {parameters:StratifiedSplit}

    Returns
    -------
    list of DataFrame
        One DataFrame per weight, with the schema of `df`.

    Examples
    --------
    >>> rows = [(i, int(i < 4)) for i in range(12)]
    >>> df = spark.createDataFrame(rows, "id int, label int")
    >>> train, test = stratified_split(df, [3, 1])
    >>> sorted(row.label for row in test.collect())
    [0, 0, 1]
    """
    params = {name: value for name, value in locals().items() if name != "df"}
    return StratifiedSplit(**params).run(df).data


@public_function
def stratified_folds(
    df: DataFrame,
    *,
    n_folds: int = 5,
    fold_col: str = "fold",
    label_col: str = "label",
    group_col: str | None = None,
    seed: int = 0,
    stable_input: bool = False,
    max_broadcast_bytes: int = 64 << 20,
    scratch: str | PathLike[str] | None = None,
) -> DataFrame:
    """Add a fold index for `CrossValidator`'s `foldCol`, dividing every class evenly.

    With `group_col`, a group's rows stay together, and the folds are as even as that allows.

    Parameters
    ----------
    df : DataFrame
        The labeled rows.
    {parameters:StratifiedFolds}

    Returns
    -------
    DataFrame
        `df` with the column `fold_col`.

    Examples
    --------
    >>> rows = [(i, int(i < 4)) for i in range(12)]
    >>> df = spark.createDataFrame(rows, "id int, label int")
    >>> folded = stratified_folds(df, n_folds=2)
    >>> sorted(row.fold for row in folded.collect() if row.label == 1)
    [0, 0, 1, 1]
    """
    params = {name: value for name, value in locals().items() if name != "df"}
    return StratifiedFolds(**params).run(df).data
