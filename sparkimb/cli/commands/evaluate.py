"""The `evaluate` job."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd
from pyspark.sql import DataFrame

from sparkimb.cli.arguments import instantiate
from sparkimb.cli.context import JobContext, JobResult
from sparkimb.cli.dry_run import describe_evaluation
from sparkimb.cli.job import Job, WritingJob
from sparkimb.cli.score_limits import (
    LimitResult,
    ScoreLimit,
    ScoreLimitError,
    check_groups,
    check_scores,
)
from sparkimb.data.columns import ColumnResolver
from sparkimb.distributed.renaming import rename_columns
from sparkimb.errors import SparkimbError
from sparkimb.io.output import Output
from sparkimb.io.text_input import TextInput
from sparkimb.metrics.catalog import METRIC_ALIASES, METRICS
from sparkimb.metrics.evaluation import Evaluation
from sparkimb.metrics.scores import Scores
from sparkimb.params.typed import TypedParam

if TYPE_CHECKING:
    from sparkimb.report.page import Page


class Evaluate(WritingJob):
    """Score a model's predictions, for a whole table or for each group of its rows."""

    command = "evaluate"

    output: TypedParam[str | None] = TypedParam(
        default=None, doc="With --group-by, the directory to write the groups' table to."
    )
    max_groups: TypedParam[int] = TypedParam(
        default=50,
        doc="With --group-by, the maximum number of groups to print and report.",
        constraint=("from 1 to 10,000", lambda value: 1 <= value <= 10_000),
    )
    fail_under: TypedParam[dict[str, float] | None] = TypedParam(
        default=None,
        doc="Exit with status 3 if a score is worse than its limit or undefined, in any group: "
        "f1=0.6. For brier and log_loss the limit is a maximum. Repeat it for more metrics.",
    )

    @classmethod
    def get_param_classes(cls) -> Mapping[str, type[Evaluation]]:
        return {"evaluate": Evaluation}

    def get_output(self) -> Output | None:
        output_params = (
            WritingJob.get_typed_params().keys() - Job.get_typed_params().keys() - {"formulas"}
        )
        return self.build_output() if any(map(self.isSet, output_params)) else None

    def build_component(self, component_params: Mapping[str, object]) -> Evaluation:
        evaluation = instantiate(Evaluation, component_params)
        evaluation._check_exclusive_params()
        prediction_col = evaluation.get_value(evaluation.prediction_col)
        self._check_limits(
            has_scores=not prediction_col or bool(evaluation.get_value(evaluation.score_col))
        )
        if self.get_output() and not evaluation._get_group_cols():
            raise SparkimbError(
                "The output contains the scores of each group, so it needs --group-by. "
                "To save the scores of the whole table, give --report."
            )
        return evaluation

    def _get_limits(self) -> list[ScoreLimit]:
        limits = self.get_value(self.fail_under) or {}
        return [
            ScoreLimit(METRIC_ALIASES.get(metric, metric), limit)
            for metric, limit in limits.items()
        ]

    def _check_limits(self, *, has_scores: bool) -> None:
        for limit in self._get_limits():
            if METRICS[limit.metric].needs_scores and not has_scores:
                raise SparkimbError(
                    f"--fail-under {limit.metric} needs scores, not predictions. Give --score-col."
                )

    def build_output_template(self, df: DataFrame, component: Evaluation) -> DataFrame:
        """Return the group columns and one placeholder score."""
        columns = ColumnResolver(df)
        fields = [columns.find(key, "group_by") for key in component._get_group_cols()]
        template = columns.frame.selectExpr(*(field.name for field in fields), "0.0D")
        return template.transform(
            rename_columns, *map(columns.get_column_name, fields), "score_placeholder"
        )

    def prepare_input(self, df: DataFrame, context: JobContext[Evaluation]) -> DataFrame:
        evaluation, source = context.component, context.input_data.location
        df = _parse_text_columns(df, evaluation, self.text_input) if source.is_text else df
        self._check_limits(has_scores=evaluation._resolve_source(df).score is not None)
        return df

    def describe_plan(self, df: DataFrame, context: JobContext[Evaluation]) -> str:
        return describe_evaluation(context.component, df)

    def execute(self, df: DataFrame, context: JobContext[Evaluation]) -> JobResult:
        result, limits = context.component.run(df), self._get_limits()
        if not isinstance(result, Scores):
            job_result = self._write_groups(result, context)
            return _add_limit_results(job_result, check_groups(limits, result))
        context.cleanup.callback(result.release)

        def build_page() -> "Page":
            from sparkimb.report.score_page import build_score_page  # Matplotlib is slow to import.

            return build_score_page(result, f"From {context.input_data.location}.")

        job_result = JobResult(str(result), result.to_dict, build_page)
        return _add_limit_results(job_result, check_scores(limits, result))

    def _write_groups(self, groups: DataFrame, context: JobContext[Evaluation]) -> JobResult:
        from sparkimb.report.page import Page, format_value

        output, max_groups = context.output, self.get_value(self.max_groups)
        key_count = len(context.component._get_group_cols())
        write_details = output.write(groups) if output else {}
        columns, group_count = ColumnResolver(groups), groups.count()
        key_aliases = list(columns.column_names)[:key_count]
        ordered = columns.frame.orderBy(*key_aliases).transform(rename_columns, *groups.columns)
        rows = ordered.limit(max_groups).collect()
        note = f"{len(rows):,} of {group_count:,} groups."
        if output:
            note += f" All are in {output.location}."
        elif group_count > max_groups:
            note += " Give --output to save them all, or raise --max-groups."
        cells = [[*map(str, row[:key_count]), *map(format_value, row[key_count:])] for row in rows]
        table = pd.DataFrame(cells, columns=groups.columns)

        def build_json() -> dict[str, object]:
            # NaN is not JSON, and a key may be a date or a decimal.
            text = json.dumps([row.asDict() for row in rows], default=str)
            records = json.loads(text, parse_constant=lambda _: None)
            return {"total_groups": group_count, "groups": records}

        def build_page() -> Page:
            page = Page("Scores by group")
            page.add_text(f"From {context.input_data.location}. {note}")
            page.add_table(groups.columns, cells, max_rows=max_groups)
            return page

        summary = f"{table.to_string(index=False, line_width=100)}\n{note}"
        return JobResult(summary, build_json, build_page, write_details)


