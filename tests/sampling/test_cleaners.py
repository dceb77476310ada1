"""Tomek links, CNN and one-sided selection against brute force."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from pyspark.ml.linalg import Vectors
from sklearn.datasets import load_breast_cancer

from sparkimb import CondensedNearestNeighbour, OneSidedSelection, TomekLinks
from tests import brute_force as brute
from tests.sampling.support import (
    BIMODAL,
    LARGE_OFFSET,
    TIE_FREE,
    TIED,
    SyntheticDataset,
    make_1d_dataframe,
    make_dataframe,
    run_sampler,
    synthetic_datasets,
)


def run_cleaner(spark, sampler, dataset, **params):
    """Return the mask of kept rows, the squared distances, the labels and the targets."""
    outcome = run_sampler(sampler, dataset.to_dataframe_with_empty_partitions(spark), **params)
    kept_mask = outcome.get_kept_mask(len(dataset.labels))
    targets = list(range(len(dataset.sizes) - 1))
    assert kept_mask[dataset.labels == len(targets)].all()
    return kept_mask, brute.compute_squared_distances(dataset.points), dataset.labels, targets


@pytest.mark.parametrize("offset", [0, LARGE_OFFSET])
@pytest.mark.parametrize(
    ("majority", "minority", "expected"),
    [
        ([0, 1, 10, 20, 21], [11, 40], [0, 1, 20, 21]),
        ([5, 5, 5, 20, 21], [5, 40], [20, 21]),
        ([4, 6, 20, 21], [5, 40], [20, 21]),
    ],
)
def test_tomek_removes_the_majority_endpoint_of_every_link(
    spark, majority, minority, expected, offset
):
    classes = {0: np.add(majority, offset), 1: np.add(minority, offset)}
    df = make_1d_dataframe(spark, classes).drop("id")

    outcome = run_sampler(TomekLinks, df, feature_cols=["x"])

    assert outcome.get_x_values(0) == [x + offset for x in expected]
    assert outcome.get_x_values(1) == [x + offset for x in minority]


def test_a_duplicate_of_the_same_class_breaks_a_link(spark):
    df = make_1d_dataframe(spark, {0: [10, 10, 30, 50], 1: [11, 31]}).drop("id")
    assert run_sampler(TomekLinks, df, feature_cols=["x"]).get_x_values(0) == [10, 10, 50]


@given(dataset=synthetic_datasets)
@example(dataset=TIED)
@example(dataset=BIMODAL)
@example(dataset=SyntheticDataset(levels=1))
def test_tomek_equals_brute_force(spark, dataset):
    kept_mask, distances, labels, targets = run_cleaner(spark, TomekLinks, dataset)
    np.testing.assert_array_equal(
        kept_mask, brute.compute_tomek_keep_mask(distances, labels, targets)
    )


@pytest.mark.parametrize("strategy", ["auto", "all"])
def test_tomek_equals_imbalanced_learn_on_real_data(spark, strategy):
    reference = pytest.importorskip("imblearn.under_sampling").TomekLinks(
        sampling_strategy=strategy
    )
    points, labels = load_breast_cancer(return_X_y=True)
    reference.fit_resample(points, labels)

    outcome = run_sampler(
        TomekLinks, make_dataframe(spark, points, labels), sampling_strategy=strategy
    )

    assert len(outcome.rows) < len(labels)
    assert sorted(row.id for row in outcome.rows) == sorted(reference.sample_indices_)


def test_tomek_equals_imbalanced_learn_with_shared_other_class_neighbors(spark):
    reference = pytest.importorskip("imblearn.under_sampling").TomekLinks()
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(8_000, 12)), (rng.random(8_000) < 0.3).astype(int)
    reference.fit_resample(points, labels)

    outcome = run_sampler(TomekLinks, make_dataframe(spark, points, labels))

    assert sorted(row.id for row in outcome.rows) == sorted(reference.sample_indices_)


def test_class_that_would_be_emptied_is_kept_with_a_warning(spark):
    df = make_1d_dataframe(spark, {"ok": [0, 10, 50], "fault": [1, 11]}, label_type="string")

    outcome = run_sampler(TomekLinks, df, feature_cols=["x"], sampling_strategy="all")

    assert (outcome.get_x_values("ok"), outcome.get_x_values("fault")) == ([50], [1, 11])
    assert "fault" in outcome.report.adjustments[0]


@pytest.mark.parametrize("sampler", [CondensedNearestNeighbour, OneSidedSelection])
@pytest.mark.parametrize("variant", ["consistent", "one_pass"])
def test_well_separated_classes_condense_to_one_majority_row(spark, sampler, variant):
    df = make_1d_dataframe(spark, {1: [0, 1], 0: range(100, 106)})
    outcome = run_sampler(sampler, df, feature_cols=["x"], variant=variant)
    assert outcome.report.after == {0: 1, 1: 2}


@given(dataset=synthetic_datasets)
@example(dataset=TIED)
@example(dataset=BIMODAL)
def test_cnn_prototypes_classify_every_removed_row(spark, dataset):
    kept_mask, distances, labels, _ = run_cleaner(spark, CondensedNearestNeighbour, dataset)

    assert not brute.find_misclassified(distances, labels, kept_mask).any()
    assert set(labels[kept_mask]) == set(labels)
    assert not kept_mask.all()


@settings(max_examples=2)
@given(dataset=synthetic_datasets)
@example(dataset=TIE_FREE)
@example(dataset=TIED)
def test_one_pass_cnn_keeps_initial_prototypes_and_misclassified_rows(spark, dataset):
    kept_mask, distances, labels, targets = run_cleaner(
        spark, CondensedNearestNeighbour, dataset, variant="one_pass"
    )

    assert any(
        np.array_equal(
            kept_mask, initial_mask | brute.find_misclassified(distances, labels, initial_mask)
        )
        for initial_mask in brute.iter_initial_prototypes(labels, targets, kept_mask)
    )


def test_cnn_keeps_all_rows_of_untargeted_classes(spark):
    kept_mask, distances, labels, _ = run_cleaner(
        spark, CondensedNearestNeighbour, TIE_FREE, sampling_strategy=[1]
    )

    assert kept_mask[labels == 0].all()
    assert not kept_mask.all()
    assert not brute.find_misclassified(distances, labels, kept_mask).any()


@settings(max_examples=2)
@given(dataset=synthetic_datasets)
@example(dataset=TIE_FREE)
@example(dataset=TIED)
@example(dataset=BIMODAL)
def test_one_sided_selection_condenses_the_tomek_output(spark, dataset):
    kept_mask, distances, labels, targets = run_cleaner(spark, OneSidedSelection, dataset)

    tomek_kept = brute.compute_tomek_keep_mask(distances, labels, targets)
    assert not (kept_mask & ~tomek_kept).any()
    assert not (tomek_kept & brute.find_misclassified(distances, labels, kept_mask)).any()
    assert set(labels[kept_mask]) == set(labels)


def test_condensing_first_in_one_pass_is_kubat_and_matwins_rule(spark):
    kept_mask, distances, labels, targets = run_cleaner(
        spark,
        OneSidedSelection,
        SyntheticDataset(seed=5),
        order="condense_first",
        variant="one_pass",
    )

    def select_rows(initial_mask):
        rows = np.flatnonzero(
            initial_mask | brute.find_misclassified(distances, labels, initial_mask)
        )
        return rows[
            brute.compute_tomek_keep_mask(distances[np.ix_(rows, rows)], labels[rows], targets)
        ]

    initial_masks = brute.iter_initial_prototypes(labels, targets, np.ones_like(kept_mask))
    assert any(
        np.array_equal(np.flatnonzero(kept_mask), select_rows(initial_mask))
        for initial_mask in initial_masks
    )


def test_tomek_finds_tied_links_between_vectors(spark):
    values = {0: [4, 6, 20, 21], 1: [5, 40, 41]}
    rows = [(Vectors.dense([x]), label) for label, xs in values.items() for x in xs]

    cleaned = TomekLinks(sampling_strategy="all").transform(
        spark.createDataFrame(rows, ["features", "label"])
    )

    assert sorted(row.features[0] for row in cleaned.collect()) == [20, 21, 40, 41]


def test_cnn_needs_few_iterations_when_one_prototype_is_nearest_to_all(spark, caplog):
    rows = [(Vectors.sparse(500, [feature_index], [1.0]), 0) for feature_index in range(500)]
    df = spark.createDataFrame([*rows, (Vectors.sparse(500, [], []), 1)], ["features", "label"])

    with caplog.at_level("INFO", logger="sparkimb.progress"):
        report = CondensedNearestNeighbour().resample(df).report

    assert report.after == {0: 500, 1: 1}
    assert 0 < sum("misclassified" in message for message in caplog.messages) < 30
