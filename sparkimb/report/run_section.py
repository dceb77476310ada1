"""The section of a job's HTML report that says how the job was run."""

import json
from collections.abc import Mapping
from typing import Any

from sparkimb.report.page import Page


def add_run_section(page: Page, record: Mapping[str, Any]) -> None:
    """Append the versions, seed, locations and settings in `record`, a JSON report's `run`."""
    input_record = dict(record["input"])
    snapshot = input_record.pop("snapshot")
    rows = [(key, record[key]) for key in ("job", "version", "spark_version", "seed")]
    sections = {"input": input_record, "input snapshot": snapshot, "output": record["output"] or {}}
    for prefix, values in sections.items():
        rows += [(f"{prefix} {key}", value) for key, value in values.items()]
    page.add_heading("Run")
    page.add_table(
        ["property", "value"],
        [(key, value if isinstance(value, str) else _format_json(value)) for key, value in rows],
    )

    explicit_settings = record["settings"]
    page.add_heading("Settings")
    page.add_text("To repeat the run, give these settings. Credentials are masked as ***.")
    page.add_table(
        ["setting", "value"],
        [(name, _format_json(explicit_settings[name])) for name in explicit_settings],
    )
    page.add_text("The other settings had these default or derived values.")
    other_rows = [
        (name, _format_json(value))
        for name, value in record["effective_settings"].items()
        if name not in explicit_settings or value != explicit_settings[name]
    ]
    page.add_table(["setting", "value"], other_rows)


def _format_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
