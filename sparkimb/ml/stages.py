"""Marker classes that tell `sparkimb.Pipeline` how to fit a stage, and stage introspection."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from pyspark.ml import Estimator, Pipeline, Transformer
from pyspark.ml.classification import FMClassifier, GBTClassifier, LinearSVC
from pyspark.ml.param import Params
from pyspark.ml.tuning import CrossValidator, TrainValidationSplit

from sparkimb.data.input_params import HasLabelCol
from sparkimb.data.labels import Label
from sparkimb.errors import SparkimbError
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.base import Sampler


class HoldoutStage(HasLabelCol):
    """A stage that the pipeline fits on rows withheld from samplers and other estimators."""

    holdout: TypedParam[float] = TypedParam(
        default=0.2,
        doc="Fraction of each class that a sparkimb.Pipeline holds out for this stage.",
        constraint=("above 0 and below 1", lambda value: 0 < value < 1),
    )
    group_col: TypedParam[str | None] = TypedParam(
        default=None, doc="Rows that share a value in this column are held out together."
    )
    seed: TypedParam[int] = TypedParam(default=0, doc="Random seed of the holdout split.")


class HoldoutPipeline:
    """A pipeline that reserves rows for its `HoldoutStage` stages."""


class PriorShiftStage(ABC):
    """A stage for which the pipeline calls `fit_shift` instead of `fit`."""

    @abstractmethod
    def fit_shift(
        self, original_totals: dict[Label, float], training_totals: dict[Label, float]
    ) -> Transformer:
        """Fit to the class totals before any sampler, and those the classifier was trained on.

        Both are keyed by the classifier's labels: index i of its probability vector is label i.
        """


class FitOnlyStage:
    """An estimator whose model transforms the training rows, and is omitted from scoring."""


class HasTrainingCounts:
    """A model whose estimator resampled its input before training."""

    #: The number of training rows by label; in an ensemble, the mean over the members.
    training_counts: dict[Label, float]


def is_tuner(stage: Any) -> bool:
    return isinstance(stage, CrossValidator | TrainValidationSplit)


def get_best_model(model: Any) -> Any:
    """Return the best model of a fitted tuner, and any other model unchanged."""
    return getattr(model, "bestModel", model)


def is_pipeline(stage: Any) -> bool:
    # An ensemble subclasses Pipeline, but has no `stages` Param.
    return isinstance(stage, Pipeline) and stage.hasParam("stages")


def flatten_stages(stage: Any) -> Iterator[Any]:
    """Yield the stages of a pipeline, with each nested pipeline replaced by its own stages."""
    if is_pipeline(stage):
        for inner in stage.getStages():
            yield from flatten_stages(inner)
    elif isinstance(stage, Estimator | Transformer):
        yield stage
    else:
        raise SparkimbError(
            f"stages contains {stage!r}. A stage is an instance of a sampler, "
            "a Transformer or an Estimator."
        )


def get_training_counts(model: Any) -> dict[Label, float] | None:
    """Return the resampled class counts of a model or a tuner's best model, if it has any."""
    model = get_best_model(model)
    return model.training_counts if isinstance(model, HasTrainingCounts) else None


def get_first_param(stage: Params, *names: str) -> Any:
    """Return the value of the first Param in `names` that `stage` defines, or None.

    For a tuner, the Params are those of its estimator.
    """
    if isinstance(stage, CrossValidator | TrainValidationSplit):
        return get_first_param(stage.getEstimator(), *names)
    defined = (name for name in names if stage.hasParam(name) and stage.isDefined(name))
    return next(map(stage.getOrDefault, defined), None)


def get_label_col(stage: Params) -> Any:
    return get_first_param(stage, "labelCol", "label_col")


def get_weight_col(stage: Params) -> Any:
    return get_first_param(stage, "weightCol", "weight_col")


def may_fit_predictor(stage: Any) -> bool:
    """Whether fitting the stage may learn predictions from its rows. True for an unknown class."""
    if is_tuner(stage):
        return may_fit_predictor(stage.getEstimator())
    if is_pipeline(stage):
        return any(map(may_fit_predictor, stage.getStages()))
    return (
        isinstance(stage, Estimator)
        and not isinstance(stage, HoldoutStage | PriorShiftStage | FitOnlyStage | Sampler)
        and type(stage).__module__ != "pyspark.ml.feature"
    )


def is_mllib_classifier(stage: Any) -> bool:
    return (
        isinstance(stage, Estimator)
        and type(stage).__module__ != "pyspark.ml.regression"
        and all(map(stage.hasParam, ("featuresCol", "labelCol", "predictionCol")))
    )


def is_binary_only(classifier: Params) -> bool:
    return isinstance(classifier, GBTClassifier | LinearSVC | FMClassifier)


def is_classifier(stage: Params) -> bool:
    """Whether the stage learns from the training rows to predict their label."""
    return (
        isinstance(stage, Estimator)
        and not isinstance(stage, HoldoutStage | PriorShiftStage | FitOnlyStage)
        and bool(get_label_col(stage))
        and bool(get_first_param(stage, "predictionCol", "prediction_col"))
    )
