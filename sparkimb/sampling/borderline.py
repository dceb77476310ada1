"""Borderline-SMOTE."""

from typing import Literal

import numpy as np

from sparkimb.neighbors.search import N_NEIGHBORS_RANGE
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.interpolating import BorderWeighting
from sparkimb.sampling.smote import SMOTE


def _compute_danger_weights(other_class_counts: np.ndarray, m_neighbors: int) -> np.ndarray:
    """Return 1 for a row in the paper's DANGER set, and 0 for a safe or noise row."""
    is_in_danger = (2 * other_class_counts >= m_neighbors) & (other_class_counts < m_neighbors)
    return is_in_danger.astype(np.int64)


class BorderlineSMOTE(SMOTE):
    """Oversample as SMOTE does, using only rows near the class border as base samples.

    A row is a base sample ("in danger") if at least half of its `m_neighbors` nearest neighbors,
    but not all of them, belong to other classes.

    {parameters}

    References
    ----------
    Han, Wang and Mao (2005). Borderline-SMOTE: a new over-sampling method in imbalanced data sets
    learning.

    Examples
    --------
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> sampler = BorderlineSMOTE(feature_cols=["amount"], k_neighbors=2, m_neighbors=2)
    >>> sampler.resample(df).report.after
    {0: 7, 1: 7}
    """

    method = "borderline_smote"
    aliases = ("borderline",)

    m_neighbors: TypedParam[int] = TypedParam(
        default=10,
        doc="Number of nearest neighbors, of any class, that decide whether a row is in danger.",
        constraint=N_NEIGHBORS_RANGE,
    )
    kind: TypedParam[Literal["borderline-1", "borderline-2"]] = TypedParam(
        default="borderline-1",
        doc="'borderline-2' also interpolates toward neighbors of other classes, at most halfway.",
    )

    def _get_border_weighting(self) -> BorderWeighting:
        include_other_classes = self.get_value(self.kind) == "borderline-2"
        return BorderWeighting(
            "m_neighbors",
            self.get_value(self.m_neighbors),
            _compute_danger_weights,
            include_other_classes,
        )
