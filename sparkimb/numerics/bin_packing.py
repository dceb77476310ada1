"""Greedy bin packing of groups into splits, so that each class approaches its target counts."""

import numpy as np

#: A few groups are hard to balance and fast to assign, so they get several random attempts.
_MAX_ATTEMPTS = 50
#: The number of attempts is this budget divided by the number of groups.
_ASSIGNMENT_BUDGET = 4000
_MAX_REFINEMENT_PASSES = 5

#: A group's class indices, and its row count in each of them as a column vector.
GroupCounts = tuple[np.ndarray, np.ndarray]


def pack_groups(
    group_indices: np.ndarray,
    class_indices: np.ndarray,
    row_counts: np.ndarray,
    target_counts: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's split index, and the resulting row counts by class and split.

    Group `group_indices[i]` has `row_counts[i]` rows of class `class_indices[i]`.
    `target_counts` has shape (n_classes, n_splits).
    """
    class_totals = target_counts.sum(axis=1)
    order = np.lexsort((class_indices, class_totals[class_indices], group_indices))
    class_indices, row_counts = class_indices[order], row_counts[order]
    starts = np.flatnonzero(np.diff(group_indices[order], prepend=-1))
    group_classes = np.split(class_indices, starts[1:])
    groups = list(zip(group_classes, np.split(row_counts[:, None], starts[1:]), strict=True))
    # Sorting by the largest fraction of any class assigns large groups and rare classes first.
    max_fractions = np.maximum.reduceat(row_counts / class_totals[class_indices], starts)
    group_order = np.argsort(-max_fractions, kind="stable")
    # An error of one row weighs more in a rare class, and in a small split.
    error_weights = 1 / (class_totals[:, None] * np.maximum(target_counts, 0.5))

    def compute_loss(packing: tuple[np.ndarray, np.ndarray]) -> tuple[int, int, float]:
        counts = packing[1]
        empty_split_count = (counts.sum(axis=0) == 0).sum()
        missing_class_count = ((counts == 0) & (target_counts > 0)).sum()
        squared_error = (error_weights * (counts - target_counts) ** 2).sum()
        return empty_split_count, missing_class_count, squared_error

    attempt_count = min(_MAX_ATTEMPTS, max(1, _ASSIGNMENT_BUDGET // len(groups)))
    packings = (
        _assign_groups(groups, group_order, target_counts, error_weights, rng)
        for _ in range(attempt_count)
    )
    return min(packings, key=compute_loss)


def _assign_groups(
    groups: list[GroupCounts],
    group_order: np.ndarray,
    target_counts: np.ndarray,
    error_weights: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Assign the groups at random, then move each to its lowest-cost split until none moves."""
    remaining_capacity = target_counts.copy()
    splits = np.zeros(len(groups), np.int64)

    def compute_costs(classes: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
        """Rank the splits by the missing classes that the group would add, then by the error."""
        capacity = remaining_capacity[classes]
        new_class_counts = ((capacity == target_counts[classes]) & (capacity > 0)).sum(axis=0)
        error = (error_weights[classes] * row_counts * (row_counts - 2 * capacity)).sum(axis=0)
        return np.arctan(error) - np.pi * new_class_counts

    for group in group_order:
        classes, row_counts = groups[group]
        # Sample among the splits with capacity, or all large groups would go to the largest split.
        has_capacity = (remaining_capacity[classes] >= row_counts).all(axis=0)
        cumulative = (remaining_capacity[classes[0]] * has_capacity).cumsum()
        if cumulative[-1]:
            splits[group] = np.searchsorted(cumulative, rng.random() * cumulative[-1], "right")
        else:
            splits[group] = compute_costs(classes, row_counts).argmin()
        remaining_capacity[classes, splits[group]] -= row_counts[:, 0]
    for _ in range(_MAX_REFINEMENT_PASSES):
        previous_splits = splits.copy()
        for group in group_order:
            classes, row_counts = groups[group]
            if not remaining_capacity[classes].any():
                continue
            remaining_capacity[classes, splits[group]] += row_counts[:, 0]
            costs = compute_costs(classes, row_counts)
            if costs.min() < costs[splits[group]]:
                splits[group] = costs.argmin()
            remaining_capacity[classes, splits[group]] -= row_counts[:, 0]
        if (splits == previous_splits).all():
            break
    return splits, target_counts - remaining_capacity
