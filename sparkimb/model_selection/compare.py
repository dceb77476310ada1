"""`compare`: cross-validate methods of handling class imbalance for one classifier and table."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams, HasFeatureParams, HasLabelCol
from sparkimb.data.labels import Label
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.job_progress import show_progress
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, SparkimbWarning, format_items
from sparkimb.metrics.catalog import KNOWN_METRIC, METRICS, MetricParam
from sparkimb.metrics.recommend import recommend_metric
from sparkimb.ml.pipeline import Pipeline
from sparkimb.ml.stages import is_binary_only, is_mllib_classifier
from sparkimb.ml.threshold import ThresholdTuner
from sparkimb.ml.weights import ClassWeighter
from sparkimb.model_selection.candidates import (
    Candidate,
    MetricNotApplicableError,
    RawColumnCandidate,
    ResampledCandidate,
    WeightedCandidate,
    configure_raw_column_stage,
    set_default_columns,
)
from sparkimb.model_selection.comparison import BASELINE, CandidateResult, Comparison, FoldResult
from sparkimb.model_selection.folds import FoldData, FoldedTable
from sparkimb.model_selection.splits import StratifiedFolds
from sparkimb.params.functions import public_function
from sparkimb.params.propagation import copy_with_defaults, copy_with_params, get_param_values
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase, suppress_phase_logs, track_work
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.cleaning import CleaningSampler
from sparkimb.sampling.registry import get_sampler_class
from sparkimb.sampling.strategy import SamplingStrategy

CLASS_WEIGHTS, TUNED_THRESHOLD = "class_weights", "tuned_threshold"


class Comparer(HasLabelCol, HasExecutionParams, HasFeatureParams):
    """A reusable comparison with the parameters of `compare`.

    {parameters}

    Examples
    --------
    >>> comparer = Comparer(feature_cols=["amount"], samplers=["smote"], n_folds=3)
    >>> comparer.getOrDefault("samplers")
    ['smote']

    ``comparer.run(df, classifier)`` then returns a `Comparison`, as `compare` does.
    """

    positive_label: TypedParam[bool | int | float | str | None] = TypedParam(
        default=None, doc="The positive class. For binary labels, the default is 1 or true."
    )
    metric: TypedParam[str | None] = MetricParam(
        default=None,
        doc="The metric to compare by. By default, the one recommended for the class priors.",
        constraint=KNOWN_METRIC,
    )
    samplers: TypedParam[list[str | Sampler]] = TypedParam(
        default=["random_under_sampler", "smote"],
        doc="The samplers to compare, by name or as instances.",
    )
    sampling_strategy: TypedParam[SamplingStrategy] = TypedParam(
        default="auto",
        doc="The target class counts for samplers given by name. Cleaning samplers ignore it.",
    )
    n_folds: TypedParam[int] = TypedParam(
        default=5, doc="The number of folds.", constraint=StratifiedFolds.n_folds.constraint
    )
    group_col: TypedParam[str | None] = TypedParam(
        default=None, doc="Rows with the same value in this column are assigned to the same fold."
    )

    @show_progress
    def run(
        self,
        df: DataFrame,
        classifier: Estimator[Any],
        others: dict[str, Estimator[Any]] | None = None,
    ) -> Comparison:
        """Cross-validate every candidate on the same folds. See `compare` for the arguments."""
        columns = ColumnResolver(df)
        others = others or {}
        _check_classifier(classifier)
        samplers = self._build_samplers()
        _check_others(others, [BASELINE, CLASS_WEIGHTS, TUNED_THRESHOLD, *samplers])
        storage = self._create_storage(df)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", SparkimbWarning)  # They are reported in the notes.
                folded = self._assign_folds(columns, storage)
                metric, reason = self.get_value(self.metric), None
                if metric is None:
                    recommendation = recommend_metric(folded.frame)
                    metric, reason = recommendation.metric, recommendation.reason
                notes = list(self._generate_missing_value_notes(folded.table))
                candidates = self._build_candidates(folded, classifier, metric, samplers, notes)
                candidates += [
                    self._build_additional_candidate(name, estimator, folded)
                    for name, estimator in others.items()
                ]
                fit_count = self.get_value(self.n_folds) * len(candidates)
                with track_work(fit_count, "fits") as advance:
                    results = self._cross_validate(folded, candidates, metric, notes, advance)
        finally:
            storage.release()
        return Comparison(
            {name: CandidateResult.from_folds(name, folds) for name, folds in results.items()},
            metric,
            reason,
            type(classifier).__name__,
            folded.label_col,
            folded.table.class_counts,
            None if folded.positive is None else folded.labels[folded.positive],
            list(dict.fromkeys(notes)),
        )

    def _inherit_params(self, stage: Any, *names: str) -> Any:
        """Return a copy of `stage` that inherits these Params, except those it has set."""
        names += ("seed", "scratch", "max_broadcast_bytes")
        return copy_with_defaults(stage, **get_param_values(self, names))

    def _get_feature_param_names(self, stage: Any) -> list[str]:
        """Return the names of the feature Params that `stage` should inherit."""
        names = [] if stage.isSet("feature_cols") else ["feature_cols", "categorical_cols"]
        return [*names, "scale"] if self.isSet("scale") else names

    def _build_samplers(self) -> dict[str, Sampler]:
        samplers: dict[str, Sampler] = {}
        for name_or_sampler in self.get_value(self.samplers):
            sampler = (
                get_sampler_class(name_or_sampler)()
                if isinstance(name_or_sampler, str)
                else name_or_sampler
            )
            inherited = self._get_feature_param_names(sampler)
            if isinstance(name_or_sampler, str) and not isinstance(sampler, CleaningSampler):
                inherited.append("sampling_strategy")
            sampler = self._inherit_params(sampler, *inherited).setParams(
                label_col=self.get_value(self.label_col),
                id_col=None,
                provenance_col=None,
                stable_input=True,
                on_missing="keep",  # Rows to drop or reject are handled before sampling.
            )
            sampler.check()
            duplicate_count = sum(other.method == sampler.method for other in samplers.values())
            samplers[
                f"{sampler.method} {duplicate_count + 1}" if duplicate_count else sampler.method
            ] = sampler
        return samplers

    def _count_classes(self, columns: ColumnResolver, storage: IntermediateStorage) -> LabeledTable:
        table = LabeledTable.load(
            columns,
            storage,
            label=self._get_label_field(columns, self.get_value(self.label_col)),
            feature_layout=self._get_layout(columns),
            salt="",
            on_missing="keep",
            stable_input=self.get_value(self.stable_input),
        )
        if self.get_value(self.on_missing) == "error" and table.has_missing:
            raise table.build_missing_error()
        return table

    def _assign_folds(self, columns: ColumnResolver, storage: IntermediateStorage) -> FoldedTable:
        table = self._count_classes(columns, storage)
        drop_missing = self.get_value(self.on_missing) == "drop"
        log_phase("Assigning folds")
        folds = self._inherit_params(StratifiedFolds(), "label_col", "group_col", "n_folds")
        with suppress_phase_logs():
            return FoldedTable(table, folds, self.get_value(self.positive_label), drop_missing)

    def _generate_missing_value_notes(self, table: LabeledTable) -> Iterator[str]:
        if unlabelled_count := table.unlabelled_count:
            yield f"Rows with no label cannot be scored, and were excluded: {unlabelled_count:,}."
        if incomplete_count := int((table.counts - table.complete_counts).sum()):
            conjunction = "but not" if self.get_value(self.on_missing) == "drop" else "and"
            yield (
                f"Rows with a missing feature were scored {conjunction} trained on: "
                f"{incomplete_count:,}."
            )

    def _build_candidates(
        self,
        folded: FoldedTable,
        classifier: Any,
        metric: str,
        samplers: dict[str, Sampler],
        notes: list[str],
    ) -> list[Candidate]:
        classifier_name = type(classifier).__name__
        classifier = set_default_columns(classifier, self.get_value(self.seed))
        if len(folded.labels) > 2 and is_binary_only(classifier):
            raise SparkimbError(
                f"{classifier_name} takes two classes, and column {folded.label_col!r} has "
                f"{len(folded.labels)}. Choose another classifier, such as a random forest."
            )

        def make_pipeline(*stages: object) -> Pipeline:
            return Pipeline(stages=list(stages), scratch=self.get_value(self.scratch))

        candidates = [Candidate(BASELINE, classifier)]
        if classifier.hasParam("weightCol"):
            weighted = copy_with_params(classifier, weightCol="weight")
            candidates.append(
                WeightedCandidate(
                    CLASS_WEIGHTS, make_pipeline(self._inherit_params(ClassWeighter()), weighted)
                )
            )
        else:
            notes.append(f"{CLASS_WEIGHTS!r} is skipped: {classifier_name} has no weightCol.")
        if METRICS[metric].needs_scores:
            notes.append(f"{TUNED_THRESHOLD!r} is skipped: no threshold changes {metric}.")
        elif not classifier.hasParam("probabilityCol"):
            notes.append(
                f"{TUNED_THRESHOLD!r} is skipped: {classifier_name} outputs no probabilities."
            )
        elif folded.positive is None:
            notes.append(
                f"{TUNED_THRESHOLD!r} is skipped: multiclass labels require positive_label."
            )
        else:
            group_col = "group" if folded.group else None
            tuner = ThresholdTuner(
                metric=metric, positive_label=folded.positive, group_col=group_col
            )
            candidates.append(
                Candidate(TUNED_THRESHOLD, make_pipeline(classifier, self._inherit_params(tuner)))
            )
        return candidates + [
            ResampledCandidate(name, classifier, sampler) for name, sampler in samplers.items()
        ]

    def _build_additional_candidate(
        self, name: str, estimator: Any, folded: FoldedTable
    ) -> Candidate:
        if estimator.hasParam("feature_cols"):  # An ensemble or a detector.
            estimator = self._inherit_params(
                estimator, "on_missing", *self._get_feature_param_names(estimator)
            )
            return RawColumnCandidate(name, configure_raw_column_stage(estimator, folded))
        if estimator.hasParam("stages"):
            return RawColumnCandidate(name, self._inherit_params(estimator))
        return Candidate(
            name, self._inherit_params(set_default_columns(estimator, self.get_value(self.seed)))
        )

    def _cross_validate(
        self,
        folded: FoldedTable,
        candidates: list[Candidate],
        metric: str,
        notes: list[str],
        advance: Callable[[int], None],
    ) -> dict[str, list[FoldResult]]:
        results: dict[str, list[FoldResult]] = defaultdict(list)
        n_folds = self.get_value(self.n_folds)
        worst = METRICS[metric].worst
        for fold in range(n_folds):
            with self._create_storage(folded.frame) as storage:
                fold_data = FoldData(folded, fold, storage)
                # A candidate that was skipped on the first fold is not tried again.
                active = [
                    candidate for candidate in candidates if not fold or candidate.name in results
                ]
                for candidate in active:
                    name = candidate.name
                    log_phase(f"Fold {fold + 1} of {n_folds}: {name}")
                    try:
                        with suppress_phase_logs():
                            result = candidate.evaluate_fold(fold_data, metric)
                    except MetricNotApplicableError as error:
                        if name == BASELINE:
                            cause = f"The classifier cannot be evaluated: {error}."
                            raise SparkimbError(f"{cause} Choose another metric.") from None
                        notes.append(f"{name!r} is skipped: {error}.")
                        advance(1 if fold else n_folds)
                        continue
                    except SparkimbError as error:
                        raise SparkimbError(f"{name!r} failed. {error}") from error
                    notes += [f"{name!r}: {note}" for note in result.notes]
                    if math.isnan(result.score):
                        notes.append(
                            f"{name!r}: where {metric} is undefined, it counts as {worst:g}."
                        )
                        result = result._replace(score=worst)
                    results[name].append(result)
                    advance(1)
        return results


def _check_classifier(classifier: Any) -> None:
    if not is_mllib_classifier(classifier):
        raise SparkimbError(
            f"classifier must be an unfitted MLlib classifier, such as LogisticRegression(), not "
            f"{classifier!r}. A pipeline or another estimator goes in others."
        )
    if classifier.hasParam("weightCol") and classifier.isSet("weightCol"):
        raise SparkimbError(
            "The classifier has a weightCol, but compare sets the weights. Clear it."
        )


def _check_others(others: object, reserved_names: list[str]) -> None:
    if not isinstance(others, dict):
        raise SparkimbError(f"others must be a dict of names and estimators, not {others!r}.")
    for name, estimator in others.items():
        if not isinstance(name, str) or name in reserved_names:
            raise SparkimbError(
                f"others has the name {name!r}. "
                f"Use a string other than {format_items(reserved_names)}."
            )
        if not isinstance(estimator, Estimator) or isinstance(estimator, Sampler):
            raise SparkimbError(
                f"others[{name!r}] must be an unfitted estimator, not {estimator!r}. "
                "A sampler goes in samplers."
            )


class _CompareOptions(TypedDict, total=False):
    """The Params of `Comparer`, which `compare` forwards if they are given."""

    feature_cols: str | Sequence[str]
    categorical_cols: str | Sequence[str] | None
    scale: Literal["auto", "standard", "none"]
    on_missing: Literal["error", "keep", "drop"]
    label_col: str
    positive_label: Label | None
    metric: str | None
    samplers: Sequence[str | Sampler]
    sampling_strategy: str | float | Mapping[Any, int] | Sequence[Label]
    n_folds: int
    group_col: str | None
    seed: int
    stable_input: bool
    max_broadcast_bytes: int
    scratch: str | PathLike[str] | None


@public_function
def compare(
    df: DataFrame,
    classifier: Estimator[Any],
    *,
    others: dict[str, Estimator[Any]] | None = None,
    **params: Unpack[_CompareOptions],
) -> Comparison:
    """Cross-validate a baseline, class weights, a tuned threshold and samplers on the same folds.

    Parameters
    ----------
    df : DataFrame
        The labeled rows, with their raw feature columns.
    classifier : Estimator
        An unfitted MLlib classifier with no `weightCol`.
    others : dict of str to Estimator, optional
        Additional estimators to compare, by name: classifiers, ensembles, outlier detectors or
        pipelines.
    {parameters:Comparer}

    Returns
    -------
    Comparison
        The result of each candidate. The baseline is named "nothing".

    Examples
    --------
    >>> from pyspark.ml.classification import DecisionTreeClassifier
    >>> rows = [(0.0, 0)] * 8 + [(1.0, 1)] * 4
    >>> df = spark.createDataFrame(rows, "amount double, label int").coalesce(1)
    >>> tree = DecisionTreeClassifier(maxDepth=1)
    >>> result = compare(
    ...     df, tree, feature_cols=["amount"], metric="roc_auc", samplers=[], n_folds=2
    ... )
    >>> list(result), result["nothing"].scores
    (['nothing', 'class_weights'], [1.0, 1.0])
    """
    return Comparer().setParams(**params).run(df, classifier, others)