def _add_limit_results(result: JobResult, limit_results: list[LimitResult]) -> JobResult:
    """Return `result` with the outcome of --fail-under in its summary, reports and failure."""
    if not limit_results:
        return result
    lines = list(map(str, limit_results))
    failures = [str(limit_result) for limit_result in limit_results if not limit_result.passed]

    def build_json() -> dict[str, object]:
        return {**result.build_json(), "fail_under": [item.to_dict() for item in limit_results]}

    def build_page() -> "Page":
        page = result.build_page()
        page.add_heading("Score limits")
        page.add_notes(lines)
        return page

    return replace(
        result,
        summary="\n".join([result.summary, "", *lines]),
        build_json=build_json,
        build_page=build_page,
        failure=ScoreLimitError(" ".join(failures)) if failures else None,
    )


def _parse_text_columns(df: DataFrame, evaluation: Evaluation, text: TextInput) -> DataFrame:
    """Parse the score and weight columns as numbers, and the labels too if all are numeric."""

    def get_column_names(*param_names: str) -> list[str]:
        return list(filter(None, map(evaluation.getOrDefault, param_names)))

    score_cols = get_column_names("score_col", "weight_col")
    label_cols = get_column_names("label_col", "prediction_col")
    # Without either parameter, Spark ML's column names are the defaults.
    if not get_column_names("score_col", "prediction_col"):
        score_cols = [*score_cols, "probability"]
    if not get_column_names("prediction_col") and not evaluation.isSet("threshold"):
        label_cols = [*label_cols, "prediction"]
    return text.parse(df, scores=score_cols, labels=label_cols, labels_as_numbers=True)
