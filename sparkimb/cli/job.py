"""The base classes of the subcommands, with their shared parameters."""

import os
import sys
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, cast

from pyspark.sql import DataFrame

from sparkimb.cli.context import JobContext, JobResult
from sparkimb.cli.report_file import ReportFile
from sparkimb.io.credentials import Credentials, SensitiveParam
from sparkimb.io.csv.params import CsvParams
from sparkimb.io.locations import Location
from sparkimb.io.output import Output
from sparkimb.io.text_input import TextInput
from sparkimb.params.propagation import get_param_values
from sparkimb.params.typed import TypedParam, TypedParams

Scalar = str | int | float | bool


class Job(CsvParams):
    """A subcommand. Each of its `TypedParam`s is both a flag and a key of its job file."""

    command: ClassVar[str]
    #: Pairs of parameters. A flag for either one discards the job file's value of both.
    mutually_exclusive: ClassVar[list[tuple[str, str]]] = [("input", "input_table")]
    #: The `run` section of the report that --config names, if it names a report.
    recorded_run = cast(Mapping[str, Any] | None, None)

    input: TypedParam[str | None] = TypedParam(
        default=None, doc="The file, directory or glob to read."
    )
    input_table: TypedParam[str | None] = TypedParam(
        default=None, doc="The catalog table to read, instead of a path."
    )
    input_format: TypedParam[str | None] = TypedParam(
        default=None,
        doc="Any Spark data source. By default the path's extension, or else Parquet.",
    )
    input_options: TypedParam[dict[str, Scalar] | None] = SensitiveParam(
        default=None, doc="Options for Spark's reader, such as mergeSchema=true."
    )
    where: TypedParam[str | None] = TypedParam(
        default=None, doc="A SQL condition. Only the rows that satisfy it are read."
    )
    report: TypedParam[str | None] = TypedParam(
        default=None,
        doc="A file for the report: HTML with plots if it ends in .html, or else JSON.",
    )
    overwrite: TypedParam[bool] = TypedParam(
        default=False, doc="Replace results that already exist."
    )
    spark_conf: TypedParam[dict[str, Scalar] | None] = SensitiveParam(
        default=None, doc="Spark settings, such as spark.driver.memory=8g."
    )
    dry_run: TypedParam[bool] = TypedParam(
        default=False,
        doc="Check the settings and locations, print the class counts and planned sizes, and "
        "write nothing.",
    )
    verbose: TypedParam[bool] = TypedParam(
        default=False, doc="Show Spark's log and full tracebacks."
    )

    @classmethod
    @abstractmethod
    def get_param_classes(cls) -> Mapping[str, type[TypedParams]]:
        """Return the library classes, by name, whose parameters this job also accepts."""

    def _build_location(self, role: Literal["input", "output"]) -> Location:
        names = (role, f"{role}_table", f"{role}_format", f"{role}_options")
        return Location.from_flags(role, *map(self.getOrDefault, names))

    def get_input_location(self) -> Location:
        return replace(self._build_location("input"), where=self.get_value(self.where))

    @cached_property
    def text_input(self) -> TextInput:
        return TextInput(self)

    def parse_training_columns(
        self, df: DataFrame, component: TypedParams, *, parse_features: bool = True
    ) -> DataFrame:
        """Parse the label and feature columns that `component` reads from the text input `df`."""
        return self.text_input.parse(
            df,
            features=component.getOrDefault("feature_cols") if parse_features else [],
            categorical_cols=component.getOrDefault("categorical_cols") or [],
            labels=[component.getOrDefault("label_col")],
        )

    def get_report_file(self) -> ReportFile | None:
        name = self.get_value(self.report)
        return ReportFile(name, self.get_value(self.overwrite)) if name else None

    def get_credentials(self) -> Credentials:
        values = get_param_values(self, self.get_typed_params())
        return Credentials(values | {"remote": os.environ.get("SPARK_REMOTE")})

    def print_summary(self, summary: object) -> None:
        """Print `summary` to stdout, or to stderr if the report is written to stdout."""
        report = self.get_report_file()
        print(summary, file=sys.stderr if report and report.is_stdout else sys.stdout)

    def get_output(self) -> Output | None:
        """Return the table that the job writes, if it writes one."""
        return None

    def build_output_template(self, df: DataFrame, component: Any) -> DataFrame:
        """Return a DataFrame with the output's columns, for `Output.check`. `df` is the input."""
        return df

    @abstractmethod
    def build_component(self, component_params: Mapping[str, object]) -> TypedParams:
        """Return the configured library object. Validates every setting that needs no Spark."""

    @abstractmethod
    def prepare_input(self, df: DataFrame, context: JobContext[Any]) -> DataFrame:
        """Return the filtered input `df` with the column types that the component reads."""

    @abstractmethod
    def describe_plan(self, df: DataFrame, context: JobContext[Any]) -> str:
        """Return the class counts of the prepared input `df`, and the planned sizes."""

    @abstractmethod
    def execute(self, df: DataFrame, context: JobContext[Any]) -> JobResult:
        """Compute the result from the prepared input `df`, and write the output."""


class WritingJob(Job):
    """A job that can write a table."""

    mutually_exclusive: ClassVar = [*Job.mutually_exclusive, ("output", "output_table")]

    output: TypedParam[str | None] = TypedParam(default=None, doc="The directory to write.")
    output_table: TypedParam[str | None] = TypedParam(
        default=None, doc="The catalog table to write, instead of a path."
    )
    output_format: TypedParam[str | None] = TypedParam(
        default=None, doc="The output format. See --input-format."
    )
    output_options: TypedParam[dict[str, Scalar] | None] = SensitiveParam(
        default=None, doc="Options for Spark's writer, such as compression=zstd."
    )
    mode: TypedParam[Literal["overwrite", "append", "overwrite-partitions"] | None] = TypedParam(
        default=None,
        doc="For an output that exists: replace all its rows, add to them, or replace the "
        "partitions that the result has. For the output, it takes precedence over --overwrite.",
    )
    partition_by: TypedParam[list[str] | None] = TypedParam(
        default=None, doc="Columns by which to partition the output."
    )
    formulas: TypedParam[Literal["check", "keep", "escape"]] = TypedParam(
        default="check",
        doc="For text in a CSV output that a spreadsheet would evaluate: reject it, keep it "
        "unchanged, or prefix it with '.",
    )

    def build_output(self) -> Output:
        get_value = self.get_value
        target = self._build_location("output")
        partition_by = get_value(self.partition_by) or []
        overwrite, mode = get_value(self.overwrite), get_value(self.mode)
        return Output(target, partition_by, overwrite, get_value(self.formulas), mode)
