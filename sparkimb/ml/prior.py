"""Prior correction: restores the class priors from before resampling or class weighting."""

import math
from collections.abc import Mapping
from typing import ClassVar

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from sparkimb.data.labels import MAX_CLASSES, Label
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.label_index import LabelIndex, get_label_value
from sparkimb.ml.probabilities import (
    NORMALIZED_SCORE_SQL,
    ProbabilityRewriter,
    ScoredRows,
    build_array_sql,
    build_double_sql,
)
from sparkimb.ml.stages import PriorShiftStage
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import create_with_shared_params
from sparkimb.params.typed import Constraint, TypedParam

_PRIORS_CONSTRAINT: Constraint = (
    "a finite prior or count above 0 for each of two or more classes",
    lambda priors: len(priors) > 1 and all(0 < prior < math.inf for prior in priors.values()),
)


class _PriorCorrectionParams(ProbabilityRewriter):
    positive_label: TypedParam[bool | int | float | str | None] = TypedParam(
        default=None, doc="The class that a scalar score refers to. Defaults to 1 or true."
    )


class PriorCorrectionModel(_PriorCorrectionParams, PersistableParams, Model):
    """Multiply each class's probability by its prior ratio, then normalize.

    Returned by `PriorCorrection.fit`.

    {parameters}

    Attributes
    ----------
    factors : dict
        The prior ratio of each label: its original prior divided by its training prior.

    Examples
    --------
    >>> scored = spark.createDataFrame([(0.5,)], "probability double")
    >>> stage = PriorCorrection(original_shares={0: 3, 1: 1}, training_shares={0: 1, 1: 1})
    >>> stage.fit(scored).factors
    {0: 1.5, 1: 0.5}
    """

    factors: dict[Label, float]
    _saved_attributes: ClassVar = {"factors": "factors"}

    def _transform(self, dataset: DataFrame) -> DataFrame:
        rows = ScoredRows(dataset, self)
        range_error = (
            "contains a score outside 0 to 1. Set score_col to a probability column, or use "
            "Calibrator."
        )
        if rows.has_vectors:
            rows.require("forall(score, s -> s BETWEEN 0 AND 1)", range_error)
            ratios = self._get_ratios_by_index(rows.column_name)
            length_error = (
                f"contains a vector without an element for each of {format_items(self.factors)}."
            )
            rows.require(f"size(score) >= {len(ratios)}", length_error)
            scaled = (
                f"transform(score, (s, i) -> s * coalesce(get({build_array_sql(ratios)}, i), 1D))"
            )
            rows.apply(scaled)
            rows.apply(NORMALIZED_SCORE_SQL)
            return self._write_probabilities(rows, [])
        rows.require("score BETWEEN 0 AND 1", range_error)
        labels = self._get_binary_labels(rows.column_name)
        negative_ratio, positive_ratio = (build_double_sql(self.factors[label]) for label in labels)
        positive_sql = f"score * {positive_ratio}"
        rows.apply(f"{positive_sql} / ({positive_sql} + (1 - score) * {negative_ratio})")
        return self._write_probabilities(rows, labels)

    def _get_ratios_by_index(self, column_name: str) -> list[float]:
        if any(get_label_value(label) not in range(MAX_CLASSES) for label in self.factors):
            raise SparkimbError(
                f"The vector indices of column {column_name!r} are the classes 0, 1, ..., but the "
                f"priors are for {format_items(self.factors)}. Key original_shares and "
                "training_shares by the indexed label."
            )
        ratios_by_index = {
            int(get_label_value(label)): factor for label, factor in self.factors.items()
        }
        return [ratios_by_index.get(index, 1.0) for index in range(max(ratios_by_index) + 1)]

    def _get_binary_labels(self, column_name: str) -> list[Label]:
        if len(self.factors) != 2:
            raise SparkimbError(
                f"Column {column_name!r} is a scalar score, but the classes are "
                f"{format_items(self.factors)}. Set score_col to a probability vector."
            )
        label_index = LabelIndex(list(self.factors), column_name)
        positive = label_index.choose_positive(self.get_value(self.positive_label))
        return label_index.labels if positive else label_index.labels[::-1]


class PriorCorrection(_PriorCorrectionParams, PriorShiftStage, PersistableParams, Estimator):
    """Correct probabilities for the prior shift that a sampler or class weights caused.

    A `sparkimb.Pipeline` supplies the original and the training priors. Values that are set on
    this stage take precedence.

    {parameters}

    Examples
    --------
    >>> scored = spark.createDataFrame([(0.5,)], "probability double")
    >>> stage = PriorCorrection(original_shares={0: 1000, 1: 100}, training_shares={0: 100, 1: 100})
    >>> round(stage.fit(scored).transform(scored).first().probability, 4)  # 1/11
    0.0909
    """

    original_shares: TypedParam[dict[bool | int | float | str, float] | None] = TypedParam(
        default=None,
        doc="Prior or row count of each class in the population to be scored.",
        constraint=_PRIORS_CONSTRAINT,
    )
    training_shares: TypedParam[dict[bool | int | float | str, float] | None] = TypedParam(
        default=None,
        doc="Prior, row count or total weight of each class in the classifier's training rows.",
        constraint=_PRIORS_CONSTRAINT,
    )

    def _fit(self, dataset: DataFrame) -> PriorCorrectionModel:
        if not self.get_value(self.original_shares) or not self.get_value(self.training_shares):
            raise SparkimbError(
                "PriorCorrection requires the class priors before and after resampling. Put it "
                "after the classifier in a sparkimb.Pipeline, which supplies them, or set both "
                "original_shares and training_shares, such as {0: 0.99, 1: 0.01}."
            )
        return self.fit_shift({}, {})

    def fit_shift(
        self, original_totals: dict[Label, float], training_totals: dict[Label, float]
    ) -> PriorCorrectionModel:
        explicit_original = self.get_value(self.original_shares)
        explicit_training = self.get_value(self.training_shares)
        original = _normalize_totals(explicit_original or original_totals)
        training = _normalize_totals(explicit_training or training_totals)
        original_by_value = {get_label_value(label): prior for label, prior in original.items()}
        training_values = set(map(get_label_value, training))
        only_in_original = original_by_value.keys() - training_values
        only_in_training = training_values - original_by_value.keys()
        if (explicit_training and only_in_original) or only_in_training:
            raise SparkimbError(
                f"original_shares has the classes {format_items(original)}, but training_shares "
                f"has {format_items(training)}. Include each class in both."
            )
        model = create_with_shared_params(PriorCorrectionModel, self)
        model.factors = {
            label: original_by_value[get_label_value(label)] / training[label] for label in training
        }
        return model


def _normalize_totals(totals: Mapping[Label, float]) -> dict[Label, float]:
    grand_total = sum(totals.values())
    return {label: total / grand_total for label, total in totals.items() if total > 0}
