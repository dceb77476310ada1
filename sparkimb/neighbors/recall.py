"""Tuning of an approximate search for a target recall, by exact search of a sample of queries."""

from dataclasses import dataclass, replace

import numpy as np

from sparkimb.distributed.dataset import MaterializedDataset
from sparkimb.neighbors.index import KnnIndex
from sparkimb.neighbors.lsh import MAX_TABLES, HyperplaneLsh
from sparkimb.neighbors.queries import KnnOptions, get_squared_radii, get_unresolved_queries
from sparkimb.neighbors.segments import SegmentLayout
from sparkimb.numerics.batch_schema import IDENTITY_COLUMNS
from sparkimb.numerics.column_batch import ColumnBatch, NeighborRefs
from sparkimb.numerics.counter_rng import RandomStream, hash_to_uniform

#: The standard error allowed in a measured recall.
_MAX_STANDARD_ERROR = 0.003
_MIN_PAIRS = 200


def get_tuning_sample_size(recall: float) -> int:
    """Return the query count of the tuning and holdout samples. A search this small is exact."""
    return 2 * max(1_000, int(0.9 * recall * (1 - recall) / _MAX_STANDARD_ERROR**2))


@dataclass
class RecallTuning:
    options: KnnOptions
    #: Measured on holdout queries, which were not used to choose `options`.
    recall: float
    #: The rows of the segments that an exact search visits, relative to this search.
    speedup: float


def tune_for_recall(
    index: KnnIndex,
    partial: MaterializedDataset,
    options: KnnOptions,
    lsh: HyperplaneLsh | None,
    recall: float,
) -> RecallTuning | None:
    """Find the least effort that completes the `partial` results with `recall`, or return None."""
    sample_fraction = get_tuning_sample_size(recall) / len(partial)
    column_count = len(lsh.bit_options) if lsh else 1

    def select_sample(batch: ColumnBatch) -> ColumnBatch:
        is_sampled = hash_to_uniform(batch["row_key"], RandomStream.RECALL_SAMPLE) < sample_fraction
        batch = batch.filter(is_sampled & (get_squared_radii(batch) >= 0)).compact_neighbors()
        rows = batch.neighbors.rows.select(*IDENTITY_COLUMNS)
        # A neighbor in the nearest leaves is always found.
        rows = rows.with_columns(required_effort=np.zeros((len(rows), column_count), np.float32))
        return batch.with_columns(neighbors=NeighborRefs(rows, batch.neighbors.index))

    def list_pairs(batch: ColumnBatch) -> ColumnBatch:
        query_indices, _, pairs = batch.neighbors.explode("required_effort")
        is_tuning = hash_to_uniform(batch["row_key"], RandomStream.RECALL_SPLIT) < 0.5
        return pairs.with_columns(is_tuning=is_tuning[query_indices])

    sample = partial.map(select_sample).materialize()
    if not len(sample):
        return None
    measuring = replace(options, neighbor_columns=(), lsh=lsh, measures_effort=True)
    pairs = index.finish_search(sample, measuring).map(list_pairs).collect_batch()
    tuning_count = np.count_nonzero(pairs["is_tuning"]) if len(pairs) else 0
    if min(tuning_count, len(pairs) - tuning_count) < _MIN_PAIRS:
        return None
    target_recall = min(recall + _MAX_STANDARD_ERROR, (1 + recall) / 2)
    for column, efforts in enumerate(pairs["required_effort"].T):
        rank = int(np.ceil(target_recall * tuning_count)) - 1
        effort = float(np.sort(efforts[pairs["is_tuning"]])[rank])
        if lsh and effort > MAX_TABLES:
            continue
        if lsh:
            effort = max(effort, 1)
            tuned_lsh = replace(lsh, bits=lsh.bit_options[column], table_count=int(effort))
            tuned = replace(options, lsh=tuned_lsh)
        else:
            # Rounding up hides any difference in the last bits between two summation orders.
            effort = min(1.0, float(f"{1.001 * effort:.2e}") * 1.005)
            tuned = replace(options, radius_fraction=effort)
        holdout_recall = float((efforts[~pairs["is_tuning"]] <= effort).mean())
        return RecallTuning(tuned, holdout_recall, _estimate_speedup(index, sample, tuned))
    return None


def _estimate_speedup(index: KnnIndex, sample: MaterializedDataset, tuned: KnnOptions) -> float:
    layout, exact = index.layout, replace(tuned, radius_fraction=1.0)

    def count_rows(batch: ColumnBatch) -> ColumnBatch:
        counts = [_count_visited_rows(layout, batch, options) for options in (exact, tuned)]
        return ColumnBatch(row_count=np.array([counts]))

    exact_count, tuned_count = sample.map(count_rows).collect_batch()["row_count"].sum(axis=0)
    if tuned.lsh:
        tuned_count = tuned.lsh.scan_fraction * len(index) * len(sample)
    return float(exact_count / max(tuned_count, 1))


def _count_visited_rows(layout: SegmentLayout, partial: ColumnBatch, options: KnnOptions) -> int:
    """Sum the sizes of the segments within each query's cutoff. Duplicates count separately."""
    distinct = partial.with_columns(merge_shard_id=np.arange(len(partial)))
    queries = get_unresolved_queries(distinct, options)
    cutoffs, sizes = (
        options.get_cutoffs(queries["squared_radius"]),
        layout.segment_sizes.astype(int),
    )
    return sum(
        int(sizes @ (bounds <= cutoffs[indices]).sum(axis=1))
        for indices, bounds in layout.iter_lower_bounds(queries)
    )
