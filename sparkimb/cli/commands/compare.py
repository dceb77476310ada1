"""The `compare` job."""

import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar

from pyspark.ml import classification
from pyspark.ml.param import Param
from pyspark.sql import DataFrame

import sparkimb
from sparkimb.cli.arguments import instantiate
from sparkimb.cli.context import JobContext, JobResult
from sparkimb.cli.dry_run import describe_comparison
from sparkimb.cli.job import Job, Scalar
from sparkimb.errors import (
    SparkimbError,
    format_items,
    format_suggestion,
    normalize_name,
    resolve_alias,
)
from sparkimb.io.reading import get_feature_columns
from sparkimb.model_selection.compare import Comparer
from sparkimb.params.typed import TypedParam

if TYPE_CHECKING:
    from sparkimb.report.page import Page

CLASSIFIERS = {
    "logistic_regression": classification.LogisticRegression,
    "random_forest": classification.RandomForestClassifier,
    "gbt": classification.GBTClassifier,
    "decision_tree": classification.DecisionTreeClassifier,
    "linear_svc": classification.LinearSVC,
    "naive_bayes": classification.NaiveBayes,
    "multilayer_perceptron": classification.MultilayerPerceptronClassifier,
    "fm": classification.FMClassifier,
}
ADDITIONAL_ESTIMATORS = {
    "balanced_bagging": "BalancedBaggingClassifier",
    "balanced_random_forest": "BalancedRandomForestClassifier",
    "easy_ensemble": "EasyEnsembleClassifier",
    "isolation_forest": "IsolationForest",
    "one_class_svm": "OneClassSVM",
}


class Compare(Job):
    """Compare class weights, threshold tuning and resampling for a classifier on a table."""

    command = "compare"
    mutually_exclusive: ClassVar = [*Job.mutually_exclusive, ("feature_cols", "exclude_cols")]

    classifier: TypedParam[str] = TypedParam(
        default="logistic_regression", doc=f"One of {', '.join(CLASSIFIERS)}."
    )
    classifier_params: TypedParam[dict[str, Scalar | list[float]] | None] = TypedParam(
        default=None, doc="The classifier's MLlib parameters, such as maxDepth=8,numTrees=50."
    )
    others: TypedParam[list[str]] = TypedParam(
        default=[],
        doc=f"Additional ensembles and outlier detectors: {', '.join(ADDITIONAL_ESTIMATORS)}.",
    )
    exclude_cols: TypedParam[list[str] | None] = TypedParam(
        default=None, doc="Use all columns as features except these, the label and group."
    )

    @classmethod
    def get_param_classes(cls) -> Mapping[str, type[Comparer]]:
        return {"compare": Comparer}

    def build_component(self, component_params: Mapping[str, object]) -> Comparer:
        # Only validates them, since an MLlib estimator needs a running Spark session.
        self._resolve_classifier()
        self._resolve_others()
        comparer = instantiate(Comparer, component_params)
        comparer._build_samplers()  # Validates their names and sampling_strategy.
        return comparer

    def prepare_input(self, df: DataFrame, context: JobContext[Comparer]) -> DataFrame:
        comparer, source = context.component, context.input_data.location
        get_value = comparer.get_value
        if (excluded := self.get_value(self.exclude_cols)) is not None:
            reserved_cols = get_value(comparer.label_col), get_value(comparer.group_col)
            comparer.setParams(feature_cols=get_feature_columns(df, excluded, *reserved_cols))
        return self.parse_training_columns(df, comparer) if source.is_text else df

    def describe_plan(self, df: DataFrame, context: JobContext[Comparer]) -> str:
        return describe_comparison(context.component, df)

    def execute(self, df: DataFrame, context: JobContext[Comparer]) -> JobResult:
        classifier = self._build_classifier()
        estimators = _build_additional_estimators(self._resolve_others(), classifier)
        comparison = context.component.run(df, classifier, estimators)

        def build_page() -> "Page":
            # Matplotlib is slow to import, and most runs need no plots.
            from sparkimb.report.comparison_page import build_comparison_page

            return build_comparison_page(comparison, f"From {context.input_data.location}.")

        return JobResult(str(comparison), comparison.to_dict, build_page)

    def _resolve_classifier(self) -> tuple[Any, dict[str, object]]:
        """Return the classifier's class and its converted parameters."""
        class_names = {key: [cls.__name__] for key, cls in CLASSIFIERS.items()}
        name = resolve_alias(self.get_value(self.classifier), class_names, "classifier")
        params = self.get_value(self.classifier_params) or {}
        return CLASSIFIERS[name], _convert_params(CLASSIFIERS[name], params)

    def _build_classifier(self) -> Any:
        classifier_class, params = self._resolve_classifier()
        classifier = classifier_class()
        for name, value in params.items():
            classifier.set(classifier.getParam(name), value)
        return classifier

    def _resolve_others(self) -> list[str]:
        class_names = {key: [class_name] for key, class_name in ADDITIONAL_ESTIMATORS.items()}
        names = self.get_value(self.others)
        return [resolve_alias(name, class_names, "other estimator") for name in names]


def _build_additional_estimators(names: list[str], classifier: Any) -> dict[str, Any]:
    """Return estimators with default parameters. Bagging uses `classifier` as its base."""
    estimators = {name: getattr(sparkimb, ADDITIONAL_ESTIMATORS[name])() for name in names}
    if bagging := estimators.get("balanced_bagging"):
        bagging.setParams(estimator=classifier)
    return estimators


def _convert_params(classifier_class: type, values: Mapping[str, object]) -> dict[str, object]:
    """Accept both maxDepth and max_depth. Column parameters are excluded: the job sets them."""
    members = inspect.getmembers_static(classifier_class, lambda member: isinstance(member, Param))
    params_by_name = {
        normalize_name(name): param for name, param in members if not name.endswith("Col")
    }
    converted = {}
    for name, value in values.items():
        if (param := params_by_name.get(normalize_name(name))) is None:
            names = [param.name for param in params_by_name.values()]
            raise SparkimbError(
                f"{classifier_class.__name__} has no parameter {name!r} to set."
                f"{format_suggestion(name, names)} It takes {format_items(names, max_items=50)}."
            )
        converted[param.name] = _convert_value(param, value)
    return converted


def _convert_value(param: Any, value: object) -> object:
    with suppress(TypeError):
        return param.typeConverter(value)
    with suppress(TypeError, ValueError):  # A flag's value is always a string.
        return param.typeConverter(json.loads(str(value).lower()))
    raise SparkimbError(f"The classifier's {param.name} cannot be {value!r}. Usage: {param.doc}")
