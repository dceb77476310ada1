"""Ensemble fitting: one checkpointed table, from which each member gets a balanced sample."""

import math
import zlib
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

from pyspark import inheritable_thread_target
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.utils import is_remote

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.input_params import HasExecutionParams, HasLabelCol
from sparkimb.data.labels import MAX_CLASSES, Label, require_two_classes
from sparkimb.data.table import LabeledTable
from sparkimb.distributed.job_progress import show_progress, track_call
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.spark_compat.pipelines import NestedStageContainer
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError, format_items
from sparkimb.ml.feature_assembler import FeatureAssembler, build_nominal_metadata, sort_by_hash
from sparkimb.ml.stages import is_binary_only
from sparkimb.ml.tree_export import export_trees
from sparkimb.ml.tree_scoring import TreeArrays
from sparkimb.ml.voting import BalancedEnsembleModel, FittedFeatureLayout, HasPredictionCols
from sparkimb.params.persistence import PersistableParams
from sparkimb.params.propagation import (
    copy_with_params,
    create_with_shared_params,
    get_param_values,
)
from sparkimb.params.typed import AT_LEAST_ONE, FRACTION, Constraint, TypedParam
from sparkimb.progress import log_phase
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.random_under import RandomUnderSampler
from sparkimb.sampling.strategy import SamplingStrategy

#: Each member adds a node to the scoring plan, and Spark traverses plans recursively.
MEMBER_COUNT_RANGE: Constraint = ("from 1 to 100", lambda count: 1 <= count <= 100)
#: The expected fraction of rows that a bootstrap sample contains at least once.
_BOOTSTRAP_FRACTION = 1 - 1 / math.e


