"""The `run` section of a report: what is needed to repeat the run, without credentials."""

import math
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from sparkimb import __version__
from sparkimb.cli.arguments import list_flag_params
from sparkimb.cli.context import JobContext
from sparkimb.cli.job import Job
from sparkimb.cli.values import parse_value
from sparkimb.io.credentials import Credentials
from sparkimb.io.input_data import InputData
from sparkimb.params.propagation import get_param_values
from sparkimb.params.typed import TypedParams
from sparkimb.progress import log_phase
from sparkimb.sampling.chain import ChainedSampler


def build_run_record(
    job: Job,
    component_params: Mapping[str, object],
    context: JobContext[Any],
    write_details: Mapping[str, object],
) -> dict[str, Any]:
    """Return JSON values. `settings` is a job file's content, which `--config` reads back."""
    credentials = job.get_credentials()
    component, input_data = context.component, context.input_data
    overrides = get_param_values(job, filter(job.isSet, job.get_typed_params()))
    # A chain passes settings that it lacks to its steps.
    param_classes = (type(component), *job.get_param_classes().values())
    params = ChainMap(*(cls.get_typed_params() for cls in param_classes))
    for name, value in component_params.items():
        overrides[name] = parse_value(value, params[name].annotation)
    settings, unmasked = _to_json(overrides, credentials), _to_json(overrides, None)

    effective = _get_values(job) | _get_values(component) | overrides
    # `checkpoint_input` may have overwritten the component's value.
    effective["stable_input"] = overrides.get("stable_input", input_data.is_deterministic)
    if isinstance(component, ChainedSampler):
        effective["steps"] = [
            {"method": step.method} | _get_values(step, exclude="stable_input")
            for step in component._resolve_steps()
        ]
        effective["method"] = component.method

    source, output = input_data.location, context.output
    locations = {
        "input": {
            "location": str(source),
            "format": source.format,
            "snapshot": input_data.snapshot,
        },
        "output": {"location": str(output.location), **write_details} if output else None,
    }
    return {
        "job": job.command,
        "version": __version__,
        "spark_version": input_data.df.sparkSession.version,
        "seed": component.getOrDefault("seed"),
        **_to_json(locations, credentials),
        "settings": settings,
        "masked_settings": [name for name in settings if settings[name] != unmasked[name]],
        "effective_settings": _to_json(effective, credentials),
    }


def warn_of_changes(job: Job, input_data: InputData) -> None:
    """If `job` repeats a recorded run, log each difference that could change its result."""
    if not (record := job.recorded_run):
        return
    if record.get("version") != __version__:
        log_phase(
            f"Warning: the report is from sparkimb {record.get('version')}, not {__version__}"
        )
    recorded = (record.get("input") or {}).get("snapshot") or {}
    current = _to_json(input_data.snapshot, job.get_credentials())
    for key, value in recorded.items():
        if current.get(key) != value:
            log_phase(f"Warning: the input's {key} is {current.get(key)}; the report has {value}")


def _get_values(component: TypedParams, exclude: str = "") -> dict[str, object]:
    names = list_flag_params(type(component))
    return get_param_values(component, (name for name in names if name != exclude))


def _to_json(value: Any, credentials: Credentials | None) -> Any:
    """Return `value` as JSON values. JSON has no infinity, so that becomes a string."""
    if isinstance(value, Mapping):
        return {str(key): _to_json(item, credentials) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item, credentials) for item in value]
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return credentials.mask(str(value)) if credentials else str(value)
