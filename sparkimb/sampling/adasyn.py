"""ADASYN."""

from sparkimb.neighbors.search import N_NEIGHBORS_RANGE
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.interpolating import BorderWeighting, InterpolatingSampler


class ADASYN(InterpolatingSampler):
    """Oversample as SMOTE does, weighting each row by its number of other-class neighbors.

    {parameters}

    References
    ----------
    He, Bai, Garcia and Li (2008). ADASYN: adaptive synthetic sampling approach for imbalanced
    learning.

    Examples
    --------
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> ADASYN(feature_cols=["amount"], n_neighbors=2).resample(df).report.after
    {0: 7, 1: 7}
    """

    method = "adasyn"

    n_neighbors: TypedParam[int] = TypedParam(
        default=5,
        doc="Number of nearest neighbors that determine a row's weight, and to interpolate toward.",
        constraint=N_NEIGHBORS_RANGE,
    )

    def _get_neighbor_param(self) -> tuple[str, int]:
        return "n_neighbors", self.get_value(self.n_neighbors)

    def _get_border_weighting(self) -> BorderWeighting:
        return BorderWeighting(
            *self._get_neighbor_param(),
            weight_function=lambda other_class_counts, _: other_class_counts,
        )
