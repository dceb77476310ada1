"""SMOTE."""

from sparkimb.neighbors.search import N_NEIGHBORS_RANGE
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.interpolating import InterpolatingSampler


class SMOTE(InterpolatingSampler):
    """Oversample by interpolating between same-class nearest neighbors.

    A synthetic row is ``x + u * (n - x)``, where the base sample ``x`` is a row of an oversampled
    class, ``n`` is one of its `k_neighbors` nearest neighbors in that class, and ``u`` is uniform
    in [0, 1). Every row is a base sample equally often. Categorical features take the most frequent
    combination among the neighbors.

    {parameters}

    References
    ----------
    Chawla, Bowyer, Hall and Kegelmeyer (2002). SMOTE: synthetic minority over-sampling technique.

    Examples
    --------
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> SMOTE(feature_cols=["amount"], k_neighbors=2).resample(df).report.after
    {0: 7, 1: 7}
    """

    method = "smote"

    k_neighbors: TypedParam[int] = TypedParam(
        default=5,
        doc="Number of nearest neighbors to interpolate toward.",
        constraint=N_NEIGHBORS_RANGE,
    )

    def _get_neighbor_param(self) -> tuple[str, int]:
        return "k_neighbors", self.get_value(self.k_neighbors)
