"""Formatting of measurements as Markdown table rows."""

from collections.abc import Iterable

from benchmarks.case import Case
from benchmarks.measure import Measurement

_COLUMN_NAMES = [
    "Case", "Baseline", "Baseline, s", "sparkimb, s", "Ratio", "Target", "Status", "Checks",
]  # fmt: skip


def format_header() -> str:
    return join_cells(_COLUMN_NAMES) + "\n" + join_cells("---" for _ in _COLUMN_NAMES)


def format_row(measurement: Measurement) -> str:
    case, timing, baseline = measurement.case, measurement.sparkimb, measurement.baseline
    sparkimb_cell = f"{timing.seconds:.2f}{', cold' * timing.is_cold}" if timing else ""
    baseline_cell = ratio = ""
    notes = [
        check.message if check.passed else f"**FAILED** {check.message}"
        for check in measurement.check_results
    ]
    if timing and baseline:
        speedup = baseline.seconds / timing.seconds
        baseline_cell = f"{baseline.seconds:.2f}"
        ratio = f"{1 / speedup:.2f}x its time" if case.max_time_ratio else f"{speedup:.2f}x faster"
        if baseline.timed_out:
            baseline_cell, ratio = f"over {baseline_cell}", f"over {ratio}"
        if baseline.is_reused:
            baseline_cell = f"({baseline_cell})"
        if baseline.recall is not None:
            notes.append(f"baseline recall {baseline.recall:.4f}")
    return join_cells(
        [
            case.name,
            case.baseline.description if case.baseline else "",
            baseline_cell,
            sparkimb_cell,
            ratio,
            format_target(case),
            {True: "met", False: "**missed**", None: ""}[measurement.is_target_met],
            "; ".join(notes),
        ]
    )


def format_target(case: Case) -> str:
    if case.min_speedup:
        return f"at least {case.min_speedup:g}x as fast"
    return f"at most {case.max_time_ratio:g}x its time" if case.max_time_ratio else ""


def join_cells(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") or "-" for cell in cells) + " |"
