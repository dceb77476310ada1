"""Resampling and exact metrics for imbalanced data on Apache Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Hatch reads this line. A --py-files zip has no package metadata to read the version from.
__version__ = "0.2.0.dev0"

# Names load on first use: every Spark worker imports this file, and needs almost none of them.
_LAZY_IMPORTS = {
    "ADASYN": "sampling.adasyn",
    "AllKNN": "sampling.edited",
    "BorderlineSMOTE": "sampling.borderline",
    "CondensedNearestNeighbour": "sampling.condensed",
    "EditedNearestNeighbours": "sampling.edited",
    "KMeansSMOTE": "sampling.kmeans_smote",
    "NearMiss": "sampling.near_miss",
    "NeighbourhoodCleaningRule": "sampling.cleaning_rule",
    "OneSidedSelection": "sampling.one_sided",
    "RandomOverSampler": "sampling.random_over",
    "RandomUnderSampler": "sampling.random_under",
    "RepeatedEditedNearestNeighbours": "sampling.edited",
    "SMOTE": "sampling.smote",
    "SMOTEENN": "sampling.combined",
    "SMOTETomek": "sampling.combined",
    "SamplerChain": "sampling.chain",
    "TomekLinks": "sampling.tomek",
    "ResampleReport": "sampling.result",
    "ResampleResult": "sampling.result",
    "plot_class_counts": "report",
    "plot_confusion": "report",
    "plot_pr": "report",
    "plot_reliability": "report",
    "plot_resampling": "report",
    "plot_roc": "report",
    "plot_k_distance": "report.k_distance",
    "IsolationForest": "outliers.isolation_forest",
    "IsolationForestModel": "outliers.isolation_forest",
    "OneClassSVM": "outliers.one_class_svm",
    "OneClassSVMModel": "outliers.one_class_svm",
    "DBSCANOutliers": "outliers.dbscan",
    "Pipeline": "ml.pipeline",
    "ImbalanceEvaluator": "ml.evaluator",
    "release_scratch": "distributed.storage",
    "SparkimbError": "errors",
    "SparkimbWarning": "errors",
    "NeighborSearch": "neighbors.kneighbors",
    "kneighbors": "neighbors.kneighbors",
    "evaluate": "metrics.evaluation",
    "best_threshold": "metrics.evaluation",
    "Evaluation": "metrics.evaluation",
    "Scores": "metrics.scores",
    "METRICS": "metrics.catalog",
    "recommend_metric": "metrics.recommend",
    "compare": "model_selection.compare",
    "Comparer": "model_selection.compare",
    "Comparison": "model_selection.comparison",
    "stratified_split": "model_selection.splits",
    "stratified_folds": "model_selection.splits",
    "StratifiedSplit": "data.splitter",
    "StratifiedFolds": "model_selection.splits",
    "ClassWeighter": "ml.weights",
    "ClassWeighterModel": "ml.weights",
    "PriorCorrection": "ml.prior",
    "PriorCorrectionModel": "ml.prior",
    "Calibrator": "ml.calibration",
    "CalibratorModel": "ml.calibration",
    "ThresholdTuner": "ml.threshold",
    "ThresholdTunerModel": "ml.threshold",
    "BalancedBaggingClassifier": "ml.ensembles",
    "BalancedRandomForestClassifier": "ml.ensembles",
    "EasyEnsembleClassifier": "ml.ensembles",
    "BalancedEnsembleModel": "ml.voting",
}
#: Classes of imbalanced-learn that are options of another class here.
_REPLACEMENTS = {
    "SMOTENC": "SMOTE(categorical_cols=[...], categorical_strategy='per_column')",
    "SMOTEN": "SMOTE(feature_cols=[...]), which treats strings and booleans as categories",
}

if TYPE_CHECKING:
    from sparkimb.data.splitter import StratifiedSplit as StratifiedSplit
    from sparkimb.distributed.storage import release_scratch as release_scratch
    from sparkimb.errors import SparkimbError as SparkimbError
    from sparkimb.errors import SparkimbWarning as SparkimbWarning
    from sparkimb.metrics.catalog import METRICS as METRICS
    from sparkimb.metrics.evaluation import Evaluation as Evaluation
    from sparkimb.metrics.evaluation import best_threshold as best_threshold
    from sparkimb.metrics.evaluation import evaluate as evaluate
    from sparkimb.metrics.recommend import recommend_metric as recommend_metric
    from sparkimb.metrics.scores import Scores as Scores
    from sparkimb.ml.calibration import Calibrator as Calibrator
    from sparkimb.ml.calibration import CalibratorModel as CalibratorModel
    from sparkimb.ml.ensembles import BalancedBaggingClassifier as BalancedBaggingClassifier
    from sparkimb.ml.ensembles import (
        BalancedRandomForestClassifier as BalancedRandomForestClassifier,
    )
    from sparkimb.ml.ensembles import EasyEnsembleClassifier as EasyEnsembleClassifier
    from sparkimb.ml.evaluator import ImbalanceEvaluator as ImbalanceEvaluator
    from sparkimb.ml.pipeline import Pipeline as Pipeline
    from sparkimb.ml.prior import PriorCorrection as PriorCorrection
    from sparkimb.ml.prior import PriorCorrectionModel as PriorCorrectionModel
    from sparkimb.ml.threshold import ThresholdTuner as ThresholdTuner
    from sparkimb.ml.threshold import ThresholdTunerModel as ThresholdTunerModel
    from sparkimb.ml.voting import BalancedEnsembleModel as BalancedEnsembleModel
    from sparkimb.ml.weights import ClassWeighter as ClassWeighter
    from sparkimb.ml.weights import ClassWeighterModel as ClassWeighterModel
    from sparkimb.model_selection.compare import Comparer as Comparer
    from sparkimb.model_selection.compare import compare as compare
    from sparkimb.model_selection.comparison import Comparison as Comparison
    from sparkimb.model_selection.splits import StratifiedFolds as StratifiedFolds
    from sparkimb.model_selection.splits import stratified_folds as stratified_folds
    from sparkimb.model_selection.splits import stratified_split as stratified_split
    from sparkimb.neighbors.kneighbors import NeighborSearch as NeighborSearch
    from sparkimb.neighbors.kneighbors import kneighbors as kneighbors
    from sparkimb.outliers.dbscan import DBSCANOutliers as DBSCANOutliers
    from sparkimb.outliers.isolation_forest import IsolationForest as IsolationForest
    from sparkimb.outliers.isolation_forest import IsolationForestModel as IsolationForestModel
    from sparkimb.outliers.one_class_svm import OneClassSVM as OneClassSVM
    from sparkimb.outliers.one_class_svm import OneClassSVMModel as OneClassSVMModel
    from sparkimb.report import plot_class_counts as plot_class_counts
    from sparkimb.report import plot_confusion as plot_confusion
    from sparkimb.report import plot_pr as plot_pr
    from sparkimb.report import plot_reliability as plot_reliability
    from sparkimb.report import plot_resampling as plot_resampling
    from sparkimb.report import plot_roc as plot_roc
    from sparkimb.report.k_distance import plot_k_distance as plot_k_distance
    from sparkimb.sampling.adasyn import ADASYN as ADASYN
    from sparkimb.sampling.borderline import BorderlineSMOTE as BorderlineSMOTE
    from sparkimb.sampling.chain import SamplerChain as SamplerChain
    from sparkimb.sampling.cleaning_rule import (
        NeighbourhoodCleaningRule as NeighbourhoodCleaningRule,
    )
    from sparkimb.sampling.combined import SMOTEENN as SMOTEENN
    from sparkimb.sampling.combined import SMOTETomek as SMOTETomek
    from sparkimb.sampling.condensed import CondensedNearestNeighbour as CondensedNearestNeighbour
    from sparkimb.sampling.edited import AllKNN as AllKNN
    from sparkimb.sampling.edited import EditedNearestNeighbours as EditedNearestNeighbours
    from sparkimb.sampling.edited import (
        RepeatedEditedNearestNeighbours as RepeatedEditedNearestNeighbours,
    )
    from sparkimb.sampling.kmeans_smote import KMeansSMOTE as KMeansSMOTE
    from sparkimb.sampling.near_miss import NearMiss as NearMiss
    from sparkimb.sampling.one_sided import OneSidedSelection as OneSidedSelection
    from sparkimb.sampling.random_over import RandomOverSampler as RandomOverSampler
    from sparkimb.sampling.random_under import RandomUnderSampler as RandomUnderSampler
    from sparkimb.sampling.result import ResampleReport as ResampleReport
    from sparkimb.sampling.result import ResampleResult as ResampleResult
    from sparkimb.sampling.smote import SMOTE as SMOTE
    from sparkimb.sampling.tomek import TomekLinks as TomekLinks
else:  # With a visible __getattr__, type checkers would accept any name.
    __all__ = list(_LAZY_IMPORTS)

    def __getattr__(name: str) -> Any:
        if name in _REPLACEMENTS:  # `from sparkimb import` would discard an AttributeError's text.
            raise ImportError(f"sparkimb has no {name}. Use {_REPLACEMENTS[name]}.")
        if name not in _LAZY_IMPORTS:
            raise AttributeError(f"module 'sparkimb' has no attribute {name!r}")
        return getattr(import_module(f"sparkimb.{_LAZY_IMPORTS[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
