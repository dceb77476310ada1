"""The sequence that every job follows: validate, start Spark, read, check, execute, report."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from pyspark.sql import DataFrame

from sparkimb.cli.connectors import list_locations
from sparkimb.cli.context import JobContext, JobResult
from sparkimb.cli.job import Job
from sparkimb.cli.preflight import check_local_files
from sparkimb.cli.run_record import build_run_record, warn_of_changes
from sparkimb.cli.session import open_session
from sparkimb.cli.signals import SignalHandler
from sparkimb.errors import format_items
from sparkimb.io.filtering import apply_where
from sparkimb.io.overlap import InputPaths
from sparkimb.io.reading import read_input
from sparkimb.progress import log_phase


def run_job(job: Job, component_params: Mapping[str, object]) -> None:
    """Run `job` and print its summary."""
    source, output = job.get_input_location(), job.get_output()
    target = output.location if output else None
    component = job.build_component(component_params)
    job.text_input.label_col = component.getOrDefault("label_col")
    check_local_files(job, source, target)

    with SignalHandler() as signal_handler, ExitStack() as cleanup:
        needs_catalog = source.is_table or bool(target and target.is_table)
        locations = list_locations(source, target, component)
        spark = cleanup.enter_context(
            open_session(job, needs_catalog=needs_catalog, locations=locations)
        )
        cleanup.enter_context(signal_handler.attach_session(spark))
        try:
            input_data = read_input(spark, source, job.text_input)
            context = JobContext(component, input_data, output, cleanup)
            df = _check_and_prepare(job, context)
            if job.get_value(job.dry_run):
                summary, failure = _describe_dry_run(job, df, context), None
            else:
                result = job.execute(df, context)
                _write_report(job, component_params, context, result)
                summary, failure = _format_summary(result), result.failure
            log_phase("Done")
        finally:
            signal_handler.defer_signals()
    job.print_summary(summary)
    if failure:
        raise failure


def _check_and_prepare(job: Job, context: JobContext[Any]) -> DataFrame:
    """Check the destinations against the input, and return its filtered and parsed rows."""
    input_data, output = context.input_data, context.output
    source, df = input_data.location, input_data.df
    warn_of_changes(job, input_data)
    input_data.set_stable_input(context.component)
    input_paths = InputPaths(source, df)
    if output:
        output.check(job.build_output_template(df, context.component), input_paths)
    if report_file := job.get_report_file():
        report_file.check(input_paths, output.location if output else None)
    return job.prepare_input(apply_where(df, source, job.text_input), context)


def _describe_dry_run(job: Job, df: DataFrame, context: JobContext[Any]) -> str:
    lines = [job.describe_plan(df, context), f"Input: {context.input_data.location}"]
    if context.output:
        lines.append(f"Output: {context.output.location}")
    if report_file := job.get_report_file():
        lines.append(f"Report: {report_file.name}")
    return "\n".join([*lines, "Dry run: nothing was written."])


def _write_report(
    job: Job, component_params: Mapping[str, object], context: JobContext[Any], result: JobResult
) -> None:
    if not (report_file := job.get_report_file()):
        return
    record = build_run_record(job, component_params, context, result.write_details)
    if report_file.is_html:
        from sparkimb.report.run_section import add_run_section  # Matplotlib is slow to import.

        log_phase("Rendering the report")
        page = result.build_page()
        add_run_section(page, record)
        report_file.write_text(page.render_html())
    else:
        report_file.write({**result.build_json(), "run": record})


def _format_summary(result: JobResult) -> str:
    partitions: Any = result.write_details.get("replaced_partitions")
    if partitions is None:
        return result.summary
    return f"{result.summary}\nReplaced partitions: {format_items(partitions)}"
