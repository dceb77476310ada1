"""The `resample` job."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkimb.cli.arguments import instantiate
from sparkimb.cli.context import JobContext, JobResult
from sparkimb.cli.dry_run import describe_resampling
from sparkimb.cli.job import WritingJob
from sparkimb.data.columns import ColumnResolver
from sparkimb.errors import SparkimbError
from sparkimb.io.input_data import InputData
from sparkimb.io.locations import Location
from sparkimb.io.output import Output
from sparkimb.io.reading import checkpoint_input, get_feature_columns
from sparkimb.params.propagation import create_with_shared_params
from sparkimb.params.typed import TypedParam
from sparkimb.progress import suppress_phase_logs
from sparkimb.sampling.base import Sampler
from sparkimb.sampling.chain import SamplerChain
from sparkimb.sampling.registry import get_sampler_class, get_sampler_classes
from sparkimb.sampling.result import ResampleResult

if TYPE_CHECKING:
    from sparkimb.report.page import Page

#: One task may generate all the synthetic rows, if their base samples are in one file.
_MAX_ROWS_PER_TASK = 2_000_000


class Resample(WritingJob):
    """Balance or clean the classes of a table, and write the result."""

    command = "resample"
    mutually_exclusive: ClassVar = [
        *WritingJob.mutually_exclusive,
        ("feature_cols", "exclude_cols"),
        ("method", "steps"),
    ]

    method: TypedParam[str] = TypedParam(
        default="smote", doc=f"One of {', '.join(get_sampler_classes())}."
    )
    steps: TypedParam[list[str | dict[str, object]] | None] = TypedParam(
        default=None,
        doc="Methods to run in sequence, instead of --method. In a job file each may be a "
        "[[steps]] table, with a method and its own settings.",
    )
    exclude_cols: TypedParam[list[str] | None] = TypedParam(
        default=None, doc="Use all columns as features except these, the label and id."
    )

    @classmethod
    def get_param_classes(cls) -> Mapping[str, type[Sampler]]:
        return get_sampler_classes()

    def build_sampler(self, overrides: Mapping[str, object]) -> Sampler:
        """Return the sampler for `method`, or the chain of `steps`, with `overrides` applied."""
        steps = self.get_value(self.steps)
        if steps is None:
            return instantiate(get_sampler_class(self.get_value(self.method)), overrides)
        step_names = overrides.keys() - SamplerChain.get_typed_params().keys()
        step_overrides = {name: overrides[name] for name in step_names}
        samplers = [_build_step(step, step_overrides) for step in steps]
        accepted_names = {name for step in samplers for name in step.get_typed_params()}
        used_names = step_names & accepted_names
        chain_overrides = {name: overrides[name] for name in overrides if name not in used_names}
        return instantiate(SamplerChain, chain_overrides).setParams(steps=samplers)

    def get_output(self) -> Output:
        return self.build_output()

    def build_component(self, component_params: Mapping[str, object]) -> Sampler:
        sampler = self.build_sampler(component_params)
        sampler.check()
        return sampler

    def build_output_template(self, df: DataFrame, component: Sampler) -> DataFrame:
        name = component.get_value(component.provenance_col)
        return df.withColumn(name, F.struct(F.lit(False).alias("is_new"))) if name else df

    def prepare_input(self, df: DataFrame, context: JobContext[Sampler]) -> DataFrame:
        sampler, source = context.component, context.input_data.location
        if (excluded := self.get_value(self.exclude_cols)) is not None:
            reserved_cols = sampler.get_value(sampler.label_col), sampler.get_value(sampler.id_col)
            sampler.setParams(feature_cols=get_feature_columns(df, excluded, *reserved_cols))
        if not self.get_value(self.dry_run):
            df = context.cleanup.enter_context(checkpoint_input(df, sampler))
        if source.is_text:
            df = self.parse_training_columns(df, sampler, parse_features=sampler.needs_features())
        return df

    def describe_plan(self, df: DataFrame, context: JobContext[Sampler]) -> str:
        return describe_resampling(context.component, df)

    def execute(self, df: DataFrame, context: JobContext[Sampler]) -> JobResult:
        sampler, input_data, output = context.component, context.input_data, context.output
        assert output is not None
        result = sampler.resample(df)
        context.cleanup.callback(result.release)
        rows = self.text_input.parser.format_values(result.data)
        write_details = output.write(
            rows, skip_rebalance=_is_evenly_partitioned(result, input_data)
        )
        return JobResult(
            str(result.report),
            result.report.to_dict,
            lambda: _build_page(df, result, sampler, self, input_data.location, output.location),
            write_details,
        )


def _build_step(step: str | dict[str, object], defaults: Mapping[str, object]) -> Sampler:
    """Build a step from its name or TOML table, with the `defaults` that its method accepts."""
    overrides = {"method": step} if isinstance(step, str) else dict(step)
    name = overrides.pop("method", None)
    if not isinstance(name, str):
        raise SparkimbError(f'The step {step!r} names no method. Add one: method = "smote".')
    if job_keys := sorted(overrides.keys() & Resample.get_typed_params().keys()):
        raise SparkimbError(
            f"{job_keys[0]} belongs to the job, not to a step. Move it above the first [[steps]]."
        )
    sampler_class = get_sampler_class(name)
    accepted = {key: defaults[key] for key in defaults if key in sampler_class.get_typed_params()}
    return instantiate(sampler_class, accepted | overrides)


def _is_evenly_partitioned(result: ResampleResult, input_data: InputData) -> bool:
    """Return whether the result is about as large as an input that Spark partitioned evenly."""
    before, after = (sum(counts.values()) for counts in (result.report.before, result.report.after))
    is_splittable = input_data.is_deterministic and input_data.location.format in ("parquet", "orc")
    return is_splittable and before / 2 <= after <= before + _MAX_ROWS_PER_TASK


def _build_page(
    df: DataFrame,
    result: ResampleResult,
    sampler: Sampler,
    job: Resample,
    source: Location,
    target: Location,
) -> "Page":
    # Matplotlib is slow to import, and most runs need no plots.
    from sparkimb.report.resampling_page import build_resampling_page
    from sparkimb.report.row_diff import RowDiffSampler

    # Checkpoint the result, or each pass would recompute the synthetic rows.
    diff_sampler = create_with_shared_params(RowDiffSampler, sampler).setParams(stable_input=False)
    tables, row_diff, notes = [df, result.data], None, []
    if not sampler.isSet("feature_cols") and not ColumnResolver(df).find_all("features"):
        notes.append("Give --feature-cols or --exclude-cols to see a scatter plot of the rows.")
    else:
        try:
            if source.is_text and not sampler.needs_features():
                tables = [job.parse_training_columns(table, sampler) for table in tables]
            with suppress_phase_logs():
                row_diff = diff_sampler.run(*tables)
        except SparkimbError as error:  # A random sampler never checked the features.
            notes.append(f"The scatter plot was skipped. {error}")
    return build_resampling_page(result.report, f"From {source} to {target}.", row_diff, notes)
