"""SMOTE, Borderline-SMOTE and ADASYN against brute force, using the provenance column."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import chisquare, kstest

from sparkimb import ADASYN, SMOTE, BorderlineSMOTE
from tests import brute_force as brute
from tests.sampling.support import (
    BIMODAL,
    LARGE_OFFSET,
    PROVENANCE_PARAMS,
    TIE_FREE,
    TIED,
    make_1d_dataframe,
    run_sampler,
    synthetic_datasets,
)


def oversample(spark, sampler, dataset, **params):
    """Add 307 rows to every class but the first: enough to use each base sample repeatedly."""
    sizes = {label: size + 307 for label, size in enumerate(dataset.sizes) if label}
    df = dataset.to_dataframe_with_empty_partitions(spark)
    outcome = run_sampler(sampler, df, sampling_strategy=sizes, **PROVENANCE_PARAMS, **params)
    assert outcome.report.after == {0: dataset.sizes[0], **sizes}
    return outcome


def count_base_sample_uses(outcome, dataset):
    return np.bincount(list(outcome.base_sample_counts.elements()), minlength=len(dataset.labels))


def assert_between_neighbors(outcome, dataset, k, any_class=False):
    points, labels = dataset.points, dataset.labels
    distances = brute.compute_squared_distances(points)
    searched = distances if any_class else brute.mask_other_classes(distances, labels)
    _, base, neighbor, u = map(
        np.array, zip(*(row.origin for row in outcome.synthetic_rows), strict=True)
    )

    assert brute.get_neighbor_mask(searched, k)[base, neighbor].all()
    assert (
        max(Counter(base_id for base_id, _ in set(zip(base, neighbor, strict=True))).values()) <= k
    )
    assert [row.label for row in outcome.synthetic_rows] == labels[base].tolist()
    assert ((u >= 0) & (u < np.where(labels[base] == labels[neighbor], 1, 0.5))).all()
    expected = points[base] + u[:, None] * (points[neighbor] - points[base])
    actual = np.array([row.features for row in outcome.synthetic_rows])
    is_indicator = np.array([len(set(column)) == 2 for column in points.T])
    np.testing.assert_allclose(
        actual[:, ~is_indicator], expected[:, ~is_indicator], rtol=1e-15, atol=1e-8
    )
    for row, label in zip(actual[:, is_indicator].tolist(), labels[base], strict=True):
        assert row in points[labels == label][:, is_indicator].tolist()


@given(dataset=synthetic_datasets, k=st.integers(1, 7))
@example(dataset=TIED, k=5)
@example(dataset=BIMODAL, k=3)
def test_smote_interpolates_evenly_towards_neighbors_of_the_same_class(spark, dataset, k):
    outcome = oversample(spark, SMOTE, dataset, k_neighbors=k)

    assert_between_neighbors(outcome, dataset, k)
    for label in range(1, len(dataset.sizes)):
        assert np.ptp(count_base_sample_uses(outcome, dataset)[dataset.labels == label]) <= 1


def test_smote_draws_steps_and_neighbors_uniformly_and_independently(spark):
    df = make_1d_dataframe(spark, {0: range(2006), 1: [0, 1, 3, 7, 15, 31]})

    origins = [
        row.origin
        for row in run_sampler(SMOTE, df, feature_cols=["x"], **PROVENANCE_PARAMS).synthetic_rows
    ]

    pairs = Counter((origin.source_id, origin.neighbor_id, origin.u < 0.5) for origin in origins)
    assert len(pairs) == 6 * 5 * 2
    assert chisquare(list(pairs.values())).pvalue > 0.001
    assert kstest([origin.u for origin in origins], "uniform").pvalue > 0.001


@given(
    dataset=synthetic_datasets,
    m=st.integers(3, 10),
    kind=st.sampled_from(["borderline-1", "borderline-2"]),
)
@example(dataset=TIE_FREE, m=10, kind="borderline-1")
@example(dataset=TIE_FREE, m=5, kind="borderline-2")
@example(dataset=TIED, m=6, kind="borderline-2")
@example(dataset=BIMODAL, m=10, kind="borderline-1")
def test_borderline_base_samples_are_the_rows_in_danger(spark, dataset, m, kind):
    min_counts, max_counts = brute.count_other_class_neighbors(
        brute.compute_squared_distances(dataset.points), dataset.labels, m
    )
    certainly_in_danger = (min_counts >= m / 2) & (max_counts < m)
    possibly_in_danger = (max_counts >= m / 2) & (min_counts < m)

    outcome = oversample(spark, BorderlineSMOTE, dataset, m_neighbors=m, k_neighbors=4, kind=kind)

    use_counts = count_base_sample_uses(outcome, dataset)
    for label in range(1, len(dataset.sizes)):
        in_class = dataset.labels == label
        if certainly_in_danger[in_class].any() or not outcome.report.adjustments:
            assert use_counts[in_class & certainly_in_danger].all()
            assert not use_counts[in_class & ~possibly_in_danger].any()
        assert np.ptp(use_counts[in_class & (use_counts > 0)]) <= 1
    if not outcome.report.adjustments:
        assert_between_neighbors(outcome, dataset, 4, any_class=kind == "borderline-2")


def test_half_other_class_neighbors_is_danger_and_all_is_noise(spark):
    # With m=2: 0, 1 and 2 are safe, 50 and 51 have one other-class neighbor each, and 100 has two.
    df = make_1d_dataframe(spark, {1: [0, 1, 2, 50, 51, 100], 0: [53, 99, 101, *range(200, 209)]})
    outcome = run_sampler(
        BorderlineSMOTE, df, feature_cols=["x"], m_neighbors=2, **PROVENANCE_PARAMS
    )
    assert outcome.base_sample_counts == {3: 3, 4: 3}


def test_borderline_2_keeps_base_categories_with_an_other_class_neighbor(spark):
    rows = [(0, 0.0, "own", 1), (1, 1.0, "own", 1), (2, 2.0, "other", 0), (3, 3.0, "other", 0)]
    rows += [(i, 1000.0 + i, "other", 0) for i in range(4, 60)]
    df = spark.createDataFrame(rows, "id long, x double, kind string, label int")
    params = {"kind": "borderline-2", "m_neighbors": 3, "k_neighbors": 3, **PROVENANCE_PARAMS}

    outcome = run_sampler(BorderlineSMOTE, df, feature_cols=["x", "kind"], **params)

    cross_class_rows = [row for row in outcome.synthetic_rows if row.origin.neighbor_id > 1]
    assert {(row.kind, row.label) for row in cross_class_rows} == {("own", 1)}
    assert 0.4 < max(row.origin.u for row in cross_class_rows) < 0.5


@given(dataset=synthetic_datasets, k=st.integers(2, 7))
@example(dataset=TIED, k=5)
@example(dataset=BIMODAL, k=5)
def test_adasyn_allocates_rows_by_other_class_neighbor_count(spark, dataset, k):
    min_counts, max_counts = brute.count_other_class_neighbors(
        brute.compute_squared_distances(dataset.points), dataset.labels, k
    )

    outcome = oversample(spark, ADASYN, dataset, n_neighbors=k)

    assert_between_neighbors(outcome, dataset, k)
    for label in range(1, len(dataset.sizes)):
        in_class = dataset.labels == label
        low, high, use_counts = (
            min_counts[in_class],
            max_counts[in_class],
            count_base_sample_uses(outcome, dataset)[in_class],
        )
        if low.any():
            assert (
                use_counts >= np.floor(307 * low / np.maximum(low + high.sum() - high, 1))
            ).all()
            assert (use_counts <= np.ceil(307 * high / np.maximum(high + low.sum() - low, 1))).all()


def test_adasyn_rounds_by_largest_remainder(spark):
    other_class_counts, _ = brute.count_other_class_neighbors(
        brute.compute_squared_distances(TIE_FREE.points), TIE_FREE.labels, 5
    )

    use_counts = count_base_sample_uses(oversample(spark, ADASYN, TIE_FREE), TIE_FREE)

    for in_class in (TIE_FREE.labels == 1, TIE_FREE.labels == 2):
        quotas, remainder = np.divmod(
            307 * other_class_counts[in_class], other_class_counts[in_class].sum()
        )
        extra = use_counts[in_class] - quotas
        assert set(extra) == {0, 1}
        assert remainder[extra == 1].min() >= remainder[extra == 0].max()


def test_an_integer_feature_is_rounded_to_nearest(spark):
    df = make_1d_dataframe(spark, {1: [3, 4], 0: [50] * 1002}, x_type="int")

    outcome = run_sampler(SMOTE, df, feature_cols=["x"], k_neighbors=1, **PROVENANCE_PARAMS)

    value_counts = Counter(row.x for row in outcome.synthetic_rows)
    assert value_counts[3] + value_counts[4] == 1000
    assert 440 < value_counts[3] < 560


def test_too_few_rows_reduce_k_with_a_warning(spark):
    df = make_1d_dataframe(spark, {1: [0, 1, 3, 7], 0: range(200)})

    outcome = run_sampler(SMOTE, df, feature_cols=["x"], **PROVENANCE_PARAMS)

    (adjustment,) = outcome.report.adjustments
    assert "3" in adjustment
    pairs = {(row.origin.source_id, row.origin.neighbor_id) for row in outcome.synthetic_rows}
    assert pairs == {(a, b) for a in range(4) for b in range(4) if a != b}


@pytest.mark.parametrize("sampler", [ADASYN, BorderlineSMOTE])
@pytest.mark.parametrize("offset", [0, LARGE_OFFSET])
def test_without_a_border_plain_smote_is_used_with_a_warning(spark, sampler, offset):
    df = make_1d_dataframe(
        spark, {1: range(offset, offset + 12), 0: range(offset + 100, offset + 124)}
    )

    outcome = run_sampler(sampler, df, feature_cols=["x"], **PROVENANCE_PARAMS)

    assert "SMOTE" in outcome.report.adjustments[0]
    assert outcome.base_sample_counts == dict.fromkeys(range(12), 1)
    assert all(0 <= row.x - offset <= 11 for row in outcome.synthetic_rows)


def test_when_every_row_is_noise_plain_smote_is_used_with_a_warning(spark):
    df = make_1d_dataframe(spark, {1: [10.5 + 20 * i for i in range(6)], 0: range(120)})

    outcome = run_sampler(
        BorderlineSMOTE, df, feature_cols=["x"], kind="borderline-2", **PROVENANCE_PARAMS
    )

    assert "SMOTE" in outcome.report.adjustments[0]
    assert outcome.base_sample_counts == dict.fromkeys(range(6), 19)
    assert all(row.origin.neighbor_id < 6 for row in outcome.synthetic_rows)


def test_duplicates_are_separate_base_samples_and_mutual_neighbors(spark):
    df = make_1d_dataframe(spark, {1: [5, 5, 5, 90, 90], 0: [40] * 25}).drop("id")

    outcome = run_sampler(SMOTE, df, feature_cols=["x"], k_neighbors=1, provenance_col="origin")

    assert Counter(outcome.get_x_values(1)) == {5: 15, 90: 10}
    assert len(outcome.synthetic_rows) == 20
    assert {(row.origin.source_id, row.origin.neighbor_id) for row in outcome.synthetic_rows} == {
        (None, None)
    }
