"""Stratified assignment of rows to splits of exact sizes, while the rows stay in the JVM.

Every row has a random sort key derived from its hash. The splits of a class are contiguous ranges
of its rows in key order, so a few cutoff keys define them, and a row is assigned by comparing its
key with those. The cutoffs are found by iteratively refining a histogram of the keys.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.class_lookup import map_class_to_value
from sparkimb.data.table import ROW_HASH_COLUMNS, LabeledTable
from sparkimb.data.write_back import drop_duplicate_rows
from sparkimb.distributed.joins import fits_broadcast, with_join_strategy
from sparkimb.numerics.histograms import locate_ranks

#: The exclusive upper bound of the sort keys.
_SORT_KEY_END = 1 << 62
#: A pass collects about this many bins, or `_MIN_BINS_PER_CUTOFF` per cutoff if that is more.
_MAX_BINS_PER_PASS = 1 << 16
_MIN_BINS_PER_CUTOFF = 8
_BIN_BYTES = 64
#: The first pass searches this many standard deviations around the expected value of a cutoff.
_MARGIN_STANDARD_DEVIATIONS = 4
_MAX_ARRAY_LENGTH = 10_000

#: A half-open interval [start, end) of sort keys.
KeyRange = tuple[int, int]


def assign_splits(table: LabeledTable, sizes: Mapping[int, Sequence[int]]) -> DataFrame:
    """Return `table.frame` with the split index `split_index`.

    Split s gets `sizes[c][s]` rows of class c, selected uniformly. The sizes of a class must sum to
    its row count. Rows of other classes are in split 0.
    """
    ranks = {
        int(table.label_hashes[class_index]): np.cumsum(split_sizes)
        for class_index, split_sizes in sizes.items()
    }
    # The row count is hashed so that a nested split gets independent sort keys.
    row_count = sum(int(class_ranks[-1]) for class_ranks in ranks.values())
    class_filter = table.build_class_filter_sql(list(sizes))
    frame = table.frame.withColumn("duplicate_index", F.lit(0).cast("long"))
    attempt = 0
    max_bins = min(_MAX_BINS_PER_PASS, table.storage.limits.max_message_bytes // _BIN_BYTES)
    while True:
        # Only the first attempt omits row_hash1, which distinguishes a collision from a duplicate.
        # The arguments of this hash are frozen.
        hash_arguments = "row_hash0, row_hash1, duplicate_index" if attempt else "row_hash0"
        sort_key_sql = f"shiftrightunsigned(xxhash64({row_count}L, {attempt}, {hash_arguments}), 2)"
        sort_keys = frame.filter(class_filter).selectExpr(
            "label_hash", f"{sort_key_sql} AS sort_key"
        )
        cutoffs = _find_cutoffs(sort_keys, ranks, max_bins, reject_duplicates=not attempt)
        if cutoffs is not None:
            break
        if not attempt:
            frame = _add_duplicate_indices(table, class_filter)
        attempt += 1
    # Without `explode`, Spark would inline the hash in each comparison on `split_index`.
    frame = frame.selectExpr("*", f"explode(array({sort_key_sql})) AS sort_key")
    return _add_interval_index(frame, cutoffs, "split_index").drop(
        "sort_key", "edges", "duplicate_index"
    )


def _add_interval_index(
    frame: DataFrame, edges: Mapping[int, list[int]], output_name: str
) -> DataFrame:
    """Add the column `output_name`: the number of the class's sorted `edges` <= `sort_key`."""
    edge_count = max(map(len, edges.values()))
    padded = [
        class_edges + [_SORT_KEY_END] * (edge_count - len(class_edges))
        for class_edges in edges.values()
    ]

    def build_binary_search_sql(low: int, high: int) -> str:
        if low == high:
            return str(low)
        middle = (low + high) // 2
        upper_half = build_binary_search_sql(middle + 1, high)
        lower_half = build_binary_search_sql(low, middle)
        return f"if(sort_key >= edges[{middle}], {upper_half}, {lower_half})"

    frame = map_class_to_value(frame, list(edges), "edges", "array<long>", padded)
    return frame.selectExpr("*", f"{build_binary_search_sql(0, edge_count)} AS {output_name}")


def _find_cutoffs(
    sort_keys: DataFrame, ranks: Mapping[int, np.ndarray], max_bins: int, reject_duplicates: bool
) -> dict[int, list[int]] | None:
    """Return, for each label hash and each rank but the last, a key with that many rows below it.

    Return None if tied keys span a cutoff or, with `reject_duplicates`, if any keys are tied.
    """
    class_sizes = {label_hash: int(cumulative[-1]) for label_hash, cumulative in ranks.items()}
    cutoffs = {label_hash: {0: 0, size: _SORT_KEY_END} for label_hash, size in class_sizes.items()}
    search_ranges = {
        label_hash: {
            rank: _estimate_cutoff_range(rank, class_sizes[label_hash])
            for rank in cumulative.tolist()
            if rank not in cutoffs[label_hash]
        }
        for label_hash, cumulative in ranks.items()
    }
    while search_ranges := {
        label_hash: ranges for label_hash, ranges in search_ranges.items() if ranges
    }:
        histograms = _compute_histograms(
            sort_keys, search_ranges, class_sizes, max_bins, reject_duplicates
        )
        if histograms is None:
            return None
        reject_duplicates = False
        for label_hash, ranges in search_ranges.items():
            min_keys, max_keys, counts = histograms[label_hash].T
            for rank in list(ranges):
                bin_index, rank_in_bin = locate_ranks(counts, rank)
                if rank_in_bin == counts[bin_index]:
                    cutoffs[label_hash][rank] = int(max_keys[bin_index]) + 1
                    del ranges[rank]
                elif min_keys[bin_index] == max_keys[bin_index]:
                    return None
                else:
                    ranges[rank] = int(min_keys[bin_index]), int(max_keys[bin_index]) + 1
    return {
        label_hash: [cutoffs[label_hash][rank] for rank in cumulative[:-1].tolist()]
        for label_hash, cumulative in ranks.items()
    }


