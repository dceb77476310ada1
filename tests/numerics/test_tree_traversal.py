"""Vectorized tree evaluation matches row-by-row traversal."""

import numpy as np
import pytest

from sparkimb.numerics.tree_traversal import ForestEvaluator, TreeNodes


def make_random_trees(rng, tree_count, depth):
    children = []

    def add_subtree(levels):
        node = len(children)
        children.append([node, node])
        if levels and rng.random() < 0.75:
            children[node] = [add_subtree(levels - 1), add_subtree(levels - 1)]
        return node

    roots = np.array([add_subtree(depth) for _ in range(tree_count)])
    feature, threshold = rng.integers(0, [[12], [5]], (2, len(children)))
    return TreeNodes(roots, np.array(children), feature, threshold.astype(float))


def find_leaf(nodes, node, row):
    while nodes.children[node, 0] != node:
        node = nodes.children[node, int(row[nodes.feature[node]] > nodes.threshold[node])]
    return node


@pytest.mark.parametrize("row_count", [1, 64, 203])
@pytest.mark.parametrize(("tree_count", "depth"), [(2, 0), (30, 3), (5, 10), (5, 11), (5, 16)])
def test_leaf_value_sums_match_row_by_row_traversal(tree_count, depth, row_count):
    rng = np.random.default_rng([tree_count, depth, row_count])
    nodes = make_random_trees(rng, tree_count, depth)
    values = rng.random((len(nodes.children), 3))
    features = rng.integers(0, 6, (row_count, 12)).astype(float)  # Many equal a threshold.

    expected = [
        sum(values[find_leaf(nodes, root, row)] for root in nodes.roots) for row in features
    ]
    assert np.array_equal(
        ForestEvaluator(nodes, values).sum_leaf_values(features.T.copy()), expected
    )
