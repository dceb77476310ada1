"""The base classes of the samplers: shared parameters, validation and input loading.

A method subclasses `BaseOverSampler`, `BaseUnderSampler` or `cleaning.CleaningSampler`, and
implements one function that returns its rows. `chain.ChainedSampler` runs several of them.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np
from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams, HasFeatureParams, HasLabelCol
from sparkimb.data.labels import Label
from sparkimb.data.point_layout import PointLayout
from sparkimb.data.points import TablePointSet
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, warn_user
from sparkimb.neighbors.search import HasSearchParams, KnnSearch
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.context import ResampleContext, SampledRows
from sparkimb.sampling.result import ResampleResult
from sparkimb.sampling.strategy import SamplingStrategy, SamplingType, validate_strategy


class Sampler(
    HasLabelCol,
    HasSearchParams,
    HasExecutionParams,
    HasFeatureParams,
    PersistableParams,
    Estimator[Any],
):
    """Base class of the stages that change the row count of each class.

    A sampler is an `Estimator`, not a `Transformer`: `pyspark.ml.Pipeline` applies every
    transformer again at scoring, where rows must never be added or removed.
    """

    #: The name for `--method` and job files, and its accepted aliases.
    method: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    reads_features: ClassVar[bool] = True
    sampling_type: ClassVar[SamplingType]

    sampling_strategy: TypedParam[SamplingStrategy] = TypedParam(
        default="auto",
        doc="The classes to resample and their target counts: a name such as 'auto', a ratio, "
        "{label: count}, or, for cleaning samplers, a list of labels.",
    )
    id_col: TypedParam[str | None] = TypedParam(
        default=None, doc="An id column. It is null in synthetic rows."
    )
    provenance_col: TypedParam[str | None] = TypedParam(
        default=None, doc="Output column for provenance: struct<is_new, source_id, neighbor_id, u>."
    )
    weight_col: TypedParam[str | None] = TypedParam(
        default=None,
        doc="Output column for weights that sum to each class's original row count.",
    )

    def transform(self, df: DataFrame) -> DataFrame:
        """Resample `df` and return the rows.

        Parameters
        ----------
        df : DataFrame
            The input rows.

        Returns
        -------
        DataFrame
            The resampled rows, with the columns, column order and types of `df`.
        """
        return self._resample_and_warn(df).data

    def resample(self, df: DataFrame) -> ResampleResult:
        """Resample `df` and return the rows with a report.

        Parameters
        ----------
        df : DataFrame
            The input rows.

        Returns
        -------
        ResampleResult
            The resampled rows as `data`, and the class counts and adjustments as `report`.
        """
        return self._resample_and_warn(df)

    def check(self) -> None:
        """Raise `SparkimbError` if the parameters are invalid for every input."""
        for step in self._resolve_steps():
            strategy = step.get_value(step.sampling_strategy)
            validate_strategy(strategy, type(step).__name__, step.sampling_type)

    def needs_features(self) -> bool:
        """Return whether the current parameters require reading `feature_cols`."""
        return self.reads_features

    def may_miss_target_size(self) -> bool:
        """Return whether the output may have fewer rows than `sampling_strategy` requests."""
        return False

    def _fit(self, dataset: DataFrame) -> NoReturn:
        raise SparkimbError(
            f"{type(self).__name__} cannot be fitted, and pyspark.ml.Pipeline would resample "
            "again at scoring. Use it in a sparkimb.Pipeline, or call transform(df)."
        )

    def _resample_and_warn(self, df: DataFrame) -> ResampleResult:
        self.check()
        result = self._compute_result(df)
        for adjustment in result.report.adjustments:
            warn_user(adjustment)
        return result

    @abstractmethod
    def _resolve_steps(self) -> Sequence["SingleStepSampler"]:
        """Return the samplers that run, in order."""

    @abstractmethod
    def _compute_result(self, df: DataFrame) -> ResampleResult: ...

    def _require_unused_output_columns(self, columns: ColumnResolver) -> None:
        """Raise if `provenance_col` or `weight_col` collides with another column name."""
        if provenance_col := self.get_value(self.provenance_col):
            columns.require_unused_name(provenance_col, "provenance_col")
        if weight_col := self.get_value(self.weight_col):
            columns.require_unused_name(weight_col, "weight_col")
            if weight_col.lower() == (provenance_col or "").lower():
                raise SparkimbError(
                    f"weight_col and provenance_col are both {weight_col!r}. Use distinct names."
                )

    def _create_context(
        self,
        columns: ColumnResolver,
        storage: IntermediateStorage,
        previous_counts: Mapping[Label, int] | None = None,
    ) -> ResampleContext:
        """Validate the column parameters, load the input and return the context of this call."""
        label_field = columns.find(self.get_value(self.label_col), "label_col")
        id_col, provenance_col = self.get_value(self.id_col), self.get_value(self.provenance_col)
        id_field = columns.find(id_col, "id_col") if id_col else None
        self._require_unused_output_columns(columns)
        layout = self._get_point_layout(columns) if self.needs_features() else PointLayout([])
        roles = {feature.name: "feature_cols" for feature in layout.features}
        for field, role in ((label_field, "label_col"), (id_field, "id_col")):
            if field and roles.setdefault(field.name, role) != role:
                raise SparkimbError(
                    f"Column {columns.get_column_name(field)!r} is in both "
                    f"{roles[field.name]} and {role}. Remove it from one of them."
                )
        # Synthetic rows are built in Python, which needs the exact feature values and, for
        # provenance, the ids.
        passthrough_fields = [
            feature.field for feature in (*layout.categories, *layout.exact_value_features)
        ]
        if id_field and provenance_col and layout.features:
            passthrough_fields.append(id_field)
        copied_fields = [field for field in columns.fields if field.name not in roles]
        on_missing = self.get_value(self.on_missing)
        adds_rows = self.sampling_type is SamplingType.OVER
        table = LabeledTable.load(
            columns,
            storage,
            label=label_field,
            feature_layout=layout,
            salt=str(self.get_value(self.seed)),
            on_missing="impute" if on_missing == "keep" else on_missing,
            stable_input=self.get_value(self.stable_input),
            passthrough_columns=passthrough_fields if adds_rows else [],
            measured_fields=copied_fields if adds_rows and layout.features else [],
        )
        weight_col = self.get_value(self.weight_col)
        return ResampleContext(
            table, type(self).__name__, id_field, provenance_col, weight_col, previous_counts or {}
        )


class SingleStepSampler(Sampler):
    """Base class of the samplers that apply one method to one loaded table."""

    @abstractmethod
    def _resample(self, context: ResampleContext) -> SampledRows: ...

    def _resolve_steps(self) -> Sequence["SingleStepSampler"]:
        return [self]

    def _compute_result(self, df: DataFrame) -> ResampleResult:
        with self._create_storage(df) as storage:
            context = self._create_context(ColumnResolver(df), storage)
            data, report = context.build_output(self._resample(context))
        return ResampleResult(data, report, storage.release)

    def _create_points_and_search(
        self, context: ResampleContext, class_indices: Sequence[int] | None = None
    ) -> tuple[TablePointSet, KnnSearch]:
        """Return the table's points and a search. Only `class_indices`, if given, are read."""
        points = TablePointSet(context.table, self.get_value(self.scale), class_indices)
        return points, self._create_search(points, self.get_value(self.seed))


class BaseOverSampler(SingleStepSampler):
    sampling_type = SamplingType.OVER

    @abstractmethod
    def _oversample(self, context: ResampleContext, n_to_generate: np.ndarray) -> SampledRows:
        """Add `n_to_generate[c]` rows to each class c."""

    def _resample(self, context: ResampleContext) -> SampledRows:
        strategy = self.get_value(self.sampling_strategy)
        return self._oversample(context, context.compute_target_gaps(strategy, self.sampling_type))


class BaseUnderSampler(SingleStepSampler):
    sampling_type = SamplingType.UNDER

    @abstractmethod
    def _undersample(self, context: ResampleContext, n_to_remove: np.ndarray) -> SampledRows:
        """Remove `n_to_remove[c]` rows from each class c."""

    def _resample(self, context: ResampleContext) -> SampledRows:
        strategy = self.get_value(self.sampling_strategy)
        return self._undersample(context, context.compute_target_gaps(strategy, self.sampling_type))
