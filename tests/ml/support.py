"""A classifier that is cheap to fit, and whose output can be computed analytically."""

import numpy as np
from pyspark import ml
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasProbabilityCol,
    HasValidationIndicatorCol,
    HasWeightCol,
)
from pyspark.sql import functions as F


class LinearScoreModel(ml.Transformer):
    """The log-odds of class 1 are `intercept + slope * features[0]`."""

    def __init__(self, intercept, slope):
        super().__init__()
        self.intercept, self.slope = float(intercept), float(slope)

    def _transform(self, df):
        log_odds = self.intercept + self.slope * vector_to_array(F.col("features"))[0]
        score = 1 / (1 + F.exp(-log_odds))
        probability = array_to_vector(F.array(1 - score, score))
        return df.withColumns({"probability": probability, "prediction": (score > 0.5).cast("int")})


class RecordingClassifier(
    ml.Estimator,
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasProbabilityCol,
    HasValidationIndicatorCol,
    HasWeightCol,
):
    """Learns the weighted class priors, and records the rows of each fit in `fits`."""

    def __init__(self, slope=0.0, **params):
        super().__init__()
        self._set(**params)
        self.slope, self.fits = slope, []

    def _fit(self, df):
        rows = df.collect()
        self.fits.append(rows)
        if self.isSet("validationIndicatorCol"):
            rows = [row for row in rows if not row[self.getValidationIndicatorCol()]]
        totals = sum_class_weights(rows, self.isSet("weightCol") and self.getWeightCol())
        return LinearScoreModel(np.log(totals[1] / totals[0]), self.slope)


def sum_class_weights(rows, weight_col):
    """Return the total weight of each label, or its row count without `weight_col`."""
    weights = [row[weight_col] for row in rows] if weight_col else None
    return np.bincount([int(row.label) for row in rows], weights)


def collect_probabilities(scored, column="probability"):
    """Return the probability of class 1, ordered by the column `id`."""
    return np.array([row[1][1] for row in sorted(scored.select("id", column).collect())])
