"""Parsing flag and job-file values into the type that a parameter declares."""

import csv
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin


@dataclass(frozen=True)
class FlagValues:
    """The raw argument of each occurrence of one flag."""

    texts: list[str]


def get_union_members(annotation: Any) -> dict[Any, tuple[Any, ...]]:
    """Return each member of a union with its type arguments: {str: (), list: (int,)}."""
    is_union = get_origin(annotation) in (Union, UnionType)
    members = get_args(annotation) if is_union else (annotation,)
    non_null = (member for member in members if member is not NoneType)
    return {get_origin(member) or member: get_args(member) for member in non_null}


def parse_value(value: object, annotation: Any) -> object:
    """Convert `value` to `annotation` if possible, or return it for validation to reject."""
    member_types = get_union_members(annotation)
    if isinstance(value, FlagValues):
        value = _parse_flag(value, member_types)
    if isinstance(value, list) and list in member_types:
        return [_parse_item(item, member_types[list][0]) for item in value]
    if isinstance(value, dict) and dict in member_types:
        return {key: _parse_item(item, member_types[dict][1]) for key, item in value.items()}
    return value


def _parse_item(value: object, annotation: Any) -> object:
    # A label stays a string, since the column's type determines whether 1 means 1 or "1".
    is_label = {str, int} <= get_union_members(annotation).keys()
    return json.dumps(value) if is_label and isinstance(value, int | float) else value


def _parse_flag(flag: FlagValues, member_types: dict[Any, tuple[Any, ...]]) -> object:
    if list not in member_types and dict not in member_types:
        return _parse_scalar(flag.texts[-1], member_types)
    text = ",".join(flag.texts)
    if text.startswith(("[", "{")):
        with suppress(json.JSONDecodeError):
            return json.loads(text)
    items = [item for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row]
    items = [item for item in items if item]
    if dict in member_types and items and all("=" in item for item in items):
        value_types = get_union_members(member_types[dict][1])
        # "<=50K=900" is a label and a count, but "option=-Da=b" is a name and its text.
        split = str.partition if str in value_types else str.rpartition
        pairs = [split(item, "=") for item in items]
        return {k: v if str in value_types else _parse_scalar(v, value_types) for k, _, v in pairs}
    if list in member_types and ("," in text or str not in member_types):
        item_types = get_union_members(member_types[list][0])
        return [item if str in item_types else _parse_scalar(item, item_types) for item in items]
    return _parse_scalar(text, member_types)


def _parse_scalar(text: str, member_types: dict[Any, tuple[Any, ...]]) -> object:
    for choice in member_types.get(Literal, ()):
        if text == str(choice):
            return choice
    number_types: list[Callable[[str], object]] = [int, float]
    for number_type in number_types:
        if number_type in member_types:
            with suppress(ValueError):
                return number_type(text)
    return text
