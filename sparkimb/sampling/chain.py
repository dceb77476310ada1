"""Run several samplers in sequence as one sampler."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.data.columns import ColumnResolver
from sparkimb.data.label_matching import align_counts
from sparkimb.distributed.job_progress import show_progress
from sparkimb.distributed.renaming import rename_columns
from sparkimb.distributed.storage import IntermediateStorage
from sparkimb.errors import SparkimbError
from sparkimb.params.typed import TypedParam
from sparkimb.sampling.base import Sampler, SingleStepSampler
from sparkimb.sampling.context import ResampleContext
from sparkimb.sampling.registry import get_sampler_class
from sparkimb.sampling.result import ResampleReport, ResampleResult
from sparkimb.sampling.strategy import SamplingType

#: A step may override these parameters. The other shared parameters describe the input, and are set
#: on the chain only.
_STEP_PARAMS = ("scale", "search", "recall", "hash_family", "seed", "sampling_strategy")
_CHAIN_PARAMS = [name for name in Sampler.get_typed_params() if name not in _STEP_PARAMS]


@dataclass
class ChainReport(ResampleReport):
    """The report of a chain, with the report of each step in `steps`."""

    steps: list[ResampleReport] = field(default_factory=list)

    @property
    def message_lines(self) -> list[str]:
        lines = [
            f"Step {step_number}, {step.method}: "
            f"{sum(step.before.values()):,} rows to {sum(step.after.values()):,}"
            for step_number, step in enumerate(self.steps, 1)
        ]
        return lines + super().message_lines


class ChainedSampler(Sampler):
    """Base class that runs the samplers from `_get_steps`, each on the previous one's output."""

    sampling_type = SamplingType.COMPOSITE

    @abstractmethod
    def _get_steps(self) -> Sequence[Sampler]: ...

    def needs_features(self) -> bool:
        return any(step.needs_features() for step in self._resolve_steps())

    def _resolve_steps(self) -> list[SingleStepSampler]:
        """Return copies of the steps with the shared parameters set and nested chains flattened."""
        steps = [step.copy() for step in self._get_steps()]
        for step in steps:
            self._enforce_params(step, _CHAIN_PARAMS)
            self._propagate_params(
                step, *(name for name in _STEP_PARAMS if name != "sampling_strategy")
            )
        if self.get_value(self.sampling_strategy) != "auto":
            counted = [step for step in steps if step.sampling_type is not SamplingType.CLEANING]
            self._enforce_params((counted or steps)[0], ["sampling_strategy"])
        return [inner_step for step in steps for inner_step in step._resolve_steps()]

    def _propagate_params(self, step: Sampler, *names: str) -> Sampler:
        """Copy to `step` each parameter in `names` that is set on this sampler but not on it."""
        unset_names = [name for name in names if self.isSet(name) and not step.isSet(name)]
        return step.setParams(**{name: self.getOrDefault(name) for name in unset_names})

    def _enforce_params(self, step: Sampler, names: Sequence[str]) -> None:
        """Propagate the parameters `names` to `step`. Raise if it sets a conflicting value."""
        for name in names:
            chain_value, step_value = self.getOrDefault(name), step.getOrDefault(name)
            if step.isSet(name) and step_value != chain_value:
                raise SparkimbError(
                    f"The step {type(step).__name__} has {name}={step_value!r}, but the chain has "
                    f"{name}={chain_value!r}. Set {name} on {type(self).__name__} only."
                )
        self._propagate_params(step, *names)

    @show_progress
    def _compute_result(self, df: DataFrame) -> ResampleResult:
        columns = ColumnResolver(df)
        self._require_unused_output_columns(columns)
        if self.needs_features():
            self._get_layout(columns)  # Fail on an invalid column name before any step runs.
        # With stable_input and no scratch, the steps' results are cached with their lineage,
        # which needs neither replicas nor a session that allows checkpoints.
        keeps_lineage = self.get_value(self.stable_input) and not self.get_value(self.scratch)
        provenance_col = self.get_value(self.provenance_col)
        contexts: list[ResampleContext] = []
        reports: list[ResampleReport] = []
        oversampler_count = 0
        with ExitStack() as exit_stack:
            for step in self._resolve_steps():
                step.setParams(weight_col=None)
                adds_rows = step.sampling_type is SamplingType.OVER
                if adds_rows:  # With the same seed, two oversamplers would repeat the same draws.
                    step.setParams(seed=step.get_value(step.seed) + oversampler_count)
                    oversampler_count += 1
                merges_provenance = bool(contexts and provenance_col and adds_rows)
                if contexts:
                    step_provenance_col = (
                        f"{provenance_col}_{self.uid}" if merges_provenance else None
                    )
                    step.setParams(stable_input=keeps_lineage, provenance_col=step_provenance_col)
                with step._create_storage(df) as storage:
                    exit_stack.callback(storage.release)
                    step_input = (
                        _persist_as_output(df, storage) if contexts and keeps_lineage else df
                    )
                    # The input counts break ties. Otherwise a cleaning step after SMOTE would
                    # treat the lowest label as the minority class.
                    input_counts = reports[0].before if reports else None
                    context = step._create_context(
                        ColumnResolver(step_input), storage, input_counts
                    )
                    if contexts and not keeps_lineage:
                        contexts[-1].table.storage.release()
                    df, step_report = context.build_output(step._resample(context))
                contexts.append(context)
                reports.append(step_report)
                df = _merge_provenance(df) if merges_provenance else df
            report = self._merge_reports(reports)
            if weight_col := self.get_value(self.weight_col):
                columns = ColumnResolver(df)
                weighted = contexts[0].add_weight_column(columns.frame, list(report.after.values()))
                df = rename_columns(weighted, *df.columns, weight_col)
            return ResampleResult(df, report, exit_stack.pop_all().close)

    def _merge_reports(self, steps: list[ResampleReport]) -> ChainReport:
        def merge_lists(name: str) -> list[Any]:
            return list(dict.fromkeys(item for step in steps for item in getattr(step, name)))

        first, last = steps[0], steps[-1]
        searches = {step.search for step in steps if step.search}
        return ChainReport(
            type(self).__name__,
            first.label_col,
            first.before,
            align_counts(last.after, first.before),
            search="lsh" if "lsh" in searches else next(iter(searches), None),
            recall=min((step.recall for step in steps if step.recall is not None), default=None),
            copied_cols=[
                name
                for name in merge_lists("copied_cols")
                if name != self.get_value(self.provenance_col)
            ],
            adjustments=merge_lists("adjustments"),
            notes=merge_lists("notes"),
            steps=steps,
        )


