"""Choose a metric from the class distribution and the objective."""

from dataclasses import dataclass
from typing import Literal

from pyspark.sql import DataFrame

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.input_params import HasLabelCol
from sparkimb.data.labels import Label, require_two_classes
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError
from sparkimb.params.functions import public_function
from sparkimb.params.typed import TypedParam

Predicting = Literal["labels", "probabilities"]
Matters = Literal["both", "positive", "probabilities"]
Costlier = Literal["neither", "miss", "false_alarm"]

_F_SCORES = {
    "neither": ("f1", "both errors cost the same, so F1 weighs precision and recall equally"),
    "miss": ("f2", "a false negative costs more, so F2 favours recall"),
    "false_alarm": ("f0_5", "a false positive costs more, so F0.5 favours precision"),
}


@dataclass(frozen=True)
class Recommendation:
    """`metric` is a key of `METRICS`, and `shares` has the prior of each class."""

    metric: str
    reason: str
    shares: dict[Label, float]

    def __str__(self) -> str:
        return f"{self.metric}: {self.reason}"


class _RecommendationParams(HasLabelCol):
    """Validates the arguments of `recommend_metric`."""

    predicting: TypedParam[Predicting] = TypedParam(default="labels", doc="The output type.")
    matters: TypedParam[Matters | None] = TypedParam(default=None, doc="The objective.")
    costlier: TypedParam[Costlier] = TypedParam(default="neither", doc="The costlier error.")


@public_function
def recommend_metric(
    df: DataFrame,
    *,
    label_col: str = "label",
    predicting: Predicting = "labels",
    matters: Matters | None = None,
    costlier: Costlier = "neither",
) -> Recommendation:
    """Recommend a metric for a class distribution and an objective, and give the reason.

    Parameters
    ----------
    df : DataFrame
        The labeled rows.
    label_col : str, default="label"
        The label column.
    predicting : {"labels", "probabilities"}, default="labels"
        The model's output type.
    matters : {"both", "positive", "probabilities"}, optional
        The objective: both classes, the positive class, or the probabilities themselves. The
        default is "positive" if `costlier` is set, and otherwise "both" for labels and
        "probabilities" for probabilities.
    costlier : {"neither", "miss", "false_alarm"}, default="neither"
        The costlier error: "miss" is a false negative, and "false_alarm" a false positive.

    Returns
    -------
    Recommendation
        The `metric`, the `reason` for it, and the class priors in `shares`.

    Examples
    --------
    >>> df = spark.createDataFrame([(0,)] * 9 + [(1,)], "label int")
    >>> recommendation = recommend_metric(df)
    >>> recommendation.metric, recommendation.shares
    ('g_mean', {0: 0.9, 1: 0.1})
    """
    _RecommendationParams(
        label_col=label_col, predicting=predicting, matters=matters, costlier=costlier
    )
    if matters is None:
        default_objective: Matters = "both" if predicting == "labels" else "probabilities"
        matters = default_objective if costlier == "neither" else "positive"
    if predicting == "labels" and matters == "probabilities":
        raise SparkimbError("matters='probabilities' requires predicting='probabilities'.")
    if costlier != "neither" and matters != "positive":
        raise SparkimbError(f"costlier={costlier!r} requires matters='positive'.")
    counts = _count_classes(df, label_col)
    row_count, majority_count = sum(counts.values()), max(counts.values())
    majority_text = f"The largest class holds {majority_count / row_count:.1%} of the rows"
    if matters == "probabilities":
        metric = "brier"
        reason = "The probabilities themselves matter; Brier is their squared error."
    elif predicting == "probabilities" and matters == "positive":
        metric = "pr_auc"
        reason = "The positive class matters; the PR curve ignores true negatives."
    elif predicting == "probabilities":
        metric = "roc_auc"
        reason = "Both classes matter; ROC AUC covers both at every threshold."
    elif matters == "positive":
        metric, cost_text = _F_SCORES[costlier]
        reason = f"The positive class matters and {cost_text}."
    elif 5 * majority_count >= 4 * row_count:
        metric = "g_mean"
        reason = f"{majority_text}, so accuracy would reward ignoring the rest."
    else:
        metric = "accuracy"
        reason = f"{majority_text}, under 80%, so accuracy is not misleading."
    priors = {label: count / row_count for label, count in counts.items()}
    return Recommendation(metric, reason, priors)


def _count_classes(df: DataFrame, label_col: str) -> dict[Label, int]:
    columns = ColumnResolver(df)
    table = LabeledTable.load(
        columns,
        IntermediateStorage(df.sparkSession, None, 0),
        label=columns.find(label_col, "label_col"),
        feature_layout=FeatureLayout([]),
        salt="",
        on_missing="keep",
        stable_input=True,  # It is read once.
    )
    if table.unlabelled_count:
        raise SparkimbError(
            f"Column {label_col!r} is null or NaN in {table.unlabelled_count:,} rows. "
            "Filter them out."
        )
    require_two_classes(table.labels, label_col, "Choosing a metric")
    return table.class_counts
