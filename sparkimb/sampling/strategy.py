"""Resolve `sampling_strategy` to the classes to resample and their target counts."""

import math
from collections.abc import Mapping, Sequence
from enum import Enum, auto

import numpy as np

from sparkimb.data.label_matching import LabelMatcher, align_counts, index_by_class
from sparkimb.data.labels import Label
from sparkimb.errors import SparkimbError, format_items

SamplingStrategy = str | float | dict[Label, int] | list[Label]
_PARAM_NAME = "sampling_strategy"
MAX_TARGET_ROWS = 10**12


class SamplingType(Enum):
    #: Adds rows, or removes rows, until each targeted class has its target count.
    OVER = auto()
    UNDER = auto()
    #: Removes the rows that a rule selects from the targeted classes.
    CLEANING = auto()
    #: Runs other samplers.
    COMPOSITE = auto()


class ClassDistribution:
    """Labels and row counts by class index. Equal counts rank by `previous_counts`, then label."""

    def __init__(
        self, labels: Sequence[Label], counts: np.ndarray, previous_counts: Mapping[Label, int]
    ) -> None:
        self.labels, self.counts = list(labels), counts
        aligned_counts = list(align_counts(previous_counts, self.labels).values())
        order = np.lexsort((aligned_counts, self.counts))
        self.minority_class, self.majority_class = int(order[0]), int(order[-1])

    def __len__(self) -> int:
        return len(self.labels)

    def format_classes(self, classes: Sequence[int]) -> str:
        noun = "classes" if len(classes) > 1 else "class"
        return f"{noun} {format_items(self.labels[index] for index in classes)}"

    def _resolve_name(self, name: str, sampling_type: SamplingType) -> list[int]:
        all_classes = range(len(self))
        if name == "auto":
            name = "not majority" if sampling_type is SamplingType.OVER else "not minority"
        return {
            "minority": [self.minority_class],
            "majority": [self.majority_class],
            "not minority": [index for index in all_classes if index != self.minority_class],
            "not majority": [index for index in all_classes if index != self.majority_class],
            "all": list(all_classes),
        }[name]

    def get_classes_to_clean(self, strategy: SamplingStrategy) -> list[int]:
        """Return the indices of the classes from which rows may be removed."""
        if isinstance(strategy, str):
            return self._resolve_name(strategy, SamplingType.CLEANING)
        assert isinstance(strategy, list)
        matcher = LabelMatcher(self.labels)
        return sorted({matcher.require_index(label, _PARAM_NAME) for label in strategy})

    def get_target_counts(
        self, strategy: SamplingStrategy, sampling_type: SamplingType
    ) -> dict[int, int]:
        """Return the requested row count of each targeted class, by class index."""
        is_over = sampling_type is SamplingType.OVER
        reference_count = int(self.counts[self.majority_class if is_over else self.minority_class])
        if isinstance(strategy, dict):
            targets = index_by_class(strategy, self.labels, _PARAM_NAME)
            return {index: min(count, 2**62) for index, count in targets.items()}
        if isinstance(strategy, str):
            return dict.fromkeys(self._resolve_name(strategy, sampling_type), reference_count)
        assert isinstance(strategy, float)
        target_count = reference_count * strategy if is_over else reference_count / strategy
        rounded_count = math.floor(min(target_count, 2**62) + 0.5 + 1e-9)
        return dict.fromkeys(self._resolve_name("auto", sampling_type), rounded_count)


def validate_strategy(
    strategy: SamplingStrategy, sampler_name: str, sampling_type: SamplingType
) -> None:
    """Raise `SparkimbError` if `strategy` is invalid for every input. Reads no data."""
    is_over = sampling_type is SamplingType.OVER
    is_cleaning = sampling_type is SamplingType.CLEANING
    names = ["auto", "minority" if is_over else "majority", "not minority", "not majority", "all"]
    if isinstance(strategy, str):
        is_valid = strategy in names
    elif isinstance(strategy, list) or is_cleaning:
        is_valid = isinstance(strategy, list) and is_cleaning
    elif isinstance(strategy, dict):
        is_valid = all(count >= 0 for count in strategy.values())
    else:
        is_valid = 0 < strategy <= 1
    if not is_valid:
        count_forms = "a ratio above 0 and at most 1, or {label: count} with no negative count"
        raise SparkimbError(
            f"{sampler_name} cannot use {_PARAM_NAME}={strategy!r}. It takes one of "
            f"{format_items(names)}, {'or a list of labels' if is_cleaning else count_forms}."
        )
    if is_over and isinstance(strategy, dict) and sum(strategy.values()) > MAX_TARGET_ROWS:
        raise SparkimbError(
            f"{_PARAM_NAME} requests {sum(strategy.values()):,} rows; the limit is "
            f"{MAX_TARGET_ROWS:,}. Lower the counts, or pass a ratio."
        )