class BalancedEnsemble(  # type: ignore[misc]
    HasLabelCol, HasPredictionCols, HasExecutionParams, PersistableParams, NestedStageContainer
):
    """Base class that fits each classifier from `_create_members` on its own resampled rows."""

    sampler: TypedParam[Sampler | None] = TypedParam(
        default=None,
        doc="Sampler that creates each member's sample. Defaults to a RandomUnderSampler.",
    )
    sampling_strategy: TypedParam[SamplingStrategy] = TypedParam(
        default="auto", doc="Target class counts of each member's sample."
    )
    max_samples: TypedParam[float | None] = TypedParam(
        default=None,
        doc="Fraction of each class that is passed to a member's sampler. Defaults to 1 for "
        "random undersampling, and otherwise to 0.63, as in a bootstrap.",
        constraint=FRACTION,
    )
    parallelism: TypedParam[int] = TypedParam(
        default=4, doc="Number of members to fit concurrently.", constraint=AT_LEAST_ONE
    )

    @abstractmethod
    def _create_members(self) -> list[Any]:
        """Return the unfitted MLlib classifiers."""

    @show_progress
    def _fit(self, dataset: DataFrame) -> BalancedEnsembleModel:  # type: ignore[override]
        members, sampler = self._create_members(), self._create_sampler()
        storage = self._create_storage(dataset)
        try:
            table = self._load_table(ColumnResolver(dataset), storage)
            training_data = _TrainingData(table, is_raw=sampler.needs_features())
            if len(training_data.counts) > 2 and is_binary_only(members[0]):
                raise SparkimbError(
                    f"{type(self).__name__} cannot fit the {len(training_data.counts)} classes in "
                    f"column {self.get_value(self.label_col)!r}: a {type(members[0]).__name__} "
                    "supports only two. Use BalancedRandomForestClassifier, or bagging with a "
                    "multiclass estimator."
                )

            def fit_member(member_index: int) -> tuple[Any, TreeArrays | None, dict[Label, int]]:
                log_phase(f"Fitting member {member_index + 1} of {len(members)}")
                samplers = [*self._make_subsampler(sampler, training_data.counts), sampler]
                *samplers, member = (
                    self._copy_with_member_seed(stage, member_index)
                    for stage in (*samplers, members[member_index])
                )
                with track_call(storage.spark):  # A new thread has no job tags.
                    member, member_counts = training_data.fit(member, samplers)
                return member, export_trees(member, len(members), storage), member_counts

            if is_remote():  # MLlib's Spark Connect client uses the thread's active session.
                fit_member = inheritable_thread_target(dataset.sparkSession)(fit_member)
            with ThreadPoolExecutor(self.get_value(self.parallelism)) as executor:
                # A thread does not inherit the context, in which progress may be suppressed.
                contexts = [copy_context() for _ in members]
                results = executor.map(
                    lambda index: contexts[index].run(fit_member, index), range(len(members))
                )
                fitted, trees, class_counts = zip(*results, strict=True)
        finally:
            storage.release()
        model = create_with_shared_params(BalancedEnsembleModel, self)
        # The metadata that marks a column as categorical may be absent at scoring.
        categories = training_data.assembler.feature_layout.categories
        model.setParams(categorical_cols=[category.column_name for category in categories])
        model.members, model.n_classes = list(fitted), training_data.n_classes
        model.trees = list(trees) if all(trees) else []
        model.layout = FittedFeatureLayout.from_assembler(training_data.assembler)
        model.training_counts = {
            int(label): sum(counts[label] for counts in class_counts) / len(class_counts)
            for label in training_data.counts
        }
        return model

    def _create_sampler(self) -> Sampler:
        """Return a validated copy of `sampler`, configured to read the checkpointed table."""
        sampler = (self.get_value(self.sampler) or RandomUnderSampler()).copy()
        if sampler.get_value(sampler.weight_col):
            raise SparkimbError(
                "The sampler's weight_col would restore the class imbalance. Set weight_col=None."
            )
        column_params = ("label_col", "feature_cols", "categorical_cols")
        for name in column_params:
            self._require_matching_param(sampler, name, name, self.getOrDefault(name))
        overrides = filter(
            self.isSet, ("sampling_strategy", "scale", "scratch", "max_broadcast_bytes")
        )
        sampler.setParams(**get_param_values(self, [*column_params, *overrides])).check()
        # `_load_table` has already dropped or rejected rows according to on_missing.
        return sampler.setParams(
            id_col=None, provenance_col=None, stable_input=True, on_missing="keep"
        )

    def _require_matching_param(
        self, stage: Any, param: str, ensemble_param: str, expected: object
    ) -> None:
        if stage.hasParam(param) and stage.isSet(param) and stage.getOrDefault(param) != expected:
            raise SparkimbError(
                f"The {type(stage).__name__} has {param}={stage.getOrDefault(param)!r}, but "
                f"{type(self).__name__} has "
                f"{ensemble_param}={self.getOrDefault(ensemble_param)!r}. Set column names on the "
                "ensemble only."
            )

    def _make_subsampler(self, sampler: Sampler, counts: dict[Label, int]) -> list[Sampler]:
        """Return a list of at most one sampler that applies `max_samples`.

        Without it, a cleaning sampler would give every member the same rows.
        """
        default_fraction = 1 if isinstance(sampler, RandomUnderSampler) else _BOOTSTRAP_FRACTION
        fraction = self.get_value(self.max_samples) or default_fraction
        if fraction == 1:
            return []
        inherited_params = ("label_col", "stable_input", "scratch", "max_broadcast_bytes")
        target_counts = {label: math.ceil(fraction * count) for label, count in counts.items()}
        subsampler = RandomUnderSampler(**get_param_values(sampler, inherited_params))
        return [subsampler.setParams(sampling_strategy=target_counts, seed=-1)]

    def _copy_with_member_seed(self, stage: Any, member_index: int) -> Any:
        """Return a copy seeded for one member. MLlib's default seeds differ between processes."""
        has_seed = stage.hasParam("seed") and stage.isSet("seed")
        stage_seed = stage.getOrDefault("seed") if has_seed else 0
        seed_text = f"{self.get_value(self.seed)} {stage_seed} {member_index}"
        return copy_with_params(stage, seed=zlib.crc32(seed_text.encode()))

    def _load_table(self, columns: ColumnResolver, storage: IntermediateStorage) -> LabeledTable:
        """Return a checkpointed table of only the label and feature columns."""
        self._get_output_names(columns)
        label = self._get_label_field(columns, self.get_value(self.label_col))
        if not isinstance(label.dataType, T.NumericType):
            raise _build_label_error(
                columns.get_column_name(label), f"is {label.dataType.simpleString()}"
            )
        selected = columns.select([*self._get_feature_fields(columns), label])
        on_missing = self.get_value(self.on_missing)
        table = LabeledTable.load(
            selected,
            storage,
            label=selected.fields[-1],
            feature_layout=self._get_layout(selected),
            salt="",
            on_missing="drop" if on_missing == "drop" else "keep",
            stable_input=self.get_value(self.stable_input),
        )
        if on_missing == "error" and table.has_missing:
            raise table.build_missing_error()
        return table


