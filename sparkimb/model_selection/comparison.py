"""The result of `compare`: each candidate's scores, and the significance of their differences."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sparkimb.data.labels import Label
from sparkimb.display import Displayable
from sparkimb.metrics.catalog import METRICS
from sparkimb.metrics.thresholds import to_json_value

BASELINE = "nothing"
_CONFIDENCE = 0.95


class FoldResult(NamedTuple):
    score: float
    brier: float
    corrected_brier: float
    training_rows: int
    seconds: float
    notes: list[str]


class Gain(NamedTuple):
    """A mean difference between two candidates, and its confidence interval's half-width.

    A positive `mean` is an improvement, whatever the direction of the metric.
    """

    mean: float
    margin: float

    @property
    def judgement(self) -> str:
        if abs(self.mean) <= self.margin + 1e-9:
            return "within noise"
        return "better" if self.mean > 0 else "worse"

    def __str__(self) -> str:
        return f"{self.mean:+.4f} ± {self.margin:.4f}"


def compute_paired_gain(differences: np.ndarray, n_comparisons: int) -> Gain:
    """Return a t interval for the mean of per-fold differences.

    Folds share training rows, so the sample variance is too low and gets Nadeau and Bengio's
    correction. The significance level is divided by `n_comparisons` (Bonferroni).
    """
    n_folds = len(differences)
    standard_error = differences.std(ddof=1) * math.sqrt(1 / n_folds + 1 / (n_folds - 1))
    critical_value = stdtrit(n_folds - 1, 1 - (1 - _CONFIDENCE) / (2 * max(n_comparisons, 1)))
    return Gain(float(differences.mean()), float(critical_value * standard_error))


@dataclass(frozen=True)
class CandidateResult:
    """`scores` has the metric of each fold. Every other number but `std` is a mean over folds."""

    name: str
    scores: list[float]
    mean: float
    std: float
    brier: float
    corrected_brier: float
    training_rows: int
    seconds: float

    @staticmethod
    def from_folds(name: str, folds: list[FoldResult]) -> "CandidateResult":
        values = np.array([fold[:5] for fold in folds])
        mean, brier, corrected_brier, rows, seconds = values.mean(0).tolist()
        scores, std = values[:, 0].tolist(), float(values[:, 0].std(ddof=1))
        return CandidateResult(
            name, scores, mean, std, brier, corrected_brier, round(rows), seconds
        )


@dataclass(frozen=True, repr=False)
class Comparison(Displayable, Mapping[str, CandidateResult]):
    """The result of `compare`: a mapping from candidate name to its cross-validation result.

    It is not constructed directly. `best`, `verdict`, `gain` and `table` summarize it.

    Attributes
    ----------
    entries : dict
        By candidate name: the per-fold `scores`, their `mean` and `std`, and the mean `brier`,
        `corrected_brier`, `training_rows` and `seconds`.
    metric : str
        The metric that the candidates are compared by.
    reason : str or None
        The reason for `metric`, if it was recommended and not passed.
    classifier : str
        The class name of the classifier.
    label_col : str
        The name of the label column.
    class_counts : dict
        The row count of each class.
    positive_label : bool, int, float, str or None
        The positive class, if there is one.
    notes : list of str
        Skipped candidates, excluded rows and the samplers' warnings.

    Examples
    --------
    >>> from pyspark.ml.classification import DecisionTreeClassifier
    >>> rows = [(0.0, 0)] * 8 + [(1.0, 1)] * 4
    >>> df = spark.createDataFrame(rows, "amount double, label int").coalesce(1)
    >>> tree = DecisionTreeClassifier(maxDepth=1)
    >>> result = compare(
    ...     df, tree, feature_cols=["amount"], metric="roc_auc", samplers=[], n_folds=2
    ... )
    >>> result.best, result.gain("class_weights").judgement
    ('nothing', 'within noise')
    """

    entries: dict[str, CandidateResult]
    metric: str
    reason: str | None
    classifier: str
    label_col: str
    class_counts: dict[Label, int]
    positive_label: Label | None
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, name: str) -> CandidateResult:
        return self.entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def n_folds(self) -> int:
        """The number of cross-validation folds."""
        return len(self[BASELINE].scores)

    def gain(self, name: str, over: str = BASELINE) -> Gain:
        """Return the mean per-fold improvement of `name` on `over`, with its margin of error."""
        differences = np.subtract(self[name].scores, self[over].scores)
        sign = 1 if METRICS[self.metric].larger_is_better else -1
        return compute_paired_gain(sign * differences + 0.0, len(self) - 1)

    @property
    def ranking(self) -> list[str]:
        """The candidate names, from the best mean score to the worst."""
        return sorted(self, key=lambda name: -self.gain(name).mean)

    @property
    def best(self) -> str:
        """The best candidate that is significantly better than the baseline, or "nothing"."""
        improved = (name for name in self.ranking if self.gain(name).judgement == "better")
        return next(improved, BASELINE)

    @property
    def verdict(self) -> str:
        """The conclusion as text: which candidates differ significantly from the baseline."""
        best, ranking = self.best, self.ranking
        if len(self) == 1:
            return "Nothing was tried besides doing nothing."
        if best == BASELINE:
            text = f"Nothing beats doing nothing on {self.metric}."
            top_name = ranking[0]
            if self.gain(top_name).mean >= 5e-5:
                text += f" The lead of {top_name!r}, {self.gain(top_name)}, is within the noise."
        else:
            text = f"{best!r} beats doing nothing on {self.metric}, by {self.gain(best)}."
            others = (name for name in ranking if name not in (best, BASELINE))
            if tied := [name for name in others if self.gain(best, name).judgement != "better"]:
                text += f" Within noise of it: {', '.join(map(repr, tied))}."
        if worse := [name for name in ranking if self.gain(name).judgement == "worse"]:
            text += f" Worse than doing nothing: {', '.join(map(repr, worse))}."
        return text

    @property
    def heading(self) -> list[str]:
        """Lines that describe the classifier, the data and the choice of metric."""
        row_count = sum(self.class_counts.values())
        parts = [self.classifier, f"{row_count:,} rows", f"{self.n_folds} folds"]
        parts.append(f"{len(self.class_counts)} classes in {self.label_col!r}")
        if self.positive_label is not None:
            prior = self.class_counts[self.positive_label] / row_count
            parts.append(f"positive class {self.positive_label!r} ({prior:.2%})")
        reason_lines = [f"The metric is {self.metric}. {self.reason}"] if self.reason else []
        return [", ".join(parts) + ".", *reason_lines]

    @property
    def table(self) -> pd.DataFrame:
        """The formatted results, one row per candidate."""

        def format_score(value: float) -> str:
            return "n/a" if math.isnan(value) else f"{value:.4f}"

        rows = [
            [
                f"{result.mean:.4f} ± {result.std:.4f}",
                "" if name == BASELINE else str(self.gain(name)),
                format_score(result.brier),
                format_score(result.corrected_brier),
                f"{result.training_rows:,}",
                f"{result.seconds:.1f}",
            ]
            for name, result in self.items()
        ]
        header = [f"{self.metric} ± sd", "gain ± noise", "Brier", "corrected", "rows", "seconds"]
        return pd.DataFrame(rows, list(self), header)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serializable values, with None for NaN."""
        entries = []
        for name, result in self.items():
            gain = self.gain(name)
            gain_fields = {"gain": gain.mean, "noise": gain.margin, "judgement": gain.judgement}
            entries.append(
                vars(result) | (dict.fromkeys(gain_fields) if name == BASELINE else gain_fields)
            )
        counts = [{"label": label, "rows": rows} for label, rows in self.class_counts.items()]
        summary = {"n_folds": self.n_folds, "best": self.best, "verdict": self.verdict}
        return to_json_value(vars(self) | {"entries": entries, "class_counts": counts} | summary)

    def _build_sections(self) -> list[list[str] | pd.DataFrame]:
        return [self.heading, self.table, [self.verdict], self.notes]
