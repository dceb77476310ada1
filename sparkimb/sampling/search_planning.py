"""The neighbor searches that a sampler will run and their cost, from class counts alone.

If the class counts are upper bounds, the same formulas give upper bounds: the i-th smallest class
is no larger than the i-th smallest bound, whichever class it is.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import singledispatch

from sparkimb.data.labels import Label
from sparkimb.neighbors.cost_model import SearchCost, estimate_search_cost
from sparkimb.neighbors.search import may_approximate
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.cleaning_rule import NeighbourhoodCleaningRule
from sparkimb.sampling.condensed import CondensedNearestNeighbour
from sparkimb.sampling.edited import (
    AllKNN,
    EditedNearestNeighbours,
    RepeatedEditedNearestNeighbours,
)
from sparkimb.sampling.interpolating import InterpolatingSampler
from sparkimb.sampling.kmeans_smote import KMeansSMOTE
from sparkimb.sampling.near_miss import NearMiss
from sparkimb.sampling.one_sided import OneSidedSelection
from sparkimb.sampling.planning import PlannedStep, plan_steps
from sparkimb.sampling.strategy import SamplingType
from sparkimb.sampling.tomek import TomekLinks


@dataclass(frozen=True)
class PlannedSearch:
    """All the queries that one step runs against one index."""

    query_count: int
    row_count: int
    is_upper_bound: bool = False
    #: Whether further iterations follow, whose sizes depend on the features and are not counted.
    has_iterations: bool = False


@dataclass(frozen=True)
class StepEstimate:
    method: str
    #: Empty, with `cost` None, if the step's input sizes are unknown.
    searches: list[PlannedSearch]
    cost: SearchCost | None


def estimate_searches(
    sampler: Sampler, class_counts: Mapping[Label, int], row_bytes: int, n_features: int
) -> list[StepEstimate]:
    """Return an estimate for each step of `sampler` that searches for neighbors."""
    estimates = []
    for step in plan_steps(sampler, class_counts):
        searches = plan_searches(step)
        if searches is None:
            estimates.append(StepEstimate(step.sampler.method, [], None))
        elif searches:
            costs = (
                estimate_search_cost(
                    search.query_count,
                    search.row_count,
                    row_bytes,
                    n_features,
                    is_approximate=_may_approximate(step.sampler, search),
                    max_broadcast_bytes=sampler.get_value(sampler.max_broadcast_bytes),
                )
                for search in searches
            )
            estimates.append(StepEstimate(step.sampler.method, searches, sum(costs, SearchCost())))
    return estimates


def plan_searches(step: PlannedStep) -> list[PlannedSearch] | None:
    """Return the searches of `step`, or None if they depend on an unknown class size."""
    if not step.sampler.reads_features:
        return []
    if any(size.row_count is None for size in step.input_sizes):
        return None
    targets = _get_targets(step)
    searches = _list_searches(step.sampler, step, targets) if targets else []
    return [
        search if step.has_exact_input else replace(search, is_upper_bound=True)
        for search in searches
        if search.query_count
    ]


def _may_approximate(sampler: Sampler, search: PlannedSearch) -> bool:
    mode, recall = sampler.get_value(sampler.search), sampler.get_value(sampler.recall)
    return may_approximate(mode, recall, search.query_count, search.row_count)


def _get_targets(step: PlannedStep) -> list[int]:
    """Return the indices of the classes whose size the step may change."""
    sampler, classes = step.sampler, step.classes
    strategy = sampler.get_value(sampler.sampling_strategy)
    if sampler.sampling_type is SamplingType.CLEANING:
        return classes.get_classes_to_clean(strategy)
    sign = 1 if sampler.sampling_type is SamplingType.OVER else -1
    return [
        index
        for index, count in classes.get_target_counts(strategy, sampler.sampling_type).items()
        if not step.has_exact_input or sign * (count - int(classes.counts[index])) > 0
    ]


@singledispatch
def _list_searches(
    sampler: Sampler, step: PlannedStep, targets: list[int]
) -> Iterator[PlannedSearch]:
    """A sampler that reads features and has no registered function is assumed to self-join."""
    yield PlannedSearch(step.count_rows(), step.count_rows(), is_upper_bound=True)


@_list_searches.register
def _list_interpolation_searches(
    sampler: InterpolatingSampler, step: PlannedStep, targets: list[int]
) -> Iterator[PlannedSearch]:
    weighting = sampler._get_border_weighting()
    base_sample_counts = {target: step.count_rows([target]) for target in targets}
    if step.has_exact_input:  # Only a row that is a base sample is a query.
        for target, class_size in base_sample_counts.items():
            n_to_generate = (step.output_sizes[target].row_count or 0) - class_size
            base_sample_counts[target] = min(class_size, n_to_generate)
    if weighting and weighting.include_other_classes:
        query_count = step.count_rows(targets) + sum(base_sample_counts.values())
        yield PlannedSearch(query_count, step.count_rows(), is_upper_bound=True)
        return
    if weighting:
        yield PlannedSearch(step.count_rows(targets), step.count_rows())
    is_upper_bound = weighting is not None or isinstance(sampler, KMeansSMOTE)
    for target, query_count in base_sample_counts.items():
        yield PlannedSearch(query_count, step.count_rows([target]), is_upper_bound)


@_list_searches.register
def _list_near_miss_searches(
    sampler: NearMiss, step: PlannedStep, targets: list[int]
) -> Iterator[PlannedSearch]:
    minority_count = step.count_rows([step.classes.minority_class])
    if sampler.get_value(sampler.version) == 1:
        yield PlannedSearch(step.count_rows(targets), minority_count)
        return
    class_sizes = [step.count_rows([target]) for target in targets]
    yield from (PlannedSearch(minority_count, class_size) for class_size in class_sizes)
    max_candidates = minority_count * sampler.get_value(sampler.n_neighbors_ver3)
    candidate_count = sum(min(class_size, max_candidates) for class_size in class_sizes)
    yield PlannedSearch(candidate_count, minority_count, is_upper_bound=True)


@_list_searches.register
def _list_tomek_searches(
    sampler: TomekLinks, step: PlannedStep, targets: list[int]
) -> Iterator[PlannedSearch]:
    yield _plan_tomek_search(step, targets)


def _plan_tomek_search(step: PlannedStep, targets: list[int]) -> PlannedSearch:
    """Each non-majority row is a query and, unless distances tie, adds at most one candidate.

    If another class than the majority is targeted, the majority's endpoints repeat both searches.
    """
    majority_class = step.classes.majority_class
    query_count = step.count_rows() - step.count_rows([majority_class])
    if targets != [majority_class]:
        query_count += min(query_count, step.count_rows([majority_class]))
    return PlannedSearch(2 * query_count, step.count_rows(), is_upper_bound=True)


@_list_searches.register
def _list_editing_searches(
    sampler: EditedNearestNeighbours, step: PlannedStep, targets: list[int]
) -> Iterator[PlannedSearch]:
    has_iterations = isinstance(sampler, RepeatedEditedNearestNeighbours | AllKNN)
    yield PlannedSearch(step.count_rows(targets), step.count_rows(), has_iterations=has_iterations)


@_list_searches.register
def _list_cleaning_rule_searches(
    sampler: NeighbourhoodCleaningRule, step: PlannedStep, targets: list[int]
) -> Iterator[PlannedSearch]:
    query_count = step.count_rows([*targets, step.classes.minority_class])
    yield PlannedSearch(query_count, step.count_rows())


@_list_searches.register
def _list_condensing_searches(
    sampler: CondensedNearestNeighbour, step: PlannedStep, targets: list[int]
) -> Iterator[PlannedSearch]:
    if isinstance(sampler, OneSidedSelection):
        yield _plan_tomek_search(step, targets)
    query_count = step.count_rows(targets)
    prototype_count = step.count_rows() - query_count + len(targets)
    has_iterations = sampler.get_value(sampler.variant) == "consistent"
    yield PlannedSearch(query_count, prototype_count, has_iterations=has_iterations)
