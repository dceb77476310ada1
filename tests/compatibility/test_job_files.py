"""Job files written for earlier releases still configure their jobs."""

import tomllib
from pathlib import Path

import pytest

from sparkimb.cli.arguments import instantiate, load_config
from sparkimb.cli.commands.resample import get_sampler_class
from sparkimb.cli.main import JOBS, parse_arguments

pytestmark = pytest.mark.portable

#: Each file's name starts with its job's command.
JOB_FILES = sorted(Path(__file__).parent.glob("version_*/jobs/*.toml"))


def get_command(path):
    return path.stem.partition("_")[0]


def convert_to_text(value):
    """Return `value` with each scalar as text, as jobs pass on labels and options."""
    if isinstance(value, dict):
        return {key: convert_to_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [convert_to_text(item) for item in value]
    return str(value).lower() if isinstance(value, bool) else str(value)


@pytest.mark.parametrize("path", JOB_FILES, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_every_key_of_a_job_file_reaches_its_parameter(path):
    expected = tomllib.loads(path.read_text())
    arguments = parse_arguments([get_command(path), "--config", str(path)])

    job, component_values = load_config(arguments, arguments.job)
    if job.command == "resample":
        component = job.build_sampler(component_values)
    else:
        component = instantiate(job.get_param_classes()[job.command], component_values)

    owners = {name: component if name in component_values else job for name in expected}
    actual = {name: owner.getOrDefault(name) for name, owner in owners.items()}
    assert convert_to_text(actual) == convert_to_text(expected)
    if "steps" in expected:
        for step, values in zip(component.getOrDefault("steps"), expected["steps"], strict=True):
            assert type(step) is get_sampler_class(values.pop("method"))
            actual = {name: step.getOrDefault(name) for name in values}
            assert convert_to_text(actual) == convert_to_text(values)


def test_every_job_has_a_job_file():
    assert {get_command(path) for path in JOB_FILES} == {job.command for job in JOBS}
