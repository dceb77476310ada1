"""The editing rules against imbalanced-learn without ties, and against brute force with them."""

import numpy as np
import pytest

from sparkimb import AllKNN, EditedNearestNeighbours, NeighbourhoodCleaningRule
from sparkimb import RepeatedEditedNearestNeighbours as RepeatedENN
from sparkimb.distributed import dataset as dataset_module
from sparkimb.neighbors.search import KnnSearch
from sparkimb.sampling import edited, neighbor_lists
from tests import brute_force as brute
from tests.sampling.support import (
    LARGE_OFFSET,
    SyntheticDataset,
    assert_kept_rows,
    get_rows_in_key_order,
    make_1d_dataframe,
    run_sampler,
)

SAMPLERS = [EditedNearestNeighbours, RepeatedENN, AllKNN, NeighbourhoodCleaningRule]
BINARY = SyntheticDataset(seed=4, n_features=12, sizes=(900, 90))
MULTICLASS = SyntheticDataset(seed=5, n_features=3, sizes=(300, 200, 30))
NEARLY_BALANCED = SyntheticDataset(seed=6, sizes=(130, 100))
DUPLICATED = SyntheticDataset(seed=7, levels=24, offset=LARGE_OFFSET, sizes=(400, 120, 20))


@pytest.mark.parametrize(
    ("sampler", "dataset", "params"),
    [
        *((sampler, dataset, {}) for sampler in SAMPLERS for dataset in (BINARY, MULTICLASS)),
        (EditedNearestNeighbours, MULTICLASS, {"kind_sel": "mode", "n_neighbors": 4}),
        (RepeatedENN, MULTICLASS, {"kind_sel": "mode", "sampling_strategy": [0, 1]}),
        (RepeatedENN, BINARY, {"max_iter": 2}),
        (RepeatedENN, NEARLY_BALANCED, {}),
        (AllKNN, NEARLY_BALANCED, {"n_neighbors": 5}),
        (
            AllKNN,
            NEARLY_BALANCED,
            {"n_neighbors": 5, "allow_minority": True, "sampling_strategy": [0]},
        ),
        (NeighbourhoodCleaningRule, MULTICLASS, {"threshold_cleaning": 8.0, "n_neighbors": 4}),
        (NeighbourhoodCleaningRule, NEARLY_BALANCED, {"sampling_strategy": "all"}),
    ],
)
def test_output_equals_imbalanced_learn(spark, sampler, dataset, params):
    reference = getattr(pytest.importorskip("imblearn.under_sampling"), sampler.__name__)(**params)
    reference.fit_resample(dataset.points, dataset.labels)

    outcome = run_sampler(sampler, dataset.to_dataframe(spark), **params)

    assert len(outcome.rows) < len(dataset.labels)
    assert sorted(row.id for row in outcome.rows) == sorted(reference.sample_indices_)


def find_nearest(points, kept_mask, k):
    """Return neighbor indices. Rows are in key order, so a stable sort breaks ties by key."""
    distances = np.where(kept_mask, brute.compute_squared_distances(points), np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def compute_keep_mask(points, labels, k_values):
    kept_mask = np.ones(len(labels), bool)
    for k in k_values:
        kept_mask &= (labels[find_nearest(points, kept_mask, k)] == labels[:, None]).all(axis=1) | (
            labels == 2
        )
        if np.bincount(labels[kept_mask]).min() < (labels == 2).sum():
            break
    return kept_mask


@pytest.fixture(scope="module")
def duplicated_input(spark):
    df = DUPLICATED.to_dataframe(spark).drop("id")
    return df, *get_rows_in_key_order(df)


@pytest.mark.parametrize(
    ("sampler", "k_values"),
    [(EditedNearestNeighbours, [3]), (RepeatedENN, [3] * 30), (AllKNN, [1, 2, 3])],
)
def test_ties_and_duplicates_match_brute_force(duplicated_input, sampler, k_values):
    df, points, labels = duplicated_input
    assert_kept_rows(
        run_sampler(sampler, df), points, labels, compute_keep_mask(points, labels, k_values)
    )


def test_cleaning_rule_matches_brute_force_with_ties_and_duplicates(duplicated_input):
    df, points, labels = duplicated_input
    neighbors = find_nearest(points, True, 3)
    kept_mask = np.ones(len(labels), bool)
    for row, label in enumerate(labels):
        if label != 2:
            kept_mask[row] &= np.bincount(labels[neighbors[row]]).argmax() == label
        elif np.bincount([2, *labels[neighbors[row, :2]]]).argmax() != 2:
            kept_mask[neighbors[row]] &= labels[neighbors[row]] == 2

    assert_kept_rows(run_sampler(NeighbourhoodCleaningRule, df), points, labels, kept_mask)


@pytest.fixture
def no_extra_neighbors(monkeypatch):
    """Make the first removal exhaust a neighbor list, and its refill too."""
    monkeypatch.setattr(edited, "_EXTRA_NEIGHBORS", 0)
    monkeypatch.setattr(neighbor_lists, "_REFILL_FACTOR", 1)


def test_exhausted_neighbor_lists_are_refilled_correctly(duplicated_input, no_extra_neighbors):
    df, points, labels = duplicated_input
    assert_kept_rows(
        run_sampler(RepeatedENN, df), points, labels, compute_keep_mask(points, labels, [3] * 30)
    )


def test_iterations_without_driver_collection_give_the_same_rows(
    duplicated_input, no_extra_neighbors, monkeypatch
):
    df, points, labels = duplicated_input
    monkeypatch.setattr(dataset_module, "_MAX_SMALL_BYTES", 0)

    outcome = run_sampler(RepeatedENN, df, max_iter=2, max_broadcast_bytes=1)

    assert_kept_rows(outcome, points, labels, compute_keep_mask(points, labels, [3, 3]))


def test_later_iterations_run_few_queries(spark, monkeypatch):
    query_counts, kneighbors = [], KnnSearch.kneighbors

    def count_queries(self, queries, *args, **params):
        query_counts.append(len(queries))
        return kneighbors(self, queries, *args, **params)

    monkeypatch.setattr(KnnSearch, "kneighbors", count_queries)
    run_sampler(RepeatedENN, BINARY.to_dataframe(spark), max_iter=1)
    first_iteration_count = sum(query_counts)
    run_sampler(RepeatedENN, BINARY.to_dataframe(spark))

    assert sum(query_counts) - 2 * first_iteration_count < BINARY.sizes[0] / 10


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_tiny_input_reduces_k_and_keeps_every_class(spark, sampler):
    df = make_1d_dataframe(spark, {0: [0, 2], 1: [1]})

    outcome = run_sampler(sampler, df, feature_cols=["x"], kind_sel="all")

    assert outcome.report.after == {0: 2, 1: 1}
    k_adjustment, class_adjustment = outcome.report.adjustments
    assert "n_neighbors becomes 2 instead of 3" in k_adjustment
    assert "every row of class 0" in class_adjustment
