"""The class sizes that a sampler will produce, computed from class counts alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkimb.data.labels import Label
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.strategy import ClassDistribution, SamplingType


@dataclass(frozen=True)
class PlannedSize:
    #: None if it depends on how many rows an earlier step removes.
    row_count: int | None
    is_upper_bound: bool = False

    def __str__(self) -> str:
        if self.row_count is None:
            return "unknown"
        return f"{'at most ' * self.is_upper_bound}{self.row_count:,}"


@dataclass(frozen=True)
class PlannedStep:
    sampler: Sampler
    #: The counts are those of `input_sizes`, with 0 for an unknown size.
    classes: ClassDistribution
    input_sizes: list[PlannedSize]
    output_sizes: list[PlannedSize]

    @cached_property
    def has_exact_input(self) -> bool:
        return _are_exact(self.input_sizes)

    def count_rows(self, class_indices: list[int] | None = None) -> int:
        """Return the number of input rows in `class_indices`, by default in all classes."""
        counts = self.classes.counts
        return int((counts if class_indices is None else counts[class_indices]).sum())


def plan_steps(sampler: Sampler, class_counts: Mapping[Label, int]) -> Iterator[PlannedStep]:
    """Yield each step of `sampler`, with the size of each class before and after it."""
    sizes = [PlannedSize(count) for count in class_counts.values()]
    for step in sampler._resolve_steps():
        counts = np.array([size.row_count or 0 for size in sizes], np.int64)
        classes = ClassDistribution(list(class_counts), counts, class_counts)
        input_sizes, sizes = sizes, _plan_step(step, classes, sizes)
        yield PlannedStep(step, classes, input_sizes, sizes)


def plan_class_sizes(
    sampler: Sampler, class_counts: Mapping[Label, int]
) -> list[tuple[str, list[PlannedSize]]]:
    """Return the method name of each step, with the size of each class after that step."""
    return [(step.sampler.method, step.output_sizes) for step in plan_steps(sampler, class_counts)]


def _are_exact(sizes: list[PlannedSize]) -> bool:
    return all(size.row_count is not None and not size.is_upper_bound for size in sizes)


def _plan_step(
    step: Sampler, classes: ClassDistribution, sizes: list[PlannedSize]
) -> list[PlannedSize]:
    strategy = step.get_value(step.sampling_strategy)
    # Without exact counts, the minority and majority classes and their sizes are unknown.
    is_exact = _are_exact(sizes)
    sizes = list(sizes)
    if step.sampling_type is SamplingType.CLEANING:
        has_known_targets = is_exact or isinstance(strategy, list)
        for index in classes.get_classes_to_clean(strategy if has_known_targets else "all"):
            sizes[index] = PlannedSize(sizes[index].row_count, is_upper_bound=True)
        return sizes
    adds_rows = step.sampling_type is SamplingType.OVER
    if not is_exact and not isinstance(strategy, dict):
        return [PlannedSize(None if adds_rows else size.row_count, True) for size in sizes]
    for index, target in classes.get_target_counts(strategy, step.sampling_type).items():
        row_count, is_upper_bound = sizes[index].row_count, sizes[index].is_upper_bound
        if row_count is None:
            sizes[index] = PlannedSize(None if adds_rows else target, True)
        elif adds_rows and target >= row_count:
            sizes[index] = PlannedSize(target)
        elif not adds_rows and target < row_count:
            sizes[index] = PlannedSize(target, is_upper_bound or step.may_miss_target_size())
    return sizes