def _persist_as_output(df: DataFrame, storage: IntermediateStorage) -> DataFrame:
    persisted = storage.try_persist_detached(ColumnResolver(df).frame)
    return rename_columns(persisted, *df.columns)


def _merge_provenance(df: DataFrame) -> DataFrame:
    """Merge the last two columns: the accumulated provenance and that of the latest step.

    A synthetic row has a copy of its base sample's provenance, which refers to an input row.
    """
    columns = ColumnResolver(df)
    *data_columns, earlier, latest = map(F.col, columns.column_names)
    source_id = F.coalesce(latest["source_id"], earlier["source_id"])
    provenance = F.when(latest["is_new"], latest.withField("source_id", source_id)).otherwise(
        earlier
    )
    return columns.frame.select(*data_columns, provenance).transform(
        rename_columns, *df.columns[:-1]
    )


class SamplerChain(ChainedSampler):
    """Run samplers in sequence, each on the previous one's output, with a single report.

    Column and storage parameters are set once, on the chain. Its `scale`, `search`, `recall`,
    `hash_family` and `seed` apply to each step that does not set its own. Its `sampling_strategy`
    applies to the first step that has a target count, or else to the first step.

    {parameters}

    Examples
    --------
    >>> rows = [(float(i), int(i < 3)) for i in range(10)]
    >>> df = spark.createDataFrame(rows, "amount double, label int")
    >>> steps = [RandomUnderSampler(sampling_strategy={0: 5}), SMOTE(k_neighbors=2)]
    >>> SamplerChain(steps=steps, feature_cols=["amount"]).resample(df).report.after
    {0: 5, 1: 5}
    """

    method = "chain"

    steps: TypedParam[list[str | Sampler]] = TypedParam(
        default=[], doc="The samplers, or their method names, in execution order."
    )

    def _get_steps(self) -> list[Sampler]:
        steps = self.get_value(self.steps)
        if not steps:
            raise SparkimbError("steps is empty. SamplerChain requires at least one sampler.")
        return [get_sampler_class(step)() if isinstance(step, str) else step for step in steps]
