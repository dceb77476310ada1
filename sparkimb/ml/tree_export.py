"""Exports MLlib tree classifiers to NumPy arrays, using only their public methods."""

import json
import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkimb.distributed.spark_compat.trees import DebugStringParser, DecisionPath
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.ml.tree_scoring import TreeArrays
from sparkimb.params.propagation import copy_with_params

_TREE, _FOREST, _BOOSTED = (
    f"{prefix}ClassificationModel" for prefix in ("DecisionTree", "RandomForest", "GBT")
)
#: The scoring UDF returns one struct field for each class.
_MAX_CLASSES = 100
_TREES_PER_JOB = 25


def export_trees(member: Any, member_count: int, storage: IntermediateStorage) -> TreeArrays | None:
    """Return `member` as arrays, or None if MLlib must score it.

    That is the case if it is not a tree model, has over `_MAX_CLASSES` classes, or `member_count`
    models of its size would not fit in one closure.
    """
    model_type = type(member).__name__
    if model_type not in (_TREE, _FOREST, _BOOSTED) or member.numClasses > _MAX_CLASSES:
        return None
    node_count = member.numNodes if model_type == _TREE else member.totalNumNodes
    if member_count * node_count * 8 * (member.numClasses + 4) > storage.limits.max_message_bytes:
        return None
    parsed = DebugStringParser(member)
    if model_type == _BOOSTED:
        tree_sizes = np.diff(parsed.roots, append=len(parsed.predictions))
        values = np.repeat(member.treeWeights, tree_sizes) * parsed.predictions
    else:
        trees = member.trees if model_type == _FOREST else [member]
        values = np.zeros((len(parsed.predictions), member.numClasses))
        for start in range(0, len(trees), _TREES_PER_JOB):
            chunk = slice(start, start + _TREES_PER_JOB)
            for node, probabilities in _compute_leaf_probabilities(
                trees[chunk], parsed.leaves[chunk], storage.spark
            ):
                values[node] = probabilities
    roots, children, feature = map(np.array, (parsed.roots, parsed.children, parsed.feature))
    return TreeArrays(
        roots, children, feature, np.array(parsed.threshold), [*parsed.inputs], values
    )


def _find_features_for_path(path: DecisionPath) -> dict[int, float]:
    """Return values, by feature index, for which a row follows `path`."""
    values: dict[int, float] = {}
    allowed: dict[int, set[float]] = {}
    excluded: dict[int, set[float]] = {}
    # A later threshold lies between the earlier ones, so a value adjacent to it satisfies all.
    for (index, left_categories), threshold, goes_right in path:
        if left_categories is None:
            values[index] = math.nextafter(threshold, math.inf) if goes_right else threshold
            continue
        excluded.setdefault(index, set()).update(left_categories if goes_right else ())
        if not goes_right:
            allowed[index] = allowed.get(index, set(left_categories)) & set(left_categories)
    for index, excluded_values in excluded.items():
        values[index] = next(
            float(value) for value in allowed.get(index) or count() if value not in excluded_values
        )
    return dict(sorted(values.items()))


def _compute_leaf_probabilities(
    trees: list[Any], leaves: list[dict[int, DecisionPath]], spark: SparkSession
) -> Iterator[tuple[int, list[float]]]:
    """Yield (node, class probabilities) for each leaf.

    `toDebugString` omits the probabilities, so each tree scores one constructed row for each leaf.
    """
    empty_vector, rows = {"type": 0, "size": trees[0].numFeatures}, []
    for tree_index, paths in enumerate(leaves):
        for node, path in paths.items():
            feature_values = _find_features_for_path(path)
            vector = empty_vector | {
                "indices": list(feature_values),
                "values": list(feature_values.values()),
            }
            rows.append({"tree": tree_index, "node": node, "features": vector})
    row_type = (
        T.StructType().add("tree", "integer").add("node", "integer").add("features", VectorUDT())
    )
    parsed = F.from_json(F.lit(json.dumps(rows)), T.ArrayType(row_type))
    frame = spark.range(1, numPartitions=1).select(F.inline(parsed))
    for tree_index, tree in enumerate(trees):
        frame = copy_with_params(
            tree,
            featuresCol="features",
            probabilityCol=f"tree{tree_index}",
            rawPredictionCol="",
            predictionCol="",
            leafCol="",
        ).transform(frame)
    cases = " ".join(f"WHEN {tree_index} THEN tree{tree_index}" for tree_index in range(len(trees)))
    yield from frame.select("node", vector_to_array(F.expr(f"CASE tree {cases} END"))).collect()
