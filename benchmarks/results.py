"""The recorded results, and the Markdown tables that show them.

`python -m benchmarks.results` rewrites the tables from results.json without timing anything.

A generated table lies between `<!-- results: COLUMN... -->` and `<!-- end -->`. A row's key is its
first cell that is entirely code, and its last cells are overwritten, one per COLUMN. A COLUMN is a
field of the record with that key, or `TEMPLATE:field`, where `{}` in TEMPLATE stands for the key.
A field that is not recorded shows as "-". After `field!`, a time has no †, "cold" or parentheses.
"""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.case import Case
from benchmarks.markdown import format_target, join_cells
from benchmarks.measure import Measurement
from benchmarks.selection import CASE_VARIANTS
from benchmarks.timing import Timing

_ROOT = Path(__file__).parents[1]
RESULTS_PATH = _ROOT / "benchmarks" / "results.json"
PAGE_PATHS = [
    _ROOT / "README.md",
    _ROOT / "docs" / "performance.md",
    _ROOT / "benchmarks" / "README.md",
]

#: The fields recorded for one case, table or cluster check.
Record = dict[str, Any]
Results = dict[str, Record]

_GENERATED_TABLE = re.compile(r"(<!-- results: (.+?) -->\s+)(.+?)(\s+<!-- end -->)", re.DOTALL)


def load_results() -> Results:
    return json.loads(RESULTS_PATH.read_text(encoding="utf-8"))


def save_results(results: Results) -> None:
    """Write `results`, one record per line, and regenerate the pages' tables."""
    lines = [f"  {json.dumps(key)}: {json.dumps(results[key])}" for key in sorted(results)]
    RESULTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    for path in PAGE_PATHS:
        path.write_text(render_page(path.read_text(encoding="utf-8"), results), encoding="utf-8")


def _round_figure(value: float) -> float:
    if value >= 100:
        return round(value)
    return round(value, 1 if value >= 1 else 2)


def _describe_baseline(timing: Timing) -> Record:
    record: Record = {"baseline_seconds": _round_figure(timing.seconds)}
    if timing.timed_out:
        record["baseline_timed_out"] = True
    if timing.recall is not None:
        record["baseline_recall"] = round(timing.recall, 3)
    if timing.is_reused:
        record["from_other_run"] = ["baseline_seconds"]
    return record


def get_recorded_baselines(results: Results) -> dict[str, Timing]:
    """Return the recorded timing of each case's baseline, by case name."""
    return {
        name: Timing(
            record["baseline_seconds"],
            timed_out=record.get("baseline_timed_out", False),
            recall=record.get("baseline_recall"),
            is_reused=True,
        )
        for name, record in results.items()
        if "baseline_seconds" in record
    }


def add_baseline(results: Results, case: Case, timing: Timing) -> Results:
    """Return `results` with only a baseline time for `case`, which a later run can reuse."""
    return results | {case.name: _describe_baseline(replace(timing, is_reused=True))}


def add_measurement(results: Results, measurement: Measurement) -> Results:
    """Return `results` with the record of the measurement's case replaced, unless it failed."""
    timing, baseline = measurement.sparkimb, measurement.baseline
    if not measurement.passed or not timing:
        return results
    record: Record = {"sparkimb_seconds": _round_figure(timing.seconds)}
    if baseline:
        record |= _describe_baseline(baseline)
    if baseline and not baseline.timed_out:
        record["speedup"] = _round_figure(baseline.seconds / timing.seconds)
        record["time_ratio"] = _round_figure(timing.seconds / baseline.seconds)
    if timing.is_cold:
        record["is_cold"] = True
    if timing.run_count > 1:
        record["repeat"] = timing.run_count
    if measurement.is_target_met is not None:
        record["is_target_met"] = measurement.is_target_met
    for check in measurement.check_results:
        record |= {name: round(value, 3) for name, value in check.metrics.items()}
    return results | {measurement.case.name: record}


def add_lower_bounds(results: Results, table: str, seconds_by_field: dict[str, float]) -> Results:
    record = {field: _round_figure(seconds) for field, seconds in seconds_by_field.items()}
    return results | {table: record}


def add_memory_check(results: Results, call_name: str, metrics: dict[str, Any]) -> Results:
    """Return `results` with the `metrics` of one call of the `memory` cluster check."""
    record = {
        "sparkimb_seconds": _round_figure(metrics["seconds"]),
        "pair_count": metrics["pairs compared"],
        "pairs_per_query": metrics.get("pairs per query and search"),
        "shuffled_mib": metrics["MiB shuffled"],
        "driver_mib": max(metrics["peak MiB, driver Python"]),
        "worker_mib": max(metrics["peak MiB, Python workers"]),
        "executor_mib": max(metrics["peak MiB, executor JVMs"]),
    }
    return results | {call_name: record}


def _format_field(record: Record, field: str) -> str:
    """Format a figure with its qualifiers, or without them if `field` ends in "!"."""
    value = record.get(field.removesuffix("!"))
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if field == "is_target_met":
        return "met" if value else "**missed**"
    if field == "pair_count":
        return f"{value:.1e}".replace("e+", "e")
    text = f"{value:.3f}" if field.endswith("recall") else f"{value:,}"
    if field.startswith("baseline_seconds") and record.get("baseline_timed_out"):
        text = f"over {text}"
    if field == "sparkimb_seconds" and record.get("is_cold"):
        text += ", cold"
    if field == "sparkimb_seconds" and record.get("repeat"):
        text += " †"
    return f"({text})" if field in record.get("from_other_run", []) else text


def _render_row(line: str, columns: list[str], records: Results) -> str:
    cells = [cell.strip() for cell in line.strip()[1:-1].split("|")]
    key = next(cell[1:-1] for cell in cells if re.fullmatch("`[^`]+`", cell))
    names_and_fields = [
        ((template or "{}").format(key), field)
        for template, _, field in (column.rpartition(":") for column in columns)
    ]
    if not any(name in records for name, _ in names_and_fields):
        raise KeyError(f"No case, table or record matches the row {key!r}.")
    figures = [_format_field(records.get(name, {}), field) for name, field in names_and_fields]
    return join_cells(cells[: -len(columns)] + figures)


def render_page(page: str, results: Results) -> str:
    """Return `page` with its generated tables filled in from `results` and the cases' targets."""
    records = {case.table: {} for case in CASE_VARIANTS} | results
    for case in CASE_VARIANTS:
        record = results.get(case.name, {})
        records[case.name] = record | {
            "baseline": case.baseline.description if case.baseline else None,
            "target": format_target(case),
        }

    def render_table(match: re.Match[str]) -> str:
        start_marker, columns, table, end_marker = match.groups()
        header, separator, *rows = table.splitlines()
        rows = [_render_row(row, columns.split(), records) for row in rows]
        return start_marker + "\n".join([header, separator, *rows]) + end_marker

    return _GENERATED_TABLE.sub(render_table, page)


if __name__ == "__main__":
    save_results(load_results())
