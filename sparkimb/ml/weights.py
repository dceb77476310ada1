"""Class weights for a classifier's `weightCol`: balanced, explicit, or from error costs."""

import math
from typing import ClassVar, Literal

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.data.class_lookup import map_class_to_value
from sparkimb.data.collation import find_equal_strings, get_collation
from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasLabelCol
from sparkimb.data.label_matching import LabelMatcher, index_by_class
from sparkimb.data.labels import (
    MAX_CLASSES,
    Label,
    build_missing_label_sql,
    build_representative_label_sql,
    find_label_index,
    require_label_type,
    validate_labels,
)
from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.thresholds import COST_RANGE
from sparkimb.ml.stages import FitOnlyStage
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import create_with_shared_params
from sparkimb.params.typed import TypedParam


class _ClassWeightParams(HasLabelCol, PersistableParams):
    weight_col: TypedParam[str] = TypedParam(default="weight", doc="Output column for the weights.")
    multiply: TypedParam[bool] = TypedParam(
        default=False,
        doc="Whether to multiply existing row weights in weight_col by the class weights.",
    )

    def _find_fields(self, columns: ColumnResolver) -> tuple[T.StructField, T.StructField | None]:
        """Return the label field and, if `multiply` is set, the existing weight field."""
        label = columns.find(self.get_value(self.label_col), "label_col")
        name = self.get_value(self.weight_col)
        require_label_type(label.dataType, columns.get_column_name(label))
        if not self.get_value(self.multiply):
            if columns.find_all(name):
                raise SparkimbError(
                    f"The DataFrame already has a column {name!r}. Change weight_col, or set "
                    "multiply=True to multiply its values by the class weights."
                )
            return label, None
        existing_weight = columns.find(name, "weight_col")
        if existing_weight == label or not isinstance(existing_weight.dataType, T.NumericType):
            raise SparkimbError(
                f"Column {name!r} is not a valid weight column. Set weight_col to a numeric "
                "column other than the label."
            )
        return label, existing_weight


class ClassWeighterModel(_ClassWeightParams, Model):
    """Add each row's class weight, or 1 for an unknown class. Returned by `ClassWeighter.fit`.

    A DataFrame without the label column is returned unchanged, so that it can be scored.

    {parameters}

    Attributes
    ----------
    class_weights : dict
        The weight of each label.

    Examples
    --------
    >>> df = spark.createDataFrame([(0,), (0,), (1,)], "label int")
    >>> model = ClassWeighter(miss_cost=5.0).fit(df)
    >>> [row.weight for row in model.transform(df).collect()]
    [1.0, 1.0, 5.0]
    """

    class_weights: dict[Label, float]
    _saved_attributes: ClassVar = {"class_weights": "class_weights"}

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns = ColumnResolver(dataset)
        if not columns.find_all(self.get_value(self.label_col)):
            return dataset
        label, existing_weight = self._find_fields(columns)
        labels, weights = list(self.class_weights), list(self.class_weights.values())
        label_type = label.dataType
        is_string = isinstance(label_type, T.StringType)
        is_boolean = isinstance(label_type, T.BooleanType)
        if (is_string, is_boolean) != (isinstance(labels[0], str), isinstance(labels[0], bool)):
            raise SparkimbError(
                f"Column {columns.get_column_name(label)!r} is {label_type.simpleString()}, but "
                f"the weights are for the labels {format_items(labels)}. Cast it to the type it "
                "had at fit."
            )
        if collation := get_collation(label_type):
            _require_distinct_labels(labels, collation, columns.get_column_name(label))
        frame = map_class_to_value(
            columns.frame, labels, "weight", "double", weights, label.name, collation
        )
        weight, column_names = F.coalesce("weight", F.lit(1.0)), columns.column_names
        if existing_weight:
            frame = frame.withColumn(existing_weight.name, weight * F.col(existing_weight.name))
            return frame.select(*column_names).transform(rename_columns, *column_names.values())
        return frame.select(*column_names, weight).transform(
            rename_columns, *column_names.values(), self.get_value(self.weight_col)
        )


