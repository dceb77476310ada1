"""Scores computed from NumPy arrays equal scikit-learn's. These tests do not use Spark."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn import ensemble, svm

from sparkimb import OneClassSVM
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.outliers.isolation_trees import IsolationTrees
from sparkimb.outliers.preprocessing import MAX_SPARSE_FEATURES, FeaturePreprocessor

RNG = np.random.default_rng(0)
X = RNG.standard_t(5, (3000, 5))


@pytest.mark.parametrize(
    "params",
    [{}, {"max_samples": 2}, {"max_samples": 2000}, {"max_features": 2}, {"bootstrap": True}],
    ids=str,
)
@pytest.mark.parametrize(
    "x", [X, X.round(), np.zeros_like(X)], ids=["distinct", "tied", "constant"]
)
def test_forest_scores_equal_scikit_learn_even_at_split_thresholds(x, params):
    forest = ensemble.IsolationForest(n_estimators=8, random_state=0, **params).fit(x)
    thresholds = np.concatenate(
        [estimator.tree_.threshold[:40] for estimator in forest.estimators_]
    )
    rows = np.vstack([X[:500], np.repeat(thresholds[:, None], 5, axis=1)])

    assert IsolationTrees.from_sklearn(forest).score(rows) == pytest.approx(
        -forest.score_samples(rows), abs=1e-12
    )


def test_exact_svm_scores_and_threshold_equal_scikit_learn():
    x = X[:400] - X[:400].mean(axis=0)
    reference = svm.OneClassSVM(nu=0.2).fit(x)

    scorer, threshold = OneClassSVM(nu=0.2)._fit_scorer(x, 0)

    test_rows = X[400:900]
    assert scorer.score(test_rows) == pytest.approx(-reference.score_samples(test_rows), rel=1e-5)
    assert np.array_equal(scorer.score(test_rows) > threshold, reference.predict(test_rows) == -1)
    assert scorer.score(np.full((1, 5), 1e140)) == 0


@pytest.mark.parametrize("nu", [0.02, 0.5])
def test_the_approximate_svm_ranks_and_flags_rows_as_the_exact_one(nu):
    reference = svm.OneClassSVM(nu=nu).fit(X)

    scorer, threshold = OneClassSVM(nu=nu, max_exact_rows=1000)._fit_scorer(X, 0)

    scores = scorer.score(X)
    assert len(scorer.centres) <= 300
    assert spearmanr(scores, -reference.score_samples(X))[0] > 0.98
    assert np.mean((scores > threshold) == (reference.predict(X) == -1)) > 0.95


def test_seen_and_unseen_categories_have_the_same_mismatch_distance():
    sample = ColumnBatch(
        dense_features=np.array([[0.0], [4.0]]), category_hashes=np.array([[7], [9]])
    )
    preprocessor = FeaturePreprocessor.fit(sample, [1.0], "none", one_hot=True)

    x = preprocessor.transform(
        ColumnBatch(dense_features=np.zeros((4, 1)), category_hashes=np.array([[7], [9], [8], [0]]))
    )

    assert cdist(x[:1], x)[0] == pytest.approx([0, 2, 2, 2])  # The numbers' standard deviation.


def test_column_that_is_constant_in_the_sample_is_retained():
    preprocessor = FeaturePreprocessor.fit(
        ColumnBatch(dense_features=np.array([[0.0, 3], [4, 3]])), [1.0, 1.0], "auto", one_hot=True
    )

    assert preprocessor.transform(ColumnBatch(dense_features=np.array([[6.0, 8]]))).tolist() == [
        [2, 5]
    ]


def test_wide_sparse_rows_keep_their_norm_in_few_columns():
    csr_arrays = (RNG.random(3000), np.arange(3000) * 3000, np.arange(0, 3001, 30))
    rows = ColumnBatch(
        dense_features=np.empty((100, 0)),
        sparse_features=sparse.csr_matrix(csr_arrays, shape=(100, 10**7)),
    )
    preprocessor = FeaturePreprocessor.fit(rows, [], "auto", one_hot=True)

    x = preprocessor.transform(rows) + preprocessor.origin

    assert x.shape == (100, MAX_SPARSE_FEATURES + 1)
    assert (x**2).sum(axis=1) == pytest.approx((csr_arrays[0] ** 2).reshape(100, 30).sum(axis=1))
