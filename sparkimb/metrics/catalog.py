"""The key, direction and worst value of every metric.

`METRICS` maps each key to a named tuple with the fields `worst`, `larger_is_better` and
`needs_scores`. scikit-learn's names, such as "recall" and "matthews_corrcoef", are
accepted wherever a metric is named. "neg_log_loss" and "neg_brier_score" select `log_loss` and
`brier`, whose values are not negated.

Examples
--------
>>> METRICS["f1"].larger_is_better, METRICS["log_loss"].larger_is_better
(True, False)
>>> [key for key, metric in METRICS.items() if metric.needs_scores]
['average_precision', 'pr_auc', 'roc_auc', 'brier', 'brier_skill', 'log_loss']
"""

from math import inf
from typing import Any, NamedTuple, TypeVar

from sparkimb.errors import format_items
from sparkimb.params.typed import Constraint, TypedParam

T = TypeVar("T")


class Metric(NamedTuple):
    worst: float = 0.0
    larger_is_better: bool = True
    #: Whether the metric requires scores: the confusion matrix does not determine it.
    needs_scores: bool = False


METRICS = {
    "accuracy": Metric(),
    "balanced_accuracy": Metric(),
    "g_mean": Metric(),
    "mcc": Metric(-1.0),
    "kappa": Metric(-1.0),
    "sensitivity": Metric(),
    "specificity": Metric(),
    "precision": Metric(),
    "npv": Metric(),
    "iba": Metric(),
    "f1": Metric(),
    "f2": Metric(),
    "f0_5": Metric(),
    "inverse_f0_5": Metric(),
    "average_precision": Metric(needs_scores=True),
    "pr_auc": Metric(needs_scores=True),
    "roc_auc": Metric(needs_scores=True),
    "brier": Metric(2.0, larger_is_better=False, needs_scores=True),  # 1 at most on two classes
    "brier_skill": Metric(-inf, needs_scores=True),
    "log_loss": Metric(inf, larger_is_better=False, needs_scores=True),
}
CONFUSION_KEYS = [key for key, metric in METRICS.items() if not metric.needs_scores]
KNOWN_METRIC: Constraint = (
    f"one of {format_items(METRICS, max_items=len(METRICS))}",
    METRICS.__contains__,
)

#: The names in scikit-learn and imbalanced-learn of metrics with the same value as ours.
METRIC_ALIASES = {
    "accuracy_score": "accuracy",
    "average_precision_score": "average_precision",
    "balanced_accuracy_score": "balanced_accuracy",
    "brier_score": "brier",
    "brier_score_loss": "brier",
    "cohen_kappa": "kappa",
    "cohen_kappa_score": "kappa",
    "d2_brier_score": "brier_skill",
    "f1_score": "f1",
    "geometric_mean_score": "g_mean",
    "matthews_corrcoef": "mcc",
    "precision_score": "precision",
    "recall": "sensitivity",
    "recall_score": "sensitivity",
    "roc_auc_score": "roc_auc",
    "sensitivity_score": "sensitivity",
    "specificity_score": "specificity",
}
#: These select the same model as our metric, but their values have the opposite sign. They can
#: name an objective, but not look up a value.
_NEGATED_ALIASES = {"neg_brier_score": "brier", "neg_log_loss": "log_loss"}


def resolve_metric_alias(name: str) -> str:
    """Return the key of `METRICS` that `name` is an alias of, or else `name` itself."""
    return (METRIC_ALIASES | _NEGATED_ALIASES).get(name, name)


class MetricParam(TypedParam[T]):
    """A Param that names a metric. An alias is stored as its key in `METRICS`."""

    def validate(self, value: Any) -> T:
        return super().validate(resolve_metric_alias(value) if isinstance(value, str) else value)
