"""The stages that `write_fixtures` saves. Tests load the saved files, not these objects."""

from pyspark.ml import PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.param import Params
from pyspark.ml.tuning import CrossValidator
from pyspark.sql import DataFrame

import sparkimb as si


def make_unfitted_stages() -> dict[str, Params]:
    """Return every persistable class that has no fitted state, each with non-default values."""
    tuned_sampler = si.SMOTE(feature_cols=["x", "y"])
    samplers = [
        si.ADASYN(n_neighbors=4, search="lsh", recall=0.9, hash_family="cells"),
        si.AllKNN(allow_minority=True, sampling_strategy=["ok", 2]),
        si.BorderlineSMOTE(kind="borderline-2", m_neighbors=8, scale="standard"),
        si.CondensedNearestNeighbour(variant="one_pass", stable_input=True),
        si.EditedNearestNeighbours(kind_sel="mode", on_missing="drop"),
        si.KMeansSMOTE(kmeans_estimator=4, density_exponent=2.0),
        si.NearMiss(version=3, max_broadcast_bytes=1_000_000),
        si.NeighbourhoodCleaningRule(threshold_cleaning=0.25, scratch="main.tmp"),
        si.OneSidedSelection(order="condense_first", seed=7),
        si.RandomOverSampler(shrinkage=0.5, sampling_strategy=0.5),
        si.RandomUnderSampler(sampling_strategy={0: 30, "ok": 40}),
        si.RepeatedEditedNearestNeighbours(max_iter=3),
        si.SMOTEENN(enn=si.EditedNearestNeighbours(n_neighbors=5)),
        si.SMOTETomek(smote=si.SMOTE(k_neighbors=2)),
        si.SamplerChain(steps=[si.TomekLinks(sampling_strategy="all")], id_col="id"),
    ]
    estimators = [
        si.BalancedBaggingClassifier(estimator=LogisticRegression(maxIter=3), n_estimators=2),
        si.BalancedRandomForestClassifier(n_samples=2, max_samples=0.5),
        si.EasyEnsembleClassifier(learning_rate=0.1),
        si.Calibrator(method="isotonic", holdout=0.3),
        si.ClassWeighter(weights={"fraud": 9.0}, label_col="kind"),
        si.PriorCorrection(original_shares={0: 9, 1: 1}, training_shares={0: 1, 1: 1}),
        si.ThresholdTuner(miss_cost=10, false_alarm_cost=1),
        si.DBSCANOutliers(eps=0.3, min_samples=4),
        si.IsolationForest(contamination=0.1, normal_label=0),
        si.OneClassSVM(nu=0.2, gamma=0.5),
    ]
    tuner = CrossValidator(
        estimator=si.Pipeline(stages=[tuned_sampler, LogisticRegression()]),
        estimatorParamMaps=[{tuned_sampler.k_neighbors: k} for k in (2, 3)],
        evaluator=si.ImbalanceEvaluator(metric="f2"),
        foldCol="fold",
    )
    return {type(stage).__name__: stage for stage in [*samplers, *estimators, tuner]}


def fit_models(df: DataFrame) -> dict[str, PipelineModel]:
    """Return every fitted class inside a PySpark `PipelineModel`, once per form of its state."""
    assembler = VectorAssembler(inputCols=["x", "y"], outputCol="features")
    mixed_feature_params = {
        "feature_cols": ["x", "nullable_y", "city", "day", "vector"],
        "on_missing": "keep",
    }
    pipelines = {
        "binary_probabilities": [
            StringIndexer(inputCol="kind", outputCol="indexed"),
            si.SMOTE(label_col="indexed", feature_cols=["x", "y"]),
            assembler,
            LogisticRegression(labelCol="indexed", regParam=0.1, maxIter=5),
            si.PriorCorrection(output_col="corrected"),
            si.Calibrator(label_col="indexed", score_col="corrected", output_col="calibrated"),
            si.ThresholdTuner(label_col="indexed", score_col="calibrated", metric="f2"),
        ],
        "multiclass_probabilities": [
            assembler,
            LogisticRegression(labelCol="grade", regParam=0.1, maxIter=5),
            si.Calibrator(label_col="grade", method="isotonic", holdout=0.5),
            si.ThresholdTuner(label_col="grade", positive_label=2, holdout=0.5),
        ],
        "balanced_random_forest": [
            si.BalancedRandomForestClassifier(
                label_col="grade", n_estimators=4, n_samples=2, max_depth=3, **mixed_feature_params
            )
        ],
        "easy_ensemble": [
            si.EasyEnsembleClassifier(n_estimators=1, max_iter=2, **mixed_feature_params)
        ],
        "balanced_bagging": [
            si.BalancedBaggingClassifier(
                estimator=LogisticRegression(regParam=0.1, maxIter=5),
                n_estimators=2,
                **mixed_feature_params,
            )
        ],
    }
    models = {name: si.Pipeline(stages=stages).fit(df) for name, stages in pipelines.items()}

    scalar_score_params = {"score_col": "risk", "label_col": "kind", "positive_label": "fraud"}
    prior_params = {"original_shares": {0: 9, 1: 1}, "training_shares": {0: 1, 1: 1}}
    independent_estimators = {
        "scalar_scores": [
            si.ClassWeighter(label_col="kind"),
            si.PriorCorrection(score_col="risk", output_col="corrected", **prior_params),
            si.Calibrator(output_col="calibrated", **scalar_score_params),
            si.ThresholdTuner(prediction_col="flagged", **scalar_score_params),
        ],
        "isolation_forest": [
            si.IsolationForest(n_estimators=4, max_samples=16, **mixed_feature_params)
        ],
        "one_class_svm": [si.OneClassSVM(nu=0.2, **mixed_feature_params)],
        "approximate_one_class_svm": [
            si.OneClassSVM(max_exact_rows=50, n_components=8, **mixed_feature_params)
        ],
    }
    for name, estimators in independent_estimators.items():
        models[name] = PipelineModel([estimator.fit(df) for estimator in estimators])
    return models
