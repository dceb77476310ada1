"""Ensembles whose members (base estimators) are each fitted on a different balanced sample."""

from typing import Any

from pyspark.ml.classification import (
    DecisionTreeClassifier,
    GBTClassifier,
    RandomForestClassifier,
)

from sparkimb.errors import SparkimbError
from sparkimb.ml.bagging import MEMBER_COUNT_RANGE, BalancedEnsemble
from sparkimb.ml.stages import get_first_param, is_mllib_classifier
from sparkimb.params.propagation import copy_with_params
from sparkimb.params.typed import AT_LEAST_ONE, FRACTION, Constraint, TypedParam

_DEPTH_RANGE: Constraint = ("from 1 to 30", lambda depth: 1 <= depth <= 30)


class BalancedBaggingClassifier(BalancedEnsemble):
    """Average copies of an MLlib classifier, each fitted on its own balanced sample.

    Labels must be numbered from 0. `fit` returns a `BalancedEnsembleModel`.

    {parameters}

    Examples
    --------
    >>> from pyspark.ml.classification import LogisticRegression
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> bagging = BalancedBaggingClassifier(
    ...     estimator=LogisticRegression(maxIter=1), n_estimators=1, feature_cols=["amount"]
    ... )
    >>> bagging.fit(df).training_counts
    {0: 3.0, 1: 3.0}
    """

    estimator: TypedParam[object] = TypedParam(
        default=None,
        doc="Base estimator. Defaults to a decision tree of depth 10.",
        constraint=(
            "an unfitted MLlib classifier, such as LogisticRegression()",
            is_mllib_classifier,
        ),
    )
    n_estimators: TypedParam[int] = TypedParam(
        default=10, doc="Number of members.", constraint=MEMBER_COUNT_RANGE
    )

    def _create_members(self) -> list[Any]:
        member = self.get_value(self.estimator) or DecisionTreeClassifier(maxDepth=10)
        for param in ("weightCol", "validationIndicatorCol"):
            if get_first_param(member, param):  # type: ignore[arg-type]
                raise SparkimbError(
                    f"The estimator has a {param}, but members are fitted on only the features "
                    f"and the label. Clear {param}."
                )
        self._require_matching_param(
            member, "labelCol", "label_col", self.get_value(self.label_col)
        )
        self._require_matching_param(
            member,
            "featuresCol",
            "feature_cols",
            next(iter(self.get_value(self.feature_cols)), None),
        )
        member = copy_with_params(member, featuresCol="features", labelCol="label")
        return [member] * self.get_value(self.n_estimators)


class BalancedRandomForestClassifier(BalancedEnsemble):
    """Fit a random forest whose trees are divided among a few balanced samples.

    Chen, Liaw and Breiman (2004) draw one sample for each tree. Here trees share `n_samples`
    samples, because Spark fits many trees on one sample in about the time of one tree. Labels
    must be numbered from 0. `fit` returns a `BalancedEnsembleModel`.

    {parameters}

    Examples
    --------
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> forest = BalancedRandomForestClassifier(
    ...     n_estimators=2, n_samples=1, max_depth=1, feature_cols=["amount"]
    ... )
    >>> [member.getNumTrees for member in forest.fit(df).members]
    [2]
    """

    n_estimators: TypedParam[int] = TypedParam(
        default=100, doc="Total number of trees.", constraint=AT_LEAST_ONE
    )
    n_samples: TypedParam[int] = TypedParam(
        default=5,
        doc="Number of balanced samples among which the trees are divided.",
        constraint=MEMBER_COUNT_RANGE,
    )
    max_depth: TypedParam[int] = TypedParam(
        default=10, doc="Maximum depth of a tree.", constraint=_DEPTH_RANGE
    )
    min_samples_leaf: TypedParam[int] = TypedParam(
        default=1, doc="Minimum number of rows in a leaf.", constraint=AT_LEAST_ONE
    )

    def _create_members(self) -> list[Any]:
        tree_count = self.get_value(self.n_estimators)
        sample_count = min(tree_count, self.get_value(self.n_samples))
        return [
            RandomForestClassifier(
                numTrees=len(range(sample_index, tree_count, sample_count)),
                maxDepth=self.get_value(self.max_depth),
                minInstancesPerNode=self.get_value(self.min_samples_leaf),
                featureSubsetStrategy="sqrt",  # By default, a one-tree forest uses all features.
            )
            for sample_index in range(sample_count)
        ]


class EasyEnsembleClassifier(BalancedEnsemble):
    """Average boosted-tree classifiers, each fitted on its own balanced sample. Binary only.

    Follows Liu, Wu and Zhou (2009), but with gradient boosting, since MLlib has no AdaBoost. Labels
    must be numbered from 0. `fit` returns a `BalancedEnsembleModel`.

    {parameters}

    Examples
    --------
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> ensemble = EasyEnsembleClassifier(n_estimators=1, max_iter=1, feature_cols=["amount"])
    >>> ensemble.fit(df).training_counts
    {0: 3.0, 1: 3.0}
    """

    n_estimators: TypedParam[int] = TypedParam(
        default=5, doc="Number of members.", constraint=MEMBER_COUNT_RANGE
    )
    max_iter: TypedParam[int] = TypedParam(
        default=10, doc="Number of trees in each member.", constraint=AT_LEAST_ONE
    )
    max_depth: TypedParam[int] = TypedParam(
        default=3, doc="Maximum depth of a tree.", constraint=_DEPTH_RANGE
    )
    learning_rate: TypedParam[float] = TypedParam(
        default=0.3, doc="Weight of each tree after the first.", constraint=FRACTION
    )

    def _create_members(self) -> list[Any]:
        member = GBTClassifier(
            maxIter=self.get_value(self.max_iter),
            maxDepth=self.get_value(self.max_depth),
            stepSize=self.get_value(self.learning_rate),
            subsamplingRate=0.8,  # Otherwise members would differ only in their majority rows.
        )
        return [member] * self.get_value(self.n_estimators)
