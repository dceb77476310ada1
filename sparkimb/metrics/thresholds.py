"""Objectives for threshold selection."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkimb.errors import SparkimbError, format_items
from sparkimb.metrics.catalog import CONFUSION_KEYS, METRIC_ALIASES, MetricParam
from sparkimb.metrics.confusion import NamedArrays
from sparkimb.params.propagation import get_param_values
from sparkimb.params.typed import FRACTION, Constraint, TypedParam, TypedParams

COST_RANGE: Constraint = ("finite and above 0", lambda value: 0 < value < math.inf)


def to_json_value(value: Any) -> Any:
    """Return `value` with NaN and infinity replaced by None, in nested dicts and lists too."""
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class BestThreshold(Mapping[str, float]):
    """A threshold and the `value` of the objective `goal` there.

    As a mapping, it has the confusion counts and metrics at that threshold. The threshold is
    infinite when it is optimal to predict no positives.
    """

    threshold: float
    goal: str
    value: float
    scores: dict[str, float]

    def __getitem__(self, key: str) -> float:
        return self.scores[METRIC_ALIASES.get(key, key)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def to_dict(self) -> dict[str, Any]:
        return to_json_value(vars(self))

    def __str__(self) -> str:
        return (
            f"Threshold {self.threshold:.6g} gives {self.goal} {self.value:.6g} (precision "
            f"{self['precision']:.4f}, sensitivity {self['sensitivity']:.4f})"
        )


@dataclass(frozen=True)
class ThresholdCriterion:
    """A validated `ThresholdObjective`. `name` is a confusion metric, or "cost"."""

    name: str
    miss_cost: float = 1.0
    false_alarm_cost: float = 1.0
    min_precision: float | None = None

    def compute_objective_values(self, table: NamedArrays) -> np.ndarray:
        """Return the values to maximize: minus infinity where a threshold is infeasible."""
        if self.name == "cost":
            return -(self.miss_cost * table["fn"] + self.false_alarm_cost * table["fp"])
        is_feasible = ~np.isnan(table[self.name])
        if self.min_precision is not None:
            # With fractional weights, rounding may put a precision just below a bound it meets.
            is_feasible &= table["precision"] >= self.min_precision * (1 - 1e-12)
        return np.where(is_feasible, table[self.name], -np.inf)

    def find_best_index(self, table: NamedArrays) -> int:
        """Return the index of the optimal threshold. Ties go to the highest threshold."""
        values = self.compute_objective_values(table)
        is_optimal = np.isclose(values, values.max(), rtol=1e-13, atol=0)
        return int(np.where(is_optimal, table["threshold"], -np.inf).argmax())

    def select_threshold(self, table: NamedArrays) -> BestThreshold:
        row = self.find_best_index(table)
        best_value = float(self.compute_objective_values(table)[row])
        if best_value == -np.inf and self.min_precision is not None:
            raise SparkimbError(
                f"No threshold with a true positive reaches min_precision={self.min_precision:g}. "
                "Lower min_precision; metric='precision' gives the attainable maximum."
            )
        if best_value == -np.inf:
            raise SparkimbError(
                f"{self.name} is undefined at every threshold. Use a table with both classes "
                "and more than one score."
            )
        scores = {key: float(values[row]) for key, values in table.items()}
        value = abs(best_value) if self.name == "cost" else best_value
        return BestThreshold(scores.pop("threshold"), self.name, value, scores)


class ThresholdObjective(TypedParams):
    """One objective: a metric, the two error costs, or a minimum precision. The default is F1."""

    metric: TypedParam[str | None] = MetricParam(
        default=None,
        doc="The confusion metric to maximize.",
        constraint=(f"one of {format_items(CONFUSION_KEYS)}", CONFUSION_KEYS.__contains__),
    )
    miss_cost: TypedParam[float | None] = TypedParam(
        default=None,
        doc="The cost of a false negative; 1 if only false_alarm_cost is set.",
        constraint=COST_RANGE,
    )
    false_alarm_cost: TypedParam[float | None] = TypedParam(
        default=None,
        doc="The cost of a false positive; 1 if only miss_cost is set.",
        constraint=COST_RANGE,
    )
    min_precision: TypedParam[float | None] = TypedParam(
        default=None, doc="Maximize recall subject to at least this precision.", constraint=FRACTION
    )

    def build_criterion(self) -> ThresholdCriterion:
        metric = self.get_value(self.metric)
        min_precision = self.get_value(self.min_precision)
        miss_cost = self.get_value(self.miss_cost)
        false_alarm_cost = self.get_value(self.false_alarm_cost)
        if sum(map(bool, (metric, min_precision, miss_cost or false_alarm_cost))) > 1:
            values = get_param_values(self, ThresholdObjective.get_typed_params())
            received = ", ".join(f"{name}={value!r}" for name, value in values.items() if value)
            raise SparkimbError(
                "metric, min_precision and the costs are mutually exclusive, as a threshold has "
                f"one goal; got {received}."
            )
        if miss_cost or false_alarm_cost:
            return ThresholdCriterion("cost", miss_cost or 1.0, false_alarm_cost or 1.0)
        if min_precision:
            return ThresholdCriterion("sensitivity", min_precision=min_precision)
        return ThresholdCriterion(metric or "f1")
