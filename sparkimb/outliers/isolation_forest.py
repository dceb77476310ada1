"""Isolation forest."""

from typing import Literal

import numpy as np
from sklearn import ensemble

from sparkimb.errors import SparkimbError
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.outliers.detector import Detector, DetectorModel
from sparkimb.outliers.isolation_trees import IsolationTrees
from sparkimb.outliers.preprocessing import FeaturePreprocessor
from sparkimb.params.typed import AT_LEAST_ONE, Constraint, TypedParam

_FLOAT32_LIMIT = 1e30
_COUNT_OR_FRACTION: Constraint = (
    "an integer of at least 1, or a fraction above 0 and at most 1.0",
    lambda value: value == "auto" or (value >= 1 if isinstance(value, int) else 0 < value <= 1),
)


class IsolationForestModel(DetectorModel):
    """A fitted `IsolationForest`, whose `transform` appends a score and an outlier flag.

    Scores range from 0 to 1, and are the negative of scikit-learn's `score_samples`.

    {parameters}

    Attributes
    ----------
    threshold : float
        Rows with a higher score are outliers.
    sample_rows : int
        Number of training rows.

    Examples
    --------
    >>> df = spark.createDataFrame([(0.0,), (1.0,), (2.0,), (99.0,)], "x double")
    >>> model = IsolationForest(feature_cols=["x"]).fit(df)
    >>> model.threshold, model.sample_rows
    (0.5, 4)
    >>> model.transform(df).columns
    ['x', 'outlier_score', 'is_outlier']
    """

    _scorer_type = IsolationTrees


class IsolationForest(Detector):
    """Score each row by how few random splits isolate it (Liu et al., 2008).

    The forest is fitted to a sample, on the driver. `scale` has no effect.

    {parameters}

    References
    ----------
    Liu, Ting and Zhou (2008). Isolation forest.

    Examples
    --------
    >>> df = spark.createDataFrame([(x,) for x in [*range(9), 1000]], "x int")
    >>> model = IsolationForest(feature_cols=["x"], contamination=0.1).fit(df)
    >>> [row.x for row in model.transform(df).collect() if row.is_outlier]
    [1000]
    """

    _model_type = IsolationForestModel

    n_estimators: TypedParam[int] = TypedParam(
        default=100, doc="Number of trees.", constraint=AT_LEAST_ONE
    )
    max_samples: TypedParam[Literal["auto"] | int | float] = TypedParam(
        default="auto",
        doc="Rows per tree: a count, a fraction of the sample, or 'auto' for 256.",
        constraint=_COUNT_OR_FRACTION,
    )
    max_features: TypedParam[int | float] = TypedParam(
        default=1.0, doc="Features per tree: a count or a fraction.", constraint=_COUNT_OR_FRACTION
    )
    bootstrap: TypedParam[bool] = TypedParam(
        default=False, doc="Sample each tree's rows with replacement."
    )

    def _fit_preprocessor(self, sample: ColumnBatch, units: list[float]) -> FeaturePreprocessor:
        # Scaling does not change a split, but float32 loses precision on values that are not
        # centered and scaled. One-hot columns would take most splits from the numeric features.
        return FeaturePreprocessor.fit(sample, units, "none", one_hot=False).with_robust_scaling(
            sample
        )

    def _fit_scorer(self, features: np.ndarray, seed: int) -> tuple[IsolationTrees, float]:
        max_samples = self.get_value(self.max_samples)
        max_features = self.get_value(self.max_features)
        if max_samples == "auto":
            max_samples = 256
        rows_per_tree = (
            min(max_samples, len(features))
            if isinstance(max_samples, int)
            else int(max_samples * len(features))
        )
        if rows_per_tree < 2:
            raise SparkimbError(
                f"max_samples={max_samples!r} selects fewer than 2 of the {len(features):,} "
                "rows per tree. Raise max_samples."
            )
        if max_features > features.shape[1]:
            raise SparkimbError(
                f"max_features={max_features}, but there are only {features.shape[1]} features. "
                "Lower max_features."
            )
        forest = ensemble.IsolationForest(
            n_estimators=self.get_value(self.n_estimators),
            max_samples=rows_per_tree,
            max_features=max_features,
            bootstrap=self.get_value(self.bootstrap),
            random_state=seed,
        )
        forest.fit(features.clip(-_FLOAT32_LIMIT, _FLOAT32_LIMIT))
        return IsolationTrees.from_sklearn(forest), 0.5
