"""Flags, `--help` and job files, all derived from the `TypedParam`s that classes declare."""

import argparse
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from sparkimb.cli.config_file import read_config_file, select_recorded_version
from sparkimb.cli.job import Job
from sparkimb.cli.values import FlagValues, get_union_members, parse_value
from sparkimb.errors import SparkimbError
from sparkimb.io.csv.params import CsvParams
from sparkimb.params.typed import TypedParam, TypedParams

C = TypeVar("C", bound=TypedParams)

_PLACEHOLDERS = {int: "N", float: "X", str: "TEXT", list: "A,B", dict: "KEY=VALUE"}


def format_flag(name: str) -> str:
    """Return the command-line flag for the parameter `name`."""
    return "--" + name.replace("_", "-")


def list_flag_params(cls: type[TypedParams]) -> list[str]:
    """Return the parameters that can be parsed from text. The others take Python objects."""
    text_types = {*_PLACEHOLDERS, bool, Literal}
    return [
        name
        for name, param in cls.get_typed_params().items()
        if text_types & get_union_members(param.annotation).keys()
    ]


def add_flags(parser: argparse.ArgumentParser, job: type[Job]) -> None:
    """Add a flag to `parser` for each parameter of `job` and of its components."""
    parser.add_argument(
        "--config",
        metavar="FILE.toml",
        help="A job file of these settings, or a JSON report to repeat. Flags override it.",
    )
    csv_group = parser.add_argument_group("CSV and JSON input")
    for name, param in job.get_typed_params().items():
        group = csv_group if name in CsvParams.get_typed_params() else parser
        _add_flag(group, [param], _format_help(param))

    param_classes = job.get_param_classes()
    group = parser.add_argument_group("method settings")
    for name in _list_component_params(job):
        methods_by_help = defaultdict(list)
        params = []
        for method, component in param_classes.items():
            if component_param := component.get_typed_params().get(name):
                methods_by_help[_format_help(component_param)].append(method)
                params.append(component_param)
        help_texts = [
            text if len(methods) == len(param_classes) else f"[{', '.join(methods)}] {text}"
            for text, methods in methods_by_help.items()
        ]
        _add_flag(group, params, " ".join(help_texts))


def load_config(arguments: argparse.Namespace, job: type[Job]) -> tuple[Job, dict[str, object]]:
    """Return the job configured from flags and --config, and the overrides for its component."""
    job_params = job.get_typed_params()
    known_names = [*job_params, *_list_component_params(job)]
    flags = {
        name: FlagValues(value) if isinstance(value, list) else value
        for name in known_names
        if (value := getattr(arguments, name)) is not None
    }
    overrides: dict[str, object] = {}
    record = None
    if arguments.config:
        overrides, record = read_config_file(Path(arguments.config), job.command, known_names)
    for exclusive_names in job.mutually_exclusive:
        if any(name in flags for name in exclusive_names):
            overrides = {name: overrides[name] for name in overrides if name not in exclusive_names}
        if all(name in overrides or name in flags for name in exclusive_names):
            raise SparkimbError(f"Pass {' or '.join(map(format_flag, exclusive_names))}, not both.")
    for name in (record or {}).get("masked_settings", []):
        if name in overrides and name not in flags:
            raise SparkimbError(
                f"The report {arguments.config} has a masked credential in {name}. "
                f"Give {format_flag(name)} again, with its unmasked value."
            )
    overrides |= flags
    job_overrides = {name: overrides.pop(name) for name in job_params if name in overrides}
    configured_job = instantiate(job, job_overrides)
    if record:
        configured_job.recorded_run = record
        select_recorded_version(configured_job, record, has_option_flag="input_options" in flags)
    if configured_job.isSet("input") or configured_job.isSet("input_table"):
        configured_job.text_input.check_params(configured_job.get_input_location())
    return configured_job, overrides


def instantiate(cls: type[C], overrides: Mapping[str, object]) -> C:
    """Return an instance of `cls` configured with `overrides` from flags or a job file."""
    params = cls.get_typed_params()
    for name in overrides:
        if name not in params:
            raise SparkimbError(
                f"{cls.__name__} has no parameter {name!r} ({format_flag(name)}). "
                "Remove it, or see --help for the methods that take it."
            )
    values = {name: parse_value(overrides[name], params[name].annotation) for name in overrides}
    return cls(**values)


def _list_component_params(job: type[Job]) -> list[str]:
    param_classes = job.get_param_classes().values()
    names = (name for cls in param_classes for name in list_flag_params(cls))
    return list(dict.fromkeys(names))


def _format_help(param: TypedParam[Any]) -> str:
    text, default = param.doc.rstrip(".") + ".", param.default
    if default is None or isinstance(default, bool) or default == []:
        return text
    return f"{text} Default: {','.join(default) if isinstance(default, list) else default}."


def _add_flag(
    group: "argparse._ActionsContainer", params: list[TypedParam[Any]], text: str
) -> None:
    name, text = format_flag(params[0].name), text.replace("%", "%%")
    if params[0].annotation is bool:
        group.add_argument(name, action=argparse.BooleanOptionalAction, help=text)
        return
    placeholders = [
        str(placeholder)
        for param in params
        for member_type, choices in get_union_members(param.annotation).items()
        for placeholder in (
            choices if member_type is Literal else [_PLACEHOLDERS.get(member_type, "VALUE")]
        )
    ]
    # The text is parsed later: its type may depend on the method that is chosen.
    metavar = "|".join(dict.fromkeys(placeholders))
    group.add_argument(name, action="append", metavar=metavar, help=text)
