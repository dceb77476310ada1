"""K-means SMOTE, on well-separated Gaussian blobs whose clusters are known."""

from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from sparkimb import SMOTE, KMeansSMOTE, SparkimbError
from tests.sampling.support import (
    PROVENANCE_PARAMS,
    TIE_FREE,
    make_1d_dataframe,
    make_dataframe,
    run_sampler,
    to_multiset,
)

#: Each blob's standard deviation, and its row count in each class.
BLOBS = [(1, (2, 12, 0)), (3, (0, 8, 0)), (1, (150, 6, 4)), (1, (0, 2, 0))]
LABELS = np.concatenate([np.repeat(range(3), sizes) for _, sizes in BLOBS])
BLOB_IDS = np.repeat(range(4), [sum(sizes) for _, sizes in BLOBS])
STANDARD_DEVIATIONS = np.array([deviation for deviation, _ in BLOBS])[BLOB_IDS, None]
POINTS = (
    np.random.default_rng(0).normal(size=(len(BLOB_IDS), 2)) * STANDARD_DEVIATIONS
    + 1000 * BLOB_IDS[:, None]
)
PARAMS = {"kmeans_estimator": 4, "sampling_strategy": {1: 1028}, **PROVENANCE_PARAMS}


@pytest.fixture(scope="module")
def blobs_df(spark):
    return make_dataframe(spark, POINTS, LABELS)


def get_minority_indices(blob_id):
    return np.flatnonzero((blob_id == BLOB_IDS) & (LABELS == 1))


@pytest.mark.parametrize("exponent", [2, "auto"])
def test_synthetic_rows_are_allocated_to_dominated_clusters_by_sparsity(blobs_df, exponent):
    outcome = run_sampler(KMeansSMOTE, blobs_df, **PARAMS, density_exponent=exponent)

    def compute_sparsity(rows):
        power = 0.16 * (np.log(len(rows)) / np.log(1.6)) ** 1.8 if exponent == "auto" else exponent
        return pdist(POINTS[rows]).mean() ** power / len(rows)

    # Class 1 is outnumbered on the third blob, and has too few rows on the fourth.
    weights = np.array([compute_sparsity(get_minority_indices(blob_id)) for blob_id in (0, 1)])
    synthetic_counts = Counter(BLOB_IDS[row.origin.source_id] for row in outcome.synthetic_rows)
    assert synthetic_counts == dict(enumerate(np.rint(1000 * weights / weights.sum())))
    assert outcome.report.adjustments == []
    for blob_id in (0, 1):
        assert np.ptp([outcome.base_sample_counts[i] for i in get_minority_indices(blob_id)]) <= 1
    for row in outcome.synthetic_rows:
        _, base, neighbor, u = row.origin
        blob_rows = get_minority_indices(BLOB_IDS[base])
        assert neighbor in blob_rows[cdist(POINTS[[base]], POINTS[blob_rows])[0].argsort()[1:3]]
        assert row.features == pytest.approx((1 - u) * POINTS[base] + u * POINTS[neighbor])
    assert max(row.origin.u for row in outcome.synthetic_rows) > 0.9


def test_lower_threshold_admits_a_cluster_and_neighbors_are_within_cluster(spark):
    # The row at 9 is nearer to 16 and 17 than to the rest of its own cluster.
    df = make_1d_dataframe(spark, {0: [4] * 20 + [21] * 20, 1: [0, 1, 9, 16, 17, 25]})
    params = {"feature_cols": ["x"], "kmeans_estimator": 2, "cluster_balance_threshold": 0.1}
    outcome = run_sampler(KMeansSMOTE, df, **params, **PROVENANCE_PARAMS)

    assert set(outcome.base_sample_counts) == set(range(40, 46))
    assert all(
        (row.origin.source_id < 43) == (row.origin.neighbor_id < 43)
        for row in outcome.synthetic_rows
    )


def test_only_the_class_without_a_cluster_falls_back_on_both_paths(blobs_df):
    params = PARAMS | {"sampling_strategy": {1: 60, 2: 24}}
    outcome = run_sampler(KMeansSMOTE, blobs_df, **params)

    (warning,) = outcome.report.adjustments
    assert "class 2, so its synthetic rows come from plain SMOTE" in warning
    assert [outcome.base_sample_counts[i] for i in np.flatnonzero(LABELS == 2)] == [5] * 4
    assert {BLOB_IDS[row.origin.source_id] for row in outcome.synthetic_rows if row.label == 1} == {
        0,
        1,
    }
    distributed = run_sampler(KMeansSMOTE, blobs_df, **params, max_broadcast_bytes=1)
    assert to_multiset(distributed.rows) == to_multiset(outcome.rows)


def test_output_equals_smote_when_no_cluster_is_eligible(spark):
    df = TIE_FREE.to_dataframe(spark)
    outcome = run_sampler(KMeansSMOTE, df, kmeans_estimator=2, cluster_balance_threshold=1)

    assert "plain SMOTE" in outcome.report.adjustments[0]
    assert to_multiset(outcome.rows) == to_multiset(run_sampler(SMOTE, df, k_neighbors=2).rows)


def test_input_with_few_distinct_rows_is_clustered(spark):
    x = "double(if(id < 3000, 1000 + id % 3, if(id < 3030, id % 3, id % 5)))"
    df = spark.range(100_000).selectExpr(f"{x} AS x", "int(id < 3030) AS label")
    sampler = KMeansSMOTE(feature_cols=["x"], kmeans_estimator=2, sampling_strategy={1: 4030})

    result = sampler.resample(df)

    assert result.report.adjustments == []
    assert result.data.where("label = 1 AND x >= 1000").count() == 4000


def test_categorical_only_features_form_one_cluster(spark):
    df = make_1d_dataframe(spark, {0: "aabbccdd", 1: "abc"}, x_type="string")
    report = run_sampler(KMeansSMOTE, df, feature_cols=["x"]).report

    assert report.after == {0: 8, 1: 8}
    assert "becomes 1 instead of 8" in report.adjustments[0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("kmeans_estimator", 0), ("cluster_balance_threshold", 1.5), ("density_exponent", np.nan)],
)
def test_invalid_param_error_names_the_param(name, value):
    with pytest.raises(SparkimbError, match=name):
        KMeansSMOTE(**{name: value})
