"""The holdout split of a pipeline's input, shared by all of its `HoldoutStage`s."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from pyspark.ml import Estimator, Transformer
from pyspark.ml.feature import StringIndexer, StringIndexerModel
from pyspark.sql import DataFrame

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.splitter import StratifiedSplit
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, format_items
from sparkimb.ml.stages import (
    FitOnlyStage,
    HoldoutStage,
    get_first_param,
    get_label_col,
    is_classifier,
)
from sparkimb.ml.validation_rows import get_validation_cols, split_validation_rows
from sparkimb.sampling.base import Sampler


def propagate_holdout_params(stages: Sequence[Any]) -> list[Any]:
    """Return the stages, with a split Param set on one `HoldoutStage` copied to all of them."""
    holdout_stages = [stage for stage in stages if isinstance(stage, HoldoutStage)]
    labels = [get_label_col(stage) for stage in stages if is_classifier(stage)]
    shared_params = {"label_col": labels[-1]} if labels else {}
    for name in HoldoutStage.get_typed_params():
        explicit = (get_first_param(stage, name) for stage in holdout_stages if stage.isSet(name))
        values = list(dict.fromkeys(explicit))
        if len(values) > 1:
            stage_names = " and ".join(type(stage).__name__ for stage in holdout_stages)
            raise SparkimbError(
                f"{stage_names} share the held-out rows, but differ in {name}: "
                f"{format_items(values)}. Set it on only one of them."
            )
        if values:
            shared_params[name] = values[0]
    return [
        stage.copy().setParams(**shared_params) if stage in holdout_stages else stage
        for stage in stages
    ]


def split_holdout(
    df: DataFrame, stages: Sequence[Any], storage: IntermediateStorage, cleanup: ExitStack
) -> tuple[DataFrame, DataFrame | None, int]:
    """Return the training rows, the held-out rows or None, and the number of stages applied.

    Rows that are flagged for an estimator's own validation stay with the training rows.
    """
    holdout_stage = next((stage for stage in stages if isinstance(stage, HoldoutStage)), None)
    if holdout_stage is None:
        return df, None, 0
    earlier_stages = stages[: stages.index(holdout_stage)]
    label_col, group_col = (
        _get_unindexed_column(holdout_stage.getOrDefault(name), earlier_stages)
        for name in ("label_col", "group_col")
    )
    validation_cols = get_validation_cols(earlier_stages)
    key_cols = [name for name in (label_col, group_col, *validation_cols) if name]

    def lacks_keys(table: DataFrame) -> bool:
        return not all(map(ColumnResolver(table).find_all, key_cols))

    applied_count = 0
    while lacks_keys(df) and isinstance(stages[applied_count], Transformer):
        df, applied_count = stages[applied_count].transform(df), applied_count + 1
    # An estimator that produces the label is fitted one extra time, only to compute the split.
    df_with_keys = df
    for stage in earlier_stages[applied_count:]:
        if is_classifier(stage) or not lacks_keys(df_with_keys):
            break
        if not isinstance(stage, Sampler | FitOnlyStage):
            model = stage.fit(df_with_keys) if isinstance(stage, Estimator) else stage
            df_with_keys = model.transform(df_with_keys)
    df_with_keys, validation = split_validation_rows(df_with_keys, validation_cols, storage)
    holdout_fraction = holdout_stage.get_value(holdout_stage.holdout)
    split = StratifiedSplit(
        weights=[1 - holdout_fraction, holdout_fraction],
        label_col=label_col,
        group_col=group_col,
        seed=holdout_stage.get_value(holdout_stage.seed),
        scratch=storage.scratch,
    ).run(df_with_keys)
    cleanup.callback(split.release)
    added_cols = [name for name in df_with_keys.columns if name not in df.columns]
    training, held_out = split.data
    if validation is not None:
        training = training.union(validation)
    return training.drop(*added_cols), held_out.drop(*added_cols), applied_count


def _get_unindexed_column(column: Any, stages: Sequence[Any]) -> Any:
    """Return the StringIndexer input from which `column` is computed. It has the same classes."""
    for stage in reversed(stages):
        if isinstance(stage, StringIndexer | StringIndexerModel):
            output_cols = get_first_param(stage, "outputCols") or [stage.getOutputCol()]
            if column in output_cols:
                input_cols = get_first_param(stage, "inputCols") or [stage.getInputCol()]
                column = input_cols[output_cols.index(column)]
    return column
