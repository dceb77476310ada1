"""Base classes of the fitted detectors: Params, sampling, the threshold, and scoring."""

from abc import abstractmethod
from dataclasses import asdict
from typing import Any, ClassVar, Literal

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.feature_layout import FeatureLayout
from sparkimb.data.input_params import HasExecutionParams, HasFeatureParams, HasLabelCol
from sparkimb.data.labels import find_label_index
from sparkimb.data.sample import sample_features
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.job_progress import show_progress
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, warn_user
from sparkimb.numerics.column_batch import ColumnBatch
from sparkimb.outliers.columns import HasOutlierCol
from sparkimb.outliers.isolation_trees import IsolationTrees
from sparkimb.outliers.preprocessing import FeaturePreprocessor
from sparkimb.outliers.rbf_scorer import RbfScorer
from sparkimb.outliers.scoring import ScoringUdf
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import create_with_shared_params
from sparkimb.params.typed import TypedParam
from sparkimb.progress import log_phase


class HasOutlierScoreCol(HasOutlierCol, HasFeatureParams):
    score_col: TypedParam[str] = TypedParam(
        default="outlier_score", doc="Name of the score column; higher is more anomalous."
    )


class DetectorModel(HasOutlierScoreCol, PersistableParams, Model):
    """Appends `score_col`, and `outlier_col`, which is true for scores above `threshold`."""

    _scorer_type: ClassVar[type[IsolationTrees] | type[RbfScorer]]

    threshold: float
    #: Number of training rows.
    sample_rows: int
    _scorer: IsolationTrees | RbfScorer
    _preprocessor: FeaturePreprocessor
    #: The kind of each feature, and (n_features, is_sparse) for each array.
    _kinds: list[str]
    _arrays: list[tuple[int, bool]]

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns = ColumnResolver(dataset, allow_stream=True)
        self._require_unused_output_cols(columns, self.score_col)
        layout = self._get_fitted_layout(columns)
        on_missing = self.get_value(self.on_missing)
        frame = layout.unwrap_vectors(columns.frame)
        if on_missing == "drop":
            frame = frame.filter(f"NOT {layout.missing_sql}")
        scoring_udf = ScoringUdf(
            layout, self._preprocessor, self._scorer.score, on_missing == "error"
        )
        frame = frame.withColumn("score", scoring_udf.to_column())
        score = F.col("score")
        return self._append_output_cols(
            frame, columns, self.score_col, score, score > self.threshold
        )

    def _get_fitted_layout(self, columns: ColumnResolver) -> FeatureLayout:
        layout = self._get_layout(columns)
        layout.require_kinds(self._kinds, "at fit")
        stored_counts = [0 if is_sparse else n_features for n_features, is_sparse in self._arrays]
        layout.assign_offsets([n_features for n_features, _ in self._arrays], stored_counts)
        return layout

    def _get_state(self) -> dict[str, Any]:
        return {
            "threshold": self.threshold,
            "sample_rows": self.sample_rows,
            "scorer": asdict(self._scorer),
            "space": asdict(self._preprocessor),
            "kinds": self._kinds,
            "arrays": self._arrays,
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        self.threshold, self.sample_rows = state["threshold"], state["sample_rows"]
        self._scorer = self._scorer_type(**state["scorer"])
        self._preprocessor = FeaturePreprocessor(**state["space"])
        self._kinds, self._arrays = state["kinds"], state["arrays"]


class Detector(
    HasLabelCol, HasOutlierScoreCol, HasExecutionParams, PersistableParams, Estimator[Any]
):
    """Fits a scikit-learn detector to a sample, on the driver."""

    _model_type: ClassVar[type[DetectorModel]]

    contamination: TypedParam[Literal["auto"] | float] = TypedParam(
        default="auto",
        doc="Fraction of training rows to flag as outliers, or 'auto' for the method's threshold.",
        constraint=("'auto', or above 0 and at most 0.5", lambda v: v == "auto" or 0 < v <= 0.5),
    )
    sample_size: TypedParam[int] = TypedParam(
        default=20_000,
        doc="Maximum number of training rows.",
        constraint=("from 2 to 1,000,000", lambda rows: 2 <= rows <= 1_000_000),
    )
    normal_label: TypedParam[bool | int | float | str | None] = TypedParam(
        default=None,
        doc="Fit only on the rows of this class. By default, fit on all rows and ignore label_col.",
    )

    @show_progress
    def _fit(self, dataset: DataFrame) -> DetectorModel:
        storage = self._create_storage(dataset)
        try:
            table = self._load_table(ColumnResolver(dataset), storage)
            sample = self._draw_sample(table)
        finally:
            storage.release()
        log_phase("Fitting the detector")
        layout = table.feature_layout
        preprocessor = self._fit_preprocessor(sample, [feature.unit for feature in layout.numbers])
        if not preprocessor.n_features:
            raise SparkimbError("feature_cols contains only empty arrays. Set other feature_cols.")
        features = preprocessor.transform(sample)
        scorer, threshold = self._fit_scorer(features, self.get_value(self.seed) % 2**32)
        if not storage.limits.fits_in_closure(scorer, preprocessor):
            raise SparkimbError(
                "The model is larger than "
                f"max_broadcast_bytes={storage.limits.max_broadcast_bytes:,}, and every task needs "
                "a copy. Raise max_broadcast_bytes, or lower sample_size."
            )
        contamination = self.get_value(self.contamination)
        if contamination != "auto":
            threshold = float(np.quantile(scorer.score(features), 1 - contamination))
        model = create_with_shared_params(self._model_type, self)
        # The metadata that marked a column as categorical may be absent at scoring time.
        model.setParams(categorical_cols=[category.column_name for category in layout.categories])
        model.threshold, model.sample_rows = threshold, len(features)
        model._scorer, model._preprocessor = scorer, preprocessor
        model._kinds = layout.kinds
        model._arrays = [(array.n_features, bool(array.is_sparse)) for array in layout.arrays]
        return model

    def _load_table(
        self, input_columns: ColumnResolver, storage: IntermediateStorage
    ) -> LabeledTable:
        """Load the features and any label; other columns are neither checkpointed nor hashed."""
        self._require_unused_output_cols(input_columns, self.score_col)
        fields = self._get_feature_fields(input_columns)
        has_label = self.get_value(self.normal_label) is not None
        if has_label:
            fields.append(self._get_label_field(input_columns, self.get_value(self.label_col)))
        columns = input_columns.select(fields)
        return LabeledTable.load(
            columns,
            storage,
            label=columns.fields[-1] if has_label else None,
            feature_layout=self._get_layout(columns),
            salt=str(self.get_value(self.seed)),
            on_missing=self.get_value(self.on_missing),
            stable_input=self.get_value(self.stable_input),
        )

    def _draw_sample(self, table: LabeledTable) -> ColumnBatch:
        if table.on_missing == "error" and not table.frame.filter("has_missing").isEmpty():
            raise table.build_missing_error()
        normal_label = self.get_value(self.normal_label)
        classes = list(range(len(table.labels)))
        if normal_label is not None:
            classes = [find_label_index(normal_label, table.labels, "normal_label")]
        complete_count = int(table.complete_counts[classes].sum())
        if complete_count < 2:
            class_clause = "" if normal_label is None else f" of class {normal_label!r}"
            raise SparkimbError(
                f"{type(self).__name__} needs at least 2 rows{class_clause} with no missing "
                f"feature, but the table has {complete_count}."
            )
        skipped_count = int(table.counts[classes].sum()) - complete_count + table.unlabelled_count
        if skipped_count:
            warn_user(
                f"{skipped_count:,} rows with a missing label or feature are excluded from the fit."
            )
        requested_size = min(complete_count, self.get_value(self.sample_size))
        sample_size = min(
            requested_size, max(2, table.storage.limits.max_message_bytes // table.row_bytes)
        )
        if sample_size < requested_size:
            warn_user(
                f"max_broadcast_bytes limits the sample to {sample_size:,} rows "
                f"instead of {requested_size:,}."
            )
        log_phase("Sampling rows")
        return sample_features(table, classes, sample_size)

    @abstractmethod
    def _fit_preprocessor(self, sample: ColumnBatch, units: list[float]) -> FeaturePreprocessor: ...

    @abstractmethod
    def _fit_scorer(
        self, features: np.ndarray, seed: int
    ) -> tuple[IsolationTrees | RbfScorer, float]:
        """Return the fitted scorer, and the threshold for contamination='auto'."""
