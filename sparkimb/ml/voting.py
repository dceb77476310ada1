"""The fitted ensemble, which predicts by averaging its members' probabilities (soft voting)."""

from dataclasses import asdict
from typing import Any, NamedTuple

from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.input_params import HasFeatureParams
from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError
from sparkimb.ml.feature_assembler import FeatureAssembler
from sparkimb.ml.probabilities import build_argmax_sql
from sparkimb.ml.stages import HasTrainingCounts
from sparkimb.ml.tree_scoring import TreeArrays, build_probability_sum
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import copy_with_params
from sparkimb.params.typed import TypedParam

_OUTPUT_PARAMS = ("raw_prediction_col", "probability_col", "prediction_col")


class HasPredictionCols(HasFeatureParams):
    raw_prediction_col: TypedParam[str] = TypedParam(
        default="rawPrediction", doc="Output column for the sum of the members' probabilities."
    )
    probability_col: TypedParam[str] = TypedParam(
        default="probability", doc="Output column for the mean of the members' probabilities."
    )
    prediction_col: TypedParam[str] = TypedParam(
        default="prediction", doc="Output column for the most probable class."
    )

    def _get_output_names(self, columns: ColumnResolver) -> list[str]:
        column_names = [self.getOrDefault(name) for name in _OUTPUT_PARAMS]
        if len({column_name.lower() for column_name in column_names} - {""}) < len(column_names):
            raise SparkimbError(
                f"{', '.join(_OUTPUT_PARAMS)} must be three different names; got {column_names}."
            )
        for column_name, name in zip(column_names, _OUTPUT_PARAMS, strict=True):
            columns.require_unused_name(column_name, name)
        return column_names


class FittedFeatureLayout(NamedTuple):
    """The fitted state of a `FeatureAssembler`. Saved models store the fields by position."""

    kinds: list[str]
    array_lengths: list[int]
    means: list[float]
    category_hashes: list[list[int]]

    @staticmethod
    def from_assembler(assembler: FeatureAssembler) -> "FittedFeatureLayout":
        layout = assembler.feature_layout
        array_lengths = [array.n_features for array in layout.arrays]
        return FittedFeatureLayout(
            layout.kinds, array_lengths, assembler.means, assembler.category_hashes
        )

    def create_assembler(self, layout: FeatureLayout) -> FeatureAssembler:
        """Return an assembler for the same features in another DataFrame."""
        layout.require_kinds(self.kinds, "at fit")
        for array, length in zip(layout.arrays, self.array_lengths, strict=True):
            array.n_features = length
        return FeatureAssembler(layout, self.means, self.category_hashes)


