"""Brute-force float64 reference implementations of the sampling rules.

Where the seeded row key breaks a tie, these functions return every permitted result.
"""

from itertools import product

import numpy as np


def compute_squared_distances(queries, items=None):
    """Return all pairwise distances. Without `items`, a row's distance to itself is infinite."""
    queries = np.asarray(queries, dtype=float)
    searched = queries if items is None else np.asarray(items, dtype=float)
    distances = np.array([((searched - query) ** 2).sum(axis=1) for query in queries])
    if items is None:
        np.fill_diagonal(distances, np.inf)
    return distances


def standardize(points):
    """Center each column and divide it by its standard deviation. A constant column becomes 0."""
    points = np.asarray(points, dtype=float)
    centered = points - points[0]
    return centered / np.where(centered.any(axis=0), centered.std(axis=0), 1)


def compute_mixed_squared_distances(scaled, categories):
    """Add the squared categorical penalty for each mismatch in the columns of `categories`."""
    scaled, categories = np.asarray(scaled, dtype=float), np.asarray(categories)
    penalty = (np.median(scaled.std(axis=0)) if scaled.size else 0) or 1
    mismatches = (categories[:, None] != categories[None]).sum(axis=2)
    return compute_squared_distances(scaled) + penalty**2 * mismatches


def get_kth_distance(distances, k):
    return np.sort(distances, axis=1)[:, [k - 1]]


def get_neighbor_mask(distances, k):
    return distances <= get_kth_distance(distances, k)


def get_same_class_mask(labels):
    return labels[:, None] == labels[None]


def mask_other_classes(distances, labels):
    return np.where(get_same_class_mask(labels), distances, np.inf)


def count_other_class_neighbors(distances, labels, k):
    """Return the minimum and maximum count of other-class rows among each row's k nearest."""
    kth_distances, is_other_class = get_kth_distance(distances, k), ~get_same_class_mask(labels)
    is_closer, is_tied = distances < kth_distances, distances == kth_distances
    tied_needed = k - is_closer.sum(axis=1)
    closer_counts = (is_closer & is_other_class).sum(axis=1)
    min_counts = closer_counts + np.maximum(
        0, tied_needed - (is_tied & ~is_other_class).sum(axis=1)
    )
    return min_counts, closer_counts + np.minimum(
        tied_needed, (is_tied & is_other_class).sum(axis=1)
    )


def compute_tomek_keep_mask(distances, labels, targets):
    nearest = get_neighbor_mask(distances, 1)
    is_linked = (nearest & nearest.T & ~get_same_class_mask(labels)).any(axis=1)
    kept = np.ones(len(labels), dtype=bool)
    for label in targets:
        in_class = labels == label
        if not is_linked[in_class].all():
            kept[in_class & is_linked] = False
    return kept


def compute_nearest_kept_distances(distances, labels, kept):
    """Return each row's distance to the nearest kept row of its class, and of any other class."""
    same_class = get_same_class_mask(labels)
    return tuple(
        np.where(class_mask & kept, distances, np.inf).min(axis=1)
        for class_mask in (same_class, ~same_class)
    )


def find_misclassified(distances, labels, kept):
    """Return the mask of removed rows that are strictly closer to a kept row of another class."""
    same_class_distance, other_class_distance = compute_nearest_kept_distances(
        distances, labels, kept
    )
    return ~kept & (other_class_distance < same_class_distance)


def iter_initial_prototypes(labels, targets, candidates):
    """Yield every mask of the untargeted classes plus one candidate of each targeted class."""
    for initial_rows in product(
        *(np.flatnonzero(candidates & (labels == label)) for label in targets)
    ):
        initial_mask = ~np.isin(labels, targets)
        initial_mask[list(initial_rows)] = True
        yield initial_mask
