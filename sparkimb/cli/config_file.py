"""Reading `--config`: a TOML job file, or the JSON report of a run to repeat."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sparkimb.cli.job import Job
from sparkimb.cli.values import FlagValues
from sparkimb.errors import SparkimbError, format_suggestion
from sparkimb.io.lake_tables import LAKE_TABLES


def read_config_file(
    path: Path, command: str, known_names: list[str]
) -> tuple[dict[str, object], dict[str, Any] | None]:
    """Return the file's settings and, if it is a report, its `run` section."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SparkimbError(f"Cannot read the job file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SparkimbError(f"The job file {path} is not UTF-8 text. Save it as UTF-8.") from error
    if text.lstrip().startswith("<"):
        raise SparkimbError(f"{path} is HTML or XML. --config takes TOML or a JSON report.")
    record = _parse_run_record(text, path, command) if text.lstrip().startswith("{") else None
    try:
        values = record["settings"] if record else tomllib.loads(text)
    except ValueError as error:
        raise SparkimbError(f"The job file {path} is not valid TOML: {error}.") from error
    for key in values:
        if key not in known_names:
            remedy = format_suggestion(key, known_names) or " See --help for the settings."
            raise SparkimbError(f"The job file {path} has an unknown key {key!r}.{remedy}")
    return values, record


def _parse_run_record(text: str, path: Path, command: str) -> dict[str, Any]:
    try:
        record = json.loads(text)["run"]
        recorded_command, settings = record["job"], dict(record["settings"])
    except (ValueError, KeyError, TypeError) as error:
        raise SparkimbError(
            f"{path} is neither TOML nor a JSON report that has run.job and run.settings."
        ) from error
    if recorded_command != command:
        raise SparkimbError(
            f"The report {path} is from the job {recorded_command!r}, not {command!r}."
        )
    # JSON has no infinity, so the report has a string, which is parsed as a flag's would be.
    infinite = {
        name: FlagValues([value]) for name, value in settings.items() if value in ("inf", "-inf")
    }
    return record | {"settings": settings | infinite}


def select_recorded_version(job: Job, record: Mapping[str, Any], *, has_option_flag: bool) -> None:
    """Make `job` read the table version in `record`, unless its flags select another input.

    `has_option_flag` says that its `input_options` are from a flag, not from the report.
    """
    recorded_input = record.get("input") or {}
    snapshot = recorded_input.get("snapshot") or {}
    table_class, version = LAKE_TABLES.get(snapshot.get("format", "")), snapshot.get("version")
    if (
        not table_class
        or version is None
        or recorded_input.get("location") != str(job.get_input_location())
    ):
        return
    options = job.get_value(job.input_options) or {}
    other_options = {
        key: value
        for key, value in options.items()
        if key.lower() not in table_class.time_travel_options
    }
    if not has_option_flag or other_options == options:
        job.setParams(input_options=other_options | {"versionAsOf": str(version)})