class BalancedEnsembleModel(HasPredictionCols, HasTrainingCounts, PersistableParams, Model):
    """Predict with the mean of the members' probabilities. Returned by each ensemble's `fit`.

    Index i of the output vectors is the label i.

    {parameters}

    Attributes
    ----------
    members : list
        The fitted MLlib models. They number the classes from 0, in the order of `training_counts`.
    training_counts : dict
        The mean number of rows of each label in a member's sample.
    n_classes : int
        The length of the output vectors. A label that `fit` did not see has probability 0.

    Examples
    --------
    >>> rows = [(0.0, 0)] * 6 + [(1.0, 1)] * 2
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> model = BalancedBaggingClassifier(n_estimators=1, feature_cols=["amount"]).fit(df)
    >>> scored = model.transform(spark.createDataFrame([(1.0,)], "amount double"))
    >>> scored.columns
    ['amount', 'rawPrediction', 'probability', 'prediction']
    >>> scored.first().prediction
    1.0
    """

    members: list[Any]
    #: The members as arrays, or empty if only MLlib can score them.
    trees: list[TreeArrays]
    n_classes: int
    layout: FittedFeatureLayout

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns = ColumnResolver(dataset, allow_stream=True)
        column_names = [*columns.column_names.values(), *self._get_output_names(columns)]
        assembler = self.layout.create_assembler(self._get_layout(columns))
        sum_probabilities = self._sum_with_tree_arrays if self.trees else self._sum_with_mllib
        frame = sum_probabilities(columns, assembler)
        if self.n_classes > len(self.training_counts):
            labels_sql = ", ".join(map(str, self.training_counts))
            position_sql = f"array_position(array({labels_sql}), label)"
            lookup_sql = f"label -> coalesce(get(total, int({position_sql}) - 1), 0D)"
            frame = frame.withColumn(
                "total", F.expr(f"transform(sequence(0, {self.n_classes - 1}), {lookup_sql})")
            )
        return frame.select(
            *columns.column_names,
            array_to_vector(F.col("total")),
            array_to_vector(F.expr(f"transform(total, p -> p / {len(self.members)})")),
            # Without the lambda, a filter on the prediction would evaluate every member twice.
            F.expr(f"transform(array(total), sums -> {build_argmax_sql('sums')})[0]"),
        ).transform(rename_columns, *column_names)

    def _sum_with_tree_arrays(
        self, columns: ColumnResolver, assembler: FeatureAssembler
    ) -> DataFrame:
        """Return the input columns and `total`, the sum of the members' probabilities."""
        frame, features = assembler.encode_features(columns.frame)
        error_message = self._build_error_message(assembler.feature_layout)
        validation = _raise_on_error(error_message, F.lit(True))
        trained_class_count = len(self.training_counts)
        frame = frame.withColumn(
            "sums", build_probability_sum(self.trees, features, trained_class_count, validation)
        )
        fields = ", ".join(f"sums.class{index}" for index in range(trained_class_count))
        return frame.selectExpr(*columns.column_names, f"array({fields}) AS total")

    def _sum_with_mllib(self, columns: ColumnResolver, assembler: FeatureAssembler) -> DataFrame:
        """Like `_sum_with_tree_arrays`, for any type of member. MLlib scores row by row."""
        error_message = self._build_error_message(assembler.feature_layout).alias("error_message")
        frame = assembler.transform(columns.frame, *columns.column_names, error_message)
        validated_features = _raise_on_error(F.col("error_message"), F.col("features"))
        frame = frame.select(*columns.column_names, validated_features.alias("features"))
        member_probabilities = []
        # Each member's output is referenced once, so the plan grows linearly with the members.
        for index, member in enumerate(self.members):
            frame, probabilities = self._score_with_member(member, frame, f"member{index}")
            member_probabilities.append(probabilities)
        zeros = F.array_repeat(F.lit(0.0), len(self.training_counts))
        total = F.aggregate(
            F.array(*member_probabilities), zeros, lambda a, b: F.zip_with(a, b, lambda x, y: x + y)
        )
        return frame.select(*columns.column_names, total.alias("total"))

    def _build_error_message(self, layout: FeatureLayout) -> Column:
        """Return the reason that a row cannot be scored, or null. Trees accept any vector."""
        messages = {
            f"{array.length_sql} != {array.n_features}": (
                f"Column {array.column_name!r} must have length {array.n_features}, as it did at "
                "fit."
            )
            for array in layout.arrays
        }
        if self.get_value(self.on_missing) == "error":
            messages[layout.missing_sql] = (
                "A value is missing (null, NaN or infinite) in feature_cols. Impute it, or set "
                "on_missing to 'keep' or 'drop'."
            )
        cases = [
            F.when(F.expr(condition), F.lit(message)) for condition, message in messages.items()
        ]
        return F.coalesce(*cases, F.lit(None).cast("string"))

    def _score_with_member(
        self, member: Any, frame: DataFrame, name: str
    ) -> tuple[DataFrame, Column]:
        """Return `frame` with the member's output, and that output as a probability array."""
        has_probabilities = member.hasParam("probabilityCol")
        outputs = {"rawPredictionCol": "", "predictionCol": ""}
        outputs["probabilityCol" if has_probabilities else "predictionCol"] = name
        frame = copy_with_params(member, **outputs).transform(frame)
        if has_probabilities:
            return frame, vector_to_array(F.col(name))
        class_indices = f"sequence(0, {len(self.training_counts) - 1})"
        one_hot = f"transform({class_indices}, i -> double(i = vote))"
        return frame, F.expr(f"transform(array({name}), vote -> {one_hot})[0]")

    def _get_state(self) -> dict[str, Any]:
        return {
            "members": self.members,
            "slots": self.n_classes,
            "layout": self.layout,
            "training_counts": self.training_counts,
            "trees": [asdict(trees) for trees in self.trees],
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        self.members, self.n_classes = state["members"], state["slots"]
        self.trees = [TreeArrays(**arrays) for arrays in state.get("trees", [])]
        self.layout = FittedFeatureLayout(*state["layout"])
        self.training_counts = state["training_counts"]


def _raise_on_error(error_message: Column, value: Column) -> Column:
    """Return `value`, or fail the query where `error_message` is not null."""
    return F.when(F.isnull(error_message), value).otherwise(F.raise_error(error_message))
