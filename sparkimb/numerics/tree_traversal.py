"""Vectorized evaluation of many decision trees on many rows.

Near a root, evaluating every node's condition on whole columns, one bit per row, is several times
faster than looking up each row's current node: only the former uses vector instructions.
"""

from dataclasses import dataclass

import numpy as np

#: A deeper level may have so many nodes that looking up each row's node is cheaper.
_MAX_TOP_LEVELS = 10
#: This many trees share their split conditions. It bounds the bits in memory at a time.
_TREES_PER_GROUP = 25
_MAX_COMPARISONS_PER_CHUNK = 1 << 18


@dataclass
class TreeNodes:
    """The concatenated nodes of all trees. A leaf is its own left and right child."""

    roots: np.ndarray
    #: Left and right. A row goes right if its `feature` is greater than `threshold`.
    children: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray

    def is_split(self, nodes: np.ndarray) -> np.ndarray:
        return self.children[nodes, 0] != nodes


class ForestEvaluator:
    """Sums `values`, which has an entry for each node, over the leaves that a row reaches."""

    def __init__(self, nodes: TreeNodes, values: np.ndarray) -> None:
        self._value_shape = values.shape[1:]
        trees = [_TopLevels(nodes, root, values) for root in nodes.roots.tolist()]
        starts = range(0, len(trees), _TREES_PER_GROUP)
        groups = [trees[start : start + _TREES_PER_GROUP] for start in starts]
        self._groups = [(_SplitConditions(nodes, group), group) for group in groups]

    def sum_leaf_values(self, columns: np.ndarray) -> np.ndarray:
        """Sum the leaf values in tree order, like MLlib. `columns` is (n_features, n_rows)."""
        sums = np.zeros((columns.shape[1], *self._value_shape))
        for conditions, trees in self._groups:
            outcomes = conditions.evaluate(columns)
            for tree, condition_indices in zip(trees, conditions.indices, strict=True):
                paths = tree.compute_paths(outcomes, condition_indices, len(sums))
                sums += tree.get_leaf_values(columns, paths)
        return sums


class _TopLevels:
    """A tree's first levels. A path through them is an integer with a 1 for each right branch."""

    def __init__(self, nodes: TreeNodes, root: int, values: np.ndarray) -> None:
        self._nodes, self._values = nodes, values
        #: For each level, its split nodes and their indices among the previous level's children.
        self.splits: list[np.ndarray] = []
        self._child_indices: list[np.ndarray] = []
        level = self._node_by_path = np.array([root])
        while (is_split := nodes.is_split(level)).any() and len(self.splits) < _MAX_TOP_LEVELS:
            self._child_indices.append(np.flatnonzero(is_split))
            self.splits.append(level[self._child_indices[-1]])
            level = nodes.children[self.splits[-1]].T.ravel()
            self._node_by_path = nodes.children[self._node_by_path].T.ravel()
        self._is_entire_tree = not is_split.any()

    def compute_paths(
        self, outcomes: np.ndarray, condition_indices: list[np.ndarray], row_count: int
    ) -> np.ndarray:
        """Return each row's path. `condition_indices` has each level's indices into `outcomes`."""
        branch_bits = np.empty((len(condition_indices), outcomes.shape[1]), np.uint64)
        # For each node of the current level, a bit mask of the rows that reach it.
        masks = ~np.zeros((1, outcomes.shape[1]), np.uint64)
        levels = zip(branch_bits, condition_indices, self._child_indices, strict=True)
        for level_bits, conditions, child_indices in levels:
            parent_masks = masks
            masks = np.empty((2 * len(conditions), len(level_bits)), np.uint64)
            left, right = masks[: len(conditions)], masks[len(conditions) :]
            # Any mode other than "clip" copies twice.
            parent_masks.take(child_indices, axis=0, out=left, mode="clip")
            outcomes.take(conditions, axis=0, out=right, mode="clip")
            right &= left
            left ^= right
            np.bitwise_or.reduce(right, out=level_bits)
        bits = np.unpackbits(branch_bits.view(np.uint8), axis=1, count=row_count).astype(np.uint16)
        bits *= (1 << np.arange(len(bits), dtype=np.uint16))[:, None]
        return np.bitwise_or.reduce(bits)

    def get_leaf_values(self, columns: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """Return each row's leaf value. Below the top levels, look up each row's node."""
        if self._is_entire_tree:
            return self._values[self._node_by_path].take(paths, axis=0)
        nodes, row_nodes = self._nodes, self._node_by_path.take(paths)
        active_rows = np.arange(len(paths))
        while len(active_rows := active_rows[nodes.is_split(row_nodes[active_rows])]):
            splits = row_nodes[active_rows]
            feature_values = columns[nodes.feature.take(splits), active_rows]
            is_right = feature_values > nodes.threshold.take(splits)
            row_nodes[active_rows] = nodes.children.take(2 * splits + is_right)
        return self._values.take(row_nodes, axis=0)


class _SplitConditions:
    """The distinct (feature, threshold) pairs in a group of trees. MLlib's trees share most."""

    def __init__(self, nodes: TreeNodes, trees: list[_TopLevels]) -> None:
        levels = [level for tree in trees for level in tree.splits]
        splits = np.sort(np.concatenate([[], *levels])).astype(int)
        pairs = np.column_stack([nodes.feature[splits], nodes.threshold[splits]])
        _, first_indices, inverse = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
        unique_splits = splits[first_indices]
        self._thresholds = nodes.threshold[unique_splits, None]
        features, starts = np.unique(nodes.feature[unique_splits], return_index=True)
        stops = [*starts[1:], len(unique_splits)]
        self._feature_ranges = list(zip(features, starts, stops, strict=False))
        #: For each tree and level, the condition index of each split node.
        self.indices = [
            [inverse.ravel()[np.searchsorted(splits, level)] for level in tree.splits]
            for tree in trees
        ]

    def evaluate(self, columns: np.ndarray) -> np.ndarray:
        """Return, for each condition, a bit mask of the rows that go right."""
        row_count = columns.shape[1]
        bits = np.zeros((len(self._thresholds), 8 * -(-row_count // 64)), np.uint8)
        chunk_size = max(1, _MAX_COMPARISONS_PER_CHUNK // row_count)
        for feature, start, stop in self._feature_ranges:
            for chunk_start in range(start, stop, chunk_size):
                chunk = slice(chunk_start, min(stop, chunk_start + chunk_size))
                is_right = columns[feature] > self._thresholds[chunk]
                bits[chunk, : -(-row_count // 8)] = np.packbits(is_right, axis=1)
        return bits.view(np.uint64)
