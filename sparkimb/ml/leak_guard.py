"""Rejects a held-out stage that nested pipelines and tuners would fit on training rows."""

from collections.abc import Iterator
from typing import Any

from pyspark.ml import Pipeline

from sparkimb.distributed.spark_compat.pipelines import list_fitting_pipelines
from sparkimb.errors import SparkimbError
from sparkimb.ml.stages import (
    HoldoutPipeline,
    HoldoutStage,
    flatten_stages,
    is_pipeline,
    is_tuner,
    may_fit_predictor,
)


def require_held_out_rows(pipeline: Pipeline, stage_uid: str | None = None) -> None:
    """Raise if fitting `pipeline` would give a held-out stage a predictor's training rows.

    With `stage_uid`, only that stage is checked.
    """
    for stage in _find_leaking_stages(pipeline, follows_predictor=False):
        if stage_uid in (None, stage.uid):
            raise SparkimbError(
                f"{type(stage).__name__} would be fitted on the rows that trained an earlier "
                "estimator, where scores are optimistically biased. Make both of them stages of "
                "one sparkimb.Pipeline, which holds rows out, or call fit on scored held-out rows."
            )


def require_held_out_rows_in_running_pipelines(stage: HoldoutStage) -> None:
    """Raise if a `pyspark.ml.Pipeline` is fitting `stage` on a predictor's training rows."""
    # A tuner between the two fits a copy, which has the same uid, in another thread.
    for pipeline in list_fitting_pipelines():
        require_held_out_rows(pipeline, stage.uid)


def _find_leaking_stages(stage: Any, follows_predictor: bool) -> Iterator[HoldoutStage]:
    """`follows_predictor` is whether the rows given to `stage` have trained a predictor."""
    if is_tuner(stage):
        yield from _find_leaking_stages(stage.getEstimator(), follows_predictor)
    elif is_pipeline(stage):
        holds_out_rows, has_predictor = isinstance(stage, HoldoutPipeline), False
        for inner in flatten_stages(stage) if holds_out_rows else stage.getStages():
            if not (holds_out_rows and has_predictor and isinstance(inner, HoldoutStage)):
                yield from _find_leaking_stages(inner, follows_predictor or has_predictor)
            has_predictor = has_predictor or may_fit_predictor(inner)
    elif follows_predictor and isinstance(stage, HoldoutStage):
        yield stage