class _TrainingData:
    """The rows that all members sample from.

    They are raw columns if the sampler reads features (`is_raw`), and otherwise assembled once.
    """

    def __init__(self, table: LabeledTable, is_raw: bool) -> None:
        assert table.label is not None
        self._storage, self._label, self._is_raw = table.storage, table.label, is_raw
        column_name = table.columns.get_column_name(table.label)
        class_counts = table.complete_counts if table.on_missing == "drop" else table.counts
        self.counts = {
            label: count
            for label, count in zip(table.labels, class_counts.tolist(), strict=True)
            if count
        }
        require_two_classes(list(self.counts), column_name, "An ensemble")
        if invalid_labels := [label for label in self.counts if not 0 <= int(label) < MAX_CLASSES]:
            raise _build_label_error(column_name, f"contains {format_items(invalid_labels)}")
        # As in MLlib, every class of an indexer has a vector index, even if a fold lacks it.
        attribute = table.label.metadata.get("ml_attr", {})
        self.n_classes = max(max(map(int, self.counts)) + 1, _get_nominal_value_count(attribute))
        self._rows = table.frame.filter("label_hash IS NOT NULL").select(
            *table.columns.column_names
        )
        self.assembler = FeatureAssembler.fit(table.feature_layout, self._rows)
        self._column_names = table.columns.column_names
        if not is_raw:  # Planning over many columns would cost more than a member's fit.
            self._column_names = {
                table.label.name: column_name,
                "features": f"{column_name} features",
            }
            assembled = self.assembler.transform(self._rows, table.label.name)
            self._rows = table.storage.try_persist(assembled)[0]

    def fit(self, member: Any, samplers: list[Sampler]) -> tuple[Any, dict[Label, int]]:
        """Return `member` fitted on the output of `samplers`, and that output's class counts."""
        column_names, shared_storage = self._column_names, self._storage
        rows = self._rows.transform(rename_columns, *column_names.values())
        with ExitStack() as cleanup:
            for sampler in samplers:
                result = sampler.resample(rows)
                cleanup.callback(result.release)
                rows, class_counts = result.data, result.report.after
            if emptied_labels := [label for label in self.counts if not class_counts.get(label)]:
                raise SparkimbError(
                    f"{result.report.method} left no row of {format_items(emptied_labels)} in a "
                    "member's sample. Change sampling_strategy, or filter that class out first."
                )
            row_count = sum(class_counts.values())
            labels_sql = ", ".join(f"{int(label)}" for label in self.counts)
            class_index = F.expr(
                f"double(array_position(array({labels_sql}), int({self._label.name})) - 1)"
            )
            label = class_index.alias("label", metadata=build_nominal_metadata(len(self.counts)))
            rows = rows.transform(rename_columns, *column_names)
            if self._is_raw:
                rows = self.assembler.transform(rows, self._label.name)
            member, rows = _ensure_enough_bins(member, rows.select(label, "features"), row_count)
            # Each thread needs its own storage.
            storage = IntermediateStorage(
                shared_storage.spark,
                shared_storage.scratch,
                shared_storage.limits.max_broadcast_bytes,
            )
            cleanup.callback(storage.release)
            ordered = sort_by_hash(rows, row_count, "label", "features")
            return member.fit(storage.try_persist(ordered)[0]), class_counts


def _ensure_enough_bins(member: Any, rows: DataFrame, row_count: int) -> tuple[Any, DataFrame]:
    """Increase `maxBins` to fit the nominal features, or else remove their nominal metadata.

    A tree needs a bin for each value of a nominal feature, and has no more bins than rows.
    """
    attributes = rows.schema["features"].metadata.get("ml_attr", {})
    nominal_attributes = attributes.get("attrs", {}).get("nominal", [])
    required_bins = max(map(_get_nominal_value_count, nominal_attributes), default=0)
    if not member.hasParam("maxBins") or required_bins <= min(member.getMaxBins(), row_count):
        return member, rows
    if required_bins <= row_count and not member.isSet("maxBins"):
        return copy_with_params(member, maxBins=required_bins), rows
    # Without the attributes, category indices are treated as numeric features.
    numeric_metadata = {"ml_attr": {"num_attrs": attributes["num_attrs"]}}
    return member, rows.withMetadata("features", numeric_metadata)


def _get_nominal_value_count(attribute: dict[str, Any]) -> int:
    return attribute.get("num_vals", len(attribute.get("vals", [])))


def _build_label_error(column_name: str, problem: str) -> SparkimbError:
    return SparkimbError(
        f"Column {column_name!r} {problem}, but an ensemble requires classes numbered from 0 and "
        f"below {MAX_CLASSES:,}. Cast it, or index it with a StringIndexer."
    )
