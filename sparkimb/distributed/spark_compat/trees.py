"""The structure of MLlib's tree models, which PySpark exposes only as text."""

import re
from typing import Any

#: A split or leaf line of `toDebugString`, which lists the nodes in preorder.
_NODE_PATTERN = re.compile(r"If \(feature (\d+) (?:<= (\S+)|in \{(.*)\})\)|Predict: (\S+)")

#: A feature index and, for a nominal feature, the categories that take the left branch.
SplitInput = tuple[int, tuple[float, ...] | None]
#: The splits from the root to a node: (input, threshold, whether the right branch is taken).
DecisionPath = tuple[tuple[SplitInput, float, bool], ...]


class DebugStringParser:
    """The tree structure parsed from a model's `toDebugString`."""

    def __init__(self, model: Any) -> None:
        self.roots: list[int] = []
        self.children: list[list[int]] = []
        self.feature: list[int] = []
        self.threshold: list[float] = []
        self.predictions: list[float] = []
        self.inputs: dict[SplitInput, int] = {}
        #: For each tree, the decision path of each leaf node.
        self.leaves: list[dict[int, DecisionPath]] = []
        self._matches = _NODE_PATTERN.finditer(model.toDebugString)
        for match in self._matches:
            self.leaves.append({})
            self.roots.append(self._parse_node(match, ()))

    def _parse_node(self, match: re.Match[str], path: DecisionPath) -> int:
        feature_index, threshold_text, category_text, prediction = match.groups()
        node = len(self.children)
        self.children.append([node, node])
        self.predictions.append(float(prediction or 0))
        split_threshold = float(threshold_text or 0.5)
        self.threshold.append(split_threshold)
        if prediction:
            self.feature.append(0)
            self.leaves[-1][node] = path
            return node
        categories = None if category_text is None else tuple(map(float, category_text.split(",")))
        split_input = int(feature_index), categories
        self.feature.append(self.inputs.setdefault(split_input, len(self.inputs)))
        self.children[node] = [
            self._parse_node(
                next(self._matches), (*path, (split_input, split_threshold, goes_right))
            )
            for goes_right in (False, True)
        ]
        return node