class ClassWeighter(_ClassWeightParams, FitOnlyStage, Estimator[ClassWeighterModel]):
    """Compute a weight for each class. Pass its `weight_col` as the classifier's `weightCol`.

    {parameters}

    Examples
    --------
    >>> df = spark.createDataFrame([(0,), (0,), (0,), (0,), (1,)], "label int")
    >>> ClassWeighter().fit(df).class_weights
    {0: 0.625, 1: 2.5}
    """

    weights: TypedParam[Literal["balanced"] | dict[bool | int | float | str, float]] = TypedParam(
        default="balanced",
        doc="'balanced' gives every class the same total weight. With {label: weight}, "
        "unlisted classes have weight 1.",
        constraint=(
            "'balanced', or weights that are finite and at least 0",
            lambda value: value == "balanced" or all(0 <= w < math.inf for w in value.values()),
        ),
    )
    miss_cost: TypedParam[float | None] = TypedParam(
        default=None,
        doc="False-negative cost, used as the positive class's weight. Defaults to 1 if only "
        "false_alarm_cost is set.",
        constraint=COST_RANGE,
    )
    false_alarm_cost: TypedParam[float | None] = TypedParam(
        default=None,
        doc="False-positive cost, used as the other classes' weight. Defaults to 1 if only "
        "miss_cost is set.",
        constraint=COST_RANGE,
    )
    positive_label: TypedParam[bool | int | float | str | None] = TypedParam(
        default=None,
        doc="The class that miss_cost applies to. With two classes it defaults to 1 or true.",
    )

    @property
    def is_balancing(self) -> bool:
        """Whether the weights depend on the class sizes."""
        has_costs = self.get_value(self.miss_cost) or self.get_value(self.false_alarm_cost)
        return not has_costs and self.get_value(self.weights) == "balanced"

    def _fit(self, dataset: DataFrame) -> ClassWeighterModel:
        requested_weights = self.get_value(self.weights)
        has_costs = self.get_value(self.miss_cost) or self.get_value(self.false_alarm_cost)
        if has_costs and self.isSet("weights"):
            raise SparkimbError(
                "Set either weights or the costs (miss_cost, false_alarm_cost), not both."
            )
        totals = self._compute_class_totals(ColumnResolver(dataset))
        labels = list(totals)
        if has_costs:
            weights = self._compute_cost_weights(labels)
        elif requested_weights == "balanced":
            weights = _compute_balanced_weights(totals)
        else:
            weights_by_index = index_by_class(requested_weights, labels, "weights")
            weights = [weights_by_index.get(class_index, 1.0) for class_index in range(len(labels))]
        if not any(weights):
            raise SparkimbError("weights is 0 for every class. Set at least one weight above 0.")
        model = create_with_shared_params(ClassWeighterModel, self)
        model.class_weights = dict(zip(labels, weights, strict=True))
        return model

    def _compute_class_totals(self, columns: ColumnResolver) -> dict[Label, float]:
        """Return each class's row count, or its sum of existing weights, in one pass."""
        label, existing_weight = self._find_fields(columns)
        weight = f"double({existing_weight.name})" if existing_weight else "1D"
        is_valid_weight = f"coalesce({weight} >= 0 AND {weight} < double('inf'), false)"
        aggregates = (
            f"{build_representative_label_sql(label)} AS class_label",
            f"sum({weight}) AS total_weight",
            "count(*) AS row_count",
            f"count_if(NOT {is_valid_weight}) AS invalid_weight_count",
        )
        key = F.expr(f"if({build_missing_label_sql(label)}, NULL, {label.name})")
        rows = (
            columns.frame.groupBy(key)
            .agg(*map(F.expr, aggregates))
            .limit(MAX_CLASSES + 2)
            .collect()
        )
        if missing_label_count := sum(row.row_count for row in rows if row[0] is None):
            raise SparkimbError(
                f"Column {columns.get_column_name(label)!r} is null or NaN in "
                f"{missing_label_count:,} of the rows, so their class is unknown. Fill in the "
                "labels, or filter those rows out."
            )
        if not rows:
            raise SparkimbError("The DataFrame has no rows to compute class weights from.")
        rows.sort(key=lambda row: row.class_label)
        labels = validate_labels(
            [row.class_label for row in rows], columns.get_column_name(label), label
        )
        if invalid_weight_count := sum(row.invalid_weight_count for row in rows):
            raise SparkimbError(
                f"Column {self.get_value(self.weight_col)!r} is null, NaN, infinite or negative in "
                f"{invalid_weight_count:,} of the rows. Fill it in, or filter those rows out."
            )
        return dict(zip(labels, (row.total_weight for row in rows), strict=True))

    def _compute_cost_weights(self, labels: list[Label]) -> list[float]:
        positive_label = self.get_value(self.positive_label)
        if positive_label is None and (
            len(labels) > 2 or LabelMatcher(labels).find_index(1) is None
        ):
            raise SparkimbError(
                "miss_cost and false_alarm_cost require a positive class, but the classes are "
                f"{format_items(labels)}. Set positive_label."
            )
        positive = find_label_index(
            1 if positive_label is None else positive_label, labels, "positive_label"
        )
        weights = [self.get_value(self.false_alarm_cost) or 1.0] * len(labels)
        weights[positive] = self.get_value(self.miss_cost) or 1.0
        return weights


def _require_distinct_labels(labels: list[Label], collation: str, column_name: str) -> None:
    """Raise if labels that were distinct at fit are equal under `collation`."""
    strings = list(map(str, labels))
    indices = find_equal_strings(strings, strings, collation)
    if duplicates := [label for index, label in enumerate(labels) if indices[index] != index]:
        raise SparkimbError(
            f"Column {column_name!r} has the collation {collation}, under which "
            f"{format_items(duplicates)} equals another class that has a weight. Fit "
            "ClassWeighter on this column."
        )


def _compute_balanced_weights(totals: dict[Label, float]) -> list[float]:
    if zero_weight_labels := [label for label, total in totals.items() if not total]:
        raise SparkimbError(
            f"Every row of class {format_items(zero_weight_labels)} has weight 0, so it cannot be "
            "balanced. Filter that class out, or set weights explicitly."
        )
    if math.isinf(sum(totals.values())):
        raise SparkimbError("The sum of weight_col overflows a double. Divide it by a constant.")
    mean_total = math.fsum(totals.values()) / len(totals)
    return [mean_total / total for total in totals.values()]
