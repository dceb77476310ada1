"""`evaluate --fail-under`: limits on scores, for a whole table or for each group."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.errors import SparkimbError, format_items, format_suggestion
from sparkimb.metrics.catalog import METRICS
from sparkimb.metrics.thresholds import to_json_value

#: A score that equals its limit passes despite rounding: 1 - 0.9 is below 0.1.
_TOLERANCE = 1e-12


class ScoreLimitError(SparkimbError):
    """A score is worse than its limit. The output and the report have been written."""


@dataclass(frozen=True)
class ScoreLimit:
    metric: str
    limit: float

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise SparkimbError(
                f"--fail-under names the unknown metric {self.metric!r}."
                f"{format_suggestion(self.metric, METRICS)} "
                f"Choose from {format_items(METRICS, max_items=50)}."
            )
        best_score = 1 if self.is_minimum else 0
        if not math.isfinite(self.limit) or not self.accepts(best_score):
            raise SparkimbError(
                f"--fail-under {self.metric}={self.limit:g} is out of range. Give a finite limit "
                f"of {'at most' if self.is_minimum else 'at least'} {best_score}."
            )

    @property
    def is_minimum(self) -> bool:
        return METRICS[self.metric].larger_is_better

    @property
    def bounds(self) -> tuple[float, float]:
        """The inclusive range of the scores that pass."""
        if self.is_minimum:
            return self.limit - _TOLERANCE, math.inf
        return -math.inf, self.limit + _TOLERANCE

    def accepts(self, score: float) -> bool:
        """Whether `score` passes. An undefined score, NaN, does not."""
        low, high = self.bounds
        return low <= score <= high


@dataclass(frozen=True)
class LimitResult:
    limit: ScoreLimit
    passed: bool
    #: The score, or the worst defined score of any group. None if there is no defined score.
    score: float | None
    #: total_groups, failed_groups and undefined_groups. Empty for a whole table.
    group_counts: Mapping[str, int]

    def to_dict(self) -> dict[str, object]:
        return {
            "metric": self.limit.metric,
            "minimum" if self.limit.is_minimum else "maximum": self.limit.limit,
            "score": to_json_value(self.score),
            "passed": self.passed,
            **self.group_counts,
        }

    def __str__(self) -> str:
        limit, counts = self.limit, self.group_counts
        score = "undefined" if self.score is None else f"{self.score:.10g}"
        requirement = f"{limit.metric} {'>=' if limit.is_minimum else '<='} {limit.limit:.10g}"
        outcome = "passed" if self.passed else "failed"
        if not counts:
            return f"{requirement} {outcome}: the score is {score}."
        group_count = counts["total_groups" if self.passed else "failed_groups"]
        text = f"{requirement} {outcome} in {group_count:,} of {counts['total_groups']:,} groups"
        if undefined_count := counts["undefined_groups"]:
            text += f" (undefined in {undefined_count:,})"
        return f"{text}: the worst score is {score}."


def check_scores(limits: Iterable[ScoreLimit], scores: Mapping[str, float]) -> list[LimitResult]:
    pairs = [(limit, scores[limit.metric]) for limit in limits]
    return [
        LimitResult(limit, limit.accepts(score), None if math.isnan(score) else score, {})
        for limit, score in pairs
    ]


def check_groups(limits: list[ScoreLimit], groups: DataFrame) -> list[LimitResult]:
    """Check every row of `groups` in one aggregation. A limit passes if all groups do."""
    if not limits:
        return []
    columns, aggregates = ColumnResolver(groups), []
    for limit in limits:
        column = F.col(columns.find(limit.metric, "--fail-under").name)
        score = F.when(~F.isnan(column), column)  # Spark orders NaN above every number.
        worst_score = (F.min if limit.is_minimum else F.max)(score)
        aggregates += [worst_score, F.count(score), F.count_if(score.between(*limit.bounds))]
    total, *values = columns.frame.agg(F.count("*"), *aggregates).collect()[0]
    results = []
    for index, limit in enumerate(limits):
        worst, defined_count, passed_count = values[3 * index : 3 * index + 3]
        counts = {
            "total_groups": total,
            "failed_groups": total - passed_count,
            "undefined_groups": total - defined_count,
        }
        results.append(LimitResult(limit, passed_count == total, worst, counts))
    return results
