"""SMOTE followed by a cleaning sampler that targets every class."""

from abc import abstractmethod
from typing import Literal

from sparkimb.neighbors.search import N_NEIGHBORS_RANGE
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.chain import ChainedSampler
from sparkimb.sampling.edited import EditedNearestNeighbours
from sparkimb.sampling.interpolating import HasCategoricalStrategy
from sparkimb.sampling.smote import SMOTE
from sparkimb.sampling.tomek import TomekLinks


class _SMOTEThenCleaning(HasCategoricalStrategy, ChainedSampler):
    k_neighbors: TypedParam[int] = TypedParam(
        default=5, doc=SMOTE.k_neighbors.doc, constraint=N_NEIGHBORS_RANGE
    )
    smote: TypedParam[SMOTE | None] = TypedParam(
        default=None, doc="The oversampling step. The default is SMOTE()."
    )

    @abstractmethod
    def _get_cleaner(self) -> Sampler: ...

    def _get_steps(self) -> list[Sampler]:
        smote = (self.get_value(self.smote) or SMOTE()).copy()
        self._enforce_params(
            smote, list(filter(self.isSet, ["k_neighbors", "categorical_strategy"]))
        )
        return [smote, self._get_cleaner()]


class SMOTETomek(_SMOTEThenCleaning):
    """Apply SMOTE, then remove both endpoints of every Tomek link.

    {parameters}

    References
    ----------
    Batista, Bazzan and Monard (2003). Balancing training data for automated annotation of keywords:
    a case study.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3, 50)] + [(x, 1) for x in (51, 90, 92, 94)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> report = SMOTETomek(feature_cols=["x"], k_neighbors=2).resample(df).report
    >>> [step.after for step in report.steps]
    [{0: 5, 1: 5}, {0: 4, 1: 4}]
    """

    method = "smote_tomek"

    tomek: TypedParam[TomekLinks | None] = TypedParam(
        default=None, doc="The cleaning step. The default is TomekLinks(sampling_strategy='all')."
    )

    def _get_cleaner(self) -> Sampler:
        return self.get_value(self.tomek) or TomekLinks(sampling_strategy="all")


class SMOTEENN(_SMOTEThenCleaning):
    """Apply SMOTE, then remove the rows of any class whose nearest neighbors have another label.

    {parameters}

    References
    ----------
    Batista, Prati and Monard (2004). A study of the behavior of several methods for balancing
    machine learning training data.

    Examples
    --------
    >>> rows = [(x, 0) for x in (0, 1, 2, 3, 50)] + [(x, 1) for x in (90, 92, 94)]
    >>> df = spark.createDataFrame(rows, "x int, label int")
    >>> report = SMOTEENN(feature_cols=["x"], k_neighbors=2).resample(df).report
    >>> [step.after for step in report.steps]
    [{0: 5, 1: 5}, {0: 4, 1: 5}]
    """

    method = "smote_enn"

    n_neighbors: TypedParam[int] = TypedParam(
        default=3, doc=EditedNearestNeighbours.n_neighbors.doc, constraint=N_NEIGHBORS_RANGE
    )
    kind_sel: TypedParam[Literal["all", "mode"]] = TypedParam(
        default="all", doc=EditedNearestNeighbours.kind_sel.doc
    )
    enn: TypedParam[EditedNearestNeighbours | None] = TypedParam(
        default=None,
        doc="The cleaning step. The default is EditedNearestNeighbours(sampling_strategy='all').",
    )

    def _get_cleaner(self) -> Sampler:
        enn = (self.get_value(self.enn) or EditedNearestNeighbours(sampling_strategy="all")).copy()
        self._enforce_params(enn, list(filter(self.isSet, ["n_neighbors", "kind_sel"])))
        return enn
