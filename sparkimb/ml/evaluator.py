"""The metrics of `evaluate` as a Spark ML `Evaluator`."""

import math

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from sparkimb.metrics.catalog import KNOWN_METRIC, METRICS, MetricParam
from sparkimb.metrics.evaluation import Evaluation
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.typed import TypedParam


class ImbalanceEvaluator(Evaluation, PersistableParams, Evaluator):
    """Compute one metric of `evaluate` for `CrossValidator` or `TrainValidationSplit`.

    An undefined score is replaced by the metric's worst value, since a tuner would select NaN as
    the best.

    {parameters}

    Examples
    --------
    >>> rows = [(0.1, 0), (0.6, 0), (0.4, 1), (0.9, 1)]
    >>> scored = spark.createDataFrame(rows, "probability double, label int")
    >>> float(ImbalanceEvaluator(metric="roc_auc").evaluate(scored))
    0.75
    """

    metric: TypedParam[str] = MetricParam(
        default="average_precision",
        doc="Key of the metric to compute; any key of METRICS.",
        constraint=KNOWN_METRIC,
    )
    group_by: TypedParam[list[str] | str | None] = TypedParam(
        default=None,
        doc="Unsupported; must be None.",
        constraint=(
            "None, because a tuner requires one score for the whole DataFrame",
            lambda value: False,
        ),
    )

    def isLargerBetter(self) -> bool:
        return METRICS[self.get_value(self.metric)].larger_is_better

    def _evaluate(self, dataset: DataFrame) -> float:
        key = self.get_value(self.metric)
        score = self.score(dataset, key)
        return METRICS[key].worst if math.isnan(score) else score
