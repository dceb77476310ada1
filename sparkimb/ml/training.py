"""One fit of a `sparkimb.Pipeline`: which rows each stage is fitted on."""

from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from pyspark.ml import PipelineModel, Transformer
from pyspark.ml.feature import StringIndexer, StringIndexerModel
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkimb.data.columns import ColumnResolver
from sparkimb.distributed.checkpoints import CachingUnsupportedError
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.ml.classifier_inheritance import (
    compute_class_totals,
    compute_training_totals,
    get_class_thresholds,
)
from sparkimb.ml.holdout import split_holdout
from sparkimb.ml.label_indexing import drop_unknown_class, make_scoring_indexers
from sparkimb.ml.lineage import ColumnLineage
from sparkimb.ml.stages import (
    FitOnlyStage,
    HoldoutStage,
    PriorShiftStage,
    get_first_param,
    get_label_col,
    get_weight_col,
    is_classifier,
    may_fit_predictor,
)
from sparkimb.ml.validation_rows import (
    append_validation_rows,
    get_validation_cols,
    split_validation_rows,
)
from sparkimb.ml.weights import ClassWeighterModel
from sparkimb.params.propagation import copy_with_defaults
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.result import ResampleReport


class _LazyRows:
    """A DataFrame and the transformers to apply to it, which run only if it is requested."""

    def __init__(self, df: DataFrame, *pending: Transformer) -> None:
        self._df, self._pending = df, pending

    def with_stages(self, *stages: Transformer) -> "_LazyRows":
        return _LazyRows(self._df, *self._pending, *stages)

    def get_dataframe(self) -> DataFrame:
        for stage in self._pending:
            self._df = stage.transform(self._df)
        self._pending = ()
        return self._df


class _FittedClassifier(NamedTuple):
    stage_index: int
    model: Transformer
    training: DataFrame
    population: _LazyRows


