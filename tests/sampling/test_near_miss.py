"""NearMiss against imbalanced-learn without ties, and against brute force with them."""

from collections import Counter

import numpy as np
import pytest

from sparkimb import NearMiss, SparkimbError
from sparkimb.distributed import order_statistics
from sparkimb.distributed.dataset import BatchDataset
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.numerics.column_batch import ColumnBatch
from tests import brute_force as brute
from tests.sampling.support import (
    TIE_FREE,
    TIED,
    SyntheticDataset,
    assert_kept_rows,
    get_rows_in_key_order,
    make_1d_dataframe,
    run_sampler,
)


@pytest.mark.filterwarnings("ignore:The number of the samples")
@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize(
    ("dataset", "params"),
    [
        (SyntheticDataset(seed=4, n_features=12, sizes=(400, 40)), {}),
        (TIE_FREE, {}),
        (TIE_FREE, {"sampling_strategy": {0: 9, 2: 20}, "n_neighbors": 5, "n_neighbors_ver3": 2}),
    ],
)
def test_output_equals_imbalanced_learn(spark, version, dataset, params):
    reference = pytest.importorskip("imblearn.under_sampling").NearMiss(version=version, **params)
    reference.fit_resample(dataset.points, dataset.labels)

    outcome = run_sampler(NearMiss, dataset.to_dataframe(spark), version=version, **params)

    assert sorted(row.id for row in outcome.rows) == sorted(reference.sample_indices_)


@pytest.fixture(scope="module")
def duplicated_input(spark):
    df = TIED.to_dataframe(spark).drop("id")
    return df, *get_rows_in_key_order(df)


@pytest.mark.parametrize(("version", "max_broadcast_bytes"), [(1, 2**26), (3, 2**26), (3, 1)])
def test_ties_and_duplicates_match_brute_force(duplicated_input, version, max_broadcast_bytes):
    df, points, labels = duplicated_input
    distances = brute.compute_squared_distances(points, points[labels == 2]) ** 0.5
    means = np.sort(distances, axis=1)[:, :3].sum(axis=1) * (1 if version == 1 else -1)
    kept_mask = labels == 2
    for label in (0, 1):
        rows = np.flatnonzero(labels == label)
        if version == 3:
            rows = rows[np.unique(np.argsort(distances[rows], axis=0, kind="stable")[:3])]
        kept_mask[rows[np.argsort(means[rows], kind="stable")[:7]]] = True

    outcome = run_sampler(
        NearMiss,
        df,
        version=version,
        sampling_strategy={0: 7, 1: 7},
        max_broadcast_bytes=max_broadcast_bytes,
    )

    assert_kept_rows(outcome, points, labels, kept_mask)


@pytest.mark.parametrize("levels", [1, 3, 10**6])
def test_select_smallest_per_class_is_exact_with_any_number_of_ties(monkeypatch, levels):
    monkeypatch.setattr(order_statistics, "_MAX_COLLECTED_KEYS", 8)
    rng = np.random.default_rng(levels)
    labels, keys = rng.integers(4, size=900), rng.integers(2**64, size=900, dtype=np.uint64)
    sort_keys = np.sqrt(rng.integers(levels, size=900)).view(np.uint64)
    rows = BatchDataset.from_batch(
        IntermediateStorage(None, None, 2**26),
        ColumnBatch(class_index=labels, row_key=keys, sort_key=sort_keys),
    )
    sizes = np.bincount(labels)
    requested_counts = np.array([0, 1, 100, sizes[3]])

    selected = order_statistics.select_smallest_per_class(
        rows, sizes, requested_counts
    ).collect_batch()

    order = np.lexsort((keys, sort_keys))
    expected = [keys[order[labels[order] == label][:n]] for label, n in enumerate(requested_counts)]
    assert sorted(selected["row_key"]) == sorted(np.concatenate(expected))


def test_version_3_warns_when_it_keeps_fewer_rows_than_requested(spark):
    df = make_1d_dataframe(spark, {0: [10, 20, 30, 40, 50], 1: [0, 1]})

    outcome = run_sampler(NearMiss, df, feature_cols=["x"], version=3, n_neighbors_ver3=1)

    assert outcome.get_x_values(0) == [10]
    k_adjustment, count_adjustment = outcome.report.adjustments
    assert "n_neighbors becomes 2 instead of 3" in k_adjustment
    assert "only 1 rows of class 0, not the 2 requested" in count_adjustment


def test_rows_with_a_missing_feature_are_ranked_at_the_column_mean(spark):
    df = make_1d_dataframe(spark, {0: [None] * 4 + [3, 4, 90], 1: [0, 1, 2]})  # The mean is 16.7.

    outcome = run_sampler(NearMiss, df, feature_cols=["x"], on_missing="keep")

    assert Counter(row.x for row in outcome.rows if row.label == 0) == {3: 1, 4: 1, None: 1}


def test_version_2_raises_with_the_reason():
    with pytest.raises(SparkimbError, match=r"1 or 3.*farthest"):
        NearMiss(version=2)
