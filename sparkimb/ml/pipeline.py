"""A pipeline that applies samplers and class weights only during `fit`."""

from contextlib import ExitStack
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame

from sparkimb.data.columns import require_batch_dataframe
from sparkimb.distributed.job_progress import show_progress
from sparkimb.distributed.spark_compat.pipelines import PythonPipeline
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.ml.classifier_inheritance import inherit_classifier_columns
from sparkimb.ml.holdout import propagate_holdout_params
from sparkimb.ml.leak_guard import require_held_out_rows
from sparkimb.ml.lineage import ColumnLineage
from sparkimb.ml.stage_order import validate_stages
from sparkimb.ml.stages import HoldoutPipeline, flatten_stages, get_first_param
from sparkimb.ml.training import PipelineTrainer
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import copy_with_params
from sparkimb.params.typed import TypedParam


class Pipeline(HoldoutPipeline, PersistableParams, PythonPipeline):  # type: ignore[misc]
    """A `pyspark.ml.Pipeline` that applies samplers and class weights only during `fit`.

    `fit` returns a standard `pyspark.ml.PipelineModel` without those stages. The model's
    `resample_reports` attribute has a `ResampleReport` for each sampler, and is not saved.

    {parameters}

    Examples
    --------
    >>> from pyspark.ml.classification import LogisticRegression
    >>> from pyspark.ml.feature import VectorAssembler
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> assembler = VectorAssembler(inputCols=["amount"], outputCol="features")
    >>> stages = [RandomUnderSampler(), assembler, LogisticRegression(maxIter=1)]
    >>> model = Pipeline(stages=stages).fit(df)
    >>> model.resample_reports[0].after
    {0: 3, 1: 3}
    >>> model.transform(df).count()  # Scoring does not resample.
    10
    """

    stages: TypedParam[list[object]] = TypedParam(  # type: ignore[assignment]
        default=[], doc="Samplers, transformers, estimators and other pipelines, in order."
    )
    scratch: TypedParam[str | None] = TypedParam(
        default=None,
        doc="Temporary storage for intermediate results, instead of caching: a path or a schema. "
        "The pipeline and its stages share the first value that is set.",
    )

    @show_progress
    def _fit(self, dataset: DataFrame) -> PipelineModel:
        require_batch_dataframe(dataset)
        stages = propagate_holdout_params(inherit_classifier_columns(list(flatten_stages(self))))
        require_held_out_rows(self)
        validate_stages(stages, dataset.columns)
        scratch = next(
            filter(None, (get_first_param(stage, "scratch") for stage in (self, *stages))), None
        )
        stages = [
            copy_with_params(stage, scratch=scratch) if scratch and _lacks_scratch(stage) else stage
            for stage in stages
        ]
        lineage = ColumnLineage(stages, dataset.columns)
        with ExitStack() as cleanup:
            storage = IntermediateStorage(dataset.sparkSession, scratch, max_broadcast_bytes=0)
            cleanup.callback(storage.release)
            model = PipelineTrainer(dataset, lineage, storage, cleanup).fit_stages()
            # A model's training summary reads the checkpointed rows, so they share its lifetime.
            if not scratch:
                cleanup.pop_all()
            return model


def _lacks_scratch(stage: Any) -> bool:
    return stage.hasParam("scratch") and not get_first_param(stage, "scratch")
