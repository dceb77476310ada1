"""A fitted isolation forest as NumPy arrays, and its scoring. This module does not use Spark."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sparkimb.numerics.tree_traversal import ForestEvaluator, TreeNodes


def compute_average_path_length(row_counts: np.ndarray) -> np.ndarray:
    """Return the expected number of splits that isolate one of `row_counts` rows."""
    clipped_counts = np.maximum(row_counts, 3.0)
    estimate = (
        2 * (np.log(clipped_counts - 1) + np.euler_gamma)
        - 2 * (clipped_counts - 1) / clipped_counts
    )
    return np.where(row_counts > 2, estimate, row_counts - 1.0)


@dataclass
class IsolationTrees(TreeNodes):
    #: Path length of a row that ends at each node, divided by the average total over all trees.
    length: np.ndarray

    @staticmethod
    def from_sklearn(forest: Any) -> "IsolationTrees":
        """Convert a fitted scikit-learn forest."""
        roots, tree_arrays, node_offset = [], [], 0
        normalizer = len(forest.estimators_) * compute_average_path_length(
            np.array(forest.max_samples_)
        )
        for estimator, columns in zip(forest.estimators_, forest.estimators_features_, strict=True):
            tree = estimator.tree_
            children = np.column_stack([tree.children_left, tree.children_right])
            children = np.where(children < 0, np.arange(tree.node_count)[:, None], children)
            feature = tree.feature.clip(min=0)
            if len(columns) < forest.n_features_in_:
                feature = columns[feature]
            # Round down, so that a float32 value exceeds it exactly when it exceeds the float64
            # threshold.
            threshold = tree.threshold.astype(np.float32)
            threshold = np.where(
                threshold > tree.threshold, np.nextafter(threshold, np.float32(-np.inf)), threshold
            )
            length = (
                tree.compute_node_depths() - 1 + compute_average_path_length(tree.n_node_samples)
            )
            tree_arrays.append((children + node_offset, feature, threshold, length / normalizer))
            roots.append(node_offset)
            node_offset += tree.node_count
        children, feature, threshold, length = map(np.concatenate, zip(*tree_arrays, strict=True))
        return IsolationTrees(
            np.array(roots), children.astype(np.int32), feature.astype(np.int32), threshold, length
        )

    @cached_property
    def _evaluator(self) -> ForestEvaluator:
        return ForestEvaluator(self, self.length)

    def score(self, features: np.ndarray) -> np.ndarray:
        """Return scores from 0 to 1. A row that is isolated by few splits scores high."""
        with np.errstate(over="ignore"):
            columns = np.ascontiguousarray(features.T, np.float32)
        return 2.0 ** -self._evaluator.sum_leaf_values(columns)
