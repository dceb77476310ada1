"""Build a score histogram with the cheapest exact algorithm that `max_broadcast_bytes` allows.

If every row fits, the rows are collected and sorted on the driver. If only the positives fit, they
are collected and one pass counts the negatives around them. Otherwise Spark sorts the scores.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.metrics.predictions import Predictions
from sparkimb.metrics.range_sort import build_sorted_histogram, iter_arrow_tables
from sparkimb.metrics.score_histogram import (
    ADDITIVE_COLUMNS,
    BIN_BYTES,
    BIN_EDGES,
    add_cumulative_counts,
    find_run_positions,
    make_bins,
    make_bins_from_rows,
    merge_bins,
    merge_bins_by,
)
from sparkimb.numerics.column_batch import ColumnBatch

_SORT_BATCH_ROWS = 1 << 18


def get_ranked_classes(predictions: Predictions, each_class: bool) -> tuple[int, ...]:
    """Return the indices of the classes whose ranking metrics are computed.

    `each_class` applies to binary labels only. Multiclass vectors always rank every class.
    """
    n_classes = len(predictions.labels)
    if not predictions.source.score:
        return ()
    ranks_all = each_class if n_classes == 2 else predictions.source.has_vectors
    if predictions.positive is None or ranks_all:
        return tuple(range(n_classes))
    return (predictions.positive,)


def build_curve_rows(
    predictions: Predictions, ranked_classes: Sequence[int], keys: Sequence[str] = ()
) -> DataFrame:
    """Return each row once per ranked class.

    The columns are `keys`, class, score, positive_weight and negative_weight.
    """
    if len(ranked_classes) > 2:
        # posexplode keeps the plan size independent of the number of classes.
        rows = predictions.frame.select(
            *keys, "weight", "score", predictions.get_true_class().alias("true_class")
        )
        exploded = rows.selectExpr(
            *keys, "weight", "true_class", "posexplode(score) AS (class_index, value)"
        )
        return exploded.selectExpr(
            *keys,
            "bigint(class_index) AS class",
            "value AS score",
            "if(class_index = true_class, weight, 0D) AS positive_weight",
            "if(class_index = true_class, 0D, weight) AS negative_weight",
        )
    samples = [
        F.struct(
            F.lit(class_index).cast("long").alias("class"),
            predictions.get_class_score(class_index).alias("score"),
            predictions.is_class(class_index).alias("is_positive"),
        )
        for class_index in ranked_classes
    ]
    sample = samples[0] if len(samples) == 1 else F.explode(F.array(*samples))
    return predictions.frame.select(*keys, "weight", sample.alias("sample")).selectExpr(
        *keys,
        "sample.class",
        "sample.score",
        "if(sample.is_positive, weight, 0D) AS positive_weight",
        "if(sample.is_positive, 0D, weight) AS negative_weight",
    )


def build_histogram(
    predictions: Predictions,
    ranked_classes: Sequence[int],
    storage: IntermediateStorage,
    *,
    every_score: bool = False,
) -> BatchDataset:
    """Return a cumulative histogram whose curve IDs are the indices of the ranked classes.

    With `every_score`, negatives with different scores never share a bin.
    """
    rows = build_curve_rows(predictions, ranked_classes)
    row_count = predictions.rows * len(ranked_classes)
    if row_count * BIN_BYTES <= storage.limits.max_broadcast_bytes:
        collected = _collect_rows(rows, storage)
        order = np.argsort(collected["class"], kind="stable")
        class_starts = find_run_positions(collected["class"][order])
        class_batches = map(collected.take, np.split(order, class_starts[1:]))
        histograms = [merge_bins_by(make_bins_from_rows(batch), "score") for batch in class_batches]
        return BatchDataset.from_batch(
            storage, ColumnBatch.concat(map(_build_class_curve, histograms, ranked_classes))
        )
    positive_count = predictions.confusion_matrix.rows[
        predictions.confusion_matrix.true == ranked_classes[0]
    ].sum()
    positives_fit = (
        2 * (positive_count + len(BIN_EDGES)) * BIN_BYTES <= storage.limits.max_broadcast_bytes
    )
    if len(ranked_classes) == 1 and positives_fit and not every_score:
        positives = (
            _collect_rows(rows.filter("positive_weight > 0"), storage)
            if positive_count
            else ColumnBatch()
        )
        histogram = _bin_around_positives(predictions, ranked_classes[0], positives, storage)
        return BatchDataset.from_batch(storage, _build_class_curve(histogram, ranked_classes[0]))
    return build_sorted_histogram(rows, ["class"], row_count, storage)


def _collect_rows(frame: DataFrame, storage: IntermediateStorage) -> ColumnBatch:
    def read(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
        for chunk in iter_arrow_tables(records, _SORT_BATCH_ROWS):
            yield ColumnBatch(**{name: chunk[name].to_numpy() for name in chunk.column_names})

    return BatchDataset(storage, frame=frame, read=read).collect_batch()


def _build_class_curve(bins: ColumnBatch, class_index: int) -> ColumnBatch:
    return add_cumulative_counts(bins.with_columns(curve_id=np.full((len(bins), 1), class_index)))


def _bin_around_positives(
    predictions: Predictions, class_index: int, positives: ColumnBatch, storage: IntermediateStorage
) -> ColumnBatch:
    """Count, in one pass, the negatives at and between the scores of the positives."""
    # With the extreme scores as edges, the first and last thresholds that split the rows are bins.
    edges = np.r_[BIN_EDGES, min(predictions.score_extremes), max(predictions.score_extremes)]
    edges = np.unique(np.r_[edges, positives["score"]] if len(positives) else edges)
    negatives = predictions.frame.filter(~predictions.is_class(class_index)).select(
        predictions.get_class_score(class_index).alias("score"),
        *(["weight"] if predictions.source.weight else []),
    )

    def read(records: Iterator[pa.RecordBatch]) -> Iterator[ColumnBatch]:
        merged = ColumnBatch()
        for chunk in iter_arrow_tables(records, max(_SORT_BATCH_ROWS, len(edges))):
            chunk_bins = _bin_negatives(chunk, edges)
            merged = merge_bins_by(ColumnBatch.concat([merged, chunk_bins]), "bin_index")
        yield merged

    task_count = 4 + predictions.rows // 2_000_000
    negative_bins = BatchDataset(storage, frame=negatives.coalesce(task_count), read=read)
    fits_on_driver = task_count * 2 * len(edges) * BIN_BYTES <= storage.limits.max_broadcast_bytes
    histograms = [_collect_bins(negative_bins, fits_on_driver)]
    if len(positives):
        bin_indices = 2 * np.searchsorted(edges, positives["score"]) + 1
        histograms.append(make_bins_from_rows(positives).with_columns(bin_index=bin_indices))
    return merge_bins_by(ColumnBatch.concat(histograms), "bin_index").drop("bin_index")


def _bin_negatives(negatives: pa.Table, edges: np.ndarray) -> ColumnBatch:
    """Bin the negatives: index 2i + 1 is exactly at edge i, and 2i is the interval below it."""
    score = negatives["score"].to_numpy()
    if "weight" in negatives.column_names:
        order = np.argsort(score)
        score, weight = score[order], negatives["weight"].to_numpy()[order]
    else:
        score, weight = np.sort(score), np.ones(len(score))
    edge_positions = np.searchsorted(score, edges, "left"), np.searchsorted(score, edges, "right")
    starts = np.r_[0, np.column_stack(edge_positions).ravel()]
    bin_indices = np.flatnonzero(np.diff(starts, append=len(score)))
    bins = make_bins(score, np.zeros(len(score)), weight)
    return merge_bins(bins, starts[bin_indices]).with_columns(bin_index=bin_indices)


def _collect_bins(partial_bins: BatchDataset, fits_on_driver: bool) -> ColumnBatch:
    """Collect every task's bins. Unless `fits_on_driver`, merge them in Spark first."""
    if fits_on_driver:
        return partial_bins.collect_batch()
    names = ["bin_index", "score", *ADDITIVE_COLUMNS]
    frame = partial_bins.map_to_dataframe(
        lambda bins: [pa.record_batch([bins[name].astype(float) for name in names], names=names)],
        ", ".join(f"{name} double" for name in names),
    )
    sums = [F.min("score").alias("score"), *(F.sum(name).alias(name) for name in ADDITIVE_COLUMNS)]
    return _collect_rows(frame.groupBy("bin_index").agg(*sums), partial_bins.storage)
