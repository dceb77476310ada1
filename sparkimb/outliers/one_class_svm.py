"""One-class support vector machine."""

import math
from typing import Literal

import numpy as np
from sklearn import svm
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDOneClassSVM

from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.outliers.detector import Detector, DetectorModel
from sparkimb.outliers.preprocessing import FeaturePreprocessor
from sparkimb.outliers.rbf_scorer import RbfScorer
from sparkimb.params.typed import TypedParam

#: With fewer SGD steps and a small nu, the ranking of rows differs from the exact solver's.
_MIN_SGD_STEPS = 400_000
_MIN_EPOCHS = 5
_PILOT_ROWS = 5_000


class OneClassSVMModel(DetectorModel):
    """A fitted `OneClassSVM`, whose `transform` appends a score and an outlier flag.

    Scores are the negative of scikit-learn's `score_samples`, and approach 0 for remote rows.

    {parameters}

    Attributes
    ----------
    threshold : float
        Rows with a higher score are outliers.
    sample_rows : int
        Number of training rows.

    Examples
    --------
    >>> df = spark.createDataFrame([(0.0,), (1.0,), (2.0,), (3.0,)], "x double")
    >>> model = OneClassSVM(feature_cols=["x"]).fit(df)
    >>> model.sample_rows
    4
    >>> model.transform(df).columns
    ['x', 'outlier_score', 'is_outlier']
    """

    _scorer_type = RbfScorer


class OneClassSVM(Detector):
    """Score each row by how far it lies outside an RBF-kernel boundary (Schölkopf et al., 2001).

    The SVM is fitted to a sample, on the driver.

    {parameters}

    References
    ----------
    Schölkopf et al. (2001). Estimating the support of a high-dimensional distribution.

    Examples
    --------
    >>> train = spark.createDataFrame([(x,) for x in range(10)], "x int")
    >>> model = OneClassSVM(feature_cols=["x"], gamma=0.1).fit(train)
    >>> test = spark.createDataFrame([(5,), (100,)], "x int")
    >>> [row.is_outlier for row in sorted(model.transform(test).collect())]
    [False, True]
    """

    _model_type = OneClassSVMModel

    nu: TypedParam[float] = TypedParam(
        default=0.1,
        doc="Approximate fraction of the training rows that lie outside the boundary.",
        constraint=("above 0 and below 1", lambda nu: 0 < nu < 1),
    )
    gamma: TypedParam[Literal["scale", "auto"] | float] = TypedParam(
        default="scale",
        doc="The kernel is exp(-gamma distance^2). 'scale' is 1 / the scaled features' total "
        "variance, and 'auto' is 1 / their number.",
        constraint=("'scale', 'auto' or above 0", lambda g: isinstance(g, str) or 0 < g < math.inf),
    )
    max_exact_rows: TypedParam[int] = TypedParam(
        default=5_000,
        doc="Maximum sample size for the exact solver. Above it, the kernel is approximated.",
        constraint=("from 0 to 50,000", lambda rows: 0 <= rows <= 50_000),
    )
    n_components: TypedParam[int] = TypedParam(
        default=300,
        doc="Maximum number of landmark rows in the Nystroem approximation.",
        constraint=("from 1 to 5,000", lambda rows: 1 <= rows <= 5_000),
    )

    def _fit_preprocessor(self, sample: ColumnBatch, units: list[float]) -> FeaturePreprocessor:
        return FeaturePreprocessor.fit(sample, units, self.get_value(self.scale), one_hot=True)

    def _fit_scorer(self, features: np.ndarray, seed: int) -> tuple[RbfScorer, float]:
        nu, gamma = self.get_value(self.nu), self.get_value(self.gamma)
        if isinstance(gamma, str):
            gamma = 1 / float(
                features.shape[1] if gamma == "auto" else features.var(axis=0).sum() or 1
            )
        if len(features) <= self.get_value(self.max_exact_rows):
            exact_svm = svm.OneClassSVM(nu=nu, gamma=gamma).fit(features)
            scorer = RbfScorer(exact_svm.support_vectors_, exact_svm.dual_coef_[0], gamma)
            # Round like the scores; otherwise identical rows could all be flagged as outliers.
            return scorer, -float(np.float32(exact_svm.offset_[0]))
        # With a small nu, the boundary depends on remote rows that random landmarks would miss. The
        # support vectors of a smaller sample lie near the boundary.
        max_components = self.get_value(self.n_components)
        pilot = features[: min(math.ceil(max_components / nu), _PILOT_ROWS)]
        landmarks = svm.OneClassSVM(nu=nu, gamma=gamma).fit(pilot).support_vectors_
        feature_map = Nystroem(
            gamma=gamma, n_components=min(max_components, len(landmarks)), random_state=seed
        )
        epochs = max(_MIN_EPOCHS, _MIN_SGD_STEPS // len(features))
        linear_svm = SGDOneClassSVM(nu=nu, tol=None, max_iter=epochs, random_state=seed)
        linear_svm.fit(feature_map.fit(landmarks).transform(features))
        # The feature map is linear in the kernel values, so it folds into the weights. They are
        # rescaled to match the exact solver's, which sum to nu * len(features).
        weights = feature_map.normalization_.T @ linear_svm.coef_ * nu * len(features)
        scorer = RbfScorer(feature_map.components_, weights, gamma)
        return scorer, float(np.quantile(scorer.score(features), 1 - nu))