class PipelineTrainer:
    """Fits the stages in order, and passes four sets of rows through the fitted ones."""

    def __init__(
        self,
        df: DataFrame,
        lineage: ColumnLineage,
        storage: IntermediateStorage,
        cleanup: ExitStack,
    ) -> None:
        self._lineage, self._stages = lineage, lineage.stages
        self._storage, self._cleanup = storage, cleanup
        training, held_out, self._applied_count = split_holdout(df, self._stages, storage, cleanup)
        #: Every input row. It defines the classes and the categories.
        self._input = _LazyRows(df)
        #: The rows for Calibrator and ThresholdTuner.
        self._held_out = None if held_out is None else _LazyRows(held_out)
        #: The other rows, resampled and weighted. Flagged validation rows are among them.
        self._training = _LazyRows(training)
        #: The same rows, without samplers or class weights. It defines the class priors.
        self._population = self._training
        self._needs_checkpoint = False
        self._scoring_stages: list[Transformer] = []
        self._reports: list[ResampleReport] = []
        self._classifier: _FittedClassifier | None = None

    def fit_stages(self) -> PipelineModel:
        for index, stage in enumerate(self._stages):
            if isinstance(stage, Sampler | FitOnlyStage):
                self._rebalance_training_rows(index)
            else:
                is_fitted = isinstance(stage, Transformer)
                self._append_model(index, stage if is_fitted else self._fit_estimator(index))
        model = PipelineModel(self._scoring_stages)
        model.resample_reports = self._reports  # type: ignore[attr-defined]
        return model

    def _append_model(self, index: int, model: Transformer) -> None:
        scoring = [model]
        if isinstance(model, StringIndexerModel):
            label_cols = {name.lower() for name in filter(None, map(get_label_col, self._stages))}
            scoring = make_scoring_indexers(model, label_cols)
        self._scoring_stages += scoring
        self._input = self._input.with_stages(*scoring)
        if index < self._applied_count:
            return
        self._training = self._training.with_stages(model)
        if not isinstance(model, ClassWeighterModel):
            self._population = self._population.with_stages(*scoring)
            self._held_out = self._held_out and self._held_out.with_stages(model)

    def _rebalance_training_rows(self, index: int) -> None:
        """Apply a sampler or class weights to the training rows that are not for validation."""
        stage = self._stages[index]
        validation_cols = get_validation_cols(self._stages[index + 1 :])
        if isinstance(stage, Sampler) or validation_cols:
            rows = self._training.get_dataframe()
        else:
            rows = self._get_checkpointed_training_rows()
        rows, validation = split_validation_rows(rows, validation_cols, self._storage)
        if isinstance(stage, Sampler):
            result = stage.resample(rows)
            self._cleanup.callback(result.release)
            self._reports.append(result.report)
            rows = result.data
        else:
            rows = stage.fit(rows).transform(rows)
        self._needs_checkpoint = isinstance(stage, Sampler)
        self._training = _LazyRows(append_validation_rows(rows, validation))

    def _get_checkpointed_training_rows(self) -> DataFrame:
        if self._needs_checkpoint:
            # Estimators read their input many times, and each read would repeat the resampling.
            with suppress(CachingUnsupportedError):
                self._training = _LazyRows(
                    self._storage.copy_with_aliases(self._training.get_dataframe())
                )
            self._needs_checkpoint = False
        return self._training.get_dataframe()

    def _fit_estimator(self, index: int) -> Transformer:
        stage = self._stages[index]
        if isinstance(stage, HoldoutStage):
            assert self._held_out is not None
            return self._apply_classifier_defaults(stage).fit(self._held_out.get_dataframe())
        if isinstance(stage, PriorShiftStage):
            return self._fit_prior_shift(self._apply_classifier_defaults(stage))
        if self._defines_categories(index):
            return stage.fit(self._input.get_dataframe())
        rows = self._get_checkpointed_training_rows()
        if not is_classifier(stage):
            return stage.fit(rows)
        model = stage.fit(drop_unknown_class(rows, get_label_col(stage)))
        self._classifier = _FittedClassifier(index, model, rows, self._population)
        return model

    def _defines_categories(self, index: int) -> bool:
        """Whether the estimator numbers classes or categories, which must not depend on sampling.

        A sampler reorders their frequencies, and it or the hold-out split can remove a rare one.
        """
        lineage, stage = self._lineage, self._stages[index]
        if may_fit_predictor(stage):
            return False
        if any(label.writer == index for label in lineage.trace_sources(lineage.get_labels())):
            return True
        if not isinstance(stage, StringIndexer):
            return False
        # Interpolation makes numbers that the input lacks, but never strings.
        columns = ColumnResolver(self._training.get_dataframe())
        return not any(
            isinstance(field.dataType, T.NumericType)
            for version in lineage.resolve_inputs(index)
            if lineage.has_synthetic_values(version, index)
            for field in columns.find_all(version.name)
        )

    def _get_population_weight_col(self) -> str | None:
        if self._classifier is None:
            return None
        index = self._classifier.stage_index
        name = self._lineage.get_population_weight_col(index)
        # A fit-only stage that declares no columns may be the one that adds the weights.
        if name and ColumnResolver(self._classifier.population.get_dataframe()).find_all(name):
            return get_weight_col(self._stages[index])
        return None

    def _apply_classifier_defaults(self, stage: Any) -> Any:
        score_col = get_first_param(stage, "score_col") or ""
        thresholds = (
            get_class_thresholds(model, score_col) for model in reversed(self._scoring_stages)
        )
        defaults = {
            "weight_col": self._get_population_weight_col(),
            "thresholds": next(filter(None, thresholds), None),
        }
        return copy_with_defaults(
            stage, **{name: value for name, value in defaults.items() if value}
        )

    def _fit_prior_shift(self, stage: PriorShiftStage) -> Transformer:
        assert self._classifier is not None
        index, model, training, population = self._classifier
        classifier, weight_col = self._stages[index], self._get_population_weight_col()
        training_totals = compute_training_totals(training, classifier, model)
        original_totals = compute_class_totals(population.get_dataframe(), classifier, weight_col)
        original_totals = {
            label: total for label, total in original_totals.items() if label in training_totals
        }
        return stage.fit_shift(original_totals, training_totals)