def _estimate_cutoff_range(rank: int, class_size: int) -> KeyRange:
    """Return the range that probably contains the cutoff of `rank` among uniform keys."""
    margin = int(
        _MARGIN_STANDARD_DEVIATIONS * ((rank * (class_size - rank) / class_size) ** 0.5 + 1)
    )
    start = max(0, rank - margin) * _SORT_KEY_END // class_size
    end = min(class_size, rank + margin) * _SORT_KEY_END // class_size
    return start, end


def _merge_ranges(ranges: Iterable[KeyRange]) -> list[int]:
    """Return the union of `ranges` as a sorted list of alternating starts and ends."""
    edges: list[int] = []
    for start, end in sorted(ranges):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += [start, end]
    return edges


def _compute_histograms(
    sort_keys: DataFrame,
    search_ranges: Mapping[int, Mapping[int, KeyRange]],
    class_sizes: Mapping[int, int],
    max_bins: int,
    reject_duplicates: bool,
) -> dict[int, np.ndarray] | None:
    """Return each class's histogram as sorted rows of (min key, max key, count), in one pass.

    Bins are narrow inside `search_ranges`, and one bin covers each gap between them. With
    `reject_duplicates`, return None if two rows of a class have the same key.
    """
    edges = {
        label_hash: _merge_ranges(ranges.values()) for label_hash, ranges in search_ranges.items()
    }
    range_lengths = {
        label_hash: sum(row[1::2]) - sum(row[::2]) for label_hash, row in edges.items()
    }
    expected_key_count = sum(
        range_lengths[label_hash] * class_sizes[label_hash] // _SORT_KEY_END for label_hash in edges
    )
    bins_per_cutoff = max(_MIN_BINS_PER_CUTOFF, max_bins // sum(map(len, search_ranges.values())))
    bin_widths = [
        1
        if expected_key_count <= max_bins
        else 1 + range_lengths[label_hash] // (bins_per_cutoff * len(search_ranges[label_hash]))
        for label_hash in edges
    ]
    if reject_duplicates:
        sort_keys = sort_keys.groupBy("label_hash", "sort_key").agg(
            F.expr("count(*) AS duplicate_count")
        )
    else:
        sort_keys = sort_keys.selectExpr("*", "1L AS duplicate_count")
    segmented = _add_interval_index(sort_keys, edges, "segment")
    segmented = map_class_to_value(segmented, list(edges), "bin_width", "long", bin_widths)
    # Odd segments are the search ranges, and even segments are the gaps between them.
    bin_index = F.expr("segment % 2 * (sort_key div bin_width)")
    grouped = segmented.groupBy("label_hash", "segment", bin_index)
    aggregates = ("min(sort_key)", "max(sort_key)", "sum(duplicate_count)", "max(duplicate_count)")
    rows = grouped.agg(*map(F.expr, aggregates)).collect()
    bins = np.array([(row[0], *row[3:]) for row in rows], np.int64)
    if bins[:, 4].max() > 1:
        return None
    bins = bins[np.lexsort((bins[:, 1], bins[:, 0]))]
    label_hashes, starts = np.unique(bins[:, 0], return_index=True)
    return dict(zip(label_hashes.tolist(), np.split(bins[:, 1:4], starts[1:]), strict=True))


def _add_duplicate_indices(table: LabeledTable, class_filter: str) -> DataFrame:
    """Add `duplicate_index`. Without it duplicates share a sort key, and therefore a split."""
    frame = table.frame
    grouped = frame.filter(class_filter).groupBy(*ROW_HASH_COLUMNS)
    counts = grouped.agg(F.expr("count(*) AS duplicate_count"))
    duplicated_hashes = table.storage.try_persist_detached(counts.filter("duplicate_count > 1"))
    hash_count = int(table.counts.sum()) // 2
    if not fits_broadcast(table.storage, hash_count):
        # The exact count may allow a broadcast, which saves two shuffles of the table.
        hash_count = duplicated_hashes.count()
    duplicated_hashes = with_join_strategy(duplicated_hashes, table.storage, hash_count)
    unique_rows = frame.join(duplicated_hashes, ROW_HASH_COLUMNS, how="left_anti")
    unique_rows = unique_rows.withColumn("duplicate_index", F.lit(0).cast("long"))
    chunk_starts = f"sequence(0L, duplicate_count - 1, {_MAX_ARRAY_LENGTH}L)"
    chunk_end = f"least(start + {_MAX_ARRAY_LENGTH}, duplicate_count)"
    duplicates = (
        drop_duplicate_rows(frame.join(duplicated_hashes, ROW_HASH_COLUMNS, how="inner"))
        .selectExpr("*", f"explode({chunk_starts}) AS start")
        .repartition("row_hash0", "start")
        .selectExpr("*", f"explode(sequence(start, {chunk_end} - 1)) AS duplicate_index")
    )
    return unique_rows.unionByName(duplicates.drop("duplicate_count", "start"))
