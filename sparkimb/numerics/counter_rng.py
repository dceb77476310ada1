"""Counter-based random numbers: each is a pure function of a key and a stream id."""

from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    """Stream ids, which make the uses of one key independent. The values are frozen.

    A hash that only combines values, or a key derived for one use, may also count from 0.
    """

    #: Plain hashing, for hash partitioning and deduplication.
    HASH = 0
    #: A row's segment among those of its cluster, or a query's merge shard.
    SHARD = 1
    #: Whether a query is used to measure recall, and whether it is then a tuning or holdout query.
    RECALL_SAMPLE = 2
    RECALL_SPLIT = 3
    #: A row's rank in a uniform sample.
    SAMPLE = 4
    #: This and all higher ids belong to the synthetic rows of a base sample, in draw order.
    FIRST_DRAW = 8


def splitmix64(keys: np.ndarray, stream_id: np.ndarray | int) -> np.ndarray:
    """Hash each (key, stream_id) to a uniform 64-bit integer with the SplitMix64 finalizer."""
    with np.errstate(over="ignore"):
        counter = np.uint64(1) + np.asarray(stream_id, np.uint64)
        bits = keys + counter * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return bits ^ (bits >> np.uint64(31))


def hash_to_uniform(keys: np.ndarray, stream_id: np.ndarray | int) -> np.ndarray:
    """Hash each (key, stream_id) to a uniform float in [0, 1)."""
    return (splitmix64(keys, stream_id) >> np.uint64(11)) * 2.0**-53
